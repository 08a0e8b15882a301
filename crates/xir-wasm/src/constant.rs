//! Constant expressions.

use wasmparser::{ConstExpr, Operator};
use xir_core::{BinOp, Const, Scalar};

/// A step of an expression, in postfix order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Value(Const),
    /// The value of an imported global.
    Global(u32),
    Binary(BinOp),
}

/// A constant expression.
#[derive(Clone, Debug)]
pub(crate) enum Init {
    Value(Const),
    /// A number that depends on a global whose value is not known yet.
    Computed(Box<[Step]>),
    Function(u32),
    Null,
}

impl Init {
    pub(crate) fn read(expr: &ConstExpr<'_>) -> wasmparser::Result<Self> {
        use Operator::*;
        let mut steps = Vec::new();
        for op in expr.get_operators_reader() {
            steps.extend(match op? {
                RefFunc { function_index } => return Ok(Self::Function(function_index)),
                RefNull { .. } => return Ok(Self::Null),
                GlobalGet { global_index } => Some(Step::Global(global_index)),
                I32Add | I64Add => Some(Step::Binary(BinOp::Add)),
                I32Sub | I64Sub => Some(Step::Binary(BinOp::Sub)),
                I32Mul | I64Mul => Some(Step::Binary(BinOp::Mul)),
                other => literal(&other).map(Step::Value),
            });
        }
        Ok(Self::Computed(steps.into()))
    }

    /// The number, if it has been folded to one.
    pub(crate) fn value(&self) -> Option<Const> {
        if let Self::Value(value) = *self { Some(value) } else { None }
    }

    /// The steps that remain to be computed.
    pub(crate) fn steps(&self) -> &[Step] {
        if let Self::Computed(steps) = self { steps } else { &[] }
    }

    /// Becomes its value, if all the `globals` that it reads are known.
    pub(crate) fn fold(&mut self, globals: &[Option<Const>]) {
        let step = |mut stack: Vec<Const>, step: &Step| {
            let value = match *step {
                Step::Value(value) => value,
                Step::Global(global) => globals[global as usize]?,
                Step::Binary(op) => {
                    let (b, a) = (stack.pop()?, stack.pop()?);
                    let apply = match op {
                        BinOp::Add => u64::wrapping_add,
                        BinOp::Sub => u64::wrapping_sub,
                        _ => u64::wrapping_mul,
                    };
                    Const::new(a.ty(), apply(a.bits(), b.bits()))
                }
            };
            stack.push(value);
            Some(stack)
        };
        if let Some(&[value]) = self.steps().iter().try_fold(Vec::new(), step).as_deref() {
            *self = Self::Value(value);
        }
    }
}

/// The value of a `const` instruction.
#[inline]
pub(crate) fn literal(op: &Operator<'_>) -> Option<Const> {
    match *op {
        Operator::I32Const { value } => Some(value.into()),
        Operator::I64Const { value } => Some(value.into()),
        Operator::F32Const { value } => Some(Const::new(Scalar::F32, value.bits().into())),
        Operator::F64Const { value } => Some(Const::new(Scalar::F64, value.bits())),
        _ => None,
    }
}
