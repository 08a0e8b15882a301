//! Finds a use that keeps an item alive.

use std::collections::VecDeque;

use hashbrown::HashMap;
use xir_core::{Block, Op, Pos, Term};

use crate::flow::Vertex;
use crate::program::Program;
use crate::routine::{PointId, RoutineId};
use crate::set::Set;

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
    /// The uses that a vertex has of the items that are live at its start, last first.
    scanned: HashMap<(RoutineId, Vertex), Vec<(u32, Use)>>,
    /// The point being explained, and how many more steps its searches may take.
    allowance: Option<(RoutineId, PointId, usize)>,
    /// Once those are spent, the nearest use of each item.
    nearest: Option<HashMap<u32, Use>>,
}

impl<'a> Uses<'a> {
    pub(super) fn new(program: &'a Program) -> Self {
        Self { program, found: HashMap::new(), scanned: HashMap::new(), allowance: None, nearest: None }
    }

    /// Why `item` is live at `point`, and where the source says so.
    pub(super) fn reason(&mut self, id: RoutineId, point: PointId, item: u32) -> (String, Option<Pos>) {
        let (program, routine, waits) = (self.program, &self.program.routines[id], &self.program.waits[id]);
        let (next, here) = (waits.points[point].next, routine.points[point]);
        // What is not live after a call is needed by the callee.
        let callee = Use::Inst(here, routine.func.blocks[here].insts.len().saturating_sub(1));
        if self.allowance.is_none_or(|old| (old.0, old.1) != (id, point)) {
            (self.allowance, self.nearest) = (Some((id, point, 1000 + 4 * waits.flow.len())), None);
        }
        let find = || self.search(id, (next, item)).or_else(|| self.nearest(id, next).get(&item).copied());
        let found = waits.live[next].contains(item).then(find).flatten();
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

    /// Follows `start` breadth first, through block arguments, for as long as it is live and steps are left.
    fn search(&mut self, id: RoutineId, start: State) -> Option<Use> {
        let (routine, waits) = (&self.program.routines[id], &self.program.waits[id]);
        let (mut queue, mut before) = (VecDeque::from([start]), HashMap::<_, _>::from([(start, None)]));
        while let Some(state @ (vertex, item)) = queue.pop_front() {
            let steps = &mut self.allowance.as_mut()?.2;
            *steps = steps.checked_sub(1)?;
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

    /// One search from `start` for all items at once. It takes a block argument for a use.
    fn nearest(&mut self, id: RoutineId, start: Vertex) -> &HashMap<u32, Use> {
        let (routine, flow) = (&self.program.routines[id], &self.program.waits[id].flow);
        let (mut queue, mut seen) = (VecDeque::new(), Set::default());
        queue.extend(self.nearest.is_none().then_some(start));
        let mut nearest = self.nearest.take().unwrap_or_default();
        while let Some(vertex) = queue.pop_front() {
            self.scan(id, vertex);
            let mut note = |item, found| _ = nearest.entry(item).or_insert(found);
            self.scanned
                .get(&(id, vertex))
                .into_iter()
                .flatten()
                .rev()
                .for_each(|&(item, found)| note(item, found));
            if let Some(block) = flow[vertex].block {
                let args = routine.func.blocks[block].term.edges().iter().flat_map(|edge| &edge.args);
                args.for_each(|&arg| note(routine.item_of(arg), Use::Term(block)));
            }
            queue.extend(flow[vertex].links.iter().map(|link| link.to).filter(|to| seen.insert(to.as_u32())));
        }
        self.nearest.insert(nearest)
    }

    /// Notes the first use that `vertex` has of each item.
    fn scan(&mut self, id: RoutineId, vertex: Vertex) {
        let (body, waits) = (self.program.body(id), &self.program.waits[id]);
        let data = &waits.flow[vertex];
        let Some(block) = data.block.filter(|_| !self.scanned.contains_key(&(id, vertex))) else { return };
        let mut uses = Vec::new();
        let mut note = |item, found| uses.push((item, found));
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
        uses.retain(|used| waits.live[vertex].contains(used.0));
        self.found.extend(uses.iter().map(|&(item, found)| ((id, (vertex, item)), found)));
        self.scanned.insert((id, vertex), uses);
    }
}
