//! Compiling where address space or threads are scarce.

use std::process::Command;

use crate::common::{Output, finish, fixture, xirc};

/// A stack size that no system grants, so that starting a thread fails.
const NO_THREAD: &str = "1000000000000000000";

/// Runs the command in `kib` of address space, with the variable `stack` set to [`NO_THREAD`].
fn confined(kib: u32, stack: &str, command: &str, file: &str, options: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v {kib}; exec \"$@\""), "sh", env!("CARGO_BIN_EXE_xirc"), command]);
    finish(shell.arg(fixture(file)).args(options.split_whitespace()).env(stack, NO_THREAD))
}

#[test]
fn the_result_is_the_same_in_little_address_space_and_without_threads() {
    let untimed = |output: Output| output.done().split("\ntime\n").next().unwrap().to_owned();
    for file in ["workloads/renderer.xir", "workloads/lexer.xir", "workloads/treewalk.xir"] {
        let free = untimed(xirc("replay", &fixture(file), ""));
        // The second limit leaves no room for the command's own large stack either.
        for (kib, stack) in [(2_000_000, "OXIDD_STACK_SIZE"), (250_000, "RUST_MIN_STACK")] {
            assert_eq!(untimed(confined(kib, stack, "replay", file, "")), free, "{file} in {kib} KiB");
        }
    }
}

#[test]
fn an_analysis_that_needs_a_collector_and_gets_none_says_so() {
    let file = "transitions/beyond-the-budget.xir";
    let output = confined(2_000_000, "OXIDD_STACK_SIZE", "replay", file, "--budget 5000");
    output.assert_fails(1, "needs two more threads");
    assert!(!output.err.contains("panicked"), "{}", output.err);
}
