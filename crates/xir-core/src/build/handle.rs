//! What a front end holds while it builds a function. Each handle knows its builder.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Block, Const, Scalar, Value};

/// Tells builders apart. It never reaches the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Owner(u32);

impl Owner {
    pub(super) fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A value that never changes: a parameter, a result or a literal. Its definition must dominate its uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Val(pub(super) Owner, pub(super) Value);

/// A scalar variable, usable anywhere in its function. It is zero until it is first written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub(super) Owner, pub(super) Value);

/// A block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(super) Owner, pub(super) Block);

/// What an instruction takes: a [`Val`], what a [`Var`] holds at that point, a [`Const`], or a Rust literal.
///
/// A Rust literal takes its type from its place, as in XIR text: an integer must fit the width as signed or
/// unsigned, and a float is rounded. Where nothing else gives a type, it keeps its own.
#[derive(Clone, Copy, Debug)]
pub struct Operand(pub(super) Kind);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Value(Owner, Value),
    Exact(Const),
    Int(Scalar, i128),
    Float(Scalar, f64),
}

impl Operand {
    pub(super) fn is_untyped(self) -> bool {
        matches!(self.0, Kind::Int(..) | Kind::Float(..))
    }

    /// The literal that it is in a place of type `ty`, if it is a literal and fits.
    pub(super) fn literal(self, ty: Scalar) -> Option<Const> {
        match self.0 {
            Kind::Exact(value) => (value.ty() == ty).then_some(value),
            Kind::Int(_, int) if ty.is_int() => {
                let range = -(1 << (ty.bits() - 1))..=i128::from(ty.mask());
                range.contains(&int).then(|| Const::new(ty, int as u64))
            }
            Kind::Float(_, float) if ty == Scalar::F32 => Some((float as f32).into()),
            Kind::Float(_, float) if ty == Scalar::F64 => Some(float.into()),
            _ => None,
        }
    }
}

macro_rules! operand_from {
    ($($($from:ty),+ => |$x:ident| $kind:expr;)*) => {$($(
        impl From<$from> for Operand {
            fn from($x: $from) -> Self {
                Self($kind)
            }
        }
    )+)*};
}

operand_from! {
    Val, &Val, Var => |x| Kind::Value(x.0, x.1);
    Const => |x| Kind::Exact(x);
    bool => |x| Kind::Exact(x.into());
    i8, u8 => |x| Kind::Int(Scalar::I8, x.into());
    i16, u16 => |x| Kind::Int(Scalar::I16, x.into());
    i32, u32 => |x| Kind::Int(Scalar::I32, x.into());
    i64, u64 => |x| Kind::Int(Scalar::I64, x.into());
    f32 => |x| Kind::Float(Scalar::F32, x.into());
    f64 => |x| Kind::Float(Scalar::F64, x);
}
