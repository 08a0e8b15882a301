//! The specification's constants and records.

use cap_std::fs::{FileType, FileTypeExt, Metadata, MetadataExt};

/// What a descriptor allows.
pub(crate) mod rights {
    pub(crate) const FD_DATASYNC: u64 = 1 << 0;
    pub(crate) const FD_READ: u64 = 1 << 1;
    pub(crate) const FD_SEEK: u64 = 1 << 2;
    pub(crate) const FD_FDSTAT_SET_FLAGS: u64 = 1 << 3;
    pub(crate) const FD_SYNC: u64 = 1 << 4;
    pub(crate) const FD_TELL: u64 = 1 << 5;
    pub(crate) const FD_WRITE: u64 = 1 << 6;
    pub(crate) const FD_ADVISE: u64 = 1 << 7;
    pub(crate) const FD_ALLOCATE: u64 = 1 << 8;
    pub(crate) const PATH_CREATE_DIRECTORY: u64 = 1 << 9;
    pub(crate) const PATH_CREATE_FILE: u64 = 1 << 10;
    pub(crate) const PATH_LINK_SOURCE: u64 = 1 << 11;
    pub(crate) const PATH_LINK_TARGET: u64 = 1 << 12;
    pub(crate) const PATH_OPEN: u64 = 1 << 13;
    pub(crate) const FD_READDIR: u64 = 1 << 14;
    pub(crate) const PATH_READLINK: u64 = 1 << 15;
    pub(crate) const PATH_RENAME_SOURCE: u64 = 1 << 16;
    pub(crate) const PATH_RENAME_TARGET: u64 = 1 << 17;
    pub(crate) const PATH_FILESTAT_GET: u64 = 1 << 18;
    pub(crate) const PATH_FILESTAT_SET_SIZE: u64 = 1 << 19;
    pub(crate) const PATH_FILESTAT_SET_TIMES: u64 = 1 << 20;
    pub(crate) const FD_FILESTAT_GET: u64 = 1 << 21;
    pub(crate) const FD_FILESTAT_SET_SIZE: u64 = 1 << 22;
    pub(crate) const FD_FILESTAT_SET_TIMES: u64 = 1 << 23;
    pub(crate) const PATH_SYMLINK: u64 = 1 << 24;
    pub(crate) const PATH_REMOVE_DIRECTORY: u64 = 1 << 25;
    pub(crate) const PATH_UNLINK_FILE: u64 = 1 << 26;
    pub(crate) const POLL_FD_READWRITE: u64 = 1 << 27;

    /// All but those of sockets.
    pub(crate) const ALL: u64 = (1 << 28) - 1;
    /// Those that change a file's bytes.
    pub(crate) const WRITING: u64 = FD_WRITE | FD_ALLOCATE | FD_FILESTAT_SET_SIZE;
    /// Those of a standard stream, besides reading or writing.
    pub(crate) const STREAM: u64 = FD_FDSTAT_SET_FLAGS | FD_FILESTAT_GET | POLL_FD_READWRITE;
    const FILE_ONLY: u64 = FD_READ | WRITING | FD_SEEK | FD_TELL | FD_ADVISE | POLL_FD_READWRITE;
    pub(crate) const FILE: u64 = FILE_ONLY | STREAM | FD_DATASYNC | FD_SYNC | FD_FILESTAT_SET_TIMES;
    pub(crate) const FOLDER: u64 = ALL & !FILE_ONLY;
}

/// A descriptor's flags.
pub(crate) mod fdflags {
    pub(crate) const APPEND: u32 = 1 << 0;
    pub(crate) const DSYNC: u32 = 1 << 1;
    pub(crate) const NONBLOCK: u32 = 1 << 2;
    pub(crate) const RSYNC: u32 = 1 << 3;
    pub(crate) const SYNC: u32 = 1 << 4;
    pub(crate) const ALL: u32 = (1 << 5) - 1;
}

/// How `path_open` opens.
pub(crate) mod oflags {
    pub(crate) const CREAT: u32 = 1 << 0;
    pub(crate) const DIRECTORY: u32 = 1 << 1;
    pub(crate) const EXCL: u32 = 1 << 2;
    pub(crate) const TRUNC: u32 = 1 << 3;
    pub(crate) const ALL: u32 = (1 << 4) - 1;
}

/// The kinds of file.
pub(crate) mod filetype {
    pub(crate) const UNKNOWN: u8 = 0;
    pub(crate) const BLOCK_DEVICE: u8 = 1;
    pub(crate) const CHARACTER_DEVICE: u8 = 2;
    pub(crate) const DIRECTORY: u8 = 3;
    pub(crate) const REGULAR_FILE: u8 = 4;
    pub(crate) const SOCKET_STREAM: u8 = 6;
    pub(crate) const SYMBOLIC_LINK: u8 = 7;
}

/// The lookup flag that follows a symbolic link at the end of a path.
pub(crate) const SYMLINK_FOLLOW: u32 = 1;

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub(crate) fn filetype_of(ty: FileType) -> u8 {
    let kinds = [
        (ty.is_file(), filetype::REGULAR_FILE),
        (ty.is_dir(), filetype::DIRECTORY),
        (ty.is_symlink(), filetype::SYMBOLIC_LINK),
        (ty.is_char_device(), filetype::CHARACTER_DEVICE),
        (ty.is_block_device(), filetype::BLOCK_DEVICE),
        (ty.is_socket(), filetype::SOCKET_STREAM),
    ];
    kinds.into_iter().find(|kind| kind.0).map_or(filetype::UNKNOWN, |kind| kind.1)
}

/// A `filestat` record, as its eight words.
pub(crate) fn filestat(it: &Metadata) -> [u64; 8] {
    [
        it.dev(),
        it.ino(),
        filetype_of(it.file_type()).into(),
        it.nlink(),
        it.len(),
        timestamp(it.atime(), it.atime_nsec()),
        timestamp(it.mtime(), it.mtime_nsec()),
        timestamp(it.ctime(), it.ctime_nsec()),
    ]
}

/// A time in nanoseconds, or the nearest that 64 bits hold.
pub(crate) fn timestamp(seconds: i64, nanos: i64) -> u64 {
    let exact = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(nanos);
    exact.clamp(0, u64::MAX.into()) as u64
}
