//! The calls on a descriptor itself, and on the attributes of what it names.

use std::fs;
use std::time::{Duration, SystemTime};

use super::{Context, Result};
use crate::abi::{self, fdflags, filetype, rights};
use crate::descriptors::{Object, set_flags};
use crate::errno::Errno;

/// The last of the kinds of advice, `noreuse`.
const LAST_ADVICE: u32 = 5;

/// The access time and the modification time that `which` asks to set. Each has two bits: given, and now.
pub(super) fn times(accessed: u64, modified: u64, which: u32) -> Result<[Option<SystemTime>; 2], Errno> {
    let time = |nanos, bits| match bits {
        0 => Ok(None),
        1 => Ok(Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos))),
        2 => Ok(Some(SystemTime::now())),
        _ => Err(Errno::INVAL),
    };
    Ok([time(accessed, which & 3)?, time(modified, which >> 2)?])
}

impl Context<'_> {
    pub(super) fn fd_close(&mut self, fd: u32) -> Result {
        Ok(self.wasi.descriptors.remove(fd).map(drop)?)
    }

    pub(super) fn fd_renumber(&mut self, fd: u32, to: u32) -> Result {
        let descriptors = &mut self.wasi.descriptors;
        descriptors.get(to)?;
        descriptors.0[to as usize] = Some(descriptors.remove(fd)?);
        Ok(())
    }

    pub(super) fn fd_fdstat_get(&mut self, fd: u32, result: u32) -> Result {
        let descriptor = self.wasi.descriptors.get(fd)?;
        let head = self.filestat(&descriptor.object)?[2] | u64::from(descriptor.flags) << 16;
        self.memory.span(result, 24)?.put_words([head, descriptor.rights, descriptor.inheriting]);
        Ok(())
    }

    pub(super) fn fd_fdstat_set_flags(&mut self, fd: u32, flags: u32) -> Result {
        let descriptor = self.wasi.descriptors.get_mut(fd)?;
        descriptor.require(rights::FD_FDSTAT_SET_FLAGS)?;
        // The flags that synchronise are fixed when a file is opened.
        if (flags ^ descriptor.flags) & !(fdflags::APPEND | fdflags::NONBLOCK) != 0 {
            return Err(Errno::INVAL.into());
        }
        if let Object::File(file, _) = &descriptor.object {
            set_flags(file, flags)?;
        }
        descriptor.flags = flags;
        Ok(())
    }

    pub(super) fn fd_fdstat_set_rights(&mut self, fd: u32, base: u64, inheriting: u64) -> Result {
        let descriptor = self.wasi.descriptors.get_mut(fd)?;
        if base & !descriptor.rights != 0 || inheriting & !descriptor.inheriting != 0 {
            return Err(Errno::NOTCAPABLE.into());
        }
        (descriptor.rights, descriptor.inheriting) = (base, inheriting);
        Ok(())
    }

    pub(super) fn fd_filestat_get(&mut self, fd: u32, result: u32) -> Result {
        let descriptor = self.wasi.descriptors.get(fd)?;
        descriptor.require(rights::FD_FILESTAT_GET)?;
        self.memory.span(result, 64)?.put_words(self.filestat(&descriptor.object)?);
        Ok(())
    }

    fn filestat(&self, object: &Object) -> Result<[u64; 8]> {
        if let Some(metadata) = object.metadata() {
            return Ok(abi::filestat(&metadata?));
        }
        // `isatty` looks for a character device that cannot seek.
        let is_terminal = matches!(*object, Object::Stream(stream) if self.stdio.is_terminal(stream));
        let kind = if is_terminal { filetype::CHARACTER_DEVICE } else { filetype::UNKNOWN };
        Ok([0, 0, kind.into(), 0, 0, 0, 0, 0])
    }

    pub(super) fn fd_filestat_set_size(&mut self, fd: u32, size: u64) -> Result {
        let file = self.wasi.descriptors.get(fd)?.file(rights::FD_FILESTAT_SET_SIZE)?;
        Ok(file.set_len(size)?)
    }

    pub(super) fn fd_filestat_set_times(
        &mut self,
        fd: u32,
        accessed: u64,
        modified: u64,
        which: u32,
    ) -> Result {
        let file = self.handle(fd, rights::FD_FILESTAT_SET_TIMES)?;
        let ([accessed, modified], none) = (times(accessed, modified, which)?, fs::FileTimes::new());
        let times = accessed.map_or(none, |time| none.set_accessed(time));
        Ok(file.set_times(modified.map_or(times, |time| times.set_modified(time)))?)
    }

    /// Advice is only a hint, and none is taken.
    pub(super) fn fd_advise(&mut self, fd: u32, _offset: u64, _len: u64, advice: u32) -> Result {
        self.wasi.descriptors.get(fd)?.file(rights::FD_ADVISE)?;
        if advice <= LAST_ADVICE { Ok(()) } else { Err(Errno::INVAL.into()) }
    }

    /// Makes the file long enough. Not every system can also reserve the blocks.
    pub(super) fn fd_allocate(&mut self, fd: u32, offset: u64, len: u64) -> Result {
        let file = self.wasi.descriptors.get(fd)?.file(rights::FD_ALLOCATE)?;
        let end = offset.checked_add(len).ok_or(Errno::FBIG)?;
        if end > file.metadata()?.len() { Ok(file.set_len(end)?) } else { Ok(()) }
    }

    pub(super) fn fd_sync(&mut self, fd: u32) -> Result {
        Ok(self.handle(fd, rights::FD_SYNC)?.sync_all()?)
    }

    pub(super) fn fd_datasync(&mut self, fd: u32) -> Result {
        Ok(self.handle(fd, rights::FD_DATASYNC)?.sync_data()?)
    }

    /// A handle to the file or folder `fd`. A folder's own may be good only for resolving paths.
    fn handle(&self, fd: u32, needed: u64) -> Result<fs::File> {
        let descriptor = self.wasi.descriptors.get(fd)?;
        let handle = match &descriptor.object {
            Object::Stream(_) => return Err(Errno::INVAL.into()),
            Object::File(..) => descriptor.file(needed)?.try_clone(),
            Object::Folder(_) => descriptor.folder(needed)?.dir.open("."),
        };
        Ok(handle?.into_std())
    }
}
