//! Live ranges and use weights.
//!
//! The code is a line of points. A block has one for its parameters and one for its terminator. An
//! instruction has one where it reads and one where it writes, so a result may take a dying operand's
//! place. A call has a third between them, where registers are lost.

use cranelift_entity::EntityRef;
use x64_target::{Block, Inst, Routine, Word};
use xir_core::cfg::Lists;

use crate::TailState;

/// What the code that keeps a register across a call costs, as if it ran in this share of the routine's runs.
const CALL_BYTES: f64 = 1.0 / 16.0;

/// The points from `start` up to `end`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

/// How much something would gain from a register.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    /// The weights of its definitions and uses, summed.
    pub(super) weight: f32,
    /// The greatest of them.
    pub(super) peak: f32,
    /// How many they are.
    pub(super) mentions: u32,
}

impl Demand {
    #[inline]
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            peak: self.peak.max(other.peak),
            mentions: self.mentions + other.mentions,
        }
    }
}

pub(super) struct Lives {
    /// Each word's spans, in order. Pinned and unused words have none.
    pub(super) spans: Lists<Span>,
    /// Each word's demand.
    pub(super) demands: Vec<Demand>,
    /// The middle point of each call, in order.
    pub(super) calls: Vec<u32>,
    /// Where each division reads its operands. It destroys RDX.
    pub(super) divisions: Vec<Span>,
    /// What comes before the prologue, if that is not at the entry.
    pub(super) unframed: Vec<Span>,
    /// For each point, the weights of the points before it, and of the calls before it.
    sums: Vec<(f64, f64)>,
}

fn points(inst: &Inst) -> u32 {
    if matches!(inst, Inst::Call(_)) { 3 } else { 2 }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// An immediate, or pinned.
    Ignored,
    Dead,
    /// Live up to this point.
    Live(u32),
}

/// Goes through the code from its end.
struct Sweep {
    states: Vec<State>,
    open: Vec<Word>,
    found: Vec<(Word, Span)>,
    /// The place in `found` of each word's earliest span so far.
    earliest: Vec<u32>,
    demands: Vec<Demand>,
}

impl Lives {
    pub(super) fn find(routine: &Routine, state: &TailState) -> Self {
        let (mut calls, mut sums) = (Vec::new(), Vec::with_capacity(routine.words.len() * 2));
        let (mut total, mut divisions) = ((0.0, 0.0), Vec::new());
        // Setting a register aside takes bytes even at a call that never runs.
        let call_bytes = f64::from(routine.blocks[Routine::ENTRY].weight) * CALL_BYTES;
        let (framed, mut unframed) = (routine.framed(), Vec::new());
        for (label, block) in &routine.blocks {
            let weight = f64::from(block.weight);
            let mut point = |is_call: bool| {
                let at = sums.len() as u32;
                calls.extend(is_call.then_some(at));
                sums.push(total);
                total = (total.0 + weight, total.1 + if is_call { weight + call_bytes } else { 0.0 });
                at
            };
            let first = point(false);
            for inst in &block.insts {
                let start = point(false);
                match inst {
                    Inst::Call(_) => {
                        point(true);
                    }
                    Inst::Wide { .. } => divisions.push(Span { start, end: start + 1 }),
                    _ => {}
                }
                point(false);
            }
            let last = point(false);
            match &framed {
                Some(framed) if label == framed.start() => {
                    unframed.push(Span { start: first, end: first + 2 })
                }
                Some(framed) if !framed.contains(label) => {
                    unframed.push(Span { start: first, end: last + 1 })
                }
                _ => {}
            }
        }
        let mut end = sums.len() as u32;
        sums.push(total);

        let words = routine.words.len();
        let initial = |word| if routine.imm(word).is_some() { State::Ignored } else { State::Dead };
        let mut sweep = Sweep {
            states: routine.words.keys().map(initial).collect(),
            open: Vec::new(),
            found: Vec::with_capacity(words),
            earliest: vec![u32::MAX; words],
            demands: vec![Demand::default(); words],
        };
        state.pinned.iter().for_each(|word| sweep.states[word.index()] = State::Ignored);
        for block in routine.blocks.values().rev() {
            end = sweep.block(block, state, end);
        }
        let spans =
            Lists::from_pairs(words, sweep.found.iter().rev().map(|&(word, span)| (word.index(), span)));
        Self { spans, demands: sweep.demands, calls, divisions, unframed, sums }
    }

    pub(super) fn point_count(&self) -> usize {
        self.sums.len()
    }

    /// The weights of the points in `spans`, and of the calls among them.
    pub(super) fn covered(&self, spans: &[Span]) -> (f32, f32) {
        spans.iter().fold((0.0, 0.0), |(points, calls), span| {
            let (before, after) = (self.sums[span.start as usize], self.sums[span.end as usize]);
            (points + (after.0 - before.0) as f32, calls + (after.1 - before.1) as f32)
        })
    }
}

impl Sweep {
    /// Gives the block's first point.
    fn block(&mut self, block: &Block, state: &TailState, end: u32) -> u32 {
        let weight = block.weight as f32;
        let live_out = block.term.edges().iter().flat_map(|edge| &state.live_in[edge.to.index()]);
        live_out.for_each(|&word| self.live_until(word, end));
        block.term.each_use(|word| self.read(word, end, weight));
        let mut point = end - 1;
        for inst in block.insts.iter().rev() {
            for &word in inst.defs() {
                // Only a call can drop a result; any other instruction needs somewhere to write it.
                if !matches!(inst, Inst::Call(_)) {
                    self.live_until(word, point);
                }
                self.weigh(word, weight);
                self.close(word, point - 1);
            }
            point -= points(inst);
            inst.each_use(|word| self.read(word, point + 1, weight));
            // Most operands can be read from a spill slot, but an address must be loaded first.
            inst.each_address_use(|word| self.weigh(word, weight));
        }
        block.params.iter().for_each(|&word| self.weigh(word, weight));
        while let Some(word) = self.open.pop() {
            self.close(word, point - 1);
        }
        point - 1
    }

    #[inline]
    fn weigh(&mut self, word: Word, weight: f32) {
        let demand = &mut self.demands[word.index()];
        *demand = demand.plus(Demand { weight, peak: weight, mentions: 1 });
    }

    #[inline]
    fn read(&mut self, word: Word, end: u32, weight: f32) {
        self.weigh(word, weight);
        self.live_until(word, end);
    }

    #[inline]
    fn live_until(&mut self, word: Word, end: u32) {
        if self.states[word.index()] == State::Dead {
            self.states[word.index()] = State::Live(end);
            self.open.push(word);
        }
    }

    #[inline]
    fn close(&mut self, word: Word, start: u32) {
        let State::Live(end) = self.states[word.index()] else { return };
        self.states[word.index()] = State::Dead;
        match self.found.get_mut(self.earliest[word.index()] as usize) {
            Some((_, next)) if next.start == end => next.start = start,
            _ => {
                self.earliest[word.index()] = self.found.len() as u32;
                self.found.push((word, Span { start, end }));
            }
        }
    }
}
