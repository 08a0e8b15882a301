//! Moves cheap instructions across suspension points, so that the narrower side of each is what is live there.
//!
//! A comparison, mask or truncation is hoisted to its operand, and an extension is sunk to its uses. Any such move
//! keeps the meaning, so an estimate of where the suspension points lie is enough.

use std::cell::LazyCell;

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_analysis::bits::{Widths, bits_for, possible, stored_width};
use xir_analysis::effects;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, CastOp, Inst, Op, Shapes, UnOp, Value, Values};

use crate::draft::Draft;
use crate::regions::Regions;

/// No more results than this replace one operand, since each is stored and loaded at every suspension.
const MAX_RESULTS: u32 = 2;

/// For each value, the rank of the first block at whose end it can be used.
type Available = SecondaryMap<Value, u32>;

pub(crate) fn run(draft: &mut Draft, shapes: &Shapes) {
    if !draft.can_suspend() {
        return;
    }
    let (regions, mut available) = (Regions::new(draft), Available::new());
    available.resize(draft.func.values.len());
    for (rank, block) in regions.blocks() {
        draft.func.blocks[block].each_def(|value| available[value] = rank);
        if let Some((call, &next)) = draft.site(block).zip(regions.cfg.succs(block).first()) {
            call.results
                .iter()
                .for_each(|&result| available[result] = regions.cfg.rank(next).unwrap_or(rank));
        }
    }
    let (hoisted, sunk) = {
        let widths = LazyCell::new(|| Widths::new(&draft.func, &regions.cfg, shapes));
        let width = |value| stored_width(widths.of(value));
        (worth_hoisting(draft, &regions, &available, width), worth_sinking(draft, width))
    };
    hoist(draft, &regions, &mut available, &hoisted);
    sink(draft, &regions, &available, &sunk);
}

/// The rank of the first block that has all the operands of `op`, and how many of them are not literals.
fn earliest(op: &Op, values: &Values, available: &Available) -> (u32, usize) {
    let (mut rank, mut count) = (0, 0);
    op.each_use(|value| {
        rank = rank.max(available[value]);
        count += usize::from(values.constant(value).is_none());
    });
    (rank, count)
}

/// The uses of a value.
#[derive(Clone, Default)]
struct Uses {
    /// The rank of the last block with one that cannot move.
    pinned: Option<u32>,
    /// The others, each as its block's rank and its result.
    movable: SmallVec<[(u32, Value); 2]>,
    /// Whether one of those has another operand, which may hold it back.
    is_shared: bool,
}

/// What would be live across a suspension if a result were computed early.
#[derive(Clone, Copy, Default)]
struct Cost {
    bits: u32,
    results: u32,
    /// Whether those are the results of its own uses, which then move too.
    is_transitive: bool,
}

impl Cost {
    fn of(costs: &SecondaryMap<Value, Self>, uses: &[(u32, Value)]) -> Self {
        let add = |sum: Self, cost: Self| Self {
            bits: sum.bits.saturating_add(cost.bits),
            results: sum.results.saturating_add(cost.results),
            ..sum
        };
        uses.iter().map(|used| costs[used.1]).fold(Self { is_transitive: true, ..Self::default() }, add)
    }

    fn is_below(self, bits: u32) -> bool {
        self.bits < bits && self.results <= MAX_RESULTS
    }
}

