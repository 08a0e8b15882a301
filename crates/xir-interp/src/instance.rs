//! The state of one run of a root.
//!
//! Every value is one word. A scalar is its bits, zero-extended. A buffer is the number of the root's argument
//! that it came from. A `ref` has a byte offset in its low half, and in its high half 0 for the current stack's
//! slots, [`ARENA`] for the arena, or else one more than the number of the root's argument that it points into.

use xir_core::entity::EntityRef;
use xir_core::host::{Arg, Buf, Fault, Memory};
use xir_core::{Const, Func, Function, Pos, Suspend, Term, Token, Value};

use crate::children::Children;
use crate::stack::{Activation, Stack};

/// The high half of a `ref` into the arena.
pub(crate) const ARENA: u64 = (u32::MAX as u64) << 32;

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
    pub(crate) arena: Memory<'a>,
    /// The root, as an id and by its address, which tells its module.
    pub(crate) root: Option<(Func, &'a Function)>,
    /// The stack of the root, or of the child that is running.
    pub(crate) stack: Stack<'a>,
    pub(crate) children: Children<'a>,
    pub(crate) phase: Phase,
    /// What the next step sends, or throws instead.
    pub(crate) sent: Vec<u64>,
    pub(crate) thrown: Option<i64>,
    pub(crate) results: Vec<Const>,
}

impl<'a> Instance<'a> {
    /// The token that it waits at, if it is suspended.
    pub fn token(&self) -> Option<Token> {
        self.waiting()?.data().term.token()
    }

    /// The exports of the token that it waits at, as declared.
    pub fn exports(&self) -> impl Iterator<Item = (&'a str, Const)> {
        self.waiting().and(self.suspension()).into_iter().flat_map(move |(call, suspend)| {
            suspend.exports.iter().map(move |export| (export.name.as_str(), self.scalar(&call, export.value)))
        })
    }

    /// What it yielded, if it waits at a `yield`.
    pub fn yielded(&self) -> Option<impl Iterator<Item = Const>> {
        let call = self.waiting()?;
        let Term::Yield(yielding) = &call.data().term else { return None };
        Some(yielding.values.iter().map(move |&value| self.scalar(&call, value)))
    }

    /// Sets what the next step sends to the `yield` that it waits at. Without this, that is zeros.
    pub fn send(&mut self, values: &[Const]) -> Result<(), Fault> {
        let call = self.waiting().filter(|call| matches!(call.data().term, Term::Yield(_)));
        if !call.is_some_and(|call| call.func.takes.iter().copied().eq(values.iter().map(|value| value.ty())))
        {
            return Err(Fault::Mismatch(
                "the instance does not wait at a `yield` that takes these values".into(),
            ));
        }
        (self.sent, self.thrown) = (values.iter().map(|value| value.bits()).collect(), None);
        Ok(())
    }

    /// Makes the next step throw `value` at the `resume`, after the handlers. The instance must be suspended.
    pub fn throw(&mut self, value: i64) -> Result<(), Fault> {
        self.waiting().ok_or_else(|| Fault::Mismatch("the instance is not suspended".into()))?;
        self.thrown = Some(value);
        Ok(())
    }

    /// Gives it the bytes that the instruction `arena` reaches. Children and recursion need none here.
    pub fn set_arena(&mut self, arena: Memory<'a>) {
        self.arena = arena;
    }

    /// The calls that wait, outermost first, each with the position of its call or suspension.
    pub fn trace(&self) -> impl Iterator<Item = (Func, Option<Pos>)> {
        let calls = if self.waiting().is_some() { &self.stack.calls[..] } else { &[] };
        calls.iter().enumerate().map(|(level, call)| match level + 1 < calls.len() {
            true => (call.id, call.data().insts[call.next - 1].pos),
            false => (call.id, call.data().term_pos),
        })
    }

    /// What the root returned; nothing before that.
    pub fn results(&self) -> &[Const] {
        &self.results
    }

    /// The innermost call, if the instance is suspended.
    fn waiting(&self) -> Option<Activation<'a>> {
        self.stack.calls.last().copied().filter(|_| matches!(self.phase, Phase::Queue | Phase::Resume))
    }

    /// The innermost call, if its block ends in a `suspend`.
    pub(crate) fn suspension(&self) -> Option<(Activation<'a>, &'a Suspend)> {
        let call = *self.stack.calls.last()?;
        if let Term::Suspend(suspend) = &call.data().term { Some((call, suspend)) } else { None }
    }

    /// Replaces `words` with those of `values`.
    #[inline]
    pub(crate) fn read(&self, call: &Activation<'_>, values: &[Value], words: &mut Vec<u64>) {
        words.clear();
        words.extend(values.iter().map(|&value| self.word(call, value)));
    }

    #[inline]
    pub(crate) fn word(&self, call: &Activation<'_>, value: Value) -> u64 {
        match call.func.values.constant(value) {
            Some(literal) => literal.bits(),
            None => self.stack.words[call.words + value.index()],
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, call: &Activation<'_>, value: Value, word: u64) {
        self.stack.words[call.words + value.index()] = word;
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
        Places { slots: Memory::new(&mut self.stack.slots), arena: self.arena, args: &self.args }
    }
}

/// All that a `ref` can point into.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    slots: Memory<'a>,
    arena: Memory<'a>,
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
            _ if place >= ARENA => self.arena,
            arg => self.args[arg - 1].memory().unwrap_or_default(),
        };
        region.cells()[place as u32 as usize..].into()
    }
}
