//! What the builder knows of the instructions so far: local value numbering, and the bits that a word may have.
//!
//! Expanding one operator into several instructions often repeats those of another, or computes a word that is zero.
//! These facts hold in every lane, whether or not it is active.

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_analysis::bits::up_to;
use xir_core::entity::SecondaryMap;

use super::{ONES, ZERO, word};
use crate::table::Op;
use crate::{Inst, Operand, Reg};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Expression {
    pub(super) op: Op,
    pub(super) args: SmallVec<[Operand; 3]>,
    imm: u8,
    /// The last time that a variable among its arguments may have changed.
    version: usize,
}

#[derive(Default)]
pub(super) struct Known {
    /// The number of steps so far, and that at which the last loop began. Any variable may change within a loop.
    time: usize,
    last_loop: usize,
    /// When each variable was last set. Other registers have nothing here.
    set_at: SecondaryMap<Reg, Option<usize>>,
    /// The expressions of the open scopes, in order, and how many there were when each scope opened.
    results: HashMap<Expression, Reg>,
    order: Vec<Reg>,
    scopes: Vec<usize>,
    definitions: SecondaryMap<Reg, Option<Expression>>,
    /// The bits that are clear in every word of a register.
    zeros: SecondaryMap<Reg, u32>,
}

impl Known {
    pub(super) fn add_variable(&mut self, reg: Reg) {
        self.set_at[reg] = Some(self.time);
    }

    pub(super) fn is_variable(&self, reg: Reg) -> bool {
        self.set_at[reg].is_some()
    }

    /// Takes account of the next step.
    pub(super) fn step(&mut self, inst: &Inst) {
        self.time += 1;
        match *inst {
            Inst::If(_) => self.scopes.push(self.order.len()),
            Inst::Loop => {
                self.scopes.push(self.order.len());
                self.last_loop = self.time;
            }
            Inst::EndIf | Inst::EndLoop(_) => {
                let before = self.scopes.pop().expect("scopes pair up");
                self.order.split_off(before).into_iter().for_each(|reg| self.forget(reg));
            }
            _ => {}
        }
        match (inst.def(), inst) {
            (Some(reg), _) if self.is_variable(reg) => self.set_at[reg] = Some(self.time),
            (Some(reg), Inst::Op { op, args, imm, .. }) => {
                self.zeros[reg] = !self.bits_of(*op, args);
                if let Some(expression) = self.expression(*op, args, *imm) {
                    self.results.insert(expression.clone(), reg);
                    self.definitions[reg] = Some(expression);
                    self.order.push(reg);
                }
            }
            _ => {}
        }
    }

    /// From now on, no expression is found in `reg`.
    pub(super) fn forget(&mut self, reg: Reg) {
        if let Some(expression) = self.definitions[reg].take() {
            self.results.remove(&expression);
        }
    }

    /// `op` on what `args` hold now, unless it reads memory.
    fn expression(&self, op: Op, args: &[Operand], imm: u8) -> Option<Expression> {
        let changes = args.iter().flat_map(|arg| arg.regs()).filter_map(|reg| self.set_at[reg]);
        let version = changes.max().map_or(0, |time| time.max(self.last_loop));
        let reads = op != Op::Lea && args.iter().any(|arg| matches!(arg, Operand::Mem(_)));
        (!reads).then(|| Expression { op, args: args.into(), imm, version })
    }

    /// What `value` was computed as, if its arguments still hold the same.
    pub(super) fn definition(&self, value: Operand) -> Option<&Expression> {
        let Operand::Reg(reg) = value else { return None };
        self.definitions[reg]
            .as_ref()
            .filter(|&it| self.expression(it.op, &it.args, it.imm).as_ref() == Some(it))
    }

    /// The bits that may be set in a word of `value`.
    pub(super) fn bits(&self, value: Operand) -> u32 {
        match value {
            Operand::Reg(reg) => !self.zeros[reg],
            Operand::Imm(bits) => bits as u32,
            Operand::Mem(_) => u32::MAX,
        }
    }

