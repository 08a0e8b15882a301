//! Finds the transitions that a coroutine can really take, and the code that can run between them.
//!
//! The analysis follows Booleans and small integers, in values and in private fields of slots, exactly and in
//! relation to each other, separately for each owner. Its result is a [`Certificate`], from which layout and
//! splitting learn all that they know of control flow. It knows nothing of frames or of any target.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      coro @main() {
//!      start:
//!        jump head(true)
//!      head(%first: bool):
//!        br %first, greet, work
//!      greet:
//!        suspend Hello
//!      greeted:
//!        resume Hello
//!        jump head(false)
//!      work:
//!        suspend Item
//!      done:
//!        resume Item
//!        ret
//!      }",
//! )?;
//! let root = module.func("main").unwrap();
//! let certificate = coro_analysis::analyze(&module, root, &Default::default())?;
//! let names = |way: &coro_analysis::Transition| format!("{}->{}", way.from.name(&module), module.tokens[way.to]);
//! assert_eq!(certificate.transitions().iter().map(names).collect::<Vec<_>>(), ["entry->Hello", "Hello->Item"]);
//! assert_eq!(coro_analysis::path_insensitive(&module, root)?.len(), 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod census;
mod certificate;
mod error;
mod findings;
mod flow;
mod graph;
mod liveness;
mod merge;
mod model;
mod sets;
mod transitions;
mod variables;

use xir_core::{Func, Verified};

pub use census::Census;
pub use certificate::Certificate;
pub use error::Error;
use findings::Findings;
pub use graph::{Arm, Exit, Graph, Node, Segment, Target};
use model::{Model, Routines};
pub use transitions::{Owner, Transition};

/// The default budget: so many nodes, and so many more for each segment, edge and tracked instruction.
const BASE_BUDGET: usize = 1 << 18;
const BUDGET_PER_PART: usize = 16;
/// The nodes of the budget for each instruction of a `coro` that is recursive, in a table, or called by such. All
/// owners reach most of those, so tracking predicates in more would cost owners times the program.
const NODES_PER_DYNAMIC: usize = 64;

/// The most transitions that [`path_insensitive`] lists.
pub const MOST_WALKED: usize = 1 << 18;

/// How much the analysis may spend.
#[derive(Clone, Debug, Default)]
pub struct Options {
    budget: Option<u32>,
}

impl Options {
    const MAX_BUDGET: u32 = 1 << 26;

    /// Allows `nodes` decision-diagram nodes at a time, and work in proportion. Past that the analysis widens:
    /// it stays sound, but may keep transitions that cannot happen. The default grows with the coroutine.
    /// More than 2²⁶ nodes count as that many.
    #[must_use]
    pub fn with_budget(mut self, nodes: u32) -> Self {
        self.budget = Some(nodes);
        self
    }
}

/// Certifies what `root`, a `coro` or a plain `fn`, can do. The same input gives the same certificate.
///
/// `coro`s may call each other in cycles and through tables, but not under `try`.
pub fn analyze(module: &Verified, root: Func, options: &Options) -> Result<Certificate, Error> {
    let _span = tracing::info_span!("analysis").entered();
    let routines = Routines::new(module, root)?;
    let budget = |default: usize| {
        options.budget.map_or(default, |nodes| nodes as usize).min(Options::MAX_BUDGET as usize)
    };
    if let Some(dynamic) = routines.dynamic.filter(|&size| size > budget(BASE_BUDGET) / NODES_PER_DYNAMIC) {
        tracing::debug!(dynamic, "only literals decide branches");
        let (model, budget) = (Model::without_predicates(&routines), budget(BASE_BUDGET));
        let findings = Findings { widened: true, ..Findings::solve(&model, &routines, budget)? };
        // Predicates are worth their time after all if they may avert a refusal.
        if let Ok(certificate) = Certificate::new(module, &model, budget as u32, findings) {
            return Ok(certificate);
        }
    }
    let model = Model::new(&routines);
    let budget =
        budget(BASE_BUDGET + if routines.dynamic.is_some() { 0 } else { BUDGET_PER_PART * model.size() });
    Certificate::new(module, &model, budget as u32, Findings::of(&model, &routines, budget)?)
}

/// The sorted transitions of a walk that takes every arm of every branch, to show what [`analyze`] gains.
///
/// Such a walk can join every token to every other, so past [`MOST_WALKED`] it gives up.
pub fn path_insensitive(module: &Verified, root: Func) -> Result<Vec<Transition>, Error> {
    let routines = Routines::new(module, root)?;
    let findings = Findings::solve(&Model::path_insensitive(&routines), &routines, 0)?;
    findings.relation.list(MOST_WALKED).ok_or(Error::WalkTooLarge)
}
