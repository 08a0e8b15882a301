//! The machine code of a split module as an [`Engine`].

use std::marker::PhantomData;

use coro_abi::Interface;
use x64_decode_check::{Checked, Param};
use xir_core::host::{Buf, Fault, Host};
use xir_core::{Const, Scalar, Type};

use super::env::{Bound, Entry, pass};
use super::{Executable, MapError};
use crate::{Engine, Runner, mismatch};

/// Both entries start with the tile, the lane and `%out`.
const ROOT_WORDS: usize = 3;

/// A split module as machine code.
#[derive(Debug)]
pub struct Native {
    code: Executable,
    interface: Interface,
    start: Entry,
    step: Entry,
    /// The root's parameters, which are scalars and buffers.
    params: Vec<Param>,
}

impl Native {
    /// Maps `code`, which must have the entries that `interface` describes.
    pub fn map(code: Checked, interface: Interface) -> Result<Self, MapError> {
        let code = Executable::map(code)?;
        let param = |param: &coro_abi::Param| match param.ty() {
            Type::Scalar(ty) => Ok(Param::Scalar(ty)),
            ty => ty.element().map(Param::Buf).ok_or_else(|| MapError::Entry(interface.start().into())),
        };
        let params = interface.params().iter().map(param).collect::<Result<Vec<_>, _>>()?;
        let buffers: Vec<_> = params.iter().copied().filter(|param| matches!(param, Param::Buf(_))).collect();
        let entry = |name: &str, wanted: &[Param]| {
            let fits = |params: &[Param]| {
                matches!(params, [Param::Ref(_, tile), Param::Scalar(Scalar::I64), Param::Ref(_, out), rest @ ..]
                    if *tile as usize <= interface.tile_bytes() && *out as usize <= 8 * interface.out_words() && rest == wanted)
            };
            let found = code
                .entry(name)
                .filter(|(signature, _)| fits(&signature.params) && signature.results == [Scalar::I32]);
            found.map(|(_, entry)| entry).ok_or_else(|| MapError::Entry(name.into()))
        };
        let (start, step) = (entry(interface.start(), &params)?, entry(interface.step(), &buffers)?);
        Ok(Self { code, interface, start, step, params })
    }

    /// The mapped code.
    pub fn executable(&self) -> &Executable {
        &self.code
    }
}

impl Engine for Native {
    type Runner<'a, H: Host + 'a> = NativeRunner<'a, H>;

    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn bind<'a, H: Host + 'a>(&'a self, buffers: &[Buf<'a>], host: H) -> Result<Self::Runner<'a, H>, Fault> {
        let mut out = vec![0; self.interface.out_words()];
        let mut start_words = vec![0; ROOT_WORDS];
        let (mut step_words, mut scalars, mut buffers) = (start_words.clone(), Vec::new(), buffers.iter());
        let fit = self.params.iter().all(|&param| match param {
            Param::Scalar(ty) => {
                scalars.push((start_words.len(), ty));
                pass(param, Const::new(ty, 0).into(), &mut start_words)
            }
            _ => buffers.next().is_some_and(|&buf| {
                pass(param, buf.into(), &mut start_words) && pass(param, buf.into(), &mut step_words)
            }),
        });
        if !fit || buffers.next().is_some() {
            return Err(mismatch("the buffers do not fit the root's parameters"));
        }
        Ok(NativeRunner {
            bound: Bound::new(&self.code, host)?,
            start: self.start,
            step: self.step,
            tile_bytes: self.interface.tile_bytes(),
            start_words,
            step_words,
            scalars,
            out_address: out.as_mut_ptr().expose_provenance() as u64,
            out,
            buffers: PhantomData,
        })
    }
}

/// The [`Runner`] of [`Native`].
pub struct NativeRunner<'a, H> {
    bound: Bound<'a, H>,
    start: Entry,
    step: Entry,
    tile_bytes: usize,
    start_words: Vec<u64>,
    step_words: Vec<u64>,
    /// Where each scalar parameter goes in `start_words`.
    scalars: Vec<(usize, Scalar)>,
    /// It is never resized, so its address holds.
    out: Vec<u64>,
    out_address: u64,
    buffers: PhantomData<Buf<'a>>,
}

impl<H> std::fmt::Debug for NativeRunner<'_, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NativeRunner").finish_non_exhaustive()
    }
}

impl<H> NativeRunner<'_, H> {
    /// The code checks the lane by itself.
    #[inline(always)]
    fn place(&self, tile: &mut [u8], lane: usize) -> Result<[u64; ROOT_WORDS], Fault> {
        if tile.len() < self.tile_bytes {
            return Err(mismatch("the frame is too small for the program"));
        }
        Ok([tile.as_mut_ptr().expose_provenance() as u64, lane as u64, self.out_address])
    }
}

impl<H: Host> Runner for NativeRunner<'_, H> {
    type Host = H;

    #[inline]
    fn start(&mut self, tile: &mut [u8], lane: usize, scalars: &[Const]) -> Result<u32, Fault> {
        if !scalars.iter().map(|value| value.ty()).eq(self.scalars.iter().map(|&(_, ty)| ty)) {
            return Err(mismatch("the arguments do not fit the root's parameters"));
        }
        self.scalars.iter().zip(scalars).for_each(|(&(at, _), value)| self.start_words[at] = value.bits());
        let place = self.place(tile, lane)?;
        // SAFETY: `Native::map` held the signature against the interface, and `bind` the buffers, which are borrowed
        // for as long as the runner lives, against that. The tile and `out` are large enough, and are ours alone.
        unsafe { self.bound.call(self.start, place, &self.start_words) }.map(|token| token as u32)
    }

    #[inline(always)]
    fn step(&mut self, tile: &mut [u8], lane: usize) -> Result<u32, Fault> {
        let place = self.place(tile, lane)?;
        // SAFETY: As in `start`.
        unsafe { self.bound.call(self.step, place, &self.step_words) }.map(|token| token as u32)
    }

    #[inline(always)]
    fn run(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
        mut go_on: impl FnMut(&mut H, &mut [u8], u32) -> Result<bool, Fault>,
    ) -> Result<u32, Fault> {
        let mut token = match scalars {
            Some(scalars) => self.start(tile, lane, scalars)?,
            None => self.step(tile, lane)?,
        };
        let step = self.step;
        self.bound.pass(&self.step_words);
        while token != 0 && go_on(&mut self.bound.host, tile, token)? {
            let place = [tile.as_mut_ptr().expose_provenance() as u64, lane as u64, self.out_address];
            // SAFETY: As in `start`. The first call checked this tile and this stack, and `go_on` can change neither.
            token = unsafe { self.bound.call_again(step, place) }? as u32;
        }
        Ok(token)
    }

    #[inline]
    fn out(&self) -> &[u64] {
        &self.out
    }

    #[inline]
    fn host(&mut self) -> &mut H {
        &mut self.bound.host
    }
}
