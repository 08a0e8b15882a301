//! Counted loops that set one element of an array after another, and read none of what they set.

use std::ops::Range;

use hashbrown::HashMap;
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Shape, ShapeData, Term, Value};

use crate::induction::{Counter, Definitions, Offset};
use crate::memory::Memory;
use crate::ranges::RangeSet;

/// Only nests of up to this many loops are analysed, which bounds how often a block is visited.
const MAX_DEPTH: usize = 4;

/// Bytes of an element that `block` sets, or the loop that it heads.
struct Write {
    root: Value,
    /// The arrays on the way to the element, outermost first, each with its offset and index.
    path: Vec<(u32, Shape, Offset)>,
    range: Range<u32>,
    block: Block,
}

/// For each filled range: the block before the loop, the loop's header, the root, and the bytes.
pub(crate) fn find(memory: Memory<'_>, cfg: &Cfg) -> Vec<(Block, Block, Value, Range<u32>)> {
    let (Memory { func, places, .. }, mut found) = (memory, Vec::new());
    if !places.has_indices() {
        return found;
    }
    let (dominators, definitions) = (Dominators::new(cfg), Definitions::new(func));
    let loops = Loops::new(cfg, &dominators);
    // For each header: the blocks of its loop, whether some are too deep in it, and the writes of one iteration.
    let (mut bodies, mut too_deep) =
        (SecondaryMap::<Block, Vec<Block>>::new(), SecondaryMap::<Block, bool>::new());
    let mut writes = HashMap::<Block, Vec<Write>>::new();
    for &block in cfg.rpo().iter().rev() {
        let Some(header) = loops.innermost(block) else { continue };
        let mut around = std::iter::successors(Some(header), |&header| loops.parent(header));
        around.by_ref().take(MAX_DEPTH).for_each(|header| bodies[header].push(block));
        around.take(1).for_each(|header| too_deep[header] = true);
        for inst in &func.blocks[block].insts {
            memory.each_effect_on_place(&inst.op, |ptr, place, effect| {
                if effect.kills && !place.is_fixed() {
                    let steps =
                        places.path(ptr).filter_map(|step| Some((places.get(step.array)?, step.index)));
                    let mut path: Vec<_> = steps
                        .map(|(array, index)| (array.offset, array.shape, definitions.offset(index)))
                        .collect();
                    path.reverse();
                    let range = effect.shifted(place.offset).range();
                    writes.entry(header).or_default().push(Write { root: place.root, path, range, block });
                }
            });
        }
        // In postorder, a header comes after all of its loop.
        if block != header || too_deep[header] {
            continue;
        }
        let Some(own) = writes.remove(&header) else { continue };
        let body = &mut bodies[header];
        body.sort_unstable();
        let Some(counted) = Counted::new(memory, cfg, &dominators, &definitions, header, body) else {
            continue;
        };
        let mut reads = HashMap::<_, RangeSet>::new();
        for inst in body.iter().flat_map(|&block| &func.blocks[block].insts) {
            memory.each_effect(&inst.op, |root, effect| {
                if effect.reads {
                    reads.entry(root).or_default().add(effect.start.into()..effect.end.into());
                }
            });
        }
        for write in counted.fills(own) {
            let bytes = write.range.start.into()..write.range.end.into();
            if !write.path.is_empty() {
                if let Some(outer) = loops.parent(header) {
                    writes.entry(outer).or_default().push(write);
                }
            } else if reads.get(&write.root).is_none_or(|reads| reads.overlap_end(bytes).is_none()) {
                found.push((counted.entry, header, write.root, write.range));
            }
        }
    }
    found
}

/// A loop with one entry, one back edge, and one exit that does not trap.
struct Counted<'a> {
    memory: Memory<'a>,
    dominators: &'a Dominators,
    header: Block,
    entry: Block,
    latch: Block,
    /// The block with the exit.
    test: Block,
    counters: HashMap<Value, Counter>,
    /// The back edge is taken at least this often.
    trips: i128,
}

impl<'a> Counted<'a> {
    /// `body` is sorted.
    fn new(
        memory: Memory<'a>,
        cfg: &Cfg,
        dominators: &'a Dominators,
        definitions: &Definitions<'_>,
        header: Block,
        body: &[Block],
    ) -> Option<Self> {
        let blocks = &memory.func.blocks;
        let &[entry, latch] = cfg.preds(header) else { return None };
        let inside = |block| body.binary_search(&block).is_ok();
        let traps = |block| matches!(blocks[block].term, Term::Trap(..)) && blocks[block].insts.is_empty();
        let exits = |&block: &Block| cfg.succs(block).iter().any(|&next| !inside(next) && !traps(next));
        let mut exiting = body.iter().copied().filter(exits);
        let test = exiting.next().filter(|_| exiting.next().is_none())?;
        let Term::Br(cond, edges) = &blocks[test].term else { return None };

        let counters = definitions.counters(header, entry, latch).filter(|&(.., stride)| stride == 1);
        let counters: HashMap<_, _> = counters.map(|(param, counter, _)| (param, counter)).collect();
        let (op, tested, limit) = definitions.comparison(*cond)?;
        let trips = counters.get(&tested.base)?.at(tested).iterations_while(op, limit, inside(edges[0].to));
        Some(Self { memory, dominators, header, entry, latch, test, counters, trips })
    }

    /// What the whole loop sets, given what one iteration does.
    fn fills(&self, mut writes: Vec<Write>) -> Vec<Write> {
        writes.retain(|write| self.dominators.dominates(write.block, self.latch));
        writes.sort_by(|a, b| (a.root, &a.path, a.range.start).cmp(&(b.root, &b.path, b.range.start)));
        let elements = writes.chunk_by(|a, b| (a.root, &a.path) == (b.root, &b.path));
        elements.filter_map(|writes| self.fill(writes)).collect()
    }

    /// `writes` are to one element, sorted by their starts.
    fn fill(&self, writes: &[Write]) -> Option<Write> {
        let (&(offset, array, index), outer) = writes[0].path.split_last()?;
        let &ShapeData::Array(len, element) = self.memory.shapes.data(array) else { return None };
        let size = self.memory.shapes.size(element);
        let extend =
            |end: u32, write: &Write| if write.range.start <= end { end.max(write.range.end) } else { end };
        // The last iteration gets as far as the test.
        let before_test = writes.iter().all(|write| self.dominators.dominates(write.block, self.test));
        let index = self.counters.get(&index.base)?.at(index);
        let count = index.iterations_within(0, i128::from(len) - 1).min(self.trips + i128::from(before_test));
        (count > 0 && writes.iter().fold(0, extend) == size).then(|| {
            let first = index.first.min(index.first + (count - 1) * index.step) as u32;
            let range = offset + first * size..offset + (first + count as u32) * size;
            Write { root: writes[0].root, path: outer.to_vec(), range, block: self.header }
        })
    }
}
