//! The site map: every byte has one purpose, and everything that the plan needs has one site.

use std::ops::Range;

use cranelift_entity::EntityRef;
use x64_alloc::Homes;
use x64_image::{Code, Image, SiteKind};
use x64_target::{Framed, Label, Plan, Routine, TrapId};

use crate::{Result, require};

/// The routines and tables follow each other and fill the image.
pub(crate) fn outline(plan: &Plan, image: &Image) -> Result {
    let counts = [image.routines.len(), image.tables.len(), image.call_tables.len()]
        == [plan.routines.len(), plan.tables.len(), plan.call_tables.len()];
    require(
        counts && i32::try_from(image.bytes.len()).is_ok(),
        "it does not have the plan's routines and tables",
    )?;
    let mut end = 0;
    for code in &image.routines {
        let starts = code.sites.first().is_some_and(|site| (site.start, site.kind) == (0, SiteKind::Entry));
        let ordered = code.spans().all(|(_, span)| span.start <= span.end);
        require(code.bytes.start as usize == end && starts && ordered, "its sites leave a gap or overlap")?;
        end = code.bytes.end as usize;
    }
    let mut follows = |start: u32, table: &[u8]| {
        let start = start as usize;
        let padded = start == end.next_multiple_of(8)
            && image.bytes.get(end..start).is_some_and(|gap| gap.iter().all(|&byte| byte == 0));
        end = start + table.len();
        padded && image.bytes.get(start..end) == Some(table)
    };
    for (&start, table) in image.tables.iter().zip(plan.tables.values()) {
        require(follows(start, table), "a constant table differs")?;
    }
    for (&start, entries) in image.call_tables.iter().zip(plan.call_tables.values()) {
        let distances = entries.iter().map(|id| image.routines[id.index()].bytes.start.wrapping_sub(start));
        require(
            follows(start, &distances.flat_map(u32::to_le_bytes).collect::<Vec<_>>()),
            "a table of routines differs",
        )?;
    }
    require(end == image.bytes.len(), "some bytes belong to nothing")
}

/// Where the sites that can be jumped to start.
pub(crate) struct Map {
    labels: Vec<Option<u32>>,
    edges: Vec<[Option<u32>; 2]>,
    traps: Vec<Option<u32>>,
    early_traps: Vec<Option<u32>>,
    /// The blocks that have a frame, if the routine builds it only at the plan's prologue.
    pub(crate) framed: Option<Framed>,
    tables: Vec<Option<u32>>,
    catches: Vec<Option<u32>>,
    /// Each group of traps, in order, with its first.
    groups: Vec<(u32, TrapId)>,
    unwind: Option<u32>,
    overflow: Option<u32>,
    pub(crate) constants: Range<u32>,
}

const MISSING: &str = "a site that is needed is missing";

impl Map {
    /// Only a block's first site and an edge's first site are entries. `routine` checks that the others follow them.
    pub(crate) fn new(routine: &Routine, homes: &Homes, code: &Code) -> Result<Self> {
        let blocks = routine.blocks.len();
        let mut map = Self {
            labels: vec![None; blocks],
            edges: vec![[None; 2]; blocks],
            traps: vec![None; routine.traps.len()],
            early_traps: vec![None; routine.traps.len()],
            framed: routine.framed(),
            tables: vec![None; blocks],
            catches: vec![None; blocks],
            groups: Vec::new(),
            unwind: None,
            overflow: None,
            constants: 0..0,
        };
        let block = |number: u32| {
            routine.blocks.values().as_slice().get(number as usize).ok_or("a site names no block")
        };
        for (kind, span) in code.spans() {
            let is_prologue =
                |framed: &mut Framed| kind == SiteKind::Inst { block: framed.start().as_u32(), index: 0 };
            map.framed.take_if(|framed| is_prologue(framed) && span.is_empty());
            let slot = match kind {
                SiteKind::EarlyTrap { trap } => map.early_traps.get_mut(trap as usize),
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
                SiteKind::TrapGroup { first } => {
                    require(routine.traps.is_valid(TrapId::from_u32(first)), "a site names no trap")?;
                    map.groups.push((span.start, TrapId::from_u32(first)));
                    continue;
                }
                SiteKind::Trap { trap } | SiteKind::ShortTrap { trap } => map.traps.get_mut(trap as usize),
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
        let stubs = if has_frame { &self.traps } else { &self.early_traps };
        stubs[trap.index()].ok_or(MISSING)
    }

    pub(crate) fn jump_table(&self, label: Label) -> Result<u32> {
        self.tables[label.index()].ok_or(MISSING)
    }

    pub(crate) fn catch(&self, label: Label) -> Result<u32> {
        self.catches[label.index()].ok_or(MISSING)
    }

    /// The first trap of the group at `address`.
    pub(crate) fn group(&self, address: u32) -> Result<TrapId> {
        let at = self.groups.binary_search_by_key(&address, |group| group.0).map_err(|_| MISSING)?;
        Ok(self.groups[at].1)
    }

    pub(crate) fn unwind(&self) -> Result<u32> {
        self.unwind.ok_or(MISSING)
    }

    pub(crate) fn overflow(&self) -> Result<u32> {
        self.overflow.ok_or(MISSING)
    }
}
