//! The result of preparing: verified code, with what the certificate says of it.

use std::ops::Deref;

use coro_analysis::Segment;
use rayon::prelude::*;
use xir_analysis::items::Items;
use xir_analysis::liveness::{Body, Flow};
use xir_analysis::memory::Summaries;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Call, Func, Op, Suspend, Term, Value, Verified, VerifyErrors};

use crate::draft::{Draft, Program};
use crate::facts::{BlockFacts, BoundaryCall, CoroId, Point, PointId};
use crate::numbers::Numbers;
use crate::owners::Owners;
use crate::paths::{Projection, Projector};
use crate::sources::{Source, Sources};

/// The executable coros of one root, ready for layout and splitting.
///
/// In each of them:
///
/// - a call of a `coro` is the last instruction of its block, and the block after it has no other predecessor;
/// - a `resume` block has its `suspend` as its only predecessor, and jumps to where transfers enter;
/// - there is no `boundary` Extension, and a writable binding is a scalar slot that nothing else uses;
/// - the `alloca`s start the entry block, and their own zeros are never read;
/// - a `gep` that checks its index at run time first checks a `copy` made in the same block.
#[derive(Debug)]
pub struct Prepared {
    module: Verified,
    coros: PrimaryMap<CoroId, (Func, Items, Projection)>,
    summaries: Summaries,
    numbers: Numbers,
    boundaries: Vec<BoundaryCall>,
    prefix: String,
    inlined_at: SecondaryMap<Func, Option<Segment>>,
    sources: PrimaryMap<CoroId, Sources>,
}

impl Prepared {
    pub(crate) fn new(program: Program<'_>) -> Result<Self, VerifyErrors> {
        let (segments, numbers) = (program.segments, Numbers::new(program.segments.certificate));
        let owners = Owners::new(segments, &numbers, program.drafts.len() > 1);
        let (mut blocks, mut is_ready) = (SecondaryMap::new(), SecondaryMap::new());
        for (block, origin) in program.drafts.iter().flat_map(|draft| draft.origins.iter()) {
            let Some(seg) = origin.seg else { continue };
            blocks[seg] = block.as_u32();
            is_ready[seg] =
                !origin.calls_coro && segments.callee(seg).is_some_and(|it| program.inlined_at[it].is_none());
        }
        let ids =
            program.drafts.iter().enumerate().map(|(at, draft)| (draft.id, Some(CoroId::new(at)))).collect();
        let admitted = owners.admitted(|seg| is_ready[seg]);
        let projector = Projector { program: &program, owners: &owners, admitted, ids, blocks };
        let project = |draft: &Draft| {
            let (func, summaries, shapes) = (&draft.func, &program.summaries, &program.module.shapes);
            let items = Items::new(func, summaries, shapes, draft.dead_mark);
            let projection = projector.project(draft, Body { func, items: &items, summaries, shapes });
            (draft.id, items, projection)
        };
        let coros = program.drafts.par_iter().map(project).collect::<Vec<_>>().into();

        let site = |seg| segments.all[seg];
        let inlined_at = program.inlined_at.iter().map(|(func, seg)| (func, seg.map(site))).collect();
        let Program { mut module, drafts, summaries, boundaries, prefix, .. } = program;
        let mut sources = PrimaryMap::new();
        for draft in drafts {
            module.funcs[draft.id] = draft.func;
            sources.push(draft.sources);
        }
        Ok(Self {
            module: module.verify()?,
            coros,
            summaries,
            numbers,
            boundaries,
            prefix,
            inlined_at,
            sources,
        })
    }

    /// The prepared module. Its functions have the ids of the source's, followed by those that the passes added.
    /// A plain function of the source, and a `coro` that is inlined or never runs, is only declared, as an extern.
    pub fn module(&self) -> &Verified {
        &self.module
    }

