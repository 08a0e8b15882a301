//! A program's WASI state as bytes.
//!
//! They name each open file by a folder's guest name and a path in it, and never by a path of the host. So they
//! grant nothing: restoring opens each path beneath a folder that is given again, as the program itself could.

mod restore;
mod save;

use std::io;

use serde::{Deserialize, Serialize};
use xir_core::{Envelope, EnvelopeError};

use crate::Stream;
use crate::clocks::Times;
use crate::descriptors::Entry;

const FORMAT: Envelope = Envelope::new(*b"\x89XIRWASI", 1);

/// Why a program's WASI state cannot be saved or restored. A path in it is the program's.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The bytes are no saved state, or not intact.
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    /// The checksum holds, but the content is not what saving writes.
    #[error("it is damaged: its WASI state is malformed")]
    Malformed,
    /// The program has a folder of this name, which was not given again.
    #[error("it had the folder `{}`, which was not given", .0.escape_debug())]
    NoFolder(String),
    /// This open file or folder has been moved out of all the program's folders.
    #[error("its open file `{}` is no longer in any of its folders", .0.escape_debug())]
    MovedOut(String),
    /// An open file or folder cannot be examined, or opened again.
    #[error("its open file `{}`: {cause}", .path.escape_debug())]
    #[non_exhaustive]
    File {
        /// Which.
        path: String,
        /// Why.
        cause: io::Error,
    },
}

/// The payload. A change to these types is a new version.
#[derive(Serialize, Deserialize)]
struct Content {
    args: Vec<Vec<u8>>,
    env: Vec<Vec<u8>>,
    /// The guest names.
    folders: Vec<String>,
    descriptors: Vec<Option<Record>>,
    /// The contents of the open files that have no name any more.
    unlinked: Vec<Unlinked>,
    times: Times,
    polling_since: Option<u64>,
}

/// A descriptor.
#[derive(Serialize, Deserialize)]
struct Record {
    kind: Kind,
    rights: u64,
    inheriting: u64,
    flags: u32,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Stream(Stream),
    /// A pipe or a device may have no position.
    File {
        name: Name,
        position: Option<u64>,
    },
    /// With a position in [`Content::unlinked`].
    UnlinkedFile {
        name: Name,
        contents: usize,
        position: u64,
    },
    Folder {
        name: Name,
        preopened: bool,
        removed: bool,
        listing: Vec<Entry>,
    },
}

/// Where something is; if it has been removed, where it was opened.
#[derive(Serialize, Deserialize)]
struct Name {
    /// A position in [`Content::folders`].
    folder: usize,
    path: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Unlinked {
    len: u64,
    /// Empty if no descriptor can read them.
    bytes: Vec<u8>,
}

/// The program's path for `path` in the folder `name`.
fn guest_path(name: &str, path: &std::path::Path) -> String {
    std::path::Path::new(name).join(path).display().to_string()
}
