//! Finds the bytes of each piece that are live or dead together, and marks where they die.

use xir_core::cfg::Cfg;
use xir_core::{Block, Edge, Inst, Op, Scalar, Shapes, Term, Type};

use super::{Atom, PieceId, Routine};
use crate::effects::Effects;
use crate::frame::Bits;
use crate::refill::{Refill, Start, Subject};
use crate::set::Set;

/// A piece with more atoms than this is live or dead as a whole, which bounds the cost of each access.
const ATOMS: usize = 256;

pub(super) fn find(routine: &mut Routine, effects: &Effects, shapes: &Shapes) {
    let mut refills = Vec::new();
    if !routine.points.is_empty() && !routine.pieces.is_empty() {
        let (func, places) = (&routine.func, &routine.places);
        refills = Subject { func, cfg: &Cfg::of(func), places, effects, shapes }.refills();
        refills.retain(|refill| routine.piece(refill.root).is_some());
    }
    divide(routine, effects, shapes, &refills);
    refills.retain(|refill| !refill.at_once);
    refills.chunk_by(|a, b| a.block == b.block).for_each(|refills| mark(routine, refills));
}

/// Makes an atom of each run of overlapping reads. Bytes that are never read are never live.
fn divide(routine: &mut Routine, effects: &Effects, shapes: &Shapes, refills: &[Refill]) {
    let mut reads: Vec<(_, u32, u32, Option<Scalar>)> = Vec::new();
    for inst in routine.func.blocks.values().flat_map(|block| &block.insts) {
        effects.each(&inst.op, &routine.places, shapes, |root, effect| {
            if let Some(piece) = routine.piece(root).filter(|_| effect.reads || effect.late) {
                reads.push((piece, effect.start, effect.end, effect.scalar));
            }
        });
    }
    reads.sort_unstable();
    reads.dedup();
    let part = |refill: &Refill| Some((routine.piece(refill.root)?, refill.range.start, refill.range.end));
    let mut parts: Vec<_> = refills.iter().filter_map(part).collect();
    parts.sort_unstable();
    parts.dedup();
    for reads in reads.chunk_by(|a, b| a.0 == b.0) {
        let (piece, mut atoms) = (reads[0].0, Vec::<Atom>::new());
        for &(_, start, end, scalar) in reads {
            match atoms.last_mut() {
                Some(atom) if start < atom.range.end || reads.len() > ATOMS => {
                    (atom.range.end, atom.scalar) = (atom.range.end.max(end), None);
                }
                _ => atoms.push(Atom { piece, range: start..end, scalar }),
            }
        }
        let parts = &parts
            [parts.partition_point(|part| part.0 < piece)..parts.partition_point(|part| part.0 <= piece)];
        if atoms.len() + parts.len() <= ATOMS {
            atoms = atoms.into_iter().flat_map(|atom| cut(atom, parts)).collect();
        }
        let first = routine.atoms.len() as u32;
        routine.atoms.extend(atoms);
        routine.pieces[piece].items = first..routine.atoms.len() as u32;
    }
}

/// Cuts `atom` at the ends of the `parts` that are set on their own, if they make up at least half of it.
fn cut(atom: Atom, parts: &[(PieceId, u32, u32)]) -> Vec<Atom> {
    let (start, end) = (atom.range.start, atom.range.end);
    let inside = parts.iter().map(|part| part.1.max(start)..part.2.min(end));
    let inside = inside.filter(|part| !part.is_empty() && *part != atom.range);
    let set: Bits = inside.clone().map(|part| part.start.into()..part.end.into()).collect();
    if atom.scalar.is_some() || set.count_below(end.into()) * 2 < atom.range.len() as u64 {
        return vec![atom];
    }
    let mut cuts: Vec<_> = inside.flat_map(|part| [part.start, part.end]).chain([start, end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|ends| Atom { range: ends[0]..ends[1], ..atom }).collect()
}

/// Puts an `alloca` at the start of each of `refills`, which are in one block.
fn mark(routine: &mut Routine, refills: &[Refill]) {
    let block = refills[0].block;
    let old = std::mem::take(&mut routine.func.blocks[block].insts);
    let (mut insts, mut refills) = (Vec::new(), refills.iter().peekable());
    for (at, inst) in old.into_iter().enumerate() {
        while let Some(refill) = refills.next_if(|refill| refill.start == Start::Inst(at)) {
            insts.push(marker(routine, refill));
        }
        insts.push(inst);
    }
    // Zeroing tells the splitter where a piece on the stack starts, so that is not made redundant.
    let zeroed: Set =
        insts.iter().rev().map_while(|inst| routine.zeroes(&inst.op)).map(PieceId::as_u32).collect();
    routine.func.blocks[block].insts = insts;
    let mut way = (None, block);
    for refill in refills {
        let is_zeroed = routine.piece(refill.root).is_some_and(|piece| zeroed.contains(piece.as_u32()));
        if let (Start::Loop(header), false) = (refill.start, is_zeroed) {
            if way.0 != Some(header) {
                way = (Some(header), way_in(routine, block, header));
            }
            let marker = marker(routine, refill);
            routine.func.blocks[way.1].insts.push(marker);
        }
    }
}

fn marker(routine: &mut Routine, refill: &Refill) -> Inst {
    let dst = routine.func.values.var(Type::Ref(Scalar::I8.into()));
    routine.places.add_span(dst, refill.root, refill.range.clone());
    Op::Alloca { dst }.into()
}

/// A block that leads only to `header`, on the way from `block`.
fn way_in(routine: &mut Routine, block: Block, header: Block) -> Block {
    let edges = routine.func.blocks[block].term.edges();
    let Some(arm) = edges.iter().position(|edge| edge.to == header).filter(|_| edges.len() > 1) else {
        return block;
    };
    let between = routine.add_edge_block(Term::Jump(edges[arm].clone()));
    routine.func.blocks[block].term.edges_mut()[arm] = Edge::from(between);
    between
}
