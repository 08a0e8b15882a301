//! Replaces calls by copies of their callees.

use xir_analysis::inline::Importer;
use xir_core::entity::EntityRef;
use xir_core::{Block, CallSite, Callee, Edge, Func, Function, Inst, Op, Outcome, Scalar, Term, Value};

use crate::calls::Effects;
use crate::edit::{copy, take_term};
use crate::invoke::zero_like;

/// Offers each direct call to `choose`, in the order of the blocks, and inlines the body that it gives. If `nested`,
/// the calls in those bodies are offered too.
pub(super) fn expand<'a>(
    func: &mut Function,
    effects: &Effects,
    nested: bool,
    mut choose: impl FnMut(Func) -> Option<&'a Function>,
) {
    let own_blocks = func.blocks.len();
    let mut next = 0;
    while next < if nested { func.blocks.len() } else { own_blocks } {
        let mut block = Block::new(next);
        next += 1;
        if !func.blocks[block].insts.iter().any(|inst| inst.op.as_call().is_some()) {
            continue;
        }
        let data = &mut func.blocks[block];
        let (term, term_pos) = (take_term(data), data.term_pos.take());
        for inst in std::mem::take(&mut data.insts) {
            if let Some(call @ CallSite { callee: Callee::Func(callee), .. }) = inst.op.as_call()
                && let Some(callee) = choose(callee)
            {
                let first = func.blocks.len();
                block = splice(func, block, call, callee, nested);
                if call.caught.is_some() {
                    (first..block.index()).for_each(|at| catch_in(func, Block::new(at), effects, block));
                }
            } else {
                func.blocks[block].insts.push(inst);
            }
        }
        (func.blocks[block].term, func.blocks[block].term_pos) = (term, term_pos);
    }
}

/// Continues `block` with a copy of `callee`, and gives the block in which the caller goes on.
fn splice(func: &mut Function, block: Block, call: CallSite<'_>, callee: &Function, nested: bool) -> Block {
    let mut importer = Importer::new(callee, call.args);
    // Straight-line code needs no new block, unless its own calls are still to be offered.
    let entry = &callee.blocks[Block::ENTRY];
    let has_calls = || entry.insts.iter().any(|inst| inst.op.as_call().is_some());
    if matches!(entry.term, Term::Ret(_)) && call.caught.is_none() && !(nested && has_calls()) {
        let (body, insts) = (importer.block(&mut func.values, Block::ENTRY), &mut func.blocks[block].insts);
        let mut results = call.results.iter();
        insts.extend(body.insts);
        body.term.each_use(|value| insts.extend(results.next().map(|&dst| Inst::from(copy(dst, value)))));
        return block;
    }

    let first = func.blocks.len();
    let after = Block::new(first + callee.blocks.len());
    for id in callee.blocks.keys() {
        let mut body = importer.block(&mut func.values, id);
        body.term.edges_mut().iter_mut().for_each(|edge| edge.to = Block::new(first + edge.to.index()));
        let new = func.blocks.push(body);
        callee.labels.get(id).into_iter().for_each(|label| func.labels.set(new, label));
    }
    let unthrown: Vec<_> =
        call.caught.into_iter().flatten().map(|it| zero_like(&mut func.values, it)).collect();
    for body in &mut func.blocks.values_mut().into_slice()[first..] {
        if let Term::Ret(values) = &body.term {
            body.term =
                Term::Jump(Edge::new(after, unthrown.iter().chain(&values[..call.results.len()]).copied()));
        }
    }
    func.blocks[block].term = Term::Jump(Block::new(first).into());
    func.add_block();
    func.blocks[after].params =
        call.caught.into_iter().flatten().chain(call.results.iter().copied()).collect();
    after
}

/// Sends all that is thrown in `id`, a block inlined under a `try`, to `after`, which takes that `try`'s results.
fn catch_in(func: &mut Function, id: Block, effects: &Effects, after: Block) {
    let thrown_edge = |func: &mut Function, thrown: Value| {
        let mut args = vec![func.values.literal(true), thrown];
        args.extend(func.blocks[after].params[2..].iter().map(|&param| zero_like(&mut func.values, param)));
        Edge::new(after, args)
    };
    if let Term::Throw(thrown) = func.blocks[id].term {
        func.blocks[id].term = Term::Jump(thrown_edge(func, thrown));
    }
    for at in (0..func.blocks[id].insts.len()).rev() {
        let Some(call) = func.blocks[id].insts[at].op.as_call() else { continue };
        if call.caught.is_some() || !effects.throwers.contains(call.callee) {
            continue;
        }
        let caught = [Scalar::Bool, Scalar::I64].map(|ty| func.values.var(ty));
        let operands = call.index.into_iter().chain(call.args.iter().copied()).collect();
        // A `try` names all results, even those that were dropped.
        let types = effects.results(call.callee)[call.results.len()..].iter();
        let results = call.results.iter().copied().chain(types.map(|&ty| func.values.var(ty)));
        let op = Op::invoke(call.callee, operands, Outcome::new(Some(caught), results));
        let (rest, thrown) = (func.add_block(), thrown_edge(func, caught[1]));
        let block = &mut func.blocks[id];
        block.insts[at].op = op;
        let insts = block.insts.split_off(at + 1);
        let term = std::mem::replace(&mut block.term, Term::Br(caught[0], [thrown, rest.into()]));
        let term_pos = block.term_pos.take();
        let rest = &mut func.blocks[rest];
        (rest.insts, rest.term, rest.term_pos) = (insts, term, term_pos);
    }
}
