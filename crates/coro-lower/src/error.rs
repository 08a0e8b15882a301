//! Why a module cannot be lowered.

use xir_core::{ShapeError, VerifyErrors, limits};

/// Why a module cannot be lowered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The root is no `fn` or `coro` of the module, or takes a `ref`.
    #[error("the root must be a fn or a coro of the module that takes no ref")]
    Root,
    /// The [`crate::Splitter`] refused a child.
    #[error("the child @{name} cannot be split: {cause}")]
    #[non_exhaustive]
    Child {
        /// The child's coro.
        name: String,
        /// The splitter's error.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The module uses the instruction `arena`, which would overwrite its children or activations.
    #[error(
        "@{0} uses the instruction `arena`, but `new` or recursion among coros needs the arena for itself"
    )]
    ArenaInUse(String),
    /// Too much is live at one call of a recursive coro.
    #[error("what is live at one call in @{0} is over the limit of {max} bytes", max = limits::SLOT_BYTES)]
    RecordTooLarge(String),
    /// A frame, or an array of them, is past a limit.
    #[error("with the frames of children in it, {0}")]
    Shape(#[from] ShapeError),
    /// The lowered module is past a limit, such as that on the size of a slot.
    #[error("once lowered, the module is not valid: {0}")]
    Invalid(#[from] VerifyErrors),
    /// The interface given to [`crate::Lowered::finish`] is not that of the lowered root.
    #[error(transparent)]
    Interface(#[from] coro_abi::InterfaceError),
    /// A fault of this crate.
    #[error("lowering failed: {0}")]
    Internal(String),
}
