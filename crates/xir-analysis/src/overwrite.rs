//! Must-overwrite analysis: memory that is set part by part before any of it is read. Its old content is dead.

use std::ops::Range;

use hashbrown::HashMap;
use xir_core::cfg::Cfg;
use xir_core::{Block, Value};

use crate::fill_loops;
use crate::memory::Memory;
use crate::ranges::RangeSet;

/// Memory that is dead across suspensions moves from the frame to the stack, so larger roots are not analysed.
pub const MAX_BYTES: u32 = 256 << 10;

/// Where an [`Overwrite`] starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    /// At the instruction with this index.
    Inst(usize),
    /// On the edge to this loop header.
    Loop(Block),
}

/// Bytes that every path from some point sets before it reads one or returns, though no one instruction does.
#[derive(Clone, Debug)]
pub struct Overwrite {
    /// The block of that point.
    pub block: Block,
    /// The point within it.
    pub start: Start,
    /// The slot or parameter.
    pub root: Value,
    /// The bytes.
    pub range: Range<u32>,
}

/// The overwrites by counted loops and by runs of stores, sorted by block and start.
pub fn find(memory: Memory<'_>, cfg: &Cfg) -> Vec<Overwrite> {
    let fills = fill_loops::find(memory, cfg).into_iter();
    let mut found: Vec<_> = fills
        .map(|(block, header, root, range)| Overwrite { block, start: Start::Loop(header), root, range })
        .collect();
    cfg.rpo().iter().for_each(|&block| in_block(memory, block, &mut found));
    found.retain(|overwrite| memory.places.get(overwrite.root).is_some_and(|root| root.size <= MAX_BYTES));
    found.sort_by_key(|overwrite| (overwrite.block, overwrite.start, overwrite.root, overwrite.range.start));
    found
}

fn in_block(memory: Memory<'_>, block: Block, found: &mut Vec<Overwrite>) {
    let (mut runs, mut effects) = (HashMap::<Value, Run>::new(), Vec::new());
    for (at, inst) in memory.func.blocks[block].insts.iter().enumerate() {
        memory.each_effect(&inst.op, |root, effect| effects.push((root, effect)));
        for &(root, effect) in effects.iter().filter(|(_, effect)| effect.reads) {
            let run = runs.entry(root).or_insert_with(|| Run::new(at));
            run.last_read = Some(at);
            if !run.written.covers(wide(effect.range())) {
                run.exposed.add(wide(effect.range()));
            }
        }
        for (root, effect) in effects.drain(..).filter(|(_, effect)| effect.kills) {
            let run = runs.entry(root).or_insert_with(|| Run::new(at));
            if run.exposed.overlap_end(wide(effect.range())).is_some() {
                // No run can start at an instruction that reads.
                if run.last_read == Some(at) {
                    continue;
                }
                std::mem::replace(run, Run::new(at)).finish(block, root, found);
            }
            run.written.add(wide(effect.range()));
            run.writes.push((effect.start, effect.end));
        }
    }
    runs.into_iter().for_each(|(root, run)| run.finish(block, root, found));
}

/// Writes to one root, none of them to a byte that was read as it stood at instruction `first`.
#[derive(Default)]
struct Run {
    first: usize,
    writes: Vec<(u32, u32)>,
    written: RangeSet,
    /// The bytes that were read before they were written.
    exposed: RangeSet,
    last_read: Option<usize>,
}

impl Run {
    fn new(first: usize) -> Self {
        Self { first, ..Self::default() }
    }

    fn finish(mut self, block: Block, root: Value, found: &mut Vec<Overwrite>) {
        self.writes.sort_unstable();
        for range in self.written.ranges().iter().map(|range| range.start as u32..range.end as u32) {
            if self.writes.binary_search(&(range.start, range.end)).is_err() {
                found.push(Overwrite { block, start: Start::Inst(self.first), root, range });
            }
        }
    }
}

fn wide(range: Range<u32>) -> Range<u64> {
    range.start.into()..range.end.into()
}
