//! Calls from machine code to the host's externs.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU8;
use std::{array, ptr, slice};

use smallvec::SmallVec;
use x64_decode_check::{Param, Signature};
use xir_core::host::{Arg, Buf, Fault, Host, Link, Linked, Memory};
use xir_core::{Const, Scalar, Type};

/// A call with at most this many parameters, and as many results, keeps them on the stack.
const SHORT: usize = 12;

/// A call with at most this many scalars and one result takes them without a loop.
pub(super) const FEW: usize = 4;

/// One of the code's externs, linked to a host.
pub(super) struct Extern<'a> {
    signature: &'a Signature,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    Words(Shortcut),
    Few(Few),
    Args(Link),
    Missing,
}

/// An extern of a few scalars.
#[derive(Clone, Copy)]
pub(super) struct Few {
    link: Link,
    params: [Scalar; FEW],
    count: u8,
    result: Option<Scalar>,
}

impl Few {
    fn new(link: Link, params: &[Type], results: &[Scalar]) -> Option<Self> {
        let mut few = Self {
            link,
            params: [Scalar::I64; FEW],
            count: params.len() as u8,
            result: results.first().copied(),
        };
        for (at, param) in params.iter().enumerate() {
            *few.params.get_mut(at)? = param.scalar()?;
        }
        (results.len() <= 1).then_some(few)
    }

    #[inline(always)]
    pub(super) fn count(&self) -> usize {
        self.count.into()
    }

    /// Builds `N` arguments, and passes those that the extern has.
    ///
    /// # Safety
    /// As for [`Extern::call`].
    #[inline(always)]
    pub(super) unsafe fn call<const N: usize>(
        &self,
        host: &mut impl Host,
        words: *mut u64,
    ) -> Result<(), Fault> {
        let count = self.count().min(N);
        // SAFETY: There is a word for each parameter.
        let word = |at: usize| if at < count { unsafe { words.add(at).read() } } else { 0 };
        let args: [_; N] = array::from_fn(|at| Arg::Scalar(Const::new(self.params[at], word(at))));
        let Some(ty) = self.result else { return host.call(self.link, &args[..count], &mut []) };
        let mut results = [Const::new(ty, 0)];
        host.call(self.link, &args[..count], &mut results)?;
        // SAFETY: There is room for the result.
        unsafe { words.write(Const::new(ty, results[0].bits()).bits()) };
        Ok(())
    }
}

/// A function of the host that works on the code's own words.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    pub(super) link: Link,
    /// The words that the code passes.
    len: usize,
}

impl Shortcut {
    /// The host may leave any bits in them: the code loads each result at the width of its type.
    ///
    /// # Safety
    /// As for [`Extern::call`], and the slice is not used after the extern returns.
    #[inline(always)]
    pub(super) unsafe fn words<'a>(self, words: *mut u64) -> &'a mut [u64] {
        // SAFETY: There is a word for each scalar or result in the code's own stack frame, which nothing else reaches.
        // Those that are only for results hold what the machine's stack held, and any bits are a `u64`.
        unsafe { slice::from_raw_parts_mut(words, self.len) }
    }
}

impl<'a> Extern<'a> {
    pub(super) fn link(signature: &'a Signature, host: &mut impl Host) -> Self {
        let ty = |param: &Param| match *param {
            Param::Scalar(ty) => Some(Type::Scalar(ty)),
            Param::Ref(shape, _) => Some(Type::Ref(shape)),
            Param::Buf(element) => Some(Type::Buf(element)),
            _ => None,
        };
        let (params, results) = (&signature.params, &signature.results);
        let mut types = SmallVec::<[_; SHORT]>::new();
        params.iter().map_while(ty).for_each(|ty| types.push(ty));
        let is_known = types.len() == params.len();
        let Some(link) = is_known.then(|| host.link_extern(&signature.name, &types, results)).flatten()
        else {
            return Self { signature, way: Way::Missing };
        };
        let scalars = params.iter().all(|param| matches!(param, Param::Scalar(_)));
        let shortcut = scalars.then(|| host.shortcut(Linked::Extern(link))).flatten();
        let len = params.len().max(results.len());
        let way = match shortcut {
            Some(link) => Way::Words(Shortcut { link, len }),
            None => Few::new(link, &types, results).map_or(Way::Args(link), Way::Few),
        };
        Self { signature, way }
    }

