//! What every stage does before it uses `rayon`.

use std::error::Error;
use std::sync::LazyLock;

use rayon::ThreadPoolBuilder;

/// Makes parallel iterators usable on this thread. Where the system refuses the threads of the global pool, they
/// would panic; from here on they run on this thread alone.
pub fn prepare() {
    // An error without a cause only says that the pool exists already.
    static REFUSED: LazyLock<bool> = LazyLock::new(|| {
        ThreadPoolBuilder::new().build_global().is_err_and(|error| error.source().is_some())
    });
    if rayon::current_thread_index().is_none() && *REFUSED {
        // The thread stays a member of this pool for life.
        std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
    }
}
