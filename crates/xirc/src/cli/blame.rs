//! Which line of the source a refusal is about.

use x64_target::LowerError::{TooLarge, TooManyTraps, Unsupported};
use xir_core::{Module, Place};

use crate::{Error, Stage};

/// The line of `source` that is at fault in compiling `root`, and the word on it.
pub(super) fn blame<'a>(error: &'a Error, source: &Module, root: &'a str) -> Option<(Place, &'a str)> {
    let cause = match error {
        // Mapping fails for want of memory or of the right processor.
        Error::NoRoot(_) | Error::Stage { stage: Stage::Map, .. } => return None,
        Error::RootTakesRef { root, name } => return Some((Place::Header(*root), name)),
        Error::Stage { cause, .. } => cause,
    };
    if let Some(error @ coro_analysis::Error::ExportBypassed { token, .. }) = cause.downcast_ref() {
        return Some((error.place(), token));
    }
    let routine = match (cause.downcast_ref(), cause.downcast_ref(), cause.downcast_ref()) {
        (Some(TooLarge(routine) | TooManyTraps(routine) | Unsupported(routine)), _, _)
        | (_, Some(x64_alloc::Error::Invalid { routine, .. }), _)
        | (_, _, Some(x64_encoder::Error::Unsupported(routine))) => routine,
        _ => root,
    };
    // A plain function keeps its name through every stage. All else comes from the root and what it calls.
    header(source, routine).or_else(|| header(source, root))
}

/// The header of the function `name`, and that word.
pub(super) fn header<'a>(source: &Module, name: &'a str) -> Option<(Place, &'a str)> {
    Some((Place::Header(source.func(name)?), name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_routine_is_blamed_on_its_function_or_else_on_the_root() {
        let source = Module::parse("xir 1\nfn @leaf() {\ns:\nret\n}\ncoro @main() {\ns:\nret\n}").unwrap();
        for (routine, function) in [("leaf", "leaf"), ("coro.step", "main")] {
            let error = Error::of(Stage::Target)(TooLarge(routine.into()));
            let place = Place::Header(source.func(function).unwrap());
            assert_eq!(blame(&error, &source, "main"), Some((place, function)));
        }
        let unmapped = Error::of(Stage::Map)(coro_runtime::MapError::Unsupported);
        assert_eq!(blame(&unmapped, &source, "main"), None);
    }
}
