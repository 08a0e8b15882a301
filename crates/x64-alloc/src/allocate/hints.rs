//! The registers that would save a piece a move, and the frame that calls need.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};
use x64_target::abi::{self, Passed};
use x64_target::{Inst, Reg, Routine, Term, Word};

use super::classes::Classes;
use crate::allocation::HOMES;
use crate::{Frame, Loc};

/// How far a hint is passed along a chain of instructions.
const HOPS: usize = 4;

/// What would save a piece a move.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    /// Where the convention passes it.
    pub(super) passed: Option<Reg>,
    /// The operands that its instruction could overwrite, and the result that could overwrite it.
    pub(super) from: [PackedOption<Word>; 2],
    pub(super) into: PackedOption<Word>,
}

/// Registers that would save `word` a move, best first.
pub(super) fn hinted<'a>(
    word: Word,
    hints: &'a [Hints],
    homes: &'a PrimaryMap<Word, Loc>,
) -> impl Iterator<Item = Reg> + 'a {
    let reg = |word: Word| if let Loc::Reg(reg) = homes[word] { Some(reg) } else { None };
    let own = hints[word.index()];
    let chain = std::iter::successors(own.into.expand(), |word| hints[word.index()].into.expand());
    let ahead = chain.take(HOPS).filter_map(move |word| reg(word).or(hints[word.index()].passed)).take(1);
    own.passed
        .into_iter()
        .chain(own.from.into_iter().filter_map(move |word| reg(word.expand()?)))
        .chain(ahead)
}

/// Each piece's hints, and the frame that the calls need.
pub(super) fn survey(routine: &Routine, pieces: &Classes) -> (Vec<Hints>, Frame) {
    let mut hints = vec![Hints::default(); routine.words.len()];
    let mut frame = Frame::default();
    let pass = |hints: &mut [Hints], words: &[Word]| {
        for (word, place) in routine.passed(words) {
            if let Passed::Reg(reg) = place
                && HOMES.contains(reg)
            {
                hints[pieces.leader(word).index()].passed.get_or_insert(reg);
            }
        }
    };
    pass(&mut hints, routine.params());
    for block in routine.blocks.values() {
        for inst in &block.insts {
            let (dst, operands) = match *inst {
                Inst::Alu { op, dst, a, b, .. } => (dst, [a, if op.commutes() { b } else { a }]),
                Inst::Float { op, dst, a, b, .. } => (dst, [a, if op.commutes() { b } else { a }]),
                Inst::Select { dst, a, b, .. } => (dst, [b, a]),
                Inst::Unary { dst, a, .. } | Inst::Convert { dst, a, .. } | Inst::Copy { dst, a, .. }
                    if routine.bank(dst) == routine.bank(a) =>
                {
                    (dst, [a, a])
                }
                Inst::Call(ref call) => {
                    frame.calls = true;
                    for words in [&call.args, &call.results] {
                        pass(&mut hints, words);
                        frame.spills =
                            frame.spills.max(abi::stack_bytes(words.iter().map(|&word| routine.bank(word))));
                    }
                    continue;
                }
                _ => continue,
            };
            let (dst, operands) = (pieces.leader(dst), operands.map(|word| pieces.leader(word)));
            hints[dst.index()].from = operands.map(Into::into);
            operands.iter().for_each(|word| hints[word.index()].into = dst.into());
        }
        if let Term::Return(words) = &block.term {
            pass(&mut hints, words);
        }
    }
    (hints, frame)
}
