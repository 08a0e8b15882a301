//! The bits that a call may use.

use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Call};

use crate::Layout;
use crate::cases::{Case, CaseId, Literals};
use crate::frame::Bits;
use crate::routine::{PointId, RoutineId};
use crate::tour::Tour;

/// What is known of the routines that are checked.
pub(super) struct Below<'a> {
    layout: &'a Layout,
    /// The bits of all the slots of each, and of its callees'.
    all: SecondaryMap<RoutineId, Bits>,
    cases: SecondaryMap<RoutineId, SecondaryMap<CaseId, Bits>>,
}

impl<'a> Below<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        Self { layout, all: SecondaryMap::new(), cases: SecondaryMap::new() }
    }

    /// The bits that the call at `point` of routine `id` may use. Its case counts only if it has those literals.
    pub(super) fn at(&self, id: RoutineId, point: PointId, (callee, call): (RoutineId, &Call)) -> &Bits {
        let program = &self.layout.program;
        let has = |&(at, literal): &(usize, _)| {
            program.routines[id].func.values.constant(call.args[at]) == Some(literal)
        };
        let case = program.cases[id].of_site[point]
            .filter(|&case| program.cases[callee].own[case].args.iter().all(has));
        case.map_or(&self.all[callee], |case| &self.cases[callee][case])
    }

    /// Adds routine `id`, after its callees.
    pub(super) fn add(&mut self, id: RoutineId) {
        let program = &self.layout.program;
        let mut all: Bits =
            self.layout.frame.homes[id].slots.values().map(|slot| slot.range.clone()).collect();
        program.routines[id].sites().for_each(|(_, callee)| all.unite(&self.all[callee]));
        self.all[id] = all;
        for (at, case) in program.cases[id].own.iter() {
            self.cases[id][at] = self.case(id, case);
        }
    }

    /// Takes only the literals from `case`, and finds for itself where they lead.
    fn case(&self, id: RoutineId, case: &Case) -> Bits {
        let (program, homes) = (&self.layout.program, &self.layout.frame.homes[id]);
        let (routine, waits) = (&program.routines[id], &program.waits[id]);
        let (mut literals, mut excluded) =
            (Literals::new(routine, &case.args), SecondaryMap::with_default(true));
        let cfg = Cfg::of(&routine.func);
        let mut ways = SecondaryMap::<Block, Vec<Block>>::new();
        cfg.rpo().iter().for_each(|&block| ways[block] = literals.run(block).collect());
        let (mut pending, mut pieces) = (vec![Block::ENTRY], Vec::new());
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut excluded[block], false) {
                pending.extend(&ways[block]);
                for inst in &routine.func.blocks[block].insts {
                    inst.op.each_use(|value| pieces.extend(routine.piece_of(value)));
                }
            }
        }
        let mut slots: Vec<_> =
            pieces.into_iter().filter_map(|piece| homes.in_place[piece].expand()).collect();
        let (mut stored, mut ranges) = (Tour::default(), Vec::new());
        for point in waits.tour().into_iter().filter(|&point| !excluded[routine.points[point]]) {
            slots.extend(
                stored.visit(&waits.points[point].stored).joined.iter().filter_map(|item| homes.slot(item)),
            );
            if let Some(site) = routine.site(routine.points[point]) {
                slots.extend(homes.selector);
                ranges.extend_from_slice(self.at(id, point, site).ranges());
            }
        }
        slots.into_iter().map(|slot| homes.slots[slot].range.clone()).chain(ranges).collect()
    }
}
