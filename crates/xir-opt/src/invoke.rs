//! Calls with a `try` or through a table: making them plain calls, and giving a `try` the form that costs nothing.

use xir_analysis::effects;
use xir_core::entity::EntityRef;
use xir_core::{Block, BlockData, Callee, Const, Edge, Function, Inst, Op, Outcome, Term, Value, Values};

use crate::cost;
use crate::edit::{add_jump, copy, take_term};
use crate::pipeline::Context;

/// The literal 0 of `value`'s type.
pub(crate) fn zero_like(values: &mut Values, value: Value) -> Value {
    let ty = values.scalar(value).expect("a result is a scalar");
    values.literal(Const::new(ty, 0))
}

/// Makes `op` a direct call if it has a literal index that is in range, and drops its `try` if its callee cannot
/// throw. Gives the results of a `try` that it dropped, which are zero.
pub(crate) fn strengthen(op: &mut Op, values: &Values, cx: Context) -> Option<[Value; 2]> {
    let Op::Invoke(invoke) = op else { return None };
    let (mut callee, mut operands) = (invoke.callee, &invoke.operands[..]);
    if let Callee::Table(table) = callee
        && let Some(index) = values.constant(operands[0]).and_then(|index| usize::try_from(index.bits()).ok())
        && let Some(&entry) = cx.func_tables[table].entries.get(index)
    {
        (callee, operands) = (entry.into(), &operands[1..]);
    }
    let caught = invoke.outcome.caught();
    let kept = caught.filter(|_| cx.effects.throwers.contains(callee));
    if (callee, kept) != (invoke.callee, caught) {
        *op = Op::invoke(
            callee,
            operands.to_vec(),
            Outcome::new(kept, invoke.outcome.results().iter().copied()),
        );
    }
    caught.filter(|_| kept.is_none())
}

/// [`strengthen`]s every call of `func`, so that inlining sees it.
pub(crate) fn strengthen_all(func: &mut Function, cx: Context) {
    for block in func.blocks.values_mut() {
        if block.insts.iter().any(|inst| matches!(inst.op, Op::Invoke(_))) {
            for mut inst in std::mem::take(&mut block.insts) {
                let dropped = strengthen(&mut inst.op, &func.values, cx).into_iter().flatten();
                block.insts.push(inst);
                block
                    .insts
                    .extend(dropped.map(|dst| Inst::from(copy(dst, zero_like(&mut func.values, dst)))));
            }
        }
    }
}

/// The results of the `try call` that ends `block`, if one does. The passes leave those on the block's edges, as if
/// each edge defined them, so that [`branch_on_throws`] seldom has to restore that form.
#[inline]
pub(crate) fn outcome_of(block: &BlockData) -> &[Value] {
    match (block.insts.last(), &block.term) {
        (Some(inst), Term::Br(..)) if inst.op.caught().is_some() => inst.op.defs(),
        _ => &[],
    }
}

/// Ends a block after each `try call`, with a branch on whether it threw whose edges alone use its results. Each
/// edge passes literals for what its outcome fixes, so that jump threading can take it further.
pub(crate) fn branch_on_throws(func: &mut Function, cx: Context) -> bool {
    let mut tries = Vec::new();
    for (id, block) in &func.blocks {
        let insts = block.insts.iter().enumerate();
        tries.extend(insts.filter(|(_, inst)| inst.op.caught().is_some()).map(|(at, _)| (id, at)));
    }
    if tries.is_empty() {
        return false;
    }
    let mut uses = vec![0; func.values.len()];
    func.blocks.values().for_each(|block| block.each_use(|value| uses[value.index()] += 1));
    tries.retain(|&(id, at)| at + 1 < func.blocks[id].insts.len() || !is_separated(&func.blocks[id], &uses));
    // From the last to the first, so that each instruction moves once.
    tries.iter().rev().for_each(|&(id, at)| split_after(func, cx, id, at));
    !tries.is_empty()
}

/// Whether `block` branches on its `try call`, and each result is used only on the edge where it means something.
fn is_separated(block: &BlockData, uses: &[usize]) -> bool {
    let (Term::Br(cond, [thrown, returned]), &[threw, value, ref results @ ..]) =
        (&block.term, outcome_of(block))
    else {
        return false;
    };
    let is_only_on = |edge: &Edge, value: Value| {
        edge.args.iter().filter(|&&arg| arg == value).count() == uses[value.index()]
    };
    (*cond, uses[threw.index()]) == (threw, 1)
        && is_only_on(thrown, value)
        && results.iter().all(|&result| is_only_on(returned, result))
}

fn split_after(func: &mut Function, cx: Context, id: Block, at: usize) {
    let rest = func.add_block();
    let (block, values) = (&mut func.blocks[id], &mut func.values);
    let mut insts = block.insts.split_off(at + 1);
    let (term, term_pos) = (take_term(block), block.term_pos.take());
    let mut call = block.insts.pop().expect("the call is there");
    // A block that defines a `ref` for others is never copied, so those that can go before the call do.
    let is_early =
        |inst: &&Inst| cost::is_address(&inst.op, values) && effects::is_pure(&inst.op, values, cx.shapes);
    let early = insts.iter().take_while(is_early).count();
    block.insts.extend(insts.drain(..early));

    let params = call.op.defs().to_vec();
    call.op.defs_mut().iter_mut().for_each(|def| *def = values.var(values.ty(*def)));
    let zeros: Vec<_> = params.iter().map(|&param| zero_like(values, param)).collect();
    let (defs, yes) = (call.op.defs(), values.literal(true));
    let thrown = Edge::new(rest, [yes, defs[1]].into_iter().chain(zeros[2..].iter().copied()));
    let returned = Edge::new(rest, zeros[..2].iter().chain(&defs[2..]).copied());
    let threw = defs[0];
    block.insts.push(call);

    let edges = [thrown, returned].map(|edge| add_jump(func, edge).into());
    func.blocks[id].term = Term::Br(threw, edges);
    let rest = &mut func.blocks[rest];
    (rest.params, rest.insts, rest.term, rest.term_pos) = (params, insts, term, term_pos);
}
