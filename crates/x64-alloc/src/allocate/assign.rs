//! Priority-based colouring, after Chow and Hennessy.
//!
//! Each piece asks for a register, the most valuable first. So does each bundle of several pieces, for all of them at
//! once, by what that would gain over leaving them apart. If it finds one, its pieces give theirs back.

use std::cmp::Reverse;
use std::iter::once;

use cranelift_entity::{EntityRef, PrimaryMap};
use x64_target::Reg::*;
use x64_target::abi::CALLEE_SAVED;
use x64_target::{Bank, Reg, Regs, Routine, Word};

use super::bundles::Bundles;
use super::hints::{self, Hints};
use super::occupancy::Occupancy;
use super::ranges::{Demand, Lives, Span};
use super::slots;
use crate::{Frame, Loc};

/// Registers that need no saving come first, and among those the ones that need no REX prefix.
const INTS: &[Reg] = &[Rsi, Rdi, Rdx, R9, R10, R11, R8, Rbx, Rbp, R14, R15, R13, R12];
const INTS_ACROSS_CALLS: &[Reg] = &[Rbx, Rbp, R14, R15, R13, R12, R11, R10, R8, R9, Rsi, Rdi, Rdx];
const FLOATS: &[Reg] = Reg::ALL.split_at(Xmm3 as usize).1;

/// What `moves` starts from.
pub(super) struct Assigned {
    pub(super) words: PrimaryMap<Word, Loc>,
    /// Complete up to its spill slots.
    pub(super) frame: Frame,
    /// For each call, the registers to set aside.
    pub(super) kept: Vec<Regs>,
}

struct Assigner<'a> {
    routine: &'a Routine,
    lives: &'a Lives,
    bundles: &'a Bundles<'a>,
    hints: Vec<Hints>,
    occupancy: Occupancy,
    /// Where a piece would like the register that the convention passes it in. Others leave that to it if they can.
    wanted: Occupancy,
    /// The register of each piece, by its leader.
    homes: PrimaryMap<Word, Loc>,
    /// For each bundle, the register that one of its pieces took last, and whether the whole has taken it.
    latest: Vec<Option<(Reg, bool)>>,
    saved: Regs,
    prologue_weight: f32,
}

pub(super) fn homes(routine: &Routine, pinned: &[Word], lives: &Lives, bundles: &Bundles) -> Assigned {
    let unassigned = |word| if routine.imm(word).is_some() { Loc::Imm(word) } else { Loc::Unused };
    let (hints, frame) = hints::survey(routine, &bundles.pieces);
    let mut assigner = Assigner {
        routine,
        lives,
        bundles,
        hints,
        occupancy: Occupancy::new(lives.point_count()),
        wanted: Occupancy::new(lives.point_count()),
        homes: routine.words.keys().map(unassigned).collect(),
        latest: vec![None; routine.words.len()],
        saved: Regs::default(),
        prologue_weight: routine.blocks[routine.framed().map_or(Routine::ENTRY, |framed| framed.start())]
            .weight as f32,
    };
    assigner.occupancy.toggle(Rdx as usize, &lives.divisions);
    CALLEE_SAVED.iter().for_each(|reg| assigner.occupancy.toggle(reg as usize, &lives.unframed));
    assigner.note_wishes();
    for (word, is_whole) in assigner.queue() {
        if is_whole { assigner.gather(word) } else { assigner.place(word) }
    }
    assigner.follow_chains();
    assigner.finish(frame, pinned)
}

