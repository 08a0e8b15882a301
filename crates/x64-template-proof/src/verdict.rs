//! The proof of a whole plan, and all that others may learn of it.

use rayon::prelude::*;
use x64_alloc::{Allocation, Logical, UnitAllocation};
use x64_target::{Outline, Plan, PlanData, Unit, UnitId};
use xir_core::Seal;

use crate::realization::{self, VerifiedRealization};
use crate::{Error, POLICY, Totals};

/// The word that every part of a plan is proved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    root: Seal,
    totals: Totals,
}

impl Verdict {
    /// The digest of the policy, both plans, the allocation and every realization.
    pub fn root(&self) -> Seal {
        self.root
    }

    /// What was covered.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }
}

/// Realizes and verifies every part of every routine.
pub fn prove(plan: &Plan, logical: &Logical, allocation: &Allocation) -> Result<Verdict, Error> {
    let _span = tracing::info_span!("prove").entered();
    xir_core::parallel::prepare();
    let parts = realization::parts(plan, logical, allocation)?;
    let summaries = in_order(parts.par_iter().map(|part| part.prove().map(|proved| summary(&proved))))?;
    Ok(verdict(plan, &summaries))
}

/// The word that every part of one unit is proved.
#[derive(Clone, Debug)]
pub struct UnitVerdict {
    unit: UnitId,
    summaries: Vec<Summary>,
}

/// Realizes and verifies every part of `unit`.
pub fn prove_unit(unit: &Unit, allocation: &UnitAllocation) -> Result<UnitVerdict, Error> {
    let summaries = realization::unit_parts(unit, allocation)?.map(|part| Ok(summary(&part.prove()?)));
    Ok(UnitVerdict { unit: unit.id().clone(), summaries: summaries.collect::<Result<_, Error>>()? })
}

impl Verdict {
    /// What [`prove`] gives for the whole plan, from the verdicts on all `units` of `outline`, in order.
    pub fn of_units(outline: &Outline, units: Vec<UnitVerdict>) -> Result<Self, Error> {
        if !outline.is_covered_by(units.iter().map(|it| &it.unit)) {
            return Err(Error::Foreign);
        }
        let summaries: Vec<_> = units.into_iter().flat_map(|it| it.summaries).collect();
        Ok(verdict(outline.data(), &summaries))
    }
}

/// The results of parallel work, or the first error in its order, whichever thread met it.
pub(crate) fn in_order<T: Send>(
    work: impl ParallelIterator<Item = Result<T, Error>>,
) -> Result<Vec<T>, Error> {
    work.collect::<Vec<_>>().into_iter().collect()
}

/// What is kept of a realization.
type Summary = (Seal, Totals);

pub(crate) fn summary(proved: &VerifiedRealization) -> Summary {
    (proved.seal, proved.content.totals)
}

/// Each realization is sealed to its own routine, so the root adds only what the routines share.
pub(crate) fn verdict(plan: &PlanData, summaries: &[Summary]) -> Verdict {
    conclude("x64 template proof 2", plan.outline_seal(), summaries)
}

/// The verdict that version 1 of evidence is sealed with.
pub(crate) fn verdict_v1(allocation: &Allocation, summaries: &[Summary]) -> Verdict {
    conclude("x64 template proof 1", allocation.seal(), summaries)
}

fn conclude(domain: &'static str, context: Seal, summaries: &[Summary]) -> Verdict {
    let totals = summaries.iter().map(|summary| summary.1).fold(Totals::default(), Totals::plus);
    let seals: Vec<Seal> = summaries.iter().map(|summary| summary.0).collect();
    Verdict { root: Seal::of(domain, &(POLICY, context, seals)), totals }
}
