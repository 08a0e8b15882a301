//! Instruction selection for one routine.
//!
//! | Type | In vectors |
//! |---|---|
//! | `bool` | a mask |
//! | `i8`, `i16`, `i32`, `f32` | a word for each lane, zero-extended |
//! | `i64` | a vector of low words and one of high words |
//! | `f64` | those, and two vectors of *pairs*, which `vunpcklps` and `vunpckhps` make of them |
//!
//! Arithmetic runs in all lanes, on whatever bits the inactive ones hold. An instance's own rows are written under
//! the block's mask. All else is done only for lanes that are also *alive*: an instance that faults is not taken out
//! of the masks, but runs on to the end of the routine without effects, and keeps no loop going.

mod buffer;
mod control;
mod convert;
mod float;
mod int;
mod private;
mod scalar;
mod shape;
mod wide;
mod window;

use coro_abi::Interface;
use hashbrown::HashMap;
use xir_analysis::places::Places;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, CmpOp, Const, Function, Module, Op, Pos, Scalar, Trap, TrapKind, UnOp, Value};

use self::shape::Shape;
use crate::build::{Builder, ONES, ZERO, word};
use crate::helper::{Helper, Source, Work};
use crate::memory::{self, Memory, Rows};
use crate::scheme::Scheme;
use crate::{Address, Class, Condition, Error, Inst, Isa, Operand, Reg, Routine, Test};

/// The low and the high words of a value, or its two vectors of pairs.
type Halves = [Operand; 2];

/// A value in each form that it has. Forms that nothing uses are pruned.
#[derive(Clone, Copy, Debug)]
struct Val {
    /// For a `bool`, the first is its mask. For all but 64-bit types, the second is zero.
    words: Halves,
    /// For an `f64`, its pairs; for other types, its words again. Variables hold this form.
    parts: Halves,
    /// For an integer that is the same in all lanes, its zero-extended bits.
    scalar: Option<Operand>,
    /// Whether it may well rise by one from lane to lane, as the instance's number does.
    may_ascend: bool,
}

impl Val {
    fn of(words: Halves) -> Self {
        Self { words, parts: words, scalar: None, may_ascend: false }
    }

    fn word(low: Operand) -> Self {
        Self::of([low, ZERO])
    }

    fn low(self) -> Operand {
        self.words[0]
    }
}

/// How many of a value's [`Val::parts`] its type has, and their class.
fn parts_of(ty: Scalar) -> (usize, Class) {
    (if ty.size() == 8 { 2 } else { 1 }, if ty == Scalar::Bool { Class::Mask } else { Class::Vector })
}

/// What all routines share.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) module: &'a Module,
    pub(crate) interface: &'a Interface,
    pub(crate) scheme: &'a Scheme,
    pub(crate) isa: Isa,
}

struct Lowering<'a, 'm> {
    cx: Context<'a>,
    func: &'a Function,
    places: &'a Places,
    shape: &'a Shape,
    b: &'a Builder<'m>,
    helper: &'a mut Helper,
    /// The rows of the frame, of `%out` and of each slot.
    roots: HashMap<Value, Rows>,
    vals: SecondaryMap<Value, Option<Val>>,
    /// The variables of block parameters, and of values that are used beyond their scope.
    params: HashMap<Value, [Reg; 2]>,
    captures: HashMap<Value, [Reg; 2]>,
    /// The scalar that points to the window.
    window: Reg,
    /// The state of each lane of the window.
    next: Reg,
    /// Three rows through which words go to and from scalars.
    scratch: Rows,
    /// The lanes that run the routine.
    entered: Operand,
    /// The block that is being lowered, and its mask.
    block: Block,
    mask: Operand,
    pos: Option<Pos>,
}

/// Lowers `func`, which continues the instances in `state`.
pub(crate) fn routine(
    cx: Context<'_>,
    func: &Function,
    name: &str,
    state: u32,
    memory: &mut Memory,
    helper: &mut Helper,
) -> Result<Routine, Error> {
    let places = Places::new(func, &cx.module.shapes);
    let shape = Shape::new(func, &places);
    let (columns, scratch) = (memory.columns().clone(), memory.rows(3));
    let roots =
        [(func.params[0], Rows::Pool(columns.frame.start)), (func.params[2], Rows::Pool(columns.out.start))];
    let b = Builder::new(cx.isa, memory);
    let window = b.variable(Class::Scalar);
    let mut lowering = Lowering {
        cx,
        func,
        places: &places,
        shape: &shape,
        b: &b,
        helper,
        roots: roots.into(),
        vals: SecondaryMap::new(),
        params: HashMap::new(),
        captures: HashMap::new(),
        window,
        next: b.variable(Class::Vector),
        scratch,
        entered: ZERO,
        block: Block::ENTRY,
        mask: ZERO,
        pos: None,
    };
    lowering.windows(state)?;
    Ok(b.finish(name))
}

