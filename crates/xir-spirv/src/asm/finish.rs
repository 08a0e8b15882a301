//! A module's preamble, which says what it needs, and its limits.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{AddressingModel, Capability, ExecutionMode, MemoryModel, Op, Word};
use xir_core::Scalar;

use super::{Asm, Ty};
use crate::{Error, FloatControls, Options, Requirements, Result, abi};

/// SPIR-V's universal limits on ids, variables and nested constructs.
const MOST_IDS: Word = 4_194_303;
const MOST_GLOBALS: usize = 65_535;
const MOST_NESTING: usize = 1023;
const MOST_LOCALS: usize = 524_287;

impl Asm {
    /// The module's words, and what it needs of a device.
    pub(crate) fn finish(mut self, options: &Options) -> Result<(Vec<u32>, Requirements)> {
        let (nesting, inlined_size) = self.body.totals(&self.entry_points);
        for (count, most, what) in [
            (nesting, MOST_NESTING, "levels of loops and calls"),
            (self.last_id as usize, MOST_IDS as usize - 1, "ids"),
            (self.globals, MOST_GLOBALS, "global variables"),
            (self.most_locals, MOST_LOCALS, "variables in one function"),
        ] {
            if count > most {
                return Err(Error::TooLarge { what, most });
            }
        }
        let mut modes = vec![(ExecutionMode::LocalSize, vec![abi::GROUP, 1, 1])];
        for (ty, controls) in [(Scalar::F32, options.f32), (Scalar::F64, options.f64)] {
            for (capability, mode) in
                float_modes(controls).filter(|_| self.types.contains_key(&Ty::Scalar(ty)))
            {
                self.capabilities.insert(capability);
                modes.push((mode, vec![ty.bits()]));
            }
        }
        for (&entry, (mode, literals)) in
            self.entry_points.iter().flat_map(|entry| modes.iter().map(move |mode| (entry, mode)))
        {
            let operands = [Operand::IdRef(entry), (*mode).into()]
                .into_iter()
                .chain(literals.iter().map(|&it| it.into()));
            self.module.execution_modes.push(Instruction::new(
                Op::ExecutionMode,
                None,
                None,
                operands.collect(),
            ));
        }

        let plain = |op, operands| Instruction::new(op, None, None, operands);
        let (module, has) = (&mut self.module, |capability| self.capabilities.contains(&capability));
        module.capabilities =
            self.capabilities.iter().map(|&it| plain(Op::Capability, vec![it.into()])).collect();
        // Version 1.3 with extensions, since from 1.4 on each entry point must list every global variable.
        let extensions =
            ["SPV_KHR_physical_storage_buffer", "SPV_KHR_8bit_storage", "SPV_KHR_float_controls"];
        module.extensions = extensions.map(|name| plain(Op::Extension, vec![name.into()])).into();
        let model = vec![AddressingModel::PhysicalStorageBuffer64.into(), MemoryModel::GLSL450.into()];
        module.memory_model = Some(plain(Op::MemoryModel, model));
        module.header.insert(dr::ModuleHeader::new(self.last_id + 1)).set_version(1, 3);
        let requirements = Requirements {
            int8: has(Capability::Int8),
            int16: has(Capability::Int16),
            float32: self.types.contains_key(&Ty::Scalar(Scalar::F32)),
            float64: has(Capability::Float64),
            storage8: has(Capability::StorageBuffer8BitAccess),
            storage16: has(Capability::StorageBuffer16BitAccess),
            nesting,
            inlined_size,
        };
        Ok((module.assemble(), requirements))
    }
}

fn float_modes(controls: FloatControls) -> impl Iterator<Item = (Capability, ExecutionMode)> {
    [
        (controls.denormals, Capability::DenormPreserve, ExecutionMode::DenormPreserve),
        (
            controls.special_values,
            Capability::SignedZeroInfNanPreserve,
            ExecutionMode::SignedZeroInfNanPreserve,
        ),
        (controls.ties_to_even, Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE),
    ]
    .into_iter()
    .filter_map(|(wanted, capability, mode)| wanted.then_some((capability, mode)))
}