    /// The coros, callers first. There are none if the root is a plain function.
    pub fn coros(&self) -> impl DoubleEndedIterator<Item = Coro<'_>> + ExactSizeIterator {
        self.coros.keys().map(|id| self.coro(id))
    }

    /// The coro `id`.
    pub fn coro(&self, id: CoroId) -> Coro<'_> {
        let (func, items, Projection { blocks, points, paths }) = &self.coros[id];
        let (summaries, shapes) = (&self.summaries, &self.module.shapes);
        let body = Body { func: &self.module.funcs[*func], items, summaries, shapes };
        Coro { id, func_id: *func, body, blocks, points, paths }
    }

    /// What the functions that coros call do to the memory that they are passed.
    pub fn summaries(&self) -> &Summaries {
        &self.summaries
    }

    /// The owners' numbers.
    pub fn numbers(&self) -> &Numbers {
        &self.numbers
    }

    /// The `boundary` Extensions.
    pub fn boundaries(&self) -> &[BoundaryCall] {
        &self.boundaries
    }

    /// A prefix for generated names, with which no name of the source starts.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The value of the source that `value` of the coro `id` stands for, unless it is a temporary.
    pub fn source(&self, id: CoroId, value: Value) -> Option<Source> {
        self.sources[id].0[value]
    }

    /// The segment that ends in the one call of the source's `func`, if that was inlined.
    pub fn inlined_at(&self, func: Func) -> Option<Segment> {
        self.inlined_at[func]
    }

    /// The points that are `suspend`s, in the order of their tokens' numbers.
    pub fn suspensions(&self) -> Vec<(Coro<'_>, PointId, &Suspend)> {
        let of = |coro: Coro<'_>| coro.points.keys().map(move |point| (coro.id, point)).collect::<Vec<_>>();
        let with_suspend = |(id, point)| Some((self.coro(id), point, self.coro(id).suspend(point)?));
        let mut all: Vec<_> = self.coros().flat_map(of).filter_map(with_suspend).collect();
        all.sort_unstable_by_key(|(.., suspend)| self.numbers.token(suspend.token));
        all
    }
}

/// One prepared coro. It dereferences to its [`Body`].
#[derive(Clone, Copy, Debug)]
pub struct Coro<'a> {
    /// Its id.
    pub id: CoroId,
    /// Its function in the prepared module.
    pub func_id: Func,
    /// Its code and its items.
    pub body: Body<'a>,
    /// What is known of each block.
    pub blocks: &'a SecondaryMap<Block, BlockFacts>,
    /// Its suspension points.
    pub points: &'a PrimaryMap<PointId, Point>,
    /// The paths that the certificate allows.
    pub paths: &'a Flow,
}

impl<'a> Deref for Coro<'a> {
    type Target = Body<'a>;

    fn deref(&self) -> &Body<'a> {
        &self.body
    }
}

impl<'a> Coro<'a> {
    /// The last instruction of `block`, if it calls a `coro`.
    pub fn call_op(self, block: Block) -> Option<&'a Op> {
        self.blocks[block].callee.and(self.body.func.blocks[block].insts.last()).map(|inst| &inst.op)
    }

    /// The call of a `coro` that ends `block`, with its callee.
    pub fn site(self, block: Block) -> Option<(CoroId, &'a Call)> {
        if let Op::Call(call) = self.call_op(block)? {
            Some((self.blocks[block].callee?, call))
        } else {
            None
        }
    }

    /// The points that are calls, each with its callee.
    pub fn sites(self) -> impl Iterator<Item = (PointId, CoroId, &'a Call)> {
        self.points
            .iter()
            .filter_map(move |(id, point)| self.site(point.block).map(|site| (id, site.0, site.1)))
    }

    /// The `suspend` that `point` is, unless it is a call.
    pub fn suspend(self, point: PointId) -> Option<&'a Suspend> {
        let term = &self.body.func.blocks[self.points[point].block].term;
        if let Term::Suspend(suspend) = term { Some(suspend) } else { None }
    }
}
