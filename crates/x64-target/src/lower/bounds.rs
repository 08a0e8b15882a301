//! The bounds checks that have passed, so that one which they imply is left out.

use std::cell::OnceCell;

use cranelift_entity::EntitySet;
use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::{Block, Function, Value};

/// For each question, only so many of the latest checks are kept.
const MAX_KEPT: usize = 4;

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
    func: &'a Function,
    cfg: &'a Cfg,
    dominators: OnceCell<Dominators>,
    /// The loops, and for each header whether its loop holds a call or another loop.
    loops: OnceCell<(Loops, EntitySet<Block>)>,
    /// At least so many, in all that follows the check in this block.
    answers: HashMap<Question, SmallVec<[(Block, u64); 1]>>,
}

impl<'a> Bounds<'a> {
    pub(super) fn new(func: &'a Function, cfg: &'a Cfg) -> Self {
        Self { func, cfg, dominators: OnceCell::new(), loops: OnceCell::new(), answers: HashMap::new() }
    }

    fn dominators(&self) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::new(self.cfg))
    }

    /// The block before the loop around `block`, if that loop starts after `home` and holds no call and no loop.
    pub(super) fn before_tight_loop(&self, block: Block, home: Block) -> Option<Block> {
        let dominators = self.dominators();
        let (loops, loose) = self.loops.get_or_init(|| {
            let (loops, mut loose) = (Loops::new(self.cfg, dominators), EntitySet::new());
            for &id in self.cfg.rpo() {
                let calls = self.func.blocks[id].insts.iter().any(|inst| inst.op.as_call().is_some());
                loose.extend(loops.innermost(id).filter(|_| calls));
                loose.extend(loops.parent(id).filter(|_| loops.is_header(id)));
            }
            (loops, loose)
        });
        let header = loops.innermost(block).filter(|&header| !loose.contains(header))?;
        dominators.idom(header).filter(|&before| dominators.dominates(home, before))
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
        if answers.len() == MAX_KEPT {
            // The first is the likeliest to dominate what is still to come.
            answers.remove(1);
        }
        answers.push((block, count));
        true
    }
}
