//! XIR as text.
//!
//! Names may be used before they are defined, and a literal takes its type from its place. So reading
//! goes from the outside in: `outline` finds the declarations, `body` a function's labels, and `inst`,
//! `control` and `term` read each line knowing both.

mod body;
mod control;
mod cursor;
mod diagnostic;
mod inst;
mod outline;
mod print;
mod term;

pub use diagnostic::Diagnostic;

use crate::{Module, ReadError, Verified, limits};

impl Module {
    /// Reads and verifies XIR text.
    pub fn parse(text: &str) -> Result<Verified, ReadError> {
        let _span = tracing::info_span!("parse").entered();
        if text.len() as u64 > limits::FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        let fail = |fault: cursor::Fault| ReadError::Text(vec![fault.locate(text)]);
        let (mut module, outline) = outline::read(text).map_err(fail)?;
        body::read_all(&mut module, &outline).map_err(fail)?;
        if outline.version == 1
            && let Some(novelty) = module.first_novelty()
        {
            let message = format!("{}; version 2 allows it: begin the file with `xir 2`", novelty.message);
            return Err(fail(outline.point(novelty.place, novelty.subject, &message)));
        }
        if let Err(errors) = module.check() {
            let locate =
                |error: &crate::VerifyError| outline.point(error.place(), error.subject(), error.message());
            return Err(ReadError::Text(errors.iter().map(|error| locate(error).locate(text)).collect()));
        }
        module.renumber();
        Ok(Verified::trusted(module))
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.'
}

/// What [`is_name`] asks, for messages.
pub(crate) const NAME_RULE: &str = "a name is one or more ASCII letters, digits, `_` and `.`";

/// Whether `name` can follow `%` or `@`.
pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(is_name_byte)
}

/// Whether `name` can be a label, token, export or Extension.
pub(crate) fn is_bare_name(name: &str) -> bool {
    is_name(name) && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}
