//! Terminators, and what a suspension and a trap carry.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Block, Pos, Token, Value, keywords};

/// A way out of a block.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Edge {
    /// The block entered.
    pub to: Block,
    /// Its parameters' new values, assigned all at once.
    pub args: SmallVec<[Value; 4]>,
}

impl Edge {
    /// An edge that passes `args` to `to`.
    pub fn new(to: Block, args: impl IntoIterator<Item = Value>) -> Self {
        Self { to, args: args.into_iter().collect() }
    }
}

impl From<Block> for Edge {
    fn from(to: Block) -> Self {
        Self { to, args: SmallVec::new() }
    }
}

/// How a block ends.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Term {
    /// `jump`.
    Jump(Edge),
    /// `br`: the first edge if the `bool` is true, else the second.
    Br(Value, [Edge; 2]),
    /// `switch`.
    Switch(Switch),
    /// `ret`, with one value for each result.
    Ret(SmallVec<[Value; 4]>),
    /// `trap KIND CODE`.
    Trap(TrapKind, u32),
    /// `suspend`.
    Suspend(Box<Suspend>),
}

impl Term {
    /// The ways out. An edge's position here is its *arm*; a `suspend` has one, to its `resume`.
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Br(_, edges) => edges,
            Self::Switch(switch) => &switch.edges,
            Self::Suspend(suspend) => std::slice::from_ref(&suspend.resume),
            Self::Ret(_) | Self::Trap(..) => &[],
        }
    }

    /// The ways out, to change.
    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Br(_, edges) => edges,
            Self::Switch(switch) => &mut switch.edges,
            Self::Suspend(suspend) => std::slice::from_mut(&mut suspend.resume),
            Self::Ret(_) | Self::Trap(..) => &mut [],
        }
    }

    /// Visits its own operands, without the edges' arguments.
    #[inline]
    pub fn each_operand(&self, mut visit: impl FnMut(Value)) {
        match self {
            Self::Br(value, _) | Self::Switch(Switch { value, .. }) => visit(*value),
            Self::Ret(values) => values.iter().copied().for_each(visit),
            Self::Suspend(suspend) => {
                suspend.exports.iter().for_each(|export| visit(export.value));
                suspend.extensions.iter().flat_map(|ext| &ext.bindings).for_each(|bound| visit(bound.value));
            }
            Self::Jump(_) | Self::Trap(..) => {}
        }
    }

    /// Visits its own operands, then the edges' arguments.
    #[inline]
    pub fn each_use(&self, mut visit: impl FnMut(Value)) {
        self.each_operand(&mut visit);
        self.edges().iter().flat_map(|edge| &edge.args).copied().for_each(visit);
    }

    /// Replaces every value that [`Self::each_use`] visits, in that order.
    #[inline]
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        let mut set = |value: &mut Value| *value = map(*value);
        match self {
            Self::Br(value, _) | Self::Switch(Switch { value, .. }) => set(value),
            Self::Ret(values) => values.iter_mut().for_each(&mut set),
            Self::Suspend(suspend) => {
                suspend.exports.iter_mut().for_each(|export| set(&mut export.value));
                let bindings = suspend.extensions.iter_mut().flat_map(|ext| &mut ext.bindings);
                bindings.for_each(|bound| set(&mut bound.value));
            }
            Self::Jump(_) | Self::Trap(..) => {}
        }
        self.edges_mut().iter_mut().flat_map(|edge| &mut edge.args).for_each(set);
    }
}

/// A choice among edges by an integer. Arm 0 is the default, and arm `k + 1` belongs to case `k`.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    /// The selector.
    pub value: Value,
    cases: Vec<u64>,
    edges: Vec<Edge>,
}

impl Switch {
    /// A switch whose cases are given as zero-extended bits.
    pub fn new(value: Value, default: Edge, cases: impl IntoIterator<Item = (u64, Edge)>) -> Self {
        let mut parts = (Vec::new(), vec![default]);
        parts.extend(cases);
        Self { value, cases: parts.0, edges: parts.1 }
    }

    /// The cases' values, zero-extended.
    pub fn cases(&self) -> &[u64] {
        &self.cases
    }

    /// The default edge, then one for each case.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The arm taken for a selector of `bits`, found by a linear search.
    pub fn arm(&self, bits: u64) -> usize {
        self.cases.iter().position(|&case| case == bits).map_or(0, |case| case + 1)
    }
}

/// A suspension.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Suspend {
    /// Its token.
    pub token: Token,
    /// The edge to the block that resumes that token. It has no arguments.
    pub resume: Edge,
    /// What the host can read, as declared.
    pub exports: Vec<Export>,
    /// The handlers that run, as declared.
    pub extensions: Vec<Extension>,
}

impl Suspend {
    /// A suspension with no clauses.
    pub fn new(token: Token, resume: Block) -> Self {
        Self { token, resume: resume.into(), exports: Vec::new(), extensions: Vec::new() }
    }
}

/// `export NAME S value`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Export {
    /// The name that the host asks for.
    pub name: String,
    /// A scalar.
    pub value: Value,
}

impl Export {
    /// Exports `value` as `name`.
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), value }
    }
}

/// `ext NAME LIFETIME(bindings)`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Extension {
    /// The handler's name.
    pub name: String,
    /// When it runs.
    pub lifetime: Lifetime,
    /// What it runs on.
    pub bindings: Vec<Binding>,
}

impl Extension {
    /// Runs the handler `name` on `bindings`.
    pub fn new(name: impl Into<String>, lifetime: Lifetime, bindings: Vec<Binding>) -> Self {
        Self { name: name.into(), lifetime, bindings }
    }
}

/// `ACCESS S value`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Binding {
    /// What the handler may do.
    pub access: Access,
    /// A scalar for [`Access::Read`], else a `ref` to one.
    pub value: Value,
}

impl Binding {
    /// Binds `value`.
    pub fn new(access: Access, value: Value) -> Self {
        Self { access, value }
    }
}

keywords! {
    /// When an Extension's handler runs.
    #[non_exhaustive]
    Lifetime {
        /// Inside the step, before state is saved.
        Boundary = "boundary",
        /// On the waiting frame.
        Queued = "queued",
        /// On the frame just before it continues.
        Resumed = "resumed",
    }
}

keywords! {
    /// What a handler may do with a binding.
    Access {
        Read = "read",
        Write = "write",
        ReadWrite = "read_write",
    }
}

impl Access {
    /// Whether the handler sees the old value.
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the handler gives a new value.
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

keywords! {
    /// Why an instance ended without returning.
    #[non_exhaustive]
    TrapKind {
        /// A plain `trap`.
        User = "user",
        Bounds = "bounds",
        DivZero = "div_zero",
        Overflow = "overflow",
        Stack = "stack",
        /// A finished or invalid frame was stepped.
        Frame = "frame",
    }
}

/// A trap that happened, or can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trap {
    /// Its kind.
    pub kind: TrapKind,
    /// The code of a `trap` terminator, else 0.
    pub code: u32,
    /// The position of the instruction that trapped.
    pub pos: Option<Pos>,
}

impl Trap {
    /// A trap of `kind` with `code` at `pos`.
    pub const fn new(kind: TrapKind, code: u32, pos: Option<Pos>) -> Self {
        Self { kind, code, pos }
    }
}

impl From<TrapKind> for Trap {
    fn from(kind: TrapKind) -> Self {
        Self::new(kind, 0, None)
    }
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trap {}", self.kind)?;
        if self.code != 0 { write!(f, " {}", self.code) } else { Ok(()) }
    }
}

impl std::error::Error for Trap {}
