//! Running the command and the engines.

use std::path::{Path, PathBuf};
use std::process::Command;

use xirc::xir::{Module, Verified};
use xirc::{Continuations, Options, Pipeline, Storage};

/// The engines that run the split module.
pub(crate) const FRAMED: &[&str] = &["split", "native"];
pub(crate) const ENGINES: &[&str] = &["source", "split", "native"];
pub(crate) const LAYOUTS: [&str; 2] = ["aos", "soa"];
pub(crate) const SCHEDULERS: [&str; 4] = ["serial", "fused", "wavefront", "persistent"];

/// Both storages, the second with lanes that fill no tile evenly.
pub(crate) const STORAGES: [Storage; 2] = [Storage::Aos, Storage::Soa { lanes: 3 }];

/// What a command did.
#[derive(Debug, PartialEq)]
pub(crate) struct Output {
    pub(crate) status: u8,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Output {
    fn new(status: u8, out: &[u8], err: &[u8]) -> Self {
        Self { status, out: String::from_utf8_lossy(out).into(), err: String::from_utf8_lossy(err).into() }
    }

    /// The standard output of a command that succeeded.
    #[track_caller]
    pub(crate) fn done(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, status: u8, words: &str) {
        assert!(self.status == status && self.err.contains(words), "want {status} and `{words}`: {self:?}");
    }
}

/// Runs `xirc COMMAND FILE OPTIONS` in this process. Spaces separate the options.
pub(crate) fn xirc(command: &str, file: &Path, options: &str) -> Output {
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let args = [command, file.to_str().unwrap()].into_iter().chain(options.split_whitespace());
    Output::new(xirc::cli::run(args, &mut out, &mut err), &out, &err)
}

/// The same command as a process of its own, not yet started.
pub(crate) fn process(command: &str, file: &Path, options: &str) -> Command {
    let mut process = Command::new(env!("CARGO_BIN_EXE_xirc"));
    process.arg(command).arg(file).args(options.split_whitespace());
    process
}

pub(crate) fn finish(process: &mut Command) -> Output {
    let output = process.output().unwrap();
    Output::new(output.status.code().expect("no signal ended it") as u8, &output.stdout, &output.stderr)
}

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

/// A folder that is removed with this.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

/// XIR text from items that `|` or a new line separates.
pub(crate) fn text(items: &str) -> String {
    format!("xir 1\n{}\n", items.replace('|', "\n"))
}

pub(crate) fn parse(items: &str) -> Verified {
    Module::parse(&text(items)).unwrap()
}

pub(crate) fn load(name: &str) -> Verified {
    xirc::xir::read(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

pub(crate) fn split(source: &Verified, storage: Storage) -> Continuations {
    split_root(source, "main", storage)
}

pub(crate) fn split_root(source: &Verified, root: &str, storage: Storage) -> Continuations {
    let mut options = Options::default();
    (options.entry, options.split.storage) = (root.into(), storage);
    Pipeline::new(options).split(source).unwrap()
}

/// Runs `$body` with `$engine` bound to each engine for `$source`, in each storage. The root is `main`, or `$root`.
macro_rules! each_engine {
    ($source:expr, |$engine:ident| $body:expr) => {
        $crate::common::each_engine!($source, "main", |$engine| $body)
    };
    ($source:expr, $root:literal, |$engine:ident| $body:expr) => {
        for storage in $crate::common::STORAGES {
            let front = $crate::common::split_root($source, $root, storage);
            let $engine = &front.interpreted().unwrap();
            $body;
            let (split, interface) = front.split.into_parts();
            let $engine = &xirc::Pipeline::new(Default::default()).native(split, interface).unwrap();
            $body;
        }
    };
}
pub(crate) use each_engine;
