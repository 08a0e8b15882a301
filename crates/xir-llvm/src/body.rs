//! The body of one function: blocks, `phi`s and traps.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Edge, Func, Function, Op, Pos, Scalar, Term, TrapKind, Value};

use crate::calls::{THREW, trap_state};
use crate::debug::{Location, Subprogram};
use crate::flatten::Flat;
use crate::syntax::{Operand, Ty, commas};
use crate::target::unsigned_extension;
use crate::unit::Unit;
use crate::{Error, Result};

/// Appends an instruction, at the current source position.
macro_rules! inst {
    ($body:expr, $($format:tt)*) => {
        put!($body.text, "  {}{}", format_args!($($format)*), $body.location)
    };
}
pub(crate) use inst;

/// Appends an instruction that defines a new temporary, and gives that.
macro_rules! temp {
    ($body:expr, $($format:tt)*) => {{
        let temp = $body.fresh();
        $crate::body::inst!($body, "{temp} = {}", format_args!($($format)*));
        temp
    }};
}
pub(crate) use temp;

/// An LLVM block: the start of one of XIR's, or one of those that checks and edges add.
#[derive(Clone, Copy)]
pub(crate) enum Label {
    Block(Block),
    Added(u32),
}

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block(block) => write!(f, "{block}"),
            Self::Added(number) => write!(f, "l{number}"),
        }
    }
}

pub(crate) struct Body<'u, 'a> {
    pub(crate) unit: &'u mut Unit<'a>,
    pub(crate) func: &'u Function,
    /// Its id, unless it is made up.
    id: Option<Func>,
    /// Whether it returns a status and a payload after its results.
    pub(crate) can_fail: bool,
    subprogram: Option<Subprogram>,
    pub(crate) location: Location,
    /// If the function is the root of an LLVM coroutine.
    pub(crate) coroutine: Option<&'u Flat>,
    /// The blocks, without their first label and `phi`s.
    pub(crate) text: String,
    /// The `alloca`s, which LLVM wants in the entry block.
    pub(crate) slots: String,
    label: Label,
    next: u32,
    incoming: SecondaryMap<Block, Vec<(Label, &'u [Value])>>,
    /// The blocks that failed checks go to.
    traps: BTreeMap<(TrapKind, Location), Label>,
}

impl<'u, 'a> Body<'u, 'a> {
    pub(crate) fn new(unit: &'u mut Unit<'a>, func: &'u Function, id: Option<Func>, can_fail: bool) -> Self {
        let (text, slots, incoming, traps, location, coroutine, next) = Default::default();
        let (subprogram, label) = (unit.lines.as_mut().map(|lines| lines.subprogram(func)), Label::Added(0));
        Self {
            unit,
            func,
            id,
            can_fail,
            subprogram,
            location,
            coroutine,
            text,
            slots,
            label,
            next,
            incoming,
            traps,
        }
    }

    pub(crate) fn coroutine(unit: &'u mut Unit<'a>, flat: &'u Flat) -> Self {
        Self { coroutine: Some(flat), ..Self::new(unit, &flat.func, None, false) }
    }

    /// Adds the function to the unit after its `header`, with `prologue` in its entry block and `epilogue` after its last.
    pub(crate) fn write(mut self, header: &str, prologue: &str, epilogue: &str) -> Result {
        let cfg = Cfg::of(self.func);
        let ends = cfg.rpo().iter().map(|&block| self.block(block).map(|()| self.text.len()));
        let ends = ends.collect::<Result<Vec<_>>>()?;
        for ((kind, location), label) in std::mem::take(&mut self.traps) {
            self.location = location;
            self.begin(label);
            self.trap(kind, 0);
        }
        let (mut text, mut start) = (std::mem::take(&mut self.unit.text), 0);
        let subprogram = self.subprogram.map(|it| format!(" !dbg {}", it.node)).unwrap_or_default();
        put!(text, "\ndefine {header} #0{subprogram} {{");
        put!(text, "entry:\n{}{prologue}  br label %{}", self.slots, Block::ENTRY);
        for (&block, end) in cfg.rpo().iter().zip(ends) {
            put!(text, "{block}:");
            for (at, &param) in self.func.blocks[block].params.iter().enumerate() {
                let arms = self.incoming[block]
                    .iter()
                    .map(|(from, args)| format!("[ {}, %{from} ]", self.value(args[at])));
                put!(text, "  %{param} = phi {} {}", self.ty(param), commas(arms));
            }
            text.push_str(&self.text[std::mem::replace(&mut start, end)..end]);
        }
        put!(text, "{}{epilogue}}}", &self.text[start..]);
        self.unit.text = text;
        Ok(())
    }

    pub(crate) fn value(&self, value: Value) -> Operand {
        self.func.values.constant(value).map_or(Operand::Value(value), Operand::Literal)
    }

    /// The type of a scalar, or of a buffer's elements.
    pub(crate) fn ty(&self, value: Value) -> Ty {
        let ty = self.func.values.ty(value);
        Ty(ty.scalar().or(ty.element()).unwrap_or(Scalar::I64))
    }

    pub(crate) fn fresh(&mut self) -> Operand {
        self.next += 1;
        Operand::Temp(self.next)
    }

    pub(crate) fn fresh_label(&mut self) -> Label {
        self.next += 1;
        Label::Added(self.next)
    }

    pub(crate) fn begin(&mut self, label: Label) {
        put!(self.text, "{label}:");
        self.label = label;
    }

