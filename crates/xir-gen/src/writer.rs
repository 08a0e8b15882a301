//! Appends instructions to a function, exactly as asked, so that generators control the graph and the count.

use xir_core::{
    BinOp, Block, CastOp, CmpOp, Const, Edge, Func, FuncKind, Function, Module, Op, Scalar, Shape, Suspend,
    Term, Type, UnOp, Value,
};

pub(crate) struct Writer<'m> {
    pub(crate) module: &'m mut Module,
    pub(crate) func: Function,
    /// The block that grows.
    pub(crate) at: Block,
    /// Its instructions so far, if each block gets a terminator.
    pub(crate) count: usize,
}

impl<'m> Writer<'m> {
    pub(crate) fn new(
        module: &'m mut Module,
        name: &str,
        kind: FuncKind,
        params: &[Type],
        results: &[Scalar],
    ) -> Self {
        let mut func = Function::new(name, kind, params, results);
        let at = func.add_block();
        Self { module, func, at, count: 1 }
    }

    pub(crate) fn finish(self) -> Func {
        self.module.funcs.push(self.func)
    }

    pub(crate) fn ty(&self, value: Value) -> Type {
        self.func.values.ty(value)
    }

    pub(crate) fn scalar(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("a scalar")
    }

    pub(crate) fn literal(&mut self, value: impl Into<Const>) -> Value {
        self.func.values.literal(value)
    }

    pub(crate) fn block(&mut self, params: &[Scalar]) -> Block {
        let block = self.func.add_block();
        self.func.blocks[block].params = params.iter().map(|&ty| self.func.values.var(ty)).collect();
        self.count += 1;
        block
    }

    /// Goes on in `block`, and gives its parameters.
    pub(crate) fn enter(&mut self, block: Block) -> Vec<Value> {
        self.at = block;
        self.func.blocks[block].params.clone()
    }

    pub(crate) fn push(&mut self, op: Op) {
        self.func.blocks[self.at].insts.push(op.into());
        self.count += 1;
    }

    pub(crate) fn define(&mut self, ty: impl Into<Type>, op: impl FnOnce(Value) -> Op) -> Value {
        let dst = self.func.values.var(ty);
        self.push(op(dst));
        dst
    }

    pub(crate) fn unary(&mut self, op: UnOp, a: Value) -> Value {
        self.define(self.ty(a), |dst| Op::Unary { op, dst, a })
    }

    pub(crate) fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        self.define(self.ty(a), |dst| Op::Binary { op, dst, a, b })
    }

    /// `op a, bits`.
    pub(crate) fn binary_by(&mut self, op: BinOp, a: Value, bits: u64) -> Value {
        let b = self.literal((self.scalar(a), bits));
        self.binary(op, a, b)
    }

    pub(crate) fn compare(&mut self, op: CmpOp, a: Value, b: Value) -> Value {
        self.define(Scalar::Bool, |dst| Op::Compare { op, dst, a, b })
    }

    /// `op a, bits`.
    pub(crate) fn compare_to(&mut self, op: CmpOp, a: Value, bits: u64) -> Value {
        let b = self.literal((self.scalar(a), bits));
        self.compare(op, a, b)
    }

    pub(crate) fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.define(self.ty(a), |dst| Op::Select { dst, cond, a, b })
    }

    pub(crate) fn cast(&mut self, op: CastOp, a: Value, to: Scalar) -> Value {
        self.define(to, |dst| Op::Cast { op, dst, a })
    }

    pub(crate) fn alloca(&mut self, shape: impl Into<Shape>) -> Value {
        self.define(Type::Ref(shape.into()), |dst| Op::Alloca { dst })
    }

    pub(crate) fn load(&mut self, ptr: Value) -> Value {
        let ty = self.ty(ptr).pointee().and_then(Shape::scalar).expect("a ref to a scalar");
        self.define(ty, |dst| Op::Load { dst, ptr })
    }

    pub(crate) fn store(&mut self, ptr: Value, value: Value) {
        self.push(Op::Store { ptr, value });
    }

    pub(crate) fn store_literal(&mut self, ptr: Value, value: impl Into<Const>) {
        let value = self.literal(value);
        self.store(ptr, value);
    }

    pub(crate) fn get(&mut self, buf: Value, index: Value) -> Value {
        self.define(self.ty(buf).element().expect("a buffer"), |dst| Op::Get { dst, buf, index })
    }

    pub(crate) fn call(&mut self, callee: Func, args: Vec<Value>) -> Vec<Value> {
        let results =
            self.module.funcs.get(callee).map_or(&self.func.results, |callee| &callee.results).clone();
        let results: Vec<_> = results.into_iter().map(|ty| self.func.values.var(ty)).collect();
        self.push(Op::call(callee, args, results.iter().copied()));
        results
    }

    pub(crate) fn end(&mut self, term: Term) {
        self.func.blocks[self.at].term = term;
    }

    pub(crate) fn jump(&mut self, to: Block, args: &[Value]) {
        self.end(Term::Jump(Edge::new(to, args.iter().copied())));
    }

    pub(crate) fn br(&mut self, cond: Value, yes: impl Into<Edge>, no: impl Into<Edge>) {
        self.end(Term::Br(cond, [yes.into(), no.into()]));
    }

    pub(crate) fn ret(&mut self, values: &[Value]) {
        self.end(Term::Ret(values.into()));
    }

    /// Makes `block` resume a new token, and gives the suspension that leads there.
    pub(crate) fn token(&mut self, name: Option<&str>, block: Block) -> Box<Suspend> {
        let name = name.map_or_else(|| format!("T{}", self.module.tokens.len()), String::from);
        let token = self.module.tokens.push(name);
        self.func.blocks[block].resume = Some(token);
        self.count += 1;
        Box::new(Suspend::new(token, block))
    }

    /// Suspends at a new token, and goes on after its `resume`.
    pub(crate) fn suspend(&mut self, name: Option<&str>) {
        let resume = self.block(&[]);
        let suspend = self.token(name, resume);
        self.end(Term::Suspend(suspend));
        self.at = resume;
    }

    /// `if cond { then }`, and goes on after it.
    pub(crate) fn when(&mut self, cond: Value, then: impl FnOnce(&mut Self)) {
        let (yes, join) = (self.block(&[]), self.block(&[]));
        self.br(cond, yes, join);
        self.at = yes;
        then(self);
        self.jump(join, &[]);
        self.at = join;
    }

    /// `if cond { arm(true) } else { arm(false) }`, where each arm gives a `ty`.
    pub(crate) fn diamond(
        &mut self,
        cond: Value,
        ty: Scalar,
        mut arm: impl FnMut(&mut Self, bool) -> Value,
    ) -> Value {
        let (yes, no, join) = (self.block(&[]), self.block(&[]), self.block(&[ty]));
        self.br(cond, yes, no);
        for block in [yes, no] {
            self.at = block;
            let value = arm(self, block == yes);
            self.jump(join, &[value]);
        }
        self.enter(join)[0]
    }
}
