//! The arms of each owner, found without walking any tail more often than it can turn out differently.
//!
//! Two things keep many owners cheap. From a *settled* point no valuation has a say before the step ends, so
//! one node serves everyone. And an owner stops where its frontier is one that an earlier owner had.

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, EntitySet};

use super::transfer::Transfer;
use super::whole::Whole;
use super::worklist::Worklist;
use crate::model::{End, Model, Seg};
use crate::sets::{Result, Sets, Stop};
use crate::{Arm, Exit, Node, Owner, Segment, Target};

/// The largest frontier that is remembered.
const FRONTIER: usize = 8;
/// Frontiers are remembered at joins, and this often between them.
const STRIDE: u32 = 16;
/// The first owners pay for tails that later ones share. But once so many more owners have cost more than their share
/// of the remaining visits than have cost less, and one part in [`TRIAL_SHARE`] of the visits is spent, the owners are
/// taken to share too little, and the attempt ends without spending the rest.
const TREND: u32 = 8;
const TRIAL_SHARE: usize = 8;

/// A node takes memory for good, so it counts as several steps.
const STEPS_PER_DRAFT_NODE: usize = 8;

/// A segment in a function that was waiting when the step began or, numbered after all those, in one that was
/// called since. The root, whose segments come first, is never called.
#[derive(Clone, Copy)]
pub(crate) struct Points {
    segs: u32,
    root_segs: u32,
}

impl Points {
    fn of(model: &Model) -> Self {
        let segs = model.segs.len() as u32;
        Self { segs, root_segs: model.coros.values().nth(1).map_or(segs, |coro| coro.entry.as_u32()) }
    }

    pub(crate) fn count(self) -> usize {
        (2 * self.segs - self.root_segs) as usize
    }

    fn point(self, seg: Seg, called: bool) -> u32 {
        seg.as_u32() + if called { self.segs - self.root_segs } else { 0 }
    }

    pub(crate) fn parts(self, point: u32) -> (Seg, bool) {
        let called = point >= self.segs;
        (Seg::from_u32(point - if called { self.segs - self.root_segs } else { 0 }), called)
    }

    /// What a node at `point` is, but for its arms.
    pub(crate) fn describe(self, model: &Model, point: u32) -> (Segment, bool, Exit) {
        let (seg, called) = self.parts(point);
        let exit = match model.segs[seg].end {
            End::Branch(_) => Exit::Branch,
            End::Suspend(token) => Exit::Suspend(token),
            End::Call(_) => Exit::Call,
            End::Ret if called => Exit::Return,
            End::Ret if point < self.root_segs => Exit::Finish,
            End::Ret => Exit::Unwind,
            End::Trap => Exit::Trap,
        };
        (model.segs[seg].segment, called, exit)
    }

    /// Arm `index` of `point`, leading to the node that has the number of its target's point.
    fn arm(self, model: &Model, point: u32, index: u32) -> Arm {
        let (seg, called) = self.parts(point);
        let data = &model.segs[seg];
        let (to, called) = match data.end {
            End::Call(callee) if index == 0 => (model.coros[callee].entry, true),
            End::Call(_) => (Seg::new(seg.index() + 1), called),
            End::Ret => (Seg::new(model.coros[data.coro].sites[index as usize].index() + 1), false),
            _ => (model.links(seg)[index as usize].to, called),
        };
        let to = model.segs[to]
            .resume
            .map_or(Target::Node(Node::from_u32(self.point(to, called))), Target::Resume);
        Arm { index, to }
    }
}

/// The scopes before equal nodes are merged. The first nodes are the points, with the arms that any owner can
/// take; some nodes are in no scope.
pub(crate) struct Draft {
    pub(crate) points: Points,
    pub(crate) point_of: Vec<u32>,
    pub(crate) arms: Lists<Arm>,
    pub(crate) starts: Vec<(Owner, Node)>,
    /// The calls that never reach a token.
    pub(crate) immediate: EntitySet<Seg>,
}

