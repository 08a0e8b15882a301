//! One function's statements.

use xir_core::Scalar::{Bool, F32, F64, I16, I64};
use xir_core::build::{Clauses, FunctionBuilder, Loop, Operand, Result, Val, Var};
use xir_core::{Access, BinOp, CastOp, CmpOp, FuncKind, FuncTable, Lifetime, Scalar, Type};

use super::children::Child;
use super::{Context, LENGTH, Member, PARAMS, PROTOCOLS, RESULTS};

/// How deeply statements nest.
const DEPTH: u32 = 2;

pub(super) struct Body<'c, 'm> {
    pub(super) cx: &'c mut Context<'m>,
    pub(super) b: FunctionBuilder<'m>,
    pub(super) own: Member,
    words: Vec<Var>,
    short: Var,
    float: Var,
    buffers: [Val; 2],
    /// The arrays in scope, and the elements that have been chosen from them.
    arrays: Vec<Val>,
    elements: Vec<Val>,
    /// The handle that it was given, of the first protocol that yields, or 0.
    pub(super) given: Val,
    pub(super) children: Vec<Child>,
    loops: Vec<Loop>,
}

pub(super) fn define(cx: &mut Context<'_>, own: Member) -> Result {
    let mut b = cx.module.define(own.func)?;
    let params = b.params();
    let words = vec![b.var_from(params[1])?, b.var(I64), b.var_from(cx.rng.i64(..))?];
    let (short, float) = (b.var_from(params[2])?, b.var_from(params[3])?);
    let (buffers, arrays, given) = ([params[4], params[5]], params[6..].into(), params[0]);
    let (elements, children, loops) = Default::default();
    let mut body =
        Body { cx, b, own, words, short, float, buffers, arrays, elements, given, children, loops };
    body.block(0)?;
    body.ret()?;
    body.b.finish()
}

/// Values.
impl Body<'_, '_> {
    fn word(&mut self) -> Var {
        self.words[self.cx.rng.usize(..self.words.len())]
    }

    /// Some function of a variable, as a `ty`.
    pub(super) fn value(&mut self, ty: Scalar) -> Result<Operand> {
        match ty {
            I16 => return Ok(self.short.into()),
            F64 => return Ok(self.float.into()),
            _ => {}
        }
        let (word, shift) = (self.word(), self.cx.rng.i64(0..4));
        let word = self.b.binary(BinOp::Ashr, word, shift)?;
        Ok(match ty {
            I64 => word.into(),
            F32 => self.b.cast(CastOp::Sitof, word, F32)?.into(),
            Bool => {
                let bit = self.b.binary(BinOp::And, word, 1)?;
                self.b.compare(CmpOp::Ne, bit, 0)?.into()
            }
            _ => self.b.cast(CastOp::Trunc, word, ty)?.into(),
        })
    }

    pub(super) fn values(&mut self, types: &[Scalar]) -> Result<Vec<Operand>> {
        types.iter().map(|&ty| self.value(ty)).collect()
    }

    /// Mixes `values` into the variables.
    pub(super) fn absorb(&mut self, values: impl IntoIterator<Item = Val>) -> Result {
        for value in values {
            let value = match self.b.type_of(value)? {
                Type::Scalar(I64) => value,
                Type::Scalar(F32 | F64) => self.b.cast(CastOp::Ftosi, value, I64)?,
                _ => self.b.cast(CastOp::Zext, value, I64)?,
            };
            let word = self.word();
            self.b.update(word, BinOp::Mul, 31)?;
            self.b.update(word, BinOp::Add, value)?;
        }
        Ok(())
    }

    /// An index into an array or a buffer, from `least` on.
    pub(super) fn index(&mut self, least: i64) -> Result<Val> {
        let any = self.value(I64)?;
        let low = self.b.binary(BinOp::And, any, LENGTH - 1)?;
        self.b.binary(BinOp::Umax, low, least)
    }

    fn array(&mut self) -> Result<Val> {
        if self.arrays.is_empty() || self.cx.rng.u8(..4) == 0 {
            self.arrays.push(self.b.alloca(self.cx.array)?);
        }
        Ok(self.arrays[self.cx.rng.usize(..self.arrays.len())])
    }

