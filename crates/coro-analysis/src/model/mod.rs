//! The coroutines as the analysis sees them: segments, the links between them, and the definitions of the
//! predicates that steer branches.
//!
//! A *predicate* is a `bool` or a small integer: an SSA value, a private field of a slot, or a parameter or
//! result on its way between a call and its callee.

mod domain;
mod domains;
mod fields;
mod lower;
mod ranges;
mod relevance;
mod results;
mod routines;
mod rule;
mod slice;
mod tested;
mod words;

use std::ops::Range;

use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, PrimaryMap};
use xir_core::{FuncKind, Token};

pub(crate) use domain::NARROW;
pub(crate) use domains::Domains;
pub(crate) use ranges::{Bounds, is_signed};
pub(crate) use routines::Routines;
pub(crate) use rule::{Def, Operator, Rule, Src};
pub(crate) use slice::Test;
pub(crate) use words::{Bitwise, Rails};

use crate::Segment;

xir_core::id! {
    /// A predicate.
    pub(crate) Pred, "p"
}

xir_core::id! {
    /// A segment. Those of each [`Coro`] are consecutive, with its blocks in reverse postorder.
    pub(crate) Seg, "s"
}

xir_core::id! {
    /// The root, which is first, or a `coro` or stub that it can call.
    pub(crate) Coro, "c"
}

/// Which links a branch can take.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    Any,
    Only(u32),
    /// Decided by this predicate.
    By(Pred),
}

/// How a segment ends.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum End {
    /// One link for each arm.
    Branch(Choice),
    /// One link, to the `resume`.
    Suspend(Token),
    /// One link, to the segment after the call.
    Call(Coro),
    Ret,
    Trap,
}

#[derive(Clone, Debug)]
pub(crate) struct SegData {
    pub(crate) segment: Segment,
    pub(crate) coro: Coro,
    /// The token, if it starts with `resume`.
    pub(crate) resume: Option<Token>,
    pub(crate) defs: Range<u32>,
    pub(crate) end: End,
    pub(crate) links: Range<u32>,
}

/// A raw edge, with the definitions that happen on it.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) to: Seg,
    pub(crate) defs: Range<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct CoroData {
    pub(crate) entry: Seg,
    /// The segments that end in a call of it.
    pub(crate) sites: Vec<Seg>,
    /// What a call passes, and a `ret` passes back unchanged so that the results stay related to it.
    pub(crate) inputs: Vec<Option<Pred>>,
    pub(crate) outputs: Vec<Option<Pred>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PredData {
    pub(crate) is_bool: bool,
    /// It is one of [`CoroData::inputs`] or [`CoroData::outputs`].
    pub(crate) passed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Model {
    pub(crate) coros: PrimaryMap<Coro, CoroData>,
    pub(crate) segs: PrimaryMap<Seg, SegData>,
    pub(crate) links: Vec<Link>,
    /// Those of each segment, then those of its links.
    pub(crate) defs: Vec<Def>,
    pub(crate) preds: PrimaryMap<Pred, PredData>,
    pub(crate) domains: Domains,
    /// No `coro` is on a cycle or in a table.
    pub(crate) calls_are_static: bool,
    /// Only the selectors that can change the relation are tracked.
    is_essential: bool,
}

impl Model {
    /// What the root can run, with the predicates that can decide a branch. A plain `fn` has one scope and no
    /// transitions, so there only literals decide.
    pub(crate) fn new(routines: &Routines) -> Self {
        Self::build(routines, true)
    }

    /// Whether it tracks any ranges or words.
    pub(crate) fn is_refined(&self) -> bool {
        self.defs.iter().any(|def| self.domains[def.dst].is_refined())
    }

    /// The same segments and links, without ranges and words.
    pub(crate) fn coarser(&self, routines: &Routines) -> Self {
        let model = Self::build(routines, false);
        self.is_essential.then(|| model.essential()).flatten().unwrap_or(model)
    }

    /// The same segments and links, without the selectors that cannot change the relation. `None` if it has none.
    pub(crate) fn essential(&self) -> Option<Self> {
        let model = if self.is_essential { None } else { relevance::essential(self) };
        model.map(|model| Self { is_essential: true, ..model })
    }

    fn build(routines: &Routines, refine: bool) -> Self {
        let mut model = lower::lower(routines, routines.module.funcs[routines.root()].kind == FuncKind::Coro);
        model.domains = Domains::of(&model, routines.module, refine);
        slice::slice(&mut model, routines.module);
        model
    }

    /// What the root can run if only literals decide branches.
    pub(crate) fn without_predicates(routines: &Routines) -> Self {
        lower::lower(routines, false)
    }

    /// What the root can run if every branch can go every way.
    pub(crate) fn path_insensitive(routines: &Routines) -> Self {
        let mut model = Self::without_predicates(routines);
        for seg in model.segs.values_mut() {
            if let End::Branch(choice) = &mut seg.end {
                *choice = Choice::Any;
            }
        }
        model
    }

    /// The measure that budgets grow with.
    pub(crate) fn size(&self) -> usize {
        self.segs.len() + self.links.len() + self.defs.len()
    }

    pub(crate) fn links(&self, seg: Seg) -> &[Link] {
        &self.links[span(&self.segs[seg].links)]
    }

    /// The predicate that decides the branch of `seg`.
    pub(crate) fn selector(&self, seg: Seg) -> Option<Pred> {
        if let End::Branch(Choice::By(pred)) = self.segs[seg].end { Some(pred) } else { None }
    }

    /// For each segment on a cycle of ends that `pass`, a number that it shares with the others on one with it.
    fn cycles(&self, pass: impl Fn(&End) -> bool) -> Vec<Option<u32>> {
        let onward = |(seg, data): (Seg, &SegData)| {
            let links = if pass(&data.end) { self.links(seg) } else { &[] };
            links.iter().map(|link| link.to)
        };
        let succs: Lists<Seg> = self.segs.iter().map(onward).collect();
        let mut cycles = vec![None; succs.len()];
        for (members, number) in xir_core::cfg::sccs(&succs).iter().zip(0..) {
            let cyclic = members.len() > 1 || succs[members[0].index()].contains(&members[0]);
            members.iter().for_each(|seg| cycles[seg.index()] = cyclic.then_some(number));
        }
        cycles
    }
}

/// `range` as indices.
pub(crate) fn span(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
