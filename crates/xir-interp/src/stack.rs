//! The calls in progress of one instance, with their values and slots.

use std::collections::BTreeMap;

use xir_core::{Block, BlockData, Func, Function, Scalar, Token, Value};

use crate::children::Child;

/// One call in progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Activation<'a> {
    pub(crate) id: Func,
    pub(crate) func: &'a Function,
    pub(crate) block: Block,
    /// The next instruction of the block.
    pub(crate) next: usize,
    /// Where its values start among the stack's words.
    pub(crate) words: usize,
    /// Where its slots start.
    pub(crate) slots: usize,
}

impl<'a> Activation<'a> {
    #[inline]
    pub(crate) fn scalar_type(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("the verifier checked that it is a scalar")
    }

    #[inline]
    pub(crate) fn data(&self) -> &'a BlockData {
        &self.func.blocks[self.block]
    }
}

/// The state of the root or of one child. A child takes no `ref`, so none points from one stack into another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stack<'a> {
    pub(crate) calls: Vec<Activation<'a>>,
    pub(crate) words: Vec<u64>,
    pub(crate) slots: Vec<u8>,
    pub(crate) owner: Option<Token>,
    /// The children in its slots, by the slot's offset. A slot that has none is finished.
    pub(crate) nested: BTreeMap<usize, Child>,
}

impl Stack<'_> {
    /// The memory that it holds, for the limit.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.calls[..]) + size_of_val(&self.words[..]) + self.slots.len()
    }
}
