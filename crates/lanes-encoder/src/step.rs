//! One step of the plan: its operands brought to where its instruction can take them.

use lanes_alloc::{Allocation, Home, Homes, MEMORY, scratch};
use lanes_target::table::{Field, Op, Role};
use lanes_target::{Class, Inst, Operand, Reg};

use crate::bytes::{Assembler, Place};

pub(crate) struct Step<'a> {
    out: &'a mut Assembler,
    allocation: &'a Allocation,
    homes: &'a Homes,
    /// How many scratch registers of each bank are taken.
    taken: [usize; 3],
}

impl<'a> Step<'a> {
    pub(crate) fn new(out: &'a mut Assembler, allocation: &'a Allocation, homes: &'a Homes) -> Self {
        Self { out, allocation, homes, taken: [0; 3] }
    }

    /// Encodes all of `inst` but its jump.
    pub(crate) fn encode(mut self, inst: &Inst) {
        match *inst {
            Inst::Op { op, dst, ref args, imm } => self.op(op, dst, args, imm),
            Inst::If(test) | Inst::EndLoop(test) => self.op(test.op(self.out.isa), None, &test.args, 0),
            Inst::Move { class, dst, src } => match self.place(class, dst) {
                Place::Register(number) => self.load(class, number, src),
                to if matches!(src, Operand::Reg(reg) if self.home(reg) == to) => {}
                to => {
                    let from = self.register(class, src);
                    self.out.copy(class, to, Place::Register(from));
                }
            },
            Inst::Undefined(_) | Inst::EndIf | Inst::Loop | Inst::Call => {}
        }
    }

    fn home(&self, reg: Reg) -> Place {
        match self.homes[reg] {
            Home::Register(number) => Place::Register(number),
            Home::Slot(slot) => Place::fixed(self.allocation.slot_offset(slot)),
        }
    }

    fn scratch(&mut self, bank: Class) -> u8 {
        self.taken[bank as usize] += 1;
        scratch(bank)[self.taken[bank as usize] - 1]
    }

    fn load(&mut self, bank: Class, number: u8, operand: Operand) {
        match operand {
            Operand::Imm(bits) => self.out.literal(number, bits),
            _ => {
                let from = self.place(bank, operand);
                self.out.copy(bank, Place::Register(number), from);
            }
        }
    }

    /// A scratch register that holds `operand`.
    fn copy(&mut self, bank: Class, operand: Operand) -> u8 {
        let number = self.scratch(bank);
        self.load(bank, number, operand);
        number
    }

    /// A register that holds `operand`.
    fn register(&mut self, bank: Class, operand: Operand) -> u8 {
        match operand {
            Operand::Reg(reg) if let Home::Register(number) = self.homes[reg] => number,
            _ => self.copy(bank, operand),
        }
    }

    /// A register or memory that holds `operand`.
    fn place(&mut self, bank: Class, operand: Operand) -> Place {
        match operand {
            Operand::Reg(reg) => self.home(reg),
            Operand::Imm(_) => Place::Register(self.copy(bank, operand)),
            Operand::Mem(address) => {
                // The vector index of a gather is at home in a register already.
                let mut register = |reg| self.register(Class::Scalar, Operand::Reg(reg));
                let (base, index) =
                    (address.base.map(&mut register), address.index.map(|(reg, by)| (register(reg), by)));
                Place::Memory { base: base.unwrap_or(MEMORY), index, offset: address.offset }
            }
        }
    }

    fn op(&mut self, op: Op, dst: Option<Reg>, args: &[Operand], imm: u8) {
        let (row, isa, home) = (op.row(), self.out.isa, dst.map(|dst| self.home(dst)));
        let mut args = args.to_vec();
        let is_register =
            |arg: Operand| matches!(arg, Operand::Reg(reg) if matches!(self.home(reg), Place::Register(_)));
        if row.commutes && !is_register(args[0]) && is_register(args[1]) {
            args.reverse();
        }
        // A gather's result may be neither its index nor its mask, and a tied result is written before the
        // other operand is read.
        let is_gather = row.slots.iter().any(|slot| slot.role == Role::Consumed);
        let is_tied = row.slots[0].role == Role::Tied;
        let is_read = is_tied && args[1].regs().any(|reg| Some(self.home(reg)) == home);
        let bank = isa.bank(row.result().unwrap_or(Class::Scalar));
        let result = match home {
            Some(Place::Register(number)) if !is_gather && !is_read => number,
            _ if is_gather || is_tied => self.scratch(bank),
            _ => scratch(bank)[0],
        };

        let (mut args, mut operands) = (args.into_iter(), Vec::new());
        for slot in row.slots {
            let (bank, mut arg) = (isa.bank(slot.class), || args.next().expect("each slot has its argument"));
            operands.push(match (slot.role, slot.field) {
                (Role::Def, _) => Place::Register(result),
                (Role::Tied, _) => {
                    self.load(bank, result, arg());
                    Place::Register(result)
                }
                (Role::Consumed, _) => Place::Register(self.copy(bank, arg())),
                (Role::Use, Field::Rm | Field::Mem) => self.place(bank, arg()),
                (Role::Use, _) => Place::Register(self.register(bank, arg())),
            });
        }
        self.out.inst(op, &operands, imm);
        if let Some(home) = home {
            self.out.copy(bank, home, Place::Register(result));
        }
    }
}
