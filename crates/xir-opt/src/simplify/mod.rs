//! One sweep down the dominator tree that folds, numbers values, forwards memory and decides branches.
//!
//! Each instruction is rebuilt from its operands' final values by the constructors in `fold` and `divide`.
//! They give an existing value where they can, and emit an instruction where they cannot.

mod branch;
mod compare;
mod counter;
mod divide;
mod expr;
mod fold;
mod forward;

use hashbrown::HashMap;
use xir_analysis::effects;
use xir_core::cfg::{Cfg, Dominators};
use xir_core::entity::{EntityRef, EntitySet};
use xir_core::{Block, Const, Function, Inst, Pos, Scalar, ShapeData, Type, Value};

use self::branch::Entry;
use self::expr::Expr;
use self::forward::Memory;
use crate::edit::{Renames, has_cycle};
use crate::invoke;
use crate::memory::{Places, Writes};
use crate::pipeline::Context;

/// How many expressions are remembered. Reusing one from further back would only hold a register too long,
/// and a table of this size stays in the cache.
const REMEMBERED: usize = 7 << 10;

pub(crate) struct Outcome {
    /// Whether a branch was decided, which leaves the function out of canonical form.
    pub(crate) cut_edges: bool,
    /// The results of the instructions that were shown not to trap where they stand.
    pub(crate) checked: EntitySet<Value>,
}

/// Simplifies `func`, in which `renames` are known to hold.
pub(crate) fn run(func: &mut Function, cx: Context, renames: Renames) -> Outcome {
    let cfg = Cfg::of(func);
    let dominators = Dominators::new(&cfg);
    let mut writes = Writes::new(&cfg);
    let places = if has_cycle(func) {
        // A walk round a cycle meets blocks that the sweep has not reached.
        let places = Places::of(func, cx);
        writes.scan(func, &places);
        places
    } else {
        Places::of_params(func, cx)
    };
    // The sweep adds some values.
    let mut infos = Vec::with_capacity(func.values.len() + func.values.len() / 8 + 16);
    infos.resize(func.values.len(), Info::UNKNOWN);
    let mut sweep = Simplifier {
        cx,
        cfg: &cfg,
        dominators: &dominators,
        renames,
        infos,
        literals: HashMap::with_capacity((func.values.len() / 8).min(REMEMBERED)),
        zeros: Default::default(),
        numbers: HashMap::with_capacity(func.values.len().min(REMEMBERED)),
        memory: Memory::new(places, writes),
        entries: vec![Entry::Never; func.blocks.len()],
        block: Block::ENTRY,
        out: Vec::new(),
        original: None,
        pos: None,
        outcome: Outcome { cut_edges: false, checked: EntitySet::new() },
        func,
    };
    dominators.preorder().iter().for_each(|&block| sweep.visit(block));
    sweep.outcome
}

/// What is known about a value.
#[derive(Clone, Copy)]
struct Info {
    /// Something that it equals.
    expr: Expr,
    /// The bits that may be set.
    bits: u64,
    /// A literal that it equals wherever this block dominates.
    decided: Option<(Block, Value)>,
}

impl Info {
    const UNKNOWN: Self = Self { expr: Expr::Opaque, bits: u64::MAX, decided: None };
}

struct Simplifier<'a> {
    func: &'a mut Function,
    cx: Context<'a>,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    renames: Renames,
    infos: Vec<Info>,
    /// One id for each literal, so that equal values have equal ids.
    literals: HashMap<Const, Value>,
    /// The literal 0 of each type, once it has been needed.
    zeros: [Option<Value>; Scalar::ALL.len()],
    /// The latest value of each expression, and its block.
    numbers: HashMap<u128, (Value, Block)>,
    memory: Memory<'a>,
    entries: Vec<Entry>,
    block: Block,
    /// The new instructions of `block`.
    out: Vec<Inst>,
    /// The instruction that is being rebuilt, which keeps its result's id if it comes out the same.
    original: Option<(Value, Expr)>,
    pos: Option<Pos>,
    outcome: Outcome,
}

