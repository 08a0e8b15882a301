//! One step, run on symbols.
//!
//! A symbol is what some place held before the step, a literal, or the result of the step's instruction. A move of
//! a whole register copies a symbol. Nothing else may come before or after the instruction, and a store comes last.

use std::collections::HashMap;

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};
use lanes_alloc::{Allocation, Home, Homes, MEMORY, scratch};
use lanes_target::table::{Field, Op, Role, Size, Slot};
use lanes_target::{Address, Class, Inst, Isa, Operand, Reg};
use xir_core::entity::PrimaryMap;

type Verdict<T = ()> = Result<T, &'static str>;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Register(Class, u8),
    Memory(Box<Sum>),
}

/// A base, an index with its scale, and an offset.
type Sum = (Symbol, Option<(Symbol, u32)>, i64);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Symbol {
    /// What a whole register of this bank gets from the place.
    Before(Class, Place),
    Literal(u64),
    Result,
    Unknown,
}

/// The mnemonic of each [`Op`].
pub(crate) fn mnemonics() -> Vec<Mnemonic> {
    let all: HashMap<_, _> = Mnemonic::values().map(|it| (format!("{it:?}").to_lowercase(), it)).collect();
    Op::ALL.iter().map(|op| all[op.row().mnemonic]).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) allocation: &'a Allocation,
    pub(crate) banks: &'a PrimaryMap<Reg, Class>,
    pub(crate) homes: &'a Homes,
    pub(crate) mnemonics: &'a [Mnemonic],
}

impl Context<'_> {
    fn isa(&self) -> Isa {
        self.allocation.plan().isa()
    }

    fn address(&self, address: Address) -> Place {
        let value = |reg| Symbol::Before(self.banks[reg], self.home(reg));
        let memory = Symbol::Before(Class::Scalar, Place::Register(Class::Scalar, MEMORY));
        let index = address.index.map(|(reg, scale)| (value(reg), scale.into()));
        Place::Memory(Box::new((address.base.map_or(memory, value), index, address.offset.into())))
    }

    fn home(&self, reg: Reg) -> Place {
        match self.homes[reg] {
            Home::Register(number) => Place::Register(self.banks[reg], number),
            Home::Slot(slot) => self.address(Address::fixed(self.allocation.slot_offset(slot))),
        }
    }

    /// What the plan means by `operand` as a value of `bank`.
    fn value(&self, bank: Class, operand: Operand) -> Symbol {
        match operand {
            Operand::Reg(reg) => Symbol::Before(self.banks[reg], self.home(reg)),
            Operand::Mem(address) => Symbol::Before(bank, self.address(address)),
            Operand::Imm(bits) => Symbol::Literal(bits),
        }
    }

    /// Checks the instructions of `inst`, without its jump.
    pub(crate) fn check(&self, inst: &Inst, insts: &[Instruction]) -> Verdict {
        let mut machine = Machine { isa: self.isa(), written: Vec::new() };
        let (op, args, imm) = match *inst {
            Inst::Op { op, ref args, imm, .. } => (op, &args[..], imm),
            Inst::If(ref test) | Inst::EndLoop(ref test) => (test.op(self.isa()), &test.args[..], 0),
            Inst::Move { class, dst, src } => {
                insts.iter().try_for_each(|inst| machine.copy(inst))?;
                let place = match dst {
                    Operand::Reg(reg) => self.home(reg),
                    Operand::Mem(address) => self.address(address),
                    Operand::Imm(_) => return Err("writes to a literal"),
                };
                return machine.finish(Some((class, place, self.value(class, src))));
            }
            _ => return if insts.is_empty() { Ok(()) } else { Err("has instructions where none belong") },
        };

        // Some of the table's instructions are moves themselves, so the step's own is the first that fits.
        let mut rest = insts.iter();
        loop {
            let next = rest.next().ok_or("lacks its instruction, or gives it the wrong operands or mask")?;
            let swapped = || self.matches(&machine, next, op, &[args[1], args[0]], imm);
            if self.matches(&machine, next, op, args, imm) || op.row().commutes && swapped() {
                machine.run(next, op)?;
                break;
            }
            machine
                .copy(next)
                .map_err(|_| "lacks its instruction, or gives it the wrong operands or mask")?;
        }
        rest.try_for_each(|inst| machine.copy(inst))?;
        machine.finish(inst.def().map(|reg| (self.banks[reg], self.home(reg), Symbol::Result)))
    }

    /// Whether `inst` is `op` on `args`.
    fn matches(&self, machine: &Machine, inst: &Instruction, op: Op, args: &[Operand], imm: u8) -> bool {
        let row = op.row();
        let is_mask = |slot: &&Slot| matches!(slot.field, Field::Merging | Field::Zeroing);
        let (mask, count) =
            (row.slots.iter().find(is_mask), row.slots.iter().filter(|it| !is_mask(it)).count() as u32);
        if inst.mnemonic() != self.mnemonics[op as usize]
            || inst.op_count() != count + u32::from(row.has_imm)
            || row.has_imm && (inst.op_kind(count) != OpKind::Immediate8 || inst.immediate8() != imm)
            || (inst.op_mask() != Register::None) != mask.is_some()
            || inst.zeroing_masking() != mask.is_some_and(|slot| slot.field == Field::Zeroing)
            || !machine.may_run(inst)
        {
            return false;
        }
        let mut args = args.iter();
        (0..).zip(row.slots).all(|(at, slot)| {
            let bank = self.isa().bank(slot.class);
            let Some(place) = machine.operand(inst, at, slot) else { return false };
            let Some(&arg) = (slot.role != Role::Def).then(|| args.next()).flatten() else {
                return slot.role == Role::Def && matches!(place, Place::Register(..));
            };
            // Where only an address will do, a register that holds what is there will not.
            (slot.field != Field::Mem || matches!(place, Place::Memory(_)))
                && machine.read(bank, &place) == self.value(bank, arg)
        })
    }
}

