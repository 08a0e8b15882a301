//! The bounds checks that have passed, so that one which they imply is left out.

use std::cell::OnceCell;

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::{Block, Value};

/// For each question, only so many of the latest checks are kept.
const MOST_KEPT: usize = 4;

/// How many loops of a nest a computation is moved out of.
const MOST_LEFT: usize = 8;

/// Where the accessible part of a buffer ends, if before its length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Limit {
    Literal(u64),
    Value(Value),
}

impl Limit {
    pub(super) const NONE: Self = Self::Literal(u64::MAX);
}

/// How many elements of `buf` are there from `start`, or from the first?
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) buf: Value,
    pub(super) start: Option<Value>,
    pub(super) limit: Limit,
}

pub(super) struct Bounds<'a> {
    cfg: &'a Cfg,
    dominators: OnceCell<Dominators>,
    loops: OnceCell<Loops>,
    /// At least so many, in all that follows the check in this block.
    answers: HashMap<Question, SmallVec<[(Block, u64); 1]>>,
}

impl<'a> Bounds<'a> {
    pub(super) fn new(cfg: &'a Cfg) -> Self {
        Self { cfg, dominators: OnceCell::new(), loops: OnceCell::new(), answers: HashMap::new() }
    }

    fn dominators(&self) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::new(self.cfg))
    }

    /// The last block before the loops around `block`, of those that start after `home`.
    pub(super) fn before_loops(&self, block: Block, home: Block) -> Option<Block> {
        let dominators = self.dominators();
        let loops = self.loops.get_or_init(|| Loops::new(self.cfg, dominators));
        let headers = std::iter::successors(loops.innermost(block), |&header| loops.parent(header));
        let before = headers.take(MOST_LEFT).filter_map(|header| dominators.idom(header));
        before.take_while(|&before| dominators.dominates(home, before)).last()
    }

    /// Whether an access in `block` that needs `count` elements must be checked. If so, it is taken to be.
    pub(super) fn must_check(&mut self, block: Block, question: Question, count: u64) -> bool {
        let answers = self.answers.entry(question).or_default();
        let dominates = |earlier: Block| {
            earlier == block
                || self.dominators.get_or_init(|| Dominators::new(self.cfg)).dominates(earlier, block)
        };
        if answers.iter().any(|&(earlier, there)| there >= count && dominates(earlier)) {
            return false;
        }
        if answers.len() == MOST_KEPT {
            // The first is the likeliest to dominate what is still to come.
            answers.remove(1);
        }
        answers.push((block, count));
        true
    }
}
