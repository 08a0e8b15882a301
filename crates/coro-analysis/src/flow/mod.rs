//! The forward analysis. A state is (owner, segment, set of valuations), and states join by union.
//!
//! Every transfer function distributes over union, which lets the work fall in two parts with no loss:
//! [`whole`] finds the valuations of each segment over all owners, and so the exact start of every scope;
//! [`scopes`] then follows each owner from there to the end of its step.

mod relation;
mod scopes;
mod transfer;
mod whole;
mod worklist;

use xir_core::Module;

pub(crate) use scopes::Draft;

use crate::liveness::Liveness;
use crate::model::Model;
use crate::sets::{Job, Result, Sets, Tables, with_diagrams};
use crate::variables::Variables;

/// The most variables that are live at once. An operation can cost a step for each.
const VARIABLES: u32 = 1 << 10;
/// The steps that one attempt may take for each node of the budget, and for each part of the model.
const STEPS_PER_NODE: usize = 32;
const STEPS_PER_PART: usize = 64;

type Small = Tables<1>;
type Large = Tables<4>;

/// The scopes of `model`, and whether they were widened.
///
/// An attempt that exhausts the budget is thrown away, and the next tracks fewer predicates at a time. So each
/// result is the exact fixed point for the predicates that it tracks, and the last attempt, with none, is linear.
pub(crate) fn solve(model: &Model, module: &Module, budget: usize) -> (Draft, bool) {
    let liveness = Liveness::of(model);
    let steps = STEPS_PER_NODE * budget + STEPS_PER_PART * model.size();
    let mut limit = VARIABLES;
    loop {
        let variables = Variables::assign(model, &liveness, limit);
        let attempt = Attempt { model, module, liveness: &liveness, variables: &variables };
        let outcome = match variables.count {
            0 => attempt.run(&Small::new(usize::MAX)),
            // A table stands for a diagram of at most this many nodes.
            count @ ..=Small::VARIABLES if 1 << count <= budget => attempt.run(&Small::new(steps)),
            count @ ..=Large::VARIABLES if 1 << count <= budget => attempt.run(&Large::new(steps)),
            count => with_diagrams(count, budget, steps, attempt),
        };
        if let Ok(draft) = outcome {
            return (draft, limit < VARIABLES || variables.crowded || liveness.incomplete);
        }
        tracing::debug!(variables = variables.count, "the budget ran out");
        limit = match limit.min(variables.count) {
            tried @ ..=Large::VARIABLES => tried / 4,
            tried => (tried / 4).max(Large::VARIABLES),
        };
    }
}

#[derive(Clone, Copy)]
struct Attempt<'a> {
    model: &'a Model,
    module: &'a Module,
    liveness: &'a Liveness,
    variables: &'a Variables,
}

impl Job for Attempt<'_> {
    type Output = Draft;

    fn run<S: Sets>(self, sets: &S) -> Result<Draft> {
        let transfer = transfer::Transfer::new(self, sets)?;
        scopes::scopes(&transfer, &whole::Whole::solve(&transfer)?)
    }
}
