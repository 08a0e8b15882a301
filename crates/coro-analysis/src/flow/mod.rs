//! The forward analysis. A state is (owner, segment, set of valuations), and states join by union.
//!
//! Every transfer function distributes over union, which lets the work fall in two parts with no loss:
//! [`whole`] finds the valuations of each segment over all owners, and so the exact start of every scope;
//! [`scopes`] then follows each owner from there to the end of its step.

mod bitwise;
mod relation;
mod scopes;
mod transfer;
mod waits;
mod whole;
mod worklist;

use std::cell::LazyCell;

use xir_core::Module;

pub(crate) use scopes::Draft;

use crate::Error;
use crate::liveness::Liveness;
use crate::model::{Model, Routines};
use crate::sets::{Allowance, Job, Result, Sets, Stop, Tables, with_diagrams};
use crate::variables::Variables;

/// The most variables that are live at once. An operation can cost a step for each.
pub(crate) const VARIABLES: u32 = 1 << 10;
/// Past so many variables, only the selectors that can change the relation are worth theirs.
const MANY_VARIABLES: u32 = 1 << 7;
/// The nodes of the budget for each segment that an owner may visit on its own. Each visit can become a copy of code.
const NODES_PER_VISIT: usize = 2;
/// The steps that one attempt may take for each node of the budget, and for each part of the model.
const STEPS_PER_NODE: usize = 32;
const STEPS_PER_PART: usize = 64;
/// The first attempt may recycle this many nodes, so that a budget below the default is not given up at once.
const RECYCLED: usize = 1 << 17;
/// It may recycle more for each part of the model. The rate rises with the size, up to a limit: a small
/// coroutine gives up promptly, and a large one can afford many live flags.
const PARTS_PER_RECYCLED: usize = 64;
const RECYCLED_PER_PART: usize = 256;

type Small = Tables<1>;
type Large = Tables<4>;

/// The scopes of `model`, and whether they were widened.
///
/// What cannot change the relation is given up first, and that is no widening. Then go ranges and words, all
/// together, so that they never cost a plain flag its place. Each of the two happens at most once.
pub(crate) fn solve(
    model: &Model,
    routines: &Routines,
    budget: usize,
) -> std::result::Result<(Draft, bool), Error> {
    let liveness = Liveness::of(model);
    let variables = Variables::assign(model, &liveness, VARIABLES);
    let attempt =
        Attempt { model, module: routines.module, liveness: &liveness, variables: &variables, budget };
    let fits = !variables.spilled && !liveness.incomplete;
    let essential = LazyCell::new(|| model.essential());
    if fits
        && (variables.count <= MANY_VARIABLES || essential.is_none())
        && let Some(draft) = attempt.within(allowance(model, budget))?
    {
        return Ok((draft, false));
    }
    if let Some(essential) = &*essential {
        return solve(essential, routines, budget);
    }
    if model.is_refined() {
        let (draft, widened) = solve(&model.coarser(routines), routines, budget)?;
        return Ok((draft, widened || fits));
    }
    Ok((narrowing(attempt)?, true))
}

/// Solves with as many of the predicates of `failed` as the budget allows.
///
/// An attempt that exhausts the budget is thrown away, and the next tracks fewer predicates at a time. So each
/// result is the exact fixed point for the predicates that it tracks, and the last attempt, with none, is linear.
fn narrowing(failed: Attempt) -> std::result::Result<Draft, Error> {
    let (mut tried, mut allowance) =
        (VARIABLES.min(failed.variables.count), allowance(failed.model, failed.budget));
    loop {
        tracing::debug!(variables = tried, "the budget ran out");
        // An operation costs in proportion to the variables, and those fall as fast.
        allowance.recycled /= 4;
        let limit = if tried <= Large::VARIABLES { tried / 4 } else { (tried / 4).max(Large::VARIABLES) };
        let variables = Variables::assign(failed.model, failed.liveness, limit);
        if let Some(draft) = (Attempt { variables: &variables, ..failed }).within(allowance)? {
            return Ok(draft);
        }
        tried = limit.min(variables.count);
    }
}

fn allowance(model: &Model, budget: usize) -> Allowance {
    let size = model.size();
    Allowance {
        nodes: budget,
        steps: STEPS_PER_NODE * budget + STEPS_PER_PART * size,
        recycled: RECYCLED + size * (size / PARTS_PER_RECYCLED).min(RECYCLED_PER_PART),
    }
}

#[derive(Clone, Copy)]
struct Attempt<'a> {
    model: &'a Model,
    module: &'a Module,
    liveness: &'a Liveness,
    variables: &'a Variables,
    budget: usize,
}

impl Attempt<'_> {
    /// Runs on the cheapest kind of sets that has enough variables. `None` if the allowance runs out.
    fn within(self, allowance: Allowance) -> std::result::Result<Option<Draft>, Error> {
        let Allowance { nodes, steps, .. } = allowance;
        let outcome = match self.variables.count {
            0 => self.run(&Small::new(usize::MAX)),
            // A table stands for a diagram of at most this many nodes.
            count @ ..=Small::VARIABLES if 1 << count <= nodes => self.run(&Small::new(steps)),
            count @ ..=Large::VARIABLES if 1 << count <= nodes => self.run(&Large::new(steps)),
            count => with_diagrams(count, allowance, self),
        };
        match outcome {
            Ok(draft) => Ok(Some(draft)),
            Err(Stop::Full | Stop::OutOfFuel) => Ok(None),
            Err(Stop::NoThreads) => Err(Error::NoThreads),
        }
    }
}

impl Job for Attempt<'_> {
    type Output = Draft;

    fn run<S: Sets>(self, sets: &S) -> Result<Draft> {
        let transfer = transfer::Transfer::new(self, sets)?;
        scopes::scopes(&transfer, &whole::Whole::solve(&transfer)?, self.budget / NODES_PER_VISIT)
    }
}