    /// The arguments for `callee`, with the buffers in any order.
    pub(super) fn arguments(&mut self, callee: Member, handle: Operand) -> Result<Vec<Operand>> {
        let mut args = vec![handle];
        args.extend(self.values(&PARAMS)?);
        let order = self.cx.rng.choice([[0, 1], [0, 1], [0, 1], [1, 0], [1, 1]]).unwrap_or_default();
        args.extend(order.map(|at| Operand::from(self.buffers[at])));
        if callee.borrows {
            args.push(self.array()?.into());
        }
        Ok(args)
    }
}

/// Statements.
impl Body<'_, '_> {
    pub(super) fn block(&mut self, depth: u32) -> Result {
        let scope = (self.arrays.len(), self.elements.len(), self.children.len());
        for _ in 0..if depth == 0 { self.cx.rng.u32(5..12) } else { self.cx.rng.u32(1..5) } {
            self.statement(depth)?;
        }
        self.arrays.truncate(scope.0);
        self.elements.truncate(scope.1);
        self.children.truncate(scope.2);
        Ok(())
    }

    fn statement(&mut self, depth: u32) -> Result {
        let nests = depth < DEPTH;
        match self.cx.rng.u8(..22) {
            0..=1 => self.compute(),
            2..=3 => self.memory(),
            4..=7 => self.call(),
            8..=10 if self.own.protocol != 0 => {
                let (values, token) = (self.values(PROTOCOLS[self.own.protocol].0)?, self.cx.name("Y"));
                let sent = self.b.yield_values(&token, &values)?;
                self.absorb(sent)
            }
            8..=11 if self.own.suspends => self.suspend(),
            12 if nests => {
                let cond = self.value(Bool)?;
                self.b.begin_if(cond)?;
                self.block(depth + 1)?;
                self.b.begin_else()?;
                self.block(depth + 1)?;
                self.b.end_if()
            }
            13..=14 if nests => self.repeat(depth),
            15..=16 if nests => self.protect(depth),
            17 => self.leave(),
            18 => self.add_child(),
            19..=21 => self.use_child(),
            _ => self.compute(),
        }
    }

    fn compute(&mut self) -> Result {
        let (word, any) = (self.word(), self.value(I64)?);
        match self.cx.rng.u8(..4) {
            0 => self.b.call(self.cx.print, &[any]).map(drop),
            1 => {
                let (low, float) =
                    (self.b.cast(CastOp::Trunc, any, I16)?, self.b.cast(CastOp::Sitof, self.short, F64)?);
                self.b.update(self.short, BinOp::Add, low)?;
                self.b.update(self.float, BinOp::Add, float)
            }
            2 => {
                let (short, float) = (self.b.read(self.short)?, self.b.read(self.float)?);
                self.absorb([short, float])
            }
            _ => self.b.update(word, BinOp::Xor, any),
        }
    }

    fn memory(&mut self) -> Result {
        let (buffer, any) = (self.buffers[self.cx.rng.usize(..2)], self.value(I64)?);
        let old = if self.cx.rng.u8(..3) == 0 {
            let index = self.index(1)?;
            let old = self.b.get(buffer, index)?;
            self.b.set(buffer, index, any).map(|()| old)?
        } else {
            if self.elements.is_empty() || self.cx.rng.bool() {
                let (array, index) = (self.array()?, self.index(0)?);
                self.elements.push(self.b.gep(array, index)?);
            }
            let element = self.elements[self.cx.rng.usize(..self.elements.len())];
            let old = self.b.load(element)?;
            self.b.store(element, any).map(|()| old)?
        };
        self.absorb([old])
    }

    /// Begins code that runs while the counter lasts, and spends from it.
    pub(super) fn begin_spending(&mut self) -> Result {
        let fuel = self.b.get(self.buffers[0], 0)?;
        let (any, less) = (self.b.compare(CmpOp::Sgt, fuel, 0)?, self.b.binary(BinOp::Sub, fuel, 1)?);
        self.b.begin_if(any)?;
        self.b.set(self.buffers[0], 0, less)
    }

