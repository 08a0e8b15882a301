//! Calls: direct or through a table, and with or without `try`.

use smallvec::SmallVec;

use super::{Func, FuncTable, Op, Value};

/// The parts of a direct call without `try`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// Who is called.
    pub callee: Func,
    /// One for each of its parameters.
    pub args: Vec<Value>,
    /// One for each of its results, or none to drop them.
    pub results: SmallVec<[Value; 4]>,
}

/// Whom a `call` or a `new` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Callee {
    /// `@f`
    Func(Func),
    /// `@t[i]`. The index is the instruction's first operand.
    Table(FuncTable),
}

impl Callee {
    /// Splits an instruction's `operands` into the index, if it has one, and the arguments.
    pub fn split(self, operands: &[Value]) -> (Option<Value>, &[Value]) {
        match (self, operands) {
            (Self::Table(_), [index, args @ ..]) => (Some(*index), args),
            _ => (None, operands),
        }
    }
}

impl From<Func> for Callee {
    fn from(func: Func) -> Self {
        Self::Func(func)
    }
}

impl From<FuncTable> for Callee {
    fn from(table: FuncTable) -> Self {
        Self::Table(table)
    }
}

/// The results of an instruction that may stand under `try`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The two results of `try`, if it has them, and then the instruction's own.
    values: SmallVec<[Value; 4]>,
    catches: bool,
}

impl Outcome {
    /// The instruction's own `results`, after those of `try` if it is `caught`: whether it threw, and what.
    pub fn new(caught: Option<[Value; 2]>, results: impl IntoIterator<Item = Value>) -> Self {
        Self { values: caught.into_iter().flatten().chain(results).collect(), catches: caught.is_some() }
    }

    /// The `bool` and the `i64` that `try` gives, if the instruction has one.
    #[inline]
    pub fn caught(&self) -> Option<[Value; 2]> {
        self.catches.then(|| [self.values[0], self.values[1]])
    }

    /// The instruction's own results.
    #[inline]
    pub fn results(&self) -> &[Value] {
        &self.values[2 * usize::from(self.catches)..]
    }

    #[inline]
    pub(crate) fn all(&self) -> &[Value] {
        &self.values
    }

    #[inline]
    pub(crate) fn all_mut(&mut self) -> &mut [Value] {
        &mut self.values
    }
}

/// The parts of a call that has a `try`, goes through a table, or both.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Invoke {
    /// Who is called.
    pub callee: Callee,
    /// The index into a table, then the arguments.
    pub operands: Vec<Value>,
    /// What it defines. Without `try`, it may drop the callee's results.
    pub outcome: Outcome,
}

/// A call of any form: see [`Op::as_call`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallSite<'a> {
    /// Who is called.
    pub callee: Callee,
    /// The index, if that is a table.
    pub index: Option<Value>,
    /// One for each of the callee's parameters.
    pub args: &'a [Value],
    /// Under `try`: whether the callee threw, and what.
    pub caught: Option<[Value; 2]>,
    /// One for each of the callee's results, or none if they are dropped.
    pub results: &'a [Value],
}

impl Op {
    /// A call of `callee`.
    pub fn call(callee: Func, args: Vec<Value>, results: impl IntoIterator<Item = Value>) -> Self {
        Self::Call(Box::new(Call { callee, args, results: results.into_iter().collect() }))
    }

    /// A call of any form. For a table, the first of `operands` is the index. A direct call without `try` is
    /// always an [`Op::Call`].
    pub fn invoke(callee: Callee, operands: Vec<Value>, outcome: Outcome) -> Self {
        match callee {
            Callee::Func(func) if !outcome.catches => Self::call(func, operands, outcome.values),
            _ => Self::Invoke(Box::new(Invoke { callee, operands, outcome })),
        }
    }

    /// Its parts, if it is an [`Op::Call`] or an [`Op::Invoke`].
    #[inline]
    pub fn as_call(&self) -> Option<CallSite<'_>> {
        match self {
            Self::Call(call) => {
                let Call { callee, args, results } = &**call;
                Some(CallSite { callee: Callee::Func(*callee), index: None, args, caught: None, results })
            }
            Self::Invoke(invoke) => {
                let Invoke { callee, operands, outcome } = &**invoke;
                let (index, args) = callee.split(operands);
                Some(CallSite {
                    callee: *callee,
                    index,
                    args,
                    caught: outcome.caught(),
                    results: outcome.results(),
                })
            }
            _ => None,
        }
    }

    /// The results of its `try`, if it has one: whether it threw, and what.
    #[inline]
    pub fn caught(&self) -> Option<[Value; 2]> {
        match self {
            Self::Invoke(invoke) => invoke.outcome.caught(),
            Self::Step(step) => step.outcome.caught(),
            Self::Receive(outcome) => outcome.caught(),
            _ => None,
        }
    }
}
