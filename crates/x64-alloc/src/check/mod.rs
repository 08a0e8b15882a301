//! The allocation's checker. It follows values backward through the whole routine.
//!
//! Its state says, for each place, which word some later use *needs* to find there, if any.
//!
//! - A use needs its word in that word's home. Two words needed in one place are an error, unless they are copies of
//!   one original: a copy's definition is dominated by the original's, so the two are equal while both are live.
//! - A definition ends the need in its home. Any other word needed there would be lost: an error.
//! - A step hands the need in its destination to its source. A step that nobody needs is an error.
//! - A call or a division must find no need in the places that it destroys.
//! - An edge starts from what the logical plan says is live into its target, and needs each argument in
//!   its parameter's home. A block may start with no needs but those, and the routine starts with none.
//!
//! So the claim of liveness proves itself by induction, and one pass is enough. A pinned word is needed
//! nowhere across edges; instead no other word may have its slot.

mod frame;
mod needs;

use cranelift_entity::EntityRef;
use x64_target::abi::CALLEE_SAVED;
use x64_target::{BANK, Bank, Call, Edge, Inst, Label, Reg, Regs, Routine, Term};

use self::needs::Needs;
use crate::allocation::HOMES;
use crate::{CallMoves, Check, EdgeMoves, Homes, Loc, Step, TailState, require};

pub(crate) fn routine(
    routine: &Routine,
    state: &TailState,
    homes: &Homes,
) -> Result<(), (Label, &'static str)> {
    let at_entry = |rule| (Routine::ENTRY, rule);
    let mut needs = Needs::new(routine, state, homes).map_err(at_entry)?;
    routine.blocks.keys().try_for_each(|label| needs.block(label).map_err(|rule| (label, rule)))?;
    needs.entry().map_err(at_entry)
}

impl<'a> Needs<'a> {
    fn block(&mut self, label: Label) -> Check {
        let (block, moves) = (&self.routine.blocks[label], &self.homes.blocks[label]);
        self.leave(label)?;
        let mut calls = moves.calls.iter().rev();
        for (index, inst) in block.insts.iter().enumerate().rev() {
            if let Inst::Call(call) = inst {
                self.call(call, calls.next().ok_or("a call has no moves")?, block.catches(index))?;
                continue;
            }
            let mut result =
                inst.defs().iter().try_for_each(|&word| self.define(self.homes.words[word], word));
            inst.each_use(|word| result = result.and_then(|()| self.read(word)));
            result?;
            let destroys = matches!(inst, Inst::Wide { .. }) && self.needs[Reg::Rdx as usize].is_some();
            require(!destroys, "a division destroys a live word")?;
        }
        require(calls.next().is_none(), "there are moves for a call that does not exist")?;
        self.housed(&block.params).try_for_each(|(word, home)| self.need(home, word))?;
        self.housed(&block.params).try_for_each(|(word, home)| self.define(home, word))?;
        self.state.live_in[label.index()].iter().for_each(|word| self.live_into[word.index()] = Some(label));
        self.drain(|this, place, word| {
            let known = this.live_into[word.index()] == Some(label) || this.owners[place] == Some(word);
            require(known, "a word is used that is not said to be live")
        })
    }

    fn leave(&mut self, label: Label) -> Check {
        let (routine, moves) = (self.routine, &self.homes.blocks[label]);
        let term = &routine.blocks[label].term;
        require(moves.edges.is_empty() || moves.edges.len() == term.edges().len(), "the edges do not match")?;
        if let Term::Return(words) = term {
            routine
                .passed(words)
                .try_for_each(|(word, place)| self.need(self.homes.frame.incoming(place), word))?;
            return self.undo_all(&moves.results, HOMES).and_then(|()| self.settled(0));
        }
        require(moves.results.is_empty(), "there are moves for a return that does not exist")?;
        // Each edge that copies is undone alone, since only one is taken.
        let mut needed = std::mem::take(&mut self.needed);
        for (edge, moves) in term.edges().iter().zip(&moves.edges).filter(|(_, moves)| !moves.is_empty()) {
            require(!matches!(term, Term::Table(..)), "a jump through a table copies")?;
            self.copy(edge, moves)?;
            self.drain(|_, _, word| {
                needed.push(word);
                Ok(())
            })?;
        }
        for (_, edge) in term.edges().iter().enumerate().filter(|&(arm, _)| moves.edge(arm).is_none()) {
            if matches!(term, Term::Table(..))
                && self.tabled_from[edge.to.index()].replace(label) == Some(label)
            {
                continue;
            }
            let (homes, mut pairs) =
                (&self.homes.words, routine.blocks[edge.to].params.iter().zip(&edge.args));
            let stays = pairs.all(|(&param, &arg)| homes[param] == Loc::Unused || homes[param] == homes[arg]);
            require(stays, "an edge fails to copy")?;
            self.arrive(edge)?;
        }
        let mut result = needed.drain(..).try_for_each(|word| self.read(word));
        self.needed = needed;
        term.each_operand(|word| result = result.and_then(|()| self.read(word)));
        result
    }

