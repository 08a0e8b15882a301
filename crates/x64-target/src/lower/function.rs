//! The walk over one function, and what each XIR value has become.

use std::borrow::Borrow;

use cranelift_entity::{EntityRef, SecondaryMap};
use hashbrown::HashMap;
use xir_core::cfg::Cfg;
use xir_core::{Block, Function, Module, Op, Scalar, Value};

use super::bounds::Bounds;
use super::emit::Emitter;
use super::ends::Ends;
use super::window::HoistedBound;
use super::{Links, LowerError, order, prune, split};
use crate::verify::MAX_LOCALS;
use crate::{Addr, Label, Routine, RoutineId, Size, Test, Width, Word, WordData};

/// Something that this release cannot lower.
pub(super) struct Unsupported;

pub(super) type Result<T> = std::result::Result<T, Unsupported>;

/// A lowered value.
#[derive(Clone, Copy, Default)]
pub(super) enum Form {
    #[default]
    Pending,
    Word(Word),
    /// A `bool` that a user in `block` may ask again instead of reading.
    Tested {
        word: Word,
        test: Test,
        block: Block,
    },
    Ref(Addr),
    Buf {
        ptr: Word,
        len: Word,
    },
}

pub(super) struct Lowering<'a> {
    pub(super) module: &'a Module,
    pub(super) links: &'a Links,
    pub(super) func: &'a Function,
    pub(super) out: Emitter,
    pub(super) bounds: Bounds<'a>,
    pub(super) cfg: &'a Cfg,
    pub(super) block: Block,
    pub(super) labels: SecondaryMap<Block, Option<Label>>,
    /// Where the instructions of each finished block end.
    pub(super) last_labels: SecondaryMap<Block, Option<Label>>,
    forms: Vec<Form>,
    defs: Vec<Option<&'a Op>>,
    /// How many operands name each value.
    pub(super) uses: Vec<u32>,
    /// For each block, a word that equals the thrown value in the environment, as far as it has been lowered.
    pub(super) thrown: SecondaryMap<Block, Option<Word>>,
    pub(super) ends: Ends,
    /// What each block computes for the loop after it.
    pub(super) hoisted_bounds: SecondaryMap<Block, Vec<HoistedBound>>,
    /// Upper bounds on some block parameters.
    pub(super) counters: HashMap<Value, u64>,
    /// Where externs get their words, and how many fit.
    pub(super) extern_words: Option<(Addr, u32)>,
}

pub(super) fn width(ty: Scalar) -> Width {
    if ty.size() == 8 { Width::W64 } else { Width::W32 }
}

pub(super) fn size(ty: Scalar) -> Size {
    Size::of(ty.size()).unwrap_or(Size::B8)
}

/// A function that is given by value is freed before the passes over its routine.
pub(super) fn lower(
    module: &Module,
    links: &Links,
    id: RoutineId,
    func: impl Borrow<Function>,
    is_entry: bool,
) -> std::result::Result<Routine, LowerError> {
    let mut routine = select_instructions(module, links, id, func.borrow(), is_entry)?;
    drop(func);
    prune::unused(&mut routine);
    split::prepare_edges(&mut routine);
    order::lay_out(&mut routine);
    split::live_ranges(&mut routine);
    routine.words.shrink_to_fit();
    Ok(routine)
}

