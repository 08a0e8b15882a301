//! Passes over natural loops. An irreducible cycle is left as it is.

mod hoist;
mod pressure;
mod rotate;
mod summary;
mod unroll;

use xir_core::cfg::{Cfg, Dominators, Lists, Loops};
use xir_core::entity::EntityRef;
use xir_core::{Block, Function};

pub(crate) use hoist::hoist;
pub(crate) use rotate::rotate;
pub(crate) use unroll::unroll;

use crate::edit::{Arm, Incoming};

/// The loops of a canonical function, each named by its header.
struct Nest {
    dominators: Dominators,
    loops: Loops,
    incoming: Incoming,
    /// For each header, in order: itself, the other blocks directly in its loop, and its inner loops' headers.
    members: Lists<Block>,
    /// In order, so outer loops come before their inner ones.
    headers: Vec<Block>,
}

impl Nest {
    fn new(func: &Function) -> Self {
        let cfg = Cfg::of(func);
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        let headers: Vec<_> = func.blocks.keys().filter(|&block| loops.is_header(block)).collect();
        let inner = (0..func.blocks.len())
            .map(Block::new)
            .filter_map(|block| Some((loops.parent(block)?.index(), block)));
        let pairs = headers.iter().map(|&header| (header.index(), header)).chain(inner);
        let members = Lists::from_pairs(func.blocks.len(), pairs);
        Self { dominators, loops, incoming: Incoming::new(func), members, headers }
    }

    fn members(&self, header: Block) -> &[Block] {
        &self.members[header.index()]
    }

    /// Whether `block` is one of [`Self::members`]. An edge from one of a loop's own blocks to any other leaves it.
    fn is_member(&self, header: Block, block: Block) -> bool {
        block == header || self.loops.parent(block) == Some(header)
    }

    /// The edges that enter the loop.
    fn entries(&self, header: Block) -> impl Iterator<Item = Arm> {
        self.incoming[header].iter().copied().filter(move |arm| !self.dominators.dominates(header, arm.from))
    }

    /// The edges that repeat the loop.
    fn latches(&self, header: Block) -> impl Iterator<Item = Arm> {
        self.incoming[header].iter().copied().filter(move |arm| self.dominators.dominates(header, arm.from))
    }
}
