//! Strong liveness of [items](crate::items), on a graph of paths through a function.
//!
//! *Strong* means that an instruction without side effects needs its operands only if its result is needed, and
//! that a branch with one possible arm does not need its condition.

use smallvec::SmallVec;
use xir_core::cfg::{Lists, Loops};
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Edge, Function, Op, Shapes, Value};

use crate::dataflow::{self, Problem};
use crate::effects;
use crate::items::{Items, Local};
use crate::memory::{Effect, Memory, Summaries};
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
    /// Its code. Without any, it only joins paths or needs items.
    pub block: Option<Block>,
    /// Whether a branch there tests its condition.
    pub decides: bool,
    /// The items that it needs at its end, whatever follows.
    pub needs: Set,
    /// The items that it loads at its start if they are live, so that no path has to bring them.
    pub reloads: Set,
    /// Its successors.
    pub links: SmallVec<[Link; 2]>,
}

/// Paths through a function. Several vertices may run one block, each with its own choice of arms.
pub type Flow = PrimaryMap<Vertex, VertexData>;

/// The items that are live at the start of each vertex, the parameters of its block among them.
pub type Live = SecondaryMap<Vertex, Set>;

/// The successors of each vertex.
pub fn successors(flow: &Flow) -> Lists<Vertex> {
    flow.values().map(|vertex| vertex.links.iter().map(|link| link.to)).collect()
}

/// Every vertex in reverse postorder, and the position of each in that order.
pub fn order(flow: &Flow) -> (Vec<Vertex>, Vec<usize>) {
    let cfg = dataflow::rooted(&successors(flow));
    let vertices: Vec<Vertex> = cfg.rpo()[1..].iter().copied().map(dataflow::unrooted).collect();
    let mut ranks = vec![0; flow.len()];
    vertices.iter().enumerate().for_each(|(rank, vertex)| ranks[vertex.index()] = rank);
    (vertices, ranks)
}

/// The header of the innermost loop around a vertex, irreducible ones included.
pub fn loop_headers(flow: &Flow) -> impl Fn(Vertex) -> Option<Vertex> + use<> {
    let loops = Loops::with_irreducible(&dataflow::rooted(&successors(flow)));
    move |vertex| loops.innermost(Vertex::new(vertex.index() + 1)).map(dataflow::unrooted)
}

/// A function with its items, and all that it takes to tell what its instructions do to them.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    /// The function.
    pub func: &'a Function,
    /// Its items.
    pub items: &'a Items,
    /// The summaries of its callees.
    pub summaries: &'a Summaries,
    /// The module's shapes.
    pub shapes: &'a Shapes,
}

impl<'a> Body<'a> {
    /// Visits the items that a use of `value` needs: itself, or the indices of a reference.
    #[inline]
    pub fn each_need(self, value: Value, mut visit: impl FnMut(u32)) {
        let is_variable = |value: &Value| self.func.values.constant(*value).is_none();
        if self.func.values.scalar(value).is_none() {
            let indices = self.items.places.path(value).map(|step| step.index);
            indices.filter(is_variable).for_each(|index| visit(self.items.of(index)));
        } else if is_variable(&value) {
            visit(self.items.of(value));
        }
    }

    /// Adds to `items` those that a use of `value` needs.
    #[inline]
    pub fn add_needs(self, value: Value, items: &mut Set) {
        self.each_need(value, |item| items.extend([item]));
    }

    /// Visits the items that the operands of `op` need.
    #[inline]
    pub fn each_input(self, op: &Op, mut visit: impl FnMut(u32)) {
        op.each_use(|value| self.each_need(value, &mut visit));
    }

    /// Visits the effects of `op` on slots.
    #[inline]
    pub fn each_effect(self, op: &Op, mut visit: impl FnMut(Local, Effect)) {
        let Self { func, items, summaries, shapes } = self;
        if !items.locals.is_empty() {
            Memory { func, places: &items.places, summaries, shapes }.each_effect(op, |root, effect| {
                items.local(root).into_iter().for_each(|local| visit(local, effect))
            });
        }
    }

    /// The slices that `op` touches with an effect that `accept`s it, given whether it covers the slice.
    #[inline]
    pub fn slices(self, op: &Op, accept: impl Fn(Effect, bool) -> bool) -> SmallVec<[u32; 4]> {
        let mut slices = SmallVec::new();
        self.each_effect(op, |local, effect| {
            let touched = self.items.touched(local, effect).filter(|&(_, covers)| accept(effect, covers));
            slices.extend(touched.map(|(slice, _)| slice));
        });
        slices
    }

    /// The slot that `op` fills with zeros.
    pub fn zeroes(self, op: &Op) -> Option<Local> {
        let Op::Splat { ptr, byte } = *op else { return None };
        let is_zero = self.func.values.constant(byte).is_some_and(|byte| byte.bits() == 0);
        self.items.local(ptr).filter(|&local| is_zero && self.items.locals[local].root == ptr)
    }

    /// Whether `op` only says that some bytes are dead: see [`Items::dead_mark`].
    #[inline]
    pub fn is_mark(self, op: &Op) -> bool {
        matches!(*op, Op::Splat { byte, .. } if Some(byte) == self.items.dead_mark)
    }

