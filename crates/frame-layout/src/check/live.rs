//! The checker's own liveness: each need is carried backward, one by one, until something meets it.

use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Op, Term, Value};

use crate::flow::{Body, Flow, Vertex, is_pure};
use crate::program::Program;
use crate::routine::{Item, PieceId, PointId, RoutineId};
use crate::set::Set;

pub(super) struct Live {
    /// The items that each point must keep.
    pub(super) at_points: PrimaryMap<PointId, Vec<u32>>,
    /// The atoms that are live at the end of each vertex.
    atoms_out: SecondaryMap<Vertex, Set>,
    ran: SecondaryMap<Vertex, Set>,
}

struct Search<'a> {
    body: Body<'a>,
    flow: &'a Flow,
    /// For each vertex, those that lead to it, and by which arm.
    preds: Lists<(Vertex, Option<u32>)>,
    defs: SecondaryMap<Value, Option<(Block, Def)>>,
    /// For each atom, the instructions that set it whole, ascending.
    kills: Lists<(Block, u32)>,
    live_in: SecondaryMap<Vertex, Set>,
    atoms_out: SecondaryMap<Vertex, Set>,
    /// The pure instructions that are known to be needed, by their results.
    ran: SecondaryMap<Vertex, Set>,
    /// Items that are needed in a vertex, just before an instruction.
    pending: Vec<(Vertex, u32, u32)>,
}

/// Where in its block a value is defined.
#[derive(Clone, Copy)]
enum Def {
    Param(u32),
    Inst(u32),
}

/// The place after a block's last instruction.
const END: u32 = u32::MAX;

impl Live {
    pub(super) fn new(program: &Program, id: RoutineId) -> Self {
        let (body, waits) = (program.body(id), &program.waits[id]);
        let (routine, mut search) = (body.routine, Search::new(body, &waits.flow));
        for (vertex, data) in waits.flow.iter() {
            search.pending.extend(data.wants.iter().map(|item| (vertex, END, item)));
            if let Some(block) = data.block.map(|block| &routine.func.blocks[block]) {
                let effective = (0..).zip(&block.insts).filter(|(_, inst)| !is_pure(&inst.op));
                effective.for_each(|(at, inst)| search.operands(vertex, at, &inst.op));
                if data.decides || matches!(block.term, Term::Ret(_)) {
                    block.term.each_operand(|value| search.value(vertex, END, value));
                }
            }
            while let Some((vertex, at, item)) = search.pending.pop() {
                search.carry(vertex, at, item);
            }
        }
        let kept = |(point, &block): (PointId, &Block)| {
            let mut items: Vec<u32> = search.live_in[waits.points[point].next].iter().collect();
            let Some(((callee, call), last)) =
                routine.site(block).zip(routine.func.blocks[block].insts.last())
            else {
                return items;
            };
            let mut renewed: Set = call.results.iter().map(|&result| routine.item_of(result)).collect();
            body.each_atom(&last.op, |atom, effect, whole| {
                renewed.extend((whole && effect.settles).then_some(atom))
            });
            items.retain(|&item| !renewed.contains(item));
            body.each_atom(&last.op, |atom, effect, _| items.extend(effect.late.then_some(atom)));
            for (&arg, &param) in call.args.iter().zip(&program.routines[callee].func.params) {
                if program.is_passed_again(callee, param) {
                    routine.each_need(arg, |item| items.push(item));
                }
            }
            items
        };
        Self {
            at_points: routine.points.iter().map(kept).collect(),
            atoms_out: search.atoms_out,
            ran: search.ran,
        }
    }

