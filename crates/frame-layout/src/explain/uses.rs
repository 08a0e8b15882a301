//! Finds a use that keeps an item alive.

use std::collections::VecDeque;

use hashbrown::{HashMap, HashSet};
use xir_core::{Block, Op, Pos, Term};

use crate::flow::Vertex;
use crate::program::Program;
use crate::routine::{PointId, RoutineId};

/// An item at the start of a vertex.
type State = (Vertex, u32);

#[derive(Clone, Copy)]
enum Use {
    Inst(Block, usize),
    Term(Block),
    /// The host, at the suspension that leads to this vertex.
    Host(Vertex),
}

pub(super) struct Uses<'a> {
    program: &'a Program,
    found: HashMap<(RoutineId, State), Use>,
    scanned: HashSet<(RoutineId, Vertex)>,
}

impl<'a> Uses<'a> {
    pub(super) fn new(program: &'a Program) -> Self {
        Self { program, found: HashMap::new(), scanned: HashSet::new() }
    }

    /// Why `item` is live at `point`, and where the source says so.
    pub(super) fn reason(&mut self, id: RoutineId, point: PointId, item: u32) -> (String, Option<Pos>) {
        let (program, routine, waits) = (self.program, &self.program.routines[id], &self.program.waits[id]);
        let (next, here) = (waits.points[point].next, routine.points[point]);
        // What is not live after a call is needed by the callee.
        let callee = Use::Inst(here, routine.func.blocks[here].insts.len().saturating_sub(1));
        let found = waits.live[next].contains(item).then(|| self.search(id, (next, item))).flatten();
        match found.unwrap_or(callee) {
            Use::Inst(block, at) => {
                let inst = &routine.func.blocks[block].insts[at];
                let what = match (&inst.op, inst.op.defs()) {
                    (Op::Call(call), _) => match program.module.funcs.get(call.callee) {
                        Some(callee) => format!("call @{}", callee.name),
                        None => "a boundary Extension".to_owned(),
                    },
                    (_, &[index]) if routine.bounds[index] != 0 => {
                        format!("{} = gep", routine.func.show(index))
                    }
                    (op, &[result]) => format!("{} = {}", routine.func.show(result), op.name()),
                    (op, _) => op.name().to_owned(),
                };
                (format!("{what} in {}", program.show_block(id, block)), inst.pos)
            }
            Use::Term(block) => {
                let data = &routine.func.blocks[block];
                let what = if matches!(data.term, Term::Ret(_)) { "ret" } else { "the branch" };
                (format!("{what} in {}", program.show_block(id, block)), data.term_pos)
            }
            Use::Host(vertex) => {
                let at = if vertex == next {
                    Some(point)
                } else {
                    waits.points.keys().find(|&at| waits.points[at].next == vertex)
                };
                let at = at.unwrap_or(point);
                (
                    format!("the host at {}", program.show_point(id, at)),
                    routine.func.blocks[routine.points[at]].term_pos,
                )
            }
        }
    }

    /// Follows `start` breadth first, through block arguments, for as long as it is live.
    fn search(&mut self, id: RoutineId, start: State) -> Option<Use> {
        let (routine, waits) = (&self.program.routines[id], &self.program.waits[id]);
        let (mut queue, mut before) = (VecDeque::from([start]), HashMap::<_, _>::from([(start, None)]));
        while let Some(state @ (vertex, item)) = queue.pop_front() {
            self.scan(id, vertex);
            if let Some(&found) = self.found.get(&(id, state)) {
                let path = std::iter::successors(Some(state), |state| before[state]);
                self.found.extend(path.map(|state| ((id, state), found)));
                return Some(found);
            }
            let edges =
                waits.flow[vertex].block.map_or(&[][..], |block| routine.func.blocks[block].term.edges());
            for link in &waits.flow[vertex].links {
                let pairs = link.arm.iter().map(|&arm| &edges[arm as usize]);
                let pairs = pairs.flat_map(|edge| routine.func.blocks[edge.to].params.iter().zip(&edge.args));
                let pairs = pairs.map(|(&param, &arg)| (routine.item_of(param), routine.item_of(arg)));
                let passed = pairs.clone().filter(|pair| pair.1 == item).map(|pair| pair.0);
                let stays = pairs.clone().all(|pair| pair.0 != item).then_some(item);
                for next in passed.chain(stays).filter(|&next| waits.live[link.to].contains(next)) {
                    before.entry((link.to, next)).or_insert_with(|| {
                        queue.push_back((link.to, next));
                        Some(state)
                    });
                }
            }
        }
        None
    }

    /// Notes the first use that `vertex` has of each item.
    fn scan(&mut self, id: RoutineId, vertex: Vertex) {
        let (body, waits) = (self.program.body(id), &self.program.waits[id]);
        let data = &waits.flow[vertex];
        let Some(block) = data.block.filter(|_| self.scanned.insert((id, vertex))) else { return };
        let mut note = |item, found| _ = self.found.insert((id, (vertex, item)), found);
        let (code, mut live) = (&body.routine.func.blocks[block], body.live_out(data, &waits.live));
        if data.decides || matches!(code.term, Term::Ret(_)) {
            code.term
                .each_operand(|value| body.routine.each_need(value, |item| note(item, Use::Term(block))));
        }
        for (at, inst) in code.insts.iter().enumerate().rev() {
            if body.step_back(&inst.op, &mut live) {
                inst.op
                    .each_use(|value| body.routine.each_need(value, |item| note(item, Use::Inst(block, at))));
                body.each_atom(&inst.op, |atom, effect, _| {
                    if effect.reads {
                        note(atom, Use::Inst(block, at));
                    }
                });
            }
        }
        data.wants.iter().for_each(|item| note(item, Use::Host(vertex)));
    }
}
