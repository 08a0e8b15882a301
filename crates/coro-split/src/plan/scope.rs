//! The blocks that some entries of a coro reach before it suspends or returns, and the owner in each.

use coro_prepare::{Coro, CoroId};
use frame_layout::Entry;
use xir_analysis::liveness::{Flow, Link, Vertex, VertexData};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Term};

use super::fusion::Fusion;

/// About how many instructions surround a call of a coro.
pub(super) const CALL_COST: usize = 6;

/// Finds scopes in one coro, each at a cost in proportion to its own size.
pub(super) struct Scope<'a> {
    fusion: &'a Fusion<'a>,
    coro: Coro<'a>,
    vertices: SecondaryMap<Block, Option<Vertex>>,
    /// The blocks of the last walk, by vertex, each with the owner's number if every path agrees on it.
    pub(super) blocks: Vec<(Block, Option<u32>)>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(fusion: &'a Fusion<'a>, coro: Coro<'a>) -> Self {
        Self { fusion, coro, vertices: SecondaryMap::new(), blocks: Vec::new() }
    }

    /// Finds the blocks that `entries` reach, and returns how many instructions they have.
    pub(super) fn walk(&mut self, entries: &[Entry]) -> usize {
        let coro = self.coro;
        self.blocks.drain(..).for_each(|(block, _)| self.vertices[block] = None);
        let first_owner = |entry| (entry == Entry::Call && coro.id == CoroId::ROOT).then_some(0);
        let mut pending: Vec<_> = entries
            .iter()
            .rev()
            .filter_map(|&entry| Some((self.first_block(entry)?, first_owner(entry))))
            .collect();
        while let Some((block, owner)) = pending.pop() {
            let facts = &coro.blocks[block];
            let mut owner = facts.owner.map(|token| self.fusion.number(token)).or(owner);
            match self.vertices[block].map(|vertex| &mut self.blocks[vertex.index()].1) {
                Some(old) if *old == owner || old.is_none() => continue,
                Some(old) => (*old, owner) = (None, None),
                None => {
                    self.vertices[block] = Some(Vertex::new(self.blocks.len()));
                    self.blocks.push((block, owner));
                }
            }
            let (edges, next_owner) =
                (coro.func.blocks[block].term.edges(), owner.filter(|_| facts.callee.is_none()));
            pending.extend(
                self.arms(block, owner).iter().rev().map(|&arm| (edges[arm as usize].to, next_owner)),
            );
        }
        // A `resume` block mostly only jumps, and that costs nothing.
        let size = |&(block, _): &(Block, _)| match (&coro.func.blocks[block], coro.blocks[block].callee) {
            (data, _) if data.resume.is_some() => data.insts.len() + 1,
            (data, callee) => data.inst_count() + callee.map_or(0, |_| CALL_COST),
        };
        self.blocks.iter().map(size).sum()
    }

    /// The first block that `entry` runs, unless it continues a call that never returns.
    fn first_block(&self, entry: Entry) -> Option<Block> {
        let Entry::Resume(point) = entry else { return Some(Block::ENTRY) };
        Some(self.coro.func.blocks[self.coro.points[point].block].term.edges().first()?.to)
    }

    pub(super) fn start(&self, entry: Entry) -> Option<Vertex> {
        self.vertices[self.first_block(entry)?]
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
        let vertex = |&(block, owner): &(Block, Option<u32>)| {
            let (edges, arms) = (self.coro.func.blocks[block].term.edges(), self.arms(block, owner));
            let link = |&arm: &u32| Some(Link { to: self.vertices[edges[arm as usize].to]?, arm: Some(arm) });
            let decides = match &self.coro.blocks[block].versions[..] {
                versions @ [_, ..] if owner.is_none() => {
                    versions.iter().any(|version| version.arms.len() > 1)
                }
                _ => arms.len() > 1,
            };
            VertexData {
                block: Some(block),
                decides,
                links: arms.iter().filter_map(link).collect(),
                ..VertexData::default()
            }
        };
        self.blocks.iter().map(vertex).collect()
    }
}