    /// For each instruction that touches memory, visits the pieces that it touches with those live after it.
    pub(super) fn each_meeting<E>(
        &self,
        program: &Program,
        id: RoutineId,
        mut visit: impl FnMut(&[PieceId]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (body, routine) = (program.body(id), &program.routines[id]);
        for (vertex, data) in program.waits[id].flow.iter() {
            let mut atoms = self.atoms_out[vertex].clone();
            for inst in data.block.iter().flat_map(|&block| &routine.func.blocks[block].insts).rev() {
                let mut pieces = Vec::new();
                body.each_effect(&inst.op, |root, _| pieces.extend(routine.piece(root)));
                if !pieces.is_empty() {
                    pieces.extend(atoms.iter().filter_map(|item| Some(routine.atom(item)?.piece)));
                    visit(&pieces)?;
                }
                body.each_atom(&inst.op, |atom, effect, whole| {
                    _ = whole && effect.kills && atoms.remove(atom)
                });
                let runs =
                    !is_pure(&inst.op) || self.ran[vertex].contains(routine.item_of(inst.op.defs()[0]));
                body.each_atom(&inst.op, |atom, effect, _| _ = runs && effect.reads && atoms.insert(atom));
            }
        }
        Ok(())
    }
}

impl<'a> Search<'a> {
    fn new(body: Body<'a>, flow: &'a Flow) -> Self {
        let (mut defs, mut kills) = (SecondaryMap::new(), Vec::new());
        for (block, data) in body.routine.func.blocks.iter() {
            (0..).zip(&data.params).for_each(|(at, &param)| defs[param] = Some((block, Def::Param(at))));
            for (at, inst) in (0..).zip(&data.insts) {
                inst.op.defs().iter().for_each(|&def| defs[def] = Some((block, Def::Inst(at))));
                body.each_atom(&inst.op, |atom, effect, whole| {
                    kills.extend((whole && effect.kills).then_some((atom as usize, (block, at))));
                });
            }
        }
        let links = flow
            .iter()
            .flat_map(|(from, data)| data.links.iter().map(move |link| (link.to.index(), (from, link.arm))));
        let atoms = body.routine.item_count() - body.routine.func.values.len();
        Self {
            body,
            flow,
            preds: Lists::from_pairs(flow.len(), links.collect::<Vec<_>>().into_iter()),
            defs,
            kills: Lists::from_pairs(atoms, kills.into_iter()),
            live_in: SecondaryMap::new(),
            atoms_out: SecondaryMap::new(),
            ran: SecondaryMap::new(),
            pending: Vec::new(),
        }
    }

    fn value(&mut self, vertex: Vertex, at: u32, value: Value) {
        self.body.routine.each_need(value, |item| self.pending.push((vertex, at, item)));
    }

    fn operands(&mut self, vertex: Vertex, at: u32, op: &Op) {
        op.each_use(|value| self.value(vertex, at, value));
        self.body
            .each_atom(op, |atom, effect, _| self.pending.extend(effect.reads.then_some((vertex, at, atom))));
    }

    /// Carries the need for `item` from before instruction `at` to the start of `vertex`, and on to the ends of
    /// the vertices before.
    fn carry(&mut self, vertex: Vertex, at: u32, item: u32) {
        let (routine, block) = (self.body.routine, self.flow[vertex].block);
        let def = match routine.item(item) {
            Item::Value(value) => self.defs[value],
            Item::Atom(_) => {
                self.atoms_out[vertex].extend((at == END).then_some(item));
                let kills = &self.kills[item as usize];
                let first = kills.get(kills.partition_point(|kill| Some(kill.0) < block));
                if first.is_some_and(|kill| Some(kill.0) == block && kill.1 < at) {
                    return;
                }
                None
            }
        };
        if let Some((home, Def::Inst(index))) = def.filter(|def| Some(def.0) == block) {
            let op = &routine.func.blocks[home].insts[index as usize].op;
            if is_pure(op) && self.ran[vertex].insert(item) {
                self.operands(vertex, index, op);
            }
            return;
        }
        if !self.live_in[vertex].insert(item) {
            return;
        }
        for way in 0..self.preds[vertex.index()].len() {
            let (pred, arm) = self.preds[vertex.index()][way];
            let edge = self.flow[pred]
                .block
                .zip(arm)
                .map(|(from, arm)| &routine.func.blocks[from].term.edges()[arm as usize]);
            match edge.zip(def) {
                Some((edge, (home, Def::Param(at)))) if home == edge.to => {
                    self.value(pred, END, edge.args[at as usize])
                }
                _ => self.pending.push((pred, END, item)),
            }
        }
    }
}
