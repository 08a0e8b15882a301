//! Random valid programs.
//!
//! A function's graph is drawn first, with edges anywhere, and its blocks are then filled with instructions on
//! whatever dominates them. Each backward edge spends from a counter, and a function calls only those before
//! it, or itself with a smaller depth, so every run ends.

mod control;
mod inst;
mod memory;
mod pool;

use fastrand::Rng;
use xir_core::Scalar::{Bool, F32, F64, I8, I16, I32, I64};
use xir_core::{Const, Func, FuncKind, Function, Module, Scalar, Shape, TableData, Type, Value, Verified};

use crate::writer::Writer;
use crate::{Argument, Program};

/// The elements of every buffer and table.
const LENGTH: u64 = 16;

/// What a random program may use. By default, everything.
#[derive(Clone, Debug)]
pub struct Features {
    /// Coroutines. Without them, the root is a plain `fn`.
    pub suspends: bool,
    /// Extensions. Each has its own name, `x0`, `x1` and so on.
    pub extensions: bool,
    /// Calls of the externs `@print_i64` and `@print_f64`.
    pub externs: bool,
    /// Now and then, an operation that may trap.
    pub traps: bool,
    /// The most blocks that are drawn for one function.
    pub blocks: usize,
}

impl Default for Features {
    fn default() -> Self {
        Self { suspends: true, extensions: true, externs: true, traps: true, blocks: 14 }
    }
}

/// What the functions of one program share.
struct Context {
    rng: Rng,
    features: Features,
    /// Only Booleans, no calls, and no promise to end.
    boolean: bool,
    shapes: Vec<Shape>,
    /// The element types of the root's buffers. Every function takes the first, to show what it computes.
    buffers: Vec<Scalar>,
    callees: Vec<Callee>,
    handlers: usize,
}

#[derive(Clone, Copy)]
struct Callee {
    func: Func,
    /// Roughly the most instructions that a call runs.
    cost: usize,
    /// Its second parameter bounds its recursion.
    recursive: bool,
}

/// A function being written.
struct Body<'a> {
    cx: &'a mut Context,
    w: Writer<'a>,
    /// The values that dominate the next instruction.
    pool: Vec<Value>,
    /// Slots that only loads, stores and Extensions reach.
    flags: Vec<Value>,
    /// The places that an Extension may write.
    bindable: Vec<Value>,
    /// The cost of its calls, and the most that it may be.
    calls: usize,
    call_limit: usize,
}

/// The program of `seed`. Over a few dozen seeds every instruction occurs, at every type.
pub fn random(seed: u64, features: &Features) -> Program {
    let mut module = Module::default();
    let mut cx = Context::new(seed, features.clone(), false);
    cx.declare_data(&mut module);
    for index in 0..cx.rng.usize(0..6) {
        let kind = if features.suspends && cx.rng.bool() { FuncKind::Coro } else { FuncKind::Fn };
        let recursive = kind == FuncKind::Fn && cx.rng.u8(..3) == 0;
        let mut params = vec![Type::Buf(I64)];
        params.extend(recursive.then_some(Type::from(I64)));
        for _ in 0..cx.count(4, 14) {
            // A repeated type invites aliased arguments.
            params.push(match cx.rng.u8(..8) {
                0 => Type::Buf(pick(&mut cx.rng, &cx.buffers)),
                1 | 2 => Type::Ref(pick(&mut cx.rng, &cx.shapes)),
                3 => params[params.len() - 1],
                _ => cx.scalar().into(),
            });
        }
        let callee = cx.function(&mut module, &format!("f{index}"), kind, &params, recursive);
        cx.callees.push(callee);
    }
    let mut params: Vec<Type> = cx.buffers.iter().map(|&element| Type::Buf(element)).collect();
    params.extend((0..cx.count(5, 12)).map(|_| Type::from(cx.scalar())));
    cx.function(
        &mut module,
        "main",
        if features.suspends { FuncKind::Coro } else { FuncKind::Fn },
        &params,
        false,
    );
    let args = params.iter().filter_map(|ty| match ty.element() {
        Some(element) => Some(Argument::Buffer(element, (0..LENGTH).map(|_| cx.constant(element)).collect())),
        None => ty.scalar().map(|ty| Argument::Scalar(cx.constant(ty))),
    });
    Program::new(module, args.collect())
}

/// The call-free coroutine of `seed` that computes with `bool`s alone: parameters, slots, block arguments, the
/// logical operators, reads of a `buf<bool>` and Extensions. It need not end, and has few enough states to search.
pub fn boolean(seed: u64) -> Verified {
    boolean_of_size(seed, 18)
}

