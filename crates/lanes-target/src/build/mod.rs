//! Builds a routine. [`vector`] has what differs between the instruction sets, so the lowering is the same for both.
//!
//! The methods take `&self`, so that calls nest as expressions do. Each instruction gets a new register, which is
//! set only there. A *variable* is a register that is set more than once.

mod scalar;
mod vector;

use std::cell::{Ref, RefCell};

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::entity::{EntitySet, PrimaryMap};

pub(crate) use vector::{Float, Predicate};

use crate::memory::{Memory, Rows};
use crate::table::Op;
use crate::{Address, Class, Condition, Inst, Isa, Operand, Reg, Routine, Test, prune};

/// The word 0 in all lanes, the mask of no lanes, and the scalar 0.
pub(crate) const ZERO: Operand = word(0);
/// The word of all ones in all lanes, and the mask of all lanes.
pub(crate) const ONES: Operand = word(u32::MAX);

/// `bits` in every lane.
pub(crate) const fn word(bits: u32) -> Operand {
    Operand::Imm(bits as u64)
}

pub(crate) struct Builder<'a> {
    pub(crate) isa: Isa,
    memory: RefCell<&'a mut Memory>,
    code: RefCell<Code>,
}

#[derive(Default)]
struct Code {
    insts: Vec<Inst>,
    banks: PrimaryMap<Reg, Class>,
    variables: EntitySet<Reg>,
    /// The positions of the `If`s that only save time.
    optional: Vec<usize>,
    /// What has been computed since the last scope ended, from operands that cannot change. Expanding one operator into
    /// several instructions often repeats those of another.
    known: HashMap<(Op, SmallVec<[Operand; 3]>, u8), Reg>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(isa: Isa, memory: &'a mut Memory) -> Self {
        Self { isa, memory: RefCell::new(memory), code: RefCell::default() }
    }

    pub(crate) fn memory(&self) -> Ref<'_, &'a mut Memory> {
        self.memory.borrow()
    }

    /// Fresh rows of one vector each.
    pub(crate) fn rows(&self, count: u32) -> Rows {
        self.memory.borrow_mut().rows(count)
    }

    /// Where these constant `bytes` are.
    pub(crate) fn constant(&self, bytes: &[u8]) -> Address {
        Address::fixed(self.memory.borrow_mut().constant(bytes))
    }

    pub(crate) fn push(&self, inst: Inst) {
        let mut code = self.code.borrow_mut();
        if matches!(inst, Inst::EndIf | Inst::Loop | Inst::EndLoop(_)) && !code.known.is_empty() {
            code.known = HashMap::new();
        }
        code.insts.push(inst);
    }

    fn temporary(&self, class: Class) -> Reg {
        self.code.borrow_mut().banks.push(self.isa.bank(class))
    }

    /// A variable that is not yet set.
    pub(crate) fn variable(&self, class: Class) -> Reg {
        let reg = self.temporary(class);
        self.code.borrow_mut().variables.insert(reg);
        reg
    }

    pub(crate) fn is_variable(&self, reg: Reg) -> bool {
        self.code.borrow().variables.contains(reg)
    }

    /// A variable that starts as `value`.
    pub(crate) fn variable_of(&self, class: Class, value: Operand) -> Reg {
        let reg = self.variable(class);
        self.assign(reg, value);
        reg
    }

    /// A variable that starts with any bits.
    pub(crate) fn undefined(&self, class: Class) -> Reg {
        let reg = self.variable(class);
        self.push(Inst::Undefined(reg));
        reg
    }

    pub(crate) fn assign(&self, variable: Reg, value: Operand) {
        let class = self.code.borrow().banks[variable];
        if value != Operand::Reg(variable) {
            self.push(Inst::Move { class, dst: Operand::Reg(variable), src: value });
        }
    }

    /// Sets `variable` to what `compute` makes of its value.
    pub(crate) fn update(&self, variable: Reg, compute: impl FnOnce(Operand) -> Operand) {
        let (old, before) = (Operand::Reg(variable), self.code.borrow().insts.len());
        let new = compute(old);
        match self.code.borrow_mut().insts[before..].last_mut() {
            // An instruction that reads a variable is not in `known`, so nothing else has its result.
            Some(Inst::Op { dst: Some(dst), args, .. })
                if new == Operand::Reg(*dst) && args.contains(&old) =>
            {
                return *dst = variable;
            }
            _ => {}
        }
        self.assign(variable, new);
    }

    /// A register with what `value` holds now.
    pub(crate) fn copy(&self, class: Class, value: Operand) -> Operand {
        let reg = self.temporary(class);
        self.assign(reg, value);
        Operand::Reg(reg)
    }

    /// `value` in a register, as an address needs it.
    pub(crate) fn reg(&self, class: Class, value: Operand) -> Reg {
        match value {
            Operand::Reg(reg) => reg,
            _ => self.reg(class, self.copy(class, value)),
        }
    }

