//! Gives each bundle a register or a spill slot.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};
use x64_target::Reg::*;
use x64_target::abi::{self, CALLEE_SAVED, Passed};
use x64_target::{Bank, Inst, Reg, Regs, Routine, Term, Word};

use super::bundles::Bundles;
use super::occupancy::Occupancy;
use super::ranges::{Lives, Span};
use crate::allocation::HOMES;
use crate::{Frame, Loc};

/// Lanes come first: they need no saving, and only they can take part in a transition.
const INTS: &[Reg] = &[R11, R10, R9, Rsi, Rdi, Rbx, Rbp, R14, R15, R13, R12];
const INTS_ACROSS_CALLS: &[Reg] = &[Rbx, Rbp, R14, R15, R13, R12, R11, R10, R9, Rsi, Rdi];
const FLOATS: &[Reg] = Reg::ALL.split_at(Xmm3 as usize).1;

/// How far a wish for a register is passed along a chain of instructions.
const HOPS: usize = 4;

/// What `moves` starts from.
pub(super) struct Assigned {
    pub(super) words: PrimaryMap<Word, Loc>,
    /// Complete up to its spill slots.
    pub(super) frame: Frame,
    /// For each call, the registers to set aside.
    pub(super) kept: Vec<Regs>,
}

/// What would save a bundle a move.
#[derive(Clone, Copy, Default)]
struct Wishes {
    /// Where the convention passes it.
    passed: Option<Reg>,
    /// The operands that its instruction could overwrite, and the result that could overwrite it.
    from: [PackedOption<Word>; 2],
    into: PackedOption<Word>,
}

pub(super) fn homes(routine: &Routine, pinned: &[Word], lives: &Lives, bundles: &Bundles) -> Assigned {
    let (mut weights, mut peaks) = (lives.weights.clone(), lives.peaks.clone());
    for (word, leader) in routine.words.keys().map(|word| (word.index(), bundles.leader(word).index())) {
        if word != leader {
            weights[leader] += weights[word];
            peaks[leader] = peaks[leader].max(peaks[word]);
        }
    }
    // The weights of the points in `spans`, and of the calls among them.
    let covered = |spans: &[Span]| {
        let sum = |at: u32| lives.sums[at as usize];
        spans.iter().fold((0.0, 0.0), |(points, calls), span| {
            (
                points + (sum(span.end).0 - sum(span.start).0) as f32,
                calls + (sum(span.end).1 - sum(span.start).1) as f32,
            )
        })
    };
    let is_leader = |&word: &Word| bundles.leader(word) == word && !bundles.spans(word).is_empty();
    // A register is worth the uses that it serves, and costs the hot code that it is kept from.
    let worth =
        |word: Word| weights[word.index()] / (covered(bundles.spans(word)).0 / peaks[word.index()]).sqrt();
    // Only the leading bits count, so that bundles of like worth are taken in the order of the code.
    let key = |word: Word| u64::from(!worth(word).to_bits() >> 21) << 32 | u64::from(word.as_u32());
    let mut queue: Vec<u64> = routine.words.keys().filter(is_leader).map(key).collect();
    queue.sort_unstable();

    let unassigned = |word| if routine.imm(word).is_some() { Loc::Imm(word) } else { Loc::Unused };
    let mut words: PrimaryMap<Word, Loc> = routine.words.keys().map(unassigned).collect();
    let (wishes, mut frame) = survey(routine, bundles);
    let mut occupancy = Occupancy::new(lives.sums.len());
    let (mut kept, mut spilled) = (vec![Regs::default(); lives.calls.len()], Vec::new());
    for word in queue.into_iter().map(|key| Word::from_u32(key as u32)) {
        let (spans, bank) = (bundles.spans(word), routine.bank(word));
        let calls = if frame.calls { covered(spans).1 } else { 0.0 };
        let worth_keeping = 2.0 * calls < weights[word.index()];
        let fits =
            |&reg: &Reg| (worth_keeping || CALLEE_SAVED.contains(reg)) && occupancy.is_free(reg, spans);
        let across_calls = calls > 0.0 && bank == Bank::Int;
        let order = if across_calls { INTS_ACROSS_CALLS } else { [INTS, FLOATS][bank as usize] };
        let wished = wished(word, &wishes, &words).filter(|&reg| !across_calls || CALLEE_SAVED.contains(reg));
        let Some(reg) = wished.chain(order.iter().copied()).find(fits) else {
            spilled.push(word);
            continue;
        };
        occupancy.toggle(reg, spans);
        words[word] = Loc::Reg(reg);
        if CALLEE_SAVED.contains(reg) {
            frame.saved.insert(reg);
        } else if calls > 0.0 {
            let first_from = |point| lives.calls.partition_point(|&call| call < point);
            spans
                .iter()
                .flat_map(|span| first_from(span.start)..first_from(span.end))
                .for_each(|call| kept[call].insert(reg));
        }
    }
    // Short lives chose first, before the results that they feed had a register. Backward, a whole chain follows.
    for word in routine.words.keys().rev() {
        let Wishes { passed: None, into, .. } = wishes[word.index()] else { continue };
        let Some(result) = into.expand() else { continue };
        let spans = bundles.spans(word);
        if let (Loc::Reg(old), Loc::Reg(new)) = (words[word], words[result])
            && !wishes[result.index()]
                .from
                .iter()
                .filter_map(|it| it.expand())
                .any(|it| words[it] == words[result])
            && occupancy.is_free(new, spans)
            && covered(spans).1 == 0.0
        {
            [old, new].into_iter().for_each(|reg| occupancy.toggle(reg, spans));
            words[word] = Loc::Reg(new);
        }
    }
    frame.temps = spill(spilled, pinned, bundles, frame.spills, &mut words);
    routine.words.keys().for_each(|word| words[word] = words[bundles.leader(word)]);
    Assigned { words, frame, kept }
}

