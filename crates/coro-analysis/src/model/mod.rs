//! The coroutines as the analysis sees them: segments, the links between them, and the definitions of the
//! predicates that steer branches.
//!
//! A *predicate* is a `bool` or a small integer: an SSA value, a private field of a slot, or a parameter or
//! result on its way between a call and its callee.

mod domain;
mod domains;
mod lower;
mod partition;
mod places;
mod ranges;
mod slice;
mod tested;
mod words;

use std::ops::Range;

use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, PrimaryMap};
use xir_core::{BinOp, CastOp, CmpOp, Func, Module, Scalar, Token, UnOp};

pub(crate) use domain::NARROW;
pub(crate) use domains::Domains;
pub(crate) use ranges::{Bounds, is_signed};
pub(crate) use slice::Test;
pub(crate) use words::{Bitwise, Rails};

use crate::Segment;

xir_core::id! {
    /// A predicate.
    pub(crate) Pred, "p"
}

xir_core::id! {
    /// A segment. Callers come before their callees, and a function's blocks in reverse postorder.
    pub(crate) Seg, "s"
}

xir_core::id! {
    /// The root, which is first, or a `coro` that it can call.
    pub(crate) Coro, "c"
}

/// An operand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Src {
    /// An integer or float of which nothing is known.
    #[default]
    Unknown,
    Literal(u64),
    Pred(Pred),
}

impl Src {
    pub(crate) fn pred(self) -> Option<Pred> {
        if let Self::Pred(pred) = self { Some(pred) } else { None }
    }
}

/// A pure operator at the type of its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Unary(UnOp, Scalar),
    Binary(BinOp, Scalar),
    Compare(CmpOp, Scalar),
    Cast(CastOp, Scalar, Scalar),
}

impl Operator {
    /// Its result, unless it traps. An operator with one operand ignores `b`.
    pub(crate) fn eval(self, a: u64, b: u64) -> Option<u64> {
        match self {
            Self::Unary(op, ty) => Some(op.eval(ty, a)),
            Self::Binary(op, ty) => op.eval(ty, a, b).ok(),
            Self::Compare(op, ty) => Some(op.eval(ty, a, b).into()),
            Self::Cast(op, from, to) => Some(op.eval(from, to, a)),
        }
    }
}

/// How a predicate gets its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    /// [`Src::Unknown`] forgets it.
    Copy(Src),
    Select([Src; 3]),
    Apply(Operator, [Src; 2]),
    /// Nothing reads this value. What was passed gives up its place for the next call.
    Release,
}

impl Rule {
    pub(crate) const FORGET: Self = Self::Copy(Src::Unknown);

    /// The operands of which it takes one unchanged.
    fn copied(&self) -> &[Src] {
        match self {
            Self::Copy(src) => std::slice::from_ref(src),
            Self::Select([_, arms @ ..]) => arms,
            Self::Apply(..) | Self::Release => &[],
        }
    }

    /// The predicates that it reads.
    pub(crate) fn uses(&self) -> impl Iterator<Item = Pred> + Clone {
        let operands: &[Src] = match self {
            Self::Copy(src) => std::slice::from_ref(src),
            Self::Select(operands) => operands,
            Self::Apply(_, operands) => operands,
            Self::Release => &[],
        };
        operands.iter().filter_map(|src| src.pred())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Def {
    pub(crate) dst: Pred,
    pub(crate) rule: Rule,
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
    pub(crate) func: Func,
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

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) coros: PrimaryMap<Coro, CoroData>,
    pub(crate) segs: PrimaryMap<Seg, SegData>,
    pub(crate) links: Vec<Link>,
    /// Those of each segment, then those of its links.
    pub(crate) defs: Vec<Def>,
    pub(crate) preds: PrimaryMap<Pred, PredData>,
    pub(crate) domains: Domains,
}

impl Model {
    /// What `root` can run, with the predicates that can decide a branch. A plain `fn` has one scope and no
    /// transitions, so there only literals decide.
    pub(crate) fn new(module: &Module, root: Func) -> Self {
        Self::build(module, root, true)
    }

    /// Whether it tracks any ranges or words.
    pub(crate) fn is_refined(&self) -> bool {
        self.defs.iter().any(|def| self.domains[def.dst].is_refined())
    }

    /// The same segments and links, without ranges and words.
    pub(crate) fn coarser(&self, module: &Module) -> Self {
        Self::build(module, self.coros[Coro::new(0)].func, false)
    }

    fn build(module: &Module, root: Func, refine: bool) -> Self {
        let suspends = module.funcs[root].kind == xir_core::FuncKind::Coro;
        let mut model = lower::lower(module, root, suspends);
        model.domains = Domains::of(&model, module, refine);
        slice::slice(&mut model, module);
        model
    }

    /// What `root` can run if every branch can go every way.
    pub(crate) fn path_insensitive(module: &Module, root: Func) -> Self {
        let mut model = lower::lower(module, root, false);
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
