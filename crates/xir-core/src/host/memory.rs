//! Bytes that a program and its host share.

use std::fmt;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::FromBytes;

use crate::{Const, Scalar, Trap, TrapKind};

/// A view of bytes that any number of aliases and threads may read and write.
///
/// Every access is a relaxed atomic access to single bytes, so a race can mix the bytes of two values but is
/// never undefined. An access out of range is a `bounds` trap, and changes nothing.
#[derive(Clone, Copy, Default)]
pub struct Memory<'a>(&'a [AtomicU8]);

impl<'a> Memory<'a> {
    /// Shares `bytes` for as long as they are borrowed.
    #[inline]
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self(<[AtomicU8]>::mut_from_bytes(bytes).expect("an atomic byte has the layout of a byte"))
    }

    /// The bytes themselves.
    #[inline]
    pub fn cells(self) -> &'a [AtomicU8] {
        self.0
    }

    /// How many bytes it has.
    #[inline]
    pub fn len(self) -> u64 {
        self.0.len() as u64
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The `len` bytes from `at`.
    #[inline]
    pub fn slice(self, at: u64, len: u64) -> Result<Self, Trap> {
        let range = || self.0.get(usize::try_from(at).ok()?..)?.get(..usize::try_from(len).ok()?);
        range().map(Self).ok_or(TrapKind::Bounds.into())
    }

    /// The little-endian `ty` at byte `at`. A `bool` is true if its byte is not 0.
    #[inline]
    pub fn load(self, at: u64, ty: Scalar) -> Result<Const, Trap> {
        let cells = self.slice(at, ty.size().into())?.0;
        let bits = cells.iter().rfold(0, |bits, cell| bits << 8 | u64::from(cell.load(Relaxed)));
        Ok(if ty == Scalar::Bool { (bits != 0).into() } else { Const::new(ty, bits) })
    }

    /// Stores `value` at byte `at`, little-endian.
    #[inline]
    pub fn store(self, at: u64, value: Const) -> Result<(), Trap> {
        self.write(at, &value.bits().to_le_bytes()[..value.ty().size() as usize])
    }

    /// Fills `bytes` from byte `at` on.
    #[inline]
    pub fn read(self, at: u64, bytes: &mut [u8]) -> Result<(), Trap> {
        let cells = self.slice(at, bytes.len() as u64)?.0;
        bytes.iter_mut().zip(cells).for_each(|(byte, cell)| *byte = cell.load(Relaxed));
        Ok(())
    }

    /// Stores `bytes` from byte `at` on.
    #[inline]
    pub fn write(self, at: u64, bytes: &[u8]) -> Result<(), Trap> {
        let cells = self.slice(at, bytes.len() as u64)?.0;
        cells.iter().zip(bytes).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
        Ok(())
    }

    /// Stores all of `source` from byte `at` on. The two may overlap.
    pub fn copy(self, at: u64, source: Memory<'_>) -> Result<(), Trap> {
        let target = self.slice(at, source.len())?.0;
        let pairs = target.iter().zip(source.0);
        let copy = |(to, from): (&AtomicU8, &AtomicU8)| to.store(from.load(Relaxed), Relaxed);
        if target.as_ptr() <= source.0.as_ptr() {
            pairs.for_each(copy);
        } else {
            pairs.rev().for_each(copy);
        }
        Ok(())
    }

    /// Repeats the bytes of `value` throughout.
    pub fn fill(self, value: Const) {
        let bytes = value.bits().to_le_bytes();
        let pattern = bytes[..value.ty().size() as usize].iter().cycle();
        self.0.iter().zip(pattern).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
    }
}

impl<'a> From<&'a [AtomicU8]> for Memory<'a> {
    #[inline]
    fn from(cells: &'a [AtomicU8]) -> Self {
        Self(cells)
    }
}

/// Only the size: the bytes may be gigabytes that were never touched.
impl fmt::Debug for Memory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_copies_match_copy_within() {
        for (to, from, len) in [(0, 2, 5), (2, 0, 5), (3, 3, 4), (8, 0, 0)] {
            let (mut bytes, mut expected) = (*b"abcdefgh", *b"abcdefgh");
            let memory = Memory::new(&mut bytes);
            memory.copy(to, memory.slice(from, len).unwrap()).unwrap();
            expected.copy_within(from as usize..(from + len) as usize, to as usize);
            assert_eq!(bytes, expected);
        }
    }

    #[test]
    fn an_access_out_of_range_changes_nothing() {
        let mut bytes = [0; 6];
        let memory = Memory::new(&mut bytes);
        for at in [3, 6, u64::MAX - 1] {
            assert_eq!(memory.store(at, Const::from(-1_i32)), Err(TrapKind::Bounds.into()));
        }
        assert_eq!(bytes, [0; 6]);
    }
}