impl Lowering<'_, '_> {
    fn ty(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("the verifier saw a scalar here")
    }

    fn literal(&self, value: Const) -> Val {
        let (ty, bits) = (value.ty(), value.bits());
        match ty {
            Scalar::Bool => Val::word(if bits == 0 { ZERO } else { ONES }),
            _ => Val {
                scalar: ty.is_int().then_some(Operand::Imm(bits)),
                ..self.of_words(ty, [word(bits as u32), word((bits >> 32) as u32)])
            },
        }
    }

    fn of_words(&self, ty: Scalar, words: Halves) -> Val {
        Val { parts: if ty == Scalar::F64 { self.pairs(words) } else { words }, ..Val::of(words) }
    }

    fn of_parts(&self, ty: Scalar, parts: Halves) -> Val {
        match ty {
            Scalar::F64 => Val { parts, ..Val::of(self.unpair(parts)) },
            Scalar::I64 => Val::of(parts),
            _ => Val::word(parts[0]),
        }
    }

    /// `value` as the current block sees it.
    fn get(&self, value: Value) -> Val {
        match self.func.values.constant(value) {
            Some(literal) => self.literal(literal),
            None if self.shape.sees(self.block, value) => self.vals[value].expect("a definition comes first"),
            None => self.of_parts(self.ty(value), self.captures[&value].map(Operand::Reg)),
        }
    }

    fn define(&mut self, value: Value, val: Val) {
        self.vals[value] = Some(val);
        if let Some(&variables) = self.captures.get(&value) {
            self.merge(self.ty(value), variables, self.mask, val);
        }
    }

    /// The mask of each of a value's parts, given that of its lanes.
    fn part_masks(&self, ty: Scalar, mask: Operand) -> Halves {
        match ty {
            Scalar::F64 => self.pairs([self.b.words_of(mask); 2]).map(|words| self.b.mask_of(words)),
            _ => [mask; 2],
        }
    }

    /// Sets `variables` to `val` in the lanes of `mask`.
    fn merge(&self, ty: Scalar, variables: [Reg; 2], mask: Operand, val: Val) {
        let ((count, class), masks) = (parts_of(ty), self.part_masks(ty, mask));
        for at in 0..count {
            self.b.update(variables[at], |old| self.b.select(class, masks[at], val.parts[at], old));
        }
    }

    /// The lanes whose instances no fault has ended.
    fn alive(&self) -> Operand {
        let key = self.b.memory().columns().key;
        let key = Operand::Mem(self.row(Rows::Pool(key), 0));
        self.b.compare(CmpOp::Sgt, Operand::Mem(Address::fixed(memory::LIMIT)), key)
    }

    /// The lanes of the current block that may have effects.
    fn active(&self) -> Operand {
        self.b.both(self.mask, self.alive())
    }

    /// Has the runtime do `site` for those of the `lanes` that are alive.
    fn call(&self, site: u32, lanes: Operand) {
        let b = self.b;
        b.store(Class::Scalar, Address::fixed(memory::LANES), b.bits(lanes));
        b.store(Class::Scalar, Address::fixed(memory::SITE), word(site));
        b.store(Class::Scalar, Address::fixed(memory::WINDOW), Operand::Reg(self.window));
        b.push(Inst::Call);
    }

    /// Traps in the lanes of the current block if `test` holds, or only in those of them that are `among`.
    fn trap_when(&mut self, test: Test, among: Operand, trap: Trap) {
        let (b, site) = (self.b, self.helper.trap(trap));
        b.when(test.condition, test.args[0], test.args[1], || self.call(site, b.both(self.mask, among)));
    }

    /// Traps in the lanes of the current block that are in `bad`.
    fn trap_if(&mut self, bad: Operand, kind: TrapKind) {
        if bad != ZERO {
            let test = Test { condition: Condition::Any, args: [self.mask, bad] };
            self.trap_when(test, bad, Trap::new(kind, 0, self.pos));
        }
    }

