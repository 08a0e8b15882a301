//! Random programs of the kinds that the passes look for: algebra on telling literals, counted loops over small
//! arrays, flags, and arguments that alias.

use fastrand::Rng;
use proptest::proptest;
use xir_core::Scalar::{Bool, I8, I16, I32, I64};
use xir_core::build::{FunctionBuilder, Loop, ModuleBuilder, Result, Val, Var};
use xir_core::host::{Arg, Buf, Memory};
use xir_core::{BinOp, CastOp, CmpOp, Const, Func, FuncKind, Scalar, Shape, Trap, Type, UnOp, Verified};
use xir_gen::property::config;
use xir_interp::Interpreter;

fn optimized(module: &Verified) -> Verified {
    let result = xir_opt::optimize(module.clone(), &["main"], &xir_opt::Options::default());
    result.unwrap_or_else(|error| panic!("{error}\n{module}"))
}

fn assert_agree(before: &Verified, inputs: impl IntoIterator<Item = Vec<Arg<'static>>>) {
    let after = optimized(before);
    let mut engines = [before, &after].map(|module| Interpreter::new(module, ()));
    for args in inputs {
        let [expected, found] = engines
            .each_mut()
            .map(|engine| engine.call(Func::from_u32(0), &args).map_err(|fault| fault.trap()));
        assert_eq!(found, expected, "on {args:?}\n{before}\n{after}");
    }
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

fn telling(rng: &mut Rng, ty: Scalar) -> Const {
    let power = 1u64 << rng.u32(..ty.bits());
    let choices = [
        0,
        1,
        u64::MAX,
        power,
        power - 1,
        !power,
        rng.u64(..9),
        rng.u64(..=u64::from(ty.bits())),
        rng.u64(..),
    ];
    Const::new(ty, pick(rng, &choices))
}

/// One of the latest values of type `ty`, so that patterns nest, or else a literal.
fn operand(b: &mut FunctionBuilder, rng: &mut Rng, pool: &[(Scalar, Val)], ty: Scalar) -> Val {
    let recent = pool.iter().rev().filter(|entry| entry.0 == ty).nth(pick(rng, &[0, 0, 0, 1, 1, 2, 3]));
    recent.filter(|_| rng.u8(..4) > 0).map_or_else(|| b.constant(telling(rng, ty)), |entry| entry.1)
}

fn algebra(rng: &mut Rng, types: [Scalar; 3], steps: usize) -> Result<Verified> {
    use BinOp::*;
    const USUAL: &[BinOp] = &[Add, Sub, Mul, And, Or, Xor, Shl, Lshr, Ashr];
    let module = ModuleBuilder::new();
    let params = [types, types].concat();
    let signature: Vec<Type> = params.iter().map(|&ty| ty.into()).collect();
    let mut b = module.define(module.declare("main", FuncKind::Fn, &signature, &vec![I64; steps])?)?;
    let mut pool: Vec<_> = params.into_iter().zip(b.params()).collect();
    let mut results = Vec::new();
    while results.len() < steps {
        let (ty, to) = (pick(rng, &types), pick(rng, &types));
        let [x, y, cond] = [ty, ty, Bool].map(|ty| operand(&mut b, rng, &pool, ty));
        let made = match rng.u8(..12) {
            0 => b.unary(pick(rng, UnOp::ALL), x),
            1 | 2 => b.compare(pick(rng, CmpOp::ALL), x, y),
            3 => b.select(cond, x, y),
            4..7 => b.cast(pick(rng, &[CastOp::Zext, CastOp::Sext, CastOp::Trunc]), x, to),
            7 => b.binary(pick(rng, BinOp::ALL), x, Const::new(ty, telling(rng, ty).bits().max(2))),
            _ => b.binary(pick(rng, USUAL), x, y),
        };
        // The builder refuses the operators that do not take these types.
        let Ok(value) = made else { continue };
        let ty = b.type_of(value)?.scalar().unwrap();
        pool.push((ty, value));
        results.push(if ty == I64 { value } else { b.cast(CastOp::Zext, value, I64)? });
    }
    b.ret(results)?;
    b.finish()?;
    module.finish()
}

proptest! {
    #![proptest_config(config(2500))]

    #[test]
    fn algebra_keeps_every_result(steps in 8..=40usize, seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let types = [Bool, pick(rng, &[I8, I16, I32]), pick(rng, &[I32, I64])];
        let before = algebra(rng, types, steps).unwrap();
        let input = |_| [types, types].concat().into_iter().map(|ty| telling(rng, ty).into()).collect();
        assert_agree(&before, (0..12).map(input));
    }
}

/// Sums a byte that counts while `op` holds against a bound, which may grow as well.
fn counting(rng: &mut Rng) -> Result<Verified> {
    let module = ModuleBuilder::new();
    let mut b = module.define(module.declare("main", FuncKind::Fn, &[I8.into()], &[I64])?)?;
    let bound = b.binary(BinOp::And, b.param(0)?, pick(rng, &[7, 63, 127, 255]))?;
    let (i, bound) = (b.var_from(pick(rng, &[0i8, 0, 1, 100, 127, -1]))?, b.var_from(bound)?);
    let (sum, rounds, this) = (b.var(I64), b.var(I64), b.begin_loop()?);
    let holds = b.compare(pick(rng, &CmpOp::ALL[..10]), i, bound)?;
    if rng.bool() {
        b.break_unless(this, holds)?
    } else {
        b.if_then(holds, |b| b.break_loop(this))?
    }
    let more = b.compare(CmpOp::Slt, rounds, 300)?;
    b.break_unless(this, more)?;
    let (wide, high) = (b.cast(CastOp::Sext, i, I64)?, b.binary(BinOp::Lshr, i, 3)?);
    let high = b.cast(CastOp::Zext, high, I64)?;
    [(sum, wide), (sum, high)].into_iter().try_for_each(|(sum, part)| b.update(sum, BinOp::Add, part))?;
    b.update(rounds, BinOp::Add, 1)?;
    b.update(bound, BinOp::Add, pick(rng, &[0, 0, 1]))?;
    b.update(i, BinOp::Add, pick(rng, &[1, 1, 2, 65, -1]))?;
    b.end_loop()?;
    b.ret([sum])?;
    b.finish()?;
    module.finish()
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn counters_that_wrap_are_not_taken_for_bounded(seed: u64) {
        let before = counting(&mut Rng::with_seed(seed)).unwrap();
        assert_agree(&before, [7i8, 63, 127, -1].map(|bound| vec![bound.into()]));
    }
}

/// Chooses among literals by a byte, with or without gaps and a default that does the same.
fn choosing(rng: &mut Rng, count: i64) -> Result<Verified> {
    let module = ModuleBuilder::new();
    let mut b = module.define(module.declare("main", FuncKind::Fn, &[I8.into()], &[I32, Bool])?)?;
    let ((done, results), failed) = (b.block_with(&[I32, Bool]), b.block());
    let (first, stride) = (pick(rng, &[0, 1, 120, 250, -3]), rng.i64(1..3));
    let default = if rng.bool() { failed.into() } else { done.with([Const::from(-1), true.into()]) };
    let case = |at| ((first + at * stride) & 255, done.with([Const::from(rng.i32(..)), rng.bool().into()]));
    b.switch(b.param(0)?, default, (0..count).map(case))?;
    b.switch_to(failed)?;
    b.trap(xir_core::TrapKind::User, 1)?;
    b.switch_to(done)?;
    b.ret(results)?;
    b.finish()?;
    module.finish()
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn tables_agree_with_their_switches_on_every_selector(cases in 2..7i64, seed: u64) {
        let before = choosing(&mut Rng::with_seed(seed), cases).unwrap();
        assert_agree(&before, (i8::MIN..=i8::MAX).map(|selector| vec![selector.into()]));
    }
}

/// Writes one function, which takes two buffers, two `ref<{i64, [4 x i64]}>` and a depth.
struct Writer<'a> {
    b: FunctionBuilder<'a>,
    rng: &'a mut Rng,
    callees: &'a [Func],
    buffers: [Val; 2],
    records: Vec<Val>,
    numbers: Vec<Var>,
    flags: [Var; 2],
    /// Values that do not change in the innermost loop, and the counters of the loops.
    steady: Vec<Val>,
    loops: Vec<Loop>,
}

