//! A program that is only a memory.

use std::path::PathBuf;

use xir_core::host::Memory;
use xir_wasi::{Call, Folder, Pipes, Stop, Wasi};

pub(crate) mod errno {
    pub(crate) const AGAIN: u16 = 6;
    pub(crate) const BADF: u16 = 8;
    pub(crate) const EXIST: u16 = 20;
    pub(crate) const FAULT: u16 = 21;
    pub(crate) const INVAL: u16 = 28;
    pub(crate) const ISDIR: u16 = 31;
    pub(crate) const LOOP: u16 = 32;
    pub(crate) const NOENT: u16 = 44;
    pub(crate) const NOTDIR: u16 = 54;
    pub(crate) const NOTEMPTY: u16 = 55;
    pub(crate) const NOTSOCK: u16 = 57;
    pub(crate) const PERM: u16 = 63;
    pub(crate) const SPIPE: u16 = 70;
    pub(crate) const NOTCAPABLE: u16 = 76;
}

/// The descriptor of the folder `/data`.
pub(crate) const DATA: u64 = 3;

pub(crate) const FOLLOW: u64 = 1;
pub(crate) const CREAT: u64 = 1;
pub(crate) const DIRECTORY: u64 = 2;
pub(crate) const EXCL: u64 = 4;
pub(crate) const TRUNC: u64 = 8;
pub(crate) const READ: u64 = 1 << 1;
pub(crate) const WRITE: u64 = 1 << 6;
pub(crate) const APPEND: u64 = 1;

/// Where results go, where `iovec`s and bytes do, and where the memory ends.
pub(crate) const OUT: u64 = 0;
pub(crate) const VECTOR: u64 = 128;
pub(crate) const BYTES: u64 = 1024;
pub(crate) const END: u64 = 1 << 20;

pub(crate) type Outcome<T = ()> = Result<T, u16>;

pub(crate) struct Guest {
    pub(crate) wasi: Wasi,
    pub(crate) pipes: Pipes,
    pub(crate) memory: Vec<u8>,
    /// It holds `data`, which the program is given, and what must stay out of its reach.
    pub(crate) root: tempfile::TempDir,
    paths: u64,
}

impl Guest {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("data")).unwrap();
        let mut wasi = Wasi::new();
        wasi.folder(Folder::open(root.path().join("data"), "/data").unwrap());
        Self { wasi, pipes: Pipes::default(), memory: vec![0; END as usize], root, paths: 0 }
    }

    /// The host's path for `path` in `/data`.
    pub(crate) fn host(&self, path: &str) -> PathBuf {
        self.root.path().join("data").join(path)
    }

    pub(crate) fn try_call(&mut self, name: &str, args: &[u64]) -> Result<u16, Stop> {
        let call = Call::named(name).unwrap();
        assert_eq!(call.params().len(), args.len(), "{name}");
        self.wasi.call(call, args, Memory::new(&mut self.memory), &mut self.pipes)
    }

    pub(crate) fn call(&mut self, name: &str, args: &[u64]) -> Outcome {
        match self.try_call(name, args).unwrap() {
            0 => Ok(()),
            errno => Err(errno),
        }
    }

    /// Makes a call whose last argument is the place of a number, and gives that.
    pub(crate) fn number(&mut self, name: &str, args: &[u64]) -> Outcome<u64> {
        self.put_words(OUT, &[0]);
        self.call(name, &[args, &[OUT]].concat()).map(|()| self.word(OUT))
    }

    /// Makes a call with `path` between the other arguments.
    pub(crate) fn at(&mut self, name: &str, before: &[u64], path: &str, after: &[u64]) -> Outcome {
        let path = self.path(path);
        self.call(name, &[before, &path, after].concat())
    }

    /// The pointer and the length of `path`, which stay good until the next but one.
    pub(crate) fn path(&mut self, path: &str) -> [u64; 2] {
        self.paths += 1;
        let at = 256 + self.paths % 2 * 256;
        self.put(at, path.as_bytes());
        [at, path.len() as u64]
    }

    pub(crate) fn put(&mut self, at: u64, bytes: &[u8]) {
        self.memory[at as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub(crate) fn put_words(&mut self, at: u64, words: &[u64]) {
        self.put(at, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    }

    pub(crate) fn word(&self, at: u64) -> u64 {
        u64::from_le_bytes(*self.memory[at as usize..].first_chunk().unwrap())
    }

    pub(crate) fn text(&self, at: u64, len: u64) -> String {
        String::from_utf8(self.memory[at as usize..][..len as usize].into()).unwrap()
    }

    pub(crate) fn open(&mut self, path: &str, how: u64, rights: u64) -> Outcome<u64> {
        self.open_in(DATA, path, how, rights, 0)
    }

    pub(crate) fn open_in(&mut self, fd: u64, path: &str, how: u64, rights: u64, flags: u64) -> Outcome<u64> {
        let [path, len] = self.path(path);
        self.number("path_open", &[fd, FOLLOW, path, len, how, rights, 0, flags])
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) -> Outcome {
        let [to, len] = self.path(to);
        self.at("path_rename", &[DATA], from, &[DATA, to, len])
    }

    pub(crate) fn link(&mut self, lookup: u64, from: &str, to: &str) -> Outcome {
        let [to, len] = self.path(to);
        self.at("path_link", &[DATA, lookup], from, &[DATA, to, len])
    }

    pub(crate) fn symlink(&mut self, target: &str, path: &str) -> Outcome {
        let [target, len] = self.path(target);
        self.at("path_symlink", &[target, len, DATA], path, &[])
    }

    /// Sets up one `iovec` of `len` bytes.
    pub(crate) fn vector(&mut self, len: u64) {
        self.put_words(VECTOR, &[BYTES | len << 32]);
    }

    pub(crate) fn write(&mut self, fd: u64, text: &str) -> Outcome<u64> {
        self.put(BYTES, text.as_bytes());
        self.vector(text.len() as u64);
        self.number("fd_write", &[fd, VECTOR, 1])
    }

    pub(crate) fn read(&mut self, fd: u64, len: u64) -> Outcome<String> {
        self.vector(len);
        self.number("fd_read", &[fd, VECTOR, 1]).map(|count| self.text(BYTES, count))
    }

    /// The name of the entry at `cookie`, and the next cookie.
    pub(crate) fn entry(&mut self, fd: u64, cookie: u64) -> Option<(String, u64)> {
        let used = self.number("fd_readdir", &[fd, BYTES, 40, cookie]).unwrap();
        (used > 0).then(|| (self.text(BYTES + 24, self.word(BYTES + 16) as u32 as u64), self.word(BYTES)))
    }
}
