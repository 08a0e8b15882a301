//! Gives predicates their Boolean variables, by linear scan, as values are given registers.
//!
//! A dead predicate's variables are used again. Where too many are live at once, some predicates get none and
//! so stay unknown: that is all there is to widening.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::liveness::Liveness;
use crate::model::{Model, NARROW, Pred, Rule, Src};

/// How many variables carry parameters and results between a call and its callee.
const PASSED: u32 = 8;

pub(crate) struct Variables {
    /// The variables of each predicate, most significant first.
    bits: Lists<u32>,
    /// The variables below this carry what is passed.
    pub(crate) passed: u32,
    pub(crate) count: u32,
    /// Some predicate was given up to keep within the limit.
    pub(crate) spilled: bool,
}

/// A predicate with its live interval.
#[derive(Clone, Copy)]
struct Interval {
    start: u32,
    end: u32,
    width: u32,
    pred: Pred,
}

/// Variables that intervals of one width take in turn.
struct Register {
    width: u32,
    longest: Interval,
}

impl Variables {
    /// Variables for as many predicates as keep within `limit` live ones.
    pub(crate) fn assign(model: &Model, liveness: &Liveness, limit: u32) -> Self {
        let mut pairs = Vec::new();
        let mut passed = 0;
        for coro in model.coros.values() {
            let mut next = 0;
            // Ranges and words are wide, and must not take the place of a plain flag.
            let all = coro.inputs.iter().chain(&coro.outputs).flatten();
            let refined = |pred: &&Pred| model.domains[**pred].is_refined();
            for &pred in all.clone().filter(|pred| !refined(pred)).chain(all.filter(refined)) {
                let end = next + model.domains[pred].width();
                if end <= PASSED.min(limit / 2) {
                    pairs.extend((next..end).map(|variable| (pred.index(), variable)));
                    next = end;
                }
            }
            passed = passed.max(next);
        }

        let interval = |(pred, hull): (Pred, &Option<(u32, u32)>)| {
            hull.map(|(start, end)| Interval { start, end, width: model.domains[pred].width(), pred })
        };
        let mut intervals: Vec<Interval> = liveness.hulls.iter().filter_map(interval).collect();
        intervals.sort_by_key(|interval| interval.start);
        let wanted = intervals.len();
        evict(model, &mut intervals, limit - passed);
        let (registers, homes) = share(&intervals);
        let bits = order(model, &registers, passed);
        for (interval, home) in intervals.iter().zip(homes) {
            pairs.extend(bits[home].iter().map(|&variable| (interval.pred.index(), variable)));
        }
        let count = passed + bits.items().len() as u32;
        let bits = Lists::from_pairs(model.preds.len(), pairs.into_iter());
        Self { bits, passed, count, spilled: intervals.len() < wanted }
    }

    /// The variables of `pred`, most significant first. None if it has one code or is not tracked.
    pub(crate) fn of(&self, pred: Pred) -> &[u32] {
        &self.bits[pred.index()]
    }
}

/// Removes intervals until at most `limit` variables are live anywhere. Flags, which literals reach, go last,
/// since it is they that rule out arms.
fn evict(model: &Model, intervals: &mut Vec<Interval>, limit: u32) {
    let mut is_flag = SecondaryMap::<Pred, bool>::new();
    for def in &model.defs {
        let literal = matches!(def.rule, Rule::Copy(Src::Literal(_)));
        is_flag[def.dst] |= literal || def.rule.uses().any(|pred| is_flag[pred]);
    }
    // Flags, then the others, by the end of their range.
    let mut active = <[BTreeSet<(u32, Pred, u32)>; 2]>::default();
    let (mut live, mut evicted) = (0, SecondaryMap::<Pred, bool>::new());
    for interval in intervals.iter() {
        for set in &mut active {
            while let Some(&(_, _, width)) = set.first().filter(|&&(end, ..)| end < interval.start) {
                live -= width;
                set.pop_first();
            }
        }
        active[usize::from(!is_flag[interval.pred])].insert((interval.end, interval.pred, interval.width));
        live += interval.width;
        while live > limit
            && let Some((_, pred, width)) = active.iter_mut().rev().find_map(BTreeSet::pop_last)
        {
            live -= width;
            evicted[pred] = true;
        }
    }
    intervals.retain(|interval| !evicted[interval.pred]);
}

/// The registers, and the one of each interval.
fn share(intervals: &[Interval]) -> (Vec<Register>, Vec<usize>) {
    let mut registers: Vec<Register> = Vec::new();
    let mut busy = BinaryHeap::<Reverse<(u32, usize)>>::new();
    let mut free = vec![BinaryHeap::new(); u32::BITS as usize];
    let place = |&interval: &Interval| {
        while let Some(&Reverse((_, home))) = busy.peek().filter(|next| next.0.0 < interval.start) {
            free[registers[home].width as usize].push(Reverse(home));
            busy.pop();
        }
        let home = free[interval.width as usize].pop().map_or(registers.len(), |Reverse(home)| home);
        match registers.get_mut(home) {
            None => registers.push(Register { width: interval.width, longest: interval }),
            Some(Register { longest, .. }) if interval.end - interval.start > longest.end - longest.start => {
                *longest = interval;
            }
            Some(_) => {}
        }
        busy.push(Reverse((interval.end, home)));
        home
    };
    let homes = intervals.iter().map(place).collect();
    (registers, homes)
}

/// Numbers the variables of each register from `first`. A diagram stays small if related variables are close,
/// so a predicate goes next to the one that it was computed from.
fn order(model: &Model, registers: &[Register], first: u32) -> Lists<u32> {
    let mut group = SecondaryMap::<Pred, Option<usize>>::new();
    for (at, def) in model.defs.iter().enumerate() {
        let local = || def.rule.uses().filter(|&pred| !model.preds[pred].passed);
        let Some(known) = local().map(|pred| group[pred]).max() else { continue };
        let known = known.or(group[def.dst]).unwrap_or(at);
        for pred in local().chain([def.dst]) {
            group[pred].get_or_insert(known);
        }
    }
    let mut bits: Vec<(usize, u32)> =
        registers.iter().enumerate().flat_map(|(home, r)| (0..r.width).map(move |bit| (home, bit))).collect();
    bits.sort_by_key(|&(home, bit)| {
        let Register { width, longest } = registers[home];
        let wide = (width > NARROW).then_some((width, bit));
        (Reverse(wide.is_some()), wide, group[longest.pred].unwrap_or(longest.start as usize), longest.start)
    });
    Lists::from_pairs(registers.len(), bits.iter().map(|&(home, _)| home).zip(first..))
}
