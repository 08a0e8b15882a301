//! Instructions. Their types are those of their values.

use std::iter::once;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{BinOp, Call, CastOp, CmpOp, Invoke, New, Outcome, Start, Step, Table, UnOp, Value};

/// A position in the front end's source, for traps and explanations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pos {
    pub(crate) source: NonZeroU16,
    column: u16,
    line: u32,
}

impl Pos {
    /// A position in the `source`th of [`super::Module::sources`], counted from 1.
    pub const fn new(source: NonZeroU16, line: u32, column: u16) -> Self {
        Self { source, column, line }
    }

    /// The number of its source, from 1.
    pub const fn source(self) -> NonZeroU16 {
        self.source
    }

    /// Its line, or whatever the front end counts in.
    pub const fn line(self) -> u32 {
        self.line
    }

    /// Its column, or 0.
    pub const fn column(self) -> u16 {
        self.column
    }
}

/// An operation and where it came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// Where the front end wrote it.
    pub pos: Option<Pos>,
}

impl Inst {
    /// `op` at `pos`.
    pub fn new(op: Op, pos: Option<Pos>) -> Self {
        Self { op, pos }
    }
}

impl From<Op> for Inst {
    fn from(op: Op) -> Self {
        Self { op, pos: None }
    }
}

/// The one table of operations: `Name { other fields } result <- operands`.
macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $ty:ty)? } $($dst:ident)? <- $($arg:ident),*;)*) => {
        /// What an instruction does. `dst` is its result; the other values are operands, in the order of the text.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each variant's text form names its fields")]
        pub enum Op {
            $($(#[$doc])* $name { $($field: $ty,)? $($dst: Value,)? $($arg: Value,)* },)*
            /// `results = call @callee(args)`
            Call(Box<Call>),
            /// `try call @f(args)`, `call @t[i](args)` or `try call @t[i](args)`
            Invoke(Box<Invoke>),
            /// `dst = new @f(args)` or `dst = new @t[i](args)`
            New(Box<New>),
            /// `start slot(args)`
            Start(Box<Start>),
            /// `step child(args) PROTOCOL` or `raise child(value) PROTOCOL`, perhaps under `try`
            Step(Box<Step>),
            /// The results of its block's `resume`, if that has any. It is the block's first instruction.
            Receive(Box<Outcome>),
        }

        impl Op {
            /// The values that it defines.
            #[inline]
            pub fn defs(&self) -> &[Value] {
                match self {
                    $(Self::$name { $($dst,)? .. } => operations!(@slice from_ref, &[] $(, $dst)?),)*
                    Self::Call(call) => &call.results,
                    Self::Invoke(invoke) => invoke.outcome.all(),
                    Self::New(new) => std::slice::from_ref(&new.dst),
                    Self::Start(_) => &[],
                    Self::Step(step) => step.outcome.all(),
                    Self::Receive(outcome) => outcome.all(),
                }
            }

            /// The values that it defines, to change.
            #[inline]
            pub fn defs_mut(&mut self) -> &mut [Value] {
                match self {
                    $(Self::$name { $($dst,)? .. } => operations!(@slice from_mut, &mut [] $(, $dst)?),)*
                    Self::Call(call) => &mut call.results,
                    Self::Invoke(invoke) => invoke.outcome.all_mut(),
                    Self::New(new) => std::slice::from_mut(&mut new.dst),
                    Self::Start(_) => &mut [],
                    Self::Step(step) => step.outcome.all_mut(),
                    Self::Receive(outcome) => outcome.all_mut(),
                }
            }

            /// Visits its operands in order, literals too.
            #[inline]
            pub fn each_use(&self, mut visit: impl FnMut(Value)) {
                match self {
                    $(Self::$name { $($arg,)* .. } => { $(visit(*$arg);)* })*
                    Self::Call(call) => call.args.iter().copied().for_each(visit),
                    Self::Invoke(invoke) => invoke.operands.iter().copied().for_each(visit),
                    Self::New(new) => new.operands.iter().copied().for_each(visit),
                    Self::Start(start) => once(&start.slot).chain(&start.args).copied().for_each(visit),
                    Self::Step(step) => once(&step.child).chain(&step.args).copied().for_each(visit),
                    Self::Receive(_) => {}
                }
            }

            /// Replaces each operand, in order.
            #[inline]
            pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
                let mut set = |value: &mut Value| *value = map(*value);
                match self {
                    $(Self::$name { $($arg,)* .. } => { $(set($arg);)* })*
                    Self::Call(call) => call.args.iter_mut().for_each(set),
                    Self::Invoke(invoke) => invoke.operands.iter_mut().for_each(set),
                    Self::New(new) => new.operands.iter_mut().for_each(set),
                    Self::Start(start) => once(&mut start.slot).chain(&mut start.args).for_each(set),
                    Self::Step(step) => once(&mut step.child).chain(&mut step.args).for_each(set),
                    Self::Receive(_) => {}
                }
            }
        }
    };
    (@slice $from:ident, $none:expr) => { $none };
    (@slice $from:ident, $none:expr, $dst:ident) => { std::slice::$from($dst) };
}

