//! Typed buffers: borrowed for a run, or owned.

use std::fmt;

use zerocopy::{FromZeros, IntoBytes};

use super::{Memory, Number};
use crate::{Const, Scalar, Trap, TrapKind};

/// A `buf<S>`: [`Memory`] seen as an array. Copies are aliases, and may go to other threads.
#[derive(Clone, Copy, Debug)]
pub struct Buf<'a> {
    element: Scalar,
    memory: Memory<'a>,
}

impl<'a> Buf<'a> {
    /// Lends `values`, in place. For `bool`s, use [`Self::from_memory`].
    pub fn new<T: Number>(values: &'a mut [T]) -> Self {
        Self { element: T::SCALAR, memory: Memory::new(T::bytes(values)) }
    }

    /// The whole `element`s that `memory` holds.
    #[inline]
    pub fn from_memory(element: Scalar, memory: Memory<'a>) -> Self {
        let cells = memory.cells();
        let whole = cells.len() >> element.size().ilog2() << element.size().ilog2();
        Self { element, memory: cells[..whole].into() }
    }

    /// The type of its elements.
    #[inline]
    pub fn element(self) -> Scalar {
        self.element
    }

    /// Its bytes.
    #[inline]
    pub fn memory(self) -> Memory<'a> {
        self.memory
    }

    /// How many elements it has.
    #[inline]
    pub fn len(self) -> u64 {
        self.memory.len() >> self.element.size().ilog2()
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.memory.is_empty()
    }

    /// The `count` elements from `index`, or a `bounds` trap.
    #[inline]
    pub fn slice(self, index: u64, count: u64) -> Result<Self, Trap> {
        Ok(Self { memory: self.memory.slice(self.bytes(index)?, self.bytes(count)?)?, ..self })
    }

    /// The element at `index`, or a `bounds` trap.
    #[inline]
    pub fn get(self, index: u64) -> Result<Const, Trap> {
        self.memory.load(self.bytes(index)?, self.element)
    }

    /// Sets the element at `index` to the bits of `value`, or gives a `bounds` trap.
    #[inline]
    pub fn set(self, index: u64, value: Const) -> Result<(), Trap> {
        self.memory.store(self.bytes(index)?, Const::new(self.element, value.bits()))
    }

    /// Its elements, in order.
    pub fn iter(self) -> impl Iterator<Item = Const> + 'a {
        (0..).map_while(move |index| self.get(index).ok())
    }

    #[inline]
    fn bytes(self, elements: u64) -> Result<u64, Trap> {
        elements.checked_mul(self.element.size().into()).ok_or(TrapKind::Bounds.into())
    }
}

/// The system would not give the memory asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no memory for {count} values of type {element}")]
pub struct OutOfMemory {
    element: Scalar,
    count: u64,
}

/// An array whose element type is known only at run time. Its pages take no memory until they are written.
#[derive(Clone, PartialEq, Eq)]
pub struct Buffer {
    element: Scalar,
    bytes: usize,
    // Words, so that every element is aligned.
    words: Vec<u64>,
}

impl Buffer {
    /// `count` zeros.
    pub fn zeroed(element: Scalar, count: u64) -> Result<Self, OutOfMemory> {
        let allocate = || {
            let bytes = usize::try_from(count.checked_mul(element.size().into())?).ok()?;
            Some(Self { element, bytes, words: u64::new_vec_zeroed(bytes.div_ceil(8)).ok()? })
        };
        allocate().ok_or(OutOfMemory { element, count })
    }

    /// The type of its elements.
    pub fn element(&self) -> Scalar {
        self.element
    }

    /// Lends it to a program.
    pub fn share(&mut self) -> Buf<'_> {
        Buf { element: self.element, memory: Memory::new(self.bytes_mut()) }
    }

    /// Its elements, little-endian.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.words.as_bytes()[..self.bytes]
    }

    /// Its elements, to change.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.words.as_mut_bytes()[..self.bytes]
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes of {})", self.bytes, self.element)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_borrowed_slice_is_written_in_place() {
        let mut values = [1_i16, 2, 3];
        let buf = Buf::new(&mut values);
        buf.set(2, Const::from(-7_i16)).unwrap();
        assert!(buf.get(3).is_err() && buf.get(1 << 63).is_err());
        assert_eq!(values, [1, 2, -7]);
    }

    #[test]
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    fn zeros_take_no_memory() {
        let mut buffer = Buffer::zeroed(Scalar::I8, 1 << 30).unwrap();
        buffer.share().set(1 << 29, Const::from(1_i8)).unwrap();
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        let resident_pages: u64 = statm.split(' ').nth(1).unwrap().parse().unwrap();
        assert!(resident_pages * 4096 < buffer.share().len() / 2);
    }

    #[test]
    fn an_absurd_size_is_an_error() {
        assert!(Buffer::zeroed(Scalar::I64, u64::MAX).is_err());
        assert!(Buffer::zeroed(Scalar::I8, 1 << 60).is_err());
    }
}
