//! The state of a body under construction: values, variables and the typing of operands.

use cranelift_entity::{EntitySet, PrimaryMap};
use smallvec::SmallVec;

use super::handle::{Kind, Owner};
use super::structured::Construct;
use super::{Error, Label, Location, ModuleBuilder, Operand, Result, Val, Var};
use crate::cfg::Cfg;
use crate::{BinOp, Block, Const, Func, Function, Inst, Op, Pos, Scalar, Token, Type, UnOp, Value, ssa};

/// Builds one function's body.
///
/// Instructions go to the end of the current block. After a terminator there is none, and whatever is
/// added before the next [`Self::switch_to`] goes to a block that never runs, so a front end need not
/// notice dead code.
#[derive(Debug)]
#[must_use = "a body counts only once it is finished"]
pub struct FunctionBuilder<'m> {
    pub(super) module: &'m ModuleBuilder,
    id: Func,
    pub(super) owner: Owner,
    pub(super) func: Function,
    pub(super) current: Option<Block>,
    pub(super) ended: EntitySet<Block>,
    pub(super) pos: Option<Pos>,
    variables: Vec<Value>,
    pub(super) tokens: PrimaryMap<Token, String>,
    pub(super) open: Vec<Construct>,
    /// The places in `open` of the code that a `finally` guards.
    pub(super) guards: Vec<usize>,
    /// Where a throw goes.
    pub(super) handler: Option<Label>,
}

impl<'m> FunctionBuilder<'m> {
    pub(super) fn new(module: &'m ModuleBuilder, id: Func, mut func: Function) -> Self {
        Self {
            module,
            id,
            owner: Owner::new(),
            current: Some(func.add_block()),
            func,
            ended: EntitySet::new(),
            pos: None,
            variables: Vec::new(),
            tokens: PrimaryMap::new(),
            open: Vec::new(),
            guards: Vec::new(),
            handler: None,
        }
    }

