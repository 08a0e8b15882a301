//! Byte-addressed memory, at any alignment. Nothing here checks bounds.
//!
//! A store to the device's memory touches only its own bytes, so instances that write neighbouring bytes do not
//! disturb each other. Private memory is an array of words that only one invocation sees, so a narrow store may
//! rewrite its word.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Capability, MemoryAccess, Op, Scope, StorageClass, Word};
use xir_core::Scalar;

use super::values::Typed;
use super::{Asm, Val, ids};

/// Where memory is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    /// On the device, at a 64-bit address.
    Device,
    /// In this array of the invocation, at a 32-bit offset.
    Private(Word),
}

impl Space {
    /// The type of an address in it.
    pub(crate) fn address(self) -> Scalar {
        if self == Self::Device { Scalar::I64 } else { Scalar::I32 }
    }
}

/// An address, and the alignment that it is known to have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) space: Space,
    pub(crate) at: Val,
    pub(crate) align: u32,
}

impl Place {
    pub(crate) fn device(at: Val, align: u32) -> Self {
        Self { space: Space::Device, at, align }
    }

    /// The widest single access that it allows.
    fn widest(self) -> u32 {
        if self.space == Space::Device { self.align } else { self.align.min(4) }
    }
}

/// The integer type of `bytes` bytes.
pub(super) fn of_size(bytes: u32) -> Scalar {
    [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64][bytes.ilog2() as usize]
}

/// What is left of the alignment `align` after a multiple of `step` is added.
fn kept(align: u32, step: u64) -> u32 {
    1 << (step | u64::from(align)).trailing_zeros()
}

impl Asm {
    /// The place `bytes` after `place`.
    pub(crate) fn offset(&mut self, place: Place, bytes: u64) -> Place {
        let at = if bytes == 0 { place.at } else { self.add(place.at, bytes) };
        Place { at, align: kept(place.align, bytes), ..place }
    }

    /// Element `index` of an array at `place` whose elements have `size` bytes.
    pub(crate) fn element(&mut self, place: Place, index: Val, size: u64) -> Place {
        let index = self.resize(index, place.at.ty);
        let bytes = if size == 1 { index } else { self.mul(index, size) };
        Place { at: self.add(place.at, bytes), align: kept(place.align, size), ..place }
    }

    pub(crate) fn load(&mut self, place: Place, ty: Scalar) -> Val {
        let (whole, unit) = (of_size(ty.size()), place.widest().min(ty.size()));
        let mut bits = self.load_unit(place, unit);
        bits = self.resize(bits, whole);
        for at in (unit..ty.size()).step_by(unit as usize).map(u64::from) {
            let place = self.offset(place, at);
            let part = self.load_unit(place, unit);
            let part = self.resize(part, whole);
            let part = self.shl(part, 8 * at);
            bits = self.or(bits, part);
        }
        self.resize(bits, ty)
    }

    pub(crate) fn store(&mut self, place: Place, value: Val) {
        let (bits, unit) = (self.bits(value), place.widest().min(value.ty.size()));
        for at in (0..value.ty.size()).step_by(unit as usize).map(u64::from) {
            let (place, part) =
                (self.offset(place, at), if at == 0 { bits } else { self.lshr(bits, 8 * at) });
            let part = self.resize(part, of_size(unit));
            self.store_unit(place, part);
        }
    }

    /// Copies `bytes` bytes, which may overlap. Up to `unrolled` accesses are written out, so that a driver can
    /// keep private memory in registers.
    pub(crate) fn copy(&mut self, to: Place, from: Place, bytes: u64, unrolled: u64) {
        let unit = kept(to.widest().min(from.widest()), bytes);
        let count = bytes / u64::from(unit);
        if count > unrolled {
            let count = self.constant(Scalar::I64, count);
            return self.copy_elements(to, from, count, unit);
        }
        let offsets = (0..count).map(|index| index * u64::from(unit));
        let read = |at| {
            let from = self.offset(from, at);
            self.load_unit(from, unit)
        };
        let parts: Vec<_> = offsets.clone().map(read).collect();
        for (at, part) in offsets.zip(parts) {
            let to = self.offset(to, at);
            self.store_unit(to, part);
        }
    }

