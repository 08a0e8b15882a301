//! Why a module is not translated.

use crate::Feature;

/// Why a module is not translated.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text format is broken.
    #[error("{message}")]
    #[non_exhaustive]
    Text {
        /// What is wrong, with an excerpt.
        message: String,
        /// The line and the column, from 1, if the fault has a place.
        place: Option<(u32, u32)>,
    },
    /// The module is malformed or invalid.
    #[error("invalid WebAssembly at byte {offset}: {message}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong.
        message: String,
        /// Where, in the binary format.
        offset: u64,
    },
    /// The module is valid, but uses a feature that is not translated.
    #[error("unsupported WebAssembly feature: {feature} ({place})")]
    #[non_exhaustive]
    Unsupported {
        /// The feature.
        feature: Feature,
        /// Where the module uses it.
        place: String,
    },
    /// An entry of [`crate::Options::suspend`] names no imported function.
    #[error("cannot suspend at `{name}`: the module imports no such function{}", choices(.imported))]
    #[non_exhaustive]
    NoImport {
        /// The entry.
        name: String,
        /// The functions that are imported.
        imported: Vec<String>,
    },
    /// Functions that can suspend call each other in a cycle. Only the first release refused that.
    #[error("functions that can suspend must not recurse: {}", .0.join(" -> "))]
    Recursion(
        /// The cycle. It ends with its first function again.
        Vec<String>,
    ),
    /// An entry of [`crate::Options::supplies`] does not fit the import that it names.
    #[error("what is supplied for the import `{0}` does not match its type")]
    Mismatch(String),
    /// An element segment is placed by an imported global that has no entry in [`crate::Options::supplies`].
    #[error("an element segment is placed by the imported global `{0}`, whose value is not known")]
    UnknownOffset(String),
    /// A table is over the limit.
    #[error("table {0} is filled past the limit of {max} entries", max = crate::tables::MAX_ENTRIES)]
    TableTooLarge(u32),
    /// The manifest inside an XIR module cannot be read.
    #[error("the module's WebAssembly manifest is unusable: {0}")]
    Manifest(String),
    /// An instance cannot have the memory that it starts with.
    #[error("the module starts with {needed} bytes of memory, but only {available} can be had")]
    #[non_exhaustive]
    Memory {
        /// The initial size.
        needed: u64,
        /// The most that the caller, or else the system, allows.
        available: u64,
    },
    /// The result is over a limit of XIR.
    #[error(transparent)]
    Build(#[from] xir_core::build::Error),
}

impl Error {
    pub(crate) fn text(error: wat::Error) -> Self {
        // The parser gives its position only inside its message, after a stand-in for the file's name.
        let whole = error.to_string();
        let located = || {
            let (message, rest) = whole.split_once("<anon>:")?;
            let (place, excerpt) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
            let (line, column) = place.split_once(':')?;
            let message = message.trim_end().trim_end_matches("-->").trim_end_matches(" at").trim_end();
            Some((format!("{message}{excerpt}"), (line.parse().ok()?, column.parse().ok()?)))
        };
        match located() {
            Some((message, place)) => Self::Text { message, place: Some(place) },
            None => Self::Text { message: whole, place: None },
        }
    }

    pub(crate) fn invalid(error: wasmparser::Error) -> Self {
        Self::Invalid { message: error.message().into(), offset: error.offset() }
    }

    pub(crate) fn references(place: impl ToString) -> Self {
        Self::Unsupported { feature: Feature::References, place: place.to_string() }
    }
}

fn choices(imported: &[String]) -> String {
    const SHOWN: usize = 12;
    match imported.len() {
        0 => String::new(),
        1..=SHOWN => format!("; it imports {}", imported.join(", ")),
        all => format!("; it imports {} and {} more", imported[..SHOWN].join(", "), all - SHOWN),
    }
}

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;
