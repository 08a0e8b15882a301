//! The machine code of a split module as an [`Engine`].

use std::marker::PhantomData;
use std::sync::Arc;

use coro_abi::Interface;
use x64_decode_check::{Checked, Param};
use xir_core::host::{Buf, Fault, Host, Memory};
use xir_core::{Const, Scalar, Type, limits};

use super::env::{Bound, Entry, pass};
use super::{Executable, MapError};
use crate::{Engine, Runner, mismatch};

/// Both entries start with the tile, the lane and `%out`.
const ROOT_WORDS: usize = 3;

/// A split module as machine code.
#[derive(Debug)]
pub struct Native {
    code: Arc<Executable>,
    interface: Interface,
    start: Entry,
    step: Entry,
    /// The root's parameters, which are scalars and buffers.
    params: Vec<Param>,
    /// Where each scalar parameter goes among the words of `start`.
    scalars: Vec<(usize, Scalar)>,
}

impl Native {
    /// Maps `code`, which must have the entries that `interface` describes.
    pub fn map(code: Checked, interface: Interface) -> Result<Self, MapError> {
        Self::new(Executable::map(code)?.into(), interface)
    }

    /// Maps `code` once, and gives an engine for each of the `roots` whose entries it has.
    pub fn map_roots(code: Checked, roots: Vec<Interface>) -> Result<Vec<Self>, MapError> {
        let code = Arc::new(Executable::map(code)?);
        roots.into_iter().map(|root| Self::new(code.clone(), root)).collect()
    }

    fn new(code: Arc<Executable>, interface: Interface) -> Result<Self, MapError> {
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
        let (mut scalars, mut at) = (Vec::new(), ROOT_WORDS);
        for &param in &params {
            if let Param::Scalar(ty) = param {
                scalars.push((at, ty));
            }
            at += 1 + usize::from(matches!(param, Param::Buf(_)));
        }
        Ok(Self { code, interface, start, step, params, scalars })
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

    #[inline(always)]
    fn bind<'a, H: Host + 'a>(&'a self, buffers: &[Buf<'a>], host: H) -> Result<Self::Runner<'a, H>, Fault> {
        let out_words = self.interface.out_words();
        let mut words = Vec::with_capacity(out_words + 2 * ROOT_WORDS + 4 * self.params.len());
        let mut add_words_of = |scalars: bool| {
            let (start, mut buffers) = (words.len().max(out_words), buffers.iter());
            words.resize(start + ROOT_WORDS, 0);
            let fit = self.params.iter().all(|&param| match param {
                Param::Scalar(ty) => !scalars || pass(param, Const::new(ty, 0).into(), &mut words),
                _ => buffers.next().is_some_and(|&buf| pass(param, buf.into(), &mut words)),
            });
            (fit && buffers.next().is_none()).then_some(start)
        };
        let (Some(_), Some(step_words)) = (add_words_of(true), add_words_of(false)) else {
            return Err(mismatch("the buffers do not fit the root's parameters"));
        };
        Ok(NativeRunner {
            bound: Bound::new(&self.code, host),
            native: self,
            step: self.step,
            tile_bytes: self.interface.tile_bytes(),
            uses_arena: self.code.code.uses_arena(),
            unused_arena: Vec::new(),
            words,
            out_words,
            step_words,
            buffers: PhantomData,
        })
    }

    fn uses_floats(&self) -> bool {
        self.code.code.uses_floats()
    }
}

/// The [`Runner`] of [`Native`].
pub struct NativeRunner<'a, H> {
    bound: Bound<'a, H>,
    native: &'a Native,
    step: Entry,
    tile_bytes: usize,
    uses_arena: bool,
    /// What is lent to code that has an arena only for other roots. No check says which entries reach it.
    unused_arena: Vec<u8>,
    /// `%out`, the words of `start` and those of `step`, in one allocation that is never resized.
    words: Vec<u64>,
    out_words: usize,
    /// Where the last begin.
    step_words: usize,
    buffers: PhantomData<Buf<'a>>,
}

impl<H> std::fmt::Debug for NativeRunner<'_, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NativeRunner").finish_non_exhaustive()
    }
}

