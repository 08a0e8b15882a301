//! Projects the certificate onto the blocks of a prepared coro: the facts of each block, and the certified paths.
//!
//! The paths have a vertex for each node of the certificate, so owners that choose different arms stay apart. They
//! also have one for each block that a pass added on the way, and one after each call, where its returns join.

use coro_analysis::{Exit, Node, Owner, Target};
use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};
use xir_analysis::Set;
use xir_analysis::liveness::{Body, Flow, Link, Vertex, VertexData};
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Func, Term, Token};

use crate::draft::{Draft, Program};
use crate::facts::{BlockFacts, CoroId, Point, PointId};
use crate::owners::Owners;
use crate::segments::Seg;

/// What the projections of all coros share.
pub(crate) struct Projector<'a> {
    pub(crate) program: &'a Program<'a>,
    pub(crate) owners: &'a Owners<'a>,
    pub(crate) admitted: SecondaryMap<Seg, Option<Set>>,
    pub(crate) ids: SecondaryMap<Func, Option<CoroId>>,
    /// For each segment, its block in its draft.
    pub(crate) blocks: SecondaryMap<Seg, u32>,
}

/// The certificate on one coro.
#[derive(Debug, Default)]
pub(crate) struct Projection {
    pub(crate) blocks: SecondaryMap<Block, BlockFacts>,
    pub(crate) points: PrimaryMap<PointId, Point>,
    pub(crate) paths: Flow,
}

impl Projector<'_> {
    pub(crate) fn project(&self, draft: &Draft, body: Body<'_>) -> Projection {
        let (segments, func) = (self.program.segments, &draft.func);
        let (out, first, joins) = Default::default();
        let mut builder = Builder { projector: self, draft, body, out, first, joins };
        builder.out.blocks = SecondaryMap::with_capacity(func.blocks.len());
        builder.out.paths.reserve(func.blocks.len() + func.blocks.len() / 4);
        for (block, data) in func.blocks.iter() {
            let (arms, callee) = ((0..data.term.edges().len() as u32).collect(), draft.site(block));
            let mut facts =
                BlockFacts { arms, callee: callee.and_then(|it| self.ids[it.callee]), ..Default::default() };
            builder.first.push(builder.out.paths.next_key());
            if let Some(seg) = draft.origins[block].seg {
                let is_mixed = self.add_facts(seg, &mut facts);
                for &node in segments.nodes(seg) {
                    let decides = segments.exit(seg) == Exit::Branch
                        && (is_mixed || segments.graph.arms(node).len() > 1);
                    builder.out.paths.push(VertexData {
                        block: Some(block),
                        decides,
                        ..VertexData::default()
                    });
                }
            }
            builder.out.blocks[block] = facts;
        }
        let mut site_number = 0;
        for (block, seg) in draft.origins.iter().filter_map(|(block, origin)| Some((block, origin.seg?))) {
            segments.nodes(seg).iter().for_each(|&node| builder.link(block, node));
            if draft.origins[block].is_point {
                let point = Point { block, next: builder.join(seg), site_number };
                builder.out.blocks[block].point = Some(builder.out.points.push(point));
                site_number += u32::from(draft.origins[block].calls_coro);
            }
        }
        builder.out
    }

    /// Says whether some owner needs the condition although each of its nodes has one arm.
    fn add_facts(&self, seg: Seg, facts: &mut BlockFacts) -> bool {
        let (segments, segment) = (self.program.segments, self.program.segments.all[seg]);
        facts.segment = Some(segment);
        facts.owner = self.program.source.funcs[segment.func].blocks[segment.block]
            .resume
            .filter(|_| segment.start == 0);
        facts.admits = self.admitted[seg].clone();
        if segments.exit(seg) == Exit::Branch {
            facts.arms = segments.arms(segments.nodes(seg).iter().copied());
        }
        let (versions, is_mixed) = self.owners.versions(seg);
        for (version, at) in versions.iter().zip(0..).take(versions.len().saturating_sub(1)) {
            facts.version_index.extend(version.owners.iter().map(|owner| (owner, at)));
        }
        facts.version_index.sort_unstable();
        facts.versions = versions;
        is_mixed
    }
}

