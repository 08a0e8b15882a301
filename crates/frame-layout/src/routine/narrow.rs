//! Moves cheap instructions across waits, so that the narrower side of each is what waits.
//!
//! Any such move keeps the meaning, so an estimate of where the waits lie is enough.

use std::cell::LazyCell;

use hashbrown::HashMap;
use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, CastOp, Inst, Op, Value};

use super::Routine;
use super::lower::named_after;
use crate::frame::{Slot, Widths, bits_for};
use crate::recipes::is_cheap;

/// Each sweep finds the waits in one more level of loops.
const SWEEPS: usize = 4;

/// No more results than this wait for one operand, since each is stored and loaded at every token.
const RESULTS: u32 = 2;

pub(super) fn narrow(routine: &mut Routine) {
    let cfg = Cfg::of(&routine.func);
    let mut times = Times::new(routine, &cfg);
    let (hoisted, widening) = {
        let widths = LazyCell::new(|| Widths::new(routine));
        let width = |value| Slot::width_for(widths.of(value));
        (worth_hoisting(routine, &times, width), worth_sinking(routine, &times, width))
    };
    hoist(routine, &mut times, &hoisted);
    sink(routine, &times, &widening);
}

/// When things happen, in ranks of blocks.
struct Times<'a> {
    cfg: &'a Cfg,
    /// For each rank, the first of its *era*: the blocks that it dominates with no wait in between.
    eras: Vec<u32>,
    /// For each value, the first block at whose end it can be used.
    homes: SecondaryMap<Value, u32>,
}

impl<'a> Times<'a> {
    fn new(routine: &Routine, cfg: &'a Cfg) -> Self {
        let ranks = |block| cfg.preds(block).iter().filter_map(|&pred| cfg.rank(pred));
        let follows_wait =
            |&block: &Block| cfg.preds(block).iter().any(|&pred| routine.info[pred].point.is_some());
        let mut starts: Vec<_> = cfg.rpo().iter().map(follows_wait).collect();
        let (mut eras, mut homes) = (Vec::<u32>::new(), SecondaryMap::new());
        for _ in 0..SWEEPS {
            eras.clear();
            for (&block, rank) in cfg.rpo().iter().zip(0..) {
                let mut before = ranks(block).filter_map(|pred| eras.get(pred as usize).copied());
                let era =
                    before.next().filter(|&era| !starts[rank as usize] && before.all(|other| other == era));
                eras.push(era.unwrap_or(rank));
            }
            for (rank, &block) in cfg.rpo().iter().enumerate() {
                starts[rank] |=
                    ranks(block).any(|pred| pred as usize >= rank && eras[pred as usize] != eras[rank]);
            }
        }
        for (&block, rank) in cfg.rpo().iter().zip(0..) {
            routine.func.blocks[block].each_def(|value| homes[value] = rank);
            if let Some(((_, call), &next)) = routine.site(block).zip(cfg.succs(block).first()) {
                call.results.iter().for_each(|&result| homes[result] = cfg.rank(next).unwrap_or(rank));
            }
        }
        Self { cfg, eras, homes }
    }

    fn era(&self, rank: u32) -> u32 {
        self.eras[rank as usize]
    }

    fn blocks(&self) -> impl DoubleEndedIterator<Item = (u32, Block)> + use<'a> {
        self.cfg.rpo().iter().enumerate().map(|(rank, &block)| (rank as u32, block))
    }

    /// The first block that has all the operands of `op`, and how many of them are not literals.
    fn earliest(&self, routine: &Routine, op: &Op) -> (u32, usize) {
        let (mut rank, mut count) = (0, 0);
        op.each_use(|value| {
            rank = rank.max(self.homes[value]);
            count += usize::from(routine.func.values.constant(value).is_none());
        });
        (rank, count)
    }
}

/// The uses of a value.
#[derive(Clone, Default)]
struct Uses {
    /// The last block with one that cannot move.
    fixed: Option<u32>,
    /// The others, each as its block and its result.
    loose: Vec<(u32, Value)>,
    /// Whether one of those has other operands, which may hold it back.
    joint: bool,
}

/// What would wait for a result that is computed early.
#[derive(Clone, Copy, Default)]
struct Cost {
    bits: u32,
    results: u32,
    /// Whether those are results of its own uses, which then move too.
    later: bool,
}

impl Cost {
    fn of(costs: &SecondaryMap<Value, Self>, uses: &[(u32, Value)]) -> Self {
        let add = |sum: Self, cost: Self| Self {
            bits: sum.bits.saturating_add(cost.bits),
            results: sum.results.saturating_add(cost.results),
            later: true,
        };
        uses.iter().map(|used| costs[used.1]).fold(Self { later: true, ..Self::default() }, add)
    }

    fn is_below(self, bits: u32) -> bool {
        self.bits < bits && self.results <= RESULTS
    }
}

