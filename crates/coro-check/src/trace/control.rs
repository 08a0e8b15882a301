//! Branches, and the starts of source blocks.

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::{Block, Edge, Term, Value};

use super::symbols::Symbol;
use super::{Arms, Fork, Position, Result, Run, Tracer};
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
        if let Some(source) = self.code().variables[selector] {
            return self.source_branch(term, source).map(|()| false);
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
        // What is left checks an index or asks for the owner. A trap demands nothing, and one path for each target does.
        let blocks = &self.code().func.blocks;
        let goes_on = |edge: &Edge| {
            !(blocks[edge.to].insts.is_empty() && matches!(blocks[edge.to].term, Term::Trap(..)))
        };
        let mut arms: SmallVec<[usize; 2]> = match arm {
            Some(arm) => [arm].into_iter().collect(),
            None => (0..term.edges().len()).filter(|&arm| goes_on(&term.edges()[arm])).collect(),
        };
        arms.sort_by_key(|&arm| term.edges()[arm].to);
        arms.dedup_by_key(|arm| &term.edges()[*arm]);
        if let [arm] = arms[..] {
            return self.jump(arm).map(|()| true);
        }
        self.forks.extend(arms.into_iter().map(|arm| (self.run.clone(), Fork::Arm(arm))));
        Ok(false)
    }

    /// Forks at the emitted `term`, which tests the variable of `source`.
    fn source_branch(&mut self, term: &Term, source: Value) -> Result {
        let (block, data) = (self.run.block, &self.items.func.blocks[self.run.block]);
        self.leave_out(data.insts.len())?;
        self.use_value(source);
        for arm in (0..term.edges().len()).rev() {
            let arms = match (term, &data.term) {
                (Term::Br(..), &Term::Br(cond, _)) if cond == source => Arms::Only(arm as u32),
                // If the default cannot run, any case may take its place.
                (Term::Switch(_), Term::Switch(own)) if own.value == source && arm == 0 => Arms::Any,
                (Term::Switch(switch), Term::Switch(own)) if own.value == source => {
                    let cases = self
                        .arm_of
                        .entry(block)
                        .or_insert_with(|| own.cases().iter().copied().zip(1..).collect());
                    Arms::Only(cases.get(&switch.cases()[arm - 1]).copied().unwrap_or(0))
                }
                _ => return self.differs("a branch"),
            };
            self.forks.push((Run { arms, ..self.run.clone() }, Fork::Arm(arm)));
        }
        Ok(())
    }

    /// Takes `arm` of the terminator of the run's emitted block.
    pub(super) fn jump(&mut self, arm: usize) -> Result {
        let code = self.code();
        let edge = &code.func.blocks[self.run.at.0].term.edges()[arm];
        let mut temporaries = SmallVec::<[_; 4]>::new();
        for (&param, &arg) in code.func.blocks[edge.to].params.iter().zip(&edge.args) {
            match code.variables[param] {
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
            Position::Called if block == Block::ENTRY => self.emit(Event::Continue(None)),
            Position::Resuming if self.callee().is_none() => self.take_edge(block)?,
            Position::Before(_) => {
                self.leave_out(self.items.func.blocks[self.run.block].insts.len())?;
                self.take_edge(block)?;
            }
            _ => return self.differs("the way to continue"),
        }
        if let Some(point) = self.run.resumed.take() {
            self.emit(Event::Continue(Some(point)));
        }
        if let Some(&node) = self.started.get(&(self.run.code, number)) {
            self.link(node);
            return Ok(false);
        }
        // Other paths may come here too, so only what its own emitted block has computed stays known.
        let Run { code, at, node, entered: (since, _), .. } = self.run;
        self.run = Run { code, at, since, entered: (since, 0), ..Run::new(node, block, Position::Before(0)) };
        let node = self.continue_in_new_node();
        self.started.insert((code, number), node);
        Ok(true)
    }

    /// Finds the edge of the source that leads to `block` with the arguments just assigned, and takes it.
    fn take_edge(&mut self, block: Block) -> Result {
        let (items, from) = (self.items, self.run.block);
        let (edges, params) = (items.func.blocks[from].term.edges(), &items.func.blocks[block].params);
        let candidates: SmallVec<[u32; 2]> = match self.run.arms {
            Arms::Only(arm) => [arm].into_iter().collect(),
            Arms::Any if edges.len() <= 2 => (0..edges.len() as u32).collect(),
            Arms::Any => {
                let by_target = self.arms_to.entry(from).or_insert_with(|| {
                    let mut arms = HashMap::<Block, SmallVec<_>>::new();
                    edges.iter().zip(0..).for_each(|(edge, arm)| arms.entry(edge.to).or_default().push(arm));
                    arms
                });
                by_target.get(&block).cloned().unwrap_or_default()
            }
        };
        // The emitted block keeps some of the parameters, in their order.
        let mut assigned = std::mem::take(&mut self.run.assigned).into_iter().peekable();
        let args: SmallVec<[Option<Value>; 8]> =
            params.iter().map(|&param| assigned.next_if(|it| it.0 == param).map(|it| it.1)).collect();
        let mut fits = |edge: &&Edge| {
            edge.to == block
                && args
                    .iter()
                    .zip(&edge.args)
                    .all(|(arg, &own)| arg.is_none_or(|arg| self.stands_for(arg, own)))
        };
        let edge = candidates.iter().map(|&arm| &edges[arm as usize]).find(|edge| fits(edge));
        let Some(edge) = edge.filter(|_| assigned.next().is_none()) else { return self.differs("a branch") };

        // With a choice of arms, a parameter that is not assigned may have been given anything.
        let is_only = candidates.iter().filter(|&&arm| edges[arm as usize].to == block).nth(1).is_none();
        let moves = params.iter().zip(&edge.args).zip(&args);
        let moves = moves.filter(|((param, own), arg)| param != own || !(is_only || arg.is_some()));
        moves.clone().filter(|(_, arg)| arg.is_some()).for_each(|((_, &own), _)| self.use_value(own));
        for ((&param, _), arg) in moves {
            self.lose(items.of(param));
            if arg.is_some() {
                self.assign(items.of(param));
            }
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