    /// Each parameter that `edge` assigns, with its argument.
    pub fn bindings(self, edge: &'a Edge) -> impl Iterator<Item = (Value, Value)> + Clone + use<'a> {
        self.func.blocks[edge.to].params.iter().copied().zip(edge.args.iter().copied())
    }

    #[inline]
    fn always_runs(self, op: &Op) -> bool {
        // A `ref` into the arena is no item, so no use would keep its definition.
        matches!(op, Op::Arena { .. })
            || !effects::is_removable(op, &self.func.values, self.shapes) && self.zeroes(op).is_none()
    }

    /// Moves `live` from after `op` to before it, and says whether `op` has to run.
    #[inline]
    pub fn step_back(self, op: &Op, live: &mut Set) -> bool {
        let mut runs = self.always_runs(op);
        op.defs().iter().for_each(|&def| runs |= live.remove(self.items.of(def)));
        let touches_memory = !self.items.locals.is_empty() && !effects::is_computation(op);
        if touches_memory {
            self.slices(op, |effect, covers| effect.kills && covers)
                .iter()
                .for_each(|&it| runs |= live.remove(it));
        }
        if runs {
            op.each_use(|value| self.add_needs(value, live));
            if touches_memory {
                live.extend(self.slices(op, |effect, _| effect.reads));
            }
        }
        runs && !self.is_mark(op)
    }

    /// The items that are live after the last instruction of `vertex`.
    pub fn live_out(self, vertex: &VertexData, live: &Live) -> Set {
        let (mut out, term) = (vertex.needs.clone(), vertex.block.map(|block| &self.func.blocks[block].term));
        for link in &vertex.links {
            let mut rest = live[link.to].clone();
            if let Some((term, arm)) = term.zip(link.arm) {
                for (param, arg) in self.bindings(&term.edges()[arm as usize]) {
                    if rest.remove(self.items.of(param)) {
                        self.add_needs(arg, &mut out);
                    }
                }
            }
            out.unite(&rest);
        }
        if let Some(term) = term.filter(|term| vertex.decides || term.edges().is_empty()) {
            term.each_operand(|value| self.add_needs(value, &mut out));
        }
        out
    }

    /// Solves liveness on `flow`.
    pub fn liveness(self, flow: &Flow) -> Live {
        dataflow::solve(&successors(flow), &Liveness { body: self, flow })
    }
}

struct Liveness<'a> {
    body: Body<'a>,
    flow: &'a Flow,
}

impl Problem<Vertex> for Liveness<'_> {
    const BACKWARD: bool = true;

    fn transfer(&self, vertex: Vertex, live: &Live) -> Set {
        let data = &self.flow[vertex];
        let mut set = self.body.live_out(data, live);
        for inst in data.block.iter().flat_map(|&block| self.body.func.blocks[block].insts.iter().rev()) {
            self.body.step_back(&inst.op, &mut set);
        }
        set.without(&data.reloads)
    }

    fn kills(&self, vertex: Vertex, killed: &mut Set) {
        let Some(block) = self.flow[vertex].block.map(|block| &self.body.func.blocks[block]) else { return };
        killed.unite(&self.flow[vertex].reloads);
        block.each_def(|value| killed.extend([self.body.items.of(value)]));
        for inst in &block.insts {
            killed.extend(self.body.slices(&inst.op, |effect, covers| effect.kills && covers));
        }
    }

    /// A sweep follows a value round a loop into just one more parameter. So this takes each parameter as live
    /// that any live item depends on, by whatever path.
    fn widen(&self, live: &mut Live) {
        let (body, mut needed, mut feeds) = (self.body, Set::default(), Vec::new());
        let mut previous = &Set::default();
        for (vertex, data) in self.flow.iter() {
            needed.unite(&live[vertex].without(std::mem::replace(&mut previous, &live[vertex])));
            let Some(block) = data.block.map(|block| &body.func.blocks[block]) else { continue };
            let mut feed =
                |to, from| body.each_need(from, |item| feeds.push((body.items.of(to) as usize, item)));
            for inst in block.insts.iter().filter(|inst| !body.always_runs(&inst.op)) {
                inst.op.defs().iter().for_each(|&def| inst.op.each_use(|operand| feed(def, operand)));
            }
            for edge in data.links.iter().filter_map(|link| block.term.edges().get(link.arm? as usize)) {
                body.bindings(edge).for_each(|(param, arg)| feed(param, arg));
            }
        }
        let sources = Lists::from_pairs(body.items.count(), feeds.iter().copied());
        let mut pending: Vec<_> = needed.iter().collect();
        while let Some(item) = pending.pop() {
            pending.extend(sources[item as usize].iter().filter(|&&source| needed.insert(source)));
        }
        for (vertex, block) in self.flow.iter().filter_map(|(vertex, data)| Some((vertex, data.block?))) {
            let params = body.func.blocks[block].params.iter().map(|&param| body.items.of(param));
            live[vertex].extend(params.filter(|&param| needed.contains(param)));
            live[vertex].subtract(&self.flow[vertex].reloads);
        }
    }
}