/// Registers that would save `word` a move, best first.
fn wished<'a>(
    word: Word,
    wishes: &'a [Wishes],
    homes: &'a PrimaryMap<Word, Loc>,
) -> impl Iterator<Item = Reg> + 'a {
    let reg = |word: Word| if let Loc::Reg(reg) = homes[word] { Some(reg) } else { None };
    let own = wishes[word.index()];
    let chain = std::iter::successors(own.into.expand(), |word| wishes[word.index()].into.expand());
    let ahead = chain.take(HOPS).filter_map(move |word| reg(word).or(wishes[word.index()].passed)).take(1);
    own.passed
        .into_iter()
        .chain(own.from.into_iter().filter_map(move |word| reg(word.expand()?)))
        .chain(ahead)
}

/// Each bundle's wishes, and the frame that the calls need.
fn survey(routine: &Routine, bundles: &Bundles) -> (Vec<Wishes>, Frame) {
    let mut wishes = vec![Wishes::default(); routine.words.len()];
    let mut frame = Frame::default();
    let pass = |wishes: &mut [Wishes], words: &[Word]| {
        for (word, place) in routine.passed(words) {
            if let Passed::Reg(reg) = place
                && HOMES.contains(reg)
            {
                wishes[bundles.leader(word).index()].passed.get_or_insert(reg);
            }
        }
    };
    pass(&mut wishes, routine.params());
    for block in routine.blocks.values() {
        for inst in &block.insts {
            let (dst, operands) = match *inst {
                Inst::Alu { op, dst, a, b, .. } => (dst, [a, if op.commutes() { b } else { a }]),
                Inst::Float { op, dst, a, b, .. } => (dst, [a, if op.commutes() { b } else { a }]),
                Inst::Select { dst, a, b, .. } => (dst, [b, a]),
                Inst::Unary { dst, a, .. } | Inst::Convert { dst, a, .. }
                    if routine.bank(dst) == routine.bank(a) =>
                {
                    (dst, [a, a])
                }
                Inst::Call(ref call) => {
                    frame.calls = true;
                    for words in [&call.args, &call.results] {
                        pass(&mut wishes, words);
                        frame.spills =
                            frame.spills.max(abi::stack_bytes(words.iter().map(|&word| routine.bank(word))));
                    }
                    continue;
                }
                _ => continue,
            };
            let (dst, operands) = (bundles.leader(dst), operands.map(|word| bundles.leader(word)));
            wishes[dst.index()].from = operands.map(Into::into);
            operands.iter().for_each(|word| wishes[word.index()].into = dst.into());
        }
        if let Term::Return(words) = &block.term {
            pass(&mut wishes, words);
        }
    }
    (wishes, frame)
}

/// Gives out slots upward from `start`, and says where they end. A slot is free again after a bundle's last span.
fn spill(
    mut spilled: Vec<Word>,
    pinned: &[Word],
    bundles: &Bundles,
    start: u32,
    homes: &mut PrimaryMap<Word, Loc>,
) -> u32 {
    let mut end = start;
    let mut fresh = || {
        end = end.saturating_add(8);
        end - 8
    };
    spilled.sort_by_key(|&word| bundles.spans(word)[0].start);
    let mut busy = BinaryHeap::new();
    for word in spilled {
        let spans = bundles.spans(word);
        let is_free = busy.peek().is_some_and(|&Reverse((until, _))| until <= spans[0].start);
        let slot = is_free.then(|| busy.pop()).flatten().map_or_else(&mut fresh, |Reverse((_, slot))| slot);
        busy.push(Reverse((spans[spans.len() - 1].end, slot)));
        homes[word] = Loc::Stack(slot);
    }
    pinned.iter().for_each(|&word| homes[word] = Loc::Stack(fresh()));
    end
}
