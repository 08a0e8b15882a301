//! The specification's error numbers, and the system's errors as those.

use std::io;

/// An error for the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) u16);

/// Defines each number, and maps the system's error of the same name to it.
macro_rules! errnos {
    ($($name:ident = $number:literal,)*) => {
        impl Errno {
            $(pub(crate) const $name: Self = Self($number);)*
        }

        impl From<rustix::io::Errno> for Errno {
            fn from(error: rustix::io::Errno) -> Self {
                match error {
                    $(rustix::io::Errno::$name => Self::$name,)*
                    _ => Self::IO,
                }
            }
        }
    };
}

errnos! {
    TOOBIG = 1, ACCESS = 2, AGAIN = 6, BADF = 8, BUSY = 10, CONNRESET = 15, DEADLK = 16, DQUOT = 19,
    EXIST = 20, FAULT = 21, FBIG = 22, ILSEQ = 25, INTR = 27, INVAL = 28, IO = 29, ISDIR = 31, LOOP = 32,
    MFILE = 33, MLINK = 34, NAMETOOLONG = 37, NFILE = 41, NODEV = 43, NOENT = 44, NOLCK = 46, NOMEM = 48,
    NOSPC = 51, NOSYS = 52, NOTDIR = 54, NOTEMPTY = 55, NOTSOCK = 57, NOTSUP = 58, NOTTY = 59, NXIO = 60,
    OVERFLOW = 61, PERM = 63, PIPE = 64, RANGE = 68, ROFS = 69, SPIPE = 70, STALE = 72, TIMEDOUT = 73,
    TXTBSY = 74, XDEV = 75,
}

impl Errno {
    /// The descriptor lacks a right.
    pub(crate) const NOTCAPABLE: Self = Self(76);
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        match (rustix::io::Errno::from_io_error(&error), error.kind()) {
            (Some(error), _) => error.into(),
            // This is how `cap-std` reports a path that leaves its folder.
            (None, io::ErrorKind::PermissionDenied) => Self::PERM,
            (None, io::ErrorKind::InvalidInput) => Self::INVAL,
            (None, io::ErrorKind::BrokenPipe) => Self::PIPE,
            (None, _) => Self::IO,
        }
    }
}
