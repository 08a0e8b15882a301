//! Vector code against the scalar code, on the processor and in an emulator.
//!
//! Every test runs each instruction set in the emulator, and also on the processor if that has it. So wherever AVX2
//! is, the emulator is held against the hardware on all that the two sets share.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod checkers;
mod common;
mod emulator;
mod operators;
mod programs;
mod random;
mod scheduler;