    /// The needs at the end of `edge`.
    fn arrive(&mut self, edge: &Edge) -> Check {
        self.state.live_in[edge.to.index()].iter().try_for_each(|&word| self.read(word))?;
        let homes = self.routine.blocks[edge.to].params.iter().map(|&param| self.homes.words[param]);
        homes
            .zip(&edge.args)
            .filter(|&(home, _)| home != Loc::Unused)
            .try_for_each(|(home, &arg)| self.need(home, arg))
    }

    fn copy(&mut self, edge: &Edge, moves: &EdgeMoves) -> Check {
        self.arrive(edge)?;
        self.undo_all(&moves.steps, BANK)?;
        require(
            [Reg::Rax, Reg::Xmm0].iter().all(|&reg| self.needs[reg as usize].is_none()),
            "scratch is stale",
        )?;
        moves.early.iter().rev().try_for_each(|&it| {
            let extra = |loc| matches!(loc, Loc::Reg(reg) if !BANK.contains(reg));
            require(extra(it.dst) || extra(it.src), "a move within the bank is kept out of the transition")?;
            self.undo_all(&[Step::Move(it)], HOMES)
        })
    }

    fn call(&mut self, call: &'a Call, moves: &CallMoves, catches: bool) -> Check {
        let (routine, homes, mark) = (self.routine, self.homes, self.touched.len());
        let destroyed =
            |this: &Self, reg: Reg| !CALLEE_SAVED.contains(reg) && this.needs[reg as usize].is_some();
        let is_result = |reg| call.results.iter().any(|&word| homes.words[word] == Loc::Reg(reg));
        let listed =
            HOMES.iter().all(|reg| moves.kept.contains(reg) == (destroyed(self, reg) && !is_result(reg)));
        require(
            listed && moves.kept.without(HOMES).is_empty(),
            "the wrong registers are kept across a call",
        )?;

        self.housed(&call.results).try_for_each(|(word, home)| self.need(home, word))?;
        let saves = |step: &Step| matches!(step, Step::Save(Bank::Int, _));
        require(
            !(catches && moves.after.iter().any(saves)),
            "a step destroys the status before it is tested",
        )?;
        self.undo_all(&moves.after, if catches { HOMES.or(Regs::of(&[Reg::Rcx])) } else { HOMES })?;
        for (word, place) in
            routine.passed(&call.results).filter(|&(word, _)| homes.words[word] != Loc::Unused)
        {
            let place = self.place(place.into())?;
            require(
                self.needs[place].take() == Some(word),
                "a result is not taken from where it is returned",
            )?;
        }
        let outgoing = |&loc: &Loc| matches!(loc, Loc::Stack(offset) if offset < homes.frame.spills);
        let is_needed = |&loc: &Loc| self.place(loc).is_ok_and(|place| self.needs[place].is_some());
        let lost = Reg::ALL.iter().any(|&reg| destroyed(self, reg))
            || self.touched[mark..].iter().filter(|loc| outgoing(loc)).any(is_needed);
        require(!lost, "a call destroys a live word")?;

        routine.passed(&call.args).try_for_each(|(word, place)| self.need(place.into(), word))?;
        self.undo_all(&moves.before, HOMES).and_then(|()| self.settled(mark))
    }

    fn entry(&mut self) -> Check {
        let (routine, homes) = (self.routine, self.homes);
        self.housed(routine.params()).try_for_each(|(word, home)| self.need(home, word))?;
        self.undo_all(&homes.entry, HOMES)?;
        routine
            .passed(routine.params())
            .try_for_each(|(word, place)| self.define(homes.frame.incoming(place), word))?;
        require(self.needs.iter().all(Option::is_none), "a parameter is not taken from where it is passed")
    }
}