operations! {
    /// `dst = op S a`
    Unary { op: UnOp } dst <- a;
    /// `dst = op S a, b`
    Binary { op: BinOp } dst <- a, b;
    /// `dst = op S a, b`, a `bool`
    Compare { op: CmpOp } dst <- a, b;
    /// `dst = select S cond, a, b`
    Select {} dst <- cond, a, b;
    /// `dst = op S a to S2`
    Cast { op: CastOp } dst <- a;
    /// `dst = alloca T`: zero-fills this instruction's slot.
    Alloca {} dst <-;
    /// `dst = gep base, index`. A field number is an `i64` literal.
    Gep {} dst <- base, index;
    /// `dst = refcast base to ref<S>`
    RefCast {} dst <- base;
    /// `dst = view base, offset to ref<T>`: bytes inside `base`, seen as a `T`. The verifier checks the range.
    View { offset: u32 } dst <- base;
    /// `dst = load S ptr`
    Load {} dst <- ptr;
    /// `store S ptr, value`
    Store {} <- ptr, value;
    /// `assign ptr, src`: copies all the bytes of one place to another of the same type. They may overlap.
    Assign {} <- ptr, src;
    /// `splat ptr, byte`: sets every byte of a place to an `i8`.
    Splat {} <- ptr, byte;
    /// `dst = len buf`
    Len {} dst <- buf;
    /// `dst = get S buf, index`
    Get {} dst <- buf, index;
    /// `set S buf, index, value`
    Set {} <- buf, index, value;
    /// `dst = peek S buf, at, limit`: little-endian bytes of a `buf<i8>`, at any alignment. Traps `bounds`
    /// unless they end within both the buffer and the unsigned `limit`. `S` is not `bool`.
    Peek {} dst <- buf, at, limit;
    /// `poke S buf, at, value, limit`: the store that matches `peek`.
    Poke {} <- buf, at, value, limit;
    /// `blit buf, at, src, from, count`: copies elements between buffers, which may overlap. Traps `bounds`,
    /// having written nothing, unless both unsigned ranges fit.
    Blit {} <- buf, at, src, from, count;
    /// `fill S buf, at, value, count`: sets a range of elements; traps as `blit` does.
    Fill {} <- buf, at, value, count;
    /// `dst = lookup S @table, index`: traps `bounds` as `get` does.
    Lookup { table: Table } dst <- index;
    /// `init buf, at, @table, from, count`: a `blit` from a table.
    Init { table: Table } <- buf, at, from, count;
    /// `dst = arena offset to ref<T>`: bytes of the instance's arena. Traps `stack` unless they fit.
    Arena {} dst <- offset;
    /// `free handle`
    Free {} <- handle;
}

impl Op {
    /// Its word in XIR text.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unary { op, .. } => op.name(),
            Self::Binary { op, .. } => op.name(),
            Self::Compare { op, .. } => op.name(),
            Self::Cast { op, .. } => op.name(),
            Self::Select { .. } => "select",
            Self::Alloca { .. } => "alloca",
            Self::Gep { .. } => "gep",
            Self::RefCast { .. } => "refcast",
            Self::View { .. } => "view",
            Self::Load { .. } => "load",
            Self::Store { .. } => "store",
            Self::Assign { .. } => "assign",
            Self::Splat { .. } => "splat",
            Self::Len { .. } => "len",
            Self::Get { .. } => "get",
            Self::Set { .. } => "set",
            Self::Peek { .. } => "peek",
            Self::Poke { .. } => "poke",
            Self::Blit { .. } => "blit",
            Self::Fill { .. } => "fill",
            Self::Lookup { .. } => "lookup",
            Self::Init { .. } => "init",
            Self::Arena { .. } => "arena",
            Self::Free { .. } => "free",
            Self::Call(_) | Self::Invoke(_) => "call",
            Self::New(_) => "new",
            Self::Start(_) => "start",
            Self::Step(step) => step.kind.name(),
            Self::Receive(_) => "resume",
        }
    }
}
