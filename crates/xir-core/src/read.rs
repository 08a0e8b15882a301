//! Reading a module from text or from a capture, told apart by content.

use std::borrow::Cow;

use crate::{CaptureError, Diagnostic, Module, Verified, VerifyErrors, capture, limits};

/// Why input is not a valid module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// It is past [`limits::FILE_BYTES`].
    #[error("the input is over the file size limit of {} bytes", limits::FILE_BYTES)]
    TooLarge,
    /// Faults in text, each with its line and column.
    #[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
    Text(Vec<Diagnostic>),
    /// A capture that cannot be decoded.
    #[error("this capture cannot be read: {0}")]
    Capture(#[from] CaptureError),
    /// A capture of a module that breaks the rules.
    #[error("{0}")]
    Invalid(#[from] VerifyErrors),
}

impl ReadError {
    /// The message for a user, with `path` and, for text, the source lines.
    pub fn render(&self, path: &str) -> String {
        match self {
            Self::Text(faults) => {
                faults.iter().map(|fault| fault.render(path)).collect::<Vec<_>>().join("\n\n")
            }
            other => format!("error: {path}: {other}"),
        }
    }
}

/// Reads and verifies a capture, or text in UTF-8 or UTF-16.
pub fn read(bytes: &[u8]) -> Result<Verified, ReadError> {
    if bytes.len() as u64 > limits::FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    if capture::FORMAT.matches(bytes) {
        return capture::read(bytes);
    }
    Module::parse(&decode(bytes).map_err(|fault| ReadError::Text(vec![fault]))?)
}

/// The text in `bytes`.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let invalid = |before: &str, encoding: &str| {
        let message = format!("this is neither valid {encoding} text nor a capture");
        Diagnostic::new(before, before.len()..before.len(), message)
    };
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(Diagnostic::new("", 0..0, "UTF-32 text is not supported; save it as UTF-8".into()));
        }
        // Valid text starts with ASCII, so a zero byte gives UTF-16 away even without its mark.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, ..] => u16::from_be_bytes,
        _ => {
            return str::from_utf8(bytes)
                .map(Cow::Borrowed)
                .map_err(|error| invalid(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]), "UTF-8"));
        }
    };
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for next in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(next.map_err(|_| invalid(&text, "UTF-16"))?);
    }
    if odd.is_empty() { Ok(text.into()) } else { Err(invalid(&text, "UTF-16")) }
}