    pub(crate) fn store(&self, class: Class, to: Address, value: Operand) {
        self.push(Inst::Move { class: self.isa.bank(class), dst: Operand::Mem(to), src: value });
    }

    /// A constant vector with `word(lane)` in each lane.
    pub(crate) fn lanes(&self, word: impl Fn(u32) -> u32) -> Operand {
        Operand::Mem(Address::fixed(self.memory.borrow_mut().vector(word)))
    }

    /// The result of `op`.
    pub(crate) fn op<const N: usize>(&self, op: Op, args: [Operand; N]) -> Operand {
        self.op_with(op, args, 0)
    }

    pub(crate) fn op_with<const N: usize>(&self, op: Op, mut args: [Operand; N], imm: u8) -> Operand {
        // Only the last argument can come straight from memory.
        if op.row().commutes && !matches!(args[0], Operand::Reg(_)) {
            args.reverse();
        }
        if let Some(result) = identity(op, &args) {
            return result;
        }
        let stable = |arg: &Operand| match *arg {
            Operand::Reg(reg) => !self.is_variable(reg),
            Operand::Mem(_) => false,
            Operand::Imm(_) => true,
        };
        let (key, is_stable) = ((op, SmallVec::from_slice(&args), imm), args.iter().all(stable));
        if let Some(&reg) = self.code.borrow().known.get(&key) {
            return Operand::Reg(reg);
        }
        let dst = self.temporary(op.row().result().expect("the instruction has a result"));
        self.push(Inst::Op { op, dst: Some(dst), args: key.1.clone(), imm });
        if is_stable {
            self.code.borrow_mut().known.insert(key, dst);
        }
        Operand::Reg(dst)
    }

    /// An instruction that only writes memory.
    pub(crate) fn effect<const N: usize>(&self, op: Op, args: [Operand; N]) {
        self.push(Inst::Op { op, dst: None, args: SmallVec::from_slice(&args), imm: 0 });
    }

    /// Runs `body` if `condition` holds of `a` and `b`.
    pub(crate) fn when(&self, condition: Condition, a: Operand, b: Operand, body: impl FnOnce()) {
        self.push(Inst::If(Test { condition, args: [a, b] }));
        body();
        self.push(Inst::EndIf);
    }

    /// Opens a scope that is skipped if `mask` is empty, unless running it costs less than the test.
    pub(crate) fn skip_unless(&self, mask: Operand) {
        let mut code = self.code.borrow_mut();
        let at = code.insts.len();
        code.optional.push(at);
        code.insts.push(Inst::If(Test { condition: Condition::Any, args: [mask; 2] }));
    }

    /// Removes what is not needed, and gives each vector or mask literal its place in memory.
    pub(crate) fn finish(&self, name: &str) -> Routine {
        let (Code { insts, banks, optional, .. }, mut memory) = (self.code.take(), self.memory.borrow_mut());
        let mut insts = prune::prune(insts, banks.len(), &optional);
        let mut place = |class, operand: &mut Operand| match *operand {
            Operand::Imm(bits) if class != Class::Scalar => {
                *operand = Operand::Mem(Address::fixed(memory.vector(|_| bits as u32)));
            }
            _ => {}
        };
        for inst in &mut insts {
            let (op, args) = match inst {
                Inst::Op { op, args, .. } => (*op, &mut args[..]),
                Inst::If(test) | Inst::EndLoop(test) => (test.op(self.isa), &mut test.args[..]),
                Inst::Move { class, src, .. } => {
                    place(*class, src);
                    continue;
                }
                _ => continue,
            };
            op.row().args().zip(args).for_each(|(slot, arg)| place(slot.class, arg));
        }
        Routine { name: name.into(), insts, banks }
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
        (Add | Sub | Or | Xor | Shl | Lshr | Ashr | MaskOr | MaskXor, &[a @ Operand::Reg(_), ZERO])
        | (ScalarAdd | ScalarShl, &[a @ Operand::Reg(_), ZERO])
        | (And | MaskAnd, &[a @ Operand::Reg(_), ONES])
        | (AndNot | MaskAndNot, &[ZERO, a @ Operand::Reg(_)]) => a,
        (And | MaskAnd | AndNot | MaskAndNot | Mul | MulEven, &[_, ZERO])
        | (AndNot | MaskAndNot, &[ONES, _])
        | (Shl | Lshr | Ashr, &[ZERO, _])
        | (Shl | Lshr, &[_, Operand::Imm(32..)]) => ZERO,
        (Or | MaskOr, &[_, ONES]) => ONES,
        (MaskToWords | WordsToMask, &[a @ (ZERO | ONES)]) => a,
        _ => return None,
    })
}
