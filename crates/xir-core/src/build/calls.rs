//! Calls, and the instructions on children.

use smallvec::SmallVec;

use super::{Error, FunctionBuilder, Loop, Operand, Result, Val};
use crate::Scalar::I64;
use crate::{Callee, Func, FuncTable, Op, Protocol, Scalar, ShapeData, StepKind, Type, Value};

/// What a `step` or a `raise` gives. The results that do not apply are zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stepped {
    /// Whether the child yielded, and so has not returned.
    pub more: Val,
    /// What it yielded.
    pub yielded: Vec<Val>,
    /// What it returned.
    pub results: Vec<Val>,
}

/// Calls. What the callee throws goes to the [handler](Self::set_handler), or else leaves the function.
impl FunctionBuilder<'_> {
    /// Calls `callee`, and gives its results.
    pub fn call(&mut self, callee: Func, args: &[Operand]) -> Result<Vec<Val>> {
        self.invoke(callee.into(), None, args)
    }

    /// Calls the entry of `table` at `index`, and gives its results.
    pub fn call_table(
        &mut self,
        table: FuncTable,
        index: impl Into<Operand>,
        args: &[Operand],
    ) -> Result<Vec<Val>> {
        self.invoke(table.into(), Some(index.into()), args)
    }

    fn invoke(&mut self, callee: Callee, index: Option<Operand>, args: &[Operand]) -> Result<Vec<Val>> {
        let (operands, results) = self.arguments(callee, index, args)?;
        self.throwing(&results, |outcome| Op::invoke(callee, operands, outcome))
    }

    /// The operands of an instruction that names `callee`, and the types of that callee's results.
    fn arguments(
        &mut self,
        callee: Callee,
        index: Option<Operand>,
        args: &[Operand],
    ) -> Result<(Vec<Value>, SmallVec<[Scalar; 8]>)> {
        let parts = self.module.read();
        let declared = parts.signature(callee)?;
        let (params, results): (SmallVec<[Type; 8]>, _) =
            (declared.param_types().collect(), declared.results[..].into());
        drop(parts);
        let mut operands: Vec<Value> = self.operands("arguments", args, &params)?;
        if let Some(index) = index {
            operands.insert(0, self.operand(index, I64)?);
        }
        Ok((operands, results))
    }
}

/// Children. A child is a slot, from [`Self::alloca`] of a [`super::ModuleBuilder::frame`], or a handle.
impl FunctionBuilder<'_> {
    /// Puts a new instance with these arguments in `slot`. Nothing runs yet.
    pub fn start(&mut self, slot: Val, args: &[Operand]) -> Result {
        let (slot, shape) = self.operand_with(slot, "a ref to a frame", Type::pointee)?;
        let data = self.module.read().module.shapes.data(shape).clone();
        let ShapeData::Frame(coro) = data else {
            return Err(self.mismatch("a ref to a frame", self.show(Type::Ref(shape))));
        };
        let (args, _) = self.arguments(coro.into(), None, args)?;
        self.push(Op::start(slot, args))
    }

    /// Makes an instance of `coro` in the arena, and gives its handle. Nothing runs yet.
    pub fn new_child(&mut self, coro: Func, args: &[Operand]) -> Result<Val> {
        let (operands, _) = self.arguments(coro.into(), None, args)?;
        self.compute(I64, |dst| Op::new_child(dst, coro.into(), operands))
    }

    /// As [`Self::new_child`], for the entry of `table` at `index`.
    pub fn new_from_table(
        &mut self,
        table: FuncTable,
        index: impl Into<Operand>,
        args: &[Operand],
    ) -> Result<Val> {
        let (operands, _) = self.arguments(table.into(), Some(index.into()), args)?;
        self.compute(I64, |dst| Op::new_child(dst, table.into(), operands))
    }

    /// Gives back the room of a handle's child. None of its code runs.
    pub fn free(&mut self, handle: impl Into<Operand>) -> Result {
        let handle = self.operand(handle, I64)?;
        self.push(Op::Free { handle })
    }

    /// Runs `child` until it yields or returns, sending it a value for each of the protocol's `takes`.
    pub fn step(
        &mut self,
        child: impl Into<Operand>,
        protocol: &Protocol,
        sent: &[Operand],
    ) -> Result<Stepped> {
        self.continue_child(StepKind::Send, child.into(), protocol, sent, &protocol.takes)
    }

    /// As [`Self::step`], but throws `value` into the child. That is how one is cancelled.
    pub fn raise(
        &mut self,
        child: impl Into<Operand>,
        protocol: &Protocol,
        value: impl Into<Operand>,
    ) -> Result<Stepped> {
        self.continue_child(StepKind::Raise, child.into(), protocol, &[value.into()], &[I64])
    }

    /// `for yielded in child { body }`, for a protocol that takes nothing. Gives what the child returns, or zeros
    /// after a break, which leaves the child waiting.
    pub fn for_each(
        &mut self,
        child: impl Into<Operand>,
        protocol: &Protocol,
        body: impl FnOnce(&mut Self, Loop, &[Val]) -> Result,
    ) -> Result<Vec<Val>> {
        let this = self.begin_loop()?;
        let stepped = self.step(child, protocol, &[])?;
        self.break_unless(this, stepped.more)?;
        body(self, this, &stepped.yielded)?;
        self.end_loop().map(|()| stepped.results)
    }

    fn continue_child(
        &mut self,
        kind: StepKind,
        child: Operand,
        protocol: &Protocol,
        args: &[Operand],
        types: &[Scalar],
    ) -> Result<Stepped> {
        let ty = Some(self.type_of(child)?).filter(|ty| ty.pointee().is_some()).unwrap_or(I64.into());
        let child = self.operand(child, ty)?;
        let args = self.scalars("sent values", args, types)?;
        let types: Vec<Scalar> = protocol.step_results().collect();
        let all = self.throwing(&types, |outcome| Op::step(kind, child, args, protocol.clone(), outcome))?;
        let (yielded, results) = all[1..].split_at(protocol.yields.len());
        Ok(Stepped { more: all[0], yielded: yielded.into(), results: results.into() })
    }
}

impl super::module::Parts {
    fn signature(&self, callee: Callee) -> Result<&crate::Function> {
        match callee {
            Callee::Func(func) => self.func(func),
            Callee::Table(table) => {
                self.func(self.module.func_tables.get(table).ok_or(Error::Foreign("table"))?.entries[0])
            }
        }
    }
}
