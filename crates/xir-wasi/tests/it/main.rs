//! The calls, made as a program makes them, on folders that each test creates.

#![cfg(unix)]

mod arguments;
mod files;
mod guest;
mod sandbox;
mod saving;
mod waiting;
