//! Graphs over a routine's blocks.

use coro_analysis::{Arm, Exit, Node, Owner, Target};
use smallvec::{SmallVec, smallvec};
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Op, Shapes, Term, Token, Value};

use crate::code::{Code, Seg};
use crate::dataflow;
use crate::effects::{Effect, Effects};
use crate::routine::{PointId, Routine, RoutineId};
use crate::set::Set;

xir_core::id! {
    /// A node of a [`Flow`].
    pub Vertex, "x"
}

/// An edge of a [`Flow`].
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// Where it leads.
    pub to: Vertex,
    /// The edge of the terminator whose arguments it passes.
    pub arm: Option<u32>,
}

/// What a [`Vertex`] runs.
#[derive(Clone, Debug, Default)]
pub struct VertexData {
    /// Its code. Without any, it only joins paths or asks for items.
    pub block: Option<Block>,
    /// Whether a branch there tests its condition.
    pub decides: bool,
    /// The items that it needs at its end, whatever follows.
    pub wants: Set,
    /// The items that it loads at its start if they are needed, so that no path has to bring them.
    pub reloads: Set,
    /// Its ways out.
    pub links: SmallVec<[Link; 2]>,
}

/// Paths through a routine. Several vertices may run one block.
pub type Flow = PrimaryMap<Vertex, VertexData>;

/// The items that are live at the start of each vertex, the parameters of its block among them.
pub type Live = SecondaryMap<Vertex, Set>;

/// A routine with all that it takes to read its instructions.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    /// The routine.
    pub routine: &'a Routine,
    pub(crate) effects: &'a Effects,
    pub(crate) shapes: &'a Shapes,
}

impl Body<'_> {
    #[inline]
    pub(crate) fn each_effect(self, op: &Op, visit: impl FnMut(Value, Effect)) {
        if !self.routine.pieces.is_empty() {
            self.effects.each(op, &self.routine.places, self.shapes, visit);
        }
    }

    /// Visits each atom that `op` touches, with the effect and whether that covers the atom.
    #[inline]
    pub(crate) fn each_atom(self, op: &Op, mut visit: impl FnMut(u32, Effect, bool)) {
        self.each_effect(op, |root, effect| {
            self.routine.touched(root, effect).for_each(|(atom, whole)| visit(atom, effect, whole));
        });
    }
}

pub(crate) fn successors(flow: &Flow) -> Lists<Vertex> {
    flow.values().map(|vertex| vertex.links.iter().map(|link| link.to)).collect()
}

/// Every vertex, before those that it leads to, as far as cycles allow.
pub(crate) struct Order {
    pub(crate) vertices: Vec<Vertex>,
    /// The position of each.
    pub(crate) rank: Vec<usize>,
}

impl Order {
    pub(crate) fn new(flow: &Flow) -> Self {
        let cfg = dataflow::rooted(&successors(flow));
        let vertices: Vec<Vertex> = cfg.rpo()[1..].iter().copied().map(dataflow::unrooted).collect();
        let mut rank = vec![0; flow.len()];
        vertices.iter().enumerate().for_each(|(at, vertex)| rank[vertex.index()] = at);
        Self { vertices, rank }
    }
}

/// The certified paths through routine `id`, and for each point the vertex that follows the wait.
pub(crate) fn certified(
    code: &Code<'_>,
    id: RoutineId,
    routine: &Routine,
) -> (Flow, PrimaryMap<PointId, Vertex>) {
    let segs = || code.routines[id].iter().flat_map(|&func| code.segs(func));
    let mut builder =
        Builder { code, routine, flow: Flow::new(), first: Vec::new(), hubs: SecondaryMap::new() };
    for seg in segs() {
        let block = code.block(seg);
        builder.first.push(builder.flow.next_key());
        for &node in code.nodes(seg) {
            let chooses = code.graph.arms(node).len() > 1 || routine.info[block].mixed;
            let decides = chooses && code.exit(seg) == Exit::Branch;
            builder.flow.push(VertexData { block: Some(block), decides, ..VertexData::default() });
        }
    }
    segs().for_each(|seg| code.nodes(seg).iter().for_each(|&node| builder.link(seg, node)));
    let points = segs().filter(|&seg| routine.info[code.block(seg)].point.is_some());
    let follows = points.map(|seg| builder.hub(seg)).collect();
    (builder.flow, follows)
}

struct Builder<'a> {
    code: &'a Code<'a>,
    routine: &'a Routine,
    flow: Flow,
    /// For each block of a segment, the vertex of its first node.
    first: Vec<Vertex>,
    hubs: SecondaryMap<Block, Option<Vertex>>,
}

impl Builder<'_> {
    fn vertex(&self, node: Node) -> Vertex {
        let seg = Seg::from_u32(self.code.seg_of[node]);
        let place = self.code.nodes(seg).partition_point(|&other| other < node);
        Vertex::new(self.first[self.code.block(seg).index()].index() + place)
    }

    fn resumed(&self, token: Token) -> Option<Vertex> {
        Some(self.vertex(self.code.certificate.start(Owner::Token(token))?))
    }

    /// The one vertex that follows the suspension or the call that ends `seg`, whoever the owner.
    fn hub(&mut self, seg: Seg) -> Vertex {
        let (code, routine, block) = (self.code, self.routine, self.code.block(seg));
        if let Some(hub) = self.hubs[block] {
            return hub;
        }
        let mut hub = VertexData::default();
        if let Term::Suspend(suspend) = &routine.func.blocks[block].term {
            hub.block = Some(suspend.resume.to);
            hub.links.extend(self.resumed(suspend.token).map(|to| Link { to, arm: Some(0) }));
            let term = &routine.func.blocks[block].term;
            term.each_operand(|value| routine.each_need(value, |item| _ = hub.wants.insert(item)));
        } else if let Some(after) = code.after(seg) {
            hub.links.extend(code.nodes(after).iter().map(|&node| Link { to: self.vertex(node), arm: None }));
        }
        *self.hubs[block].insert(self.flow.push(hub))
    }

    fn link(&mut self, seg: Seg, node: Node) {
        let (code, from) = (self.code, self.vertex(node));
        let (block, site) = (code.block(seg), code.sole_site(code.segments[seg].func));
        let edges = self.routine.func.blocks[block].term.edges();
        if edges.is_empty() {
            return;
        }
        let arms = code.graph.arms(node);
        let targets: SmallVec<[_; 2]> = match (code.graph.exit(node), site) {
            (Exit::Suspend(_), _) => smallvec![(0, self.hub(seg))],
            (Exit::Call, _) if self.routine.info[block].callee.is_some() => smallvec![(0, self.hub(seg))],
            (Exit::Return, Some(site)) => smallvec![(0, self.hub(site))],
            (exit, _) => {
                let arms = if exit == Exit::Call { &arms[..1] } else { arms };
                let target = |arm: &Arm| {
                    let to = match arm.to {
                        Target::Node(node) => self.vertex(node),
                        Target::Resume(token) => self.resumed(token)?,
                    };
                    Some((if exit == Exit::Branch { arm.index } else { 0 }, to))
                };
                arms.iter().filter_map(target).collect()
            }
        };
        for (arm, mut to) in targets {
            let next = edges[arm as usize].to;
            if self.routine.info[next].segment.is_none() && self.flow[to].block != Some(next) {
                let links = [Link { to, arm: Some(0) }].into_iter().collect();
                to = self.flow.push(VertexData { block: Some(next), links, ..VertexData::default() });
            }
            self.flow[from].links.push(Link { to, arm: Some(arm) });
        }
    }
}
