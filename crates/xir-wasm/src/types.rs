//! WebAssembly's types as XIR's scalars.
//!
//! A number is one scalar. An `exnref` is the exception itself, by value, as [`crate::exception`] lays it out.
//! No other reference has scalars.

use std::collections::HashMap;

use wasmparser::{AbstractHeapType, FuncType, HeapType, ValType};
use xir_core::Scalar;

use crate::exception;

/// The scalar for `ty`, if it is a number.
pub(crate) fn scalar(ty: ValType) -> Option<Scalar> {
    number(ty).map(|scalars| scalars[0])
}

fn number(ty: ValType) -> Option<&'static [Scalar]> {
    match ty {
        ValType::I32 => Some(&[Scalar::I32]),
        ValType::I64 => Some(&[Scalar::I64]),
        ValType::F32 => Some(&[Scalar::F32]),
        ValType::F64 => Some(&[Scalar::F64]),
        ValType::V128 | ValType::Ref(_) => None,
    }
}

pub(crate) fn is_exnref(ty: ValType) -> bool {
    ty.as_reference_type().is_some_and(|it| holds_exceptions(it.heap_type()))
}

pub(crate) fn holds_exceptions(heap: HeapType) -> bool {
    matches!(heap, HeapType::Abstract { ty: AbstractHeapType::Exn | AbstractHeapType::NoExn, .. })
}

/// Whether `ty` is a reference that is not translated.
pub(crate) fn is_refused(ty: ValType) -> bool {
    ty.is_reference_type() && !is_exnref(ty)
}

/// A function type.
#[derive(Debug)]
pub(crate) struct Signature {
    pub(crate) declared: FuncType,
    pub(crate) params: Vec<Scalar>,
    pub(crate) results: Vec<Scalar>,
    /// Whether it has references that are not translated, which the lists above lack.
    pub(crate) references: bool,
    /// The first type that equals it.
    pub(crate) canonical: u32,
}

impl Signature {
    /// The payload of a tag of this type, if it is all numbers. An exception inside another would have no bound.
    pub(crate) fn payload(&self) -> Option<&[Scalar]> {
        (!self.declared.params().iter().any(ValType::is_reference_type)).then_some(&self.params)
    }
}

/// A module's types.
#[derive(Debug, Default)]
pub(crate) struct Types {
    signatures: Vec<Signature>,
    /// The words of an `exnref`: as many as the widest tag needs.
    pub(crate) exnref: Vec<Scalar>,
}

impl Types {
    /// Lowers the `declared` types, of which `tags` are those of the module's tags.
    pub(crate) fn new(declared: Vec<FuncType>, tags: impl Iterator<Item = u32>) -> Self {
        let words = |ty: u32| {
            let payload: Vec<_> = declared[ty as usize].params().iter().copied().filter_map(scalar).collect();
            exception::words(&payload)
        };
        let mut types =
            Self { signatures: Vec::new(), exnref: vec![Scalar::I64; tags.map(words).fold(1, usize::max)] };
        let mut first = HashMap::new();
        for (declared, index) in declared.into_iter().zip(0..) {
            let scalars = |list: &[ValType]| list.iter().flat_map(|&ty| types.scalars(ty)).copied().collect();
            types.signatures.push(Signature {
                params: scalars(declared.params()),
                results: scalars(declared.results()),
                references: declared.params().iter().chain(declared.results()).copied().any(is_refused),
                canonical: *first.entry(declared.clone()).or_insert(index),
                declared,
            });
        }
        types
    }

    /// The scalars of a value of type `ty`.
    pub(crate) fn scalars(&self, ty: ValType) -> &[Scalar] {
        number(ty).unwrap_or(if is_exnref(ty) { &self.exnref } else { &[] })
    }
}

impl std::ops::Index<u32> for Types {
    type Output = Signature;

    fn index(&self, ty: u32) -> &Signature {
        &self.signatures[ty as usize]
    }
}
