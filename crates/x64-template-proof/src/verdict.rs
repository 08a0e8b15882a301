//! The proof of a whole plan, and all that others may learn of it.

use rayon::prelude::*;
use x64_alloc::{Allocation, Logical};
use x64_target::Plan;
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
    Ok(verdict(allocation, summaries))
}

/// The results of parallel work, or the first error in its order, whichever thread met it.
pub(crate) fn in_order<T: Send>(
    work: impl ParallelIterator<Item = Result<T, Error>>,
) -> Result<Vec<T>, Error> {
    work.collect::<Vec<_>>().into_iter().collect()
}

pub(crate) fn summary(proved: &VerifiedRealization) -> (Seal, Totals) {
    (proved.seal, proved.content.totals)
}

pub(crate) fn verdict(allocation: &Allocation, summaries: Vec<(Seal, Totals)>) -> Verdict {
    let totals = summaries.iter().map(|summary| summary.1).fold(Totals::default(), Totals::plus);
    let seals: Vec<Seal> = summaries.iter().map(|summary| summary.0).collect();
    Verdict { root: Seal::of("x64 template proof 1", &(POLICY, allocation.seal(), seals)), totals }
}
