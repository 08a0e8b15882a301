//! The contract between a split module and its host: its entries, its frame, and what can be read and written at
//! each token. An [`Interface`] is all that a runtime or a back end needs beside the module itself.
//!
//! This crate is validated plain data. It does not know how a frame is laid out, nor the analysis, nor any target.
//! Only the stages of its own release build an interface, so the documentation hides the items that do.
//!
//! ```
//! use coro_abi::Interface;
//!
//! /// What a bare `frame` exports at the token where it waits.
//! fn exports(interface: &Interface, frame: &[u8]) -> Vec<String> {
//!     let token = interface.token(interface.waiting_at(frame, 0));
//!     let exports = token.map_or(&[][..], |token| token.exports());
//!     exports.iter().map(|it| format!("{} = {}", it.name(), it.field().read(frame, 0))).collect()
//! }
//! ```

#[doc(hidden)]
pub mod c;
pub mod trace;

mod exchange;
mod field;
mod interface;
mod parts;
mod token;

pub use exchange::Exchange;
pub use field::Field;
pub use interface::Interface;
pub use parts::{FRAME_BYTES, InterfaceError, Param, Parts, Storage, TILE_BYTES};
pub use token::{Binding, Boundary, Export, Extension, TokenInfo};