    /// Copies `count` elements of `size` bytes, which may overlap.
    pub(crate) fn copy_elements(&mut self, to: Place, from: Place, count: Val, size: u32) {
        let backward = (to.space == from.space).then(|| self.compare(Op::UGreaterThan, to.at, from.at));
        self.repeat(count, |asm, mut index| {
            if let Some(backward) = backward {
                let last = asm.sub(count, 1);
                let mirrored = asm.sub(last, index);
                index = asm.select(backward, mirrored, index);
            }
            let [to, from] = [to, from].map(|place| asm.element(place, index, size.into()));
            let value = asm.load(from, of_size(size));
            asm.store(to, value);
        });
    }

    /// Sets `bytes` bytes to `byte`. Up to `unrolled` stores are written out.
    pub(crate) fn splat(&mut self, to: Place, byte: impl Typed, bytes: u64, unrolled: u64) {
        let unit = kept(to.widest(), bytes);
        let (count, byte) = (bytes / u64::from(unit), byte.as_a(Scalar::I32, self));
        let byte = self.resize(byte, of_size(unit));
        let pattern = self.mul(byte, 0x0101_0101_0101_0101);
        if count > unrolled {
            let count = self.constant(Scalar::I64, count);
            return self.fill(to, pattern, count);
        }
        for index in 0..count {
            let to = self.offset(to, index * u64::from(unit));
            self.store_unit(to, pattern);
        }
    }

    /// Sets `count` elements to `value`.
    pub(crate) fn fill(&mut self, to: Place, value: Val, count: Val) {
        self.repeat(count, |asm, index| {
            let to = asm.element(to, index, value.ty.size().into());
            asm.store(to, value);
        });
    }

    /// A relaxed atomic operation on the `u32` at the device address `at`, which gives its old value.
    pub(crate) fn atomic(&mut self, op: Op, at: Val, operand: Option<Val>) -> Val {
        let pointer = self.device_pointer(at, Scalar::I32);
        let [scope, relaxed] = [Scope::Device as u64, 0].map(|bits| self.constant(Scalar::I32, bits).id);
        let head = [Operand::IdRef(pointer), Operand::IdScope(scope), Operand::IdMemorySemantics(relaxed)];
        self.emit(op, Scalar::I32, head.into_iter().chain(ids(operand.map(|it| it.id))).collect())
    }

    fn load_unit(&mut self, place: Place, bytes: u32) -> Val {
        let Space::Private(array) = place.space else {
            let pointer = self.device_pointer(place.at, of_size(bytes));
            return self.emit(
                Op::Load,
                of_size(bytes),
                vec![Operand::IdRef(pointer), MemoryAccess::ALIGNED.into(), bytes.into()],
            );
        };
        let pointer = self.word_pointer(array, place.at);
        let mut word = self.emit(Op::Load, Scalar::I32, ids([pointer]));
        if bytes < 4 {
            let shift = self.bit_within_word(place.at);
            word = self.lshr(word, shift);
        }
        self.resize(word, of_size(bytes))
    }

    fn store_unit(&mut self, place: Place, value: Val) {
        let Space::Private(array) = place.space else {
            let mut operands = ids([self.device_pointer(place.at, value.ty), value.id]);
            operands.extend([MemoryAccess::ALIGNED.into(), value.ty.size().into()]);
            return self.push(Instruction::new(Op::Store, None, None, operands));
        };
        let (pointer, mut word) = (self.word_pointer(array, place.at), self.resize(value, Scalar::I32));
        if value.ty.size() < 4 {
            let (old, shift) =
                (self.emit(Op::Load, Scalar::I32, ids([pointer])), self.bit_within_word(place.at));
            let width = self.constant(Scalar::I32, value.ty.bits().into());
            word = self.emit(Op::BitFieldInsert, Scalar::I32, ids([old.id, word.id, shift.id, width.id]));
        }
        self.push(Instruction::new(Op::Store, None, None, ids([pointer, word.id])));
    }

    fn word_pointer(&mut self, array: Word, at: Val) -> Word {
        let index = self.lshr(at, 2);
        self.chain(StorageClass::Private, Scalar::I32, array, &[index.id])
    }

    fn bit_within_word(&mut self, at: Val) -> Val {
        let byte = self.and(at, 3);
        self.shl(byte, 3)
    }

    fn device_pointer(&mut self, at: Val, ty: Scalar) -> Word {
        self.capabilities.extend(match ty {
            Scalar::I8 => Some(Capability::StorageBuffer8BitAccess),
            Scalar::I16 => Some(Capability::StorageBuffer16BitAccess),
            _ => None,
        });
        let (pointer, id) = (self.pointer(StorageClass::PhysicalStorageBuffer, ty), self.id());
        self.push(Instruction::new(Op::ConvertUToPtr, Some(pointer), Some(id), ids([at.id])));
        id
    }
}