impl Assigner<'_> {
    fn note_wishes(&mut self) {
        for (piece, hints) in self.routine.words.keys().zip(&self.hints) {
            let Some(reg) = hints.passed else { continue };
            let spans = self.bundles.pieces.spans(piece);
            if self.lives.covered(spans).1 == 0.0 {
                self.wanted.insert(reg as usize, spans);
            }
        }
    }

    /// What one register for all of `bundle` gains: its longest piece is spared a slot, and its seams their moves.
    fn joint_demand(&self, bundle: Word) -> Demand {
        let Bundles { pieces, demands, seams, .. } = self.bundles;
        let lengths = self
            .bundles
            .members(bundle)
            .iter()
            .map(|&piece| (self.lives.covered(pieces.spans(piece)).0, piece));
        let (_, longest) = lengths.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, bundle));
        let own = demands[longest.index()];
        Demand { weight: own.weight + seams[bundle.index()], ..own }
    }

    /// The pieces and the bundles of several, the most valuable first. A bundle is marked as whole.
    fn queue(&self) -> impl Iterator<Item = (Word, bool)> + use<> {
        let Bundles { wholes, pieces, demands, .. } = self.bundles;
        // A register is worth the uses that it serves, and costs the hot code that it is kept from. Only the leading
        // bits count, so that things of like worth are taken in the order of the code.
        let key = |word: Word, is_piece: bool, demand: Demand, spans: &[Span]| {
            let worth = demand.weight / (self.lives.covered(spans).0 / demand.peak).sqrt();
            u64::from(!worth.to_bits() >> 21) << 33 | u64::from(is_piece) << 32 | u64::from(word.as_u32())
        };
        let mut queue = Vec::new();
        for bundle in self.routine.words.keys() {
            let members = self.bundles.members(bundle);
            queue.extend(
                members.iter().map(|&piece| key(piece, true, demands[piece.index()], pieces.spans(piece))),
            );
            if members.len() > 1 {
                queue.push(key(bundle, false, self.joint_demand(bundle), wholes.spans(bundle)));
            }
        }
        queue.sort_unstable();
        queue.into_iter().map(|key| (Word::from_u32(key as u32), key >> 32 & 1 == 0))
    }

    /// A register that is free throughout `spans` and is worth its cost to uses of `weight`.
    fn choose(
        &self,
        bank: Bank,
        spans: &[Span],
        weight: f32,
        hinted: impl Iterator<Item = Reg>,
    ) -> Option<Reg> {
        let calls = if self.lives.calls.is_empty() { 0.0 } else { self.lives.covered(spans).1 };
        // A callee-saved register costs a push and a pop, once. Any other costs a store and a load at each call.
        let pays = |reg: Reg| match CALLEE_SAVED.contains(reg) {
            true => self.saved.contains(reg) || weight > self.prologue_weight,
            false => 2.0 * calls < weight,
        };
        let across_calls = calls > 0.0 && bank == Bank::Int;
        let order = if across_calls { INTS_ACROSS_CALLS } else { [INTS, FLOATS][bank as usize] };
        let mut hinted = hinted.filter(|&reg| !across_calls || CALLEE_SAVED.contains(reg));
        let fits = |reg: &Reg| pays(*reg) && self.occupancy.is_free(*reg as usize, spans);
        hinted.find(fits).or_else(|| {
            let mut fitting = order.iter().copied().filter(fits);
            let first = fitting.next()?;
            let mut unsaved = once(first).chain(fitting).take_while(|&reg| !CALLEE_SAVED.contains(reg));
            unsaved.find(|&reg| self.wanted.is_free(reg as usize, spans)).or(Some(first))
        })
    }

    fn take(&mut self, reg: Reg, spans: &[Span]) {
        self.occupancy.toggle(reg as usize, spans);
        self.saved = self.saved.or(Regs::of(&[reg]).and(CALLEE_SAVED));
    }

    fn place(&mut self, piece: Word) {
        let Bundles { wholes, pieces, demands, .. } = self.bundles;
        let (spans, bundle) = (pieces.spans(piece), wholes.leader(piece).index());
        if let Some((_, true)) = self.latest[bundle] {
            return;
        }
        let hinted = self.latest[bundle].map(|(reg, _)| reg).into_iter().chain(hints::hinted(
            piece,
            &self.hints,
            &self.homes,
        ));
        if let Some(reg) = self.choose(self.routine.bank(piece), spans, demands[piece.index()].weight, hinted)
        {
            self.take(reg, spans);
            (self.homes[piece], self.latest[bundle]) = (Loc::Reg(reg), Some((reg, false)));
        }
    }

    /// Frees the registers that the pieces of `bundle` have, or takes them again.
    fn toggle_pieces(&mut self, bundle: Word) {
        for &piece in self.bundles.members(bundle) {
            if let Loc::Reg(reg) = self.homes[piece] {
                self.occupancy.toggle(reg as usize, self.bundles.pieces.spans(piece));
            }
        }
    }

    fn gather(&mut self, bundle: Word) {
        let (members, spans) = (self.bundles.members(bundle), self.bundles.wholes.spans(bundle));
        self.toggle_pieces(bundle);
        let passed = members.iter().find_map(|piece| self.hints[piece.index()].passed);
        let hinted = passed.into_iter().chain(self.latest[bundle.index()].map(|(reg, _)| reg));
        let hinted = hinted.chain(hints::hinted(members[0], &self.hints, &self.homes));
        match self.choose(self.routine.bank(bundle), spans, self.joint_demand(bundle).weight, hinted) {
            Some(reg) => {
                self.take(reg, spans);
                members.iter().for_each(|&piece| self.homes[piece] = Loc::Reg(reg));
                self.latest[bundle.index()] = Some((reg, true));
            }
            None => self.toggle_pieces(bundle),
        }
    }

    /// Short lives chose first, before the results that they feed had a register. Backward, a whole chain follows.
    fn follow_chains(&mut self) {
        for word in self.routine.words.keys().rev() {
            let Hints { passed: None, into, .. } = self.hints[word.index()] else { continue };
            let Some(result) = into.expand() else { continue };
            let (spans, homes) = (self.bundles.pieces.spans(word), &self.homes);
            let mut operands = self.hints[result.index()].from.iter().filter_map(|it| it.expand());
            if let (Loc::Reg(old), Loc::Reg(new)) = (homes[word], homes[result])
                && self.bundles.members(self.bundles.wholes.leader(word)).len() == 1
                && !operands.any(|it| homes[it] == homes[result])
                && self.occupancy.is_free(new as usize, spans)
                && self.lives.covered(spans).1 == 0.0
            {
                [old, new].into_iter().for_each(|reg| self.occupancy.toggle(reg as usize, spans));
                self.homes[word] = Loc::Reg(new);
            }
        }
    }

    /// Spills what has no register, and finds what each call must set aside.
    fn finish(self, mut frame: Frame, pinned: &[Word]) -> Assigned {
        let Self { routine, lives, bundles, mut homes, .. } = self;
        let (mut kept, mut spilled) = (vec![Regs::default(); lives.calls.len()], Vec::new());
        let first_call = |point| lives.calls.partition_point(|&call| call < point);
        for bundle in routine.words.keys() {
            let mut in_memory = None;
            for &piece in bundles.members(bundle) {
                match homes[piece] {
                    Loc::Reg(reg) if CALLEE_SAVED.contains(reg) => frame.saved.insert(reg),
                    Loc::Reg(reg) => {
                        let spans = bundles
                            .pieces
                            .spans(piece)
                            .iter()
                            .filter(|&&span| lives.covered(&[span]).1 > 0.0);
                        spans
                            .flat_map(|span| first_call(span.start)..first_call(span.end))
                            .for_each(|call| kept[call].insert(reg));
                    }
                    _ => *in_memory.get_or_insert(0) += bundles.demands[piece.index()].mentions,
                }
            }
            spilled.extend(in_memory.map(|mentions| (Reverse(mentions), bundle)));
        }
        // A near slot saves bytes and no time, so how often the code runs does not count.
        spilled.sort_unstable();
        let spilled: Vec<_> = spilled.into_iter().map(|(_, bundle)| bundle).collect();
        let offset = |slot: u32| frame.spills.saturating_add(slot.saturating_mul(8));
        let count = slots::assign(&spilled, &bundles.wholes, lives.point_count(), |bundle, slot| {
            for &piece in bundles.members(bundle) {
                if homes[piece] == Loc::Unused {
                    homes[piece] = Loc::Stack(offset(slot));
                }
            }
        });
        pinned.iter().zip(count..).for_each(|(&word, slot)| homes[word] = Loc::Stack(offset(slot)));
        frame.temps = offset(count + pinned.len() as u32);
        routine.words.keys().for_each(|word| homes[word] = homes[bundles.pieces.leader(word)]);
        Assigned { words: homes, frame, kept }
    }
}
