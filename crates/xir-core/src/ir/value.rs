//! Values. A literal is a value too, so that every operand is one dense id.

use cranelift_entity::PrimaryMap;
use serde::{Deserialize, Serialize};

use super::{Names, Scalar, Shape, Type};

crate::id! {
    /// An operand or result within one function: a variable with one definition, or a literal with none.
    pub Value, "v"
}

/// A scalar as its type and its bits, zero-extended to a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(Scalar, u64)", into = "(Scalar, u64)")]
pub struct Const {
    ty: Scalar,
    bits: u64,
}

impl Const {
    /// The low bits of `bits`, as many as `ty` has.
    #[inline]
    pub const fn new(ty: Scalar, bits: u64) -> Self {
        Self { ty, bits: bits & ty.mask() }
    }

    /// Its type.
    #[inline]
    pub const fn ty(self) -> Scalar {
        self.ty
    }

    /// Its bits, zero-extended.
    #[inline]
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// Its bits, sign-extended.
    #[inline]
    pub const fn signed(self) -> i64 {
        self.ty.signed(self.bits)
    }
}

impl From<(Scalar, u64)> for Const {
    fn from((ty, bits): (Scalar, u64)) -> Self {
        Self::new(ty, bits)
    }
}

impl From<Const> for (Scalar, u64) {
    fn from(value: Const) -> Self {
        (value.ty, value.bits)
    }
}

macro_rules! const_from {
    ($($rust:ty => $scalar:ident, |$x:ident| $bits:expr;)*) => {$(
        impl From<$rust> for Const {
            #[inline]
            fn from($x: $rust) -> Self {
                Self::new(Scalar::$scalar, $bits as u64)
            }
        }
    )*};
}

const_from! {
    bool => Bool, |x| x;
    i8 => I8, |x| x;
    i16 => I16, |x| x;
    i32 => I32, |x| x;
    i64 => I64, |x| x;
    f32 => F32, |x| x.to_bits();
    f64 => F64, |x| x.to_bits();
}

/// Eight bytes, since a function has about two values for each instruction.
#[derive(Clone, Copy, Debug)]
enum Def {
    Scalar(Scalar),
    Ref(Shape),
    Buf(Scalar),
    /// A literal whose bits fit here.
    Narrow(Scalar, u32),
    /// A literal whose bits are at this index of [`Values::wide`].
    Wide(Scalar, u32),
}

const _: () = assert!(size_of::<Def>() == 8);

impl From<Type> for Def {
    #[inline]
    fn from(ty: Type) -> Self {
        match ty {
            Type::Scalar(scalar) => Self::Scalar(scalar),
            Type::Ref(shape) => Self::Ref(shape),
            Type::Buf(element) => Self::Buf(element),
        }
    }
}

/// A function's values. The accessors panic on a value of another function.
///
/// Equal literals need not share an id, and ids that nothing mentions do no harm.
#[derive(Clone, Debug, Default)]
pub struct Values {
    defs: PrimaryMap<Value, Def>,
    wide: Vec<u64>,
    /// Names without the `%`.
    pub names: Names<Value>,
}

impl Values {
    /// A new variable, which still needs its definition.
    #[inline]
    pub fn var(&mut self, ty: impl Into<Type>) -> Value {
        self.defs.push(Def::from(ty.into()))
    }

    /// A new literal.
    #[inline]
    pub fn literal(&mut self, value: impl Into<Const>) -> Value {
        let def = self.intern(value.into());
        self.defs.push(def)
    }

    #[inline]
    fn intern(&mut self, Const { ty, bits }: Const) -> Def {
        if let Ok(bits) = bits.try_into() {
            return Def::Narrow(ty, bits);
        }
        if self.wide.last() != Some(&bits) {
            self.wide.push(bits);
        }
        Def::Wide(ty, self.wide.len() as u32 - 1)
    }

    /// A new value like `value` of `other`: the same literal, or a variable of that type and name.
    #[inline]
    pub fn import(&mut self, other: &Self, value: Value) -> Value {
        let new = match other.defs[value] {
            Def::Wide(ty, at) => self.literal(Const { ty, bits: other.wide[at as usize] }),
            def => self.defs.push(def),
        };
        if let Some(name) = other.names.get(value) {
            self.names.set(new, name);
        }
        new
    }

    /// Turns `value` into a literal everywhere it is used. Its definition must be removed.
    #[inline]
    pub fn set_literal(&mut self, value: Value, to: Const) {
        self.defs[value] = self.intern(to);
    }

    /// Makes `value` a variable of type `ty`.
    #[inline]
    #[doc(hidden)]
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.defs[value] = ty.into();
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        match self.defs[value] {
            Def::Scalar(scalar) | Def::Narrow(scalar, _) | Def::Wide(scalar, _) => Type::Scalar(scalar),
            Def::Ref(shape) => Type::Ref(shape),
            Def::Buf(element) => Type::Buf(element),
        }
    }

    /// The type of `value`, if it is a scalar.
    #[inline]
    pub fn scalar(&self, value: Value) -> Option<Scalar> {
        self.ty(value).scalar()
    }

    /// The literal, if `value` is one.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<Const> {
        match self.defs[value] {
            Def::Scalar(_) | Def::Ref(_) | Def::Buf(_) => None,
            Def::Narrow(ty, bits) => Some(Const { ty, bits: bits.into() }),
            Def::Wide(ty, at) => Some(Const { ty, bits: self.wide[at as usize] }),
        }
    }

    /// Whether `value` is a literal.
    #[inline]
    pub(crate) fn is_literal(&self, value: Value) -> bool {
        matches!(self.defs[value], Def::Narrow(..) | Def::Wide(..))
    }

    /// How many ids there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.defs.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.defs.is_empty()
    }

    /// Every id, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        self.defs.keys()
    }

    /// Makes room for `more` values.
    pub fn reserve(&mut self, more: usize) {
        self.defs.reserve(more);
    }
}