impl Writer<'_> {
    fn number(&mut self) -> Result<Val> {
        match self.rng.u8(..4) {
            0 => Ok(self.b.constant(self.rng.i64(0..4))),
            1 => Ok(pick(self.rng, &self.steady)),
            _ => self.b.read(pick(self.rng, &self.numbers)),
        }
    }

    /// An index that is seldom out of range.
    fn index(&mut self) -> Result<Val> {
        let index = if self.rng.bool() { pick(self.rng, &self.steady) } else { self.number()? };
        let op = if self.rng.u8(..20) == 0 { BinOp::Add } else { BinOp::And };
        let index = self.b.binary(op, index, 3)?;
        Ok(if self.rng.u8(..3) == 0 { self.b.constant(self.rng.i64(0..2)) } else { index })
    }

    fn place(&mut self) -> Result<Val> {
        let record = pick(self.rng, &self.records);
        if self.rng.bool() {
            return self.b.gep(record, 0);
        }
        let (array, index) = (self.b.gep(record, 1)?, self.index()?);
        self.b.gep(array, index)
    }

    fn condition(&mut self) -> Result<Val> {
        if self.rng.bool() {
            return self.b.read(pick(self.rng, &self.flags));
        }
        let (x, y) = (self.index()?, self.number()?);
        self.b.compare(pick(self.rng, &[CmpOp::Eq, CmpOp::Ne, CmpOp::Slt, CmpOp::Sge]), x, y)
    }

    fn statements(&mut self, depth: u32) -> Result {
        (0..self.rng.u8(1..5)).try_for_each(|_| self.statement(depth))
    }

    fn statement(&mut self, depth: u32) -> Result {
        let (var, x, buf) = (pick(self.rng, &self.numbers), self.number()?, pick(self.rng, &self.buffers));
        match self.rng.u8(..if depth == 0 { 11 } else { 18 }) {
            0 => self.b.update(var, pick(self.rng, &[BinOp::Add, BinOp::Mul, BinOp::Xor]), x),
            1 => self.b.write(var, x),
            2 | 3 => {
                let place = self.place()?;
                let old = self.b.load(place)?;
                self.b.update(var, BinOp::Add, old)?;
                if self.rng.bool() { self.b.store(place, var) } else { Ok(()) }
            }
            4 => self.place().and_then(|place| self.b.store(place, x)),
            5 | 6 => {
                let index = self.index()?;
                let old = self.b.get(buf, index)?;
                self.b.update(var, BinOp::Add, old)?;
                if self.rng.bool() { self.b.set(buf, index, var) } else { Ok(()) }
            }
            7 | 8 => self.b.write(pick(self.rng, &self.flags), self.rng.bool()),
            9 if self.rng.bool() => {
                self.b.assign(pick(self.rng, &self.records), pick(self.rng, &self.records))
            }
            9 => self.b.splat(pick(self.rng, &self.records), self.rng.i8(0..2)),
            10 => {
                let Some(&callee) = self.rng.choice(self.callees) else { return Ok(()) };
                let records = [(); 2].map(|()| pick(self.rng, &self.records));
                let args = [buf, self.buffers[0], records[0], records[1], x].map(Into::into);
                let results = self.b.call(callee, &args)?;
                self.b.write(var, results[0])
            }
            11..15 => self.choice(depth - 1),
            _ => self.counted_loop(depth - 1),
        }
    }

    fn choice(&mut self, depth: u32) -> Result {
        let cond = self.condition()?;
        self.b.begin_if(cond)?;
        self.statements(depth)?;
        match (self.rng.u8(..4), self.rng.choice(&self.loops)) {
            (0, Some(&target)) => self.b.break_loop(target)?,
            (1, Some(&target)) => self.b.continue_loop(target)?,
            _ => {}
        }
        if self.rng.bool() {
            self.b.begin_else()?;
            self.statements(depth)?;
        }
        self.b.end_if()
    }

    fn counted_loop(&mut self, depth: u32) -> Result {
        let (counter, end, steady) = (self.b.var_from(0i64)?, self.index()?, self.number()?);
        let end = self.b.binary(BinOp::And, end, 3)?;
        let end = if self.rng.u8(..3) == 0 { self.b.constant(self.rng.i64(0..5)) } else { end };
        let this = self.b.begin_loop()?;
        let i = self.b.read(counter)?;
        let more = self.b.compare(CmpOp::Slt, i, end)?;
        self.b.break_unless(this, more)?;
        self.b.update(counter, BinOp::Add, 1)?;
        self.steady.extend([steady, i]);
        self.loops.push(this);
        self.statements(depth)?;
        self.loops.pop();
        self.steady.truncate(self.steady.len() - 2);
        self.b.end_loop()
    }
}

