//! Specialises `step` for one continuation.
//!
//! A continuation's kernel runs only frames that wait at its token, so the bits that `step` loads from the token's
//! field can be replaced by a constant. The driver, which inlines every call, then drops the other continuations.
//! If the load is not found, the kernel is as right, but holds them all.

use hashbrown::HashMap;
use rspirv::spirv::Op as Spv;
use xir_analysis::effects;
use xir_core::{Block, Function, Op, ShapeData, Value};

use super::Lower;
use crate::asm::Val;
use crate::unit::Unit;

/// The value that the entry block of `step` loads from the token's field, before anything is written.
pub(super) fn find_load(unit: &Unit<'_>, step: &Function) -> Option<Value> {
    let (shapes, field, lane) = (&unit.module.shapes, unit.interface.token_field(), step.params[1]);
    let (offset, bytes) = (field.offset(0)?, field.bits().div_ceil(8));
    let stride = if unit.interface.lanes() == 1 { 0 } else { field.offset(1)? - offset };
    // Each ref that is a known offset and a multiple of the lane into the tile.
    let mut places = HashMap::<_, _>::from_iter([(step.params[0], (0, 0))]);
    for inst in step.blocks[Block::ENTRY].insts.iter().take_while(|inst| !effects::writes(&inst.op)) {
        let (dst, base, moved) = match inst.op {
            Op::Load { dst, ptr } if places.get(&ptr) == Some(&(offset, stride)) => {
                return step
                    .values
                    .scalar(dst)
                    .is_some_and(|ty| ty.is_int() && ty.size() == bytes)
                    .then_some(dst);
            }
            Op::View { dst, base, offset } => (dst, base, (offset as usize, 0)),
            Op::Gep { dst, base, index } if index == lane => {
                match *shapes.data(step.values.ty(base).pointee()?) {
                    ShapeData::Array(_, element) => (dst, base, (0, shapes.size(element) as usize)),
                    _ => continue,
                }
            }
            _ => continue,
        };
        if let Some(&(offset, stride)) = places.get(&base) {
            places.insert(dst, (offset + moved.0, stride + moved.1));
        }
    }
    None
}

impl Lower<'_, '_> {
    /// `loaded`, with the kernel's token in the token's bits, if it has one.
    pub(super) fn with_known_token(&mut self, loaded: Val) -> Val {
        let (asm, field) = (&mut self.unit.asm, self.unit.interface.token_field());
        let token = asm.get(self.unit.state.known_token);
        let (is_known, token) = (asm.compare(Spv::INotEqual, token, 0), asm.resize(token, loaded.ty));
        let others = asm.and(loaded, !(u64::MAX >> (64 - field.bits()) << field.shift()));
        let bits = asm.shl(token, u64::from(field.shift()));
        let known = asm.or(others, bits);
        asm.select(is_known, known, loaded)
    }
}