fn select_instructions(
    module: &Module,
    links: &Links,
    routine: RoutineId,
    func: &Function,
    is_entry: bool,
) -> std::result::Result<Routine, LowerError> {
    let results = func.results.iter().map(|&ty| ty.into()).collect();
    let mut out = Emitter::new(Routine { name: func.name.clone(), results, ..Routine::default() });
    out.routine.words.reserve(func.values.len() + 8);
    out.routine.blocks.reserve(func.blocks.len());
    let (count, cfg) = (func.values.len(), Cfg::of(func));
    let mut lowering = Lowering {
        module,
        links,
        func,
        bounds: Bounds::new(func, &cfg),
        cfg: &cfg,
        out,
        block: Block::ENTRY,
        labels: SecondaryMap::with_capacity(func.blocks.len()),
        last_labels: SecondaryMap::with_capacity(func.blocks.len()),
        forms: vec![Form::Pending; count],
        defs: vec![None; count],
        uses: vec![0; count],
        thrown: SecondaryMap::new(),
        ends: Ends::default(),
        hoisted_bounds: SecondaryMap::new(),
        counters: HashMap::new(),
        extern_words: None,
    };
    lowering
        .run(&cfg, routine, is_entry)
        .map_err(|Unsupported| LowerError::Unsupported(func.name.clone()))?;
    let Emitter { mut routine, locals, .. } = lowering.out;
    if locals > u64::from(MAX_LOCALS) {
        return Err(LowerError::TooLarge(routine.name));
    }
    routine.locals = locals as u32;
    Ok(routine)
}

impl<'a> Lowering<'a> {
    fn run(&mut self, cfg: &Cfg, id: RoutineId, is_entry: bool) -> Result<()> {
        let func = self.func;
        cfg.rpo().iter().try_for_each(|&block| self.survey(block))?;
        self.merge_ends()?;
        self.parameters(id, is_entry)?;
        self.clamp_limits(&func.params)?;
        self.clamp_literal_limits()?;
        for &block in cfg.rpo() {
            let data = &func.blocks[block];
            self.block = block;
            // The entry goes on from its parameters, which may have filled a block already.
            if block != Block::ENTRY {
                self.out.enter(self.labels[block].ok_or(Unsupported)?);
            }
            self.bound_counters(cfg, block);
            let tried = self.branch_on_throw(data);
            for inst in &data.insts[..data.insts.len() - usize::from(tried.is_some())] {
                self.out.pos = inst.pos;
                self.op(&inst.op)?;
                self.clamp_limits(inst.op.defs())?;
            }
            if let Some(tried) = tried {
                self.try_and_branch(tried)?;
                continue;
            }
            self.out.pos = data.term_pos;
            let branches_once = !matches!(data.term, xir_core::Term::Switch(_));
            let label = self.out.label;
            self.term(&data.term)?;
            self.last_labels[block] = Some(if branches_once { self.out.label } else { label });
        }
        Ok(())
    }

    /// Gives `block` its label and parameters, and notes its definitions and uses.
    fn survey(&mut self, block: Block) -> Result<()> {
        let data = &self.func.blocks[block];
        let merged = if self.has_one_entry(block) { &[][..] } else { &data.params };
        let params = merged.iter().map(|&param| self.fresh(param)).collect::<Result<_>>()?;
        self.labels[block] =
            Some(if block == Block::ENTRY { Routine::ENTRY } else { self.out.block(params) });
        data.each_use(|value| self.uses[value.index()] += 1);
        for inst in &data.insts {
            inst.op.defs().iter().for_each(|dst| self.defs[dst.index()] = Some(&inst.op));
            if let Op::Peek { buf, limit, .. } | Op::Poke { buf, limit, .. } = inst.op {
                self.ends.expect(buf, self.limit(limit));
            }
        }
        Ok(())
    }

    /// Whether one edge enters `block`, so that its parameters are only other names for that edge's arguments.
    pub(super) fn has_one_entry(&self, block: Block) -> bool {
        self.cfg.preds(block).len() == 1
    }

