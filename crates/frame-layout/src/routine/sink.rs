//! Moves the zeroing of each piece down to its first use, so that it takes no room before that.

use xir_core::cfg::Cfg;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Edge, Inst, Op, Shapes, Term};

use super::{PieceId, Routine};
use crate::dataflow::{self, Problem, Sets};
use crate::effects::Effects;
use crate::set::Set;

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
    let succs = routine.func.blocks.keys().map(|block| cfg.succs(block).iter().copied()).collect();
    // For each block, the pieces that some path has used since it zeroed them, and those that some path uses
    // before it zeroes them again.
    let (behind, ahead) =
        (Uses::<false> { cfg: &cfg, events: &events }, Uses::<true> { cfg: &cfg, events: &events });
    let (used, wanted) = (dataflow::solve(&succs, &behind), dataflow::solve(&succs, &ahead));
    let entering: Vec<_> = routine.func.blocks.keys().map(|block| behind.entering(block, &used)).collect();
    let byte = routine.func.values.literal(0i8);
    let roots: Vec<_> = routine.pieces.values().map(|piece| piece.root).collect();
    let zero = |piece: u32| Inst::from(Op::Splat { ptr: roots[piece as usize], byte });
    for &block in cfg.rpo() {
        let mut used = entering[block.index()].clone();
        let mut events = events[block].iter().peekable();
        let mut insts = Vec::new();
        for (at, inst) in std::mem::take(&mut routine.func.blocks[block].insts).into_iter().enumerate() {
            let mut deferred = false;
            while let Some(event) = events.next_if(|event| event.inst == at) {
                deferred = event.zeroes;
                if used.put(event.piece, !deferred) && !deferred {
                    insts.push(zero(event.piece));
                }
            }
            insts.extend((!deferred).then_some(inst));
        }
        // Where a path that has used a piece joins one that has not, the latter zeroes it.
        for (arm, &next) in cfg.succs(block).iter().enumerate() {
            let mut due = entering[next.index()].without(&used);
            due.intersect(&wanted[next]);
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
    let mut events = Events::new();
    for (block, data) in routine.func.blocks.iter() {
        for (inst, Inst { op, .. }) in data.insts.iter().enumerate() {
            let zeroes = routine.zeroes(op).is_some();
            effects.each(op, &routine.places, shapes, |root, _| {
                let piece = routine.piece(root).map(PieceId::as_u32);
                events[block].extend(piece.map(|piece| Event { inst, piece, zeroes }));
            });
        }
    }
    events
}

/// Carries each use of a piece as far as its zeroing.
struct Uses<'a, const BACKWARD: bool> {
    cfg: &'a Cfg,
    events: &'a Events,
}

impl<const BACKWARD: bool> Uses<'_, BACKWARD> {
    fn entering(&self, block: Block, sets: &Sets<Block>) -> Set {
        let (mut set, others) =
            (Set::default(), if BACKWARD { self.cfg.succs(block) } else { self.cfg.preds(block) });
        others.iter().for_each(|&other| _ = set.unite(&sets[other]));
        set
    }
}

impl<const BACKWARD: bool> Problem<Block> for Uses<'_, BACKWARD> {
    const BACKWARD: bool = BACKWARD;

    fn transfer(&self, block: Block, sets: &Sets<Block>) -> Set {
        let (mut set, events) = (self.entering(block, sets), self.events[block].iter());
        let note = |event: &Event| _ = set.put(event.piece, !event.zeroes);
        if BACKWARD {
            events.rev().for_each(note)
        } else {
            events.for_each(note)
        }
        set
    }

    fn stops(&self, block: Block, stopped: &mut Set) {
        stopped.extend(self.events[block].iter().filter(|event| event.zeroes).map(|event| event.piece));
    }
}
