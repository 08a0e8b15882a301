//! What can go wrong while building.

use crate::text::NAME_RULE;
use crate::{Pos, ShapeError, VerifyErrors, ssa};

/// A misuse of the builder. The call that returns it has added nothing to the program's meaning.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A handle was made by another builder.
    #[error("the {0} belongs to another function or module")]
    Foreign(&'static str),
    /// An operand has the wrong type, or a literal does not fit its place.
    #[error("{at}expected {expected}, found {found}")]
    #[non_exhaustive]
    Type {
        /// What the place takes.
        expected: String,
        /// What was given.
        found: String,
        /// Where.
        at: Location,
    },
    /// There are too many or too few of something.
    #[error("{at}expected {expected} {what}, found {found}")]
    #[non_exhaustive]
    Count {
        /// What was counted.
        what: &'static str,
        /// How many the place takes.
        expected: usize,
        /// How many were given.
        found: usize,
        /// Where.
        at: Location,
    },
    /// An index is past the end of a list.
    #[error("{at}there is no {what} number {index}")]
    #[non_exhaustive]
    Index {
        /// What the list holds.
        what: &'static str,
        /// The index.
        index: u64,
        /// Where.
        at: Location,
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
    #[error("{at}block {block} of @{function} can run but has no terminator")]
    #[non_exhaustive]
    Unterminated {
        /// The function's name.
        function: String,
        /// The block's label or id.
        block: String,
        /// Where.
        at: Location,
    },
    /// A body was given to an extern, or to a function that has one.
    #[error("@{0} is an extern or already has a body")]
    Redefined(String),
    /// A function was declared and never finished.
    #[error("@{0} has no body")]
    Undefined(String),
    /// A function or table was given a name that XIR cannot spell.
    #[error("{0:?} cannot be the name of a function or table: {NAME_RULE}")]
    Name(String),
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
    /// The position that [`super::FunctionBuilder::set_pos`] gave the code at fault, if the error is about an
    /// instruction and that had one.
    pub fn pos(&self) -> Option<Pos> {
        match self {
            Self::Type { at, .. }
            | Self::Count { at, .. }
            | Self::Index { at, .. }
            | Self::Unterminated { at, .. } => at.0.as_ref().map(|known| known.0),
            Self::Invalid(errors) => errors.iter().next()?.pos(),
            _ => None,
        }
    }
}

/// Where in the front end's source an error arose. It prints as `SOURCE:LINE:COLUMN: `, or as nothing.
#[derive(Clone, Debug, Default)]
pub struct Location(pub(super) Option<Box<(Pos, String)>>);

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.as_ref().map_or(Ok(()), |known| write!(f, "{}: ", known.1))
    }
}

/// The result of a builder's call.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;
