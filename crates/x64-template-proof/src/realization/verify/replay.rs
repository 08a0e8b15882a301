//! Runs an edge on symbolic tokens.
//!
//! At the start each place holds a token of its own, but the scratch registers RAX and XMM0 and the
//! temporaries RCX and XMM1 hold nothing. What is put in one of those four must be read exactly once before
//! the next write to it, and before the end. At the end each destination of the parallel copy holds the
//! token that its source began with. Every other place, live or not, holds its own; only the frame's
//! waiting slots are free.
//!
//! Only what is written is recorded, so an edge costs its own length however many words are live.

use x64_alloc::{Homes, Loc, Move};
use x64_target::Bank::{Float, Int};
use x64_target::{BANK, Bank, Edge, Reg, Regs, Routine};

use super::Check;
use crate::Fault;
use crate::realization::Op;

/// Scratch and the temporaries.
const TRANSIENT: Regs = Regs::of(&[Reg::Rax, Reg::Xmm0, Reg::Rcx, Reg::Xmm1]);

const REGISTERS: usize = Reg::ALL.len();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    /// What the place of this number held at the start, taken as a word of this bank.
    Word(Bank, usize),
    /// An immediate. Its bits are all there is to it, so it may pass through either bank.
    Bits(u64),
}

pub(super) struct Machine<'a> {
    routine: &'a Routine,
    homes: &'a Homes,
    /// The places written on this edge, with their tokens. The registers are numbered first, then the
    /// frame's words.
    written: Vec<(usize, Token)>,
    /// For each place, its position in `written` plus 1, or 0. It is empty until an edge writes.
    positions: Vec<u32>,
    /// The transient registers that hold a token not yet read.
    pending: Regs,
    /// The transient registers written on this edge.
    clobbers: Regs,
}

impl<'a> Machine<'a> {
    pub(super) fn new(routine: &'a Routine, homes: &'a Homes) -> Self {
        let none = Regs::default();
        Self { routine, homes, written: Vec::new(), positions: Vec::new(), pending: none, clobbers: none }
    }

    /// A move that is a site. Its row's clobbers hold nothing yet, and it may not name them.
    pub(super) fn early(&mut self, Move { bank, dst, src }: Move) -> Check {
        let transient = |loc| matches!(loc, Loc::Reg(reg) if TRANSIENT.contains(reg));
        Fault::Operand.unless(!transient(dst) && !transient(src))?;
        let token = match src {
            Loc::Imm(_) => self.initial(bank, src)?,
            _ => self.read(bank, src)?,
        };
        self.write(bank, dst, token)
    }

    pub(super) fn run(&mut self, op: Op) -> Check {
        let reg = |reg| Fault::Operand.unless(BANK.or(TRANSIENT).contains(reg)).map(|()| Loc::Reg(reg));
        let (bank, dst, src) = match op {
            Op::GprCopy { dst, src } => (Int, reg(dst)?, reg(src)?),
            Op::GprLoad { dst, offset } => (Int, reg(dst)?, Loc::Stack(offset)),
            Op::GprStore { offset, src } => (Int, Loc::Stack(offset), reg(src)?),
            Op::XmmCopy { dst, src } => (Float, reg(dst)?, reg(src)?),
            Op::XmmLoad { dst, offset } => (Float, reg(dst)?, Loc::Stack(offset)),
            Op::XmmStore { offset, src } => (Float, Loc::Stack(offset), reg(src)?),
            Op::Immediate { dst, bits } => return self.write(Int, reg(dst)?, Token::Bits(bits)),
            Op::BitsToXmm { dst, src } => {
                let token = self.read(Int, reg(src)?)?;
                Fault::TypeConfusion.unless(matches!(token, Token::Bits(_)))?;
                return self.write(Float, reg(dst)?, token);
            }
            Op::Jump { .. } => return Err(Fault::Jump),
        };
        self.read(bank, src).and_then(|token| self.write(bank, dst, token))
    }

