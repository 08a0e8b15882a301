//! The site map: every byte has one purpose, and everything that the plan needs has one site.

use std::ops::Range;

use cranelift_entity::EntityRef;
use x64_alloc::Homes;
use x64_image::SiteKind;
use x64_target::{Framed, Label, Routine, TrapId};

use crate::routine::Span;
use crate::{Result, require};

/// Where the sites that can be jumped to start.
pub(crate) struct Map {
    labels: Vec<Option<u32>>,
    edges: Vec<[Option<u32>; 2]>,
    /// The stub of each trap, and the tail of the group that it starts: without a frame, and with one.
    stubs: Vec<[Option<u32>; 2]>,
    tails: Vec<[Option<u32>; 2]>,
    /// The blocks that have a frame, if the routine builds it only at the plan's prologue.
    pub(crate) framed: Option<Framed>,
    tables: Vec<Option<u32>>,
    catches: Vec<Option<u32>>,
    unwind: Option<u32>,
    overflow: Option<u32>,
    pub(crate) constants: Range<u32>,
}

const MISSING: &str = "a site that is needed is missing";

impl Map {
    /// Only a block's first site and an edge's first site are entries. `routine` checks that the others follow them.
    pub(crate) fn new(routine: &Routine, homes: &Homes, spans: impl Iterator<Item = Span>) -> Result<Self> {
        let blocks = routine.blocks.len();
        let mut map = Self {
            labels: vec![None; blocks],
            edges: vec![[None; 2]; blocks],
            stubs: vec![[None; 2]; routine.traps.len()],
            tails: vec![[None; 2]; routine.traps.len()],
            framed: routine.framed(),
            tables: vec![None; blocks],
            catches: vec![None; blocks],
            unwind: None,
            overflow: None,
            constants: 0..0,
        };
        let block = |number: u32| {
            routine.blocks.values().as_slice().get(number as usize).ok_or("a site names no block")
        };
        for (kind, span) in spans {
            require(span.start <= span.end, "its sites are out of order")?;
            let is_prologue =
                |framed: &mut Framed| kind == SiteKind::Inst { block: framed.start().as_u32(), index: 0 };
            map.framed.take_if(|framed| is_prologue(framed) && span.is_empty());
            let slot = match kind {
                SiteKind::Inst { block, index: 0 } => map.labels.get_mut(block as usize),
                SiteKind::Term { block: number } if block(number)?.insts.is_empty() => {
                    map.labels.get_mut(number as usize)
                }
                SiteKind::Early { block: number, arm } | SiteKind::Transition { block: number, arm } => {
                    block(number)?;
                    let moves = homes.blocks[Label::from_u32(number)]
                        .edge(arm.into())
                        .ok_or("a site copies nothing")?;
                    if matches!(kind, SiteKind::Early { .. }) == moves.early.is_empty() {
                        continue;
                    }
                    map.edges[number as usize].get_mut(usize::from(arm))
                }
                SiteKind::EarlyTrap { trap } => map.stubs.get_mut(trap as usize).map(|it| &mut it[0]),
                SiteKind::Trap { trap } | SiteKind::ShortTrap { trap } => {
                    map.stubs.get_mut(trap as usize).map(|it| &mut it[1])
                }
                SiteKind::EarlyTrapGroup { first } => map.tails.get_mut(first as usize).map(|it| &mut it[0]),
                SiteKind::TrapGroup { first } => map.tails.get_mut(first as usize).map(|it| &mut it[1]),
                SiteKind::JumpTable { block } => map.tables.get_mut(block as usize),
                SiteKind::Catch { block } => map.catches.get_mut(block as usize),
                SiteKind::Unwind => Some(&mut map.unwind),
                SiteKind::Overflow => Some(&mut map.overflow),
                SiteKind::Constants if map.constants.is_empty() => {
                    map.constants = span;
                    continue;
                }
                SiteKind::Constants => None,
                _ => continue,
            };
            require(
                slot.is_some_and(|slot| slot.replace(span.start).is_none()),
                "a site is unknown or there twice",
            )?;
        }
        require(map.labels.iter().all(Option::is_some), MISSING).map(|()| map)
    }

    pub(crate) fn label(&self, label: Label) -> Result<u32> {
        self.labels[label.index()].ok_or(MISSING)
    }

    pub(crate) fn edge(&self, from: Label, arm: usize) -> Result<u32> {
        self.edges[from.index()].get(arm).copied().flatten().ok_or(MISSING)
    }

    pub(crate) fn trap(&self, trap: TrapId, has_frame: bool) -> Result<u32> {
        self.stubs[trap.index()][usize::from(has_frame)].ok_or(MISSING)
    }

    pub(crate) fn jump_table(&self, label: Label) -> Result<u32> {
        self.tables[label.index()].ok_or(MISSING)
    }

    pub(crate) fn catch(&self, label: Label) -> Result<u32> {
        self.catches[label.index()].ok_or(MISSING)
    }

    /// The tail of the group that starts with `first`.
    pub(crate) fn group(&self, first: TrapId, has_frame: bool) -> Result<u32> {
        self.tails[first.index()][usize::from(has_frame)].ok_or(MISSING)
    }

    pub(crate) fn unwind(&self) -> Result<u32> {
        self.unwind.ok_or(MISSING)
    }

    pub(crate) fn overflow(&self) -> Result<u32> {
        self.overflow.ok_or(MISSING)
    }
}
