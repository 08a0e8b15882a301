//! The bits of the frame that a call uses, so that callers and callees can be checked one at a time.

use hashbrown::HashSet;
use xir_core::Block;
use xir_core::entity::EntitySet;

use crate::error::{Error, Fault};
use crate::items::Items;
use crate::places::Columns;
use crate::set::Set;
use crate::trace::Trace;
use crate::witness::Bits;

/// A routine, called in one of its cases or in any way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callee {
    pub(crate) routine: usize,
    pub(crate) case: Option<usize>,
}

/// Sorted ranges that do not touch, for each routine in general and then in each of its cases.
pub(crate) struct Table(Vec<Vec<Vec<Bits>>>);

impl Table {
    pub(crate) fn of(&self, callee: Callee) -> &[Bits] {
        &self.0[callee.routine][callee.case.map_or(0, |case| case + 1)]
    }

    fn overlaps(&self, callee: Callee, bits: &Bits) -> bool {
        let ranges = self.of(callee);
        ranges
            .get(ranges.partition_point(|range| range.end <= bits.start))
            .is_some_and(|range| range.start < bits.end)
    }
}

type Traced<'a> = [(Items<'a>, Trace)];

pub(crate) struct Footprints {
    /// For each routine, the blocks that each of its cases can run.
    cases: Vec<Vec<EntitySet<Block>>>,
    /// What a call may write in a step in which it returns.
    pub(crate) running: Table,
    /// What it may write at all.
    pub(crate) written: Table,
}

impl Footprints {
    pub(crate) fn of_writes(traced: &Traced) -> Result<Self, Error> {
        for (index, (items, trace)) in traced.iter().enumerate() {
            if let Some(&(block, _)) = trace.calls.iter().find(|call| call.1.routine <= index) {
                return Err(items.error_in(block, "the order of the routines", Fault::Differs));
            }
        }
        let reach = |items: &Items| {
            items.routine.cases.iter().map(|args| crate::fold::reachable(items, args)).collect()
        };
        let cases: Vec<_> = traced.iter().map(|(items, _)| reach(items)).collect();
        let [running, written] = [false, true].map(|with_exits| {
            gather(traced, &cases, |routine, runs| {
                let writes = traced[routine]
                    .1
                    .writes
                    .iter()
                    .filter(|it| runs(it.block) && (with_exits || !it.is_exit));
                writes.map(|write| write.bits.clone()).collect()
            })
        });
        Ok(Self { cases, running, written })
    }

    /// Checks what callers write while a callee has state in the frame. `held` is, for each routine, the items that
    /// wait in their homes at the end of some blocks.
    pub(crate) fn check_callers(
        &self,
        traced: &Traced,
        held: &[Vec<(Block, Set)>],
        columns: &Columns,
    ) -> Result<(), Error> {
        let held = gather(traced, &self.cases, |routine, runs| {
            let (items, mut all) = (&traced[routine].0, Set::new(traced[routine].0.count()));
            for (_, set) in held[routine].iter().filter(|point| runs(point.0)) {
                all.unite(set);
            }
            let homes = all.members().into_iter().filter_map(|item| items.home(item).cloned());
            homes.chain([columns.token.clone()]).collect()
        });
        for (items, trace) in traced {
            let relayed = trace.relayed.iter().filter(|(_, callee, bits)| held.overlaps(*callee, bits));
            let lent = trace.lent.iter().filter(|(_, callee, bits)| self.written.overlaps(*callee, bits));
            if let Some((block, _, bits)) = relayed.chain(lent).next() {
                return Err(items.error_in(
                    *block,
                    &format!("the callee's state in bits {bits:?}"),
                    Fault::Overwritten,
                ));
            }
        }
        Ok(())
    }
}

/// Joins what each routine has of its `own`, in the blocks that run, with what its callees have. The root is left out,
/// as nothing calls it.
fn gather(
    traced: &Traced,
    cases: &[Vec<EntitySet<Block>>],
    own: impl Fn(usize, &dyn Fn(Block) -> bool) -> Vec<Bits>,
) -> Table {
    let mut table = Table(vec![Vec::new(); traced.len()]);
    for (routine, (_, trace)) in traced.iter().enumerate().skip(1).rev() {
        for blocks in [None].into_iter().chain(cases[routine].iter().map(Some)) {
            let runs = |block| blocks.is_none_or(|blocks| blocks.contains(block));
            let callees: HashSet<Callee> =
                trace.calls.iter().filter(|call| runs(call.0)).map(|call| call.1).collect();
            let mut ranges = own(routine, &runs);
            ranges.extend(callees.into_iter().flat_map(|callee| table.of(callee)).cloned());
            ranges.sort_unstable_by_key(|range| range.start);
            ranges.dedup_by(|next, last| {
                last.end = if next.start <= last.end { last.end.max(next.end) } else { last.end };
                next.start <= last.end
            });
            table.0[routine].push(ranges);
        }
    }
    table
}
