//! Small tools that the passes share.

use hashbrown::HashMap;
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap, packed_option::PackedOption};
use xir_core::{Block, BlockData, Edge, Function, Op, Term, TrapKind, UnOp, Value, Values, ssa};

/// Values that others stand in for.
pub(crate) struct Renames(SecondaryMap<Value, PackedOption<Value>>);

impl Renames {
    /// None yet, with room for those of `values`.
    pub(crate) fn new(values: &Values) -> Self {
        let mut renames = SecondaryMap::new();
        renames.resize(values.len());
        Self(renames)
    }

    /// Replaces `old` by `new`, which must already be final.
    #[inline]
    pub(crate) fn set(&mut self, old: Value, new: Value) {
        self.0[old] = new.into();
    }

    #[inline]
    pub(crate) fn get(&self, value: Value) -> Value {
        self.0[value].expand().unwrap_or(value)
    }
}

/// An edge, as its source and its place among that block's edges.
#[derive(Clone, Copy)]
pub(crate) struct Arm {
    pub(crate) from: Block,
    pub(crate) index: u32,
}

impl Arm {
    #[inline]
    pub(crate) fn edge(self, func: &Function) -> &Edge {
        &func.blocks[self.from].term.edges()[self.index as usize]
    }

    pub(crate) fn edge_mut(self, func: &mut Function) -> &mut Edge {
        &mut func.blocks[self.from].term.edges_mut()[self.index as usize]
    }
}

/// The edges into each block, in the order of their sources.
pub(crate) struct Incoming(Lists<Arm>);

impl Incoming {
    pub(crate) fn new(func: &Function) -> Self {
        let mut pairs = Vec::with_capacity(2 * func.blocks.len());
        for (from, block) in &func.blocks {
            let edges = block.term.edges().iter().zip(0..);
            pairs.extend(edges.map(|(edge, index)| (edge.to.index(), Arm { from, index })));
        }
        Self(Lists::from_pairs(func.blocks.len(), pairs.iter().copied()))
    }

    /// In a canonical function, whether a cycle comes back to `block`.
    #[inline]
    pub(crate) fn is_reentered(&self, block: Block) -> bool {
        self[block].last().is_some_and(|arm| arm.from >= block)
    }
}

impl std::ops::Index<Block> for Incoming {
    type Output = [Arm];

    #[inline]
    fn index(&self, block: Block) -> &[Arm] {
        &self.0[block.index()]
    }
}

/// How many edges enter each block.
pub(crate) fn count_entries(func: &Function) -> SecondaryMap<Block, u32> {
    let mut entries = SecondaryMap::new();
    entries.resize(func.blocks.len());
    func.blocks.values().flat_map(|block| block.term.edges()).for_each(|edge| entries[edge.to] += 1);
    entries
}

/// Whether a canonical function has a cycle.
pub(crate) fn has_cycle(func: &Function) -> bool {
    func.blocks.iter().any(|(id, block)| block.term.edges().iter().any(|edge| edge.to <= id))
}

/// Whether `block` ends by trapping or throwing, which is taken to be rare.
pub(crate) fn is_cold_exit(block: &BlockData) -> bool {
    matches!(block.term, Term::Trap(..) | Term::Throw(_))
}

/// Whether `a` and `b` are one variable or equal literals.
#[inline]
pub(crate) fn same(values: &Values, a: Value, b: Value) -> bool {
    a == b || values.constant(a).is_some_and(|a| values.constant(b) == Some(a))
}

/// Whether `a` and `b` lead to one block with the same arguments.
#[inline]
pub(crate) fn same_edge(values: &Values, a: &Edge, b: &Edge) -> bool {
    a.to == b.to && a.args.iter().zip(&b.args).all(|(&a, &b)| same(values, a, b))
}

pub(crate) fn copy(dst: Value, a: Value) -> Op {
    Op::Unary { op: UnOp::Copy, dst, a }
}

/// Takes the terminator out of `block`, and leaves a trap.
pub(crate) fn take_term(block: &mut BlockData) -> Term {
    std::mem::replace(&mut block.term, Term::Trap(TrapKind::User, 0))
}

/// Adds an empty block that goes on along `edge`.
pub(crate) fn add_jump(func: &mut Function, edge: Edge) -> Block {
    let block = func.add_block();
    func.blocks[block].term = Term::Jump(edge);
    block
}

/// Whether `block` has a slot or a call, which is too much to copy for the sake of a jump.
pub(crate) fn has_slot_or_call(block: &BlockData) -> bool {
    block.insts.iter().any(|inst| matches!(inst.op, Op::Alloca { .. } | Op::Call(_) | Op::Invoke(_)))
}

/// Adds `data` as a copy of `block`. If a later block can use what it defines, it keeps those ids and adds them to
/// `variables`, and [`restore_ssa`] must follow.
pub(crate) fn duplicate(
    func: &mut Function,
    block: Block,
    mut data: BlockData,
    variables: &mut Vec<Value>,
) -> Block {
    if data.term.edges().is_empty() {
        let mut copies = HashMap::new();
        data.map_defs(|old| {
            let new = func.values.var(func.values.ty(old));
            func.values.names.share(old, new);
            *copies.entry(old).or_insert(new)
        });
        data.map_uses(|value| copies.get(&value).copied().unwrap_or(value));
    } else {
        data.each_def(|value| variables.push(value));
    }
    let new = func.blocks.push(data);
    func.labels.share(block, new);
    new
}

/// Makes each of `variables` single-assignment again.
pub(crate) fn restore_ssa(func: &mut Function, variables: &[Value]) {
    ssa::construct(func, variables).expect("passes duplicate no `ref` that is used outside the copy");
}

/// Visits the defining and the using block of each `ref` that is used outside its own block. Two copies
/// of such a definition could not be merged, because a block takes no `ref`.
pub(crate) fn each_shared_ref(func: &Function, mut visit: impl FnMut(Block, Block)) {
    let mut homes: SecondaryMap<Value, PackedOption<Block>> = SecondaryMap::new();
    for (id, block) in func.blocks.iter().skip(1) {
        for inst in &block.insts {
            if !homes.is_empty() {
                inst.op.each_use(|value| {
                    homes[value].expand().filter(|&home| home != id).map_or((), |home| visit(home, id))
                });
            }
            if let [dst] = *inst.op.defs()
                && func.values.scalar(dst).is_none()
            {
                homes[dst] = id.into();
            }
        }
    }
}

/// The blocks that define a `ref` for others.
pub(crate) fn pinned_blocks(func: &Function) -> EntitySet<Block> {
    let mut pinned = EntitySet::new();
    each_shared_ref(func, |home, _| pinned.extend([home]));
    pinned
}
