//! Gives each slot on the stack its `alloca`, as late as possible: a step that does not use a large array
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
    let ancestors = Ancestors::new(&cfg, &dominators);
    // For each block, the nearest dominator that is on no cycle.
    let mut acyclic = SecondaryMap::<Block, Option<Block>>::new();
    for &block in cfg.rpo() {
        acyclic[block] =
            if cyclic[block] { dominators.idom(block).and_then(|idom| acyclic[idom]) } else { Some(block) };
    }
    let mut is_local = SecondaryMap::<Value, bool>::new();
    locals.iter().for_each(|&local| is_local[local] = true);

    // For each, the last block that dominates all its uses, and its first use there.
    let mut tops = SecondaryMap::<Value, Option<(Block, Option<usize>)>>::new();
    for &block in cfg.rpo() {
        for (at, inst) in func.blocks[block].insts.iter().enumerate() {
            inst.op.each_use(|value| {
                if is_local[value] {
                    let top = tops[value].get_or_insert((block, Some(at)));
                    if !dominators.dominates(top.0, block) {
                        *top = (ancestors.common(top.0, block), None);
                    }
                }
            });
        }
    }

    let mut added = SecondaryMap::<Block, Vec<Inst>>::new();
    for &dst in locals {
        let (block, first) = tops[dst].unwrap_or((Block::ENTRY, None));
        let zeroes = |op: &Op| matches!(*op, Op::Splat { byte, .. } if func.values.constant(byte) == Some(Const::from(0i8)));
        if let Some(at) = first.filter(|&at| zeroes(&func.blocks[block].insts[at].op)) {
            func.blocks[block].insts[at].op = Op::Alloca { dst };
            continue;
        }
        // Running it again would lose the content.
        added[acyclic[block].unwrap_or(Block::ENTRY)].push(Op::Alloca { dst }.into());
    }
    for (block, allocas) in added.iter_mut() {
        func.blocks[block].insts.splice(..0, allocas.drain(..));
    }
}

/// Skew-binary jump pointers in the dominator tree, with which a walk up takes logarithmic time.
struct Ancestors<'a> {
    dominators: &'a Dominators,
    /// For each block, its depth and an ancestor.
    jumps: SecondaryMap<Block, (u32, Block)>,
}

impl<'a> Ancestors<'a> {
    fn new(cfg: &Cfg, dominators: &'a Dominators) -> Self {
        let mut jumps = SecondaryMap::with_default((0, Block::ENTRY));
        for (block, parent) in cfg.rpo().iter().filter_map(|&block| Some((block, dominators.idom(block)?))) {
            let (depth, first) = jumps[parent];
            let (first_depth, second) = jumps[first];
            let is_even = depth - first_depth == first_depth - jumps[second].0;
            jumps[block] = (depth + 1, if is_even { second } else { parent });
        }
        Self { dominators, jumps }
    }

    /// The nearest block that dominates both `a` and `b`.
    fn common(&self, mut a: Block, b: Block) -> Block {
        while !self.dominators.dominates(a, b) {
            let far = self.jumps[a].1;
            a = if self.dominators.dominates(far, b) { self.dominators.idom(a).unwrap_or(far) } else { far };
        }
        a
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