    /// Traps if `cond` is true.
    pub(crate) fn trap_if(&mut self, cond: Operand, kind: TrapKind) {
        let (next, unused) = (self.fresh_label(), self.fresh_label());
        let trap = *self.traps.entry((kind, self.location)).or_insert(unused);
        inst!(self, "br i1 {cond}, label %{trap}, label %{next}");
        self.begin(next);
    }

    fn trap(&mut self, kind: TrapKind, code: u32) {
        if self.unit.facts.traps_return {
            return self.fail(trap_state(kind), code);
        }
        let (trap, unsigned) = (self.unit.symbol("trap"), unsigned_extension(self.unit.target()));
        inst!(self, "call void {trap}(i32 signext {}, i32 {unsigned} {code})", kind as u8);
        inst!(self, "unreachable");
    }

    /// The alignment that the `ref` `ptr` is proved to have.
    pub(crate) fn align(&self, ptr: Value) -> u32 {
        match (self.id, self.func.values.ty(ptr).pointee()) {
            (Some(id), _) => self.unit.alignments.of(id, ptr),
            (None, Some(shape)) if self.coroutine.is_some_and(|flat| !flat.has_views) => {
                self.unit.module.shapes.align(shape)
            }
            _ => 1,
        }
    }

    fn locate(&mut self, pos: Option<Pos>) {
        if let (Some(lines), Some(subprogram)) = (&mut self.unit.lines, self.subprogram) {
            self.location = lines.location(subprogram, pos);
        }
    }

    /// A call of `@llvm.name`, which is declared too.
    pub(crate) fn intrinsic(
        &mut self,
        result: impl Display,
        name: &str,
        args: &[(&dyn Display, &dyn Display)],
    ) -> String {
        self.unit
            .support
            .insert(format!("declare {result} @llvm.{name}({})", commas(args.iter().map(|arg| arg.0))));
        format!("call {result} @llvm.{name}({})", commas(args.iter().map(|(ty, arg)| format!("{ty} {arg}"))))
    }

    fn block(&mut self, block: Block) -> Result {
        let data = &self.func.blocks[block];
        self.label = Label::Block(block);
        self.locate(None);
        if block == Block::ENTRY && self.coroutine.is_some() {
            self.unit.make_environment(&mut self.text, false, self.location);
        }
        if block == Block::ENTRY && self.id.is_some_and(|id| self.unit.facts.is_recursive(id)) {
            self.check_stack();
        }
        for &slot in self.coroutine.map_or(&[][..], |flat| &flat.expired[block]) {
            self.lifetime("end", Operand::Value(slot));
        }
        for inst in &data.insts {
            self.locate(inst.pos);
            if let Some(call) = inst.op.as_call() {
                self.call(call);
                continue;
            }
            match &inst.op {
                op @ (Op::Unary { .. }
                | Op::Binary { .. }
                | Op::Compare { .. }
                | Op::Select { .. }
                | Op::Cast { .. }) => {
                    let computed = self.arithmetic(op).ok_or(Error::Unsupported(op.name()))?;
                    inst!(self, "%{} = {computed}", op.defs()[0]);
                }
                op => self.memory(op)?,
            }
        }
        self.locate(data.term_pos);
        self.term(&data.term)
    }

    fn term(&mut self, term: &'u Term) -> Result {
        match term {
            Term::Jump(edge) => self.jump(edge),
            Term::Br(cond, edges) => {
                let cond = self.value(*cond);
                self.branch(edges, |to| format!("br i1 {cond}, label %{}, label %{}", to[0], to[1]));
            }
            Term::Switch(switch) => {
                let (ty, selector) = (self.ty(switch.value), self.value(switch.value));
                self.branch(switch.edges(), |to| {
                    let case = |(&bits, to)| format!("    {ty} {}, label %{to}\n", ty.0.signed(bits));
                    let cases: String = switch.cases().iter().zip(&to[1..]).map(case).collect();
                    format!("switch {ty} {selector}, label %{} [\n{cases}  ]", to[0])
                });
            }
            Term::Ret(values) if self.coroutine.is_some() => self.finish(values),
            Term::Ret(values) => self.ret(values),
            Term::Trap(kind, code) => self.trap(*kind, *code),
            Term::Throw(value) => self.fail(THREW, self.value(*value)),
            Term::Suspend(suspend) => self.suspend(suspend),
            _ => return Err(Error::Unsupported("a terminator")),
        }
        Ok(())
    }

    pub(crate) fn jump(&mut self, edge: &'u Edge) {
        self.incoming[edge.to].push((self.label, &edge.args));
        inst!(self, "br label %{}", edge.to);
    }

    /// A `phi` has one value for each predecessor, so a second edge to a block with parameters gets a block.
    fn branch(&mut self, edges: &'u [Edge], spell: impl FnOnce(&[Label]) -> String) {
        let mut seen = BTreeSet::new();
        let mut target = |edge: &'u Edge| {
            if !edge.args.is_empty() && !seen.insert(edge.to) {
                return self.fresh_label();
            }
            self.incoming[edge.to].push((self.label, &edge.args));
            Label::Block(edge.to)
        };
        let targets: Vec<_> = edges.iter().map(&mut target).collect();
        inst!(self, "{}", spell(&targets));
        for (edge, label) in edges.iter().zip(targets).filter(|(_, label)| matches!(label, Label::Added(_))) {
            self.begin(label);
            self.jump(edge);
        }
    }
}