    fn op(&mut self, op: &Op) -> Result<()> {
        let on_floats = |value| self.func.values.scalar(value).is_some_and(Scalar::is_float);
        let form = match *op {
            Op::Unary { op: xir_core::UnOp::Copy, a, .. } => Form::Word(self.word(a)?),
            Op::Unary { op, a, .. } if on_floats(a) => Form::Word(self.float_unary(op, a)?),
            Op::Unary { op, a, .. } => self.int_unary(op, a)?,
            Op::Binary { op, a, b, .. } if on_floats(a) => Form::Word(self.float_binary(op, a, b)?),
            Op::Binary { op, a, b, .. } => Form::Word(self.int_binary(op, a, b)?),
            Op::Compare { op, a, b, .. } if on_floats(a) => self.float_compare(op, a, b)?,
            Op::Compare { op, a, b, .. } => self.int_compare(op, a, b)?,
            Op::Select { cond, a, b, .. } if on_floats(a) => Form::Word(self.float_select(cond, a, b)?),
            Op::Select { cond, a, b, .. } => {
                let (test, a, b) = (self.test(cond)?, self.word(a)?, self.word(b)?);
                Form::Word(self.out.select(test, a, b))
            }
            Op::Cast { op, dst, a } if on_floats(a) || on_floats(dst) => {
                Form::Word(self.float_cast(op, dst, a)?)
            }
            Op::Cast { op, dst, a } => Form::Word(self.int_cast(op, dst, a)?),
            _ if let Some(call) = op.as_call() => return self.call(call),
            _ => self.memory(op)?,
        };
        op.defs().iter().for_each(|&dst| self.bind(dst, form));
        Ok(())
    }

    pub(super) fn bind(&mut self, value: Value, form: Form) {
        self.forms[value.index()] = form;
    }

    pub(super) fn bind_words(&mut self, values: &[Value], words: &[Word]) {
        values.iter().zip(words).for_each(|(&value, &word)| self.bind(value, Form::Word(word)));
    }

    /// Binds the scalar `value` to an immediate.
    pub(super) fn bind_bits(&mut self, value: Value, bits: u64) -> Result<()> {
        let word = self.out.routine.words.push(WordData::Imm(self.scalar(value)?.into(), bits));
        self.bind(value, Form::Word(word));
        Ok(())
    }

    /// Binds the scalar `value` to a new variable.
    pub(super) fn fresh(&mut self, value: Value) -> Result<Word> {
        let word = self.out.var(self.scalar(value)?.into());
        self.bind(value, Form::Word(word));
        Ok(word)
    }

    pub(super) fn form(&self, value: Value) -> Form {
        self.forms[value.index()]
    }

    pub(super) fn scalar(&self, value: Value) -> Result<Scalar> {
        self.func.values.scalar(value).ok_or(Unsupported)
    }

    pub(super) fn literal(&self, value: Value) -> Option<u64> {
        self.func.values.constant(value).map(|literal| literal.bits())
    }

    /// The operation that defines `value`.
    pub(super) fn def(&self, value: Value) -> Option<&'a Op> {
        self.defs[value.index()]
    }

    /// The operation that defines `value`, if folding it into its one user makes it unnecessary.
    pub(super) fn sole_def(&self, value: Value) -> Option<&'a Op> {
        self.def(value).filter(|_| self.uses[value.index()] == 1)
    }

    pub(super) fn word(&mut self, value: Value) -> Result<Word> {
        if let Form::Word(word) | Form::Tested { word, .. } = self.form(value) {
            return Ok(word);
        }
        let literal = self.func.values.constant(value).ok_or(Unsupported)?;
        Ok(self.out.routine.words.push(WordData::Imm(literal.ty().into(), literal.bits())))
    }

    /// The answer to `test` as a `bool`.
    pub(super) fn tested(&mut self, test: Test) -> Form {
        Form::Tested { word: self.out.set(test), test, block: self.block }
    }

    /// The test that `cond` came from, if asking it again here keeps no operand alive for long.
    pub(super) fn near_test(&self, cond: Value) -> Option<Test> {
        match self.form(cond) {
            Form::Tested { test, block, .. } if block == self.block => Some(test),
            _ => None,
        }
    }

    /// A test of whether the `bool` `cond` is true.
    pub(super) fn test(&mut self, cond: Value) -> Result<Test> {
        if let Some(test) = self.near_test(cond) {
            return Ok(test);
        }
        let word = self.word(cond)?;
        Ok(Test { op: crate::TestOp::And, width: Width::W32, cond: crate::Cond::Ne, a: word, b: word })
    }
}
