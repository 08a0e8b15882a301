//! Finds memory that is set part by part before any of it is read. What it held until then is dead.

mod loops;

use std::ops::Range;

use hashbrown::HashMap;
use xir_core::cfg::Cfg;
use xir_core::{Block, Function, Shapes, Value};

use crate::effects::Effects;
use crate::frame::Bits;
use crate::place::Places;
use crate::routine::ON_STACK;

/// Where a [`Refill`] starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Start {
    /// At the instruction with this position.
    Inst(usize),
    /// On the edge to the header of a loop.
    Loop(Block),
}

/// Bytes that every path from `start` in `block` sets before it reads one or returns.
#[derive(Clone, Debug)]
pub(crate) struct Refill {
    pub(crate) block: Block,
    pub(crate) start: Start,
    pub(crate) root: Value,
    pub(crate) range: Range<u32>,
    /// Whether one instruction sets them all, and so says as much itself.
    pub(crate) at_once: bool,
}

/// A function in SSA form, with all that it takes to read its instructions.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) func: &'a Function,
    pub(crate) cfg: &'a Cfg,
    pub(crate) places: &'a Places,
    pub(crate) effects: &'a Effects,
    pub(crate) shapes: &'a Shapes,
}

impl Subject<'_> {
    /// The refills, by block and start.
    pub(crate) fn refills(self) -> Vec<Refill> {
        let mut refills = loops::find(self);
        self.cfg.rpo().iter().for_each(|&block| self.within(block, &mut refills));
        let size = |root| self.places.get(root).map_or(0, |place| self.shapes.size(place.shape));
        refills.retain(|refill| size(refill.root) <= ON_STACK);
        refills.sort_by_key(|refill| (refill.block, refill.start, refill.root, refill.range.start));
        refills
    }

    /// Finds the runs of writes at fixed places in `block`.
    fn within(self, block: Block, refills: &mut Vec<Refill>) {
        let (mut batches, mut effects) = (HashMap::<Value, Batch>::new(), Vec::new());
        for (at, inst) in self.func.blocks[block].insts.iter().enumerate() {
            self.effects
                .each(&inst.op, self.places, self.shapes, |root, effect| effects.push((root, effect)));
            for &(root, effect) in effects.iter().filter(|(_, effect)| effect.reads) {
                batches.entry(root).or_insert_with(|| Batch::new(at)).read(at, effect.range());
            }
            for (root, effect) in effects.drain(..).filter(|(_, effect)| effect.kills) {
                let batch = batches.entry(root).or_insert_with(|| Batch::new(at));
                if batch.exposed.blocker(wide(effect.range())).is_some() {
                    if batch.last_read == Some(at) {
                        continue;
                    }
                    std::mem::replace(batch, Batch::new(at)).finish(block, root, refills);
                }
                batch.set.add(wide(effect.range()));
                batch.writes.push((effect.start, effect.end));
            }
        }
        batches.into_iter().for_each(|(root, batch)| batch.finish(block, root, refills));
    }
}

/// Writes to one root, none of them to a byte that was read as it stood at `first`.
struct Batch {
    first: usize,
    writes: Vec<(u32, u32)>,
    set: Bits,
    exposed: Bits,
    /// No batch can start at an instruction that reads.
    last_read: Option<usize>,
}

impl Batch {
    fn new(first: usize) -> Self {
        Self { first, writes: Vec::new(), set: Bits::default(), exposed: Bits::default(), last_read: None }
    }

    fn read(&mut self, at: usize, range: Range<u32>) {
        self.last_read = Some(at);
        if !self.set.has(wide(range.clone())) {
            self.exposed.add(wide(range));
        }
    }

    fn finish(mut self, block: Block, root: Value, refills: &mut Vec<Refill>) {
        self.writes.sort_unstable();
        for range in self.set.ranges().iter().map(|range| range.start as u32..range.end as u32) {
            let at_once = self.writes.binary_search(&(range.start, range.end)).is_ok();
            refills.push(Refill { block, start: Start::Inst(self.first), root, range, at_once });
        }
    }
}

fn wide(range: Range<u32>) -> Range<u64> {
    range.start.into()..range.end.into()
}
