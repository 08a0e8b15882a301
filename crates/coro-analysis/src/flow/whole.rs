//! The fixed point over all owners at once.
//!
//! A callee is summarised by the relation between its inputs and outputs at its `ret`s, so each return goes
//! back to its own call. A summary that grows is passed to every call again, which also solves cycles of calls. This
//! is the functional approach of Sharir and Pnueli.

use xir_core::entity::{EntityRef, SecondaryMap};

use super::transfer::Transfer;
use super::worklist::{Worklist, grow};
use crate::model::{Coro, End, Seg};
use crate::sets::{Result, Sets};

pub(super) struct Whole<S: Sets> {
    /// The segments with a `resume` that can run, and their valuations.
    pub(super) resumes: Vec<(Seg, S::Set)>,
    /// Whether each link of a branch or suspension can be taken.
    pub(super) taken: Vec<bool>,
    /// For a segment that ends in a call that can run, the valuations there.
    pub(super) at_call: SecondaryMap<Seg, Option<S::Set>>,
    /// For a callee that can return in the step that calls it, the valuations at those returns.
    pub(super) within_step: SecondaryMap<Coro, Option<S::Set>>,
}

impl<S: Sets> Whole<S> {
    pub(super) fn solve(transfer: &Transfer<S>) -> Result<Self> {
        let (model, sets) = (transfer.model, transfer.sets);
        let mut work = Worklist::new(sets, model.segs.len());
        work.join(0, 0, sets.constant(true));
        let all = Pass::run(transfer, &mut work, true)?;

        let reached = |seg: Seg| Some((seg, work.reached(seg.as_u32())?.clone()));
        let resumes =
            model.segs.keys().filter(|&seg| model.segs[seg].resume.is_some()).filter_map(reached).collect();
        let entries: Vec<_> = model.coros.values().skip(1).filter_map(|coro| reached(coro.entry)).collect();
        work.reset();
        entries.into_iter().for_each(|(entry, set)| work.join(0, entry.as_u32(), set));
        let within_step = Pass::run(transfer, &mut work, false)?.at_ret;
        Ok(Self { resumes, taken: all.taken, at_call: all.at_call, within_step })
    }
}

struct Pass<S: Sets> {
    taken: Vec<bool>,
    at_call: SecondaryMap<Seg, Option<S::Set>>,
    at_ret: SecondaryMap<Coro, Option<S::Set>>,
}

impl<S: Sets> Pass<S> {
    /// Empties `work`. Unless it may `resume`, a path ends with its step.
    fn run(transfer: &Transfer<S>, work: &mut Worklist<S>, resume: bool) -> Result<Self> {
        let (model, sets) = (transfer.model, transfer.sets);
        let taken = vec![false; model.links.len()];
        let mut pass = Self { taken, at_call: SecondaryMap::new(), at_ret: SecondaryMap::new() };
        while let Some((place, set)) = work.pop()? {
            let seg = Seg::from_u32(place);
            let (data, set) = (&model.segs[seg], transfer.body(seg, set)?);
            match data.end {
                End::Branch(_) | End::Suspend(_) => transfer.follow(seg, set, |arm, set| {
                    let link = (data.links.start + arm) as usize;
                    let to = model.links[link].to;
                    pass.taken[link] = true;
                    if resume || model.segs[to].resume.is_none() {
                        work.join(0, to.as_u32(), set);
                    }
                })?,
                End::Call(callee) if grow(sets, &mut pass.at_call[seg], &set)? => {
                    work.join(0, model.coros[callee].entry.as_u32(), transfer.enter(&set)?);
                    if let Some(at_ret) = &pass.at_ret[callee] {
                        work.join(0, place + 1, transfer.leave(callee, &set, at_ret)?);
                    }
                }
                End::Ret if grow(sets, &mut pass.at_ret[data.coro], &set)? => {
                    for &site in &model.coros[data.coro].sites {
                        if let Some(at_call) = &pass.at_call[site] {
                            work.join(0, site.index() as u32 + 1, transfer.leave(data.coro, at_call, &set)?);
                        }
                    }
                }
                End::Call(_) | End::Ret | End::Trap => {}
            }
        }
        Ok(pass)
    }
}
