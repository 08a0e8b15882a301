//! Branches, and the starts of source blocks.

use smallvec::SmallVec;
use xir_core::entity::EntityRef;
use xir_core::{Block, Switch, Term, Value};

use super::symbols::Symbol;
use super::{Fork, Position, Result, Run, Tracer};
use crate::demands::Event;

impl Tracer<'_> {
    /// Runs an emitted terminator, and says whether the run goes on.
    pub(super) fn terminator(&mut self, term: &Term) -> Result<bool> {
        let selector = match term {
            Term::Jump(_) => return self.jump(0).map(|()| true),
            Term::Br(cond, _) => *cond,
            Term::Switch(switch) => switch.value,
            Term::Ret(values) => return self.ret(values).map(|()| false),
            Term::Trap(..) if matches!(self.run.position, Position::Before(_)) => return Ok(false),
            Term::Throw(value) => return self.throw(*value).map(|()| false),
            _ => return self.differs("the way to continue"),
        };
        if self.code().origins.values[selector].is_some()
            || self.code().func.values.constant(selector).is_some()
        {
            return self.source_branch(term, selector).map(|()| false);
        }
        let block = self.run.at.0;
        let arm = match (self.resolved(selector), term) {
            (Symbol::Word(word), Term::Switch(switch)) => {
                word.as_constant().map(|bits| self.machine().arm(block, switch, bits))
            }
            (Symbol::Word(word), _) => word.as_constant().map(|bits| usize::from(bits == 0)),
            (Symbol::InnerToken | Symbol::Status, Term::Switch(_)) => Some(0),
            _ => None,
        };
        if let Some(arm) = arm {
            return self.jump(arm).map(|()| true);
        }
        // What is left checks an index or asks for the owner. A trap demands nothing, and one path for each target does.
        let is_trap = |arm: usize| {
            let target = &self.code().func.blocks[term.edges()[arm].to];
            target.insts.is_empty() && matches!(target.term, Term::Trap(..))
        };
        let mut arms: SmallVec<[usize; 2]> = (0..term.edges().len()).filter(|&arm| !is_trap(arm)).collect();
        arms.sort_by_key(|&arm| term.edges()[arm].to);
        arms.dedup_by_key(|arm| &term.edges()[*arm]);
        if let [arm] = arms[..] {
            return self.jump(arm).map(|()| true);
        }
        self.forks.extend(arms.into_iter().map(|arm| (self.run.clone(), Fork::Arm(arm))));
        Ok(false)
    }

    /// Forks at the emitted `term`, whose `selector` must be that of the source's.
    fn source_branch(&mut self, term: &Term, selector: Value) -> Result {
        let (block, data) = (self.run.block, &self.items.func.blocks[self.run.block]);
        self.leave_out(data.insts.len())?;
        match data.term {
            Term::Br(own, _) | Term::Switch(Switch { value: own, .. }) if self.stands_for(selector, own) => {
                self.use_value(own)
            }
            _ => return self.differs("a branch"),
        }
        for arm in (0..term.edges().len()).rev() {
            let own_arm = match (term, &data.term) {
                (Term::Br(..), Term::Br(..)) => arm as u32,
                // If the default cannot run, any case may take its place.
                (Term::Switch(_), Term::Switch(_)) if arm == 0 => self.run.arm,
                (Term::Switch(switch), Term::Switch(own)) => {
                    let cases = self
                        .arm_of
                        .entry(block)
                        .or_insert_with(|| own.cases().iter().copied().zip(1..).collect());
                    cases.get(&switch.cases()[arm - 1]).copied().unwrap_or(0)
                }
                _ => return self.differs("a branch"),
            };
            self.forks.push((Run { arm: own_arm, ..self.run.clone() }, Fork::Arm(arm)));
        }
        Ok(())
    }

    /// Takes `arm` of the terminator of the run's emitted block.
    pub(super) fn jump(&mut self, arm: usize) -> Result {
        let code = self.code();
        let edge = &code.func.blocks[self.run.at.0].term.edges()[arm];
        let mut temporaries = Vec::new();
        for (&param, &arg) in code.func.blocks[edge.to].params.iter().zip(&edge.args) {
            match code.origins.values[param] {
                Some(source) => self.run.assigned.push((source, arg)),
                None => temporaries.push((param, self.symbol(arg))),
            }
        }
        self.run.at = (edge.to, 0);
        self.run.entered = (self.clock.tick(), self.run.entered.1 + 1);
        temporaries.into_iter().for_each(|(param, symbol)| self.set(param, symbol));
        // Source blocks end runs, so only added code could loop.
        if self.run.entered.1 > code.func.blocks.len() + 8 { self.differs("an added loop") } else { Ok(()) }
    }

    /// Enters the source's `block`, at the start with `number`. Says whether this run is the first to do so.
    pub(super) fn start_block(&mut self, number: u32, block: Block) -> Result<bool> {
        match self.run.position {
            Position::Called if block == Block::ENTRY => {}
            Position::Resuming if self.callee().is_none() => self.take_edge(block)?,
            Position::Before(_) => {
                self.leave_out(self.items.func.blocks[self.run.block].insts.len())?;
                self.take_edge(block)?;
            }
            _ => return self.differs("the way to continue"),
        }
        if let Some(point) = self.run.resumed.take() {
            self.emit(Event::Continue(point));
        }
        if let Some(node) = self.machine().started[number as usize].expand() {
            self.link(node);
            return Ok(false);
        }
        // Other paths may come here too, so only what its own emitted block has computed stays known.
        let Run { machine, at, node, entered: (since, _), .. } = self.run;
        self.run =
            Run { machine, at, since, entered: (since, 0), ..Run::new(node, block, Position::Before(0)) };
        // A node that has no events yet demands just what this block does.
        let is_empty = self.trace.nodes[node.index()].1.is_empty();
        let node = if is_empty { node } else { self.continue_in_new_node() };
        self.trace.nodes[node.index()].0 = block;
        self.machine().started[number as usize] = node.into();
        Ok(true)
    }

    /// Takes the run's arm of the source, which must lead to `block` with the arguments just assigned.
    fn take_edge(&mut self, block: Block) -> Result {
        let (items, blocks) = (self.items, &self.items.func.blocks);
        let edge =
            blocks[self.run.block].term.edges().get(self.run.arm as usize).filter(|edge| edge.to == block);
        let Some(edge) = edge else { return self.differs("a branch") };
        // The emitted block keeps some of the parameters, in their order.
        let mut assigned = std::mem::take(&mut self.run.assigned).into_iter().peekable();
        let mut moves = SmallVec::<[(Value, Value, bool); 8]>::new();
        for (&param, &own) in blocks[block].params.iter().zip(&edge.args) {
            let arg = assigned.next_if(|it| it.0 == param).map(|it| it.1);
            if arg.is_some_and(|arg| !self.stands_for(arg, own)) {
                return self.differs("an argument of a branch");
            }
            moves.extend((param != own).then_some((param, own, arg.is_some())));
        }
        if assigned.next().is_some() {
            return self.differs("a parameter of a block");
        }
        // An argument that is in the parameter's home already need not be stored.
        let home = |value| {
            items.func.values.constant(value).is_none().then(|| items.home(items.of(value))).flatten()
        };
        let inherits = |param, own| home(param).is_some() && home(param) == home(own);
        for &(param, own, is_assigned) in &moves {
            if is_assigned {
                self.use_value(own);
            }
            if inherits(param, own) {
                self.emit(Event::Inherit(items.of(param), items.of(own)));
            }
        }
        for (param, own, is_assigned) in moves {
            if !inherits(param, own) {
                self.emit(Event::Change(items.of(param)));
            }
            if is_assigned { self.assign(items.of(param)) } else { self.emit(Event::Miss(items.of(param))) }
        }
        Ok(())
    }

    fn throw(&mut self, value: Value) -> Result {
        let data = &self.items.func.blocks[self.run.block];
        self.leave_out(data.insts.len())?;
        match data.term {
            Term::Throw(own) if self.stands_for(value, own) => self.use_value(own),
            _ => return self.differs("a `throw`"),
        }
        Ok(())
    }
}
