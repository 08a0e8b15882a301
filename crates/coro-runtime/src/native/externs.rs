//! Calls from machine code to the host's externs.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU8;
use std::{ptr, slice};

use smallvec::SmallVec;
use x64_decode_check::{Param, Signature};
use xir_core::host::{Arg, Buf, Fault, Host, Link, Linked, Memory};
use xir_core::{Const, Type};

/// A call with at most this many parameters, and as many results, keeps them on the stack.
const SHORT: usize = 12;

/// One of the code's externs, linked to a host.
pub(super) struct Extern<'a> {
    signature: &'a Signature,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    /// The host works on the code's own words, of which there are `len`. `mask` has the bits of the first result.
    Words {
        link: Link,
        len: usize,
        mask: u64,
    },
    Args(Link),
    Missing,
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
        let types = params.iter().map(ty).collect::<Option<SmallVec<[_; SHORT]>>>();
        let Some(link) = types.and_then(|types| host.link_extern(&signature.name, &types, results)) else {
            return Self { signature, way: Way::Missing };
        };
        let scalars = params.iter().all(|param| matches!(param, Param::Scalar(_)));
        let way = match scalars.then(|| host.shortcut(Linked::Extern(link))).flatten() {
            Some(link) => {
                let mask = results.first().map_or(0, |&ty| Const::new(ty, u64::MAX).bits());
                Way::Words { link, len: params.len().max(results.len()), mask }
            }
            None => Way::Args(link),
        };
        Self { signature, way }
    }

    /// Whatever the host does, the results are left zero-extended, as the code expects.
    ///
    /// # Safety
    /// `words` are what the code passes to this extern, with room for its results.
    #[inline(always)]
    pub(super) unsafe fn call(&self, host: &mut impl Host, words: *mut u64) -> Result<(), Fault> {
        let Way::Words { link, len, mask } = self.way else {
            // SAFETY: The caller vouches for the words.
            return unsafe { self.call_with_args(host, words) };
        };
        // SAFETY: There is a word for each scalar or result, in the code's own stack frame, which nothing else
        // reaches. Those that are only for results hold whatever the machine's stack held, and any bits are a `u64`.
        let words = unsafe { slice::from_raw_parts_mut(words, len) };
        host.call_words(link, words)?;
        if let [first, rest @ ..] = words {
            *first &= mask;
            if self.signature.results.len() > 1 {
                self.mask_further(rest);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn mask_further(&self, words: &mut [u64]) {
        let results = words.iter_mut().zip(&self.signature.results[1..]);
        results.for_each(|(word, &ty)| *word = Const::new(ty, *word).bits());
    }

    /// # Safety
    /// As for [`Self::call`].
    #[inline(never)]
    unsafe fn call_with_args(&self, host: &mut impl Host, words: *mut u64) -> Result<(), Fault> {
        let Signature { name, params, results: types, .. } = self.signature;
        let Way::Args(link) = self.way else { return Err(Fault::NoExtern(name.as_str().into())) };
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
            slot.write(unsafe { next_arg(param, &mut rest) });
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

/// Takes the words of one argument.
///
/// # Safety
/// `words` points to what the code passes for `param`, and the argument is not used after the extern returns.
#[inline(always)]
unsafe fn next_arg<'a>(param: Param, words: &mut *mut u64) -> Arg<'a> {
    // SAFETY: It is called once for each word of the parameter.
    let mut next = || unsafe { (words.read(), *words = words.add(1)).0 };
    let memory = |address: u64, bytes: u64| {
        let start = ptr::with_exposed_provenance::<AtomicU8>(address as usize);
        // SAFETY: The code passes only places within its slots, which it has initialised, or within what it was
        // given. They outlive this call, and `Host::call` cannot keep them. Atomics allow any aliasing.
        Memory::from(unsafe { slice::from_raw_parts(start, bytes as usize) })
    };
    match param {
        Param::Scalar(ty) => Arg::Scalar(Const::new(ty, next())),
        Param::Ref(_, bytes) => Arg::Ref(memory(next(), bytes.into())),
        Param::Buf(ty) => Arg::Buf(Buf::from_memory(ty, memory(next(), next() * u64::from(ty.size())))),
        _ => unreachable!("an extern with another kind of parameter is not linked"),
    }
}
