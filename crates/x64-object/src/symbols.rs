//! The three symbols through which the header reaches the object.

use coro_abi::Interface;
use coro_abi::c::identifier;
use x64_decode_check::{Checked, Param};
use xir_core::{Scalar, Seal, Type};

use crate::Error;

pub(crate) struct Symbols {
    /// What every name starts with.
    pub(crate) prefix: String,
    /// A digest of all that the header assumes. It ends each symbol, so that a stale header does not link.
    pub(crate) stamp: String,
    /// Where the entries are in the image.
    pub(crate) start: u32,
    pub(crate) step: u32,
}

impl Symbols {
    pub(crate) fn new(code: &Checked, interface: &Interface, name: &str) -> Result<Self, Error> {
        let mut prefix = identifier(name);
        if !prefix.starts_with(|first: char| first.is_ascii_alphabetic()) {
            prefix.insert_str(0, "xir");
        }
        let digest = Seal::of("x64 object header 1", &(interface, code.externs()));
        let types = || interface.params().iter().map(|param| param.ty());
        Ok(Self {
            prefix,
            stamp: digest.to_string()[..12].into(),
            start: entry(code, interface, interface.start(), types())?,
            step: entry(code, interface, interface.step(), types().filter(|ty| ty.element().is_some()))?,
        })
    }

    /// The symbol for `what`: `start`, `step` or `traps`.
    pub(crate) fn global(&self, what: &str) -> String {
        format!("{}_{what}_{}", self.prefix, self.stamp)
    }
}

/// The start of the entry `name`, if it takes a tile, a lane, `%out` and then `types`.
fn entry(
    code: &Checked,
    interface: &Interface,
    name: &str,
    types: impl Iterator<Item = Type>,
) -> Result<u32, Error> {
    let wrong = || Error::Entry(name.into());
    let (signature, offset) = code.entry(name).ok_or_else(wrong)?;
    let [Param::Ref(_, tile), Param::Scalar(Scalar::I64), Param::Ref(_, out), ref rest @ ..] =
        signature.params[..]
    else {
        return Err(wrong());
    };
    let wanted = types.map(|ty| ty.scalar().map(Param::Scalar).or(ty.element().map(Param::Buf)));
    let sized = (tile as usize, out as usize) == (interface.tile_bytes(), 8 * interface.out_words());
    let fits = sized && rest.iter().copied().map(Some).eq(wanted) && signature.results == [Scalar::I32];
    fits.then_some(offset).ok_or_else(wrong)
}
