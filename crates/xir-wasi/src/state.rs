//! What one program has of its host.

use std::io;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;

use crate::abi::rights;
use crate::clocks::Clocks;
use crate::descriptors::{Descriptor, Descriptors, Object, OpenFolder, Place};

/// A folder of the host, open, with the name that a program knows it by. Clones share one handle.
#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) name: String,
    pub(crate) dir: Arc<Dir>,
}

impl Folder {
    /// Opens the folder at `host`, which a program will see as `name`.
    pub fn open(host: impl AsRef<Path>, name: impl Into<String>) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(host, cap_std::ambient_authority())?;
        Ok(Self { name: name.into(), dir: dir.into() })
    }
}

/// One program's arguments, environment, descriptors and clocks.
#[derive(Debug, Default)]
pub struct Wasi {
    pub(crate) args: Vec<Vec<u8>>,
    /// Each as `NAME=VALUE`.
    pub(crate) env: Vec<Vec<u8>>,
    pub(crate) folders: Vec<Folder>,
    pub(crate) descriptors: Descriptors,
    pub(crate) clocks: Clocks,
    /// The monotonic time at which a `poll_oneoff` that is blocked was first made. Its timeouts count from then.
    pub(crate) polling_since: Option<u64>,
}

impl Wasi {
    /// A program with the three standard streams, and no arguments, variables or folders.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an argument. The first is the program's own name.
    pub fn arg(&mut self, arg: impl Into<Vec<u8>>) -> &mut Self {
        self.args.push(arg.into());
        self
    }

    /// Sets an environment variable, in place of an earlier one of that name.
    pub fn env(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        let start = [name.as_ref(), b"="].concat();
        self.env.retain(|earlier| !earlier.starts_with(&start));
        self.env.push([&start, value.as_ref()].concat());
        self
    }

    /// Lets the program read and change all that is in `folder`. A program looks for its folders as it starts.
    pub fn folder(&mut self, folder: Folder) -> &mut Self {
        let place = Place { folder: self.folders.len(), path: ".".into() };
        let open = OpenFolder { dir: folder.dir.clone(), place, preopened: true, listing: Vec::new() };
        self.folders.push(folder);
        self.descriptors.add(Descriptor {
            object: Object::Folder(open),
            rights: rights::FOLDER,
            inheriting: rights::ALL,
            flags: 0,
        });
        self
    }
}
