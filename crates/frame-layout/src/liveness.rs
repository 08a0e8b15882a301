//! Liveness on a [`Flow`].
//!
//! It is *strong*: an instruction without effects needs its operands only if its result is needed, and a branch
//! with one arm does not need its condition.

use xir_core::{Op, Term};

use crate::dataflow::{self, Problem};
use crate::flow::{self, Body, Flow, Live, Vertex, VertexData};
use crate::set::Set;
use crate::tour::Tour;

impl Body<'_> {
    /// Moves `live` from after `op` to before it, and says whether `op` has to run.
    #[inline]
    pub fn step_back(self, op: &Op, live: &mut Set) -> bool {
        let routine = self.routine;
        let mut needed = self.always_runs(op);
        op.defs().iter().for_each(|&def| needed |= live.remove(routine.item_of(def)));
        self.each_atom(op, |atom, effect, whole| needed |= effect.kills && whole && live.remove(atom));
        if needed {
            self.each_atom(op, |atom, effect, _| _ = effect.reads && live.insert(atom));
            routine.each_input(op, |item| _ = live.insert(item));
        }
        needed && !matches!(op, Op::Alloca { .. })
    }

    #[inline]
    fn always_runs(self, op: &Op) -> bool {
        !is_pure(op) && self.routine.zeroes(op).is_none()
    }

    /// The items that are live after the last instruction of `vertex`.
    pub fn live_out(self, vertex: &VertexData, live: &Live) -> Set {
        let routine = self.routine;
        let mut out = vertex.wants.clone();
        let term = vertex.block.map(|block| &routine.func.blocks[block].term);
        for link in &vertex.links {
            let edge = term.zip(link.arm).map(|(term, arm)| &term.edges()[arm as usize]);
            let Some(edge) = edge.filter(|edge| !edge.args.is_empty()) else {
                out.unite(&live[link.to]);
                continue;
            };
            let mut rest = live[link.to].clone();
            for (&param, &arg) in routine.func.blocks[edge.to].params.iter().zip(&edge.args) {
                if rest.remove(routine.item_of(param)) {
                    routine.each_need(arg, |item| _ = out.insert(item));
                }
            }
            out.unite(&rest);
        }
        if let Some(term) = term.filter(|term| vertex.decides || matches!(term, Term::Ret(_))) {
            term.each_operand(|value| routine.each_need(value, |item| _ = out.insert(item)));
        }
        out
    }

    pub(crate) fn liveness(self, flow: &Flow) -> Live {
        dataflow::solve(&flow::successors(flow), &Liveness { body: self, flow })
    }
}

/// Whether `op` neither traps nor changes anything.
pub(crate) fn is_pure(op: &Op) -> bool {
    match op {
        Op::Binary { op, .. } => !op.divides(),
        Op::Unary { .. } | Op::Compare { .. } | Op::Select { .. } | Op::Cast { .. } => true,
        Op::Load { .. } | Op::Len { .. } => true,
        _ => false,
    }
}

struct Liveness<'a> {
    body: Body<'a>,
    flow: &'a Flow,
}

impl Problem<Vertex> for Liveness<'_> {
    const BACKWARD: bool = true;

    fn transfer(&self, vertex: Vertex, live: &Live) -> Set {
        let mut set = self.body.live_out(&self.flow[vertex], live);
        if let Some(block) = self.flow[vertex].block {
            let insts = &self.body.routine.func.blocks[block].insts;
            insts.iter().rev().for_each(|inst| _ = self.body.step_back(&inst.op, &mut set));
        }
        set.subtract(&self.flow[vertex].reloads);
        set
    }

    fn stops(&self, vertex: Vertex, stopped: &mut Set) {
        let (routine, Some(block)) = (self.body.routine, self.flow[vertex].block) else { return };
        let data = &routine.func.blocks[block];
        stopped.unite(&self.flow[vertex].reloads);
        data.each_def(|value| _ = stopped.insert(routine.item_of(value)));
        for inst in &data.insts {
            self.body
                .each_atom(&inst.op, |atom, effect, whole| _ = effect.kills && whole && stopped.insert(atom));
        }
    }

    /// A sweep follows a value round a loop into just one more parameter. So this takes each parameter as live
    /// that anything depends on, by whatever path.
    fn guess(&self, live: &mut Live) {
        let (body, routine) = (self.body, self.body.routine);
        let (mut needed, mut feeds, mut tour) = (Set::default(), Vec::new(), Tour::default());
        for (vertex, data) in self.flow.iter() {
            needed.unite(&tour.visit(&live[vertex]).joined);
            let Some(code) = data.block.map(|block| &routine.func.blocks[block]) else { continue };
            let mut feed = |to, from| routine.each_need(from, |item| feeds.push((routine.item_of(to), item)));
            for inst in code.insts.iter().filter(|inst| !body.always_runs(&inst.op)) {
                inst.op.defs().iter().for_each(|&def| inst.op.each_use(|operand| feed(def, operand)));
            }
            for edge in data.links.iter().filter_map(|link| code.term.edges().get(link.arm? as usize)) {
                let params = &routine.func.blocks[edge.to].params;
                params.iter().zip(&edge.args).for_each(|(&param, &arg)| feed(param, arg));
            }
        }
        feeds.sort_unstable();
        let mut pending: Vec<_> = needed.iter().collect();
        while let Some(item) = pending.pop() {
            let sources = feeds[feeds.partition_point(|feed| feed.0 < item)..].iter();
            let sources = sources.take_while(|feed| feed.0 == item).map(|feed| feed.1);
            pending.extend(sources.filter(|&source| needed.insert(source)));
        }
        for (vertex, block) in self.flow.iter().filter_map(|(vertex, data)| Some((vertex, data.block?))) {
            let params = routine.func.blocks[block].params.iter().map(|&param| routine.item_of(param));
            live[vertex].extend(params.filter(|&param| needed.contains(param)));
            live[vertex].subtract(&self.flow[vertex].reloads);
        }
    }
}
