//! What the host decides.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use xir_core::{Const, Seal};

use crate::{Error, Limits};

/// How to translate a module.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The imported functions that suspend, each as `MODULE.NAME`.
    pub suspend: Vec<String>,
    /// More of them, which the module need not import.
    pub suspend_if_imported: Vec<String>,
    /// What is imported, other than functions, by module and name.
    ///
    /// Without an entry, a memory or a table is new and has the limits that its import declares, and a global
    /// is fetched from an extern when the instance is set up.
    pub supplies: BTreeMap<(String, String), Supply>,
    /// Whether the host may call [`crate::Manifest::grow`], from an extern too.
    pub host_grows: bool,
    /// Leave out an export that needs reference values, in place of refusing the module, if it can reach neither
    /// the instance nor an import. What remains then behaves as if it had been called or not.
    pub omit_references: bool,
}

impl Options {
    /// These options with all that suspends in `suspend`, given the paths of the `imported` functions.
    pub(crate) fn resolve(&self, imported: Vec<String>) -> Result<Self, Error> {
        if let Some(name) = self.suspend.iter().find(|name| !imported.contains(name)) {
            return Err(Error::NoImport { name: name.clone(), imported });
        }
        let mut options = self.clone();
        options.suspend.extend(options.suspend_if_imported.drain(..).filter(|name| imported.contains(name)));
        Ok(options)
    }

    /// The seal of `module` under these options, resolved. It is stored, so a new option may change it only when
    /// it is used.
    pub(crate) fn origin(&self, module: &[u8]) -> Seal {
        let Self { suspend, suspend_if_imported: _, supplies, host_grows, omit_references } = self;
        let (module, suspend) = (Seal::of_bytes("xir-wasm module 1", module), BTreeSet::from_iter(suspend));
        Seal::of("xir-wasm origin 1", &(module, suspend, supplies, host_grows, omit_references))
    }
}

/// What an import other than a function is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Supply {
    /// A global's first value.
    Global(Const),
    /// A memory's present and greatest size. The host writes its contents to the instance before the first call.
    Memory(Limits),
    /// An empty table's present and greatest size.
    Table(Limits),
}
