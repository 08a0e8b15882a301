//! Puts a function into the form that the passes expect, and simplifies its graph on the way.

use xir_core::entity::{EntityRef, EntitySet, PrimaryMap, packed_option::PackedOption};
use xir_core::{Block, BlockData, CmpOp, Const, Edge, Function, Op, Scalar, Switch, Term, Value, Values};

use crate::edit::{Renames, same_edge, take_term};

/// How many more arguments an edge may carry after it skips a block. Without a bound, a block that many
/// edges enter and that passes many values would be multiplied out.
const EXTRA_ARGS: usize = 4;
/// The most parameters of a block that is skipped, since each argument is looked up among them.
const PARAMS: usize = 64;

/// Skips empty blocks, folds branches whose arms agree, joins straight lines, drops what is unreachable and
/// numbers the rest in reverse postorder. Says whether a branch went away, which leaves its condition unused.
pub(crate) fn simplify_cfg(func: &mut Function) -> bool {
    if func.blocks.len() == 1 {
        return false;
    }
    let mut walk = Walk::new(func);
    let (skipped, folded) = shorten_edges(func, &walk);
    if skipped || folded {
        walk = Walk::new(func);
    }
    let order = join_lines(func, walk);
    renumber(func, &order);
    folded
}

/// One depth-first search.
struct Walk {
    postorder: Vec<Block>,
    /// How many edges enter each block.
    entries: Vec<u32>,
    /// The blocks that a cycle comes back to.
    headers: EntitySet<Block>,
}

impl Walk {
    fn new(func: &Function) -> Self {
        let count = func.blocks.len();
        let mut walk =
            Self { postorder: Vec::with_capacity(count), entries: vec![0; count], headers: EntitySet::new() };
        let mut done = vec![false; count];
        let mut stack = Vec::with_capacity(count.min(1 << 10));
        stack.push((Block::ENTRY, func.blocks[Block::ENTRY].term.edges().iter()));
        while let Some((block, edges)) = stack.last_mut() {
            // The last arm is searched first, so that the first comes first in reverse postorder.
            let Some(&Edge { to, .. }) = edges.next_back() else {
                done[block.index()] = true;
                walk.postorder.push(*block);
                stack.pop();
                continue;
            };
            walk.entries[to.index()] += 1;
            if walk.entries[to.index()] == 1 {
                stack.push((to, func.blocks[to].term.edges().iter()));
            } else if !done[to.index()] {
                walk.headers.insert(to);
            }
        }
        walk
    }
}

/// Sends edges past empty blocks, and folds the branches whose arms then agree. Says which of the two happened.
fn shorten_edges(func: &mut Function, walk: &Walk) -> (bool, bool) {
    let (mut skipped, mut folded) = (false, false);
    let mut empty = EntitySet::new();
    let mut shared = None;
    // In postorder, the block that is skipped has had its own edge shortened.
    for &id in &walk.postorder {
        for arm in 0..func.blocks[id].term.edges().len() {
            let edge = &func.blocks[id].term.edges()[arm];
            if empty.contains(edge.to) {
                func.blocks[id].term.edges_mut()[arm] = follow(edge, &func.blocks[edge.to]);
                skipped = true;
            }
        }
        folded |= fold_arms(&mut func.blocks[id], &mut func.values);
        let block = &func.blocks[id];
        if let Term::Jump(onward) = &block.term
            && block.insts.is_empty()
            && !walk.headers.contains(id)
            && (onward.args.len() <= block.params.len() + EXTRA_ARGS || walk.entries[id.index()] == 1)
            && block.params.len() <= PARAMS
            && (block.params.is_empty() || {
                let shared = shared.get_or_insert_with(|| shared_params(func, walk));
                !shared.contains(id)
            })
        {
            empty.insert(id);
        }
    }
    (skipped, folded)
}

/// The edge that does what `edge` and then the jump of the empty `block` do.
fn follow(edge: &Edge, block: &BlockData) -> Edge {
    let onward = &block.term.edges()[0];
    let pass =
        |arg: &Value| block.params.iter().position(|param| param == arg).map_or(*arg, |at| edge.args[at]);
    Edge::new(onward.to, onward.args.iter().map(pass))
}

