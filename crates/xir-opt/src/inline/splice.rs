//! Replaces calls by copies of their callees.

use xir_core::entity::{EntityRef, packed_option::PackedOption};
use xir_core::{Block, BlockData, Call, Edge, Function, Inst, Op, Term, Value};

use crate::edit::copy;

/// Offers each call to `choose`, in the order of the blocks, and inlines the body that it gives. If `nested`,
/// the calls in those bodies are offered too.
pub(super) fn expand<'a>(
    func: &mut Function,
    nested: bool,
    mut choose: impl FnMut(&Call) -> Option<&'a Function>,
) {
    let own_blocks = func.blocks.len();
    let mut next = 0;
    while next < if nested { func.blocks.len() } else { own_blocks } {
        let mut block = Block::new(next);
        next += 1;
        if !func.blocks[block].insts.iter().any(|inst| matches!(inst.op, Op::Call(_))) {
            continue;
        }
        let data = &mut func.blocks[block];
        let (term, term_pos) = (crate::edit::take_term(data), data.term_pos.take());
        for inst in std::mem::take(&mut data.insts) {
            if let Op::Call(call) = &inst.op
                && let Some(callee) = choose(call)
            {
                block = splice(func, block, call, callee, nested);
            } else {
                func.blocks[block].insts.push(inst);
            }
        }
        (func.blocks[block].term, func.blocks[block].term_pos) = (term, term_pos);
    }
}

/// Continues `block` with a copy of `callee`, and gives the block in which the caller goes on.
fn splice(func: &mut Function, block: Block, call: &Call, callee: &Function, nested: bool) -> Block {
    let mut ids = vec![PackedOption::<Value>::default(); callee.values.len()];
    callee.params.iter().zip(&call.args).for_each(|(param, &arg)| ids[param.index()] = arg.into());
    let mut import = |value: Value| {
        let id = ids[value.index()].expand().unwrap_or_else(|| func.values.import(&callee.values, value));
        ids[value.index()] = id.into();
        id
    };
    let mut import_block = |block: &BlockData| {
        let mut block = block.clone();
        block.map_defs(&mut import);
        block.map_uses(&mut import);
        block
    };

    // Straight-line code needs no new block, unless its own calls are still to be offered.
    let entry = &callee.blocks[Block::ENTRY];
    let has_calls = || entry.insts.iter().any(|inst| matches!(inst.op, Op::Call(_)));
    if matches!(entry.term, Term::Ret(_)) && !(nested && has_calls()) {
        let (body, insts) = (import_block(entry), &mut func.blocks[block].insts);
        let mut results = call.results.iter();
        insts.extend(body.insts);
        body.term.each_use(|value| insts.extend(results.next().map(|&dst| Inst::from(copy(dst, value)))));
        return block;
    }

    let first = func.blocks.len();
    let after = Block::new(first + callee.blocks.len());
    for (id, body) in &callee.blocks {
        let mut body = import_block(body);
        body.term.edges_mut().iter_mut().for_each(|edge| edge.to = Block::new(first + edge.to.index()));
        if let Term::Ret(values) = &body.term {
            body.term = Term::Jump(Edge::new(after, values[..call.results.len()].iter().copied()));
        }
        let new = func.blocks.push(body);
        callee.labels.get(id).into_iter().for_each(|label| func.labels.set(new, label));
    }
    func.blocks[block].term = Term::Jump(Block::new(first).into());
    func.add_block();
    func.blocks[after].params = call.results.to_vec();
    after
}