    fn bits_of(&self, op: Op, args: &[Operand]) -> u32 {
        let &[a, b, ..] = args else { return u32::MAX };
        let (x, y, count) = (self.bits(a), self.bits(b), matches!(b, Operand::Imm(..32)));
        let at_most = |most: Option<u32>| most.map_or(u32::MAX, |most| up_to(most.into()) as u32);
        match op {
            Op::And => x & y,
            Op::AndNot => y,
            Op::Or | Op::Xor | Op::BlendVector | Op::BlendMask | Op::Smin | Op::Smax | Op::Umax => x | y,
            Op::Umin => at_most(Some(x.min(y))),
            Op::Add => at_most(x.checked_add(y)),
            Op::Mul => at_most(x.checked_mul(y)),
            Op::Shl if count => x << y,
            Op::Lshr if count => x >> y,
            Op::Ashr if count => (x as i32 >> y) as u32,
            Op::Lshr => at_most(Some(x)),
            _ => u32::MAX,
        }
    }

    /// The result of `op`, if that needs no new instruction.
    pub(super) fn result(&self, op: Op, args: &[Operand], imm: u8) -> Option<Operand> {
        match (op, args) {
            _ if self.bits_of(op, args) == 0 => Some(ZERO),
            (Op::And, &[a @ Operand::Reg(_), Operand::Imm(kept)]) if self.bits(a) & !(kept as u32) == 0 => {
                Some(a)
            }
            _ => identity(op, args)
                .or_else(|| self.results.get(&self.expression(op, args, imm)?).map(|&reg| Operand::Reg(reg))),
        }
    }
}

/// The result of `op` where it is a literal or an argument. The high word of an `i64` is often 0, and this is what
/// makes it free.
fn identity(op: Op, args: &[Operand]) -> Option<Operand> {
    use Op::*;
    Some(match (op, args) {
        (_, &[Operand::Imm(a), Operand::Imm(b)]) => {
            let (x, y) = (a as u32, b as u32);
            match op {
                Add => word(x.wrapping_add(y)),
                Sub => word(x.wrapping_sub(y)),
                And | MaskAnd => word(x & y),
                AndNot | MaskAndNot => word(!x & y),
                Or | MaskOr => word(x | y),
                Xor | MaskXor => word(x ^ y),
                Shl => word(x.checked_shl(y).unwrap_or(0)),
                Lshr => word(x.checked_shr(y).unwrap_or(0)),
                Ashr => word((x as i32 >> y.min(31)) as u32),
                Equal => word(if x == y { u32::MAX } else { 0 }),
                UnpackLow | UnpackHigh if x == y => word(x),
                ScalarAdd => Operand::Imm(a.wrapping_add(b)),
                _ => return None,
            }
        }
        (
            Add | AddPairs | Sub | Or | Xor | Shl | Lshr | Ashr | MaskOr | MaskXor,
            &[a @ Operand::Reg(_), ZERO],
        )
        | (ScalarAdd | ScalarShl, &[a @ Operand::Reg(_), ZERO])
        | (ScalarMul, &[a @ Operand::Reg(_), Operand::Imm(1)])
        | (MaskAnd, &[a @ Operand::Reg(_), ONES])
        | (AndNot | MaskAndNot, &[ZERO, a @ Operand::Reg(_)]) => a,
        (MaskAnd | MaskAndNot | MulEven, &[_, ZERO])
        | (AndNot | MaskAndNot, &[ONES, _])
        | (Shl | Ashr, &[ZERO, _])
        | (Shl | Lshr, &[_, Operand::Imm(32..)]) => ZERO,
        (Or | MaskOr, &[_, ONES]) => ONES,
        (MaskToWords | WordsToMask, &[a @ (ZERO | ONES)]) => a,
        _ => return None,
    })
}
