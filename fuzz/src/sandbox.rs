//! A folder for a WASI program, beside a file that it must never reach.

use std::fs;
use std::os::unix::fs::symlink;

use xir_core::host::Memory;
use xir_wasi::{Call, Folder, Pipes, Wasi};

const SECRET: &[u8] = b"this lies outside the folder";

/// The program's memory starts with an `iovec` and with paths, which short spans of it combine.
const MEMORY: &[u8] = b"\x40\0\0\0\x40\0\0\0log/../secret/sub/link/./a/b/../../out/secret";

/// Panics when it is dropped, if anything outside the folder has changed.
pub struct Sandbox {
    root: tempfile::TempDir,
    /// Whether a call may have made a file too long to read into memory.
    resized: std::cell::Cell<bool>,
}

impl Sandbox {
    /// The folder has a file, a folder, and links to the outside.
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        fs::create_dir_all(path("data/sub")).unwrap();
        fs::write(path("data/log"), "inside").unwrap();
        fs::write(path("secret"), SECRET).unwrap();
        symlink("../../secret", path("data/sub/link")).unwrap();
        symlink("..", path("data/out")).unwrap();
        Self { root, resized: false.into() }
    }

    /// The folder, as `/d`.
    pub fn folder(&self) -> Folder {
        Folder::open(self.root.path().join("data"), "/d").unwrap()
    }

    /// Whether all its files are short.
    pub fn holds_little(&self) -> bool {
        !self.resized.get()
    }

    /// Reads `script` as calls: a byte for each, and one for each argument. The bytes from 250 are extreme values.
    pub fn make_calls(&self, wasi: &mut Wasi, script: &[u8]) {
        const EXTREMES: [u64; 6] = [4092, 4096, 1 << 31, u32::MAX as u64, i64::MAX as u64, u64::MAX];
        let (mut memory, mut pipes, mut script) = (vec![0; 4096], Pipes::default(), script.iter().copied());
        pipes.input.extend(b"input");
        while let Some(number) = script.next() {
            let call = Call::all().nth(usize::from(number) % Call::all().len()).unwrap();
            let value = |byte: u8| byte.checked_sub(250).map_or(byte.into(), |at| EXTREMES[usize::from(at)]);
            let args: Vec<_> = script.by_ref().take(call.params().len()).map(value).collect();
            let resizes =
                ["fd_allocate", "fd_filestat_set_size", "fd_pwrite", "fd_seek"].contains(&call.name());
            self.resized.set(self.resized.get() || resizes && args.iter().any(|&arg| arg > 4096));
            memory[..MEMORY.len()].copy_from_slice(MEMORY);
            let _ = wasi.call(call, &args, Memory::new(&mut memory), &mut pipes);
            assert!(!memory.windows(8).any(|window| window == &SECRET[..8]), "{call:?} read the secret");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        assert_eq!(fs::read(self.root.path().join("secret")).unwrap(), SECRET);
        assert_eq!(fs::read_dir(self.root.path()).unwrap().count(), 2);
    }
}