impl<H: Host> NativeRunner<'_, H> {
    /// Calls `start` if `scalars` are given, or else `step`.
    ///
    /// # Safety
    /// If the code uses an arena, one was lent that is still borrowed.
    #[inline(always)]
    unsafe fn enter(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
    ) -> Result<u32, Fault> {
        if tile.len() < self.tile_bytes {
            return Err(mismatch("the frame is too small for the program"));
        }
        let (entry, words) = match scalars {
            Some(scalars) => (self.native.start, self.pass(scalars)?),
            None => (self.step, self.step_words),
        };
        let place = self.place(tile, lane);
        // SAFETY: `Native::map` held the signature against the interface, and `bind` the buffers, which are borrowed
        // for as long as the runner lives, against that. The tile and `%out` are large enough, and are ours alone.
        // The code checks the lane by itself.
        unsafe { self.bound.call(entry, place, self.words.as_ptr().add(words)) }.map(|token| token as u32)
    }

    #[inline(always)]
    fn enter_without_arena(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
    ) -> Result<u32, Fault> {
        if self.uses_arena {
            self.lend_unused_arena()?;
        }
        // SAFETY: It uses none, or has just been lent one that only the code touches and that lives as long as `self`.
        unsafe { self.enter(tile, lane, scalars) }
    }

    fn lend_unused_arena(&mut self) -> Result<(), Fault> {
        if self.native.interface.has_arena() {
            return Err(mismatch("the code needs an arena"));
        }
        self.unused_arena.resize(limits::ARENA_MIN_BYTES as usize, 0);
        self.bound.lend(Memory::new(&mut self.unused_arena))
    }

    /// Calls `entry`, which is like `step` but for the size of its tile.
    ///
    /// # Safety
    /// It is an entry of this code with those parameters, and `tile` is large enough for it.
    pub(super) unsafe fn call_like_step(
        &mut self,
        entry: Entry,
        tile: &mut [u8],
        lane: usize,
        arena: Option<&mut [u8]>,
    ) -> Result<(), Fault> {
        match arena {
            Some(arena) => self.bound.lend(Memory::new(arena))?,
            None if self.uses_arena => return Err(mismatch("the code needs an arena")),
            None => {}
        }
        let place = self.place(tile, lane);
        // SAFETY: As in `enter`. The arena is borrowed until this returns.
        unsafe { self.bound.call(entry, place, self.words.as_ptr().add(self.step_words)) }.map(drop)
    }

    pub(super) fn runs(&self, native: &Native) -> bool {
        std::ptr::eq(self.native, native)
    }

    /// Puts `scalars` among the words of `start`, and gives where those begin.
    #[inline]
    fn pass(&mut self, scalars: &[Const]) -> Result<usize, Fault> {
        let places = &self.native.scalars;
        if !scalars.iter().map(|value| value.ty()).eq(places.iter().map(|&(_, ty)| ty)) {
            return Err(mismatch("the arguments do not fit the root's parameters"));
        }
        places
            .iter()
            .zip(scalars)
            .for_each(|(&(at, _), value)| self.words[self.out_words + at] = value.bits());
        Ok(self.out_words)
    }

    #[inline(always)]
    fn place(&mut self, tile: &mut [u8], lane: usize) -> [u64; ROOT_WORDS] {
        let (tile, out) =
            (tile.as_mut_ptr().expose_provenance(), self.words.as_mut_ptr().expose_provenance());
        [tile as u64, lane as u64, out as u64]
    }
}

impl<H: Host> Runner for NativeRunner<'_, H> {
    type Host = H;

    #[inline]
    fn start(&mut self, tile: &mut [u8], lane: usize, scalars: &[Const]) -> Result<u32, Fault> {
        self.enter_without_arena(tile, lane, Some(scalars))
    }

    #[inline(always)]
    fn step(&mut self, tile: &mut [u8], lane: usize) -> Result<u32, Fault> {
        self.enter_without_arena(tile, lane, None)
    }

    #[inline]
    fn with_arena(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
        arena: &mut [u8],
    ) -> Result<u32, Fault> {
        self.bound.lend(Memory::new(arena))?;
        // SAFETY: The arena is borrowed until this returns.
        unsafe { self.enter(tile, lane, scalars) }
    }

    #[inline(always)]
    fn run(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
        mut go_on: impl FnMut(&mut H, &mut [u8], u32) -> Result<bool, Fault>,
    ) -> Result<u32, Fault> {
        let mut token = self.enter_without_arena(tile, lane, scalars)?;
        self.bound.pass(self.words.as_ptr().wrapping_add(self.step_words));
        let (step, [_, _, out]) = (self.step, self.place(tile, lane));
        while token != 0 && go_on(&mut self.bound.host, tile, token)? {
            let place = [tile.as_mut_ptr().expose_provenance() as u64, lane as u64, out];
            // SAFETY: As in `enter`, which checked this tile and this stack. `go_on` can change neither.
            token = unsafe { self.bound.call_again(step, place) }? as u32;
        }
        Ok(token)
    }

    #[inline]
    fn out(&self) -> &[u64] {
        &self.words[..self.out_words]
    }

    #[inline]
    fn host(&mut self) -> &mut H {
        &mut self.bound.host
    }

    #[inline]
    fn host_and_out(&mut self) -> (&mut H, &mut [u64]) {
        (&mut self.bound.host, &mut self.words[..self.out_words])
    }
}
