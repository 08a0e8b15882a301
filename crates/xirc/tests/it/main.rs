//! The whole compiler, tested through its command line and its library.

mod api;
mod command_line;
mod common;
mod differential;
#[cfg(unix)]
mod exec;
mod files;
mod first_release;
mod fixtures;
mod formats;
mod frames;
mod gpu;
mod hosts;
mod llvm;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod manual;
mod objects;
mod protocol;
mod resources;
mod roots;
mod saving;
mod schedulers;
mod values;
mod wasm;
mod wide;
