//! Counted loops that set one element after another.

use std::ops::Range;

use hashbrown::HashMap;
use xir_core::cfg::{Dominators, Loops};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Shape, ShapeData, Term, Value};

use super::{Refill, Start, Subject, wide};
use crate::counter::{Counter, Definitions, Offset};
use crate::frame::Bits;
use crate::place::Place;

/// Only a nest of up to this many loops is looked at, which bounds how often a block is.
const DEPTH: usize = 4;

/// Bytes of an element that `block` sets, or the loop that it heads.
struct Write {
    root: Value,
    /// The arrays on the way to the element, each with its offset and index.
    path: Vec<(u32, Shape, Offset)>,
    range: Range<u32>,
    block: Block,
}

pub(super) fn find(subject: Subject<'_>) -> Vec<Refill> {
    let (Subject { func, cfg, .. }, mut refills) = (subject, Vec::new());
    if !subject.places.has_steps() {
        return refills;
    }
    let (dominators, definitions) = (Dominators::new(cfg), Definitions::new(func));
    let loops = Loops::new(cfg, &dominators);
    // For each header: the blocks of its loop, whether some are too deep in it, and the writes of each turn.
    let (mut bodies, mut deep) =
        (SecondaryMap::<Block, Vec<Block>>::new(), SecondaryMap::<Block, bool>::new());
    let mut writes = HashMap::<Block, Vec<Write>>::new();
    for &block in cfg.rpo().iter().rev() {
        let Some(header) = loops.innermost(block) else { continue };
        let mut around = std::iter::successors(Some(header), |&header| loops.parent(header));
        around.by_ref().take(DEPTH).for_each(|header| bodies[header].push(block));
        around.take(1).for_each(|header| deep[header] = true);
        for inst in &func.blocks[block].insts {
            subject.effects.each_on_place(&inst.op, subject.places, |place, effect| {
                if effect.kills && !place.steps.is_empty() {
                    let range = effect.within(place.offset, subject.shapes.size(place.shape)).range();
                    let path = path(place, &definitions);
                    writes.entry(header).or_default().push(Write { root: place.root, path, range, block });
                }
            });
        }
        // A header comes after all of its loop.
        let Some(own) = (block == header).then(|| writes.remove(&header)).flatten().filter(|_| !deep[header])
        else {
            continue;
        };
        bodies[header].sort_unstable();
        let Some(counted) = Counted::new(subject, &dominators, &definitions, header, &bodies[header]) else {
            continue;
        };
        let reads = counted.reads();
        for write in counted.fills(own) {
            let Write { root, ref range, .. } = write;
            if !write.path.is_empty() {
                loops
                    .parent(header)
                    .into_iter()
                    .zip([write])
                    .for_each(|(outer, write)| writes.entry(outer).or_default().push(write));
            } else if reads.get(&root).is_none_or(|reads| reads.blocker(wide(range.clone())).is_none()) {
                let (block, start, range) = (counted.entry, Start::Loop(header), range.clone());
                refills.push(Refill { block, start, root, range, at_once: false });
            }
        }
    }
    refills
}

fn path(place: &Place, definitions: &Definitions<'_>) -> Vec<(u32, Shape, Offset)> {
    place.steps.iter().map(|step| (step.offset, step.array, definitions.offset(step.index))).collect()
}

/// A loop with one way in, one way round, and one way out that does not trap.
struct Counted<'a> {
    subject: Subject<'a>,
    dominators: &'a Dominators,
    header: Block,
    body: &'a [Block],
    entry: Block,
    latch: Block,
    /// The block with the way out.
    test: Block,
    counters: HashMap<Value, Counter>,
    /// It goes round at least this often.
    turns: i128,
}

impl<'a> Counted<'a> {
    /// `body` is sorted.
    fn new(
        subject: Subject<'a>,
        dominators: &'a Dominators,
        definitions: &Definitions<'_>,
        header: Block,
        body: &'a [Block],
    ) -> Option<Self> {
        let (func, cfg) = (subject.func, subject.cfg);
        let &[entry, latch] = cfg.preds(header) else { return None };
        let inside = |block| body.binary_search(&block).is_ok();
        let traps =
            |block| matches!(func.blocks[block].term, Term::Trap(..)) && func.blocks[block].insts.is_empty();
        let leaves = |&block: &Block| cfg.succs(block).iter().any(|&next| !inside(next) && !traps(next));
        let test = only(body.iter().copied().filter(leaves))?;
        let Term::Br(cond, ways) = &func.blocks[test].term else { return None };

        let counters = definitions.counters(header, entry, latch).filter(|&(.., stride)| stride == 1);
        let counters: HashMap<_, _> = counters.map(|(param, counter, _)| (param, counter)).collect();
        let (op, tested, limit) = definitions.comparison(*cond)?;
        let turns = counters.get(&tested.base)?.at(tested).turns_while(op, limit, inside(ways[0].to));
        Some(Self { subject, dominators, header, body, entry, latch, test, counters, turns })
    }

    /// The bytes of each root that it may read.
    fn reads(&self) -> HashMap<Value, Bits> {
        let (Subject { func, places, effects, shapes, .. }, mut reads) =
            (self.subject, HashMap::<_, Bits>::new());
        for inst in self.body.iter().flat_map(|&block| &func.blocks[block].insts) {
            effects.each(&inst.op, places, shapes, |root, effect| {
                if effect.reads {
                    reads.entry(root).or_default().add(wide(effect.range()));
                }
            });
        }
        reads
    }

    /// What the whole loop sets, given what its blocks do.
    fn fills(&self, mut writes: Vec<Write>) -> Vec<Write> {
        writes.retain(|write| self.dominators.dominates(write.block, self.latch));
        writes.sort_by(|a, b| (a.root, &a.path, a.range.start).cmp(&(b.root, &b.path, b.range.start)));
        let elements = writes.chunk_by(|a, b| (a.root, &a.path) == (b.root, &b.path));
        elements.filter_map(|writes| self.fill(writes)).collect()
    }

    /// `writes` are to one element, by their starts.
    fn fill(&self, writes: &[Write]) -> Option<Write> {
        let (&(offset, array, index), outer) = writes[0].path.split_last()?;
        let &ShapeData::Array(len, element) = self.subject.shapes.data(array) else { return None };
        let size = self.subject.shapes.size(element);
        let reach =
            |end: u32, write: &Write| if write.range.start <= end { end.max(write.range.end) } else { end };
        // The last turn gets as far as the test.
        let early = writes.iter().all(|write| self.dominators.dominates(write.block, self.test));
        let index = self.counters.get(&index.base)?.at(index);
        let count = index.turns_within(0, i128::from(len) - 1).min(self.turns + i128::from(early));
        (count > 0 && writes.iter().fold(0, reach) == size).then(|| {
            let first = index.first.min(index.first + (count - 1) * index.step) as u32;
            let range = offset + first * size..offset + (first + count as u32) * size;
            Write { root: writes[0].root, path: outer.to_vec(), range, block: self.header }
        })
    }
}

fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}
