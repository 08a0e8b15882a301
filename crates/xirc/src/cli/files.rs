//! Reading files within a limit, and writing them whole or not at all. The path `-` is a standard stream.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::{Console, Failure};

/// The most bytes in a file that is no module: a buffer, a saved instance or evidence.
pub(super) const DATA_BYTES: u64 = 4 << 30;

fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// `path` in messages about input.
pub(super) fn name(path: &Path) -> String {
    if is_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

/// All of a file of at most `limit` bytes. A longer one is refused unread, if its size is known.
pub(super) fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Failure> {
    let within = |size: u64| match size <= limit {
        true => Ok(size),
        false => Err(io::Error::other(format!("it is over the file size limit of {limit} bytes"))),
    };
    let read = || {
        let mut bytes = Vec::new();
        if is_stream(path) {
            io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
        } else {
            let file = File::open(path)?;
            bytes.try_reserve_exact(within(file.metadata()?.len())? as usize)?;
            file.take(limit + 1).read_to_end(&mut bytes)?;
        }
        within(bytes.len() as u64).map(|_| bytes)
    };
    read().map_err(|error| Failure::refused(name(path), error))
}

/// Replaces the file at `path` with `bytes`, durably. If that fails, what was there stays. A device, a pipe or an
/// open descriptor is written straight to, after what it already has.
pub(super) fn write(path: &Path, bytes: &[u8], console: &Console<'_>) -> Result<(), Failure> {
    if is_stream(path) || path == Path::new("/dev/stdout") {
        return Ok(console.out().write_all(bytes)?);
    }
    let write = || match regular(path) {
        Some(target) => {
            let mut file = AtomicWriteFile::open(target)?;
            file.write_all(bytes)?;
            file.commit()
        }
        None if path == Path::new("/dev/stderr") => console.write_to_err(bytes),
        None => File::options().append(true).open(path)?.write_all(bytes),
    };
    write().map_err(|error| Failure::refused(format_args!("cannot write {}", path.display()), error))
}

/// The regular file, existing or not, that `path` names through any symbolic links. An open descriptor, such as
/// `/dev/fd/3`, is none, even if a file is behind it.
pub(super) fn regular(path: &Path) -> Option<PathBuf> {
    /// As in Linux. Opening a longer chain reports the loop.
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path).ok().filter(|_| !is_stream(path))?;
    for _ in 0..=MOST_LINKS {
        let folder = fs::canonicalize(path.parent()?).ok()?;
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return None;
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return fs::metadata(&path).ok().is_none_or(|it| it.is_file()).then_some(path),
        }
    }
    None
}

/// Where the C header for `output` goes: `NAME.h` beside a regular file, and nowhere beside anything else. A file
/// that is already there must be a generated header, so that none that somebody wrote is lost.
pub(super) fn header_beside(output: &Path) -> Result<Option<PathBuf>, Failure> {
    const MARK: &[u8] = b"/* Generated from the XIR ";
    if regular(output).is_none() {
        return Ok(None);
    }
    let header = output.with_extension("h");
    let mut start = Vec::new();
    let read = regular(&header).map(|path| File::open(path)?.take(MARK.len() as u64).read_to_end(&mut start));
    match read {
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
            Err(Failure::refused(header.display(), error))
        }
        _ if start.is_empty() || start == MARK => Ok(Some(header)),
        _ => Err(Failure::refused(
            header.display(),
            "it is not a generated header, so it is not replaced; remove it, or name another with --header",
        )),
    }
}
