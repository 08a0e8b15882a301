//! Children: instances that XIR code makes and steps.

use std::fmt;

use super::{Callee, Op, Outcome, Scalar, Value, keywords};

/// What a coro exchanges with whoever steps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Protocol {
    /// What each `yield` gives.
    pub yields: Vec<Scalar>,
    /// What is sent back in.
    pub takes: Vec<Scalar>,
    /// What it returns.
    pub results: Vec<Scalar>,
}

impl Protocol {
    /// `yields … takes … -> …`
    pub fn new(yields: &[Scalar], takes: &[Scalar], results: &[Scalar]) -> Self {
        Self { yields: yields.into(), takes: takes.into(), results: results.into() }
    }

    /// The types of a `step`'s results: whether the child yielded, what it yielded, and what it returned.
    pub fn step_results(&self) -> impl Iterator<Item = Scalar> + Clone {
        [Scalar::Bool].iter().chain(&self.yields).chain(&self.results).copied()
    }
}

/// As it follows the parameters in a header: each part that is not empty, after a space.
impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (word, types) in [("yields", &self.yields), ("takes", &self.takes), ("->", &self.results)] {
            for (at, ty) in types.iter().enumerate() {
                if at == 0 { write!(f, " {word} {ty}") } else { write!(f, ", {ty}") }?;
            }
        }
        Ok(())
    }
}

/// The parts of a `new`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct New {
    /// The handle.
    pub dst: Value,
    /// The child's coro.
    pub callee: Callee,
    /// The index into a table, then the arguments.
    pub operands: Vec<Value>,
}

/// The parts of a `start`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Start {
    /// A `ref<frame<@f>>`.
    pub slot: Value,
    /// One for each parameter of `@f`.
    pub args: Vec<Value>,
}

keywords! {
    /// How a child is continued.
    StepKind {
        /// With a value for each of its `takes`.
        Send = "step",
        /// By throwing an `i64` into it.
        Raise = "raise",
    }
}

/// The parts of a `step` or a `raise`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// Which of the two it is.
    pub kind: StepKind,
    /// A `ref<frame<@f>>` or a handle.
    pub child: Value,
    /// What is sent or thrown.
    pub args: Vec<Value>,
    /// The protocol that the child must have.
    pub protocol: Protocol,
    /// What it defines: see [`Protocol::step_results`]. Without `try`, it may drop them all.
    pub outcome: Outcome,
}

impl Op {
    /// `dst = new callee(operands)`. For a table, the first operand is the index.
    pub fn new_child(dst: Value, callee: Callee, operands: Vec<Value>) -> Self {
        Self::New(Box::new(New { dst, callee, operands }))
    }

    /// `start slot(args)`
    pub fn start(slot: Value, args: Vec<Value>) -> Self {
        Self::Start(Box::new(Start { slot, args }))
    }

    /// `outcome = step child(args) protocol`, or `raise`.
    pub fn step(
        kind: StepKind,
        child: Value,
        args: Vec<Value>,
        protocol: Protocol,
        outcome: Outcome,
    ) -> Self {
        Self::Step(Box::new(Step { kind, child, args, protocol, outcome }))
    }
}
