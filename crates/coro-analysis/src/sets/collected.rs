//! Decision diagrams with garbage collection: all that the analysis knows of `oxidd`.
//!
//! A job holds the manager's exclusive lock throughout, which keeps the background collector out, so nodes run
//! out at the same operation on every run. Under that lock only the edge API can be used: the rest deadlocks.

use std::sync::Mutex;
use std::thread;

use oxidd::bcdd::{BCDDFunction as Bdd, BCDDManagerRef};
use oxidd::util::AllocResult;
use oxidd::{BooleanFunction, BooleanFunctionQuant, BooleanOperator, Function, Manager, ManagerRef};
use smallvec::SmallVec;

use super::{Allowance, Fuel, Job, Result, Sets, Stop};

/// The most entries of the operation cache, which is zeroed up front.
const CACHE: usize = 1 << 18;
/// The stack that a manager reserves for its worker, unless `OXIDD_STACK_SIZE` gives another size.
const WORKER_STACK: usize = 1 << 30;

/// Runs `job` over `variables`, on this thread. Waiting for the manager's worker instead would let a `rayon`
/// thread take up other jobs meanwhile, each with a manager of its own, without bound.
pub(super) fn run<J: Job>(variables: u32, allowance: Allowance, job: J) -> Result<J::Output> {
    let Allowance { nodes, steps, recycled } = allowance;
    let cache = (nodes / 2).min(1 << (variables / 2 + 6).min(CACHE.ilog2())).max(16);
    new_manager(nodes, cache).ok_or(Stop::NoThreads)?.with_manager_exclusive(|manager| {
        manager.add_vars(variables);
        let constants = [Bdd::f(manager), Bdd::t(manager)];
        let literals = (0..variables).map(|variable| Bdd::var(manager, variable).map_err(|_| Stop::Full));
        let literals = literals.collect::<Result<_>>()?;
        let (fuel, recycled) = (Fuel(steps.into()), Fuel(recycled.into()));
        job.run(&Diagrams { manager, constants, literals, nodes, fuel, recycled })
    })
}

/// A manager, if the system grants its two threads. `oxidd` panics if not, so two like them are tried first.
fn new_manager(nodes: usize, cache: usize) -> Option<BCDDManagerRef> {
    static TRIAL: Mutex<()> = Mutex::new(());
    let _alone = TRIAL.lock();
    let stack = std::env::var("OXIDD_STACK_SIZE").ok().and_then(|size| size.parse().ok());
    let collector = || thread::Builder::new().spawn(|| ()).ok()?.join().ok();
    thread::Builder::new().stack_size(stack.unwrap_or(WORKER_STACK)).spawn(collector).ok()?.join().ok()??;
    // Another thread of the host can still take the room in between.
    std::panic::catch_unwind(|| oxidd::bcdd::new_manager(nodes, cache, 1)).ok()
}

struct Diagrams<'m, 'id: 'm> {
    manager: &'m <Bdd as Function>::Manager<'id>,
    constants: [Bdd; 2],
    literals: Vec<Bdd>,
    nodes: usize,
    fuel: Fuel,
    recycled: Fuel,
}

impl Diagrams<'_, '_> {
    /// Runs `operation`, and once more if a collection makes room.
    fn retry(&self, operation: impl Fn() -> AllocResult<Bdd>) -> Result<Bdd> {
        operation().or_else(|_| {
            // The nodes that filled the manager were work too. A nearly full one would collect over and over.
            self.fuel.spend(self.nodes)?;
            self.recycled.spend(self.nodes)?;
            if self.manager.gc() < self.nodes / 4 {
                return Err(Stop::Full);
            }
            operation().map_err(|_| Stop::Full)
        })
    }
}

/// Calls a function of the edge API on diagrams.
macro_rules! apply {
    ($self:ident, $function:ident $([$before:expr])? ($($diagram:expr),*)) => {
        $self.retry(|| {
            let edge = Bdd::$function($self.manager, $($before,)? $($diagram.as_edge($self.manager)),*)?;
            Ok(Bdd::from_edge($self.manager, edge))
        })
    };
}

impl Sets for Diagrams<'_, '_> {
    type Set = Bdd;
    type Vars = Bdd;

    fn constant(&self, full: bool) -> Bdd {
        self.constants[usize::from(full)].clone()
    }

    fn is_empty(&self, set: &Bdd) -> bool {
        *set == self.constants[0]
    }

    fn choose(&self, variable: u32, then: &Bdd, otherwise: &Bdd) -> Result<Bdd> {
        apply!(self, ite_edge(self.literals[variable as usize], then, otherwise))
    }

    fn given(&self, set: &Bdd, variable: u32, value: bool) -> Result<Bdd> {
        let literal = &self.literals[variable as usize];
        let literal = if value { literal } else { &apply!(self, not_edge(literal))? };
        apply!(self, restrict_edge(set, literal))
    }

    fn and(&self, a: &Bdd, b: &Bdd) -> Result<Bdd> {
        apply!(self, and_edge(a, b))
    }

    fn or(&self, a: &Bdd, b: &Bdd) -> Result<Bdd> {
        apply!(self, or_edge(a, b))
    }

    fn vars(&self, variables: impl Iterator<Item = u32>) -> Result<Bdd> {
        // From the bottom up, each variable adds one node.
        let mut variables: SmallVec<[u32; 8]> = variables.collect();
        variables.sort_unstable();
        variables
            .iter()
            .rev()
            .try_fold(self.constant(true), |cube, &v| self.and(&self.literals[v as usize], &cube))
    }

    fn and_exists(&self, a: &Bdd, b: &Bdd, vars: &Bdd) -> Result<Bdd> {
        if *b == self.constants[1] && *vars == self.constants[1] {
            return Ok(a.clone());
        }
        apply!(self, apply_exists_edge[BooleanOperator::And](a, b, vars))
    }

    fn spend(&self, steps: usize) -> Result<()> {
        self.fuel.spend(steps)
    }
}
