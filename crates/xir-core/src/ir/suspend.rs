//! What a suspension carries: exports and Extensions, or yielded values.

use super::{Block, Edge, Token, Value, keywords};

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

/// A suspension that gives values to whoever stepped the instance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Yield {
    /// Its token.
    pub token: Token,
    /// The edge to the block that resumes that token. It has no arguments.
    pub resume: Edge,
    /// One for each of the function's `yields`.
    pub values: Vec<Value>,
}

impl Yield {
    /// Yields `values` at `token`.
    pub fn new(token: Token, resume: Block, values: Vec<Value>) -> Self {
        Self { token, resume: resume.into(), values }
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
    #[inline]
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the handler gives a new value.
    #[inline]
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}
