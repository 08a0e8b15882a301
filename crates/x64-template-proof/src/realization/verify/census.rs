//! Holds the declared sites against the plan, one for one, and shows that they spare the lanes.

use std::slice;

use x64_alloc::{Loc, Move};
use x64_target::{BANK, Class, Frontier, Label, Routine, Row, Term};

use super::Check;
use crate::Fault;
use crate::realization::{Part, Promise, Role, Site};

pub(super) struct Census<'a> {
    part: &'a Part<'a>,
    /// The declared sites that are not yet accounted for.
    sites: slice::Iter<'a, Site>,
    frontiers: u64,
}

impl<'a> Census<'a> {
    pub(super) fn new(sites: &'a [Site], part: &'a Part<'a>) -> Self {
        Self { part, sites: sites.iter(), frontiers: 0 }
    }

    /// The sites of a block, without its edges'.
    pub(super) fn block(&mut self, label: Label) -> Check {
        let block = &self.part.routine.blocks[label];
        if label == Routine::ENTRY {
            self.expect((label, Role::Entry), Class::Frontier(Frontier::Entry), None)?;
        }
        for inst in &block.insts {
            let result = if let [word] = *inst.defs() { Some(self.part.homes.words[word]) } else { None };
            self.expect((label, Role::Inst), inst.class(), result)?;
        }
        self.expect((label, Role::Term), block.term.class(), None)?;
        match block.term {
            Term::Branch(..) => self.expect((label, Role::Else), Class::Row(Row::BranchElse), None),
            _ => Ok(()),
        }
    }

    pub(super) fn early(&mut self, label: Label, arm: u8, it: Move) -> Check {
        self.expect((label, Role::Early(arm)), Class::Row(Row::of_move(it.bank)), Some(it.dst))
    }

    pub(super) fn materialized(&mut self, label: Label, arm: u8) -> Check {
        self.expect((label, Role::Materialized(arm)), Class::Frontier(Frontier::Materialization), None)
    }

    /// How many frontiers there were.
    pub(super) fn finish(mut self) -> Result<u64, Fault> {
        Fault::Census.unless(self.sites.next().is_none()).map(|()| self.frontiers)
    }

    /// The next site is at `place`, is of `class`, and has its result, if any, in `home`.
    #[inline]
    fn expect(&mut self, place: (Label, Role), class: Class, home: Option<Loc>) -> Check {
        let site = self.sites.next().filter(|site| (site.block, site.role) == place).ok_or(Fault::Census)?;
        match site.promise {
            Promise::Frontier(frontier) => {
                self.frontiers += 1;
                Fault::Census.unless(class == Class::Frontier(frontier))
            }
            Promise::Writes { row, clobbers, flags, result } => {
                Fault::Lane.unless(clobbers.and(BANK).is_empty())?;
                let cataloged = (clobbers, flags) == (row.clobbers(), row.clobbers_flags());
                let housed = result.map(Loc::Reg) == home.filter(|home| matches!(home, Loc::Reg(_)));
                Fault::Census.unless(class == Class::Row(row) && cataloged && housed)
            }
        }
    }
}
