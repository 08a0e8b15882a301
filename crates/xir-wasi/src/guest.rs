//! The program's memory. Whatever pointer or length it passes, the worst outcome is `EFAULT`.
//!
//! A call takes the place of each result before it acts, so one that fails this way has changed nothing.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use xir_core::host::Memory;

use crate::errno::Errno;

/// The longest path, and the most buffers in one read or write, as on Linux.
const PATH_BYTES: u32 = 4096;
const VECTORS: u32 = 1024;

/// Bytes of the program's memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a>(pub(crate) Memory<'a>);

impl<'a> Span<'a> {
    pub(crate) fn len(self) -> usize {
        self.0.cells().len()
    }

    /// The `len` bytes from `at`.
    pub(crate) fn span(self, at: u32, len: u32) -> Result<Self, Errno> {
        self.0.slice(at.into(), len.into()).map(Self).map_err(|_| Errno::FAULT)
    }

    /// Each of the `count` records of `size` bytes from `at`.
    pub(crate) fn records(
        self,
        at: u32,
        count: u32,
        size: u32,
    ) -> Result<impl Iterator<Item = Self> + use<'a>, Errno> {
        let all = self.span(at, count.checked_mul(size).ok_or(Errno::FAULT)?)?;
        Ok(all.0.cells().chunks(size as usize).map(|cells| Self(cells.into())))
    }

    /// The buffers of an array of `iovec`s.
    pub(crate) fn vectors(self, at: u32, count: u32) -> Result<Vec<Self>, Errno> {
        let records = self.records(at, count, 8)?;
        if count > VECTORS {
            return Err(Errno::INVAL);
        }
        records.map(|record| record.words()).map(|[it]| self.span(it as u32, (it >> 32) as u32)).collect()
    }

    pub(crate) fn path(self, at: u32, len: u32) -> Result<PathBuf, Errno> {
        let span = self.span(at, len)?;
        if len > PATH_BYTES {
            return Err(Errno::NAMETOOLONG);
        }
        let mut bytes = vec![0; span.len()];
        span.get(&mut bytes);
        Ok(OsString::from_vec(bytes).into())
    }

    /// What follows the first `count` bytes.
    pub(crate) fn after(self, count: usize) -> Self {
        Self(self.0.cells().get(count..).unwrap_or_default().into())
    }

    /// Copies as many of its bytes as fit to `bytes`, and tells how many.
    pub(crate) fn get(self, bytes: &mut [u8]) -> usize {
        let count = bytes.len().min(self.len());
        self.0.read(0, &mut bytes[..count]).expect("no more is read than there is");
        count
    }

    /// Overwrites it with as many of `bytes` as fit, and tells how many.
    pub(crate) fn put(self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(self.len());
        self.0.write(0, &bytes[..count]).expect("no more is written than fits");
        count
    }

    /// A record as little-endian words. The specification aligns each field, so none lies in two.
    pub(crate) fn words<const N: usize>(self) -> [u64; N] {
        let mut words = [[0; 8]; N];
        self.get(words.as_flattened_mut());
        words.map(u64::from_le_bytes)
    }

    pub(crate) fn put_words<const N: usize>(self, words: [u64; N]) {
        self.put(words.map(u64::to_le_bytes).as_flattened());
    }

    /// Stores `number` in its 4 or 8 bytes.
    pub(crate) fn put_number(self, number: u64) {
        self.put_words([number]);
    }
}
