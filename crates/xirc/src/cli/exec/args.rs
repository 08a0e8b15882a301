//! The options of `xirc exec`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use xir_wasi::{Call, Folder, MODULE, Wasi};

use crate::cli::compile::CompileArgs;
use crate::cli::run::Engine;
use crate::cli::{Failure, files, wasm};

const AFTER_HELP: &str = "\
Standard input, output and error are the program's.

Exit status: the program's own; 134 it trapped, 125 xirc failed or refused, 75 the instance was saved.

Examples:
  xirc exec --dir work::/data lua.wasm /data/script.lua
  echo 'create table t(x);' | xirc exec --save paused sqlite.wasm
  echo 'select count(*) from t;' | xirc exec --restore paused sqlite.wasm";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct Args {
    /// The module, and then the program's own arguments.
    #[arg(required = true, trailing_var_arg = true, value_names = ["FILE", "ARG"], num_args = 1..)]
    words: Vec<OsString>,
    /// Give the program the folder HOST, under the name GUEST or else its own.
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    folders: Vec<String>,
    /// Give the program an environment variable; without a value, this process's. It inherits no others.
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// What runs the program.
    #[arg(long, default_value = "native", value_parser = engine_parser())]
    pub(super) engine: Engine,
    /// Report the compile time and the run time on standard error.
    #[arg(long)]
    pub(super) time: bool,
    /// Write /tmp/perf-PID.map, from which `perf` names the machine code.
    #[arg(long)]
    pub(super) perf_map: bool,

    /// When a read of standard input finds its end, save the instance to F and exit with status 75.
    #[arg(long, value_name = "F", help_heading = "Saving")]
    pub(super) save: Option<PathBuf>,
    /// Continue a saved instance of FILE at that read. Give each --dir again; all else is remembered.
    #[arg(long, value_name = "F", help_heading = "Saving")]
    pub(super) restore: Option<PathBuf>,

    /// The most that memory can grow to, in bytes or with K, M or G. Only used pages take room.
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = wasm::size, help_heading = "WebAssembly")]
    pub(super) max_memory: u64,

    #[command(flatten)]
    pub(super) compile: CompileArgs,
}

/// The engines of `xirc run` but Vulkan, on which no call of the host can give a result.
fn engine_parser() -> impl TypedValueParser<Value = Engine> {
    let engines = [Engine::Source, Engine::Split, Engine::Native];
    PossibleValuesParser::new(engines.iter().filter_map(Engine::to_possible_value))
        .try_map(|name| Engine::from_str(&name, false))
}

impl Args {
    pub(super) fn file(&self) -> &Path {
        self.words[0].as_ref()
    }

    /// Whether anything is given that a saved instance remembers.
    pub(super) fn repeats_the_start(&self) -> bool {
        self.words.len() > 1 || !self.env.is_empty() || self.compile.entry.is_some()
    }

    /// How to translate the module. One command line serves many programs, so a program need not import the WASI
    /// calls that are to suspend.
    pub(super) fn translation(&self) -> xir_wasm::Options {
        let is_wasi = |path: &String| {
            path.split_once('.').is_some_and(|(module, name)| module == MODULE && Call::named(name).is_some())
        };
        let read = self.save.as_ref().map(|_| format!("{MODULE}.fd_read"));
        let mut options = xir_wasm::Options::default();
        (options.suspend_if_imported, options.suspend) =
            self.compile.wasm.suspend.iter().cloned().chain(read).partition(is_wasi);
        options
    }

    pub(super) fn open_folders(&self) -> Result<Vec<Folder>, Failure> {
        let open = |given: &String| {
            let (host, guest) = given.split_once("::").unwrap_or((given, given));
            Folder::open(host, guest).map_err(|why| Failure::refused(format_args!("--dir {host}"), why))
        };
        self.folders.iter().map(open).collect()
    }

    /// The state of a program that has yet to start. Its own name is the file's, without the host's folders.
    pub(super) fn new_wasi(&self, folders: Vec<Folder>) -> Wasi {
        let mut wasi = Wasi::new();
        wasi.arg(self.file().file_name().unwrap_or_default().as_bytes());
        for arg in &self.words[1..] {
            wasi.arg(arg.as_bytes());
        }
        for variable in &self.env {
            let mut parts = variable.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            let name = parts.next().unwrap_or_default();
            if let Some(value) = parts.next().map(OsStr::to_owned).or_else(|| std::env::var_os(name)) {
                wasi.env(name.as_bytes(), value.as_bytes());
            }
        }
        for folder in folders {
            wasi.folder(folder);
        }
        wasi
    }

    /// Refuses a `--save` that cannot succeed, before the program has used up any input.
    pub(super) fn check_destination(&self) -> Result<(), Failure> {
        let Some(path) = &self.save else { return Ok(()) };
        let why = match std::path::absolute(path).ok().as_deref().and_then(Path::parent) {
            _ if path.is_dir() => "it is a folder",
            Some(folder) if folder.is_dir() => return Ok(()),
            _ => "its folder does not exist",
        };
        Err(Failure::refused(format_args!("cannot write {}", files::name(path)), why))
    }
}
