//! Known bits: which bits of an integer may be set, and so how many low bits hold it.

use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, CastOp, Function, Op, Shapes, UnOp, Value, Values};

use crate::{effects, induction};

/// Widths that have not settled after this many sweeps are given up. Each sweep follows one more back edge.
const MAX_SWEEPS: usize = 8;

/// How many bits hold every number up to `max`.
#[inline]
pub fn bits_for(max: u64) -> u32 {
    u64::BITS - max.leading_zeros()
}

/// The width in which a number of `bits` bits is stored: just those up to a byte, and beyond that an integer type's.
pub fn stored_width(bits: u32) -> u32 {
    if bits <= 8 { bits.max(1) } else { bits.next_power_of_two() }
}

/// Every bit up to the highest of `bits`.
#[inline]
pub fn up_to(bits: u64) -> u64 {
    u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
}

/// The bits that may be set in the result of `op`, given by `of` those that may be set in each operand.
#[inline]
pub fn possible(op: &Op, values: &Values, of: impl Fn(Value) -> u64) -> u64 {
    let Some(ty) = op.defs().first().and_then(|&dst| values.scalar(dst)) else { return u64::MAX };
    let bits = match *op {
        _ if !ty.is_int() => u64::MAX,
        Op::Unary { op: UnOp::Clz | UnOp::Ctz | UnOp::Popcnt, .. } => up_to(ty.bits().into()),
        Op::Unary { op: UnOp::Copy, a, .. } | Op::Cast { op: CastOp::Zext | CastOp::Trunc, a, .. } => of(a),
        Op::Cast { op: CastOp::Sext, a, .. }
            if values.scalar(a).is_some_and(|ty| of(a) <= ty.mask() >> 1) =>
        {
            of(a)
        }
        Op::Select { a, b, .. } => of(a) | of(b),
        // No address space holds more.
        Op::Len { .. } => u64::MAX >> 4,
        Op::Binary { op, a, b, .. } => {
            let (x, y, literal) = (of(a), of(b), values.constant(b).map(|literal| literal.bits()));
            let count = literal.map(|count| count % u64::from(ty.bits()));
            match op {
                BinOp::And => x & y,
                BinOp::Or | BinOp::Xor | BinOp::Umax | BinOp::Smin | BinOp::Smax => x | y,
                BinOp::Add => x.checked_add(y).map_or(u64::MAX, up_to),
                BinOp::Mul => x.checked_mul(y).map_or(u64::MAX, up_to),
                BinOp::Umulh => up_to(((u128::from(x) * u128::from(y)) >> ty.bits()) as u64),
                BinOp::Shl => count.map_or(u64::MAX, |count| x << count),
                BinOp::Lshr => count.map_or(up_to(x), |count| x >> count),
                BinOp::Udiv => up_to(x),
                BinOp::Urem => up_to(x.min(literal.map_or(y, |divisor| divisor.saturating_sub(1)))),
                BinOp::Umin => up_to(x.min(y)),
                _ => u64::MAX,
            }
        }
        _ => u64::MAX,
    };
    bits & ty.mask()
}

/// How many low bits hold each scalar of a function, from the end of the block that defines it.
#[derive(Debug, Default)]
pub struct Widths(SecondaryMap<Value, u8>);

impl Widths {
    /// An optimistic fixed point: it starts from no bits, so a loop that only passes small numbers on stays small.
    pub fn new(func: &Function, cfg: &Cfg, shapes: &Shapes) -> Self {
        let full = |value| func.values.scalar(value).map_or(0, |ty| ty.bits() as u8);
        let (limits, mut widths) = (limits(func, cfg, shapes), SecondaryMap::new());
        widths.resize(func.values.len());
        for value in func.values.keys() {
            widths[value] = match func.values.constant(value) {
                Some(literal) if !literal.ty().is_float() => bits_for(literal.bits()) as u8,
                None if func.values.scalar(value).is_some_and(|ty| ty.is_int()) => 0,
                _ => full(value),
            };
        }
        func.params.iter().for_each(|&param| widths[param] = full(param));
        let raise = |widths: &mut SecondaryMap<Value, u8>, value: Value, bits: u8| {
            let (old, new) = (widths[value], bits.min(full(value)).min(limits[value]));
            widths[value] = old.max(new);
            new > old
        };
        for _ in 0..MAX_SWEEPS {
            let mut changed = false;
            for &block in cfg.rpo() {
                for op in func.blocks[block].insts.iter().map(|inst| &inst.op) {
                    let of = |value| u64::MAX.checked_shr(64 - u32::from(widths[value])).unwrap_or(0);
                    let bits = if never_widens(op) { bits_for(possible(op, &func.values, of)) } else { 64 };
                    for &def in op.defs() {
                        raise(&mut widths, def, bits as u8);
                    }
                }
                for edge in func.blocks[block].term.edges() {
                    for (&param, &arg) in func.blocks[edge.to].params.iter().zip(&edge.args) {
                        let bits = widths[arg];
                        changed |= raise(&mut widths, param, bits) && cfg.rank(edge.to) <= cfg.rank(block);
                    }
                }
            }
            if !changed {
                return Self(widths);
            }
        }
        Self(func.values.keys().map(|value| (value, full(value))).collect())
    }

    /// The width of `value`.
    pub fn of(&self, value: Value) -> u32 {
        self.0[value].into()
    }
}

/// Whether the result of `op` is no wider than its operands. In a loop, any other would gain bits at each sweep.
fn never_widens(op: &Op) -> bool {
    use BinOp::*;
    match op {
        Op::Binary { op, .. } => matches!(op, And | Or | Xor | Lshr | Udiv | Urem | Umin | Umax),
        _ => matches!(op, Op::Unary { op: UnOp::Copy, .. } | Op::Cast { .. } | Op::Select { .. }),
    }
}

/// The widths of counters, and of each value that a `gep` checks as an index in the block that defines it.
fn limits(func: &Function, cfg: &Cfg, shapes: &Shapes) -> SecondaryMap<Value, u8> {
    let mut limits = SecondaryMap::with_default(u8::MAX);
    for (value, max) in induction::upper_bounds(func, cfg).iter() {
        limits[value] = max.map_or(u8::MAX, |max| bits_for(max) as u8);
    }
    let mut checked = SecondaryMap::<Value, Option<(Block, u8)>>::new();
    for (block, data) in func.blocks.iter() {
        for op in data.insts.iter().rev().map(|inst| &inst.op) {
            if let (&Op::Gep { index, .. }, Some(len)) =
                (op, effects::checked_length(op, &func.values, shapes))
            {
                checked[index] = Some((block, bits_for(u64::from(len) - 1) as u8));
            }
            let &[dst] = op.defs() else { continue };
            let Some((_, bits)) = checked[dst].filter(|check| check.0 == block) else { continue };
            limits[dst] = limits[dst].min(bits);
            if let Op::Unary { op: UnOp::Copy, a, .. } | Op::Cast { op: CastOp::Zext | CastOp::Sext, a, .. } =
                *op
            {
                checked[a] = Some((block, bits));
            }
        }
    }
    limits
}
