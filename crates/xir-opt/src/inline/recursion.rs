//! Makes a function call itself less often.

use xir_core::{Block, BlockData, Call, Edge, Func, Function, Op, Term, Value};

use super::{RECURSIVE_FRAME, SMALL, Size, splice};
use crate::Options;
use crate::edit::restore_ssa;
use crate::pipeline::Context;

/// Turns the tail calls of `func` to itself into a loop, or else copies it once into itself if it is small.
/// Says whether anything changed.
pub(crate) fn shorten_recursion(id: Func, func: &mut Function, cx: Context, options: &Options) -> bool {
    if options.loop_tail_calls && loop_tail_calls(id, func) {
        return true;
    }
    let size = Size::of(func, cx.shapes);
    if size.insts > 2 * SMALL {
        return false;
    }
    let body = func.clone();
    let (mut budget, mut changed) = (Size { insts: 4 * SMALL, ..RECURSIVE_FRAME }, false);
    splice::expand(func, cx.effects, false, |callee| {
        let fits = callee == id && budget.spend(size);
        changed |= fits;
        fits.then_some(&body)
    });
    changed
}

/// The call that `block` ends with, if its results are the function's and a loop can pass its arguments.
fn tail_call<'a>(id: Func, func: &'a Function, block: &'a BlockData) -> Option<&'a Call> {
    let Op::Call(call) = &block.insts.last()?.op else { return None };
    let returned = match &block.term {
        Term::Ret(values) => values,
        Term::Jump(edge) => {
            let exit = &func.blocks[edge.to];
            let Term::Ret(values) = &exit.term else { return None };
            (exit.insts.is_empty() && exit.params[..] == values[..]).then_some(&edge.args)?
        }
        _ => return None,
    };
    let is_passable = |(&arg, &param): (&Value, &Value)| arg == param || func.values.scalar(arg).is_some();
    (call.callee == id && call.results == *returned && call.args.iter().zip(&func.params).all(is_passable))
        .then_some(call)
}

fn loop_tail_calls(id: Func, func: &mut Function) -> bool {
    let site = |(block, data)| Some((block, tail_call(id, func, data)?.args.clone()));
    let sites: Vec<(Block, Vec<Value>)> = func.blocks.iter().filter_map(site).collect();
    if sites.is_empty() {
        return false;
    }
    // The body moves behind a header that defines the scalar parameters again.
    let scalars = |values: &[Value]| {
        values.iter().copied().filter(|&value| func.values.scalar(value).is_some()).collect()
    };
    let (params, header): (Vec<_>, _) = (scalars(&func.params), func.blocks.next_key());
    for (block, args) in sites {
        func.blocks[block].insts.pop();
        func.blocks[block].term = Term::Jump(Edge::new(header, scalars(&args)));
    }
    let mut body = std::mem::take(&mut func.blocks[Block::ENTRY]);
    body.params = params.clone();
    func.blocks.push(body);
    func.blocks[Block::ENTRY].term = Term::Jump(Edge::new(header, params.iter().copied()));
    restore_ssa(func, &params);
    true
}