    fn call(&mut self) -> Result {
        let own = self.own;
        let prefers_coro = self.cx.rng.u8(..4) > 0;
        let coro = self.cx.pick(|it| own.can_call(it) && prefers_coro && it.kind == FuncKind::Coro);
        let Some(callee) = coro.or_else(|| self.cx.pick(|it| own.can_call(it))) else { return Ok(()) };
        let table = self.table(callee, |it| own.can_call(it) && it.borrows == callee.borrows)?;
        // The host must not see a handle.
        let is_seen = table.is_some() || callee.kind == FuncKind::Extern;
        let handle = if is_seen { 0_i64.into() } else { self.lent_handle() };
        let args = self.arguments(callee, handle)?;
        self.begin_spending()?;
        let results = match table {
            Some((table, index)) => self.b.call_table(table, index, &args)?,
            None => self.b.call(callee.func, &args)?,
        };
        self.absorb(results)?;
        self.b.end_if()
    }

    /// Now and then, a table of functions that `fit`, as `one` does, with an index.
    pub(super) fn table(
        &mut self,
        one: Member,
        fit: impl Fn(&Member) -> bool,
    ) -> Result<Option<(FuncTable, Val)>> {
        if self.cx.rng.u8(..3) > 0 {
            return Ok(None);
        }
        let entries: Vec<_> = (0..LENGTH).map(|_| self.cx.pick(&fit).unwrap_or(one).func).collect();
        Ok(Some((self.cx.module.func_table(&self.cx.name("t"), &entries)?, self.index(0)?)))
    }

    fn suspend(&mut self) -> Result {
        let (mut clauses, slot) = (Clauses::new(), self.b.alloca(I64)?);
        for ty in [I64, F64, Bool].into_iter().take(self.cx.rng.usize(..4)) {
            clauses = clauses.export(ty.name(), self.value(ty)?);
        }
        let first = self.value(I64)?;
        self.b.store(slot, first)?;
        for _ in 0..self.cx.rng.u8(..3) {
            let lifetime = Lifetime::ALL[self.cx.rng.usize(..3)];
            let access = [Access::Write, Access::ReadWrite][self.cx.rng.usize(..2)];
            let bindings = [(Access::Read, self.value(I16)?), (access, slot.into())];
            clauses = clauses.extension(&self.cx.name("x"), lifetime, bindings);
        }
        self.b.suspend(&self.cx.name("S"), clauses)?;
        let written = self.b.load(slot)?;
        self.absorb([written])
    }

    fn repeat(&mut self, depth: u32) -> Result {
        let left = self.b.var_from(self.cx.rng.i32(1..4))?;
        let this = self.b.begin_loop()?;
        let more = self.b.compare(CmpOp::Sgt, left, 0)?;
        self.b.break_unless(this, more)?;
        self.b.update(left, BinOp::Sub, 1)?;
        self.loops.push(this);
        self.block(depth + 1)?;
        self.loops.pop();
        self.b.end_loop()
    }

    /// A `try` with a handler or a cleanup.
    fn protect(&mut self, depth: u32) -> Result {
        if self.cx.rng.u8(..3) == 0 {
            self.b.begin_guarded();
            self.block(depth + 1)?;
            self.b.begin_finally()?;
        } else {
            self.b.begin_try();
            self.block(depth + 1)?;
            let thrown = self.b.begin_catch()?;
            self.absorb([thrown])?;
        }
        self.block(depth + 1)?;
        self.b.end_try()
    }

    /// Perhaps throws, returns, breaks or continues.
    fn leave(&mut self) -> Result {
        let (first, second) = (self.value(Bool)?, self.value(Bool)?);
        let both = self.b.binary(BinOp::And, first, second)?;
        self.b.begin_if(both)?;
        match (self.cx.rng.u8(..5), self.cx.rng.choice(&self.loops).copied()) {
            (0, Some(target)) => self.b.break_loop(target)?,
            (1, Some(target)) => self.b.continue_loop(target)?,
            (0..=3, _) if self.cx.throws => self.value(I64).and_then(|value| self.b.throw(value))?,
            _ => self.ret()?,
        }
        self.b.end_if()
    }

    fn ret(&mut self) -> Result {
        let results = self.values(&RESULTS)?;
        self.b.ret(results)
    }
}
