//! WASI as the [`Host`] of a translated module.

use xir_core::host::{Arg, Buf, Fault, Host, Link};
use xir_core::smallvec::SmallVec;
use xir_core::{Access, Const, Scalar, Type};
use xir_wasm::{Item, Manifest};

use crate::{Call, MODULE, Stdio, Wasi};

/// Why WASI cannot supply a module's imports. Each holds the import, as `MODULE.NAME`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// It is no call of WASI preview 1.
    #[error("it imports `{}`, which WASI preview 1 does not have", .0.escape_debug())]
    Unknown(String),
    /// It has the name of a call, but not its type.
    #[error("it imports `{0}` with another type than WASI gives it")]
    Mismatch(String),
}

/// The calls that one module imports. It serves any number of that module's programs.
#[derive(Clone, Debug)]
pub struct Linker<'m> {
    manifest: &'m Manifest,
    /// Each call with its name in XIR, sorted by that. A [`Link`] is a position here.
    calls: Vec<(&'m str, Call)>,
}

impl<'m> Linker<'m> {
    /// Links the module that `manifest` describes, which imports nothing but WASI and perhaps its memory.
    pub fn new(manifest: &'m Manifest) -> Result<Self, LinkError> {
        let mut calls = Vec::new();
        for import in manifest.imports() {
            let path = || format!("{}.{}", import.module, import.name);
            match (&import.item, Call::named(&import.name).filter(|_| import.module == MODULE)) {
                (Item::Function(it), Some(call))
                    if it.params == call.params() && it.results == call.results() =>
                {
                    calls.push((&*it.symbol, call));
                }
                (_, Some(_)) => return Err(LinkError::Mismatch(path())),
                (Item::Memory(_), None) => {}
                (_, None) => return Err(LinkError::Unknown(path())),
            }
        }
        calls.sort_unstable_by_key(|&(symbol, _)| symbol);
        Ok(Self { manifest, calls })
    }

    /// The host of the program whose buffer is `instance`. It is cheap, so it can be made anew for each step.
    pub fn host<'a, S: Stdio>(&'a self, instance: Buf<'a>, wasi: &'a mut Wasi, stdio: S) -> Process<'a, S> {
        Process { linker: self, instance, wasi, stdio, answer: None }
    }

    fn find(&self, symbol: &str) -> Option<Link> {
        self.calls.binary_search_by_key(&symbol, |&(symbol, _)| symbol).ok()
    }
}

/// The [`Host`] of one program.
///
/// It serves a call that is an extern as it is made, and one that is a suspension in [`Self::serve`]. Either way,
/// a [`crate::Stop`] comes back as a fault, in which [`crate::Stop::of`] finds it.
#[derive(Debug)]
pub struct Process<'a, S> {
    linker: &'a Linker<'a>,
    instance: Buf<'a>,
    wasi: &'a mut Wasi,
    stdio: S,
    /// The error number of the suspension that was served, until the program is resumed.
    answer: Option<u16>,
}

impl<S: Stdio> Process<'_, S> {
    /// Serves the call at which the program waits, given the token's name and its exports. If this succeeds,
    /// resume the program with this same host. If the call is blocked, serve it again later, with any.
    pub fn serve<'n>(
        &mut self,
        token: &str,
        exports: impl IntoIterator<Item = (&'n str, Const)>,
    ) -> Result<(), Fault> {
        let unknown = || Fault::Mismatch(format!("the token `{token}` is no WASI call").into());
        let link = self.linker.find(token).ok_or_else(unknown)?;
        self.answer = Some(self.run(link, exports.into_iter().map(|(_, value)| value))?);
        Ok(())
    }

    /// The program's standard streams.
    pub fn stdio(&mut self) -> &mut S {
        &mut self.stdio
    }

    fn run(&mut self, link: Link, args: impl Iterator<Item = Const>) -> Result<u16, Fault> {
        let args: SmallVec<[u64; 9]> = args.map(Const::bits).collect();
        let (call, memory) = (self.linker.calls[link].1, self.linker.manifest.memory(self.instance));
        self.wasi.call(call, &args, memory, &mut self.stdio).map_err(Fault::host)
    }
}

impl<S: Stdio> Host for Process<'_, S> {
    fn link_extern(&mut self, name: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        self.linker.find(name)
    }

    fn link_handler(&mut self, name: &str, _: &[(Access, Scalar)]) -> Option<Link> {
        self.linker.find(name)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        let errno = self.run(link, args.iter().filter_map(|arg| arg.scalar()))?;
        results.fill(i32::from(errno).into());
        Ok(())
    }

    fn handle(&mut self, _: Link, values: &mut [Const]) -> Result<(), Fault> {
        let errno =
            self.answer.take().ok_or_else(|| Fault::host("a WASI call was resumed, but not served"))?;
        values.fill(i32::from(errno).into());
        Ok(())
    }
}