struct Builder<'a> {
    projector: &'a Projector<'a>,
    draft: &'a Draft,
    body: Body<'a>,
    out: Projection,
    /// For each block, the vertex of its first node.
    first: Vec<Vertex>,
    joins: HashMap<Seg, Vertex>,
}

impl Builder<'_> {
    fn block(&self, seg: Seg) -> Block {
        Block::from_u32(self.projector.blocks[seg])
    }

    fn vertex(&self, node: Node) -> Vertex {
        let segments = self.projector.program.segments;
        let seg = segments.of_node(node);
        let position = segments.nodes(seg).partition_point(|&other| other < node);
        Vertex::new(self.first[self.block(seg).index()].index() + position)
    }

    fn start(&self, token: Token) -> Option<Vertex> {
        Some(self.vertex(self.projector.program.segments.certificate.start(Owner::Token(token))?))
    }

    /// The one vertex that follows the suspension or the call that ends `seg`, whoever the owner.
    fn join(&mut self, seg: Seg) -> Vertex {
        if let Some(&join) = self.joins.get(&seg) {
            return join;
        }
        let (segments, body, mut join) = (self.projector.program.segments, self.body, VertexData::default());
        if let term @ Term::Suspend(suspend) = &self.draft.func.blocks[self.block(seg)].term {
            // The host may read the operands, and the slots that they point to, for as long as the instance waits.
            term.each_operand(|value| {
                body.add_needs(value, &mut join.needs);
                join.needs.extend(
                    body.items.local(value).into_iter().flat_map(|it| body.items.locals[it].items.clone()),
                );
            });
            join.block = Some(suspend.resume.to);
            join.links.extend(self.start(suspend.token).map(|to| Link { to, arm: Some(0) }));
        } else if let Some(after) = segments.after(seg) {
            join.links
                .extend(segments.nodes(after).iter().map(|&node| Link { to: self.vertex(node), arm: None }));
        }
        let join = self.out.paths.push(join);
        self.joins.insert(seg, join);
        join
    }

    fn link(&mut self, block: Block, node: Node) {
        let (program, from) = (self.projector.program, self.vertex(node));
        let (graph, seg) = (program.segments.graph, program.segments.of_node(node));
        let edges = self.draft.func.blocks[block].term.edges();
        let is_inlined = |callee: Func| program.inlined_at[callee].is_some();
        let targets: SmallVec<[_; 2]> = match (graph.exit(node), program.inlined_at[graph.segment(node).func])
        {
            _ if edges.is_empty() => return,
            (Exit::Suspend(_), _) => smallvec![(0, self.join(seg))],
            (Exit::Call, _) if !program.segments.callee(seg).is_some_and(is_inlined) => {
                smallvec![(0, self.join(seg))]
            }
            (Exit::Return, Some(site)) => smallvec![(0, self.join(site))],
            (exit, _) => {
                let arms = if exit == Exit::Call { &graph.arms(node)[..1] } else { graph.arms(node) };
                let mut targets = SmallVec::new();
                for arm in arms {
                    let index = if exit == Exit::Branch { arm.index } else { 0 };
                    let to = match arm.to {
                        Target::Node(node) => Some(self.vertex(node)),
                        Target::Resume(token) => self.start(token),
                    };
                    if let Some(entered) = to.and_then(|to| self.out.paths[to].block) {
                        self.out.blocks[entered].transferred |= matches!(arm.to, Target::Resume(_));
                    }
                    targets.extend(to.map(|to| (index, to)));
                }
                targets
            }
        };
        for (arm, to) in targets {
            let (mut from, mut arm, mut next) = (from, arm, edges[arm as usize].to);
            while self.draft.origins[next].seg.is_none() && self.out.paths[to].block != Some(next) {
                let [edge] = self.draft.func.blocks[next].term.edges() else { return };
                let between = self.out.paths.push(VertexData { block: Some(next), ..VertexData::default() });
                self.out.paths[from].links.push(Link { to: between, arm: Some(arm) });
                (from, arm, next) = (between, 0, edge.to);
            }
            self.out.paths[from].links.push(Link { to, arm: Some(arm) });
        }
    }
}
