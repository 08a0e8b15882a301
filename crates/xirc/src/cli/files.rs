//! Reading files within a limit, and writing them whole or not at all. The path `-` is a standard stream.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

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

/// Replaces the file at `path` with `bytes`. If that fails, what was there stays.
pub(super) fn write(path: &Path, bytes: &[u8], console: &Console<'_>) -> Result<(), Failure> {
    if is_stream(path) || path == Path::new("/dev/stdout") {
        return Ok(console.out().write_all(bytes)?);
    }
    replace(path, bytes)
        .map_err(|error| Failure::refused(format_args!("cannot write {}", path.display()), error))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // Renaming would destroy a device or a pipe.
        return fs::write(path, bytes);
    }
    // Through a symbolic link, it is the target that is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().prefix(".xirc").make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(&path)?;
    Ok(())
}