fn function(
    module: &ModuleBuilder,
    name: &str,
    record: Shape,
    callees: &[Func],
    rng: &mut Rng,
) -> Result<Func> {
    let params = [Type::Buf(I64), Type::Buf(I64), Type::Ref(record), Type::Ref(record), I64.into()];
    let func = module.declare(name, FuncKind::Fn, &params, &[I64])?;
    let mut b = module.define(func)?;
    let params = b.params();
    let records = vec![params[2], params[3], b.alloca(record)?];
    let (numbers, flags) = (vec![b.var_from(params[4])?, b.var(I64), b.var(I64)], [b.var(Bool), b.var(Bool)]);
    let (buffers, steady) = ([params[0], params[1]], vec![params[4]]);
    let mut w = Writer { b, rng, callees, buffers, records, numbers, flags, steady, loops: Vec::new() };
    w.statements(3)?;
    w.b.update(w.numbers[0], BinOp::Add, w.numbers[1])?;
    w.b.update(w.numbers[0], BinOp::Xor, w.numbers[2])?;
    w.b.ret([w.numbers[0]])?;
    w.b.finish().map(|()| func)
}

fn program(rng: &mut Rng) -> Result<Verified> {
    let module = ModuleBuilder::new();
    let record = module.record(&[I64.into(), module.array(4, I64)?])?;
    let leaf = function(&module, "leaf", record, &[], rng)?;
    function(&module, "main", record, &[leaf], rng)?;
    module.finish()
}

