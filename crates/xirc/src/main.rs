//! The `xirc` command.

fn main() -> std::process::ExitCode {
    xirc::cli::main(std::env::args_os().skip(1))
}