/// As [`boolean`], with about this many `blocks` in place of 18.
pub fn boolean_of_size(seed: u64, blocks: usize) -> Verified {
    let mut module = Module::default();
    let mut cx = Context::new(seed, Features { traps: false, blocks, ..Features::default() }, true);
    let mut params = vec![Type::Buf(Bool)];
    params.resize(cx.rng.usize(1..4), Bool.into());
    cx.function(&mut module, "main", FuncKind::Coro, &params, false);
    Program::new(module, Vec::new()).module
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Context {
    fn new(seed: u64, features: Features, boolean: bool) -> Self {
        let (shapes, buffers, callees) = Default::default();
        Self { rng: Rng::with_seed(seed), features, boolean, shapes, buffers, callees, handlers: 0 }
    }

    /// Draws the aggregate types, buffers and tables, and declares the externs.
    fn declare_data(&mut self, module: &mut Module) {
        self.buffers = vec![I64, I8, self.scalar()];
        self.shapes = (0..3).map(|_| self.scalar().into()).collect();
        for _ in 0..4 {
            let parts: Vec<_> =
                (0..self.rng.usize(1..5)).map(|_| pick(&mut self.rng, &self.shapes)).collect();
            let shape = if self.rng.bool() {
                module.shapes.array(self.rng.u64(1..6), parts[0])
            } else {
                module.shapes.record(parts)
            };
            self.shapes.extend(shape.ok());
        }
        for (index, element) in self.buffers.clone().into_iter().enumerate() {
            let bytes =
                |_| self.constant(element).bits().to_le_bytes().into_iter().take(element.size() as usize);
            module.tables.push(TableData::new(
                format!("t{index}"),
                element,
                (0..LENGTH).flat_map(bytes).collect::<Vec<_>>(),
            ));
        }
        for ty in [I64, F64].into_iter().filter(|_| self.features.externs) {
            let func =
                module.funcs.push(Function::new(format!("print_{ty}"), FuncKind::Extern, &[ty.into()], &[]));
            self.callees.push(Callee { func, cost: 1, recursive: false });
        }
    }

    fn function(
        &mut self,
        module: &mut Module,
        name: &str,
        kind: FuncKind,
        params: &[Type],
        recursive: bool,
    ) -> Callee {
        let results: Vec<_> = (0..pick(&mut self.rng, &[0, 1, 1, 1, 2, 3])).map(|_| self.scalar()).collect();
        let w = Writer::new(module, name, kind, params, &results);
        let (pool, call_limit) = (w.func.params.clone(), if name == "main" { 20_000 } else { 1500 });
        let mut body =
            Body { cx: self, w, pool, flags: Vec::new(), bindable: Vec::new(), calls: 0, call_limit };
        let rounds = body.write(recursive);
        Callee { cost: rounds * (body.w.count + body.calls), recursive, func: body.w.finish() }
    }

    /// A count up to `usual`, or sometimes up to `many`, which is more than there are registers for.
    fn count(&mut self, usual: usize, many: usize) -> usize {
        let most = if !self.boolean && self.rng.u8(..6) == 0 { many } else { usual };
        self.rng.usize(..=most)
    }

    fn scalar(&mut self) -> Scalar {
        if self.boolean {
            Bool
        } else {
            pick(&mut self.rng, &[Bool, Bool, I8, I16, I32, I32, I64, I64, F32, F64])
        }
    }

    /// Often small, and often at an edge of its type.
    fn constant(&mut self, ty: Scalar) -> Const {
        let rng = &mut self.rng;
        if ty.is_float() {
            let edges = [
                0.0,
                -0.0,
                1.0,
                0.5,
                -2.5,
                1e-40,
                2f64.powi(31),
                2f64.powi(63),
                2f64.powi(64),
                f64::INFINITY,
            ];
            let value = match rng.u8(..16) {
                0 => return Const::new(ty, quiet_nan(ty)),
                1..6 => pick(rng, &edges) * pick(rng, &[1.0, -1.0]),
                _ => (rng.f64() - 0.5) * pick(rng, &[4.0, 600.0, 1e11]),
            };
            return if ty == F32 { (value as f32).into() } else { value.into() };
        }
        let power = 1 << rng.u32(..ty.bits());
        let edges = [u64::MAX, ty.mask() >> 1, !(ty.mask() >> 1), power, power - 1, power.wrapping_neg()];
        let bits = match rng.u8(..8) {
            0..3 => rng.u64(..4),
            3 => rng.u64(..200),
            4 | 5 => pick(rng, &edges),
            _ => rng.u64(..),
        };
        Const::new(ty, bits)
    }
}

fn quiet_nan(ty: Scalar) -> u64 {
    if ty == F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 }
}