/// The results to compute early, as they take fewer bits than an operand that nothing else would keep live.
fn worth_hoisting(
    draft: &Draft,
    regions: &Regions,
    available: &Available,
    width: impl Fn(Value) -> u32,
) -> SecondaryMap<Value, bool> {
    let (func, mut uses) = (&draft.func, SecondaryMap::<Value, Uses>::with_capacity(draft.func.values.len()));
    let (mut costs, mut pending) =
        (SecondaryMap::<Value, Cost>::with_capacity(func.values.len()), Vec::new());
    for (rank, block) in regions.blocks().rev() {
        func.blocks[block].term.each_use(|value| uses[value].pinned = uses[value].pinned.or(Some(rank)));
        for op in func.blocks[block].insts.iter().rev().map(|inst| &inst.op) {
            let (earliest, count) = earliest(op, &func.values, available);
            // The copy of an index must stay with its check.
            let moves = effects::is_cheap(op) && !matches!(op, Op::Unary { op: UnOp::Copy, .. });
            if !(moves && (count == 1 || earliest < regions.head(rank))) {
                op.each_use(|value| uses[value].pinned = uses[value].pinned.or(Some(rank)));
                continue;
            }
            let (dst, bits) = (op.defs()[0], stored_width(result_bits(op, &func.values)));
            let own = &uses[dst];
            let transitive = (own.pinned.is_none() && !own.is_shared).then(|| Cost::of(&costs, &own.movable));
            let direct = Cost { bits, results: 1, is_transitive: false };
            costs[dst] = transitive.filter(|cost| cost.is_below(bits)).unwrap_or(direct);
            op.each_use(|value| {
                if func.values.constant(value).is_none() {
                    uses[value].movable.push((rank, dst));
                    uses[value].is_shared |= count > 1;
                }
            });
        }
    }
    for (value, Uses { pinned, movable, .. }) in uses.iter() {
        let last = available[value].max(pinned.unwrap_or(0));
        let late: Vec<_> = movable.iter().copied().filter(|used| regions.head(used.0) > last).collect();
        let (cost, bits) = (Cost::of(&costs, &late), func.values.scalar(value).map_or(0, |ty| ty.bits()));
        if cost.results > 0 && cost.is_below(bits) && cost.is_below(width(value)) {
            pending.extend(late.iter().map(|used| used.1));
        }
    }
    let mut hoisted = SecondaryMap::new();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut hoisted[value], true) && costs[value].is_transitive {
            pending.extend(uses[value].movable.iter().map(|used| used.1));
        }
    }
    hoisted
}

/// The bits of the result of `op`, wherever it stands.
fn result_bits(op: &Op, values: &Values) -> u32 {
    let ty = |value| values.scalar(value).expect("a cheap instruction is on scalars");
    let any = |value| values.constant(value).map_or(ty(value).mask(), |literal| literal.bits());
    match op {
        Op::Binary { op: BinOp::And | BinOp::Lshr, .. } => bits_for(possible(op, values, any)),
        _ => ty(op.defs()[0]).bits(),
    }
}

/// Moves each of `hoisted` to the end of the first block that has its operands.
fn hoist(
    draft: &mut Draft,
    regions: &Regions,
    available: &mut Available,
    hoisted: &SecondaryMap<Value, bool>,
) {
    let (func, mut moved) = (&mut draft.func, Vec::new());
    for (rank, block) in regions.blocks() {
        func.blocks[block].insts.retain(|inst| {
            let &[dst] = inst.op.defs() else { return true };
            let to = hoisted[dst].then(|| earliest(&inst.op, &func.values, available).0);
            let Some(to) = to.filter(|&to| to < rank) else { return true };
            available[dst] = to;
            moved.push((regions.cfg.rpo()[to as usize], inst.clone()));
            false
        });
    }
    for (block, inst) in moved {
        let insts = &mut func.blocks[block].insts;
        insts.insert(insts.len() - usize::from(draft.origins[block].calls_coro), inst);
    }
}

/// The conversions whose operands are narrower than their results, apart from those that a suspension point uses:
/// the host reads an export as it is, and an argument that is live anyway can be passed again.
fn worth_sinking(draft: &Draft, width: impl Fn(Value) -> u32) -> HashMap<Value, Inst> {
    let (func, mut widening) = (&draft.func, HashMap::new());
    for inst in func.blocks.values().flat_map(|block| &block.insts) {
        if let Op::Cast { op: CastOp::Sext | CastOp::Sitof | CastOp::Fconv, dst, a } = inst.op
            && width(a) < width(dst)
        {
            widening.insert(dst, inst.clone());
        }
    }
    for block in func.blocks.keys().filter(|&block| draft.origins[block].is_point) {
        let mut used = draft.site(block).map_or_else(Vec::new, |call| call.args.clone());
        func.blocks[block].term.each_operand(|value| used.push(value));
        for value in used {
            widening.remove(&value);
        }
    }
    widening
}

/// Repeats each of `widening` in the blocks of later regions that use it.
fn sink(draft: &mut Draft, regions: &Regions, available: &Available, widening: &HashMap<Value, Inst>) {
    for (rank, block) in regions.blocks().filter(|_| !widening.is_empty()) {
        let (values, data) = (&mut draft.func.values, &mut draft.func.blocks[block]);
        let (mut copies, mut insts) = (HashMap::new(), Vec::new());
        data.map_uses(|value| {
            let Some(inst) = widening.get(&value).filter(|_| available[value] < regions.head(rank)) else {
                return value;
            };
            *copies.entry(value).or_insert_with(|| {
                let (mut inst, copy) = (inst.clone(), draft.sources.derive(values, value, values.ty(value)));
                inst.op.defs_mut()[0] = copy;
                insts.push(inst);
                copy
            })
        });
        data.insts.splice(..0, insts);
    }
}
