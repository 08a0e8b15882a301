//! From a file to a verified module: the one place that knows the kinds of input.

use std::path::Path;
use std::time::{Duration, Instant};

use xir_core::{Diagnostic, Verified, limits};

use super::{Failure, files};
use crate::Error;

/// A module, and the file that it came from.
pub(super) struct Input {
    /// The file's name in messages.
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
    pub(super) module: Verified,
    /// What reading and verifying took.
    pub(super) time: Duration,
}

impl Input {
    pub(super) fn load(path: &Path) -> Result<Self, Failure> {
        let start = Instant::now();
        let (name, bytes) = (files::name(path), files::read(path, limits::FILE_BYTES)?);
        let module = xir_core::read(&bytes).map_err(|error| Failure::Refused(error.render(&name)))?;
        Ok(Self { name, bytes, module, time: start.elapsed() })
    }

    /// The refusal for `error` in compiling `root`, pointing into the text if it can.
    pub(super) fn refuse(&self, error: &Error, root: &str) -> Failure {
        let place = error.place(&self.module, root);
        match place.and_then(|(place, word)| Diagnostic::at(&self.bytes, place, word, &error.to_string())) {
            Some(diagnostic) => Failure::Refused(diagnostic.render(&self.name)),
            None => Failure::refused(&self.name, error),
        }
    }
}
