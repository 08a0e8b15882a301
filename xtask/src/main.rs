//! Project commands, run as `cargo xtask COMMAND`.
//!
//! Each command is a module with an `Args` type and a `run` function.

mod audit;
mod bench;
mod generate;
mod replay;
mod semver;
mod wast;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

use clap::Parser;

/// Commands for working on this project.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Check the authority rule, the crate graph and the use of `unsafe`.
    Audit(audit::Args),
    /// Compare compile time, memory, run time and frame sizes with LLVM 22.
    Bench(bench::Args),
    /// Write a large or a random program, and print arguments for it.
    Gen(generate::Args),
    /// Run and check every stage on a module, as `xirc replay` does.
    Replay(replay::Args),
    /// Check that the Rust API of an earlier release still holds, with `cargo-semver-checks`.
    Semver(semver::Args),
    /// Run WebAssembly test scripts on the interpreter and as machine code.
    Wast(wast::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Audit(args) => audit::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Gen(args) => generate::run(args),
        Command::Replay(args) => return replay::run(args),
        Command::Semver(args) => semver::run(args),
        Command::Wast(args) => wast::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The directory of the workspace that this program was built in.
fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Where that workspace is built.
fn target_dir() -> PathBuf {
    workspace_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The `cargo` that built this program, to be run in `workspace`.
fn cargo(workspace: &Path) -> process::Command {
    let mut cargo = process::Command::new(env!("CARGO"));
    cargo.current_dir(workspace);
    cargo
}
