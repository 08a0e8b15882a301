//! Why there is no certificate.

use xir_core::{Block, EnvelopeError, Func, Place};

/// Why a module cannot be certified, or a stored certificate is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A path-insensitive walk finds more than [`crate::MOST_WALKED`] transitions.
    #[error("a path-insensitive walk finds more than {} transitions", crate::MOST_WALKED)]
    WalkTooLarge,
    /// The root is an extern, or no function of this module.
    #[error("the root must be a `fn` or `coro` of the module")]
    Root,
    /// A transfer can enter a token whose exporting `suspend` can run too.
    #[error(
        "this branch transfers to `{token}` past its `suspend`, which can also run, so the export `{export}` \
         would have no value{}",
        if *.widened { " (the analysis was widened: with a larger budget it may rule one of them out)" } else { "" }
    )]
    #[non_exhaustive]
    ExportBypassed {
        /// The token's name.
        token: String,
        /// The name of its first export.
        export: String,
        /// The function of the branch.
        func: Func,
        /// The block that ends in the branch.
        block: Block,
        /// Whether the analysis that found it was widened.
        widened: bool,
    },
    /// A `coro` is called under `try`. The analysis takes throws among `coro`s only as ordinary results.
    #[error("a `try` around a call of a `coro` must be lowered before the analysis")]
    #[non_exhaustive]
    NotLowered {
        /// The function of the call.
        func: Func,
        /// Its block.
        block: Block,
    },
    /// The decision diagrams outgrew the budget, and the system refuses the threads of their garbage collector.
    #[error(
        "the analysis of this coroutine needs two more threads, one with 1 GiB of address space, and the system \
         refuses them; set OXIDD_STACK_SIZE to fewer bytes, or raise the budget so that no collector is needed"
    )]
    NoThreads,
    /// The bytes are not an intact certificate.
    #[error("the certificate cannot be read: {0}")]
    Stored(#[from] EnvelopeError),
    /// The certificate is sealed to another module.
    #[error("the certificate is for another module")]
    OtherModule,
    /// Analysing the module again gives another certificate.
    #[error("the certificate was altered: it is not what the analysis of this module gives")]
    Altered,
}

impl Error {
    /// What in the module is at fault.
    pub fn place(&self) -> Place {
        if let Self::ExportBypassed { func, block, .. } | Self::NotLowered { func, block } = *self {
            Place::Term(func, block)
        } else {
            Place::Module
        }
    }
}
