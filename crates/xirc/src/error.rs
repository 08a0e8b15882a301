//! Why a module does not compile.

use xir_core::Func;

use crate::Stage;

/// Why a module does not compile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The entry is no `fn` or `coro` of the module.
    #[error("there is no fn or coro `@{0}` to start from")]
    NoRoot(String),
    /// The root has a parameter that a host cannot pass.
    #[error("the root takes scalars and buffers, but its parameter `{name}` is a ref")]
    #[non_exhaustive]
    RootTakesRef {
        /// The root.
        root: Func,
        /// The parameter, with its `%`.
        name: String,
    },
    /// A stage refused the module, or a check refused a stage's result.
    #[error("{cause}")]
    #[non_exhaustive]
    Stage {
        /// Which.
        stage: Stage,
        /// That crate's own error, to downcast.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn of<E: std::error::Error + Send + Sync + 'static>(stage: Stage) -> impl FnOnce(E) -> Self {
        move |cause| Self::Stage { stage, cause: Box::new(cause) }
    }
}