/// The results to compute early, as they take less room than an operand that nothing else would keep.
fn worth_hoisting(
    routine: &Routine,
    times: &Times<'_>,
    width: impl Fn(Value) -> u32,
) -> SecondaryMap<Value, bool> {
    let (func, mut uses) = (&routine.func, SecondaryMap::<Value, Uses>::new());
    let (mut costs, mut pending) = (SecondaryMap::<Value, Cost>::new(), Vec::new());
    for (rank, block) in times.blocks().rev() {
        func.blocks[block].term.each_use(|value| _ = uses[value].fixed.get_or_insert(rank));
        for op in func.blocks[block].insts.iter().rev().map(|inst| &inst.op) {
            let (earliest, count) = times.earliest(routine, op);
            let moves = is_cheap(op) && routine.bounds[op.defs()[0]] == 0;
            if !(moves && (count == 1 || earliest < times.era(rank))) {
                op.each_use(|value| _ = uses[value].fixed.get_or_insert(rank));
                continue;
            }
            let (dst, own) = (op.defs()[0], Slot::width_for(estimate(routine, op)));
            let later =
                (uses[dst].fixed.is_none() && !uses[dst].joint).then(|| Cost::of(&costs, &uses[dst].loose));
            costs[dst] = later.filter(|later| later.is_below(own)).unwrap_or(Cost {
                bits: own,
                results: 1,
                later: false,
            });
            op.each_use(|value| {
                uses[value].loose.push((rank, dst));
                uses[value].joint |= count > 1;
            });
        }
    }
    for (value, Uses { fixed, loose, .. }) in
        uses.iter().filter(|&(value, _)| func.values.constant(value).is_none())
    {
        let last = times.homes[value].max(fixed.unwrap_or(0));
        let late: Vec<_> = loose.iter().copied().filter(|used| times.era(used.0) > last).collect();
        let (cost, bits) = (Cost::of(&costs, &late), func.values.scalar(value).map_or(0, |ty| ty.bits()));
        if cost.results > 0 && cost.is_below(bits) && cost.is_below(width(value)) {
            pending.extend(late.iter().map(|used| used.1));
        }
    }
    let mut hoisted = SecondaryMap::new();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut hoisted[value], true) && costs[value].later {
            pending.extend(uses[value].loose.iter().map(|used| used.1));
        }
    }
    hoisted
}

/// The bits of the result of `op`, wherever it stands.
fn estimate(routine: &Routine, op: &Op) -> u32 {
    let values = &routine.func.values;
    let literal = |value| values.constant(value).map(|literal| literal.bits());
    let full = |value| values.scalar(value).map_or(0, |ty| ty.bits());
    match *op {
        Op::Binary { op: BinOp::And, a, b, .. } => literal(a).or(literal(b)).map_or(full(a), bits_for),
        Op::Binary { op: BinOp::Lshr, a, b, .. } => {
            full(a) - literal(b).map_or(0, |by| by % u64::from(full(a))) as u32
        }
        _ => full(op.defs()[0]),
    }
}

/// Each goes to the end of the first block that has its operands.
fn hoist(routine: &mut Routine, times: &mut Times<'_>, hoisted: &SecondaryMap<Value, bool>) {
    let mut moved = Vec::new();
    for (rank, block) in times.blocks() {
        let mut insts = std::mem::take(&mut routine.func.blocks[block].insts);
        insts.retain(|inst| {
            let &[dst] = inst.op.defs() else { return true };
            let Some(to) = hoisted[dst].then(|| times.earliest(routine, &inst.op).0).filter(|&to| to < rank)
            else {
                return true;
            };
            times.homes[dst] = to;
            moved.push((times.cfg.rpo()[to as usize], inst.clone()));
            false
        });
        routine.func.blocks[block].insts = insts;
    }
    for (block, inst) in moved {
        let insts = &mut routine.func.blocks[block].insts;
        // A call of a routine stays last.
        insts.insert(insts.len() - usize::from(routine.info[block].callee.is_some()), inst);
    }
}

/// The conversions whose operands are narrower than their results. The host reads an export as it is, and an
/// argument that waits can be passed again.
fn worth_sinking(routine: &Routine, times: &Times<'_>, width: impl Fn(Value) -> u32) -> HashMap<Value, Inst> {
    let (func, mut widening) = (&routine.func, HashMap::new());
    for inst in times.blocks().flat_map(|(_, block)| &func.blocks[block].insts) {
        if let Op::Cast { op: CastOp::Sext | CastOp::Sitof | CastOp::Fconv, dst, a } = inst.op
            && width(a) < width(dst)
        {
            widening.insert(dst, inst.clone());
        }
    }
    for &block in routine.points.values() {
        let mut keep = |value| _ = widening.remove(&value);
        func.blocks[block].term.each_operand(&mut keep);
        routine.site(block).into_iter().flat_map(|(_, call)| call.args.iter().copied()).for_each(keep);
    }
    widening
}

/// Repeats each of `widening` in the blocks of later eras that use it.
fn sink(routine: &mut Routine, times: &Times<'_>, widening: &HashMap<Value, Inst>) {
    for (rank, block) in times.blocks().filter(|_| !widening.is_empty()) {
        let (values, data) = (&mut routine.func.values, &mut routine.func.blocks[block]);
        let (mut copies, mut insts) = (HashMap::new(), Vec::new());
        data.map_uses(|value| {
            let Some(inst) = widening.get(&value).filter(|_| times.homes[value] < times.era(rank)) else {
                return value;
            };
            *copies.entry(value).or_insert_with(|| {
                let (mut inst, copy) = (inst.clone(), named_after(values, value, values.ty(value)));
                inst.op.defs_mut()[0] = copy;
                insts.push(inst);
                copy
            })
        });
        data.insts.splice(..0, insts);
    }
}
