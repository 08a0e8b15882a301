//! The state of one run: its calls, their values and their slots.
//!
//! Every value is one word. A scalar is its bits, zero-extended. A buffer is the number of the root's argument
//! that it came from. A `ref` has a byte offset in its low half, and in its high half 0 for the instance's own
//! slots, or else one more than the number of the root's argument that it points into.

use xir_core::entity::EntityRef;
use xir_core::host::{Arg, Buf, Memory};
use xir_core::{Block, Const, Func, Function, Scalar, Suspend, Term, Token, Value};

/// One call in progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Activation<'a> {
    pub(crate) id: Func,
    pub(crate) func: &'a Function,
    pub(crate) block: Block,
    /// The next instruction of the block.
    pub(crate) next: usize,
    /// Where its values start among the instance's words.
    pub(crate) words: usize,
    /// Where its slots start.
    pub(crate) slots: usize,
}

/// What the next step does first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    Run,
    /// It has just suspended.
    Queue,
    /// Its `queued` handlers have run.
    Resume,
    #[default]
    Finished,
}

/// One run of a root, from [`crate::Interpreter::start`].
#[derive(Clone, Debug, Default)]
pub struct Instance<'a> {
    pub(crate) args: Vec<Arg<'a>>,
    pub(crate) calls: Vec<Activation<'a>>,
    pub(crate) words: Vec<u64>,
    pub(crate) slots: Vec<u8>,
    pub(crate) owner: Option<Token>,
    pub(crate) phase: Phase,
    pub(crate) results: Vec<Const>,
}

impl<'a> Instance<'a> {
    /// The token that it waits at, if it is suspended.
    pub fn token(&self) -> Option<Token> {
        self.waiting().map(|(_, suspend)| suspend.token)
    }

    /// The exports of the token that it waits at, as declared.
    pub fn exports(&self) -> impl Iterator<Item = (&'a str, Const)> {
        self.waiting().into_iter().flat_map(move |(call, suspend)| {
            suspend.exports.iter().map(move |export| (export.name.as_str(), self.scalar(&call, export.value)))
        })
    }

    /// What the root returned; nothing before that.
    pub fn results(&self) -> &[Const] {
        &self.results
    }

    fn waiting(&self) -> Option<(Activation<'a>, &'a Suspend)> {
        self.suspension().filter(|_| matches!(self.phase, Phase::Queue | Phase::Resume))
    }

    /// The innermost call, if its block ends in a `suspend`.
    pub(crate) fn suspension(&self) -> Option<(Activation<'a>, &'a Suspend)> {
        let call = *self.calls.last()?;
        if let Term::Suspend(suspend) = &call.func.blocks[call.block].term {
            Some((call, suspend))
        } else {
            None
        }
    }

    #[inline]
    pub(crate) fn word(&self, call: &Activation<'_>, value: Value) -> u64 {
        match call.func.values.constant(value) {
            Some(literal) => literal.bits(),
            None => self.words[call.words + value.index()],
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, call: &Activation<'_>, value: Value, word: u64) {
        self.words[call.words + value.index()] = word;
    }

    #[inline]
    pub(crate) fn scalar(&self, call: &Activation<'_>, value: Value) -> Const {
        Const::new(call.scalar_type(value), self.word(call, value))
    }

    #[inline]
    pub(crate) fn buf(&self, call: &Activation<'_>, value: Value) -> Buf<'a> {
        self.args[self.word(call, value) as usize].buf().expect("arguments were checked at the start")
    }

    #[inline]
    pub(crate) fn places(&mut self) -> Places<'_> {
        Places { slots: Memory::new(&mut self.slots), args: &self.args }
    }
}

impl Activation<'_> {
    #[inline]
    pub(crate) fn scalar_type(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("the verifier checked that it is a scalar")
    }
}

/// All that a `ref` can point into.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    slots: Memory<'a>,
    pub(crate) args: &'a [Arg<'a>],
}

impl<'a> Places<'a> {
    /// The word that stands for the root's argument `number`.
    pub(crate) fn word_of(number: usize, arg: Arg<'_>) -> u64 {
        match arg {
            Arg::Scalar(value) => value.bits(),
            Arg::Buf(_) => number as u64,
            _ => (number as u64 + 1) << 32,
        }
    }

    /// The memory from `place` on.
    #[inline]
    pub(crate) fn at(self, place: u64) -> Memory<'a> {
        let region = match (place >> 32) as usize {
            0 => self.slots,
            arg => self.args[arg - 1].memory().unwrap_or_default(),
        };
        region.cells()[place as u32 as usize..].into()
    }
}
