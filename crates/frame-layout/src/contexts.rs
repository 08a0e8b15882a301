//! Call contexts: the blocks that a coro can run when it is called with certain literals.
//!
//! A flag often selects at which of a callee's suspensions a call can wait. The caller may then reuse the slots of
//! the others.

use coro_prepare::{Coro, CoroId, PointId, Prepared};
use xir_analysis::{Set, effects, fold};
use xir_core::cfg::Cfg;
use xir_core::entity::{PrimaryMap, SecondaryMap};
use xir_core::{Block, Const, Term, Value};

/// No more lists of literals than this are tried on one coro, since each costs a walk of it.
const MAX_CONTEXTS: usize = 16;

xir_core::id! {
    /// A context of one coro.
    pub(crate) ContextId, "context"
}

/// The calls of a coro that agree in some arguments.
#[derive(Debug)]
pub(crate) struct Context {
    /// Those arguments, each with its position.
    pub(crate) args: Vec<(usize, Const)>,
    /// The blocks that such a call can run.
    pub(crate) blocks: Set,
}

/// The contexts of one coro, and those of its calls.
#[derive(Debug, Default)]
pub(crate) struct Contexts {
    pub(crate) own: PrimaryMap<ContextId, Context>,
    pub(crate) of_site: SecondaryMap<PointId, Option<ContextId>>,
}

/// The contexts that rule out a suspension point.
pub(crate) fn find(prepared: &Prepared) -> PrimaryMap<CoroId, Contexts> {
    let mut all: PrimaryMap<CoroId, Contexts> = prepared.coros().map(|_| Contexts::default()).collect();
    let (mut tested, mut tried) = (SecondaryMap::new(), SecondaryMap::<_, Vec<(Vec<_>, _)>>::new());
    for coro in prepared.coros() {
        for (point, id, call) in coro.sites() {
            let callee = prepared.coro(id);
            let params: &Vec<_> = Option::get_or_insert_with(&mut tested[id], || tested_params(callee));
            let args: Vec<_> = params
                .iter()
                .filter_map(|&at| Some((at, coro.func.values.constant(call.args[at])?)))
                .collect();
            let tried = &mut tried[id];
            if !args.is_empty() && tried.len() < MAX_CONTEXTS && tried.iter().all(|old| old.0 != args) {
                let context = Context { blocks: reachable(callee, &args), args: args.clone() };
                let rules_out =
                    callee.points.values().any(|point| !context.blocks.contains(point.block.as_u32()));
                tried.push((args.clone(), rules_out.then(|| all[id].own.push(context))));
            }
            all[coro.id].of_site[point] = tried.iter().find(|old| old.0 == args).and_then(|old| old.1);
        }
    }
    all
}

/// The positions of the parameters that branch conditions are computed from.
fn tested_params(coro: Coro<'_>) -> Vec<usize> {
    let mut is_tested = SecondaryMap::<Value, bool>::new();
    for data in Cfg::of(coro.func).rpo().iter().rev().map(|&block| &coro.func.blocks[block]) {
        if matches!(data.term, Term::Br(..) | Term::Switch(_)) {
            data.term.each_operand(|value| is_tested[value] = true);
        }
        for op in data.insts.iter().rev().map(|inst| &inst.op) {
            if effects::is_arithmetic(op) && is_tested[op.defs()[0]] {
                op.each_use(|value| is_tested[value] = true);
            }
        }
    }
    (0..coro.func.params.len()).filter(|&at| is_tested[coro.func.params[at]]).collect()
}

/// Propagates the integers and Booleans that follow from `args` alone, whatever the path.
fn reachable(coro: Coro<'_>, args: &[(usize, Const)]) -> Set {
    let (values, mut known) = (&coro.func.values, SecondaryMap::<Value, Option<u64>>::new());
    args.iter().for_each(|&(at, literal)| known[coro.func.params[at]] = Some(literal.bits()));
    let get = |known: &SecondaryMap<_, Option<u64>>, value| {
        let bits = known[value].or(values.constant(value).map(Const::bits));
        bits.filter(|_| values.scalar(value).is_some_and(|ty| !ty.is_float()))
    };
    let (mut blocks, mut pending) = (Set::default(), vec![Block::ENTRY]);
    while let Some(block) = pending.pop() {
        if !blocks.insert(block.as_u32()) {
            continue;
        }
        let data = &coro.func.blocks[block];
        for op in data.insts.iter().map(|inst| &inst.op).filter(|op| effects::is_arithmetic(op)) {
            known[op.defs()[0]] = fold::result(op, values, |value| get(&known, value));
        }
        let (edges, arm) = (data.term.edges(), fold::arm(&data.term, |value| get(&known, value)));
        pending.extend(arm.map_or(edges, |arm| &edges[arm..=arm]).iter().map(|edge| edge.to));
    }
    blocks
}
