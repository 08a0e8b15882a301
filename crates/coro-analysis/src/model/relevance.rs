//! Drops the selectors that cannot change the relation, by weak control dependence.
//!
//! An *event* is a suspension, a `resume`, a call, a return, a trap, or a definition that a kept selector depends
//! on. A branch whose arms all lead to the same next event decides nothing that the relation can show: a chain of
//! `if flag { drop }` in a cleanup, for example. Tracking it only chooses arms, at the price of a copy for each owner.

use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};

use super::{Choice, End, Model, Pred, Seg, slice, span};

/// Each kept selector can make more definitions events. Past so many rounds of that, all are kept.
const ROUNDS: usize = 4;

/// `model` with only the selectors that matter, unless those are all.
pub(super) fn essential(model: &Model) -> Option<Model> {
    let (mut needed, mut kept) = (SecondaryMap::new(), Vec::new());
    (0..ROUNDS).find(|_| {
        let before = std::mem::replace(&mut kept, deciding(model, &needed));
        needed = slice::feeding(model, kept.iter().filter_map(|&seg| model.selector(seg)));
        kept.len() == before.len()
    })?;
    kept.sort_unstable();
    let selectors = model.segs.keys().filter(|&seg| model.selector(seg).is_some());
    let dropped: Vec<Seg> = selectors.filter(|seg| kept.binary_search(seg).is_err()).collect();
    if dropped.is_empty() {
        return None;
    }
    let mut model = model.clone();
    dropped.into_iter().for_each(|seg| model.segs[seg].end = End::Branch(Choice::Any));
    slice::retain(&mut model, &needed);
    Some(model)
}

/// The segments whose selector decides which event is next, if the definitions of `needed` predicates are events.
fn deciding(model: &Model, needed: &SecondaryMap<Pred, bool>) -> Vec<Seg> {
    let defines = |defs| model.defs[span(defs)].iter().any(|def| needed[def.dst]);
    let is_event = |seg: Seg| {
        let data = &model.segs[seg];
        data.resume.is_some() || !matches!(data.end, End::Branch(_)) || defines(&data.defs)
    };
    let branches = |seg: Seg| {
        if matches!(model.segs[seg].end, End::Branch(_)) { span(&model.segs[seg].links) } else { 0..0 }
    };
    // Events are numbered as the segments, and then the links.
    let event_on = |link: usize| match &model.links[link] {
        data if defines(&data.defs) => Some(model.segs.len() + link),
        data => is_event(data.to).then_some(data.to.index()),
    };
    let events: Vec<Option<usize>> = (0..model.links.len()).map(event_on).collect();
    let quiet = |seg| branches(seg).filter(|&link| events[link].is_none()).map(|link| model.links[link].to);
    let succs: Lists<Seg> = model.segs.keys().map(quiet).collect();

    // The next event from each segment. A choice among several is an event of its own.
    let (mut next, mut deciding) = (vec![None; succs.len()], Vec::new());
    for members in sccs(&succs).iter() {
        let links = members.iter().flat_map(|&seg| branches(seg));
        let mut ahead = links.filter_map(|link| events[link].or(next[model.links[link].to.index()]));
        let selectors = members.iter().copied().filter(|&seg| model.selector(seg).is_some());
        // A selector on a cycle can also decide that no event is next.
        let is_cycle = members.len() > 1 || succs[members[0].index()].contains(&members[0]);
        let may_spin = is_cycle && selectors.clone().next().is_some();
        let only = ahead.next().filter(|&first| !may_spin && ahead.all(|other| other == first));
        if only.is_none() {
            deciding.extend(selectors);
        }
        members.iter().for_each(|seg| next[seg.index()] = only.or(Some(members[0].index())));
    }
    deciding
}
