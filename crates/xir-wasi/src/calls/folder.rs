//! The folders that the host gave, and the entries of a folder.

use std::io;
use std::os::unix::ffi::OsStringExt;

use cap_std::fs::{Dir, MetadataExt};

use super::{Context, Result};
use crate::abi::{filetype, filetype_of, rights};
use crate::descriptors::{Entry, Object};
use crate::errno::Errno;

impl Context<'_> {
    pub(super) fn fd_prestat_get(&mut self, fd: u32, result: u32) -> Result {
        let len = self.preopened_name(fd)?.len() as u64;
        self.memory.span(result, 8)?.put_words([len << 32]);
        Ok(())
    }

    pub(super) fn fd_prestat_dir_name(&mut self, fd: u32, buffer: u32, len: u32) -> Result {
        let (name, buffer) = (self.preopened_name(fd)?, self.memory.span(buffer, len)?);
        if buffer.len() < name.len() {
            return Err(Errno::NAMETOOLONG.into());
        }
        buffer.put(name.as_bytes());
        Ok(())
    }

    /// A program asks for 3, 4, … until the answer is `EBADF`.
    fn preopened_name(&self, fd: u32) -> Result<&str, Errno> {
        match &self.wasi.descriptors.get(fd)?.object {
            Object::Folder(folder) if folder.preopened => Ok(&self.wasi.folders[folder.place.folder].name),
            _ => Err(Errno::BADF),
        }
    }

    /// The entries are listed once, at cookie 0. So a program that removes them as it reads misses none.
    pub(super) fn fd_readdir(&mut self, fd: u32, buffer: u32, len: u32, cookie: u64, result: u32) -> Result {
        let descriptor = self.wasi.descriptors.get_mut(fd)?;
        let allowed = descriptor.require(rights::FD_READDIR);
        let Object::Folder(folder) = &mut descriptor.object else { return Err(Errno::NOTDIR.into()) };
        allowed?;
        let (buffer, result) = (self.memory.span(buffer, len)?, self.memory.span(result, 4)?);
        if cookie == 0 || folder.listing.is_empty() {
            folder.listing = list(&folder.dir)?;
        }
        // The last entry is cut off where the buffer ends, which tells the program that there are more.
        let mut used = 0;
        for (at, entry) in folder.listing.iter().enumerate().skip(cookie.try_into().unwrap_or(usize::MAX)) {
            if used == buffer.len() {
                break;
            }
            let head =
                [at as u64 + 1, entry.inode, entry.name.len() as u64 | u64::from(entry.filetype) << 32];
            used += buffer.after(used).put(head.map(u64::to_le_bytes).as_flattened());
            used += buffer.after(used).put(&entry.name);
        }
        result.put_number(used as u64);
        Ok(())
    }
}

/// `..` has the inode of `.`, since the parent is out of reach.
fn list(dir: &Dir) -> io::Result<Vec<Entry>> {
    let inode = dir.dir_metadata()?.ino();
    let dot = |name: &str| Entry { name: name.into(), inode, filetype: filetype::DIRECTORY };
    let mut listing = vec![dot("."), dot("..")];
    for entry in dir.entries()? {
        let entry = entry?;
        // A folder's own record may lack the type. An entry that has just been removed is left out.
        match entry.metadata() {
            Ok(it) => listing.push(Entry {
                name: entry.file_name().into_vec(),
                inode: it.ino(),
                filetype: filetype_of(it.file_type()),
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(listing)
}