type Outcome = Result<Vec<Const>, Option<Trap>>;

/// The outcome, and all memory afterwards. The low bits of `input` say which arguments alias.
fn run(module: &Verified, input: i64) -> (Outcome, [[i64; 4]; 2], [[u8; 40]; 2]) {
    let (mut buffers, mut records) = ([[3, 1, 4, 1], [5, 9, 2, 6]], [[1; 40], [2; 40]]);
    let (bufs, refs) =
        (buffers.each_mut().map(|it| Buf::new(it)), records.each_mut().map(|it| Memory::new(it)));
    let (other_buf, other_ref) = (bufs[input as usize & 1], refs[input as usize >> 1 & 1]);
    let args =
        [bufs[0].into(), other_buf.into(), Arg::Ref(refs[0]), Arg::Ref(other_ref), (input >> 2).into()];
    let mut interpreter = Interpreter::new(module, ());
    let outcome = interpreter.call(module.func("main").unwrap(), &args).map(<[_]>::to_vec);
    (outcome.map_err(|fault| fault.trap()), buffers, records)
}

proptest! {
    #![proptest_config(config(700))]

    #[test]
    fn loops_and_flags_keep_their_meaning_when_arguments_alias(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let before = program(rng).unwrap();
        let after = optimized(&before);
        for input in (0..8).map(|_| rng.i64(0..32)) {
            assert_eq!(run(&after, input), run(&before, input), "on {input}\n{before}\n{after}");
        }
    }
}
