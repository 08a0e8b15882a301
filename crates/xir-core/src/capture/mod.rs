//! The binary capture. The layout is written out by hand, not derived, so that the in-memory types can
//! change while stored captures stay readable.
//!
//! Inside the [`Envelope`], numbers are LEB128 and a list is its length and its items. The payload is
//! the lists of sources, aggregate shapes, tokens, tables and functions. Each function is a list of bytes,
//! so that functions decode in parallel.
//!
//! Version 2 only adds: codes, a function's `yields` and `takes` after its blocks, and the tables of functions
//! after the functions. Each is left out if it is empty, so a module of version 1 has the bytes and the seal that
//! it always had.

mod decode;
mod encode;

use rayon::prelude::*;

use crate::{Envelope, EnvelopeError, Module, ReadError, Seal, ShapeError, Verified, version};

const MAGIC: [u8; 8] = *b"\x89XIRCAP\n";
pub(crate) const FORMAT: Envelope = Envelope::new(MAGIC, version::LATEST);

/// Why a capture cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CaptureError {
    /// The file is not intact, or is of a later version.
    #[error("{0}")]
    Envelope(#[from] EnvelopeError),
    /// It holds a type that is past a limit.
    #[error("{0}")]
    Shape(#[from] ShapeError),
    /// The file is intact, but the named part is not what a capture holds.
    #[error("it has a malformed {0}")]
    Malformed(&'static str),
}

/// The first byte of each instruction, terminator and value.
mod code {
    macro_rules! codes {
        ($($name:ident = $code:literal),* $(,)?) => { $(pub(super) const $name: u8 = $code;)* };
    }
    codes! {
        UNARY = 0, BINARY = 1, COMPARE = 2, SELECT = 3, CAST = 4, ALLOCA = 5, GEP = 6, REFCAST = 7, VIEW = 8,
        LOAD = 9, STORE = 10, ASSIGN = 11, SPLAT = 12, LEN = 13, GET = 14, SET = 15, PEEK = 16, POKE = 17,
        BLIT = 18, FILL = 19, LOOKUP = 20, INIT = 21, CALL = 22, INVOKE = 23, ARENA = 24, NEW = 25,
        START = 26, STEP = 27, FREE = 28, RECEIVE = 29,
    }
    codes! { JUMP = 0, BR = 1, SWITCH = 2, RET = 3, TRAP = 4, SUSPEND = 5, YIELD = 6, THROW = 7 }
    // A value's code is one of these plus its scalar.
    codes! { VAR = 0x00, LITERAL = 0x10, BUF = 0x20, REF = 0x30 }
    // Added to an instruction's or terminator's code when a position follows it.
    codes! { POSITIONED = 0x80 }
}

impl Verified {
    /// The module as a capture. Printing a capture and capturing the result gives the same bytes.
    pub fn capture(&self) -> Vec<u8> {
        let module = self.canonical();
        let bodies: Vec<_> = functions(&module).map(|func| encode::function(func, true)).collect();
        Envelope::new(MAGIC, module.version())
            .wrap(&encode::module(&module, bodies.iter().map(Vec::as_slice)))
    }
}

pub(crate) fn read(file: &[u8]) -> Result<Verified, ReadError> {
    let _span = tracing::info_span!("read_capture").entered();
    crate::parallel::prepare();
    let (version, payload) = FORMAT.open(file).map_err(CaptureError::from)?;
    let module = decode::module(payload)?.verify()?;
    if module.version() > version {
        return Err(CaptureError::Malformed("version").into());
    }
    Ok(module)
}

/// Covers the ids as they are, since later stages refer to them.
pub(crate) fn seal(module: &Module) -> Seal {
    let seal = |func| Seal::of_bytes("xir function 1", &encode::function(func, false));
    let seals: Vec<Seal> = functions(module).map(seal).collect();
    Seal::of_bytes("xir module 1", &encode::module(module, seals.iter().map(|seal| &seal.bytes()[..])))
}

fn functions(module: &Module) -> impl ParallelIterator<Item = &crate::Function> {
    crate::parallel::prepare();
    module.funcs.values().as_slice().par_iter()
}