/// The blocks with a parameter that another block uses.
fn shared_params(func: &Function, walk: &Walk) -> EntitySet<Block> {
    let mut owners = vec![PackedOption::<Block>::default(); func.values.len()];
    let mut shared = EntitySet::new();
    for &id in walk.postorder.iter().rev() {
        let block = &func.blocks[id];
        block.each_use(|value| {
            if let Some(owner) = owners[value.index()].expand() {
                shared.insert(owner);
            }
        });
        block.params.iter().for_each(|&param| owners[param.index()] = id.into());
    }
    shared
}

/// Drops the arms that agree with the default. Says whether no choice is left.
fn fold_arms(block: &mut BlockData, values: &mut Values) -> bool {
    let agree = |a: &Edge, b: &Edge| same_edge(values, a, b);
    match &block.term {
        Term::Br(_, [yes, no]) if agree(yes, no) => block.term = Term::Jump(no.clone()),
        Term::Switch(switch) => {
            let (default, edges) = (&switch.edges()[0], &switch.edges()[1..]);
            if edges.len() > 1 && !edges.iter().any(|edge| agree(edge, default)) {
                return false;
            }
            let cases = switch.cases().iter().copied().zip(edges.iter().cloned());
            let cases: Vec<_> = cases.filter(|(_, edge)| !agree(edge, default)).collect();
            block.term = match (&cases[..], values.scalar(switch.value)) {
                ([], _) => Term::Jump(default.clone()),
                ([(case, edge)], Some(ty)) => {
                    let (dst, b) = (values.var(Scalar::Bool), values.literal(Const::new(ty, *case)));
                    block.insts.push(Op::Compare { op: CmpOp::Eq, dst, a: switch.value, b }.into());
                    Term::Br(dst, [edge.clone(), default.clone()])
                }
                _ => Term::Switch(Switch::new(switch.value, default.clone(), cases)),
            };
        }
        _ => return false,
    }
    matches!(block.term, Term::Jump(_))
}

/// Appends to each block the blocks that only its jump enters. Gives those that remain, in order.
fn join_lines(func: &mut Function, mut walk: Walk) -> Vec<Block> {
    let mut renames = None;
    let mut order = Vec::with_capacity(walk.postorder.len());
    for &id in walk.postorder.iter().rev() {
        if id != Block::ENTRY && walk.entries[id.index()] == 0 {
            continue;
        }
        order.push(id);
        while let Term::Jump(Edge { to, .. }) = func.blocks[id].term
            && walk.entries[to.index()] == 1
        {
            walk.entries[to.index()] = 0;
            let (mut next, block) = (std::mem::take(&mut func.blocks[to]), &mut func.blocks[id]);
            for (&param, &arg) in next.params.iter().zip(&block.term.edges()[0].args) {
                let renames = renames.get_or_insert_with(|| Renames::new(&func.values));
                renames.set(param, renames.get(arg));
            }
            block.insts.append(&mut next.insts);
            (block.term, block.term_pos) = (take_term(&mut next), next.term_pos);
        }
    }
    if let Some(renames) = renames {
        order.iter().for_each(|&id| func.blocks[id].map_uses(|value| renames.get(value)));
    }
    order
}

fn renumber(func: &mut Function, order: &[Block]) {
    if order.iter().copied().eq(func.blocks.keys()) {
        return;
    }
    let mut numbers = vec![Block::ENTRY; func.blocks.len()];
    let mut blocks = PrimaryMap::with_capacity(order.len());
    order.iter().for_each(|&old| numbers[old.index()] = blocks.push(std::mem::take(&mut func.blocks[old])));
    for edge in blocks.values_mut().flat_map(|block: &mut BlockData| block.term.edges_mut()) {
        edge.to = numbers[edge.to.index()];
    }
    func.blocks = blocks;
    func.labels.reorder(order.iter().copied());
}