impl Simplifier<'_> {
    fn visit(&mut self, block: Block) {
        self.block = block;
        self.memory.writes.begin(block);
        if !self.enter() {
            self.func.blocks[block] = Default::default();
            return;
        }
        let mut insts = std::mem::take(&mut self.func.blocks[block].insts);
        insts.drain(..).for_each(|inst| self.rebuild(inst));
        insts.append(&mut self.out);
        self.func.blocks[block].insts = insts;
        self.leave();
    }

    fn rebuild(&mut self, mut inst: Inst) {
        inst.op.map_uses(|value| self.operand(value));
        for dropped in invoke::strengthen(&mut inst.op, &self.func.values, self.cx).into_iter().flatten() {
            let zero = self.literal(self.ty(dropped), 0);
            self.renames.set(dropped, zero);
        }
        let Some((dst, expr)) = Expr::of(&inst.op) else { return self.access(inst) };
        (self.original, self.pos) = (Some((dst, expr)), inst.pos);
        let fresh = self.infos.len();
        let value = match expr {
            Expr::Unary(op, a) => self.unary(op, a),
            Expr::Binary(op, a, b) => self.binary(op, a, b),
            Expr::Compare(op, a, b) => self.compare(op, a, b),
            Expr::Select(cond, a, b) => self.select(cond, a, b),
            Expr::Cast(op, a) => self.cast(op, a, self.ty(dst)),
            Expr::Lookup(table, index) => {
                let data = &self.cx.tables[table];
                match self.constant(index).and_then(|index| data.get(index)) {
                    Some(element) => self.literal(element.ty(), element.bits()),
                    None => self.checked(expr, dst, index, data.count()),
                }
            }
            Expr::Len(_) => self.emit(expr, Scalar::I64),
            Expr::Arena(_) => {
                // One that cannot trap moves to the entry, as a part of a `ref` moves to its base.
                let traps = effects::traps(&inst.op, &self.func.values, self.cx.shapes);
                let (ty, home) = (self.func.values.ty(dst), if traps { self.block } else { Block::ENTRY });
                self.find(expr, ty).unwrap_or_else(|| self.define(expr, ty, home))
            }
            _ => self.reference(expr, dst),
        };
        self.original = None;
        if value != dst {
            if value.index() >= fresh && self.constant(value).is_none() {
                self.func.values.names.share(dst, value);
            }
            self.renames.set(dst, value);
        }
    }

    /// What `value` has become.
    #[inline]
    fn resolve(&mut self, value: Value) -> Value {
        let value = self.renames.get(value);
        match self.func.values.constant(value) {
            Some(literal) => *self.literals.entry(literal).or_insert(value),
            None => value,
        }
    }

    /// What `value` has become, given the branches that lead here.
    #[inline]
    fn operand(&mut self, value: Value) -> Value {
        let value = self.resolve(value);
        self.decided(value).unwrap_or(value)
    }

    #[inline]
    fn decided(&self, value: Value) -> Option<Value> {
        let (block, literal) = self.infos[value.index()].decided?;
        self.dominators.dominates(block, self.block).then_some(literal)
    }

    /// An earlier value of `expr` that can be used here.
    #[inline]
    fn find(&self, expr: Expr, ty: Type) -> Option<Value> {
        self.find_with_block(expr, ty).map(|(value, _)| value)
    }

    #[inline]
    fn find_with_block(&self, expr: Expr, ty: Type) -> Option<(Value, Block)> {
        self.numbers
            .get(&expr.key(ty))
            .copied()
            .filter(|&(_, block)| self.dominators.dominates(block, self.block))
    }

    /// The value of `expr`, computed here unless it already is.
    fn emit(&mut self, expr: Expr, ty: Scalar) -> Value {
        let bits = self.possible_bits(expr, ty);
        if bits == 0 && !matches!(expr, Expr::Binary(op, ..) if op.divides()) {
            return self.literal(ty, 0);
        }
        if let Some((value, block)) = self.find_with_block(expr, ty.into()) {
            if let Some(literal) = self.decided(value) {
                return literal;
            }
            // Comparing again next to a branch is cheaper than keeping the answer in a register.
            if block == self.block || !matches!(expr, Expr::Compare(..)) {
                return value;
            }
        }
        let dst = self.define(expr, ty.into(), self.block);
        self.infos[dst.index()].bits = bits;
        dst
    }

    /// Computes `expr` at the end of what `block` has so far.
    fn define(&mut self, expr: Expr, ty: Type, block: Block) -> Value {
        let unchanged =
            self.original.take_if(|&mut (dst, old)| old == expr && self.func.values.ty(dst) == ty);
        let dst = unchanged.map_or_else(|| self.new_value(ty), |(dst, _)| dst);
        let inst = Inst::new(expr.to_op(dst), self.pos);
        self.memory.places.note(&self.func.values, &inst.op, block);
        if block == self.block { &mut self.out } else { &mut self.func.blocks[block].insts }.push(inst);
        self.infos[dst.index()].expr = expr;
        if self.numbers.len() >= REMEMBERED {
            self.numbers.clear();
        }
        self.numbers.insert(expr.key(ty), (dst, block));
        dst
    }

    fn new_value(&mut self, ty: Type) -> Value {
        self.infos.push(Info::UNKNOWN);
        self.func.values.var(ty)
    }

    /// A `gep`, `refcast` or `view`. One by a literal moves up to its base, where it is shared by all and stands
    /// in the way of no pass that copies blocks.
    fn reference(&mut self, expr: Expr, dst: Value) -> Value {
        let ty = self.func.values.ty(dst);
        let base = match expr {
            Expr::Gep(base, index) => {
                match self.func.values.ty(base).pointee().map(|it| self.cx.shapes.data(it)) {
                    Some(&ShapeData::Array(len, _))
                        if self.constant(index).is_none_or(|at| at >= len.into()) =>
                    {
                        return self.checked(expr, dst, index, len.into());
                    }
                    _ => base,
                }
            }
            Expr::RefCast(base) | Expr::View(_, base) if self.func.values.ty(base) == ty => return base,
            Expr::RefCast(base) | Expr::View(_, base) => base,
            _ => unreachable!("{expr:?} makes no ref"),
        };
        self.find(expr, ty).unwrap_or_else(|| self.define(expr, ty, self.memory.places.home(base)))
    }

    /// An expression that traps unless `index` is below `len`.
    fn checked(&mut self, expr: Expr, dst: Value, index: Value, len: u64) -> Value {
        let ty = self.func.values.ty(dst);
        let value = self.find(expr, ty).unwrap_or_else(|| self.define(expr, ty, self.block));
        if self.bits(index) < len {
            self.outcome.checked.insert(value);
        }
        value
    }

    #[inline]
    fn literal(&mut self, ty: Scalar, bits: u64) -> Value {
        let literal = Const::new(ty, bits);
        *self.literals.entry(literal).or_insert_with(|| {
            self.infos.push(Info::UNKNOWN);
            self.func.values.literal(literal)
        })
    }

    #[inline]
    fn constant(&self, value: Value) -> Option<u64> {
        self.func.values.constant(value).map(Const::bits)
    }

    #[inline]
    fn ty(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("a verified operator takes scalars")
    }

    #[inline]
    fn expr(&self, value: Value) -> Expr {
        self.infos[value.index()].expr
    }

    /// The bits that may be set in `value`, which is also its greatest unsigned value.
    #[inline]
    fn bits(&self, value: Value) -> u64 {
        self.constant(value).unwrap_or_else(|| self.infos[value.index()].bits & self.ty(value).mask())
    }

    #[inline]
    fn is_non_negative(&self, value: Value) -> bool {
        self.ty(value).signed(self.bits(value)) >= 0
    }
}
