//! Answers whether memory may have changed between two points, by a bounded walk back through the graph.

use xir_core::cfg::Cfg;
use xir_core::entity::EntityRef;
use xir_core::{Block, Function};

use super::{Place, Places};

/// The most blocks and writes that one question may look at.
const REACH: usize = 400;
/// What each question adds to the fuel that all share, so that the total stays linear.
const REFILL: usize = 24;

/// A place in the code: a block, and how many of its writes have happened.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(crate) block: Block,
    pub(crate) writes: u32,
}

/// What each block may write, in order.
pub(crate) struct Writes<'a> {
    cfg: &'a Cfg,
    places: Vec<Place>,
    spans: Vec<(u32, u32)>,
    /// The block that is being listed afresh, and its earlier list, which stands in for the whole of it.
    open: Option<(Block, (u32, u32))>,
    /// For each block, the last question that reached it.
    seen: Vec<u32>,
    question: u32,
    stack: Vec<Block>,
    fuel: usize,
}

impl<'a> Writes<'a> {
    /// No block writes anything yet.
    pub(crate) fn new(cfg: &'a Cfg) -> Self {
        let (spans, seen) = (vec![(0, 0); cfg.node_count()], vec![0; cfg.node_count()]);
        Self {
            cfg,
            places: Vec::new(),
            spans,
            open: None,
            seen,
            question: 0,
            stack: Vec::new(),
            fuel: 50 * REACH,
        }
    }

    /// Records the writes of every block.
    pub(crate) fn scan(&mut self, func: &Function, places: &Places) {
        for (id, block) in &func.blocks {
            self.begin(id);
            for inst in &block.insts {
                places.each_write(&func.values, &inst.op, |place| self.push(id, place));
            }
        }
        self.open = None;
    }

    /// Starts the list of `block` afresh.
    pub(crate) fn begin(&mut self, block: Block) {
        let end = self.places.len() as u32;
        self.open = Some((block, std::mem::replace(&mut self.spans[block.index()], (end, end))));
    }

    /// Adds a write to `block`, which was begun last.
    #[inline]
    pub(crate) fn push(&mut self, block: Block, place: Place) {
        self.places.push(place);
        self.spans[block.index()].1 += 1;
    }

    /// The point after all that `block` has so far.
    #[inline]
    pub(crate) fn end(&self, block: Block) -> Point {
        Point { block, writes: self.of(block).len() as u32 }
    }

    #[inline]
    fn of(&self, block: Block) -> &[Place] {
        let (start, end) = self.spans[block.index()];
        &self.places[start as usize..end as usize]
    }

    /// Whether `place` is surely unchanged at `to` since the last time at `from`, which dominates it.
    pub(crate) fn preserves(&mut self, place: &Place, from: Point, to: Point) -> bool {
        self.fuel += REFILL;
        let granted = self.fuel.min(REACH);
        let mut left = granted;
        let preserved = self.walk(place, from, to, &mut left).is_some();
        self.fuel -= granted - left;
        preserved
    }

    fn walk(&mut self, place: &Place, from: Point, to: Point, left: &mut usize) -> Option<()> {
        let pass = |writes: &[Place], steps: usize, left: &mut usize| {
            *left = left.checked_sub(writes.len() + steps)?;
            (!writes.iter().any(|write| write.may_overlap(place))).then_some(())
        };
        if from.block == to.block {
            return pass(&self.of(to.block)[from.writes as usize..to.writes as usize], 0, left);
        }
        let preds = self.cfg.preds(to.block);
        pass(&self.of(to.block)[..to.writes as usize], preds.len(), left)?;
        pass(&self.of(from.block)[from.writes as usize..], 0, left)?;
        self.question += 1;
        self.seen[from.block.index()] = self.question;
        self.stack.clear();
        self.stack.extend(preds);
        while let Some(block) = self.stack.pop() {
            if std::mem::replace(&mut self.seen[block.index()], self.question) != self.question {
                let (start, end) =
                    self.open.filter(|open| open.0 == block).map_or(self.spans[block.index()], |open| open.1);
                pass(&self.places[start as usize..end as usize], self.cfg.preds(block).len(), left)?;
                self.stack.extend(self.cfg.preds(block));
            }
        }
        Some(())
    }
}
