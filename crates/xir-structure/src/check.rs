//! The checker. It knows nothing of components or dominators: it follows one lane through the steps.
//!
//! For each edge `u -> v`, a lane starts behind the step of `u` and waits for `v`. It enters an `If`, and repeats a
//! `Loop`, exactly if the guard names `v`. The first block that it meets must be `v`, and it may come to no `Loop`
//! whose guard does not name `v`. A lane that ends at `u` must meet neither. So by induction over its path, a lane
//! runs the blocks that the graph gives it, in their order.
//!
//! Other lanes cannot change that. A guard names only blocks within its scope, and a lane enters every scope around
//! the block that it waits for. So a scope that runs for the sake of others holds no test that this lane passes.

use std::collections::HashSet;

use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::EntityRef;

use crate::{MAX_DEPTH, Step};

/// Why steps do not run a graph. Blocks and steps are given by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Scopes do not pair up, nest deeper than [`MAX_DEPTH`], or have no guard.
    #[error("the scope at step {0} is malformed")]
    Scope(usize),
    /// A reachable block is not there exactly once, or another block is there.
    #[error("block {0} does not have exactly the one step that a reachable block needs")]
    Block(usize),
    /// A guard names a block outside its scope.
    #[error("the guard at step {0} names a block outside its scope")]
    Guard(usize),
    /// A lane that leaves a block does not run its successor next.
    #[error("a lane that leaves block {0} goes astray")]
    Edge(usize),
    /// The lanes do not start at the entry.
    #[error("the lanes do not start at the entry")]
    Entry,
}

/// Checks that `steps`, with these `guards`, run each lane as `cfg` does. The time is linear.
pub fn check<N: EntityRef>(cfg: &Cfg<N>, steps: &[Step<N>], guards: &Lists<N>) -> Result<(), Error> {
    let map = Map::new(cfg, steps, guards)?;
    if cfg.rpo().first().is_some_and(|&entry| !map.leads(0, Some(entry))) {
        return Err(Error::Entry);
    }
    for &from in cfg.rpo() {
        let behind = map.position[from.index()] + 1;
        let right = match cfg.succs(from) {
            [] => map.leads(behind, None),
            succs => succs.iter().all(|&to| map.leads(behind, Some(to))),
        };
        if !right {
            return Err(Error::Edge(from.index()));
        }
    }
    Ok(())
}

const NOWHERE: usize = usize::MAX;

/// The steps as a tree. The end of the list counts as one more step, which closes the outermost scope.
struct Map<'a, N> {
    steps: &'a [Step<N>],
    position: Vec<usize>,
    /// The step that opens the scope of each step. That of a closing step is the scope that it closes.
    scope: Vec<usize>,
    /// From each step on, the first in its scope that is not an `If`.
    stop: Vec<usize>,
    /// Each opening step, with each block of its guard.
    names: HashSet<(usize, usize)>,
}

impl<'a, N: EntityRef> Map<'a, N> {
    fn new(cfg: &Cfg<N>, steps: &'a [Step<N>], guards: &Lists<N>) -> Result<Self, Error> {
        let (mut position, mut scope) = (vec![NOWHERE; cfg.node_count()], vec![NOWHERE; steps.len() + 1]);
        let (mut open, mut end, mut names) = (Vec::new(), vec![NOWHERE; steps.len()], HashSet::new());
        for (at, &step) in steps.iter().enumerate() {
            scope[at] = open.last().copied().unwrap_or(NOWHERE);
            match step {
                Step::Block(block) => match position.get_mut(block.index()) {
                    Some(place) if *place == NOWHERE && cfg.is_reachable(block) => *place = at,
                    _ => return Err(Error::Block(block.index())),
                },
                Step::If(_) | Step::Loop(_) if open.len() < MAX_DEPTH => open.push(at),
                Step::If(_) | Step::Loop(_) => return Err(Error::Scope(at)),
                Step::EndIf | Step::EndLoop(_) => {
                    let start = open.pop().ok_or(Error::Scope(at))?;
                    let guard = match (steps[start], step) {
                        (Step::If(guard), Step::EndIf) => guard,
                        (Step::Loop(guard), Step::EndLoop(same)) if guard == same => guard,
                        _ => return Err(Error::Scope(at)),
                    };
                    if guard.index() >= guards.len() || guards[guard.index()].is_empty() {
                        return Err(Error::Scope(start));
                    }
                    for block in &guards[guard.index()] {
                        if !position.get(block.index()).is_some_and(|place| (start..at).contains(place)) {
                            return Err(Error::Guard(start));
                        }
                        names.insert((start, block.index()));
                    }
                    end[start] = at;
                }
            }
        }
        if let Some(&start) = open.last() {
            return Err(Error::Scope(start));
        }
        if let Some(missing) = cfg.rpo().iter().find(|block| position[block.index()] == NOWHERE) {
            return Err(Error::Block(missing.index()));
        }
        let mut stop: Vec<_> = (0..=steps.len()).collect();
        for at in (0..steps.len()).rev().filter(|&at| matches!(steps[at], Step::If(_))) {
            stop[at] = stop[end[at] + 1];
        }
        Ok(Self { steps, position, scope, stop, names })
    }

    /// Whether a lane at step `at` that waits for `target` runs it next, or without a target runs nothing.
    fn leads(&self, mut at: usize, target: Option<N>) -> bool {
        let named = |scope| target.is_some_and(|block| self.names.contains(&(scope, block.index())));
        // The target's own step, and the steps that open the scopes around it.
        let first = target.map(|block| self.position[block.index()]);
        let around = |&step: &usize| Some(self.scope[step]).filter(|&scope| scope != NOWHERE);
        let path: Vec<_> = std::iter::successors(first, around).collect();

        // Outward, until the target lies ahead in the lane's scope. Each round leaves a scope or repeats it.
        let mut repeated = false;
        let mut inward = loop {
            let (scope, stop) = (self.scope[at], self.stop[at]);
            let ahead = |&step: &usize| self.scope[step] == scope && (at..=stop).contains(&step);
            if let Some(found) = path.iter().position(ahead) {
                break found;
            }
            match self.steps.get(stop) {
                None => return target.is_none(),
                Some(_) if repeated => return false,
                Some(Step::EndLoop(_)) if named(scope) => (at, repeated) = (scope + 1, true),
                Some(Step::EndLoop(_) | Step::EndIf) => at = stop + 1,
                Some(_) => return false,
            }
        };
        // Inward: each scope must let the lane in, and hold nothing that it would run first.
        while inward > 0 {
            if !named(path[inward]) || self.stop[path[inward] + 1] < path[inward - 1] {
                return false;
            }
            inward -= 1;
        }
        true
    }
}
