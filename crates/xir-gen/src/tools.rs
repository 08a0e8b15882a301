//! The outside programs and drivers that some tests need.
//!
//! Without one, a test passes and says that it was left out. If the environment has `XIR_REQUIRE_TOOLS`, as under
//! `.ci/run`, it fails.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, io, thread};

/// The C compiler that reads our LLVM IR.
pub const CLANG: &str = "clang-22";

/// Says that the running test is left out, and `why`.
///
/// # Panics
/// If tools are required.
pub fn leave_out(why: impl Display) {
    assert!(env::var_os("XIR_REQUIRE_TOOLS").is_none(), "XIR_REQUIRE_TOOLS is set, but {why}");
    // The test harness would swallow what `eprintln!` prints.
    let line = format!("left out: {}: {why}\n", thread::current().name().unwrap_or("a test"));
    _ = io::stderr().write_all(line.as_bytes());
}

/// Whether all `programs` run. If one does not, the test is [left out](leave_out).
pub fn have(programs: &[&str]) -> bool {
    let missing = programs.iter().find(|program| Command::new(program).arg("--version").output().is_err());
    missing.inspect(|program| leave_out(format_args!("`{program}` is not installed"))).is_none()
}

/// Runs `program` in `folder`, and gives its standard output. Spaces separate the `args`.
///
/// # Panics
/// If it fails.
#[track_caller]
pub fn run(folder: &Path, program: impl AsRef<OsStr>, args: &str) -> String {
    let mut command = Command::new(program);
    let output =
        command.current_dir(folder).args(args.split_whitespace()).output().expect("the program starts");
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{out}{err}", output.status);
    out.into()
}
