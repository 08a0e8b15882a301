//! The bits that a call may use.

use coro_prepare::{CoroId, PointId};
use xir_analysis::RangeSet;
use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Call, Const, Function, Op, Term, Value};

use crate::contexts::ContextId;
use crate::coro::CoroLayout;
use crate::delta::Cursor;
use crate::layout::Layout;

/// What is known of the coros that have been checked.
pub(super) struct Footprints<'a> {
    layout: &'a Layout,
    /// The bits of all the slots of each, and of its callees'.
    whole: SecondaryMap<CoroId, RangeSet>,
    in_context: SecondaryMap<CoroId, SecondaryMap<ContextId, RangeSet>>,
}

impl<'a> Footprints<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        Self { layout, whole: SecondaryMap::new(), in_context: SecondaryMap::new() }
    }

    /// The bits that the `call` at `point` may use. Its context counts only if the call has those literals.
    pub(super) fn of_call(
        &self,
        coro: CoroLayout<'_>,
        point: PointId,
        callee: CoroId,
        call: &Call,
    ) -> &RangeSet {
        let contexts = &self.layout.demands.contexts;
        let is_passed =
            |&(at, literal): &(usize, _)| coro.func.values.constant(call.args[at]) == Some(literal);
        let context = contexts[coro.id].of_site[point]
            .filter(|&it| contexts[callee].own[it].args.iter().all(is_passed));
        context.map_or(&self.whole[callee], |context| &self.in_context[callee][context])
    }

    /// Adds `coro`, after its callees.
    pub(super) fn add(&mut self, coro: CoroLayout<'_>) {
        let mut whole: RangeSet = coro.homes.slots.values().map(|slot| slot.range.clone()).collect();
        coro.sites().for_each(|(_, callee, _)| whole.unite(&self.whole[callee]));
        self.whole[coro.id] = whole;
        for (id, context) in self.layout.demands.contexts[coro.id].own.iter() {
            self.in_context[coro.id][id] = self.given(coro, &context.args);
        }
    }

    /// The bits that `coro` may use when it is called with the literals `args`.
    fn given(&self, coro: CoroLayout<'_>, args: &[(usize, Const)]) -> RangeSet {
        let (runs, mut slots, mut ranges) = (blocks_that_run(coro.func, args), Vec::new(), Vec::new());
        for (block, data) in coro.func.blocks.iter().filter(|(block, _)| runs[*block]) {
            data.each_use(|value| {
                slots.extend(coro.items.local(value).and_then(|local| coro.in_place(local)))
            });
            slots.extend(coro.resident_stores(block).iter().filter_map(|item| coro.slot(item)));
        }
        let mut stored = Cursor::default();
        for &point in coro.saves.order.iter().filter(|&&point| runs[coro.points[point].block]) {
            slots
                .extend(stored.visit(&coro.at(point).stored).added.iter().filter_map(|item| coro.slot(item)));
            if let Some((callee, call)) = coro.site(coro.points[point].block) {
                slots.extend(coro.selector());
                ranges.extend_from_slice(self.of_call(coro, point, callee, call).ranges());
            }
        }
        slots.into_iter().map(|slot| slot.range.clone()).chain(ranges).collect()
    }
}

/// Evaluates all that follows from `args` first, and only then walks the arms that are left.
fn blocks_that_run(func: &Function, args: &[(usize, Const)]) -> SecondaryMap<Block, bool> {
    let mut known: SecondaryMap<Value, _> =
        func.values.keys().map(|value| (value, func.values.constant(value))).collect();
    args.iter().for_each(|&(at, literal)| known[func.params[at]] = Some(literal));
    for inst in Cfg::of(func).rpo().iter().flat_map(|&block| &func.blocks[block].insts) {
        if let &[dst] = inst.op.defs() {
            known[dst] = evaluate(&inst.op, func, |value| known[value].filter(|it| !it.ty().is_float()));
        }
    }
    let (mut runs, mut pending) = (SecondaryMap::new(), vec![Block::ENTRY]);
    while let Some(block) = pending.pop() {
        match &func.blocks[block].term {
            _ if std::mem::replace(&mut runs[block], true) => {}
            Term::Br(cond, edges) if let Some(cond) = known[*cond] => {
                pending.push(edges[1 - cond.bits() as usize].to)
            }
            Term::Switch(switch) if let Some(it) = known[switch.value] => {
                pending.push(switch.edges()[switch.arm(it.bits())].to)
            }
            term => pending.extend(term.edges().iter().map(|edge| edge.to)),
        }
    }
    runs
}

fn evaluate(op: &Op, func: &Function, get: impl Fn(Value) -> Option<Const>) -> Option<Const> {
    let ty = func.values.scalar(op.defs()[0])?;
    let bits = match *op {
        Op::Unary { op, a, .. } => op.eval(ty, get(a)?.bits()),
        Op::Binary { op, a, b, .. } => op.eval(ty, get(a)?.bits(), get(b)?.bits()).ok()?,
        Op::Compare { op, a, b, .. } => op.eval(get(a)?.ty(), get(a)?.bits(), get(b)?.bits()).into(),
        Op::Cast { op, a, .. } => op.eval(get(a)?.ty(), ty, get(a)?.bits()),
        Op::Select { cond, a, b, .. } => get(if get(cond)?.bits() != 0 { a } else { b })?.bits(),
        _ => return None,
    };
    Some(Const::new(ty, bits))
}