/// The owners together may visit points `visits` times.
pub(super) fn scopes<S: Sets>(transfer: &Transfer<S>, whole: &Whole<S>, visits: usize) -> Result<Draft> {
    let (model, points) = (transfer.model, Points::of(transfer.model));
    let point_of: Vec<u32> = (0..points.count() as u32).collect();
    let arms = point_of.iter().map(|&point| possible_arms(model, whole, points, point)).collect();
    let immediate = super::waits::immediate_calls(transfer, whole)?;
    let mut draft = Draft { points, point_of, arms, starts: Vec::new(), immediate };
    let mut walker = Walker::new(transfer, whole, &draft, visits);
    let resumes =
        whole.resumes.iter().filter_map(|(seg, set)| Some((model.segs[*seg].resume?, seg.as_u32(), set)));
    let all = transfer.sets.constant(true);
    let owners =
        [(Owner::Entry, 0, &all)].into_iter().chain(resumes.map(|(t, p, s)| (Owner::Token(t), p, s)));
    let mut overdrawn = 0u32;
    for ((owner, point, set), to_come) in owners.zip((0..=whole.resumes.len()).rev()) {
        let Some(walker) = &mut walker else {
            draft.starts.push((owner, Node::from_u32(point)));
            continue;
        };
        let before = walker.visits;
        let start = walker.scope(&mut draft, point, set.clone())?;
        draft.starts.push((owner, start));
        let is_affordable = (before - walker.visits) * to_come <= walker.visits;
        overdrawn = if is_affordable { overdrawn.saturating_sub(1) } else { overdrawn + 1 };
        if overdrawn >= TREND && visits - walker.visits > visits / TRIAL_SHARE {
            return Err(Stop::OutOfFuel);
        }
    }
    draft.starts.sort_unstable();
    Ok(draft)
}

/// The arms of `point` that some owner might take.
fn possible_arms<S: Sets>(
    model: &Model,
    whole: &Whole<S>,
    points: Points,
    point: u32,
) -> impl Iterator<Item = Arm> {
    let (seg, called) = points.parts(point);
    let data = &model.segs[seg];
    let sites = &model.coros[data.coro].sites;
    let count = match data.end {
        End::Branch(_) => data.links.len(),
        End::Call(callee) => 1 + usize::from(whole.within_step[callee].is_some()),
        End::Ret if !called => sites.len(),
        _ => 0,
    };
    let possible = move |&index: &u32| match data.end {
        End::Branch(_) => whole.taken[(data.links.start + index) as usize],
        End::Ret => whole.at_call[sites[index as usize]].is_some(),
        _ => true,
    };
    (0..count as u32).filter(possible).map(move |index| points.arm(model, point, index))
}

type Frontier<T> = SmallVec<[T; 1]>;

/// A point, and the valuations that reach it.
type Arrival<S> = (u32, <S as Sets>::Set);

/// Follows owners through the points that are not settled.
struct Walker<'a, S: Sets> {
    transfer: &'a Transfer<'a, S>,
    whole: &'a Whole<S>,
    points: Points,
    /// For each point that is not settled, its component. Arms lead to the same component or a later one.
    component: Vec<Option<u32>>,
    is_join: Vec<bool>,
    work: Worklist<'a, S>,
    /// The node of each point in the latest scope. A settled point's is itself.
    node: Vec<Node>,
    known: HashMap<Frontier<Arrival<S>>, Frontier<Node>>,
    visits: usize,
}

impl<'a, S: Sets> Walker<'a, S> {
    /// `None` if every point is settled.
    fn new(transfer: &'a Transfer<'a, S>, whole: &'a Whole<S>, draft: &Draft, visits: usize) -> Option<Self> {
        let (points, count) = (draft.points, draft.points.count());
        let in_doubt =
            |point: usize| draft.arms[point].len() > 1 && transfer.decides(points.parts(point as u32).0);
        (0..count).find(|&point| in_doubt(point))?;
        // Searching later points first ranks them last, so short arms leave the frontier soon.
        let later_first = |arms: &[Arm]| {
            let mut succs: SmallVec<[Node; 4]> = arms.iter().filter_map(|arm| arm.node()).collect();
            succs.sort_unstable_by(|a, b| b.cmp(a));
            succs
        };
        let succs: Lists<Node> = draft.arms.iter().map(later_first).collect();
        let (mut component, components) = (vec![None; count], sccs(&succs));
        for (members, rank) in components.iter().zip((0..components.len() as u32).rev()) {
            let leads_to_doubt =
                |point: &Node| succs[point.index()].iter().any(|to| component[to.index()].is_some());
            if members.iter().any(|point| in_doubt(point.index()) || leads_to_doubt(point)) {
                members.iter().for_each(|point| component[point.index()] = Some(rank));
            }
        }
        let (mut entered, mut is_join) = (vec![false; count], vec![false; count]);
        succs
            .items()
            .iter()
            .for_each(|to| is_join[to.index()] = std::mem::replace(&mut entered[to.index()], true));
        let (work, node) = (Worklist::new(transfer.sets, count), (0..count).map(Node::new).collect());
        Some(Self { transfer, whole, points, component, is_join, work, node, known: HashMap::new(), visits })
    }

