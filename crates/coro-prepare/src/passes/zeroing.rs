//! Sinks the zeroing of each slot to its first use on each path, so that the slot is not live before that.

use xir_analysis::Set;
use xir_analysis::dataflow::{self, Problem, Sets};
use xir_analysis::memory::{Memory, Summaries};
use xir_analysis::places::{Places, Space};
use xir_core::cfg::Cfg;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Const, Function, Inst, Op, Shapes, Value};

use crate::draft::Draft;

/// What an instruction does to a slot.
#[derive(Clone, Copy)]
struct Event {
    inst: usize,
    slot: u32,
    /// It zeroes the slot, as opposed to any other use.
    zeroes: bool,
}

type Events = SecondaryMap<Block, Vec<Event>>;

pub(crate) fn run(draft: &mut Draft, shapes: &Shapes, summaries: &Summaries) {
    let Some(events) = events(&draft.func, summaries, shapes) else { return };
    let cfg = Cfg::of(&draft.func);
    let succs = draft.func.blocks.keys().map(|block| cfg.succs(block).iter().copied()).collect();
    // The slots that some path has used since it zeroed them, and those that some path uses before it does so again.
    let (behind, ahead) =
        (Uses::<false> { cfg: &cfg, events: &events }, Uses::<true> { cfg: &cfg, events: &events });
    let (used, wanted) = (dataflow::solve(&succs, &behind), dataflow::solve(&succs, &ahead));
    let entering: Vec<_> = draft.func.blocks.keys().map(|block| behind.entering(block, &used)).collect();

    // Where a path that has used a slot joins one that has not, the latter zeroes it. That can be quadratic.
    let (mut on_edges, mut budget) = (Vec::new(), draft.func.inst_count());
    for &block in cfg.rpo() {
        for (arm, &next) in cfg.succs(block).iter().enumerate() {
            let due = entering[next.index()].without(&used[block]).common(&wanted[next]);
            let Some(left) = budget.checked_sub(due.len()) else { return };
            budget = left;
            on_edges.extend((!due.is_empty()).then_some((block, arm, due)));
        }
    }

    let byte = draft.func.values.literal(0i8);
    let zero = |slot| Inst::from(Op::Splat { ptr: Value::from_u32(slot), byte });
    for &block in cfg.rpo().iter().filter(|&&block| !events[block].is_empty()) {
        let (mut used, mut events) = (entering[block.index()].clone(), events[block].iter().peekable());
        let insts = &mut draft.func.blocks[block].insts;
        for (at, inst) in std::mem::take(insts).into_iter().enumerate() {
            let mut is_deferred = false;
            while let Some(event) = events.next_if(|event| event.inst == at) {
                is_deferred = event.zeroes;
                if used.put(event.slot, !event.zeroes) && !event.zeroes {
                    insts.push(zero(event.slot));
                }
            }
            insts.extend((!is_deferred).then_some(inst));
        }
    }
    for (block, arm, due) in on_edges {
        let block = draft.on_edge(block, arm);
        draft.func.blocks[block].insts.extend(due.iter().map(zero));
    }
}

/// The events of the slots whose zeroing is not always followed at once by a use, if there are such slots.
fn events(func: &Function, summaries: &Summaries, shapes: &Shapes) -> Option<Events> {
    let (places, mut events, mut movable) = (Places::new(func, shapes), Events::new(), Set::default());
    for (block, data) in func.blocks.iter() {
        let mut found = Vec::new();
        for (inst, Inst { op, .. }) in data.insts.iter().enumerate() {
            Memory { func, places: &places, summaries, shapes }.each_effect(op, |root, _| {
                let is_zero = |byte| func.values.constant(byte) == Some(Const::from(0i8));
                let zeroes = matches!(*op, Op::Splat { ptr, byte } if ptr == root && is_zero(byte));
                if places.get(root).is_some_and(|root| root.space == Space::Slot) {
                    found.push(Event { inst, slot: root.as_u32(), zeroes });
                }
            });
        }
        for (at, event) in found.iter().enumerate().filter(|(_, event)| event.zeroes) {
            if found.get(at + 1).is_none_or(|next| (next.inst, next.slot) != (event.inst + 1, event.slot)) {
                movable.insert(event.slot);
            }
        }
        events[block] = found;
    }
    events.values_mut().for_each(|events| events.retain(|event| movable.contains(event.slot)));
    (!movable.is_empty()).then_some(events)
}

/// Carries each use of a slot as far as its zeroing.
struct Uses<'a, const BACKWARD: bool> {
    cfg: &'a Cfg,
    events: &'a Events,
}

impl<const BACKWARD: bool> Uses<'_, BACKWARD> {
    fn entering(&self, block: Block, sets: &Sets<Block>) -> Set {
        let mut set = Set::default();
        for &other in if BACKWARD { self.cfg.succs(block) } else { self.cfg.preds(block) } {
            set.unite(&sets[other]);
        }
        set
    }
}

impl<const BACKWARD: bool> Problem<Block> for Uses<'_, BACKWARD> {
    const BACKWARD: bool = BACKWARD;

    fn transfer(&self, block: Block, sets: &Sets<Block>) -> Set {
        let (mut set, mut events) = (self.entering(block, sets), self.events[block].iter());
        while let Some(event) = if BACKWARD { events.next_back() } else { events.next() } {
            set.put(event.slot, !event.zeroes);
        }
        set
    }

    fn kills(&self, block: Block, killed: &mut Set) {
        killed.extend(self.events[block].iter().filter(|event| event.zeroes).map(|event| event.slot));
    }
}
