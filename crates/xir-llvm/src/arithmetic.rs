//! The pure operators. Where LLVM's own leave something undefined, XIR's meaning is spelt out.

use std::fmt::Display;

use xir_core::{BinOp, CastOp, CmpOp, Op, TrapKind, UnOp, Value};

use crate::body::{Body, temp};
use crate::syntax::{Operand, Ty};

impl Body<'_, '_> {
    /// The instruction that gives the result of `op`, after whatever must come first. `None` if it is unknown.
    pub(crate) fn arithmetic(&mut self, op: &Op) -> Option<String> {
        match *op {
            Op::Unary { op, a, .. } => self.unary(op, self.ty(a), self.value(a)),
            Op::Binary { op, a, b, .. } => self.binary(op, self.ty(a), self.value(a), self.value(b)),
            Op::Compare { op, a, b, .. } => Some(compare(op, self.ty(a), self.value(a), self.value(b))),
            Op::Select { cond, a, b, .. } => {
                let (ty, [cond, a, b]) = (self.ty(a), [cond, a, b].map(|value| self.value(value)));
                Some(format!("select i1 {cond}, {ty} {a}, {ty} {b}"))
            }
            Op::Cast { op, dst, a } => self.cast(op, a, self.ty(dst)),
            _ => None,
        }
    }

    /// A call of an intrinsic whose operands and result are all `ty`.
    pub(crate) fn uniform(&mut self, name: &str, ty: Ty, operands: &[Operand]) -> String {
        let args: Vec<(&dyn Display, &dyn Display)> =
            operands.iter().map(|operand| (&ty as _, operand as _)).collect();
        self.intrinsic(ty, &format!("{name}.{}", ty.suffix()), &args)
    }

    fn unary(&mut self, op: UnOp, ty: Ty, a: Operand) -> Option<String> {
        Some(match op {
            UnOp::Copy => format!("bitcast {ty} {a} to {ty}"),
            UnOp::Neg if ty.0.is_float() => format!("fneg {ty} {a}"),
            UnOp::Neg => format!("sub {ty} 0, {a}"),
            UnOp::Not => format!("xor {ty} {a}, -1"),
            UnOp::Sqrt | UnOp::Floor | UnOp::Ceil => self.uniform(op.name(), ty, &[a]),
            UnOp::Abs => self.uniform("fabs", ty, &[a]),
            UnOp::Ftrunc => self.uniform("trunc", ty, &[a]),
            UnOp::Nearest => self.uniform("roundeven", ty, &[a]),
            UnOp::Popcnt => self.uniform("ctpop", ty, &[a]),
            UnOp::Clz | UnOp::Ctz => {
                let name = format!("{}.{ty}", if op == UnOp::Clz { "ctlz" } else { "cttz" });
                self.intrinsic(ty, &name, &[(&ty, &a), (&"i1", &false)])
            }
            _ => return None,
        })
    }

    fn binary(&mut self, op: BinOp, ty: Ty, a: Operand, b: Operand) -> Option<String> {
        use BinOp::*;
        let bits = ty.0.bits();
        Some(match op {
            Add | Sub | Mul | Div if ty.0.is_float() => format!("f{op} {ty} {a}, {b}"),
            Add | Sub | Mul | And | Or | Xor => format!("{op} {ty} {a}, {b}"),
            Sdiv | Udiv | Srem | Urem => format!("{op} {ty} {a}, {}", self.divisor(op, ty, a, b)),
            Shl | Lshr | Ashr => match b {
                Operand::Literal(count) => format!("{op} {ty} {a}, {}", count.bits() % u64::from(bits)),
                _ => format!("{op} {ty} {a}, {}", temp!(self, "and {ty} {b}, {}", bits - 1)),
            },
            Rotl => self.uniform("fshl", ty, &[a, a, b]),
            Rotr => self.uniform("fshr", ty, &[a, a, b]),
            Smulh | Umulh => {
                let (extend, wide) = (if op == Smulh { "sext" } else { "zext" }, 2 * bits);
                let [a, b] = [a, b].map(|operand| temp!(self, "{extend} {ty} {operand} to i{wide}"));
                let product = temp!(self, "mul i{wide} {a}, {b}");
                format!("trunc i{wide} {} to {ty}", temp!(self, "lshr i{wide} {product}, {bits}"))
            }
            Smin | Smax | Umin | Umax | Copysign => self.uniform(op.name(), ty, &[a, b]),
            Min => self.uniform("minimum", ty, &[a, b]),
            Max => self.uniform("maximum", ty, &[a, b]),
            _ => return None,
        })
    }

    /// Traps as the division must, and gives a divisor for which LLVM's is defined.
    fn divisor(&mut self, op: BinOp, ty: Ty, a: Operand, b: Operand) -> Operand {
        if matches!(b, Operand::Literal(literal) if !matches!(literal.signed(), 0 | -1)) {
            return b;
        }
        let zero = temp!(self, "icmp eq {ty} {b}, 0");
        self.trap_if(zero, TrapKind::DivZero);
        if matches!(op, BinOp::Udiv | BinOp::Urem) {
            return b;
        }
        let minus_one = temp!(self, "icmp eq {ty} {b}, -1");
        if op == BinOp::Srem {
            return temp!(self, "select i1 {minus_one}, {ty} 1, {ty} {b}");
        }
        let least = temp!(self, "icmp eq {ty} {a}, {}", ty.0.signed(1 << (ty.0.bits() - 1)));
        let overflows = temp!(self, "and i1 {least}, {minus_one}");
        self.trap_if(overflows, TrapKind::Overflow);
        b
    }

    fn cast(&mut self, op: CastOp, a: Value, to: Ty) -> Option<String> {
        let (from, a) = (self.ty(a), self.value(a));
        let name = match op {
            CastOp::Zext | CastOp::Sext | CastOp::Trunc | CastOp::Bitcast => op.name(),
            CastOp::Sitof => "sitofp",
            CastOp::Uitof => "uitofp",
            CastOp::Fconv if from.0.size() < to.0.size() => "fpext",
            CastOp::Fconv => "fptrunc",
            CastOp::Ftosi | CastOp::Ftoui => {
                let name = if op == CastOp::Ftosi { "fptosi" } else { "fptoui" };
                return Some(self.intrinsic(
                    to,
                    &format!("{name}.sat.{to}.{}", from.suffix()),
                    &[(&from, &a)],
                ));
            }
            _ => return None,
        };
        Some(format!("{name} {from} {a} to {to}"))
    }
}

/// The conditions have LLVM's names. Of the float ones, `ne` alone holds for a NaN.
fn compare(op: CmpOp, ty: Ty, a: Operand, b: Operand) -> String {
    match op {
        _ if !ty.0.is_float() => format!("icmp {op} {ty} {a}, {b}"),
        CmpOp::Ne => format!("fcmp une {ty} {a}, {b}"),
        _ => format!("fcmp o{op} {ty} {a}, {b}"),
    }
}
