//! Sets of valuations of Boolean variables: truth tables for a few variables, decision diagrams for more.

mod append_only;
mod collected;
mod tables;
#[cfg(test)]
mod tests;

use std::hash::Hash;

use append_only::AppendOnly;
pub(crate) use tables::Tables;

/// Why a job ended early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    /// It needs more nodes than the budget allows.
    Full,
    /// It needs more work than the budget allows.
    OutOfFuel,
    /// It needs a collector, and the system refuses its threads.
    NoThreads,
}

pub(crate) type Result<T> = std::result::Result<T, Stop>;

/// What a job may spend.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// Diagram nodes at a time.
    pub(crate) nodes: usize,
    pub(crate) steps: usize,
    /// Nodes that collections may pass over in all. Making a node takes as long as dozens of other steps.
    pub(crate) recycled: usize,
}

pub(crate) trait Sets {
    /// Equal exactly if they hold the same valuations.
    type Set: Clone + Eq + Hash;
    /// Variables to project out.
    type Vars: Clone;

    /// All valuations, or none.
    fn constant(&self, full: bool) -> Self::Set;
    fn is_empty(&self, set: &Self::Set) -> bool;
    /// `then` where `variable` is true, and `otherwise` elsewhere.
    fn choose(&self, variable: u32, then: &Self::Set, otherwise: &Self::Set) -> Result<Self::Set>;
    /// The valuations that are in `set` once `variable` is given `value`.
    fn given(&self, set: &Self::Set, variable: u32, value: bool) -> Result<Self::Set>;
    fn and(&self, a: &Self::Set, b: &Self::Set) -> Result<Self::Set>;
    fn or(&self, a: &Self::Set, b: &Self::Set) -> Result<Self::Set>;
    fn vars(&self, variables: impl Iterator<Item = u32>) -> Result<Self::Vars>;
    /// The intersection, with `vars` free to take any values.
    fn and_exists(&self, a: &Self::Set, b: &Self::Set, vars: &Self::Vars) -> Result<Self::Set>;
    /// Counts work against the budget.
    fn spend(&self, steps: usize) -> Result<()>;
}

/// Something to compute with any kind of sets.
pub(crate) trait Job: Copy {
    type Output;

    fn run<S: Sets>(self, sets: &S) -> Result<Self::Output>;
}

/// Runs `job` on diagrams over `variables`. If they fill the budget, and it allows several collections, the job
/// starts again with a collector.
pub(crate) fn with_diagrams<J: Job>(variables: u32, allowance: Allowance, job: J) -> Result<J::Output> {
    let outcome = job.run(&AppendOnly::new(allowance));
    match outcome {
        Err(Stop::Full) if allowance.recycled >= 2 * allowance.nodes => {
            collected::run(variables, allowance, job)
        }
        outcome => outcome,
    }
}

/// The steps that are left. A fixed point can take exponentially many even if every set is small.
struct Fuel(std::cell::Cell<usize>);

impl Fuel {
    fn spend(&self, steps: usize) -> Result<()> {
        self.0.set(self.0.get().checked_sub(steps).ok_or(Stop::OutOfFuel)?);
        Ok(())
    }
}
