//! Binary decision diagrams: all that the analysis knows of `oxidd`.
//!
//! A job holds the manager's exclusive lock throughout, which keeps the background collector out, so nodes run
//! out at the same operation on every run. Under that lock only the edge API can be used: the rest deadlocks.

use oxidd::bcdd::BCDDFunction as Bdd;
use oxidd::util::AllocResult;
use oxidd::{
    BooleanFunction, BooleanFunctionQuant, BooleanOperator, Function, HasWorkers, Manager, ManagerRef,
    WorkerPool,
};
use smallvec::SmallVec;

use super::{Allowance, Exhausted, Fuel, Job, Result, Sets};

/// The most entries of the operation cache, which is zeroed up front.
const CACHE: usize = 1 << 18;

/// Runs `job` over `variables`.
pub(crate) fn with_diagrams<J: Job>(variables: u32, allowance: Allowance, job: J) -> Result<J::Output> {
    let Allowance { nodes, steps, recycled } = allowance;
    let cache = (nodes / 2).min(1 << (variables / 2 + 6).min(CACHE.ilog2())).max(16);
    let manager = oxidd::bcdd::new_manager(nodes, cache, 1);
    // Operations recurse once per variable, and the manager's worker has the stack for that.
    manager.workers().install(|| {
        manager.with_manager_exclusive(|manager| {
            manager.add_vars(variables);
            let constants = [Bdd::f(manager), Bdd::t(manager)];
            let literals = (0..variables).map(|variable| Bdd::var(manager, variable).map_err(|_| Exhausted));
            let literals = literals.collect::<Result<_>>()?;
            let (fuel, recycled) = (Fuel(steps.into()), Fuel(recycled.into()));
            job.run(&Diagrams { manager, constants, literals, nodes, fuel, recycled })
        })
    })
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
                return Err(Exhausted);
            }
            operation().map_err(|_| Exhausted)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes and drops each valuation of 16 variables in turn, and counts those that it gets to.
    struct Churn;

    impl Job for Churn {
        type Output = usize;

        fn run<S: Sets>(self, sets: &S) -> Result<usize> {
            let none = sets.constant(false);
            let valuation = |bits: u32| {
                (0..16).rev().try_fold(sets.constant(true), |rest, variable| match bits >> variable & 1 {
                    0 => sets.choose(variable, &none, &rest),
                    _ => sets.choose(variable, &rest, &none),
                })
            };
            Ok((0..1 << 16).map_while(|bits| valuation(bits).ok()).count())
        }
    }

    #[test]
    fn garbage_is_bounded_though_steps_remain() {
        let made =
            |recycled| with_diagrams(16, Allowance { nodes: 1000, steps: usize::MAX, recycled }, Churn);
        let [never, once, often] = [999, 1000, 10_000].map(|recycled| made(recycled).unwrap());
        assert!(never < 500 && never < once && once < 1000 && 4 * once < often, "{never} {once} {often}");
    }
}
