//! Appends instructions to a function of the [`Program`]. It checks nothing: the verifier checks each pass's result.

use xir_core::Scalar::{Bool, F32, F64, I32, I64};
use xir_core::{
    BinOp, Block, BlockData, Callee, CastOp, CmpOp, Const, Edge, Func, Function, Inst, Op, Outcome, Pos,
    Scalar, Shape, Switch, Table, Term, TrapKind, Type, UnOp, Value,
};

use crate::program::Program;

/// A value, or a number that takes its type from its place.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Value(Value),
    Number(u64),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<u32> for Operand {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl From<bool> for Operand {
    fn from(flag: bool) -> Self {
        Self::Number(flag.into())
    }
}

/// The end of one block.
pub(crate) struct Code<'p> {
    pub(crate) program: &'p mut Program,
    pub(crate) id: Func,
    pub(crate) block: Block,
    pub(crate) pos: Option<Pos>,
}

/// Blocks and terminators.
impl<'p> Code<'p> {
    pub(crate) fn new(program: &'p mut Program, id: Func, block: Block) -> Self {
        Self { program, id, block, pos: None }
    }

    pub(crate) fn func(&self) -> &Function {
        &self.program.module.funcs[self.id]
    }

    pub(crate) fn func_mut(&mut self) -> &mut Function {
        &mut self.program.module.funcs[self.id]
    }

    pub(crate) fn data(&mut self, block: Block) -> &mut BlockData {
        &mut self.func_mut().blocks[block]
    }

    pub(crate) fn params(&self) -> Vec<Value> {
        self.func().params.clone()
    }

    /// Gives the parameters the names of those of `like`.
    pub(crate) fn name_params_as(&mut self, like: Func) {
        for (at, param) in self.params().into_iter().enumerate() {
            let like = &self.program.module.funcs[like];
            let name = like.values.names.get(like.params[at]).unwrap_or_default().to_owned();
            self.func_mut().values.names.set(param, &name);
        }
    }

    pub(crate) fn new_block(&mut self, label: &str) -> Block {
        let block = self.func_mut().add_block();
        self.func_mut().labels.set(block, label);
        block
    }

    pub(crate) fn block_with(&mut self, label: &str, types: &[Scalar]) -> (Block, Vec<Value>) {
        let (block, params) = (self.new_block(label), self.vars(types));
        self.data(block).params.clone_from(&params);
        (block, params)
    }

    /// Takes the instructions and the terminator out of `block`, and goes on at its start.
    pub(crate) fn reopen(&mut self, block: Block) -> (Vec<Inst>, Term, Option<Pos>) {
        self.block = block;
        let data = self.data(block);
        (
            std::mem::take(&mut data.insts),
            std::mem::replace(&mut data.term, Term::Trap(TrapKind::User, 0)),
            data.term_pos,
        )
    }

    pub(crate) fn end(&mut self, term: Term) {
        let (block, pos) = (self.block, self.pos);
        (self.data(block).term, self.data(block).term_pos) = (term, pos);
    }

    pub(crate) fn jump(&mut self, to: impl Into<Edge>) {
        self.end(Term::Jump(to.into()));
    }

    /// Jumps to `to`, and goes on there.
    pub(crate) fn enter(&mut self, to: impl Into<Edge>) {
        let edge = to.into();
        let block = edge.to;
        self.jump(edge);
        self.block = block;
    }

    pub(crate) fn br(&mut self, cond: Value, yes: impl Into<Edge>, no: impl Into<Edge>) {
        self.end(Term::Br(cond, [yes.into(), no.into()]));
    }

    /// Takes `exit` if `cond` is true, and otherwise goes on in a new block.
    pub(crate) fn exit_if(&mut self, cond: Value, exit: impl Into<Edge>) {
        let next = self.new_block("");
        self.br(cond, exit, next);
        self.block = next;
    }

    /// Makes a block with `body`, which must end it, and then goes on where it was.
    pub(crate) fn aside(&mut self, label: &str, body: impl FnOnce(&mut Self)) -> Block {
        let block = self.new_block(label);
        self.within(block, body);
        block
    }

    /// Adds `body` to `block`, and then goes on where it was.
    pub(crate) fn within(&mut self, block: Block, body: impl FnOnce(&mut Self)) {
        let here = std::mem::replace(&mut self.block, block);
        body(self);
        self.block = here;
    }

