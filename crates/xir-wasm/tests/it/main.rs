//! Translated modules, on the interpreter.

mod calls;
mod exceptions;
mod instance;
mod refusals;
mod running;
