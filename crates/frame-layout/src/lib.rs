//! Frames: what waits at each suspension, and where.

mod interface;

pub use interface::{
    Binding, Boundary, Export, Extension, FRAME_BYTES, Field, Interface, InterfaceError, Param, Storage,
    TILE_BYTES, TokenInfo,
};