    /// The quicker way to call it, if it has one.
    #[inline(always)]
    pub(super) fn shortcut(&self) -> Option<Shortcut> {
        if let Way::Words(shortcut) = self.way { Some(shortcut) } else { None }
    }

    /// Its signature, if that is a few scalars and it has no shortcut.
    #[inline(always)]
    pub(super) fn few(&self) -> Option<&Few> {
        if let Way::Few(few) = &self.way { Some(few) } else { None }
    }

    /// # Safety
    /// `words` are what the code passes to this extern, with room for its results.
    #[inline(always)]
    pub(super) unsafe fn call(&self, host: &mut impl Host, words: *mut u64) -> Result<(), Fault> {
        match self.way {
            // SAFETY: The caller vouches for the words.
            Way::Few(few) => unsafe { few.call::<FEW>(host, words) },
            // SAFETY: Likewise.
            Way::Args(link) => unsafe { self.call_with_args(host, link, words) },
            // SAFETY: Likewise.
            Way::Words(shortcut) => host.call_words(shortcut.link, unsafe { shortcut.words(words) }),
            Way::Missing => Err(Fault::NoExtern(self.signature.name.as_str().into())),
        }
    }

    /// # Safety
    /// As for [`Self::call`].
    #[inline(never)]
    unsafe fn call_with_args(&self, host: &mut impl Host, link: Link, words: *mut u64) -> Result<(), Fault> {
        let Signature { params, results: types, .. } = self.signature;
        let (mut short_args, mut short_results) =
            ([MaybeUninit::uninit(); SHORT], [MaybeUninit::uninit(); SHORT]);
        let mut long;
        let (args, results) = if params.len() <= SHORT && types.len() <= SHORT {
            (&mut short_args[..params.len()], &mut short_results[..types.len()])
        } else {
            long = (Box::new_uninit_slice(params.len()), Box::new_uninit_slice(types.len()));
            (&mut *long.0, &mut *long.1)
        };
        let mut rest = words;
        for (slot, &param) in args.iter_mut().zip(params) {
            // SAFETY: The words are those of the parameters, in order.
            unsafe { take_arg(param, &mut rest, slot) };
        }
        for (slot, &ty) in results.iter_mut().zip(types) {
            slot.write(Const::new(ty, 0));
        }
        // SAFETY: The loops have written every element.
        let (args, results) = unsafe { (args.assume_init_ref(), results.assume_init_mut()) };
        host.call(link, args, results)?;
        for (at, (result, &ty)) in results.iter().zip(types).enumerate() {
            // SAFETY: There is room for a word for each result.
            unsafe { words.add(at).write(Const::new(ty, result.bits()).bits()) };
        }
        Ok(())
    }
}

/// Takes the words of one argument. Each kind is written in place, since a copy would wait for its narrow stores.
///
/// # Safety
/// `words` points to what the code passes for `param`, and the argument is not used after the extern returns.
#[inline(always)]
unsafe fn take_arg(param: Param, words: &mut *mut u64, slot: &mut MaybeUninit<Arg<'_>>) {
    // SAFETY: It is called once for each word of the parameter.
    let mut next = || unsafe { (words.read(), *words = words.add(1)).0 };
    let memory = |address: u64, bytes: u64| {
        let start = ptr::with_exposed_provenance::<AtomicU8>(address as usize);
        // SAFETY: The code passes only places within its slots, which it has initialised, or within what it was
        // given. They outlive this call, and `Host::call` cannot keep them. Atomics allow any aliasing.
        Memory::from(unsafe { slice::from_raw_parts(start, bytes as usize) })
    };
    if let Param::Scalar(ty) = param {
        slot.write(Arg::Scalar(Const::new(ty, next())));
        return;
    }
    match param {
        Param::Ref(_, bytes) => slot.write(Arg::Ref(memory(next(), bytes.into()))),
        Param::Buf(ty) => {
            slot.write(Arg::Buf(Buf::from_memory(ty, memory(next(), next() * u64::from(ty.size())))))
        }
        _ => unreachable!("an extern with another kind of parameter is not linked"),
    };
}