struct Machine {
    isa: Isa,
    /// The places that have been written, each with the bank of the write.
    written: Vec<(Place, Class, Symbol)>,
}

impl Machine {
    fn bytes(&self, bank: Class, size: Size) -> usize {
        match (size, bank) {
            (Size::Full, Class::Vector) => self.isa.vector_bytes() as usize,
            (Size::Full, Class::Mask) => 2,
            (Size::Full, Class::Scalar) => 8,
            (Size::Half, _) => self.isa.vector_bytes() as usize / 2,
            (Size::Bytes(bytes), _) => bytes.into(),
        }
    }

    fn read(&self, bank: Class, place: &Place) -> Symbol {
        match self.written.iter().rfind(|(other, ..)| other == place) {
            Some((_, wrote, symbol)) if *wrote == bank => symbol.clone(),
            Some(_) => Symbol::Unknown,
            None => Symbol::Before(bank, place.clone()),
        }
    }

    /// Whether the processor has `inst`, and no store has come before it.
    fn may_run(&self, inst: &Instruction) -> bool {
        let is_evex = inst.encoding() == iced_x86::EncodingKind::EVEX;
        (self.isa == Isa::Avx512 || !is_evex)
            && self.written.iter().all(|(place, ..)| matches!(place, Place::Register(..)))
    }

    fn register(reg: Register) -> Option<(Class, u8)> {
        let bank = match reg {
            Register::AH | Register::BH | Register::CH | Register::DH => return None,
            _ if reg.is_gpr() => Class::Scalar,
            _ if reg.is_vector_register() => Class::Vector,
            _ => reg.is_k().then_some(Class::Mask)?,
        };
        Some((bank, reg.full_register().number() as u8))
    }