    /// Adds to `draft` the scope that starts at `start` with `set`, and gives its first node.
    fn scope(&mut self, draft: &mut Draft, start: u32, set: S::Set) -> Result<Node> {
        let (mut taken, mut frontiers, mut met) = (Vec::new(), Vec::new(), Frontier::new());
        self.join(start, set);
        loop {
            if let Some(frontier) = self.frontier()? {
                if let Some(nodes) = self.known.get(&frontier) {
                    met = frontier.iter().map(|(point, _)| *point).zip(nodes.iter().copied()).collect();
                    break;
                }
                frontiers.push(frontier);
            }
            let Some((point, set)) = self.work.pop()? else { break };
            if !self.transfer.sets.is_empty(&set) {
                self.visits = self.visits.checked_sub(1).ok_or(Stop::OutOfFuel)?;
                self.visit(point, set, &mut taken)?;
            }
        }

        let mut visited = self.work.reset();
        visited.retain(|point| met.iter().all(|(other, _)| other != point));
        self.transfer.sets.spend(STEPS_PER_DRAFT_NODE * visited.len())?;
        visited.sort_unstable();
        taken.sort_unstable();
        taken.dedup();
        let fresh = visited.iter().copied().zip((draft.point_of.len()..).map(Node::new));
        fresh.chain(met).for_each(|(point, node)| self.node[point as usize] = node);
        let mut taken = taken.into_iter().peekable();
        for &point in &visited {
            let indices = std::iter::from_fn(|| taken.next_if(|&(from, _)| from == point));
            draft.point_of.push(point);
            draft.arms.push(indices.map(|(_, index)| {
                let arm = self.points.arm(self.transfer.model, point, index);
                Arm { to: arm.node().map_or(arm.to, |to| Target::Node(self.node[to.index()])), ..arm }
            }));
        }
        for frontier in frontiers {
            let nodes = frontier.iter().map(|&(point, _)| self.node[point as usize]).collect();
            self.known.insert(frontier, nodes);
        }
        Ok(self.node[start as usize])
    }

    /// The points that wait and their valuations, where that is worth remembering.
    fn frontier(&mut self) -> Result<Option<Frontier<Arrival<S>>>> {
        let is_due =
            self.work.next_afresh().is_some_and(|next| self.is_join[next as usize] || next % STRIDE == 0);
        if !is_due || self.work.frontier().len() > FRONTIER {
            return Ok(None);
        }
        let mut points: SmallVec<[u32; FRONTIER]> = self.work.frontier().collect();
        points.sort_unstable();
        points
            .into_iter()
            .map(|point| Ok((point, self.work.pending(point)?)))
            .collect::<Result<_>>()
            .map(Some)
    }

    fn join(&mut self, point: u32, set: S::Set) {
        if let Some(component) = self.component[point as usize] {
            self.work.join(component, point, set);
        }
    }

    /// Passes `set` through `point`, and notes in `taken` the arms that it takes.
    fn visit(&mut self, point: u32, set: S::Set, taken: &mut Vec<(u32, u32)>) -> Result<()> {
        let (transfer, whole, model) = (self.transfer, self.whole, self.transfer.model);
        let (seg, called) = self.points.parts(point);
        let (data, set) = (&model.segs[seg], transfer.body(seg, set)?);
        let mut take = |index, set: S::Set| {
            if !transfer.sets.is_empty(&set) {
                taken.push((point, index));
                self.points
                    .arm(model, point, index)
                    .node()
                    .into_iter()
                    .for_each(|to| self.join(to.as_u32(), set.clone()));
            }
        };
        match data.end {
            End::Branch(_) => transfer.follow(seg, set, take)?,
            End::Call(callee) => {
                take(0, transfer.enter(&set)?);
                if let Some(at_ret) = &whole.within_step[callee] {
                    take(1, transfer.leave(callee, &set, at_ret)?);
                }
            }
            End::Ret if !called => {
                for (&site, index) in model.coros[data.coro].sites.iter().zip(0..) {
                    if let Some(at_call) = &whole.at_call[site] {
                        take(index, transfer.leave(data.coro, at_call, &set)?);
                    }
                }
            }
            End::Ret | End::Suspend(_) | End::Trap => {}
        }
        Ok(())
    }
}
