//! Finding both compilers, and running a process for its time and memory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;
use wait4::Wait4;

use super::{Args, Peer};

pub(super) const CLANG: &str = "clang-22";
/// The instruction set that our own code assumes. The text has no triple, so that it fits any target.
pub(super) const TARGET: [&str; 2] = ["-march=x86-64-v2", "-Wno-override-module"];

/// The status with which `timeout` reports that it stopped its command.
const TIMED_OUT: i32 = 124;
/// The status of a program that trapped.
const TRAPPED: i32 = 3;

/// The first line of `clang-22 --version`, if there is such a command.
fn clang_version() -> Option<String> {
    let output =
        Command::new(CLANG).arg("--version").output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).lines().next()?.into())
}

/// What a process did.
pub(super) struct Finished {
    pub(super) seconds: f64,
    pub(super) cpu_seconds: f64,
    pub(super) peak_bytes: u64,
    pub(super) timed_out: bool,
    pub(super) stdout: String,
    pub(super) stdout_bytes: Vec<u8>,
    pub(super) stderr: String,
}

pub(super) struct Tools {
    xirc: PathBuf,
    scratch: TempDir,
    timeout: u32,
    pub(super) peer: Peer,
}

impl Tools {
    pub(super) fn find(args: &Args) -> Result<Self> {
        let version = clang_version().with_context(|| {
            format!("the comparison needs LLVM 22, and `{CLANG}` does not run; on Debian, install `{CLANG}`")
        })?;
        println!("{version}; best of {} round(s)", args.rounds);
        let xirc = args.xirc.clone().map_or_else(build_xirc, Ok)?;
        Ok(Self { xirc, scratch: TempDir::new()?, timeout: args.timeout, peer: args.peer })
    }

    /// A file that lasts until the comparison ends.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// A command that is stopped after the time limit.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.arg("--foreground").arg(self.timeout.to_string()).arg(program);
        command
    }

    pub(super) fn xirc_command(&self, subcommand: &str) -> Command {
        let mut command = self.command(&self.xirc);
        command.arg(subcommand);
        command
    }

    pub(super) fn xirc(&self, subcommand: &str, file: &Path) -> Command {
        let mut command = self.xirc_command(subcommand);
        command.arg(file);
        command
    }

    pub(super) fn clang(&self, level: &str, output: &Path) -> Command {
        let mut command = self.command(CLANG);
        command.args(TARGET).arg(level).arg("-o").arg(output);
        command
    }

    /// Writes the peer's form of `file` as LLVM IR text.
    pub(super) fn emit_llvm(&self, file: &Path, entry: &str) -> Result<PathBuf> {
        let (text, mut command) = (self.path("peer.ll"), self.xirc("emit", file));
        command.args(["--llvm", "--entry", entry]).args((self.peer == Peer::Coro).then_some("--unsplit"));
        self.complete(command.arg("-o").arg(&text))?;
        Ok(text)
    }

    /// Runs every stage on `file`, and gives the process and its report.
    pub(super) fn replay(&self, file: &Path, options: &[&str]) -> Result<(Finished, Value)> {
        let finished = self.complete(self.xirc("replay", file).arg("--json").args(options))?;
        let report = serde_json::from_str(&finished.stdout)?;
        Ok((finished, report))
    }

    /// Runs `command`, which may time out or end in a trap, but must not fail otherwise.
    pub(super) fn measure(&self, command: &mut Command) -> Result<Finished> {
        self.measure_on(command, Stdio::null())
    }

    fn measure_on(&self, command: &mut Command, input: Stdio) -> Result<Finished> {
        let (stdout, stderr) = (self.path("stdout"), self.path("stderr"));
        command.stdin(input).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let start = Instant::now();
        let usage = command.spawn().context("cannot run `timeout`")?.wait4()?;
        let seconds = start.elapsed().as_secs_f64();
        let (stdout_bytes, stderr, status) = (fs::read(stdout)?, fs::read_to_string(stderr)?, usage.status);
        if !matches!(status.code(), Some(0 | TRAPPED | TIMED_OUT)) {
            bail!("{} failed ({status}):\n{stderr}", program(command));
        }
        Ok(Finished {
            seconds,
            cpu_seconds: (usage.rusage.utime + usage.rusage.stime).as_secs_f64(),
            peak_bytes: usage.rusage.maxrss,
            timed_out: status.code() == Some(TIMED_OUT),
            stdout: String::from_utf8_lossy(&stdout_bytes).into(),
            stdout_bytes,
            stderr,
        })
    }

    /// The same, but it must end in time.
    pub(super) fn complete(&self, command: &mut Command) -> Result<Finished> {
        self.complete_on(command, "/dev/null".as_ref())
    }

    /// The same, with the file `input` as its standard input.
    pub(super) fn complete_on(&self, command: &mut Command, input: &Path) -> Result<Finished> {
        let finished = self.measure_on(command, File::open(input)?.into())?;
        ensure!(!finished.timed_out, "{} took more than {} s; see --timeout", program(command), self.timeout);
        Ok(finished)
    }
}

pub(super) fn number_at(key: &str, report: &Value) -> Result<u64> {
    report[key].as_u64().with_context(|| format!("the report has no number `{key}`"))
}

/// The program of a [`Tools::command`].
fn program(command: &Command) -> impl std::fmt::Display {
    command.get_args().nth(2).unwrap_or_default().display()
}

fn build_xirc() -> Result<PathBuf> {
    let (mut cargo, target) = (crate::cargo(crate::workspace_root()), crate::target_dir());
    // With both packages the dependencies get the features that they had for this program, and are not built again.
    cargo.args(["build", "--release", "--package", "xirc", "--package", "xtask", "--bin", "xirc"]);
    ensure!(cargo.arg("--target-dir").arg(&target).status()?.success(), "xirc does not build");
    Ok(target.join("release/xirc"))
}
