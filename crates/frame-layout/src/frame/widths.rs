//! How many low bits of each integer can be set. A value waits in no more.

use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, CastOp, Op, Term, Value};

use crate::counter;
use crate::routine::Routine;

/// Widths that have not settled after this many sweeps are given up.
const SWEEPS: usize = 8;

/// The bits that hold every number up to `largest`.
pub(crate) fn bits_for(largest: u64) -> u32 {
    u64::BITS - largest.leading_zeros()
}

pub(crate) struct Widths<'a> {
    routine: &'a Routine,
    /// The bits of a counter, or of an index in range for a value that a `gep` checks before its block ends.
    checked: SecondaryMap<Value, Option<u8>>,
    /// `None` if every value has the width of its type.
    known: Option<SecondaryMap<Value, u8>>,
}

impl<'a> Widths<'a> {
    /// Starts from no bits at all, so that a loop which only passes small numbers round stays small.
    pub(crate) fn new(routine: &'a Routine) -> Self {
        let (func, cfg) = (&routine.func, Cfg::of(&routine.func));
        let mut widths = Self {
            routine,
            checked: checked(routine),
            known: Some(SecondaryMap::with_capacity(func.values.len())),
        };
        for (value, largest) in counter::largest(func, &cfg).iter() {
            let bits = largest.map(|largest| bits_for(largest) as u8);
            widths.checked[value] = bits.into_iter().chain(widths.checked[value]).min();
        }
        func.params.iter().for_each(|&param| _ = widths.raise(param, u64::BITS));
        for _ in 0..SWEEPS {
            let mut again = false;
            for &block in cfg.rpo() {
                let data = &func.blocks[block];
                for inst in &data.insts {
                    let bits = widths.result(&inst.op);
                    inst.op.defs().iter().for_each(|&def| _ = widths.raise(def, bits));
                }
                // A handler may write anything to the parameters that follow a `suspend`.
                let least = if matches!(data.term, Term::Suspend(_)) { u64::BITS } else { 0 };
                for edge in data.term.edges() {
                    for (&param, &arg) in func.blocks[edge.to].params.iter().zip(&edge.args) {
                        let raised = widths.raise(param, widths.of(arg).max(least));
                        again |= raised && cfg.rank(edge.to) <= cfg.rank(block);
                    }
                }
            }
            if !again {
                return widths;
            }
        }
        Self { known: None, ..widths }
    }

    pub(crate) fn of(&self, value: Value) -> u32 {
        match (self.routine.func.values.constant(value), &self.known) {
            (Some(literal), _) if !literal.ty().is_float() => bits_for(literal.bits()),
            (None, Some(known)) => known[value].into(),
            _ => self.full(value),
        }
    }

    fn full(&self, value: Value) -> u32 {
        self.routine.func.values.scalar(value).map_or(0, |ty| ty.bits())
    }

    fn raise(&mut self, value: Value, bits: u32) -> bool {
        let is_int = self.routine.func.values.scalar(value).is_some_and(|ty| ty.is_int());
        let bits = if is_int { bits.min(self.full(value)) } else { self.full(value) } as u8;
        let bits = bits.min(self.checked[value].unwrap_or(u8::MAX));
        let Some(known) = &mut self.known else { return false };
        let old = known[value];
        known[value] = old.max(bits);
        bits > old
    }

    fn result(&self, op: &Op) -> u32 {
        let literal = |value| self.routine.func.values.constant(value).map(|literal| literal.bits());
        match *op {
            Op::Binary { op, a, b, .. } => {
                let (left, right) = (self.of(a), self.of(b));
                let count = |count: u64| (count % u64::from(self.full(a))) as u32;
                match (op, literal(b)) {
                    (BinOp::Urem, Some(divisor @ 1..)) => left.min(bits_for(divisor - 1)),
                    (BinOp::And | BinOp::Umin | BinOp::Urem, _) => left.min(right),
                    (BinOp::Or | BinOp::Xor | BinOp::Umax, _) => left.max(right),
                    (BinOp::Lshr, Some(by)) => left.saturating_sub(count(by)),
                    (BinOp::Lshr | BinOp::Udiv, _) => left,
                    _ => u64::BITS,
                }
            }
            Op::Cast { op: CastOp::Zext | CastOp::Trunc, a, .. } => self.of(a),
            Op::Cast { op: CastOp::Sext, a, .. } if self.of(a) < self.full(a) => self.of(a),
            Op::Select { a, b, .. } => self.of(a).max(self.of(b)),
            _ => u64::BITS,
        }
    }
}

/// Nothing waits within a block, so a value that is an index in the block that defines it is in range wherever it
/// waits. So is the narrower one that it was extended from, if that is defined there too.
fn checked(routine: &Routine) -> SecondaryMap<Value, Option<u8>> {
    let (mut checked, mut asked) = (SecondaryMap::new(), SecondaryMap::<Value, Option<(Block, u8)>>::new());
    for (block, data) in routine.func.blocks.iter() {
        for inst in data.insts.iter().rev() {
            let &[dst] = inst.op.defs() else { continue };
            let own = routine.bounds[dst].checked_sub(1).map(|last| bits_for(last.into()) as u8);
            let Some(bits) = own.or(asked[dst].filter(|asked| asked.0 == block).map(|asked| asked.1)) else {
                continue;
            };
            checked[dst] = Some(bits);
            match inst.op {
                Op::Binary { a, .. } if own.is_some() => asked[a] = Some((block, bits)),
                Op::Cast { op: CastOp::Zext | CastOp::Sext, a, .. } => asked[a] = Some((block, bits)),
                _ => {}
            }
        }
    }
    checked
}
