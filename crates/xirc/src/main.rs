//! The `xirc` command.

/// Every stage makes many small tables on several threads, where the system's allocator costs a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    xirc::cli::main(std::env::args_os().skip(1))
}
