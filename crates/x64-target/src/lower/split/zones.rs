//! Zones: the single-entry stretches of a routine that hold no call and cross no loop's boundary.
//!
//! A word that stays within one zone is short-lived, and can have any register. Ranges are split where they leave.

use cranelift_entity::EntityRef;
use xir_core::cfg::{Cfg, Dominators, Loops};

use crate::{Inst, Label, Routine};

/// How many steps up the dominator tree a search takes.
const CLIMB: usize = 64;

/// The place before the instruction at `index`, or before the terminator.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) block: Label,
    pub(super) index: u32,
    pub(super) zone: u32,
}

#[derive(Clone, Copy, Default)]
struct BlockZones {
    /// The zones at its start and end, and after its first call. Those after its other calls follow that one.
    start: u32,
    end: u32,
    after_call: u32,
    /// For a header: its loop's interval in a preorder of the loop forest, and whether that loop has a call.
    nest: (u32, u32),
    calls: bool,
}

pub(super) struct Zones {
    cfg: Cfg<Label>,
    pub(super) dominators: Dominators<Label>,
    pub(super) loops: Loops<Label>,
    blocks: Vec<BlockZones>,
    count: u32,
}

/// The prologue counts as a call, since the registers to be had differ on its two sides.
fn ends_zone(inst: &Inst) -> bool {
    matches!(inst, Inst::Call(_) | Inst::Prologue { .. })
}

impl Zones {
    pub(super) fn new(routine: &Routine) -> Self {
        let cfg = routine.cfg();
        let (dominators, loops) = (Dominators::new(&cfg), Loops::with_irreducible(&cfg));
        let (mut blocks, mut count) = (vec![BlockZones::default(); routine.blocks.len()], 0);
        for &label in cfg.rpo() {
            let continued = |&pred: &Label| {
                let is_near =
                    cfg.rank(pred) < cfg.rank(label) && loops.innermost(pred) == loops.innermost(label);
                is_near.then(|| blocks[pred.index()].end)
            };
            let shared = cfg.preds(label).iter().map(continued).reduce(|a, b| a.filter(|_| a == b)).flatten();
            let start = shared.unwrap_or(count);
            count += u32::from(shared.is_none());
            let calls = routine.blocks[label].insts.iter().filter(|inst| ends_zone(inst)).count() as u32;
            let end = if calls == 0 { start } else { count + calls - 1 };
            blocks[label.index()] =
                BlockZones { start, end, after_call: count, nest: (0, 1), calls: calls > 0 };
            count += calls;
        }
        // Inner loops come later in reverse postorder. The entry stands for the whole routine.
        let around = |label| loops.parent(label).unwrap_or(Routine::ENTRY).index();
        for &label in cfg.rpo()[1..].iter().rev() {
            let BlockZones { nest: (_, size), calls, .. } = blocks[label.index()];
            blocks[around(label)].calls |= calls;
            blocks[around(label)].nest.1 += size;
        }
        let mut next = vec![1; blocks.len()];
        for &label in &cfg.rpo()[1..] {
            let (first, size) = (next[around(label)], blocks[label.index()].nest.1);
            blocks[label.index()].nest = (first, first + size);
            (next[around(label)], next[label.index()]) = (first + size, first + 1);
        }
        Self { cfg, dominators, loops, blocks, count }
    }

    pub(super) fn is_one(&self) -> bool {
        self.count == 1
    }

    /// The place of `label` in reverse postorder.
    pub(super) fn rank(&self, label: Label) -> u32 {
        self.cfg.rank(label).unwrap_or(0)
    }

    pub(super) fn start(&self, block: Label) -> Point {
        Point { block, index: 0, zone: self.blocks[block.index()].start }
    }

    pub(super) fn end(&self, routine: &Routine, block: Label) -> Point {
        Point { block, index: routine.blocks[block].insts.len() as u32, zone: self.blocks[block.index()].end }
    }

    /// The point after `inst`, which is at `at`.
    pub(super) fn after(&self, at: Point, inst: &Inst) -> Point {
        let zones = &self.blocks[at.block.index()];
        let zone = match inst {
            _ if !ends_zone(inst) => at.zone,
            _ if at.zone == zones.start => zones.after_call,
            _ => at.zone + 1,
        };
        Point { index: at.index + 1, zone, ..at }
    }

    /// The header of the innermost loop around `label`, or else the entry.
    pub(super) fn scope(&self, label: Label) -> Label {
        self.loops.innermost(label).unwrap_or(Routine::ENTRY)
    }

    /// Whether `label` lies in `scope`, at any depth.
    pub(super) fn contains(&self, scope: Label, label: Label) -> bool {
        let (first, end) = self.blocks[scope.index()].nest;
        (first..end).contains(&self.blocks[label.index()].nest.0)
    }

    pub(super) fn has_call(&self, scope: Label) -> bool {
        self.blocks[scope.index()].calls
    }

    /// Whether every path to `b` passes `a` first.
    pub(super) fn precedes(&self, a: Point, b: Point) -> bool {
        if a.block == b.block { a.index <= b.index } else { self.dominators.dominates(a.block, b.block) }
    }

    /// `label` and its nearest dominators.
    pub(super) fn climb(&self, label: Label) -> impl Iterator<Item = Label> {
        std::iter::successors(Some(label), |&label| self.dominators.idom(label)).take(CLIMB)
    }
}
