//! The symbols through which the header reaches the object.

use coro_abi::Interface;
use coro_abi::c::{Names, identifier};
use x64_decode_check::{Checked, Param};
use xir_core::{Scalar, Seal, Type};

use crate::{Error, Writer};

pub(crate) struct Symbols<'a> {
    /// What every name starts with.
    pub(crate) prefix: String,
    /// A digest of all that the header assumes. It ends each symbol, so that a stale header does not link.
    pub(crate) stamp: String,
    pub(crate) roots: Vec<Root<'a>>,
}

pub(crate) struct Root<'a> {
    pub(crate) interface: &'a Interface,
    /// What tells its names from those of the other roots: nothing, or `_` and an identifier.
    pub(crate) suffix: String,
    /// Where its entries are in the image.
    start: u32,
    step: u32,
}

impl<'a> Symbols<'a> {
    pub(crate) fn new(writer: &Writer<'a>, name: &str) -> Result<Self, Error> {
        let (code, mut prefix, mut names) = (writer.code, identifier(name), Names::default());
        if !prefix.starts_with(|first: char| first.is_ascii_alphabetic()) {
            prefix.insert_str(0, "xir");
        }
        let digest = Seal::of("x64 object header 2", &(writer.roots, code.externs(), writer.sources()));
        let root = |interface: &'a Interface| {
            let types = || interface.params().iter().map(|param| param.ty());
            // A name with no letter or digit in it still needs a suffix.
            let name = if identifier(interface.root()).is_empty() { "root" } else { interface.root() };
            Ok(Root {
                interface,
                suffix: if writer.names_roots { format!("_{}", names.fresh(name)) } else { String::new() },
                start: entry(code, interface, interface.start(), types())?,
                step: entry(code, interface, interface.step(), types().filter(|ty| ty.element().is_some()))?,
            })
        };
        let roots = writer.roots.iter().map(root).collect::<Result<_, _>>()?;
        Ok(Self { prefix, stamp: digest.to_string()[..12].into(), roots })
    }

    /// The symbol for `what`: `traps`, or `start` or `step` with a root's suffix.
    pub(crate) fn global(&self, what: &str) -> String {
        format!("{}_{what}_{}", self.prefix, self.stamp)
    }

    /// Each entry: where it is in the image, whether it is `start` or `step`, and its root.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u32, (&'static str, &Root<'a>))> {
        self.roots.iter().flat_map(|root| [(root.start, ("start", root)), (root.step, ("step", root))])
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
