//! The table of descriptors.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::Stream;
use crate::abi::{fdflags, rights};
use crate::errno::Errno;

/// Where something was when it was opened. Only saving uses this, and only as a hint.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// A position among the program's folders.
    pub(crate) folder: usize,
    pub(crate) path: PathBuf,
}

impl Place {
    pub(crate) fn join(&self, path: &Path) -> Self {
        let parts = self.path.components().chain(path.components()).filter(|it| *it != Component::CurDir);
        let path: PathBuf = parts.collect();
        Self { folder: self.folder, path: if path.as_os_str().is_empty() { ".".into() } else { path } }
    }
}

/// A name in a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: Vec<u8>,
    pub(crate) inode: u64,
    pub(crate) filetype: u8,
}

#[derive(Debug)]
pub(crate) struct OpenFolder {
    pub(crate) dir: Arc<Dir>,
    pub(crate) place: Place,
    /// Whether the host gave it.
    pub(crate) preopened: bool,
    /// Its entries when the program last began to read them. A cookie is a position here.
    pub(crate) listing: Vec<Entry>,
}

#[derive(Debug)]
pub(crate) enum Object {
    Stream(Stream),
    File(File, Place),
    Folder(OpenFolder),
}

impl Object {
    /// What the system knows of it. A standard stream is not the system's.
    pub(crate) fn metadata(&self) -> Option<io::Result<Metadata>> {
        match self {
            Self::Stream(_) => None,
            Self::File(file, _) => Some(file.metadata()),
            Self::Folder(folder) => Some(folder.dir.dir_metadata()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Descriptor {
    pub(crate) object: Object,
    pub(crate) rights: u64,
    /// The most rights of what is opened through it.
    pub(crate) inheriting: u64,
    pub(crate) flags: u32,
}

impl Descriptor {
    /// Fails unless it has all the rights `needed`. As in POSIX, the wrong access mode is `EBADF`.
    pub(crate) fn require(&self, needed: u64) -> Result<(), Errno> {
        match needed & !self.rights {
            0 => Ok(()),
            missing if missing & (rights::FD_READ | rights::FD_WRITE) != 0 => Err(Errno::BADF),
            _ => Err(Errno::NOTCAPABLE),
        }
    }

    /// The file, if it is one that has the rights `needed`.
    pub(crate) fn file(&self, needed: u64) -> Result<&File, Errno> {
        match &self.object {
            Object::File(file, _) => self.require(needed).map(|()| file),
            Object::Stream(_) => Err(Errno::SPIPE),
            Object::Folder(_) => Err(Errno::BADF),
        }
    }

    /// The folder, if it is one that has the rights `needed`.
    pub(crate) fn folder(&self, needed: u64) -> Result<&OpenFolder, Errno> {
        match &self.object {
            Object::Folder(folder) => self.require(needed).map(|()| folder),
            _ => Err(Errno::NOTDIR),
        }
    }
}

/// The options that open an existing file for a descriptor with these rights and flags.
pub(crate) fn open_options(granted: u64, flags: u32, follow: bool) -> OpenOptions {
    let (reads, writes) = (granted & rights::FD_READ != 0, granted & rights::WRITING != 0);
    let mut options = OpenOptions::new();
    options.read(reads || !writes).write(writes).follow(FollowSymlinks::follow(follow));
    options.dsync(flags & fdflags::DSYNC != 0).rsync(flags & fdflags::RSYNC != 0);
    options.sync(flags & fdflags::SYNC != 0).nonblock(flags & fdflags::NONBLOCK != 0);
    // `append` would also ask for writing, and refuse to truncate.
    options.custom_flags(if flags & fdflags::APPEND != 0 { OFlags::APPEND.bits() as i32 } else { 0 });
    options
}

/// Gives `file` those of `flags` that can change once it is open.
pub(crate) fn set_flags(file: &File, flags: u32) -> rustix::io::Result<()> {
    let mut system = rustix::fs::fcntl_getfl(file)?;
    system.set(OFlags::APPEND, flags & fdflags::APPEND != 0);
    system.set(OFlags::NONBLOCK, flags & fdflags::NONBLOCK != 0);
    rustix::fs::fcntl_setfl(file, system)
}

/// The descriptors, by number.
#[derive(Debug)]
pub(crate) struct Descriptors(pub(crate) Vec<Option<Descriptor>>);

impl Descriptors {
    pub(crate) fn get(&self, fd: u32) -> Result<&Descriptor, Errno> {
        self.0.get(fd as usize).and_then(Option::as_ref).ok_or(Errno::BADF)
    }

    pub(crate) fn get_mut(&mut self, fd: u32) -> Result<&mut Descriptor, Errno> {
        self.0.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::BADF)
    }

    pub(crate) fn remove(&mut self, fd: u32) -> Result<Descriptor, Errno> {
        self.0.get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BADF)
    }

    /// Gives `descriptor` the lowest free number.
    pub(crate) fn add(&mut self, descriptor: Descriptor) -> u32 {
        let free = self.0.iter().position(Option::is_none).unwrap_or_else(|| {
            self.0.push(None);
            self.0.len() - 1
        });
        self.0[free] = Some(descriptor);
        free as u32
    }
}

impl Default for Descriptors {
    fn default() -> Self {
        let stream = |stream| {
            let transfer = if stream == Stream::Input { rights::FD_READ } else { rights::FD_WRITE };
            let rights = rights::STREAM | transfer;
            Some(Descriptor { object: Object::Stream(stream), rights, inheriting: 0, flags: 0 })
        };
        Self([Stream::Input, Stream::Output, Stream::Error].map(stream).into())
    }
}
