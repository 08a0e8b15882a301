//! Moves the zeroing of each piece down to its first use, so that it takes no room before that.

use xir_core::cfg::Cfg;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Const, Edge, Inst, Op, Shapes, Term};

use super::{PieceId, Routine};
use crate::effects::Effects;
use crate::set::Set;
use crate::worklist::Worklist;

/// What an instruction does to a piece.
#[derive(Clone, Copy)]
struct Event {
    inst: usize,
    piece: u32,
    /// It zeroes the piece, as opposed to any other use.
    zeroes: bool,
}

type Events = SecondaryMap<Block, Vec<Event>>;

pub(super) fn sink_zeroing(routine: &mut Routine, effects: &Effects, shapes: &Shapes) {
    let (cfg, events) = (Cfg::of(&routine.func), events(routine, effects, shapes));
    let (owed, wanted) = (owed(&cfg, &events), wanted(&cfg, &events));
    let byte = routine.func.values.literal(0i8);
    let roots: Vec<_> = routine.pieces.values().map(|piece| piece.root).collect();
    let zero = |piece: u32| Inst::from(Op::Splat { ptr: roots[piece as usize], byte });
    for &block in cfg.rpo() {
        let mut pending = owed[block].clone().unwrap_or_default();
        let mut events = events[block].iter().peekable();
        let mut insts = Vec::new();
        for (at, inst) in std::mem::take(&mut routine.func.blocks[block].insts).into_iter().enumerate() {
            let mut deferred = false;
            while let Some(event) = events.next_if(|event| event.inst == at) {
                deferred = event.zeroes;
                if deferred {
                    pending.insert(event.piece);
                } else if pending.remove(event.piece) {
                    insts.push(zero(event.piece));
                }
            }
            insts.extend((!deferred).then_some(inst));
        }
        // Where a path that has used a piece joins one that has not, the latter zeroes it.
        for (arm, &next) in cfg.succs(block).iter().enumerate() {
            let mut due = pending.clone();
            due.intersect(&wanted[next.index()]);
            owed[next].iter().for_each(|later| _ = due.subtract(later));
            if cfg.succs(block).len() == 1 {
                insts.extend(due.iter().map(zero));
            } else if !due.is_empty() {
                let edge = routine.func.blocks[block].term.edges()[arm].clone();
                let between = routine.add_edge_block(Term::Jump(edge));
                routine.func.blocks[between].insts.extend(due.iter().map(zero));
                routine.func.blocks[block].term.edges_mut()[arm] = Edge::from(between);
            }
        }
        routine.func.blocks[block].insts = insts;
    }
}

fn events(routine: &Routine, effects: &Effects, shapes: &Shapes) -> Events {
    let is_zero = |value| routine.func.values.constant(value) == Some(Const::from(0i8));
    let mut events = Events::new();
    for (block, data) in routine.func.blocks.iter() {
        for (inst, Inst { op, .. }) in data.insts.iter().enumerate() {
            let zeroes =
                routine.restarts(op).is_some() && matches!(*op, Op::Splat { byte, .. } if is_zero(byte));
            effects.each(op, &routine.places, shapes, |root, _| {
                let piece = routine.piece(root).map(PieceId::as_u32);
                events[block].extend(piece.map(|piece| Event { inst, piece, zeroes }));
            });
        }
    }
    events
}

/// At the start of each block, the pieces that every path has started and none has used.
fn owed(cfg: &Cfg, events: &Events) -> SecondaryMap<Block, Option<Set>> {
    let (mut owed, mut work) = (SecondaryMap::new(), Worklist::new(cfg.rpo().len()));
    owed[Block::ENTRY] = Some(Set::default());
    work.push(0);
    while let Some(rank) = work.pop() {
        let block = cfg.rpo()[rank];
        let mut set = owed[block].clone().unwrap_or_default();
        for event in &events[block] {
            set.put(event.piece, event.zeroes);
        }
        for &next in cfg.succs(block) {
            if Set::meet(&mut owed[next], &set) {
                cfg.rank(next).into_iter().for_each(|rank| work.push(rank as usize));
            }
        }
    }
    owed
}

/// At the start of each block, the pieces that some path uses before it starts them again.
fn wanted(cfg: &Cfg, events: &Events) -> Vec<Set> {
    let count = cfg.rpo().len();
    let (mut wanted, mut work) = (vec![Set::default(); cfg.node_count()], Worklist::full(count));
    while let Some(number) = work.pop() {
        let (block, mut set) = (cfg.rpo()[count - 1 - number], Set::default());
        cfg.succs(block).iter().for_each(|next| _ = set.unite(&wanted[next.index()]));
        for event in events[block].iter().rev() {
            set.put(event.piece, !event.zeroes);
        }
        if wanted[block.index()].unite(&set) {
            let ranks = cfg.preds(block).iter().filter_map(|&pred| cfg.rank(pred));
            ranks.for_each(|rank| work.push(count - 1 - rank as usize));
        }
    }
    wanted
}
