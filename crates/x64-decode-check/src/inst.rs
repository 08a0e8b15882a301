//! What each instruction of the plan should do.

use x64_image::Symbol;
use x64_target::{
    Addr, Base, Callee, Cond, Inst, Reg, Size, Test, TestOp, TrapId, UnaryOp, WideOp, Window, Word,
};

use crate::Result;
use crate::machine::Event;
use crate::routine::Checker;
use crate::term::{Op, Sym, low};

/// What the site of `inst` refers to outside its routine.
#[inline]
pub(crate) fn symbol(inst: &Inst) -> Option<Symbol> {
    match inst {
        Inst::Lea { addr, .. } | Inst::Load { addr, .. } | Inst::Store { addr, .. } => match addr.base {
            Base::Table(table) => Some(Symbol::Table(table.as_u32())),
            _ => None,
        },
        Inst::Call(call) => match call.callee {
            Callee::Routine(id) => Some(Symbol::Routine(id.as_u32())),
            Callee::Table(table, _) => Some(Symbol::CallTable(table.as_u32())),
            _ => None,
        },
        _ => None,
    }
}

impl Checker<'_> {
    /// Compares what the machine has just done with `inst`.
    #[inline]
    pub(crate) fn inst(&mut self, inst: &Inst) -> Result {
        let (dst, value) = match *inst {
            Inst::Alu { op, width, dst, a, b } => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                (dst, self.machine.terms.alu(op, width.size().bytes(), a, b))
            }
            Inst::Unary { op, width, dst, a } => {
                let a = self.value(a)?;
                let value = self.machine.terms.unary(op, width.size().bytes(), a);
                if matches!(op, UnaryOp::Bsf | UnaryOp::Bsr) {
                    return self.machine.account_part(self.homes.words[dst], 0, value);
                }
                (dst, value)
            }
            Inst::Wide { op, width, dst, a, b } => (dst, self.wide(op, width.size().bytes(), a, b)?),
            Inst::Float { op, width, dst, a, b } => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                let value = self.machine.terms.float(op, width.size().bytes(), a, b);
                return self.machine.account_part(self.homes.words[dst], 4, value);
            }
            Inst::Convert { op, width, dst, a } => {
                let a = self.value(a)?;
                let value = self.machine.terms.convert(op, width.size().bytes(), a);
                return self.machine.account_part(self.homes.words[dst], 4, value);
            }
            Inst::Set { dst, test } => {
                let flags = self.flags(test)?;
                (dst, self.machine.terms.one(Op::Flag(test.cond), 1, flags))
            }
            Inst::Select { dst, test, a, b } => {
                let (flags, a, b) = (self.flags(test)?, self.value(a)?, self.value(b)?);
                (dst, self.machine.terms.choice(test.cond, flags, a, b))
            }
            Inst::Lea { width, dst, addr } => (dst, self.address(addr, width.size().bytes())?),
            Inst::Load { size, dst, addr } => {
                let (size, addr) = (size.bytes(), self.address(addr, 8)?);
                self.machine.happened(&[Event::Load { size, addr }])?;
                (dst, self.machine.terms.one(Op::Load, size, addr))
            }
            Inst::Get { size, dst, base, index, len, trap } => {
                let outside =
                    Test { op: TestOp::Cmp, width: x64_target::Width::W64, cond: Cond::Ae, a: index, b: len };
                let check = self.guard(outside, trap)?;
                let element = Addr { base: Base::Word(base), index: Some((index, size)), disp: 0 };
                let (size, addr) = (size.bytes(), self.address(element, 8)?);
                self.machine.happened(&[check, Event::Load { size, addr }])?;
                (dst, self.machine.terms.one(Op::Load, size, addr))
            }
            Inst::Store { size, addr, src } => {
                let (size, addr) = (size.bytes(), self.address(addr, 8)?);
                return self.machine.happened(&[Event::Store {
                    size,
                    addr,
                    value: low(self.value(src)?, size),
                }]);
            }
            Inst::Copy { dst, a, .. } => (dst, self.value(a)?),
            Inst::Peek { size, dst, at } => {
                let ((check, addr), size) = (self.window(size, at)?, size.bytes());
                self.machine.happened(&[check, Event::Load { size, addr }])?;
                (dst, self.machine.terms.one(Op::Load, size, addr))
            }
            Inst::Poke { size, at, src } => {
                let ((check, addr), size) = (self.window(size, at)?, size.bytes());
                return self
                    .machine
                    .happened(&[check, Event::Store { size, addr, value: low(self.value(src)?, size) }]);
            }
            Inst::Guard { test, trap } => {
                let exit = self.guard(test, trap)?;
                return self.machine.happened(&[exit]);
            }
            _ => return Err("the plan's instruction is of no known kind"),
        };
        self.machine.account(self.homes.words[dst], value)
    }

    /// The check of an access of `size` through `at`, and its address.
    fn window(&mut self, size: Size, at: Window) -> Result<(Event, Sym)> {
        let (start, end, terms) = (self.value(at.start)?, self.value(at.end)?, &mut self.machine.terms);
        let past = terms.sum(8, start, (Sym::Imm(0), 1), u64::from(at.disp + size.bytes()));
        let question = (Cond::B, terms.flags(TestOp::Cmp, 8, end, past));
        Ok((self.raise(question, at.trap)?, self.address(at.addr(), 8)?))
    }

    fn wide(&mut self, op: WideOp, size: u32, a: Word, b: Word) -> Result<Sym> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        let terms = &mut self.machine.terms;
        let (quotient, high) = match op {
            WideOp::Sdiv | WideOp::Srem => (Some(WideOp::Sdiv), terms.one(Op::Sign, size, low(a, size))),
            WideOp::Udiv | WideOp::Urem => (Some(WideOp::Udiv), Sym::Imm(0)),
            _ => (None, Sym::Imm(0)),
        };
        let division = quotient.map(|op| Event::Divide { quotient: terms.wide(op, size, [a, high, b]) });
        let value = terms.wide(op, size, [a, high, b]);
        self.machine.happened(division.as_slice()).map(|()| value)
    }

    #[inline]
    fn flags(&mut self, test: Test) -> Result<Sym> {
        let (a, b) = (self.value(test.a)?, self.value(test.b)?);
        Ok(self.machine.terms.flags(test.op, test.width.size().bytes(), a, b))
    }

    /// A jump that raises `trap` if `test` says yes.
    #[inline]
    fn guard(&mut self, test: Test, trap: TrapId) -> Result<Event> {
        let flags = self.flags(test)?;
        let question = self.machine.terms.question(test.cond, flags);
        self.raise(question, trap)
    }

    /// A jump to `to` if `test` says yes.
    #[inline]
    pub(crate) fn branch(&mut self, test: Test, to: u32) -> Result<Event> {
        let flags = self.flags(test)?;
        Ok(Event::Branch { question: self.machine.terms.question(test.cond, flags), to })
    }

    #[inline]
    fn address(&mut self, addr: Addr, size: u32) -> Result<Sym> {
        let (base, offset) = match addr.base {
            Base::Word(word) => (self.value(word)?, 0),
            Base::Locals => (Sym::Reg(Reg::Rsp), self.homes.frame.locals),
            Base::Table(_) => (Sym::Linked, 0),
            _ => return Err("the plan's address is of no known kind"),
        };
        let index = addr.index.map_or(Ok((Sym::Imm(0), 1)), |(index, scale)| {
            self.value(index).map(|it| (it, scale.bytes() as u8))
        })?;
        Ok(self.machine.terms.sum(size, base, index, (i64::from(addr.disp) + i64::from(offset)) as u64))
    }
}
