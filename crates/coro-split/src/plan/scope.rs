//! The blocks that some entries of a coro reach before it suspends or returns, and the owner in each.

use std::cell::OnceCell;

use coro_prepare::{Coro, CoroId};
use frame_layout::Entry;
use xir_analysis::liveness::{Flow, Link, Vertex, VertexData};
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Op, Term};

use super::fusion::Fusion;

/// About how many instructions surround a call of a coro.
pub(super) const CALL_COST: usize = 6;

/// A block in a scope.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub(super) block: Block,
    /// The owner's number, if every path agrees on it.
    pub(super) owner: Option<u32>,
    /// Whether it is the copy that only resumed code runs.
    is_peeled: bool,
}

/// Finds scopes in one coro, each at a cost in proportion to its own size.
pub(super) struct Scope<'a> {
    fusion: &'a Fusion<'a>,
    coro: Coro<'a>,
    /// Whether resumed code finishes the current iteration in a peeled copy, and rejoins the rest only at the header
    /// of an outermost loop or outside all loops. A jump into the middle would make the loops irreducible, and the
    /// optimiser would then leave them alone.
    pub(super) peels: bool,
    /// Whether resumed code may rejoin at each block.
    rejoins: OnceCell<SecondaryMap<Block, bool>>,
    /// The vertices of each block: its main copy, then its peeled one.
    vertices: SecondaryMap<Block, [Option<Vertex>; 2]>,
    /// The blocks of the last walk, by vertex.
    pub(super) blocks: Vec<Visit>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(fusion: &'a Fusion<'a>, coro: Coro<'a>) -> Self {
        let (rejoins, vertices, blocks) = Default::default();
        Self { fusion, coro, peels: false, rejoins, vertices, blocks }
    }

    /// Finds the blocks that `entries` reach, and returns how many instructions they have.
    pub(super) fn walk(&mut self, entries: &[Entry]) -> usize {
        let coro = self.coro;
        self.blocks.drain(..).for_each(|visit| self.vertices[visit.block] = [None; 2]);
        let mut pending: Vec<_> = entries.iter().rev().filter_map(|&entry| self.first(entry)).collect();
        while let Some(mut visit) = pending.pop() {
            let facts = &coro.blocks[visit.block];
            visit.owner = facts.owner.map(|token| self.fusion.number(token)).or(visit.owner);
            match self.vertex(visit).map(|vertex| &mut self.blocks[vertex.index()].owner) {
                Some(old) if *old == visit.owner || old.is_none() => continue,
                Some(old) => (*old, visit.owner) = (None, None),
                None => {
                    self.vertices[visit.block][usize::from(visit.is_peeled)] =
                        Some(Vertex::new(self.blocks.len()));
                    self.blocks.push(visit);
                }
            }
            pending
                .extend(self.arms(visit.block, visit.owner).iter().rev().map(|&arm| self.next(visit, arm)));
        }
        // A `resume` itself costs nothing.
        let size = |visit: &Visit| {
            coro.func.blocks[visit.block].insts.len()
                + 1
                + coro.blocks[visit.block].callee.map_or(0, |_| CALL_COST)
        };
        self.blocks.iter().map(size).sum()
    }

    /// The first block that `entry` runs, unless it continues a call that never returns.
    fn first(&self, entry: Entry) -> Option<Visit> {
        let Entry::Resume(point) = entry else {
            return Some(Visit {
                block: Block::ENTRY,
                owner: (self.coro.id == CoroId::ROOT).then_some(0),
                is_peeled: false,
            });
        };
        let block = self.coro.points[point].block;
        let has_next = !self.coro.func.blocks[block].term.edges().is_empty();
        has_next.then(|| self.next(Visit { block, owner: None, is_peeled: self.peels }, 0))
    }

    fn next(&self, from: Visit, arm: u32) -> Visit {
        let block = self.coro.func.blocks[from.block].term.edges()[arm as usize].to;
        let is_peeled = from.is_peeled && !self.rejoins.get_or_init(|| self.find_rejoins())[block];
        Visit {
            block,
            owner: from.owner.filter(|_| self.coro.blocks[from.block].callee.is_none()),
            is_peeled,
        }
    }

    /// The blocks that a call reaches without suspending, apart from those inside the loops that it then runs.
    fn find_rejoins(&self) -> SecondaryMap<Block, bool> {
        let func = self.coro.body.func;
        // Two copies of a block cannot both define a `ref` that is not rebuilt at each use.
        if func.ops().any(|op| matches!(op, Op::Arena { .. })) {
            return SecondaryMap::with_default(true);
        }
        let succs = |block| {
            self.arms(block, None).iter().map(move |&arm| func.blocks[block].term.edges()[arm as usize].to)
        };
        let cfg = Cfg::new(func.blocks.keys().map(succs).collect());
        let loops = Loops::new(&cfg, &Dominators::new(&cfg));
        cfg.rpo().iter().map(|&block| (block, loops.parent(block).is_none())).collect()
    }

    fn vertex(&self, visit: Visit) -> Option<Vertex> {
        self.vertices[visit.block][usize::from(visit.is_peeled)]
    }

    pub(super) fn start(&self, entry: Entry) -> Option<Vertex> {
        self.vertex(self.first(entry)?)
    }

    /// The blocks of which the last walk has two copies.
    pub(super) fn repeated(&self) -> Vec<Block> {
        let is_repeated = |visit: &&Visit| visit.is_peeled && self.vertices[visit.block][0].is_some();
        self.blocks.iter().filter(is_repeated).map(|visit| visit.block).collect()
    }

    fn arms(&self, block: Block, owner: Option<u32>) -> &'a [u32] {
        let facts = &self.coro.blocks[block];
        match &self.coro.func.blocks[block].term {
            Term::Suspend(suspend) if !self.fusion.hidden[suspend.token] => &[],
            _ => owner.map_or(&facts.arms, |owner| facts.arms_of(owner)),
        }
    }

    /// The graph of the last walk.
    pub(super) fn flow(&self) -> Flow {
        let vertex = |&visit: &Visit| {
            let arms = self.arms(visit.block, visit.owner);
            let link = |&arm: &u32| Some(Link { to: self.vertex(self.next(visit, arm))?, arm: Some(arm) });
            let decides = match &self.coro.blocks[visit.block].versions[..] {
                versions @ [_, ..] if visit.owner.is_none() => {
                    versions.iter().any(|version| version.arms.len() > 1)
                }
                _ => arms.len() > 1,
            };
            let links = arms.iter().filter_map(link).collect();
            VertexData { block: Some(visit.block), decides, links, ..VertexData::default() }
        };
        // Each exit will add a vertex.
        let exits = self.blocks.iter().filter(|visit| self.coro.blocks[visit.block].point.is_some()).count();
        let mut flow = Flow::with_capacity(self.blocks.len() + exits);
        for visit in &self.blocks {
            flow.push(vertex(visit));
        }
        flow
    }
}
