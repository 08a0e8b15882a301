//! Finds a use that keeps an item live.

use std::collections::VecDeque;

use coro_prepare::PointId;
use hashbrown::HashMap;
use xir_analysis::Set;
use xir_analysis::liveness::Vertex;
use xir_core::{Block, Op, Pos, Term};

use crate::coro::CoroLayout;
use crate::layout::Layout;
use crate::names;

/// An item at the start of a vertex.
type State = (Vertex, u32);

#[derive(Clone, Copy)]
enum Use {
    Inst(Block, usize),
    Term(Block),
    /// The host, at this suspension.
    Host(PointId),
}

/// The searches in one coro.
pub(super) struct Uses<'a> {
    layout: &'a Layout,
    coro: CoroLayout<'a>,
    /// The point before each vertex that follows one.
    points: HashMap<Vertex, PointId>,
    found: HashMap<State, Use>,
    /// The uses that a vertex has of the items that are live at its start, last first.
    scanned: HashMap<Vertex, Vec<(u32, Use)>>,
    /// The point being explained, and how many more steps its searches may take.
    budget: Option<(PointId, usize)>,
    /// Once those are spent, the nearest use of each item.
    nearest: Option<HashMap<u32, Use>>,
}

impl<'a> Uses<'a> {
    pub(super) fn new(layout: &'a Layout, coro: CoroLayout<'a>) -> Self {
        let points = coro.points.iter().map(|(id, point)| (point.next, id)).collect();
        Self {
            layout,
            coro,
            points,
            found: HashMap::new(),
            scanned: HashMap::new(),
            budget: None,
            nearest: None,
        }
    }

    /// Why `item` is live at `point`, and where the source says so.
    pub(super) fn reason(&mut self, point: PointId, item: u32) -> (String, Option<Pos>) {
        let (source, coro) = (self.layout.certificate.module(), self.coro);
        let (next, here) = (coro.points[point].next, coro.points[point].block);
        if self.budget.is_none_or(|old| old.0 != point) {
            (self.budget, self.nearest) = (Some((point, 1000 + 4 * coro.paths.len())), None);
        }
        let find = || self.search((next, item)).or_else(|| self.nearest(next).get(&item).copied());
        let found = coro.saves.live[next].contains(item).then(find).flatten();
        // What is not live after a call is needed by the callee.
        match found.unwrap_or(Use::Inst(here, coro.func.blocks[here].insts.len().saturating_sub(1))) {
            Use::Inst(block, at) => {
                let inst = &coro.func.blocks[block].insts[at];
                let what = match (&inst.op, inst.op.defs()) {
                    (Op::Call(call), _) => {
                        format!("call @{}", self.layout.prepared().module().funcs[call.callee].name)
                    }
                    (_, &[index]) if coro.items.bounds[index] != 0 => {
                        format!("{} = gep", coro.func.show(index))
                    }
                    (op, &[result]) => format!("{} = {}", coro.func.show(result), op.name()),
                    (op, _) => op.name().to_owned(),
                };
                (format!("{what} in {}", names::block(source, coro.coro, block)), inst.pos)
            }
            Use::Term(block) => {
                let data = &coro.func.blocks[block];
                let what = if matches!(data.term, Term::Ret(_)) { "ret" } else { "the branch" };
                (format!("{what} in {}", names::block(source, coro.coro, block)), data.term_pos)
            }
            Use::Host(at) => {
                let pos = coro.func.blocks[coro.points[at].block].term_pos;
                (format!("the host at {}", names::point(source, coro.coro, at)), pos)
            }
        }
    }

    /// Follows `start` breadth first, through block arguments, for as long as it is live and steps are left.
    fn search(&mut self, start: State) -> Option<Use> {
        let coro = self.coro;
        let (mut queue, mut before) = (VecDeque::from([start]), HashMap::<_, _>::from([(start, None)]));
        while let Some(state @ (vertex, item)) = queue.pop_front() {
            let steps = &mut self.budget.as_mut()?.1;
            *steps = steps.checked_sub(1)?;
            self.scan(vertex);
            if let Some(&found) = self.found.get(&state) {
                let path = std::iter::successors(Some(state), |state| before[state]);
                self.found.extend(path.map(|state| (state, found)));
                return Some(found);
            }
            let edges =
                coro.paths[vertex].block.map_or(&[][..], |block| coro.func.blocks[block].term.edges());
            for link in &coro.paths[vertex].links {
                let pairs = link.arm.iter().flat_map(|&arm| coro.bindings(&edges[arm as usize]));
                let pairs = pairs.map(|(param, arg)| (coro.items.of(param), coro.items.of(arg)));
                let passed = pairs.clone().filter(|pair| pair.1 == item).map(|pair| pair.0);
                let stays = pairs.clone().all(|pair| pair.0 != item).then_some(item);
                for next in passed.chain(stays).filter(|&next| coro.saves.live[link.to].contains(next)) {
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
    fn nearest(&mut self, start: Vertex) -> &HashMap<u32, Use> {
        let (coro, mut queue, mut seen) = (self.coro, VecDeque::new(), Set::default());
        queue.extend(self.nearest.is_none().then_some(start));
        let mut nearest = self.nearest.take().unwrap_or_default();
        while let Some(vertex) = queue.pop_front() {
            self.scan(vertex);
            queue.extend(
                coro.paths[vertex].links.iter().map(|link| link.to).filter(|to| seen.insert(to.as_u32())),
            );
            let Some(block) = coro.paths[vertex].block else { continue };
            let args = coro.func.blocks[block].term.edges().iter().flat_map(|edge| &edge.args);
            let args = args.map(|&arg| (coro.items.of(arg), Use::Term(block)));
            for (item, found) in self.scanned[&vertex].iter().rev().copied().chain(args) {
                nearest.entry(item).or_insert(found);
            }
        }
        self.nearest.insert(nearest)
    }

    /// Notes the first use that `vertex` has of each item.
    fn scan(&mut self, vertex: Vertex) {
        let (coro, data) = (self.coro, &self.coro.coro.paths[vertex]);
        let Some(block) = data.block.filter(|_| !self.scanned.contains_key(&vertex)) else { return };
        let (code, mut live, mut uses) =
            (&coro.func.blocks[block], coro.live_out(data, &coro.saves.live), Vec::new());
        if data.decides || matches!(code.term, Term::Ret(_)) {
            code.term.each_operand(|value| coro.each_need(value, |item| uses.push((item, Use::Term(block)))));
        }
        for (at, inst) in code.insts.iter().enumerate().rev() {
            if coro.step_back(&inst.op, &mut live) {
                let mut items = coro.slices(&inst.op, |effect, _| effect.reads);
                coro.each_input(&inst.op, |item| items.push(item));
                uses.extend(items.into_iter().map(|item| (item, Use::Inst(block, at))));
            }
        }
        uses.extend(data.needs.iter().map(|item| (item, Use::Host(self.points[&vertex]))));
        uses.retain(|used| coro.saves.live[vertex].contains(used.0));
        self.found.extend(uses.iter().map(|&(item, found)| ((vertex, item), found)));
        self.scanned.insert(vertex, uses);
    }
}