    /// Operand `at` of `inst`, if it is of the bank and size of `slot`.
    fn operand(&self, inst: &Instruction, at: u32, slot: &Slot) -> Option<Place> {
        let (bank, bytes) = (self.isa.bank(slot.class), self.bytes(self.isa.bank(slot.class), slot.size));
        let reg = match (slot.field, inst.op_kind(at)) {
            (Field::Merging | Field::Zeroing, _) => inst.op_mask(),
            (_, OpKind::Register) => inst.op_register(at),
            (_, OpKind::Memory) if inst.memory_size().size() == bytes || inst.mnemonic() == Mnemonic::Lea => {
                let value = |reg: Register| {
                    let (bank, number) = Self::register(reg)?;
                    (reg.size() == self.bytes(bank, Size::Full))
                        .then(|| self.read(bank, &Place::Register(bank, number)))
                };
                let index = match inst.memory_index() {
                    Register::None => None,
                    index => Some((value(index)?, inst.memory_index_scale())),
                };
                return Some(Place::Memory(Box::new((
                    value(inst.memory_base())?,
                    index,
                    inst.memory_displacement64() as i64,
                ))));
            }
            _ => return None,
        };
        let (found, number) = Self::register(reg)?;
        let size = match bank {
            Class::Vector => bytes.max(16),
            Class::Mask => reg.size(),
            Class::Scalar => bytes,
        };
        (found == bank && reg.size() == size).then_some(Place::Register(bank, number))
    }

    /// Runs a move of a whole register, or of a literal.
    fn copy(&mut self, inst: &Instruction) -> Verdict {
        const NO_MOVE: &str = "has an instruction that is neither its own nor a whole move";
        let class = match inst.mnemonic() {
            Mnemonic::Vmovups if inst.op_mask() == Register::None => Class::Vector,
            Mnemonic::Kmovw if self.isa == Isa::Avx512 => Class::Mask,
            Mnemonic::Mov => Class::Scalar,
            _ => return Err(NO_MOVE),
        };
        let slot = Slot { role: Role::Use, class, field: Field::Rm, size: Size::Full };
        let (to, symbol) = match inst.code() {
            // Writing the low half of a general register clears the rest.
            Code::Mov_r32_imm32 | Code::Mov_r64_imm64 => {
                let to =
                    Self::register(inst.op0_register()).map(|(bank, number)| Place::Register(bank, number));
                (to, Some(Symbol::Literal(inst.immediate(1))))
            }
            _ => (
                self.operand(inst, 0, &slot),
                self.operand(inst, 1, &slot).map(|from| self.read(class, &from)),
            ),
        };
        let (to, symbol) = to.zip(symbol).filter(|_| self.may_run(inst)).ok_or(NO_MOVE)?;
        self.written.push((to, class, symbol));
        Ok(())
    }

    /// Runs the step's own instruction.
    fn run(&mut self, inst: &Instruction, op: Op) -> Verdict {
        let row = op.row();
        let changed = (0..).zip(row.slots).filter(|(_, slot)| slot.role != Role::Use).map(|(at, slot)| {
            let symbol = if slot.role == Role::Consumed { Symbol::Unknown } else { Symbol::Result };
            Some((self.operand(inst, at, slot)?, self.isa.bank(slot.class), symbol))
        });
        let changed: Option<Vec<_>> = changed.collect();
        self.written.extend(changed.ok_or("has the wrong operands")?);
        Ok(())
    }

    /// Requires `result` in its place, and no write to any other but scratch registers.
    fn finish(&self, result: Option<(Class, Place, Symbol)>) -> Verdict {
        let is_own =
            |place: &Place, bank| result.as_ref().is_some_and(|own| (own.0, &own.1) == (bank, place));
        let is_scratch = |place: &Place| matches!(*place, Place::Register(bank, number) if scratch(bank).contains(&number));
        if !self.written.iter().all(|(place, bank, _)| is_own(place, *bank) || is_scratch(place)) {
            return Err("writes where it may not");
        }
        match result {
            Some((bank, place, symbol)) if self.read(bank, &place) != symbol => {
                Err("does not leave its result at home")
            }
            _ => Ok(()),
        }
    }
}
