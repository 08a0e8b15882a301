//! Rust closures whose types state their signature.

use super::{Fault, Primitive};
use crate::{Const, Scalar};

/// The most parameters or results of a [`Typed`] closure.
pub(super) const MOST_WORDS: usize = 12;

pub(super) mod sealed {
    use super::{Fault, Scalar};

    pub trait Results {
        const TYPES: &[Scalar];

        fn store(self, words: &mut [u64]) -> Result<(), Fault>;
    }

    pub trait Typed<Params> {
        const PARAMS: &[Scalar];
        const RESULTS: &[Scalar];

        /// As [`crate::host::Host::call_words`].
        fn call(&mut self, words: &mut [u64]) -> Result<(), Fault>;
    }
}

/// What a [`Typed`] closure can return: a [`Primitive`], a tuple of up to 12, or either in a `Result<_, Fault>`.
pub trait Results: sealed::Results {}

impl<T: sealed::Results> Results for T {}

/// A closure that takes up to 12 [`Primitive`]s and returns [`Results`], such as `|a: i64, b: f32| -> i64`.
pub trait Typed<Params>: sealed::Typed<Params> {}

impl<Params, F: sealed::Typed<Params>> Typed<Params> for F {}

impl<T: Primitive> sealed::Results for T {
    const TYPES: &[Scalar] = &[T::SCALAR];

    #[inline]
    fn store(self, words: &mut [u64]) -> Result<(), Fault> {
        (self,).store(words)
    }
}

impl<T: Results> sealed::Results for Result<T, Fault> {
    const TYPES: &[Scalar] = T::TYPES;

    #[inline]
    fn store(self, words: &mut [u64]) -> Result<(), Fault> {
        self?.store(words)
    }
}

/// Implements both traits for the types so far, and then for one more at a time.
macro_rules! arities {
    ($($ty:ident $at:tt)*; $($next:ident $next_at:tt $($rest:tt)*)?) => {
        #[allow(unused_variables, reason = "with no types, no word is touched")]
        impl<$($ty: Primitive),*> sealed::Results for ($($ty,)*) {
            const TYPES: &[Scalar] = &[$($ty::SCALAR),*];

            #[inline]
            fn store(self, words: &mut [u64]) -> Result<(), Fault> {
                $(words[$at] = self.$at.to_const().bits();)*
                Ok(())
            }
        }

        impl<Run: FnMut($($ty),*) -> R, R: Results, $($ty: Primitive),*> sealed::Typed<($($ty,)*)> for Run {
            const PARAMS: &[Scalar] = &[$($ty::SCALAR),*];
            const RESULTS: &[Scalar] = R::TYPES;

            #[inline]
            fn call(&mut self, words: &mut [u64]) -> Result<(), Fault> {
                self($($ty::from_const(Const::new($ty::SCALAR, words[$at]))),*).store(words)
            }
        }

        arities!(@more $($ty $at)*; $($next $next_at $($rest)*)?);
    };
    (@more $($ty:ident $at:tt)*;) => {};
    (@more $($ty:ident $at:tt)*; $next:ident $next_at:tt $($rest:tt)*) => {
        arities!($($ty $at)* $next $next_at; $($rest)*);
    };
}

arities!(; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
