//! From a file to a verified module: the one place that knows the kinds of input.

use std::fmt::Display;
use std::path::Path;
use std::time::{Duration, Instant};

use xir_core::{Diagnostic, FuncKind, Function, Module, Place, Seal, Verified, limits};
use xir_wasm::Manifest;

use super::{Failure, files, wasm};
use crate::Options;

/// A module, and the file that it came from.
pub(super) struct Input {
    /// The file's name in messages.
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
    pub(super) module: Verified,
    /// If the module is, or was once, WebAssembly.
    pub(super) manifest: Option<Manifest>,
    /// The root that the command line, or else the kind of input, selects.
    pub(super) root: Option<String>,
    /// What reading and verifying took.
    pub(super) time: Duration,
}

impl Input {
    /// Reads the file at `path`, given the values of `--entry` and `--suspend`.
    pub(super) fn load(path: &Path, entry: Option<&str>, suspend: &[String]) -> Result<Self, Failure> {
        let mut options = xir_wasm::Options::default();
        options.suspend = suspend.to_vec();
        Self::translated(path, entry, &options)
    }

    /// The same, with all the `options` for WebAssembly.
    pub(super) fn translated(
        path: &Path,
        entry: Option<&str>,
        options: &xir_wasm::Options,
    ) -> Result<Self, Failure> {
        let start = Instant::now();
        let (name, bytes) = (files::name(path), files::read(path, limits::FILE_BYTES)?);
        let (module, manifest) = if xir_wasm::is_wasm(&bytes) {
            wasm::translate(&name, &bytes, options).map(|(module, manifest)| (module, Some(manifest)))?
        } else {
            let module = xir_core::read(&bytes).map_err(|error| Failure::Refused(error.render(&name)))?;
            let manifest = Manifest::of(&module).map_err(|why| Failure::refused(&name, why))?;
            wasm::check_translated(&module, manifest.as_ref(), options)?;
            (module, manifest)
        };
        let root = match (&manifest, entry) {
            (Some(manifest), _) => wasm::root(&name, manifest, entry)?,
            (None, Some(entry)) => Some(entry.strip_prefix('@').unwrap_or(entry).into()),
            (None, None) => Some(Options::default().entry).filter(|main| module.func(main).is_some()),
        };
        Ok(Self { name, bytes, module, manifest, root, time: start.elapsed() })
    }

    /// The function that `entry` selects on the command line.
    pub(super) fn root_named(&self, entry: &str) -> Result<String, Failure> {
        let exported = self.manifest.as_ref().map(|manifest| wasm::root(&self.name, manifest, Some(entry)));
        Ok(exported.transpose()?.flatten().unwrap_or_else(|| entry.strip_prefix('@').unwrap_or(entry).into()))
    }

    /// Takes the module, so that it can be freed once it is split. What stays has only the names that messages need.
    pub(super) fn take_module(&mut self) -> Verified {
        let mut names = Module::default();
        let declare = |func: &Function| Function::new(func.name.clone(), FuncKind::Extern, &[], &[]);
        names.funcs = self.module.funcs.values().map(declare).collect();
        (names.tokens, names.sources) = (self.module.tokens.clone(), self.module.sources.clone());
        std::mem::replace(&mut self.module, names.verify().expect("a verified module has valid names"))
    }

    /// What a saved instance names it by.
    pub(super) fn origin(&self) -> Seal {
        self.manifest.as_ref().map_or_else(|| self.module.seal(), Manifest::origin)
    }

    /// The refusal for `why`, pointing at a word of the text if there is a `place` and a text.
    pub(super) fn refuse(&self, why: impl Display, place: Option<(Place, &str)>) -> Failure {
        let place = place.filter(|_| !xir_wasm::is_wasm(&self.bytes));
        match place.and_then(|(place, word)| Diagnostic::at(&self.bytes, place, word, &why.to_string())) {
            Some(diagnostic) => Failure::Refused(diagnostic.render(&self.name)),
            None => Failure::refused(&self.name, why),
        }
    }
}