    pub(crate) fn trap_block(&mut self, kind: TrapKind) -> Block {
        self.aside(kind.name(), |code| code.end(Term::Trap(kind, 0)))
    }

    pub(crate) fn trap_if(&mut self, cond: Value, kind: TrapKind) {
        let trap = self.trap_block(kind);
        self.exit_if(cond, trap);
    }

    /// Ends the block with a `switch` on `value`, whose cases `body` fills and ends.
    pub(crate) fn switch<T>(
        &mut self,
        value: Value,
        default: Block,
        cases: impl IntoIterator<Item = (u32, T)>,
        mut body: impl FnMut(&mut Self, T),
    ) {
        let cases = cases
            .into_iter()
            .map(|(case, item)| (case.into(), self.aside("", |code| body(code, item)).into()));
        let switch = Switch::new(value, default.into(), cases.collect::<Vec<_>>());
        self.end(Term::Switch(switch));
    }

    pub(crate) fn ret(&mut self, values: impl IntoIterator<Item = Value>) {
        self.end(Term::Ret(values.into_iter().collect()));
    }
}

/// Values and instructions.
impl Code<'_> {
    pub(crate) fn ty(&self, value: Value) -> Type {
        self.func().values.ty(value)
    }

    pub(crate) fn scalar(&self, value: Value) -> Scalar {
        self.ty(value).scalar().expect("the pass asks only of a scalar")
    }

    pub(crate) fn var(&mut self, ty: impl Into<Type>) -> Value {
        self.func_mut().values.var(ty)
    }

    pub(crate) fn vars(&mut self, types: &[Scalar]) -> Vec<Value> {
        types.iter().map(|&ty| self.var(ty)).collect()
    }

    /// `operand` in a place of type `ty`.
    pub(crate) fn typed(&mut self, ty: Scalar, operand: impl Into<Operand>) -> Value {
        match operand.into() {
            Operand::Value(value) => value,
            Operand::Number(bits) => self.func_mut().values.literal(Const::new(ty, bits)),
        }
    }

    pub(crate) fn zeros(&mut self, types: &[Scalar]) -> Vec<Value> {
        types.iter().map(|&ty| self.typed(ty, 0)).collect()
    }

    pub(crate) fn push(&mut self, op: Op) {
        let (block, pos) = (self.block, self.pos);
        self.data(block).insts.push(Inst::new(op, pos));
    }

    pub(crate) fn compute(&mut self, ty: impl Into<Type>, op: impl FnOnce(Value) -> Op) -> Value {
        let dst = self.var(ty);
        self.push(op(dst));
        dst
    }

    /// Defines each of `targets` as its like among `values`.
    pub(crate) fn copy(&mut self, targets: &[Value], values: &[Value]) {
        targets.iter().zip(values).for_each(|(&dst, &a)| self.push(Op::Unary { op: UnOp::Copy, dst, a }));
    }

    pub(crate) fn binary(&mut self, op: BinOp, a: Value, b: impl Into<Operand>) -> Value {
        let b = self.typed(self.scalar(a), b);
        self.compute(self.ty(a), |dst| Op::Binary { op, dst, a, b })
    }

    pub(crate) fn compare(&mut self, op: CmpOp, a: Value, b: impl Into<Operand>) -> Value {
        let b = self.typed(self.scalar(a), b);
        self.compute(Bool, |dst| Op::Compare { op, dst, a, b })
    }

    pub(crate) fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.compute(self.ty(a), |dst| Op::Select { dst, cond, a, b })
    }

    pub(crate) fn cast(&mut self, op: CastOp, a: Value, to: Scalar) -> Value {
        if self.scalar(a) == to { a } else { self.compute(to, |dst| Op::Cast { op, dst, a }) }
    }

    /// The bits of `value`, zero-extended to an `i64`.
    pub(crate) fn widen(&mut self, value: Value) -> Value {
        let bits = match self.scalar(value) {
            F32 => self.cast(CastOp::Bitcast, value, I32),
            F64 => self.cast(CastOp::Bitcast, value, I64),
            _ => value,
        };
        self.cast(CastOp::Zext, bits, I64)
    }

    /// The `ty` whose bits are the low ones of `word`.
    pub(crate) fn narrow(&mut self, word: Value, ty: Scalar) -> Value {
        match ty {
            Bool => self.compare(CmpOp::Ne, word, 0),
            F32 | F64 => {
                let bits = self.cast(CastOp::Trunc, word, if ty == F32 { I32 } else { I64 });
                self.cast(CastOp::Bitcast, bits, ty)
            }
            _ => self.cast(CastOp::Trunc, word, ty),
        }
    }

    pub(crate) fn alloca(&mut self, shape: Shape) -> Value {
        self.compute(Type::Ref(shape), |dst| Op::Alloca { dst })
    }

    pub(crate) fn view(&mut self, base: Value, offset: u32, shape: Shape) -> Value {
        self.compute(Type::Ref(shape), |dst| Op::View { offset, dst, base })
    }

    pub(crate) fn arena(&mut self, offset: impl Into<Operand>, shape: Shape) -> Value {
        let offset = self.typed(I64, offset);
        self.compute(Type::Ref(shape), |dst| Op::Arena { dst, offset })
    }

    pub(crate) fn pointee(&self, ptr: Value) -> Shape {
        self.ty(ptr).pointee().expect("the pass asks only of a ref")
    }

    fn held(&self, ptr: Value) -> Scalar {
        self.pointee(ptr).scalar().expect("the pass loads and stores only scalars")
    }

    pub(crate) fn load(&mut self, ptr: Value) -> Value {
        self.compute(self.held(ptr), |dst| Op::Load { dst, ptr })
    }

    pub(crate) fn store(&mut self, ptr: Value, value: impl Into<Operand>) {
        let value = self.typed(self.held(ptr), value);
        self.push(Op::Store { ptr, value });
    }

    pub(crate) fn load_at(&mut self, base: Value, offset: u32, ty: Scalar) -> Value {
        let ptr = self.view(base, offset, ty.into());
        self.load(ptr)
    }

    pub(crate) fn store_at(&mut self, base: Value, offset: u32, ty: Scalar, value: impl Into<Operand>) {
        let ptr = self.view(base, offset, ty.into());
        self.store(ptr, value);
    }

    pub(crate) fn clear(&mut self, ptr: Value) {
        let byte = self.typed(Scalar::I8, 0);
        self.push(Op::Splat { ptr, byte });
    }

    /// The element of a table of `i32`s at the `i32` `index`.
    pub(crate) fn lookup(&mut self, table: Table, index: Value) -> Value {
        let index = self.widen(index);
        self.compute(I32, |dst| Op::Lookup { table, dst, index })
    }

    pub(crate) fn call(&mut self, callee: impl Into<Callee>, operands: Vec<Value>) -> Vec<Value> {
        self.invoke(callee.into(), operands, None)
    }

    /// A call under `try`: whether it threw, what, and its results.
    pub(crate) fn try_call(
        &mut self,
        callee: impl Into<Callee>,
        operands: Vec<Value>,
    ) -> ([Value; 2], Vec<Value>) {
        let caught = [self.var(Bool), self.var(I64)];
        (caught, self.invoke(callee.into(), operands, Some(caught)))
    }

    /// Calls `callee`, and returns its results.
    pub(crate) fn tail_call(&mut self, callee: impl Into<Callee>, operands: Vec<Value>) {
        let results = self.call(callee, operands);
        self.ret(results);
    }

    fn invoke(&mut self, callee: Callee, operands: Vec<Value>, caught: Option<[Value; 2]>) -> Vec<Value> {
        let results = self.vars(&self.program.module.signature(callee).results.clone());
        self.push(Op::invoke(callee, operands, Outcome::new(caught, results.iter().copied())));
        results
    }

    /// Rebuilds each block that has an instruction for which `wanted` holds. `replace` emits what takes the place of
    /// each such instruction, and may go on in another block.
    pub(crate) fn rewrite(&mut self, wanted: impl Fn(&Op) -> bool, mut replace: impl FnMut(&mut Self, Op)) {
        for block in self.func().blocks.keys() {
            if !self.func().blocks[block].insts.iter().any(|inst| wanted(&inst.op)) {
                continue;
            }
            let (insts, term, term_pos) = self.reopen(block);
            for Inst { op, pos, .. } in insts {
                self.pos = pos;
                if wanted(&op) { replace(self, op) } else { self.push(op) }
            }
            self.pos = term_pos;
            self.end(term);
        }
        self.pos = None;
    }
}
