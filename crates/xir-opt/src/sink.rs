//! Moves loads and computations down to where they are needed.
//!
//! A continuation starts by loading all that it may need from the frame; sunk, each load runs only on the paths
//! that use it and holds no register on the way there. It may even enter a loop: `hoist` runs next, and takes
//! it out again if that pays. A computation only moves into a nearby arm of a branch, because its operands
//! must live for as long as it waits.

use xir_analysis::effects;
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::entity::{EntityRef, packed_option::PackedOption};
use xir_core::{Block, Function, Inst, Op, Term, Value};

use crate::cost;
use crate::edit::has_cycle;
use crate::memory::{Places, Point, Writes};
use crate::pipeline::Context;

/// How many steps up the dominator tree a search takes, and how many a computation may move down.
const CLIMB: usize = 32;
const NEAR: usize = 3;

pub(crate) fn run(func: &mut Function, cx: Context) {
    if func.blocks.len() == 1 {
        return;
    }
    let cfg = Cfg::of(func);
    let loops = has_cycle(func).then(|| Loops::with_irreducible(&cfg));
    let users = vec![PackedOption::default(); func.values.len()];
    let mut sinker = Sinker { cfg: &cfg, dominators: Dominators::new(&cfg), loops, users };
    let (places, mut writes) = (Places::of(func, cx), Writes::new(&cfg));
    writes.scan(func, &places);

    let mut moved: Vec<(Block, Inst)> = Vec::new();
    let mut leaving = Vec::new();
    for (id, block) in func.blocks.iter().rev() {
        block.term.each_use(|value| sinker.note_use(value, id));
        let mut point = writes.end(id);
        for (at, inst) in block.insts.iter().enumerate().rev() {
            places.each_write(&func.values, &inst.op, |_| point.writes -= 1);
            let to = match (&inst.op, inst.op.defs()) {
                (_, &[dst]) if sinker.users[dst.index()] == id.into() => None,
                (&Op::Load { dst, ptr }, _) => {
                    let place = places.get(ptr);
                    let to = if place.is_fixed() {
                        sinker.users[dst.index()].expand().filter(|&block| block > id)
                    } else {
                        sinker.near_arm(func, dst, id)
                    };
                    to.filter(|&block| writes.preserves(&place, point, Point { block, writes: 0 }))
                }
                (op, &[dst])
                    if effects::is_pure(op, &func.values, cx.shapes)
                        && !cost::is_address(op, &func.values) =>
                {
                    sinker.near_arm(func, dst, id)
                }
                _ => None,
            };
            inst.op.each_use(|value| sinker.note_use(value, to.unwrap_or(id)));
            if let Some(to) = to {
                moved.push((to, inst.clone()));
                leaving.push((id, at));
            }
        }
    }

    leaving.reverse();
    for group in leaving.chunk_by(|a, b| a.0 == b.0) {
        let (mut rest, mut positions) = (group.iter().peekable(), 0..);
        func.blocks[group[0].0].insts.retain(|_| {
            let position = positions.next();
            rest.next_if(|&&(_, at)| Some(at) == position).is_none()
        });
    }
    moved.reverse();
    moved.sort_by_key(|&(to, _)| to);
    for group in moved.chunk_by(|a, b| a.0 == b.0) {
        func.blocks[group[0].0].insts.splice(..0, group.iter().map(|(_, inst)| inst.clone()));
    }
}

struct Sinker<'a> {
    cfg: &'a Cfg,
    dominators: Dominators,
    loops: Option<Loops>,
    /// For each value, a block that dominates the uses seen so far.
    users: Vec<PackedOption<Block>>,
}

impl Sinker<'_> {
    fn climb(&self, from: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(Some(from), |&block| self.dominators.idom(block)).take(CLIMB)
    }

    #[inline]
    fn note_use(&mut self, value: Value, block: Block) {
        let common = match self.users[value.index()].expand() {
            Some(other) if other == block || other == Block::ENTRY => return,
            Some(other) => self.climb(block).find(|&above| self.dominators.dominates(above, other)),
            None => Some(block),
        };
        self.users[value.index()] = common.unwrap_or(Block::ENTRY).into();
    }

    /// The blocks below `home` that dominate every use of `value` and run no more often, from the last up.
    fn candidates(&self, value: Value, home: Block) -> impl Iterator<Item = Block> {
        let no_deeper = move |block: &Block| {
            self.loops.as_ref().is_none_or(|loops| {
                let (from, to) = (loops.innermost(home), loops.innermost(*block));
                to.is_none() || to == from || to == from.and_then(|header| loops.parent(header))
            })
        };
        let path = self.climb(self.users[value.index()].expand().unwrap_or(home));
        path.take_while(move |&block| block > home).filter(no_deeper)
    }

    /// The arm of a branch soon after `home` that alone needs `value`, unless the other arm only traps.
    fn near_arm(&self, func: &Function, value: Value, home: Block) -> Option<Block> {
        let is_arm = |&block: &Block| {
            let [branch] = *self.cfg.preds(block) else { return false };
            let goes_on =
                |&other: &Block| other != block && !matches!(func.blocks[other].term, Term::Trap(..));
            self.cfg.succs(branch).iter().any(goes_on)
        };
        let arm = self.candidates(value, home).take(2 * NEAR).find(is_arm)?;
        self.climb(arm).take(NEAR + 1).any(|above| above == home).then_some(arm)
    }
}