    /// Compares the state with what `edge` asks for, and starts afresh. Gives the transients written.
    pub(super) fn arrive(&mut self, edge: &Edge) -> Result<Regs, Fault> {
        Fault::ScratchDestroyed.unless(self.pending.is_empty())?;
        for Move { bank, dst, src } in super::demanded(self.routine, self.homes, edge) {
            match (self.read(bank, dst)?, self.initial(bank, src)?) {
                (found, wanted) if found == wanted => {}
                (Token::Word(_, found), Token::Word(_, wanted)) if found == wanted => {
                    return Err(Fault::TypeConfusion);
                }
                _ => return Err(Fault::Destination),
            }
        }
        for it in super::demanded(self.routine, self.homes, edge) {
            let place = self.place(it.bank, it.dst)?;
            self.positions.get_mut(place).map(std::mem::take);
        }
        let waiting = REGISTERS + self.homes.frame.temps as usize / 8;
        for (place, token) in self.written.drain(..) {
            let requested = std::mem::take(&mut self.positions[place]) == 0;
            let free = place >= waiting || Reg::ALL.get(place).is_some_and(|&reg| TRANSIENT.contains(reg));
            Fault::Bystander
                .unless(requested || free || matches!(token, Token::Word(_, own) if own == place))?;
        }
        Ok(std::mem::take(&mut self.clobbers))
    }

    /// The number of the place that holds all 8 bytes of a word of `bank` at `loc`.
    fn place(&self, bank: Bank, loc: Loc) -> Result<usize, Fault> {
        match loc {
            Loc::Reg(reg) => Fault::TypeConfusion.unless(reg.bank() == bank).map(|()| reg as usize),
            Loc::Stack(first) => {
                let frame = &self.homes.frame;
                let last = first.checked_add(7).ok_or(Fault::Offset)?;
                Fault::Offset.unless(frame.spills <= first && last < frame.locals)?;
                Fault::PartialWord.unless(first / 8 == last / 8)?;
                Ok(REGISTERS + first as usize / 8)
            }
            Loc::Imm(_) | Loc::Unused => Err(Fault::Operand),
        }
    }

    /// The token at `loc` in the snapshot before the edge.
    fn initial(&self, bank: Bank, loc: Loc) -> Result<Token, Fault> {
        match loc {
            Loc::Imm(word) => self.routine.imm(word).map(Token::Bits).ok_or(Fault::Operand),
            _ => self.place(bank, loc).map(|place| Token::Word(bank, place)),
        }
    }

    fn read(&mut self, bank: Bank, loc: Loc) -> Result<Token, Fault> {
        let place = self.place(bank, loc)?;
        if let Loc::Reg(reg) = loc
            && TRANSIENT.contains(reg)
        {
            Fault::StaleScratch.unless(self.pending.contains(reg))?;
            self.pending = self.pending.without(Regs::of(&[reg]));
        }
        let position = self.positions.get(place).and_then(|position| position.checked_sub(1));
        match position.map(|at| self.written[at as usize].1) {
            Some(Token::Word(other, _)) if other != bank => Err(Fault::TypeConfusion),
            written => Ok(written.unwrap_or(Token::Word(bank, place))),
        }
    }

    fn write(&mut self, bank: Bank, loc: Loc, token: Token) -> Check {
        let place = self.place(bank, loc)?;
        if let Loc::Reg(reg) = loc
            && TRANSIENT.contains(reg)
        {
            Fault::ScratchDestroyed.unless(!self.pending.contains(reg))?;
            self.pending.insert(reg);
            self.clobbers.insert(reg);
        }
        if self.positions.is_empty() {
            self.positions = vec![0; REGISTERS + self.homes.frame.locals as usize / 8];
        }
        match self.positions[place].checked_sub(1) {
            Some(at) => self.written[at as usize].1 = token,
            None => {
                self.written.push((place, token));
                self.positions[place] = self.written.len() as u32;
            }
        }
        Ok(())
    }
}
