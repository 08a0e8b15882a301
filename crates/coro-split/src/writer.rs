//! Appends instructions to a function.

use xir_core::{
    BinOp, Block, CastOp, CmpOp, Const, Edge, Func, FuncKind, Function, Inst, Op, Pos, Scalar, Shape, Switch,
    Term, TrapKind, Type, Value,
};

pub(crate) struct Writer {
    pub(crate) func: Function,
    /// The block being written.
    pub(crate) block: Block,
    /// The position that new instructions get.
    pub(crate) pos: Option<Pos>,
    refusal: Option<Block>,
}

impl Writer {
    pub(crate) fn new(name: String, results: &[Scalar]) -> Self {
        let mut func = Function::new(name, FuncKind::Fn, &[], results);
        let block = func.add_block();
        Self { func, block, pos: None, refusal: None }
    }

    pub(crate) fn param(&mut self, name: &str, ty: Type) -> Value {
        let param = self.func.values.var(ty);
        self.func.values.names.set(param, name);
        self.func.params.push(param);
        param
    }

    pub(crate) fn literal(&mut self, ty: Scalar, bits: u64) -> Value {
        self.func.values.literal(Const::new(ty, bits))
    }

    pub(crate) fn scalar(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("it is a scalar")
    }

    /// The index in its block that the next instruction gets.
    pub(crate) fn next_index(&self) -> u32 {
        self.func.blocks[self.block].insts.len() as u32
    }

    pub(crate) fn push(&mut self, op: Op) {
        self.func.blocks[self.block].insts.push(Inst::new(op, self.pos));
    }

    pub(crate) fn define(&mut self, ty: impl Into<Type>, op: impl FnOnce(Value) -> Op) -> Value {
        let dst = self.func.values.var(ty);
        self.push(op(dst));
        dst
    }

    pub(crate) fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        self.define(self.scalar(a), |dst| Op::Binary { op, dst, a, b })
    }

    /// `a op bits`.
    pub(crate) fn with(&mut self, op: BinOp, a: Value, bits: u64) -> Value {
        let b = self.literal(self.scalar(a), bits);
        self.binary(op, a, b)
    }

    pub(crate) fn compare(&mut self, op: CmpOp, a: Value, bits: u64) -> Value {
        let b = self.literal(self.scalar(a), bits);
        self.define(Scalar::Bool, |dst| Op::Compare { op, dst, a, b })
    }

    /// The bits of `a`, zero-extended or cut to the integer type `to`.
    pub(crate) fn resize(&mut self, mut a: Value, to: Scalar) -> Value {
        if let Some(literal) = self.func.values.constant(a) {
            return self.literal(to, literal.bits());
        }
        let from = self.scalar(a);
        if from.is_float() && from != to {
            a = self.define(integer(from.bits()), |dst| Op::Cast { op: CastOp::Bitcast, dst, a });
        }
        let op = if from.bits() < to.bits() { CastOp::Zext } else { CastOp::Trunc };
        if from.bits() == to.bits() { a } else { self.define(to, |dst| Op::Cast { op, dst, a }) }
    }

    /// The `shape` at `offset` in `base`.
    pub(crate) fn view(&mut self, base: Value, offset: u32, shape: Shape) -> Value {
        if offset == 0 && self.func.values.ty(base) == Type::Ref(shape) {
            return base;
        }
        self.define(Type::Ref(shape), |dst| Op::View { offset, dst, base })
    }

    pub(crate) fn load(&mut self, ty: Scalar, ptr: Value) -> Value {
        self.define(ty, |dst| Op::Load { dst, ptr })
    }

    pub(crate) fn store(&mut self, ptr: Value, value: Value) {
        self.push(Op::Store { ptr, value });
    }

    pub(crate) fn call(&mut self, callee: Func, args: Vec<Value>, results: &[Scalar]) -> Vec<Value> {
        let results: Vec<_> = results.iter().map(|&ty| self.func.values.var(ty)).collect();
        self.push(Op::call(callee, args, results.iter().copied()));
        results
    }

    pub(crate) fn end(&mut self, term: Term) {
        let block = &mut self.func.blocks[self.block];
        (block.term, block.term_pos) = (term, self.pos);
    }

    pub(crate) fn switch(
        &mut self,
        value: Value,
        default: Edge,
        cases: impl IntoIterator<Item = (u32, Block)>,
    ) {
        let cases = cases.into_iter().map(|(case, to)| (case.into(), Edge::from(to)));
        self.end(Term::Switch(Switch::new(value, default, cases)));
    }

    /// Returns `first`, and zero for the other results.
    pub(crate) fn ret(&mut self, first: impl IntoIterator<Item = Value>) {
        let mut values: Vec<_> = first.into_iter().collect();
        for at in values.len()..self.func.results.len() {
            values.push(self.literal(self.func.results[at], 0));
        }
        self.end(Term::Ret(values.into()));
    }

    /// The block that traps `frame`.
    pub(crate) fn refusal(&mut self) -> Block {
        *self.refusal.get_or_insert_with(|| {
            let block = self.func.add_block();
            self.func.blocks[block].term = Term::Trap(TrapKind::Frame, 0);
            self.func.labels.set(block, "bad_frame");
            block
        })
    }
}

/// The smallest integer type with `bits` bits.
pub(crate) fn integer(bits: u32) -> Scalar {
    match bits {
        0..=8 => Scalar::I8,
        9..=16 => Scalar::I16,
        17..=32 => Scalar::I32,
        _ => Scalar::I64,
    }
}