    /// The module that the function belongs to.
    pub fn module(&self) -> &'m ModuleBuilder {
        self.module
    }

    /// The function's parameter at `index`.
    pub fn param(&self, index: usize) -> Result<Val> {
        let param = self.func.params.get(index);
        Ok(self.val(*param.ok_or_else(|| Error::Index {
            what: "parameter",
            index: index as u64,
            at: self.here(),
        })?))
    }

    /// The function's parameters.
    pub fn params(&self) -> Vec<Val> {
        self.func.params.iter().map(|&param| self.val(param)).collect()
    }

    /// A literal, as a value. It needs no instruction, so it may be used anywhere.
    pub fn constant(&mut self, value: impl Into<Const>) -> Val {
        Val(self.owner, self.func.values.literal(value))
    }

    /// The type of `operand`.
    #[inline]
    pub fn type_of(&self, operand: impl Into<Operand>) -> Result<Type> {
        Ok(match operand.into().0 {
            Kind::Value(owner, value) => self.func.values.ty(self.own(owner, value, "value")?),
            Kind::Exact(value) => value.ty().into(),
            Kind::Int(scalar, _) | Kind::Float(scalar, _) => scalar.into(),
        })
    }

    /// Names a value or a variable in the printed module.
    pub fn name(&mut self, operand: impl Into<Operand>, name: &str) -> Result {
        if let Kind::Value(owner, value) = operand.into().0 {
            self.func.values.names.set(self.own(owner, value, "value")?, name);
        }
        Ok(())
    }

    /// Sets the source position of the instructions and terminators that follow, and of errors in them.
    pub fn set_pos(&mut self, pos: impl Into<Option<Pos>>) {
        self.pos = pos.into();
    }

    /// Declares a variable. This runs nothing: in a loop, it keeps its value from the last iteration.
    pub fn var(&mut self, ty: Scalar) -> Var {
        let value = self.func.values.var(ty);
        self.variables.push(value);
        Var(self.owner, value)
    }

    /// Declares a variable of `value`'s type, and writes `value` to it here.
    pub fn var_from(&mut self, value: impl Into<Operand>) -> Result<Var> {
        let value = value.into();
        let var = self.var(self.scalar_of(value)?);
        self.write(var, value).map(|()| var)
    }

    /// What `var` holds now. Later writes do not change the result.
    pub fn read(&mut self, var: Var) -> Result<Val> {
        self.unary(UnOp::Copy, var)
    }

    /// Gives `var` a new value.
    pub fn write(&mut self, var: Var, value: impl Into<Operand>) -> Result {
        let a = self.operand(value, self.type_of(var)?)?;
        self.push(Op::Unary { op: UnOp::Copy, dst: var.1, a })
    }

    /// `var = var op value`.
    pub fn update(&mut self, var: Var, op: BinOp, value: impl Into<Operand>) -> Result {
        let result = self.binary(op, var, value)?;
        self.write(var, result)
    }

    /// Puts the body into SSA form and hands it to the module.
    pub fn finish(mut self) -> Result {
        if !self.open.is_empty() {
            return Err(Error::Nesting(
                "an `if`, a loop or a `try` is still open at the end of the function",
            ));
        }
        let unended = |block: &Block| !self.ended.contains(*block);
        if self.func.blocks.keys().any(|block| unended(&block))
            && let Some(block) = Cfg::of(&self.func).rpo().iter().copied().find(unended)
        {
            let at = self.locate(self.func.blocks[block].insts.last().and_then(|inst| inst.pos));
            let block = self.func.show_block(block).to_string();
            return Err(Error::Unterminated { function: self.func.name, block, at });
        }
        ssa::construct(&mut self.func, &self.variables)?;
        self.func.compact();
        // The copies are gone, and a module is kept for long. An allocator may ignore a request to shrink in place.
        for block in self.func.blocks.values_mut().filter(|block| block.insts.len() < block.insts.capacity())
        {
            let mut exact = Vec::with_capacity(block.insts.len());
            exact.append(&mut block.insts);
            block.insts = exact;
        }
        self.func.blocks.shrink_to_fit();
        self.module.install(self.id, self.func, self.tokens.into())
    }

    #[inline]
    pub(super) fn own<T>(&self, owner: Owner, id: T, what: &'static str) -> Result<T> {
        if owner == self.owner { Ok(id) } else { Err(Error::Foreign(what)) }
    }

    #[inline]
    pub(super) fn val(&self, value: Value) -> Val {
        Val(self.owner, value)
    }

    /// `operand` in a place of type `ty`.
    #[inline]
    pub(super) fn operand(&mut self, operand: impl Into<Operand>, ty: impl Into<Type>) -> Result<Value> {
        self.coerce(operand.into(), ty.into())
    }

    fn coerce(&mut self, operand: Operand, ty: Type) -> Result<Value> {
        let found = self.type_of(operand)?;
        match (operand.0, ty.scalar().and_then(|scalar| operand.literal(scalar))) {
            (Kind::Value(_, value), _) if found == ty => Ok(value),
            (_, Some(literal)) => Ok(self.func.values.literal(literal)),
            (Kind::Int(_, int), None) => Err(self.mismatch(self.show(ty), int)),
            _ => Err(self.mismatch(self.show(ty), self.show(found))),
        }
    }

    /// `operands` in places of the given types.
    pub(super) fn operands<C: FromIterator<Value>>(
        &mut self,
        what: &'static str,
        operands: &[Operand],
        types: &[Type],
    ) -> Result<C> {
        if operands.len() != types.len() {
            return Err(Error::Count { what, expected: types.len(), found: operands.len(), at: self.here() });
        }
        operands.iter().zip(types).map(|(&operand, &ty)| self.coerce(operand, ty)).collect()
    }

    /// `operands` in places of the given scalar types.
    pub(super) fn scalars<C: FromIterator<Value>>(
        &mut self,
        what: &'static str,
        operands: &[Operand],
        types: &[Scalar],
    ) -> Result<C> {
        let types: SmallVec<[Type; 4]> = types.iter().map(|&ty| ty.into()).collect();
        self.operands(what, operands, &types)
    }

    /// `operand` in a place that takes any type of which `part` gives something.
    #[inline]
    pub(super) fn operand_with<T>(
        &mut self,
        operand: impl Into<Operand>,
        expected: &str,
        part: impl FnOnce(Type) -> Option<T>,
    ) -> Result<(Value, T)> {
        let operand = operand.into();
        let ty = self.type_of(operand)?;
        let part = part(ty).ok_or_else(|| self.mismatch(expected, self.show(ty)))?;
        Ok((self.coerce(operand, ty)?, part))
    }

    pub(super) fn scalar_of(&self, operand: Operand) -> Result<Scalar> {
        let ty = self.type_of(operand)?;
        ty.scalar().ok_or_else(|| self.mismatch("a scalar", self.show(ty)))
    }

    #[cold]
    pub(super) fn mismatch(&self, expected: impl ToString, found: impl ToString) -> Error {
        Error::Type { expected: expected.to_string(), found: found.to_string(), at: self.here() }
    }

    pub(super) fn here(&self) -> Location {
        self.locate(self.pos)
    }

    fn locate(&self, pos: Option<Pos>) -> Location {
        Location(pos.map(|pos| Box::new((pos, self.module.read().module.show_pos(pos).to_string()))))
    }

    pub(super) fn show(&self, ty: Type) -> String {
        self.module.read().module.shapes.show(ty).to_string()
    }

    #[inline]
    pub(super) fn current_block(&mut self) -> Block {
        *self.current.get_or_insert_with(|| self.func.add_block())
    }

    #[inline]
    pub(super) fn push(&mut self, op: Op) -> Result {
        let block = self.current_block();
        self.func.blocks[block].insts.push(Inst::new(op, self.pos));
        Ok(())
    }

    /// Adds the instruction that `op` makes for a new result of type `ty`.
    #[inline]
    pub(super) fn compute(&mut self, ty: impl Into<Type>, op: impl FnOnce(Value) -> Op) -> Result<Val> {
        let dst = self.func.values.var(ty);
        self.push(op(dst)).map(|()| self.val(dst))
    }
}
