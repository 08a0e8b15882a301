//! Jumps that are taken only to fail. Such a jump may go by way of another jump with the same condition, since the
//! flags that took the first take the second too.

use x64_target::{Cond, Reg, TrapId};

use crate::control::ASTRAY;
use crate::execute::Exit;
use crate::machine::{Event, Jump};
use crate::routine::Checker;
use crate::term::Sym;
use crate::{Result, require};

impl Checker<'_> {
    /// Notes that `jump` must come to `to`.
    fn must_reach(&mut self, jump: Jump, to: u32) {
        if jump.to != to {
            self.relayed.push((jump, to));
        }
    }

    /// The event of the site's branch, if that is on `question` and comes to `to`.
    pub(crate) fn cold_branch(&mut self, question: (Cond, Sym), to: u32) -> Result<Event> {
        let jump = *self.machine.jumps.last().ok_or(ASTRAY)?;
        self.must_reach(jump, to);
        Ok(Event::Branch { question, to: jump.to })
    }

    /// Requires that leaving the current site by `exit` comes to `to`.
    pub(crate) fn cold_exit(&mut self, exit: Exit, to: u32) -> Result {
        match (exit, self.machine.jumps.last()) {
            (Exit::Jump(Sym::Code(first)), Some(&jump)) if (jump.cond, jump.to) == (None, first) => {
                self.must_reach(jump, to)
            }
            _ => require(self.arrives(exit, to), ASTRAY)?,
        }
        Ok(())
    }

    /// The event of a branch on `question` that raises `trap`: by its own stub, or else by its group's tail.
    pub(crate) fn raise(&mut self, question: (Cond, Sym), trap: TrapId) -> Result<Event> {
        let to = match self.selected(self.machine.rcx_at_branch) {
            Some(distance) => self.tail(trap, distance)?,
            None => self.map.trap(trap, self.machine.has_frame)?,
        };
        self.cold_branch(question, to)
    }

    /// Requires that leaving the current site by `exit` raises `trap` by its group's tail.
    pub(crate) fn raise_in_group(&mut self, exit: Exit, trap: TrapId) -> Result {
        let distance = self.selected(self.machine.reg(Reg::Rcx)).ok_or("it names no trap")?;
        self.cold_exit(exit, self.tail(trap, distance)?)
    }

    /// The number in CL, if RCX is `rcx` and only that byte of it is known.
    fn selected(&self, rcx: Sym) -> Option<u32> {
        match self.machine.terms.defined_part(1, rcx) {
            Sym::Imm(byte) if rcx != Sym::Imm(byte) => Some(byte as u32),
            _ => None,
        }
    }

    /// The tail that raises `trap` if CL is `distance`.
    fn tail(&self, trap: TrapId, distance: u32) -> Result<u32> {
        let first = TrapId::from_u32(trap.as_u32().checked_sub(distance).ok_or("it names the wrong trap")?);
        let status = self.routine.status(first).wrapping_add(distance << 8);
        require(status == self.routine.status(trap), "it names the wrong trap")?;
        self.map.group(first, self.machine.has_frame)
    }

    /// Once all the routine's jumps are known, finds the relay of each that did not go straight to its target.
    pub(crate) fn confirm_relays(&self) -> Result<(), (u32, &'static str)> {
        let jumps = &self.machine.jumps;
        let is_relayed = |&&(jump, to): &&(Jump, u32)| {
            let relay = jumps.binary_search_by_key(&jump.to, |it| it.at).map(|at| jumps[at]);
            relay.is_ok_and(|relay| (relay.cond, relay.to) == (jump.cond, to))
        };
        self.relayed.iter().find(|it| !is_relayed(it)).map_or(Ok(()), |(jump, _)| Err((jump.at, ASTRAY)))
    }
}