    /// Does `work` for each of `lanes` in scalar code, and gives its results.
    fn lane_by_lane(&mut self, work: Work<'_>, lanes: Operand) -> Result<Vec<Val>, Error> {
        let source = Source { func: self.func, places: self.places, roots: &self.roots };
        let case = self.helper.case(&source, work, self.pos)?;
        let rows = self.b.rows(case.words);
        let row = |this: &Self, at: u32, half: usize| this.row(rows, 2 * at + half as u32);
        for (&input, at) in case.inputs.iter().zip(0..) {
            let (ty, words) = (self.ty(input), self.stored(self.ty(input), self.get(input)));
            (0..parts_of(ty).0)
                .for_each(|half| self.b.store(Class::Vector, row(self, at, half), words[half]));
        }
        let site = self.helper.site(case, rows);
        self.call(site, lanes);
        let Work::Op(op) = work else { return Ok(Vec::new()) };
        let result = |(&value, at)| {
            let words = [0, 1].map(|half| self.b.copy(Class::Vector, Operand::Mem(row(self, at, half))));
            self.loaded(self.ty(value), words)
        };
        Ok(op.defs().iter().zip(0..).map(result).collect())
    }

    /// The words with which memory holds `val`.
    fn stored(&self, ty: Scalar, val: Val) -> Halves {
        if ty == Scalar::Bool { [self.b.choose(val.low(), word(1), ZERO), ZERO] } else { val.words }
    }

    /// The value whose bytes are the lowest of `words`.
    fn loaded(&self, ty: Scalar, words: Halves) -> Val {
        match ty {
            Scalar::Bool => Val::word(self.b.compare(CmpOp::Sgt, self.wrap(Scalar::I8, words[0]), ZERO)),
            Scalar::I64 | Scalar::F64 => self.of_words(ty, words),
            _ => Val::word(self.wrap(ty, words[0])),
        }
    }

    fn inst(&mut self, op: &Op) -> Result<(), Error> {
        if let Some(val) = self.uniform(op) {
            self.define(op.defs()[0], val);
            return Ok(());
        }
        let val = match *op {
            Op::Unary { op: UnOp::Copy, a, .. } => Some(self.get(a)),
            Op::Unary { op, a, .. } if self.ty(a).is_float() => self.float_unary(op, self.ty(a), self.get(a)),
            Op::Unary { op, a, .. } => self.int_unary(op, self.ty(a), self.get(a)),
            Op::Binary { op: how, a, b, .. } if how.divides() => Some(self.divide(op, how, a, b)?),
            Op::Binary { op, a, b, .. } if self.ty(a).is_float() => self.float_binary(op, a, b),
            Op::Binary { op, a, b, .. } => self.int_binary(op, self.ty(a), self.get(a), self.get(b)),
            Op::Compare { op, a, b, .. } => {
                Some(Val::word(self.compare(op, self.ty(a), self.get(a), self.get(b))))
            }
            Op::Select { cond, a, b, .. } => {
                Some(self.select(self.ty(a), self.get(cond).low(), self.get(a), self.get(b)))
            }
            Op::Cast { op, dst, a } => self.cast(op, self.ty(a), self.ty(dst), self.get(a)),
            Op::Load { dst, ptr } => self.load(self.ty(dst), ptr),
            Op::Get { .. } | Op::Peek { .. } | Op::Lookup { .. } => Some(self.read(op)),
            _ if self.private_effect(op) || self.write(op) => return Ok(()),
            _ => None,
        };
        let vals = match val {
            Some(val) => vec![val],
            None => self.lane_by_lane(Work::Op(op), self.mask)?,
        };
        op.defs().iter().zip(vals).for_each(|(&dst, val)| self.define(dst, val));
        Ok(())
    }

    fn compare(&self, op: CmpOp, ty: Scalar, a: Val, b: Val) -> Operand {
        match (a.scalar, b.scalar) {
            (Some(a), Some(b)) => self.uniform_compare(op, ty, a, b),
            _ if ty.is_float() => self.float_compare(op, ty, a, b),
            _ => self.int_compare(op, ty, a, b),
        }
    }

    fn select(&self, ty: Scalar, mask: Operand, a: Val, b: Val) -> Val {
        let (class, masks) = (parts_of(ty).1, self.part_masks(ty, mask));
        self.of_parts(ty, [0, 1].map(|at| self.b.select(class, masks[at], a.parts[at], b.parts[at])))
    }
}
