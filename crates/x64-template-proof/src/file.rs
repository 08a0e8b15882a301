//! Evidence: a file from which another process can repeat the verification.
//!
//! It carries the plans and the allocation themselves, so verifying it runs no lowering and no allocator.

use std::borrow::Cow;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use x64_alloc::{Allocation, AllocationData, Logical, LogicalData};
use x64_target::{Plan, PlanData, PlanDataV1};
use xir_core::{Envelope, Seal};

use crate::realization::{self, VerifiedRealization, X64TailTemplateRealization};
use crate::verdict::{in_order, summary, verdict, verdict_v1};
use crate::{Error, Verdict};

const FORMAT: Envelope = Envelope::new(*b"\x89XIRPRF\n", 2);

#[derive(Serialize, Deserialize)]
struct Payload<'a, P> {
    source: Seal,
    plan: P,
    logical: Cow<'a, LogicalData>,
    allocation: Cow<'a, AllocationData>,
    realizations: Vec<X64TailTemplateRealization>,
    /// Binds `source` to the verdict's root.
    seal: Seal,
}

/// The plan of version 1, which has no tables of routines.
#[derive(Serialize, Deserialize)]
struct Version1(#[serde(with = "PlanDataV1")] PlanData);

impl From<Version1> for PlanData {
    fn from(plan: Version1) -> Self {
        plan.0
    }
}

impl<P: Serialize> Payload<'_, P> {
    fn encode(&self) -> Result<Vec<u8>, Error> {
        postcard::to_stdvec(self).map_err(|_| Error::Malformed)
    }
}

fn decode<P>(encoded: &[u8]) -> Result<Payload<'static, PlanData>, Error>
where
    P: Serialize + DeserializeOwned + Into<PlanData>,
{
    let payload: Payload<'_, P> = postcard::from_bytes(encoded).map_err(|_| Error::Malformed)?;
    // The decoder lets padded numbers and trailing bytes pass.
    if payload.encode()? != encoded {
        return Err(Error::NonCanonical);
    }
    let Payload { source, plan, logical, allocation, realizations, seal } = payload;
    Ok(Payload { source, plan: plan.into(), logical, allocation, realizations, seal })
}

fn seal(source: Seal, verdict: &Verdict) -> Seal {
    Seal::of("x64 template evidence 1", &(source, verdict.root()))
}

/// A file of evidence that holds, with what it shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    source: Seal,
    verdict: Verdict,
    bytes: Vec<u8>,
}

impl Evidence {
    /// The digest of the source module, as the file's writer stated it.
    pub fn source(&self) -> Seal {
        self.source
    }

    /// What the file proves.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// The file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Proves the plan as [`crate::prove`] does, and keeps the evidence. `source` names what was compiled.
pub fn evidence(
    source: Seal,
    plan: &Plan,
    logical: &Logical,
    allocation: &Allocation,
) -> Result<Evidence, Error> {
    let _span = tracing::info_span!("evidence").entered();
    xir_core::parallel::prepare();
    let proved =
        in_order(realization::parts(plan, logical, allocation)?.par_iter().map(|part| part.prove()))?;
    let verdict = verdict(plan, &proved.iter().map(summary).collect::<Vec<_>>());
    let payload = Payload {
        source,
        plan: &**plan,
        logical: Cow::Borrowed(logical),
        allocation: Cow::Borrowed(allocation),
        realizations: proved.into_iter().map(VerifiedRealization::into_inner).collect(),
        seal: seal(source, &verdict),
    };
    Ok(Evidence { source, verdict, bytes: FORMAT.wrap(&payload.encode()?) })
}

/// Verifies everything in a file of evidence: both plans, the allocation and each realization.
pub fn verify_evidence(bytes: &[u8]) -> Result<Evidence, Error> {
    let _span = tracing::info_span!("verify_evidence").entered();
    xir_core::parallel::prepare();
    let (version, encoded) = FORMAT.open(bytes).map_err(Error::Envelope)?;
    let payload = if version == 1 { decode::<Version1>(encoded) } else { decode::<PlanData>(encoded) }?;
    let plan = payload.plan.verify()?;
    let logical = payload.logical.into_owned().verify(&plan)?;
    let allocation = payload.allocation.into_owned().verify(&plan, &logical)?;
    let parts = if version == 1 {
        realization::parts_bound_to(&plan, &logical, &allocation, |_| {
            [plan.seal(), logical.seal(), allocation.seal()]
        })
    } else {
        realization::parts(&plan, &logical, &allocation)
    }?;
    if parts.len() != payload.realizations.len() {
        return Err(Error::Root);
    }
    let claims = payload.realizations.into_par_iter().zip(&parts);
    let summaries = in_order(claims.map(|(claim, part)| claim.verify(part).map(|proved| summary(&proved))))?;
    let verdict = if version == 1 { verdict_v1(&allocation, &summaries) } else { verdict(&plan, &summaries) };
    if payload.seal != seal(payload.source, &verdict) {
        return Err(Error::Root);
    }
    Ok(Evidence { source: payload.source, verdict, bytes: bytes.to_vec() })
}
