//! Gives each piece on the stack its `alloca`, as late as possible: a step that does not use a large array
//! must not pay for zeroing it.

use xir_core::cfg::{Cfg, Dominators, Lists, sccs};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Const, Function, Inst, Op, Value};

/// Defines each of `locals`, which so far are only used.
pub(super) fn place(func: &mut Function, locals: &[Value]) {
    if locals.is_empty() {
        return;
    }
    let cfg = Cfg::of(func);
    let (dominators, cyclic) = (Dominators::new(&cfg), cyclic(func, &cfg));
    let mut is_local = SecondaryMap::<Value, bool>::new();
    locals.iter().for_each(|&local| is_local[local] = true);

    // For each, the last block that dominates all its uses, and its first use there.
    let mut tops = SecondaryMap::<Value, Option<(Block, Option<usize>)>>::new();
    for &block in cfg.rpo() {
        for (at, inst) in func.blocks[block].insts.iter().enumerate() {
            inst.op.each_use(|value| {
                if is_local[value] {
                    let top = tops[value].get_or_insert((block, Some(at)));
                    while !dominators.dominates(top.0, block) {
                        *top = (dominators.idom(top.0).unwrap_or(Block::ENTRY), None);
                    }
                }
            });
        }
    }

    let mut added = SecondaryMap::<Block, Vec<Inst>>::new();
    for &dst in locals {
        let (mut block, first) = tops[dst].unwrap_or((Block::ENTRY, None));
        let zeroes = |op: &Op| matches!(*op, Op::Splat { byte, .. } if func.values.constant(byte) == Some(Const::from(0i8)));
        if let Some(at) = first.filter(|&at| zeroes(&func.blocks[block].insts[at].op)) {
            func.blocks[block].insts[at].op = Op::Alloca { dst };
            continue;
        }
        // Running it again would lose the content.
        while cyclic[block] {
            block = dominators.idom(block).unwrap_or(Block::ENTRY);
        }
        added[block].push(Op::Alloca { dst }.into());
    }
    for (block, allocas) in added.iter_mut() {
        func.blocks[block].insts.splice(..0, allocas.drain(..));
    }
}

/// Whether each block lies on a cycle.
fn cyclic(func: &Function, cfg: &Cfg) -> SecondaryMap<Block, bool> {
    let succs: Lists<Block> = func.blocks.keys().map(|block| cfg.succs(block).iter().copied()).collect();
    let mut cyclic = SecondaryMap::new();
    for component in sccs(&succs).iter() {
        let loops = component.len() > 1 || cfg.succs(component[0]).contains(&component[0]);
        component.iter().for_each(|&block| cyclic[block] = loops);
    }
    cyclic
}
