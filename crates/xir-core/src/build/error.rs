//! What can go wrong while building.

use crate::{ShapeError, VerifyErrors, ssa};

/// A misuse of the builder. The call that returns it has added nothing to the program's meaning.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A handle was made by another builder.
    #[error("the {0} belongs to another function or module")]
    Foreign(&'static str),
    /// An operand has the wrong type, or a literal does not fit its place.
    #[error("expected {expected}, found {found}")]
    #[non_exhaustive]
    Type {
        /// What the place takes.
        expected: String,
        /// What was given.
        found: String,
    },
    /// There are too many or too few of something.
    #[error("expected {expected} {what}, found {found}")]
    #[non_exhaustive]
    Count {
        /// What was counted.
        what: &'static str,
        /// How many the place takes.
        expected: usize,
        /// How many were given.
        found: usize,
    },
    /// An index is past the end of a list.
    #[error("there is no {what} number {index}")]
    #[non_exhaustive]
    Index {
        /// What the list holds.
        what: &'static str,
        /// The index.
        index: u64,
    },
    /// A call that ends or continues a construct does not match the innermost open one.
    #[error("{0}")]
    Nesting(&'static str),
    /// A block that has its terminator was selected again.
    #[error("the block has already ended")]
    BlockEnded,
    /// A branch leads to the entry block.
    #[error("nothing branches to the entry block")]
    BranchToEntry,
    /// A suspension leads to a block that resumes no token.
    #[error("a suspension must lead to a block made by `resume_block`")]
    NotResume,
    /// A block that can run has no terminator.
    #[error("block {block} of @{function} can run but has no terminator")]
    #[non_exhaustive]
    Unterminated {
        /// The function's name.
        function: String,
        /// The block's label or id.
        block: String,
    },
    /// A body was given to an extern, or to a function that has one.
    #[error("@{0} is an extern or already has a body")]
    Redefined(String),
    /// A function was declared and never finished.
    #[error("@{0} has no body")]
    Undefined(String),
    /// Positions cannot name any more source files.
    #[error("a module has at most {} sources", u16::MAX)]
    TooManySources,
    /// A type cannot be made.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// The function cannot be put into SSA form.
    #[error(transparent)]
    Ssa(#[from] ssa::Error),
    /// The finished module breaks a rule that spans instructions, such as dominance.
    #[error(transparent)]
    Invalid(#[from] VerifyErrors),
}

impl Error {
    pub(super) fn mismatch(expected: impl ToString, found: impl ToString) -> Self {
        Self::Type { expected: expected.to_string(), found: found.to_string() }
    }
}

/// The result of a builder's call.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;
