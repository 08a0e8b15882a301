//! Why split code is refused.

/// A fault in the saves and restores of one coro. It is a fault of the compiler, not of the program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the split code of @{func} is wrong at {block}: {subject} {fault}")]
#[non_exhaustive]
pub struct Error {
    /// The coro's name.
    pub func: String,
    /// The label of the source block.
    pub block: String,
    /// The value, memory or code at fault.
    pub subject: String,
    /// What is wrong with it.
    pub fault: Fault,
}

/// The rule that is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// Some path leads from a change of the value to a read of its home without a store.
    #[error("is not saved on every path to a suspension")]
    NotSaved,
    /// Some path leads from a resume to a use without a load.
    #[error("is not restored on every path from a resume")]
    NotRestored,
    /// Its home is written while it waits there.
    #[error("is overwritten in the frame")]
    Overwritten,
    /// Its home has fewer bits than it can have.
    #[error("may not fit in its slot")]
    TooNarrow,
    /// A variable gets something else than its home, or than its own instruction gives without side effects.
    #[error("is restored from something that may differ from it")]
    WrongSource,
    /// The host's field is not where the value is.
    #[error("is not where the host looks for it")]
    WrongField,
    /// The emitted code does something else than the source, or continues somewhere else.
    #[error("differs from the source")]
    Differs,
}
