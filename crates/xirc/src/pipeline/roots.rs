//! Several roots in one compilation.

use coro_link::Linker;
use coro_runtime::{Interface, Native};
use xir_core::Verified;

use super::{MachineCode, Pipeline, entries_of};
use crate::{Error, Stage};

impl Pipeline {
    /// Splits each of `roots`, in place of [`Options::entry`](crate::Options::entry), and links the results. They
    /// share every function that came out the same. Each root has its own frame, and its interface is at its place.
    ///
    /// If a root is refused, the options are left naming it.
    pub fn split_roots(
        &mut self,
        source: &Verified,
        roots: &[&str],
    ) -> Result<(Verified, Vec<Interface>), Error> {
        let (entry, mut linker) = (self.options.entry.clone(), Linker::new(source));
        for &root in roots {
            self.options.entry = root.into();
            let (split, interface) = self.split(source)?.split.into_parts();
            linker = self.check(Stage::Split, "link", || linker.add(&split, interface))?;
        }
        self.options.entry = entry;
        self.check(Stage::Split, "link_check", || linker.finish())
    }

    /// As [`Self::split_code`], for the entries of all these `roots`.
    pub fn roots_code(&mut self, linked: Verified, roots: &[Interface]) -> Result<MachineCode, Error> {
        let entries = entries_of(roots);
        let module = self.optimize_split(linked, &entries)?;
        self.whole(module, &entries)
    }

    /// As [`Self::compile`], with an engine for each of `roots`. The engines share one piece of machine code.
    pub fn compile_roots(&mut self, source: &Verified, roots: &[&str]) -> Result<Vec<Native>, Error> {
        let (linked, roots) = self.split_roots(source, roots)?;
        let (_, checked) = self.checked_code(linked, &entries_of(&roots))?;
        self.run(Stage::Map, || Native::map_roots(checked, roots))
    }
}
