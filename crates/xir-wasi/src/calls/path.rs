//! The calls that take a path. `cap-std` resolves each beneath its folder, and never looks outside.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use cap_fs_ext::{DirExt, SystemTimeSpec};
use cap_std::fs::Dir;

use super::descriptor::times;
use super::{Context, Result};
use crate::abi::{self, SYMLINK_FOLLOW, fdflags, oflags, rights};
use crate::descriptors::{Descriptor, Object, OpenFolder, open_options};
use crate::errno::Errno;

#[expect(clippy::too_many_arguments, reason = "they are the specification's")]
impl Context<'_> {
    /// The folder `fd`, which has the rights `needed`, and a path in it.
    fn resolve(&self, fd: u32, needed: u64, path: u32, len: u32) -> Result<(&Dir, PathBuf), Errno> {
        Ok((&self.wasi.descriptors.get(fd)?.folder(needed)?.dir, self.memory.path(path, len)?))
    }

    /// Runtimes differ in the rights that they ask for, so `base` decides only the access mode. The descriptor
    /// gets every other right that applies to it and that its folder passes on.
    pub(super) fn path_open(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        how: u32,
        base: u64,
        _inheriting: u64,
        flags: u32,
        result: u32,
    ) -> Result {
        let [create, directory, exclusive, truncate] =
            [oflags::CREAT, oflags::DIRECTORY, oflags::EXCL, oflags::TRUNC].map(|flag| how & flag != 0);
        let when = |holds: bool, rights: u64| if holds { rights } else { 0 };
        let parent = self.wasi.descriptors.get(fd)?;
        let changes = when(create, rights::PATH_CREATE_FILE) | when(truncate, rights::PATH_FILESTAT_SET_SIZE);
        let folder = parent.folder(rights::PATH_OPEN | changes)?;
        let (path, result) = (self.memory.path(path, len)?, self.memory.span(result, 4)?);
        if how & !oflags::ALL != 0 || flags & !fdflags::ALL != 0 || directory && (create || truncate) {
            return Err(Errno::INVAL.into());
        }
        if base & (rights::FD_READ | rights::FD_WRITE) & !parent.inheriting != 0 {
            return Err(Errno::NOTCAPABLE.into());
        }

        let access = base & rights::FD_READ | when(base & rights::FD_WRITE != 0, rights::WRITING);
        let mut options = open_options(access, flags, lookup & SYMLINK_FOLLOW != 0);
        if create || truncate {
            options.write(true).create(create).create_new(create && exclusive).truncate(truncate);
        }
        let (file, place) = (folder.dir.open_with(&path, &options)?, folder.place.join(&path));
        let (object, applicable, inheriting) = if file.metadata()?.is_dir() {
            let dir = Dir::from_std_file(file.into_std()).into();
            let folder = OpenFolder { dir, place, preopened: false, listing: Vec::new() };
            (Object::Folder(folder), rights::FOLDER, parent.inheriting)
        } else if directory {
            return Err(Errno::NOTDIR.into());
        } else {
            (Object::File(file, place), rights::FILE & !(rights::FD_READ | rights::WRITING) | access, 0)
        };
        let descriptor = Descriptor { object, rights: applicable & parent.inheriting, inheriting, flags };
        result.put_number(self.wasi.descriptors.add(descriptor).into());
        Ok(())
    }

    pub(super) fn path_create_directory(&mut self, fd: u32, path: u32, len: u32) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_CREATE_DIRECTORY, path, len)?;
        Ok(dir.create_dir(path)?)
    }

    pub(super) fn path_remove_directory(&mut self, fd: u32, path: u32, len: u32) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_REMOVE_DIRECTORY, path, len)?;
        Ok(dir.remove_dir(path)?)
    }

    pub(super) fn path_unlink_file(&mut self, fd: u32, path: u32, len: u32) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_UNLINK_FILE, path, len)?;
        Ok(dir.remove_file(path)?)
    }

    pub(super) fn path_filestat_get(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        result: u32,
    ) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_FILESTAT_GET, path, len)?;
        // As in POSIX, a slash at the end asks for the folder that a link names.
        let follow = lookup & SYMLINK_FOLLOW != 0 || path.as_os_str().as_bytes().ends_with(b"/");
        let metadata = if follow { dir.metadata(path) } else { dir.symlink_metadata(path) };
        self.memory.span(result, 64)?.put_words(abi::filestat(&metadata?));
        Ok(())
    }

    pub(super) fn path_filestat_set_times(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        accessed: u64,
        modified: u64,
        which: u32,
    ) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_FILESTAT_SET_TIMES, path, len)?;
        let [accessed, modified] = times(accessed, modified, which)?
            .map(|time| time.map(|time| SystemTimeSpec::Absolute(cap_std::time::SystemTime::from_std(time))));
        Ok(match lookup & SYMLINK_FOLLOW {
            0 => dir.set_symlink_times(path, accessed, modified),
            _ => dir.set_times(path, accessed, modified),
        }?)
    }

    pub(super) fn path_link(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        new_fd: u32,
        new_path: u32,
        new_len: u32,
    ) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_LINK_SOURCE, path, len)?;
        let (new_dir, new_path) = self.resolve(new_fd, rights::PATH_LINK_TARGET, new_path, new_len)?;
        let path = if lookup & SYMLINK_FOLLOW != 0 { dir.canonicalize(path)? } else { path };
        Ok(dir.hard_link(path, new_dir, new_path)?)
    }

    pub(super) fn path_rename(
        &mut self,
        fd: u32,
        path: u32,
        len: u32,
        new_fd: u32,
        new_path: u32,
        new_len: u32,
    ) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_RENAME_SOURCE, path, len)?;
        let (new_dir, new_path) = self.resolve(new_fd, rights::PATH_RENAME_TARGET, new_path, new_len)?;
        Ok(dir.rename(path, new_dir, new_path)?)
    }

    pub(super) fn path_symlink(
        &mut self,
        target: u32,
        target_len: u32,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_SYMLINK, path, len)?;
        Ok(dir.symlink(self.memory.path(target, target_len)?, path)?)
    }

    /// As in POSIX, a target that does not fit is cut off.
    pub(super) fn path_readlink(
        &mut self,
        fd: u32,
        path: u32,
        len: u32,
        buffer: u32,
        room: u32,
        result: u32,
    ) -> Result {
        let (dir, path) = self.resolve(fd, rights::PATH_READLINK, path, len)?;
        let (buffer, result) = (self.memory.span(buffer, room)?, self.memory.span(result, 4)?);
        result.put_number(buffer.put(dir.read_link(path)?.as_os_str().as_bytes()) as u64);
        Ok(())
    }
}
