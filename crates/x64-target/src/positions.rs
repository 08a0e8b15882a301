//! Where a block's instructions came from in the source.
//!
//! Passes over the plan delete and insert the prologue and instructions that define a word, and leave the others in their
//! order. So an instruction is known by the word that it defines, or else by how many that define none come before it, and
//! only a pass that renumbers words has to keep this up to date.

use xir_core::Pos;

use crate::{Block, Inst, Word};

/// The source positions of one block, as runs. It is empty if the block has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Positions {
    runs: Vec<Run>,
    /// The instructions so far that define no word.
    effects: u32,
    /// The first word that was made after the block.
    end: u32,
}

/// The instructions from the first that defines `word` or a later one, and from the one after `effects` others.
#[derive(Clone, Copy, Debug)]
struct Run {
    word: u32,
    effects: u32,
    pos: Option<Pos>,
}

/// Positions are no part of a plan's meaning, and evidence does not store them.
impl PartialEq for Positions {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Positions {}

impl Positions {
    /// Notes the next instruction, when the routine has this many `words`.
    pub(crate) fn push(&mut self, inst: &Inst, words: usize, pos: Option<Pos>) {
        self.begin(inst.defs().first().map_or(words as u32, |word| word.as_u32()), pos);
        self.effects += u32::from(inst.defs().is_empty());
    }

    /// Notes the terminator, and gives all that was noted.
    pub(crate) fn finish(&mut self, words: usize, pos: Option<Pos>) -> Self {
        self.begin(words as u32, pos);
        Self {
            runs: self.runs.drain(..).collect(),
            effects: std::mem::take(&mut self.effects),
            end: words as u32,
        }
    }

    /// Follows a renumbering that keeps the variables in order, and leaves `kept_before` of those before each word.
    pub(crate) fn renumber(&mut self, kept_before: &[u32]) {
        self.runs.iter_mut().for_each(|run| run.word = kept_before[run.word as usize]);
        self.end = kept_before[self.end as usize];
    }

    fn begin(&mut self, word: u32, pos: Option<Pos>) {
        if self.runs.last().and_then(|run| run.pos) != pos {
            self.runs.push(Run { word, effects: self.effects, pos });
        }
    }

    fn last(&self, holds: impl Fn(&Run) -> bool) -> Option<Pos> {
        self.runs[..self.runs.partition_point(holds)].last()?.pos
    }

    fn of_word(&self, word: Word) -> Option<Pos> {
        self.last(|run| run.word <= word.as_u32()).filter(|_| word.as_u32() < self.end)
    }
}

impl Block {
    /// The source position of each instruction and then of the terminator, where the front end gave one.
    pub fn positions(&self) -> impl Iterator<Item = Option<Pos>> {
        let mut effects = 0;
        let of_inst = move |inst: &Inst| match inst.defs().first() {
            Some(&word) => self.positions.of_word(word),
            None if matches!(inst, Inst::Prologue { .. }) => None,
            None => {
                effects += 1;
                self.positions.last(|run| run.effects < effects)
            }
        };
        self.insts.iter().map(of_inst).chain([self.positions.last(|_| true)])
    }
}
