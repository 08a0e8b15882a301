//! A host's view of an instance. The buffer may hold anything, so nothing read from it is trusted.

use std::ops::RangeInclusive;

use xir_core::host::{Buf, Buffer, Memory};
use xir_core::{Const, Scalar, Trap, TrapKind};

use crate::layout::LIMIT;
use crate::{Error, Global, Manifest, PAGE_BYTES};

impl Manifest {
    /// A new instance whose memory can grow to `max_bytes`, or as far toward that as the module and the system
    /// allow. Pages take no room until they are written.
    pub fn instance(&self, max_bytes: u64) -> Result<Buffer, Error> {
        let limits = self.0.memory;
        let refuse = |available| Error::Memory { needed: limits.min * PAGE_BYTES, available };
        let mut pages = self.max_pages().min(max_bytes / PAGE_BYTES);
        if pages < limits.min {
            return Err(refuse(max_bytes));
        }
        loop {
            match Buffer::zeroed(Scalar::I8, self.end_of(pages)) {
                Ok(buffer) => return Ok(buffer),
                Err(_) if pages > limits.min => pages = limits.min.max(pages / 2),
                Err(_) => return Err(refuse(0)),
            }
        }
    }

    /// The lengths that a host's own zeroed buffer may have, to be an instance. Memory can grow to its end.
    pub fn instance_bytes(&self) -> RangeInclusive<u64> {
        self.end_of(self.0.memory.min)..=self.end_of(self.max_pages())
    }

    /// Where linear memory starts in an instance.
    pub fn memory_offset(&self) -> u64 {
        self.0.header.into()
    }

    /// How many bytes at the start of `instance` are in use. The rest are zero, and need not be saved.
    pub fn used(&self, instance: Buf<'_>) -> u64 {
        let limit = instance.memory().load(LIMIT, Scalar::I64).map_or(0, Const::bits);
        limit.max(self.end_of(self.0.memory.min)).min(instance.memory().len())
    }

    /// The linear memory of `instance`, at its present size.
    ///
    /// The first call into an instance writes the data segments. To have that done before writing to the same
    /// places, call [`crate::ANY_EXPORT`] with -1.
    pub fn memory<'a>(&self, instance: Buf<'a>) -> Memory<'a> {
        let header = self.memory_offset();
        instance.memory().slice(header, self.used(instance).saturating_sub(header)).unwrap_or_default()
    }

    /// Does what `memory.grow` does to an instance that is set up, and gives the old number of pages.
    ///
    /// Call it only on a module that was translated with [`crate::Options::host_grows`]: other code need not
    /// notice the new pages.
    pub fn grow(&self, instance: Buf<'_>, pages: u64) -> Option<u64> {
        let bytes = instance.memory();
        let old = self.memory(instance).len() / PAGE_BYTES;
        let new = old.checked_add(pages).filter(|&new| new <= self.0.memory.max_pages())?;
        let set_up = bytes.load(LIMIT, Scalar::I64).ok()?.bits() != 0;
        let limit = Some(self.end_of(new)).filter(|&limit| set_up && limit <= bytes.len())?;
        bytes.store(LIMIT, Const::new(Scalar::I64, limit)).ok().map(|()| old)
    }

    fn max_pages(&self) -> u64 {
        if self.0.growable { self.0.memory.max_pages() } else { self.0.memory.min }
    }

    fn end_of(&self, pages: u64) -> u64 {
        self.memory_offset() + pages * PAGE_BYTES
    }
}

impl Global {
    /// Its value in an `instance` that is set up.
    pub fn get(self, instance: Buf<'_>) -> Result<Const, Trap> {
        self.slot.map_or(Ok(self.value), |slot| instance.memory().load(slot, self.ty()))
    }

    /// Gives it the bits of `value` in an `instance` that is set up. It is a `user` trap if it is not mutable.
    pub fn set(self, instance: Buf<'_>, value: Const) -> Result<(), Trap> {
        let slot = self.slot.filter(|_| self.mutable).ok_or(TrapKind::User)?;
        instance.memory().store(slot, Const::new(self.ty(), value.bits()))
    }
}
