//! Kernels that a driver has compiled.

use std::fmt;

use xir_core::host::{Buf, Fault};
use xir_core::{Const, Type};
use xir_spirv::Kernels;
use xir_spirv::abi::{self, Report};

use crate::driver::Pipelines;
use crate::{Device, Result};

/// A split module on a device. [`Self::run`] runs many instances.
///
/// The device works on copies of the buffers, which are made when a run begins and written back whole when it ends.
/// So externs and handlers do not see the program's writes, and nobody else may write the buffers meanwhile.
pub struct Program<'d> {
    pub(crate) device: &'d Device,
    pub(crate) kernels: Kernels,
    pub(crate) pipelines: Pipelines<'d>,
}

impl<'d> Program<'d> {
    /// Has the driver compile `kernels`, if the device has all that they need.
    pub fn new(device: &'d Device, kernels: Kernels) -> Result<Self> {
        let _span = tracing::info_span!("pipelines").entered();
        Ok(Self { device, pipelines: Pipelines::new(device, &kernels)?, kernels })
    }

    /// Where it runs.
    pub fn device(&self) -> &'d Device {
        self.device
    }

    /// What it runs.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    pub(crate) fn check_buffers(&self, buffers: &[Buf<'_>]) -> std::result::Result<(), Fault> {
        self.check("buffers", |ty| ty.element().is_some(), buffers.iter().map(|buf| Type::Buf(buf.element())))
    }

    pub(crate) fn check_scalars(&self, scalars: &[Const]) -> std::result::Result<(), Fault> {
        self.check(
            "scalar parameters",
            |ty| ty.scalar().is_some(),
            scalars.iter().map(|value| value.ty().into()),
        )
    }

    fn check(
        &self,
        what: &str,
        wanted: fn(&Type) -> bool,
        given: impl Iterator<Item = Type>,
    ) -> std::result::Result<(), Fault> {
        let interface = self.kernels.interface();
        match interface.params().iter().map(|param| param.ty()).filter(wanted).eq(given) {
            true => Ok(()),
            false => {
                Err(Fault::Mismatch(format!("these are not the {what} of `@{}`", interface.root()).into()))
            }
        }
    }

    /// The trap or throw that `report` tells of.
    pub(crate) fn fault(&self, report: &Report) -> Option<Fault> {
        match report.status {
            abi::THREW => Some(Fault::Throw(report.thrown as i64)),
            status => Some(self.kernels.traps()[status.checked_sub(abi::FIRST_TRAP)? as usize].into()),
        }
    }
}

impl fmt::Debug for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("root", &self.kernels.interface().root()).finish_non_exhaustive()
    }
}
