//! Which calls can reach a token before they return. A call whose arguments rule that out is as good as a plain one.

use hashbrown::HashMap;
use xir_core::entity::{EntityRef, EntitySet};

use super::transfer::Transfer;
use super::whole::Whole;
use super::worklist::Worklist;
use crate::model::{Coro, End, Seg};
use crate::sets::{Result, Sets};

/// The segments that all searches together may visit: so many, and so many more for each that there is.
const BASE_VISITS: usize = 1 << 12;
const VISITS_PER_SEGMENT: usize = 2;

/// The segments that end in a call which never suspends or transfers. When in doubt, a call is left out.
pub(super) fn immediate_calls<S: Sets>(transfer: &Transfer<S>, whole: &Whole<S>) -> Result<EntitySet<Seg>> {
    let (model, mut immediate) = (transfer.model, EntitySet::new());
    if model.coros.len() == 1 || !model.calls_are_static {
        return Ok(immediate);
    }
    let (work, visits) =
        (Worklist::new(transfer.sets, model.segs.len()), BASE_VISITS + VISITS_PER_SEGMENT * model.segs.len());
    let mut search = Search { transfer, whole, work, visits, known: HashMap::new() };
    // Callees come first, so that a search mostly stops at a call.
    for (coro, data) in model.coros.iter().rev() {
        for &site in &data.sites {
            let Some(at_call) = &whole.at_call[site] else { continue };
            let call = (coro, transfer.enter(at_call)?);
            let waits = match search.known.get(&call) {
                Some(&waits) => waits,
                None => search.reaches_token(&call)?,
            };
            search.known.insert(call, waits);
            immediate.extend((!waits).then_some(site));
        }
    }
    Ok(immediate)
}

struct Search<'a, S: Sets> {
    transfer: &'a Transfer<'a, S>,
    whole: &'a Whole<S>,
    work: Worklist<'a, S>,
    visits: usize,
    /// Whether a callee that starts with these valuations can reach a token.
    known: HashMap<(Coro, S::Set), bool>,
}

impl<S: Sets> Search<'_, S> {
    fn reaches_token(&mut self, (coro, inputs): &(Coro, S::Set)) -> Result<bool> {
        let (transfer, model, work) = (self.transfer, self.transfer.model, &mut self.work);
        work.reset();
        work.join(0, model.coros[*coro].entry.as_u32(), inputs.clone());
        while let Some((place, set)) = work.pop()? {
            let seg = Seg::from_u32(place);
            let data = &model.segs[seg];
            if data.resume.is_some() || matches!(data.end, End::Suspend(_)) || self.visits == 0 {
                return Ok(true);
            }
            self.visits -= 1;
            let set = transfer.body(seg, set)?;
            match data.end {
                End::Branch(_) => {
                    transfer.follow(seg, set, |arm, set| {
                        work.join(0, model.links(seg)[arm as usize].to.as_u32(), set)
                    })?;
                }
                End::Call(callee) => {
                    let inner = (callee, transfer.enter(&set)?);
                    match self.known.get(&inner) {
                        Some(true) => return Ok(true),
                        Some(false) => {}
                        None => work.join(0, model.coros[callee].entry.as_u32(), inner.1),
                    }
                    if let Some(at_ret) = &self.whole.within_step[callee] {
                        work.join(0, seg.index() as u32 + 1, transfer.leave(callee, &set, at_ret)?);
                    }
                }
                End::Suspend(_) | End::Ret | End::Trap => {}
            }
        }
        Ok(false)
    }
}
