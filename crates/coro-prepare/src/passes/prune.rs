//! Copies the executable code of each coro, one block for each segment.
//!
//! An arm that never runs keeps its position and leads to a `trap frame`: only a frame that was written to can get
//! there. Each `suspend` gets a `resume` block of its own, which transfers jump past. So values may merge at a
//! transfer, and code may run after a real suspension alone.

use coro_analysis::Exit;
use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, BlockData, Func, FuncKind, Function, Term, TrapKind};

use crate::draft::{Draft, Origin, Program};
use crate::segments::{Seg, Segments};
use crate::sources::Sources;

const UNREACHABLE: Term = Term::Trap(TrapKind::Frame, 0);

pub(crate) fn run(program: &mut Program<'_>) {
    let (source, segments) = (program.source, program.segments);
    let coros =
        segments.certificate.coros().par_iter().filter(|&&id| source.funcs[id].kind == FuncKind::Coro);
    program.drafts = coros.map(|&id| copy(&source.funcs[id], id, segments)).collect();
}

fn copy(source: &Function, id: Func, segments: &Segments<'_>) -> Draft {
    let mut func = Function::new(&source.name, FuncKind::Coro, &[], &source.results);
    (func.params, func.values) = (source.params.clone(), source.values.clone());
    // Room that is never used costs nothing, but growing would copy every block.
    func.blocks.reserve(2 * segments.of(id).len());
    segments.of(id).for_each(|_| {
        func.add_block();
    });
    let sources = Sources::identity(id, &func.values);
    let mut draft = Draft {
        id,
        func,
        origins: SecondaryMap::with_capacity(segments.of(id).len()),
        sources,
        dead_mark: None,
    };
    let first = segments.of(id).next().map_or(0, Seg::index);
    let (block_of, mut unreachable) = (|seg: Seg| Block::new(seg.index() - first), None);
    for seg in segments.of(id) {
        let (segment, block) = (segments.all[seg], block_of(seg));
        let (old, mut new) = (&source.blocks[segment.block], BlockData::default());
        if segment.start == 0 {
            new.params = old.params.clone();
            source
                .labels
                .get(segment.block)
                .into_iter()
                .for_each(|label| draft.func.labels.set(block, label));
        }
        new.insts = old.insts[segment.insts()].iter().chain(segments.call(seg)).cloned().collect();
        if segments.call(seg).is_some() {
            new.term = segments.after(seg).map_or(UNREACHABLE, |after| Term::Jump(block_of(after).into()));
        } else {
            (new.term, new.term_pos) = (old.term.clone(), old.term_pos);
            let arms = segments.arms(segments.nodes(seg).iter().copied());
            let runs = |arm| segments.exit(seg) != Exit::Branch || arms.binary_search(&arm).is_ok();
            for (edge, arm) in new.term.edges_mut().iter_mut().zip(0..) {
                match segments.head(id, edge.to).filter(|_| runs(arm)) {
                    Some(head) => edge.to = block_of(head),
                    None => *edge = (*unreachable.get_or_insert_with(|| draft.add_block(UNREACHABLE))).into(),
                }
            }
        }
        if let Term::Suspend(suspend) = &mut new.term {
            let resumed = draft.add_block(Term::Jump(suspend.resume.clone()));
            (draft.func.blocks[resumed].resume, suspend.resume) = (Some(suspend.token), resumed.into());
        }
        draft.origins[block] =
            Origin { seg: Some(seg), calls_coro: segments.call(seg).is_some(), is_point: false };
        draft.func.blocks[block] = new;
    }
    draft
}
