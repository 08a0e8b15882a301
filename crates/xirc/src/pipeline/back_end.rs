//! The stages from plain functions to checked x86-64 code.

use coro_runtime::{Interface, Native};
use x64_alloc::{Allocation, Logical};
use x64_decode_check::Checked;
use x64_image::Site;
use x64_target::{Lowered, Routine};
use x64_template_proof::Verdict;
use xir_core::{Seal, Verified};

use super::Pipeline;
use crate::{Error, Stage, dump};

/// Machine code that has passed the proof and the decoder, with the plans that it was held against.
#[derive(Debug)]
#[non_exhaustive]
pub struct MachineCode {
    /// The target plan.
    pub plan: Lowered,
    /// The logical plan.
    pub logical: Logical,
    /// The allocation.
    pub allocation: Allocation,
    /// What the template proof covered.
    pub verdict: Verdict,
    /// The code.
    pub checked: Checked,
}

impl MachineCode {
    /// A file with which another process can verify the proof. `source` is the seal of what was compiled.
    pub fn evidence(&self, source: Seal) -> Result<Vec<u8>, Error> {
        let evidence = x64_template_proof::evidence(source, &self.plan, &self.logical, &self.allocation);
        Ok(evidence.map_err(Error::of(Stage::Proof))?.bytes().to_vec())
    }
}

impl Pipeline {
    /// Compiles the plain functions `entries` of `module`, and what they call. Given the only clone of `module`,
    /// it need not copy it.
    pub fn machine_code(&mut self, module: Verified, entries: &[&str]) -> Result<MachineCode, Error> {
        let module = self.optimize(module, entries, &self.options.opt.clone())?;
        self.whole(module, entries)
    }

    /// As [`Self::machine_code`], for the two entries of a `split` module. The code is faster for knowing that no
    /// buffer overlaps the frame.
    pub fn split_code(&mut self, split: Verified, interface: &Interface) -> Result<MachineCode, Error> {
        self.roots_code(split, std::slice::from_ref(interface))
    }

    /// As [`Self::roots_code`], for any `entries` of a split module, but without the plans and so in less time and
    /// memory.
    pub(crate) fn checked_code(
        &mut self,
        split: Verified,
        entries: &[&str],
    ) -> Result<(Verdict, Checked), Error> {
        self.checked_code_keeping(split, entries, |_, _| ()).map(|(verdict, checked, _)| (verdict, checked))
    }

    /// As [`Self::checked_code`], with what `keep` makes of each routine and its sites.
    pub(crate) fn checked_code_keeping<T: Send>(
        &mut self,
        split: Verified,
        entries: &[&str],
        keep: impl Fn(&Routine, &[Site]) -> T + Sync,
    ) -> Result<(Verdict, Checked, Vec<T>), Error> {
        use Stage::{Alloc, Encode, Logical, Proof, Target};
        let module = self.optimize_split(split, entries)?;
        if self.options.dump.iter().any(|stage| matches!(stage, Target | Logical | Alloc | Proof | Encode)) {
            let MachineCode { plan, verdict, checked, .. } = self.whole(module, entries)?;
            let routines = plan.routines.values().zip(&checked.image().routines);
            let kept = routines.map(|(routine, code)| keep(routine, &code.sites)).collect();
            return Ok((verdict, checked, kept));
        }
        self.by_units(module, entries, keep)
    }

    pub(super) fn optimize_split(&mut self, split: Verified, entries: &[&str]) -> Result<Verified, Error> {
        let mut options = self.options.opt.clone();
        options.refs_apart_from_buffers = true;
        self.optimize(split, entries, &options)
    }

    fn optimize(
        &mut self,
        module: Verified,
        entries: &[&str],
        options: &xir_opt::Options,
    ) -> Result<Verified, Error> {
        let module = self.run(Stage::Opt, || xir_opt::optimize(module, entries, options))?;
        self.dump(Stage::Opt, || &module);
        Ok(module)
    }

    /// Takes all of an optimised `module` through one stage after another.
    pub(super) fn whole(&mut self, module: Verified, entries: &[&str]) -> Result<MachineCode, Error> {
        let plan = self.run(Stage::Target, move || x64_target::lower_owned(module, entries))?;
        self.dump(Stage::Target, || &*plan);

        let logical = self.run(Stage::Logical, || x64_alloc::plan(&plan))?;
        self.dump(Stage::Logical, || dump::logical(&plan, &logical));

        let allocation = self.run(Stage::Alloc, || x64_alloc::allocate(&plan, &logical))?;
        self.dump(Stage::Alloc, || &allocation);

        // The proof can veto what follows, but feeds none of it.
        let verdict = self.run(Stage::Proof, || x64_template_proof::prove(&plan, &logical, &allocation))?;
        self.dump(Stage::Proof, || format!("root {}\n{}", verdict.root(), verdict.totals()));

        let image = self.run(Stage::Encode, || x64_encoder::encode(&plan, &allocation))?;
        self.dump(Stage::Encode, || dump::image(&plan, &image));
        let checked =
            self.check(Stage::Encode, "decode_check", || x64_decode_check::check(&plan, &allocation, image))?;

        Ok(MachineCode { plan, logical, allocation, verdict, checked })
    }

    /// Compiles a `split` module and maps its code.
    pub fn native(&mut self, split: Verified, interface: Interface) -> Result<Native, Error> {
        let (_, checked) = self.checked_code(split, &[interface.start(), interface.step()])?;
        self.run(Stage::Map, || Native::map(checked, interface))
    }
}

/// The names of the entries of `roots`.
pub(crate) fn entries_of(roots: &[Interface]) -> Vec<&str> {
    roots.iter().flat_map(|root| [root.start(), root.step()]).collect()
}
