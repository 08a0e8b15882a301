//! The blocks that some entries of a routine reach before it waits or returns.

use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Term};

use super::{Entry, Mode};
use crate::flow::{Flow, Link, Vertex, VertexData};
use crate::routine::{Routine, RoutineId, Version};

/// About how many instructions surround a call of a routine.
pub(super) const CALL: usize = 6;

/// What is known of the owner in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// It has this number.
    Is(u32),
    /// It depends on the path.
    Unknown,
}

/// How a block goes on.
#[derive(Clone, Copy, Debug)]
pub enum Ways<'a> {
    /// By these arms.
    Plain(&'a [u32]),
    /// By the arms of the version that has the owner.
    ByOwner(&'a [Version]),
}

impl Known {
    /// How `block` goes on for this owner.
    pub fn ways(self, routine: &Routine, block: Block) -> Ways<'_> {
        let info = &routine.info[block];
        match self {
            _ if info.versions.is_empty() => Ways::Plain(&info.arms),
            Self::Unknown => Ways::ByOwner(&info.versions),
            Self::Is(owner) => {
                let found = info.choices.binary_search_by_key(&owner, |choice| choice.0);
                Ways::Plain(found.map_or(&[], |at| &info.versions[info.choices[at].1 as usize].arms))
            }
        }
    }
}

/// Finds scopes in one routine, each at a cost in proportion to its own size.
pub(super) struct Walker<'a> {
    routine: &'a Routine,
    mode: &'a Mode<'a>,
    id: RoutineId,
    vertices: SecondaryMap<Block, Option<Vertex>>,
    /// The blocks of the last walk, by vertex.
    pub(super) blocks: Vec<(Block, Known)>,
}

impl<'a> Walker<'a> {
    pub(super) fn new(mode: &'a Mode<'a>, id: RoutineId) -> Self {
        let routine = &mode.program.routines[id];
        Self { routine, mode, id, vertices: SecondaryMap::new(), blocks: Vec::new() }
    }

    /// Finds the blocks that `entries` reach, and returns how many instructions they have.
    pub(super) fn walk(&mut self, entries: &[Entry]) -> usize {
        self.blocks.drain(..).for_each(|(block, _)| self.vertices[block] = None);
        let mut pending: Vec<_> = entries.iter().rev().filter_map(|&entry| self.start(entry)).collect();
        while let Some((block, mut known)) = pending.pop() {
            let info = &self.routine.info[block];
            if let Some(token) = info.resume {
                known = Known::Is(self.mode.program.numbers.token(token));
            }
            match self.vertices[block].map(|vertex| &mut self.blocks[vertex.index()].1) {
                Some(old) if *old == known || *old == Known::Unknown => continue,
                Some(old) => (*old, known) = (Known::Unknown, Known::Unknown),
                None => {
                    self.vertices[block] = Some(Vertex::new(self.blocks.len()));
                    self.blocks.push((block, known));
                }
            }
            let later = if info.callee.is_some() { Known::Unknown } else { known };
            let edges = self.routine.func.blocks[block].term.edges();
            pending.extend(self.arms(block, known).iter().rev().map(|&arm| (edges[arm as usize].to, later)));
        }
        let size = |&(block, _): &(Block, Known)| {
            self.routine.func.blocks[block].inst_count() + self.routine.info[block].callee.map_or(0, |_| CALL)
        };
        self.blocks.iter().map(size).sum()
    }

    /// The first block that `entry` runs, unless it is a call that never returns.
    fn start(&self, entry: Entry) -> Option<(Block, Known)> {
        match entry {
            Entry::Fresh if self.id == RoutineId::ROOT => Some((Block::ENTRY, Known::Is(0))),
            Entry::Fresh => Some((Block::ENTRY, Known::Unknown)),
            Entry::At(point) => {
                let edges = self.routine.func.blocks[self.routine.points[point]].term.edges();
                Some((edges.first()?.to, Known::Unknown))
            }
        }
    }

    pub(super) fn start_vertex(&self, entry: Entry) -> Option<Vertex> {
        self.vertices[self.start(entry)?.0]
    }

    fn arms(&self, block: Block, known: Known) -> &'a [u32] {
        match (&self.routine.func.blocks[block].term, known.ways(self.routine, block)) {
            (Term::Suspend(suspend), _) if !self.mode.hidden[suspend.token] => &[],
            (_, Ways::Plain(arms)) => arms,
            (_, Ways::ByOwner(_)) => &self.routine.info[block].arms,
        }
    }

    /// The graph of the last walk.
    pub(super) fn flow(&self) -> Flow {
        let vertex = |&(block, known): &(Block, Known)| {
            let edges = self.routine.func.blocks[block].term.edges();
            let link = |&arm: &u32| Some(Link { to: self.vertices[edges[arm as usize].to]?, arm: Some(arm) });
            let decides = match known.ways(self.routine, block) {
                Ways::Plain(arms) => arms.len() > 1,
                Ways::ByOwner(versions) => versions.iter().any(|version| version.arms.len() > 1),
            };
            let links = self.arms(block, known).iter().filter_map(link).collect();
            VertexData { block: Some(block), decides, links, ..VertexData::default() }
        };
        self.blocks.iter().map(vertex).collect()
    }
}
