//! Builds a routine. [`vector`] has what differs between the instruction sets, so the lowering is the same for both.
//!
//! The methods take `&self`, so that calls nest as expressions do. Each instruction gets a new register, which is
//! set only there. A *variable* is a register that is set more than once.

mod known;
mod scalar;
mod vector;

use std::cell::{Ref, RefCell};

use smallvec::SmallVec;
use xir_core::entity::PrimaryMap;

pub(crate) use vector::{Float, Predicate};

use self::known::Known;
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
    /// The positions of the `If`s that only save time.
    optional: Vec<usize>,
    known: Known,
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
        code.known.step(&inst);
        code.insts.push(inst);
    }

    fn temporary(&self, class: Class) -> Reg {
        self.code.borrow_mut().banks.push(self.isa.bank(class))
    }

    /// A variable that is not yet set.
    pub(crate) fn variable(&self, class: Class) -> Reg {
        let reg = self.temporary(class);
        self.code.borrow_mut().known.add_variable(reg);
        reg
    }

    pub(crate) fn is_variable(&self, reg: Reg) -> bool {
        self.code.borrow().known.is_variable(reg)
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
        let mut code = self.code.borrow_mut();
        let is_new =
            |last: &mut Inst| matches!(*last, Inst::Op { dst, .. } if dst.map(Operand::Reg) == Some(new));
        let has_grown = code.insts.len() > before;
        match code.insts.pop_if(|last| has_grown && is_new(last)) {
            // Nothing has read the last instruction's result yet, so it can set the variable instead.
            Some(Inst::Op { op, dst: Some(dst), args, imm }) => {
                code.known.forget(dst);
                drop(code);
                self.push(Inst::Op { op, dst: Some(variable), args, imm });
            }
            _ => {
                drop(code);
                self.assign(variable, new);
            }
        }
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
        if let Some(result) = self.code.borrow().known.result(op, &args, imm) {
            return result;
        }
        let dst = self.temporary(op.row().result().expect("the instruction has a result"));
        self.push(Inst::Op { op, dst: Some(dst), args: SmallVec::from_slice(&args), imm });
        Operand::Reg(dst)
    }

    /// No word of `value` is above this.
    pub(crate) fn most(&self, value: Operand) -> u32 {
        self.code.borrow().known.bits(value)
    }

    /// Whether `value` is known to be `op` of what `args` hold.
    pub(crate) fn is_result_of(&self, value: Operand, op: Op, args: &[Operand]) -> bool {
        self.code.borrow().known.definition(value).is_some_and(|it| it.op == op && it.args[..] == *args)
    }

    /// The mask of which `mask` is known to be the complement.
    fn complement(&self, mask: Operand) -> Option<Operand> {
        let code = self.code.borrow();
        let definition = code.known.definition(mask).filter(|it| matches!(it.op, Op::Xor | Op::MaskXor))?;
        (definition.args[1] == ONES).then_some(definition.args[0])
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
        let at = self.code.borrow().insts.len();
        self.code.borrow_mut().optional.push(at);
        self.push(Inst::If(Test { condition: Condition::Any, args: [mask; 2] }));
    }

    /// Removes what is not needed, and gives each vector or mask literal its place: in its instruction, or in memory.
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
            shift_by_immediate(inst);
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

/// Gives a shift by a literal the form that reads no vector of counts.
fn shift_by_immediate(inst: &mut Inst) {
    if let Inst::Op { op, args, imm, .. } = inst
        && let [_, Operand::Imm(count)] = args[..]
    {
        *op = match *op {
            Op::Shl => Op::ShlBy,
            Op::Lshr => Op::LshrBy,
            Op::Ashr => Op::AshrBy,
            _ => return,
        };
        *imm = count.min(32) as u8;
        args.pop();
    }
}
