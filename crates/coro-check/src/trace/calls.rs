//! Calls of emitted functions: from one function of a coro to the next, and from a coro to another.

use xir_core::{Block, Call, Func, Op, Value};

use super::symbols::{Machine, Symbol};
use super::{Fork, Position, Result, Tracer};
use crate::demands::Event;
use crate::footprint::Callee;
use crate::items::Touch;
use crate::witness::{Code, Effect};
use crate::word::Word;

impl<'a> Tracer<'a> {
    /// Goes on at the start of the emitted function `id`, which gets the run's token.
    pub(super) fn enter(&mut self, id: Func) -> Result {
        let items = self.items;
        let Some(index) =
            items.witness.code_index(id).filter(|&it| items.witness.code[it].routine == self.routine)
        else {
            return self.differs("a function of the witness");
        };
        let machine = *self.machine_of.entry(index).or_insert_with(|| {
            self.machines.push(Machine::new(items.witness, &items.witness.code[index], self.columns));
            self.machines.len() - 1
        });
        let now = self.clock.tick();
        (self.run.machine, self.run.at, self.run.since) = (machine, (Block::ENTRY, 0), now);
        self.run.entered = (now, self.run.entered.1 + 1);
        let code = self.code();
        code.token.into_iter().for_each(|token| self.set(token, self.token()));
        for param in code.func.params.iter().filter_map(|&param| code.origins.values[param]) {
            if self.run.resumed.is_none() || items.routine.passed_again.contains(&param) {
                self.assign(items.of(param));
            }
        }
        Ok(())
    }

    /// The source's call of a coro that ends the run's block.
    fn source_call(&self) -> Option<(&'a Op, &'a Call, usize)> {
        let op = &self.items.func.blocks[self.run.block].insts.last()?.op;
        let Op::Call(call) = op else { return None };
        Some((op, call, self.routines[call.callee]?))
    }

    pub(super) fn callee(&self) -> Option<Callee> {
        let case = self.items.routine.case_of[self.run.block];
        self.source_call().map(|(_, _, routine)| Callee { routine, case })
    }

    pub(super) fn call(&mut self, call: &Call) -> Result {
        let witness = self.items.witness;
        let Some(target) = witness.code_index(call.callee).map(|index| &witness.code[index]) else {
            return self.differs("an added call");
        };
        let is_fresh = self.run.position != Position::Resuming;
        let token = if is_fresh { Symbol::Word(Word::constant(0)) } else { self.token() };
        for (&param, &arg) in target.func.params.iter().zip(&call.args) {
            let is_wrong = Some(param) == target.token && self.resolved(arg) != token
                || Some(param) == target.tile && Some(arg) != self.code().tile
                || Some(param) == target.lane && Some(arg) != self.code().lane;
            if is_wrong {
                return self.differs("the context of a call");
            }
        }
        if target.routine != self.routine {
            return self.call_coro(call, target, is_fresh);
        }
        let variable = |(&param, &arg)| target.origins.values[param].zip(self.code().origins.values[arg]);
        let mut passed = target.func.params.iter().zip(&call.args).filter_map(variable);
        let is_early =
            matches!(self.run.position, Position::Called | Position::Resuming) && self.run.entered.1 < 64;
        if !is_early || passed.any(|(param, arg)| param != arg) {
            return self.differs("a call within a coro");
        }
        self.enter(call.callee)
    }

    /// Makes the source's call, or makes it again to continue it.
    fn call_coro(&mut self, call: &Call, target: &Code, is_fresh: bool) -> Result {
        let (items, block) = (self.items, self.run.block);
        let Some(((op, source, _), callee)) = self.source_call().zip(self.callee()) else {
            return self.differs("a call");
        };
        let (routine, end) = (&items.witness.routines[callee.routine], items.func.blocks[block].insts.len());
        let literals = callee.case.map_or(&[][..], |case| &routine.cases[case]);
        let is_case = literals
            .iter()
            .all(|&(at, literal)| items.func.values.constant(source.args[at]) == Some(literal));
        if !is_case || Some(call.callee) != if is_fresh { Some(routine.entry) } else { routine.resume } {
            return self.differs("the callee");
        }
        if is_fresh {
            self.leave_out(end - 1)?;
        }
        let params = &items.witness.source.funcs[routine.func].params;
        for (param, &arg) in target.func.params.iter().zip(&call.args) {
            let param = target.origins.values[*param]
                .filter(|param| is_fresh || routine.passed_again.contains(param));
            if let Some(at) = param.and_then(|param| params.iter().position(|&other| other == param)) {
                if !self.stands_for(arg, source.args[at]) {
                    return self.differs("an argument");
                }
                self.use_value(source.args[at]);
            }
        }

        let position = self.trace.calls.len() as u32;
        self.trace.calls.push((block, callee));
        self.clock.write_frame();
        self.emit(Event::Call(position, false));
        let touches = items.touches(op);
        let reads = |effect: &Effect| if is_fresh { effect.reads } else { effect.reads_late };
        touches.iter().filter(|touch| reads(&touch.effect)).for_each(|touch| self.read(touch));
        let status = call.results.first().copied().filter(|_| target.has_status);
        if let Some(status) = status {
            self.forks.push((self.run.clone(), Fork::Waiting(position, status)));
            self.continue_in_new_node();
            self.set(status, Symbol::Word(Word::constant(0)));
        }

        self.run.position = Position::Before(end);
        let lent = self.write_in_place(op, |effect| effect.writes);
        self.trace.lent.extend(lent.into_iter().map(|bits| (block, callee, bits)));
        let kills: fn(&Effect) -> bool =
            if is_fresh { |effect| effect.kills } else { |effect| effect.kills_late };
        self.write(op, &touches, |effect| effect.writes, kills);
        source.results.iter().for_each(|&result| self.lose(items.of(result)));
        for (index, &result) in call.results[usize::from(status.is_some())..].iter().enumerate() {
            match self.code().origins.values[result] {
                Some(own) if source.results.get(index) == Some(&own) => self.assign(items.of(own)),
                Some(_) => return self.differs("a result"),
                None => self.set(result, Symbol::Result(index)),
            }
        }
        Ok(())
    }

    /// Goes on after the call at `position` in the trace, whose `status` says that the callee waits.
    pub(super) fn callee_waits(&mut self, position: u32, status: Value) -> Result {
        let Some((op, ..)) = self.source_call() else {
            return self.differs("a call");
        };
        let is_fresh = std::mem::replace(&mut self.run.position, Position::Waiting) != Position::Resuming;
        self.set(status, Symbol::Status);
        self.emit(Event::Call(position, true));
        self.write_in_place(op, |effect| effect.writes_early);
        let touches = self.items.touches(op);
        self.write(op, &touches, |effect| effect.writes_early, |_| false);
        // What the callee overwrites before it reads it may wait, but what it held at the call is of no account.
        let is_dead = |touch: &&Touch| {
            let read_first =
                touches.iter().any(|other| other.slice.item == touch.slice.item && other.effect.reads);
            !read_first && (touch.effect.reads_late || touch.covers && touch.effect.kills)
        };
        for slice in touches.iter().filter(|_| is_fresh).filter(is_dead).map(|touch| touch.slice) {
            self.emit(if slice.in_place { Event::AssignHome } else { Event::Assign }(slice.item));
        }
        Ok(())
    }
}
