//! The pure operators and the types that each accepts. What they compute is in `eval`.

use super::{Scalar, keywords};

keywords! {
    /// An operator with one operand, whose result has the same type.
    #[non_exhaustive]
    UnOp {
        Copy = "copy",
        Neg = "neg",
        Not = "not",
        Sqrt = "sqrt",
        Abs = "abs",
        Floor = "floor",
        Ceil = "ceil",
        /// Rounds toward zero.
        Ftrunc = "ftrunc",
        /// Rounds to the nearest integer, ties to even.
        Nearest = "nearest",
        /// Leading zeros; the width for 0.
        Clz = "clz",
        /// Trailing zeros; the width for 0.
        Ctz = "ctz",
        Popcnt = "popcnt",
    }
}

impl UnOp {
    /// Whether it is defined on `ty`.
    pub fn accepts(self, ty: Scalar) -> bool {
        match self {
            Self::Copy => true,
            Self::Neg => ty != Scalar::Bool,
            Self::Not => !ty.is_float(),
            Self::Sqrt | Self::Abs | Self::Floor | Self::Ceil | Self::Ftrunc | Self::Nearest => ty.is_float(),
            Self::Clz | Self::Ctz | Self::Popcnt => ty.is_int(),
        }
    }
}

keywords! {
    /// An operator whose two operands and result have one type.
    #[non_exhaustive]
    BinOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        Div = "div",
        Sdiv = "sdiv",
        Udiv = "udiv",
        Srem = "srem",
        Urem = "urem",
        And = "and",
        Or = "or",
        Xor = "xor",
        Shl = "shl",
        Lshr = "lshr",
        Ashr = "ashr",
        Rotl = "rotl",
        Rotr = "rotr",
        /// The high half of the signed product.
        Smulh = "smulh",
        /// The high half of the unsigned product.
        Umulh = "umulh",
        Smin = "smin",
        Smax = "smax",
        Umin = "umin",
        Umax = "umax",
        /// NaN if either is; -0 is less than 0.
        Min = "min",
        /// NaN if either is; -0 is less than 0.
        Max = "max",
        /// The first operand with the sign bit of the second.
        Copysign = "copysign",
    }
}

impl BinOp {
    /// Whether it is defined on `ty`.
    pub fn accepts(self, ty: Scalar) -> bool {
        match self {
            Self::Add | Self::Sub | Self::Mul => ty != Scalar::Bool,
            Self::Div | Self::Min | Self::Max | Self::Copysign => ty.is_float(),
            Self::And | Self::Or | Self::Xor => !ty.is_float(),
            _ => ty.is_int(),
        }
    }

    /// Whether it is an integer division or remainder, which can trap.
    pub fn divides(self) -> bool {
        matches!(self, Self::Sdiv | Self::Udiv | Self::Srem | Self::Urem)
    }

    /// Whether its operands may change places.
    pub fn commutes(self) -> bool {
        use BinOp::*;
        matches!(self, Add | Mul | And | Or | Xor | Smulh | Umulh | Smin | Smax | Umin | Umax | Min | Max)
    }
}

keywords! {
    /// A comparison of two operands of one type, which gives a `bool`.
    #[non_exhaustive]
    CmpOp {
        Eq = "eq",
        Ne = "ne",
        Slt = "slt",
        Sle = "sle",
        Sgt = "sgt",
        Sge = "sge",
        Ult = "ult",
        Ule = "ule",
        Ugt = "ugt",
        Uge = "uge",
        Lt = "lt",
        Le = "le",
        Gt = "gt",
        Ge = "ge",
    }
}

impl CmpOp {
    /// Whether it is defined on `ty`.
    pub fn accepts(self, ty: Scalar) -> bool {
        match self {
            Self::Eq | Self::Ne => true,
            Self::Lt | Self::Le | Self::Gt | Self::Ge => ty.is_float(),
            _ => ty.is_int(),
        }
    }

    /// The comparison that gives the same answer when the operands change places.
    pub fn swapped(self) -> Self {
        use CmpOp::*;
        match self {
            Eq | Ne => self,
            Slt => Sgt,
            Sle => Sge,
            Sgt => Slt,
            Sge => Sle,
            Ult => Ugt,
            Ule => Uge,
            Ugt => Ult,
            Uge => Ule,
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
        }
    }

    /// The comparison that gives the opposite answer. NaN leaves the float orderings without one.
    pub fn negated(self) -> Option<Self> {
        use CmpOp::*;
        Some(match self {
            Eq => Ne,
            Ne => Eq,
            Slt => Sge,
            Sle => Sgt,
            Sgt => Sle,
            Sge => Slt,
            Ult => Uge,
            Ule => Ugt,
            Ugt => Ule,
            Uge => Ult,
            Lt | Le | Gt | Ge => return None,
        })
    }
}

keywords! {
    /// A conversion between scalar types.
    #[non_exhaustive]
    CastOp {
        Zext = "zext",
        Sext = "sext",
        Trunc = "trunc",
        Sitof = "sitof",
        /// Toward zero, saturating; NaN gives 0.
        Ftosi = "ftosi",
        Fconv = "fconv",
        Bitcast = "bitcast",
        Uitof = "uitof",
        /// Toward zero, saturating; NaN gives 0.
        Ftoui = "ftoui",
    }
}

impl CastOp {
    /// Whether it converts `from` to `to`.
    pub fn accepts(self, from: Scalar, to: Scalar) -> bool {
        match self {
            Self::Zext => !from.is_float() && to.is_int() && from.bits() < to.bits(),
            Self::Sext => from.is_int() && to.is_int() && from.bits() < to.bits(),
            Self::Trunc => from.is_int() && to.is_int() && from.bits() > to.bits(),
            Self::Sitof | Self::Uitof => from.is_int() && to.is_float(),
            Self::Ftosi | Self::Ftoui => from.is_float() && to.is_int(),
            Self::Fconv => from.is_float() && to.is_float() && from != to,
            Self::Bitcast => from.is_float() != to.is_float() && from.bits() == to.bits(),
        }
    }
}
