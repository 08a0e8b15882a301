//! Random valid programs of version 2: throws, yields, recursion, tables and children, in every mix.
//!
//! Functions are drawn in layers. One calls those of lower layers, or those of its own if that layer is recursive. Each
//! call and each new child spends from a counter in a buffer, and loops are short, so every run ends. No run observes a
//! handle's number.

mod body;
mod children;

use fastrand::Rng;
use xir_core::Scalar::{Bool, F32, F64, I8, I16, I32, I64};
use xir_core::build::{ModuleBuilder, Result};
use xir_core::{Const, Func, FuncKind, Protocol, Scalar, Shape, Type};

use crate::{Argument, Program};

/// The elements of each buffer and array. The first of a buffer is the counter.
const LENGTH: i64 = 4;
const FUEL: i64 = 25;

/// The scalars that every function takes after a handle, and what it returns.
const PARAMS: [Scalar; 3] = [I64, I16, F64];
const RESULTS: [Scalar; 2] = [I64, I8];

/// What a function may yield and take: nothing, or one of two protocols.
const PROTOCOLS: [(&[Scalar], &[Scalar]); 3] = [(&[], &[]), (&[I64, F32], &[I32]), (&[Bool], &[])];

/// A function, with the limits that its body keeps to.
#[derive(Clone, Copy)]
struct Member {
    func: Func,
    kind: FuncKind,
    layer: usize,
    /// Its place in [`PROTOCOLS`].
    protocol: usize,
    /// Whether it may reach a cycle.
    recursive: bool,
    suspends: bool,
    /// Whether it takes a `ref` to an array.
    borrows: bool,
}

impl Member {
    fn can_call(&self, callee: &Self) -> bool {
        let below =
            callee.layer < self.layer || self.recursive && callee.layer == self.layer && !callee.borrows;
        let fits = (self.recursive || !callee.recursive)
            && (self.suspends || !callee.suspends)
            && [0, self.protocol].contains(&callee.protocol);
        callee.kind != FuncKind::Coro || self.kind == FuncKind::Coro && below && fits
    }

    fn can_be_child(&self) -> bool {
        self.kind == FuncKind::Coro && !self.suspends && !self.borrows
    }

    fn can_hold(&self, child: &Self) -> bool {
        child.can_be_child() && !child.recursive && (child.layer < self.layer || self.kind == FuncKind::Fn)
    }
}

fn protocol(number: usize) -> Protocol {
    Protocol::new(PROTOCOLS[number].0, PROTOCOLS[number].1, &RESULTS)
}

/// What the functions of one program share.
struct Context<'m> {
    module: &'m ModuleBuilder,
    rng: Rng,
    members: Vec<Member>,
    array: Shape,
    print: Func,
    /// Whether anything throws or raises.
    throws: bool,
    /// Whether anything is made by `new`.
    boxes: bool,
    names: usize,
}

impl Context<'_> {
    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn pick(&mut self, wanted: impl Fn(&Member) -> bool) -> Option<Member> {
        let fit: Vec<Member> = self.members.iter().copied().filter(wanted).collect();
        self.rng.choice(fit)
    }
}

/// A random program of version 2, whose call graph has so many `layers`. The same arguments give the same program.
pub fn values(seed: u64, layers: usize) -> Program {
    let module = ModuleBuilder::new();
    let mut rng = Rng::with_seed(seed);
    let buffer = |rng: &mut Rng| {
        let rest = (1..LENGTH).map(|_| rng.i64(-9..9));
        Argument::Buffer(I64, [FUEL].into_iter().chain(rest).map(Const::from).collect())
    };
    let scalars = [0_i64.into(), rng.i64(-99..99).into(), rng.i16(..).into(), 1.5_f64.into()];
    let args =
        scalars.map(Argument::Scalar).into_iter().chain([buffer(&mut rng), buffer(&mut rng)]).collect();
    let built = define(&module, rng, layers.max(1)).and_then(|()| module.finish());
    Program {
        module: built.unwrap_or_else(|error| panic!("the generator is wrong for seed {seed}: {error}")),
        args,
    }
}

fn define(module: &ModuleBuilder, mut rng: Rng, layers: usize) -> Result {
    let array = module.array(LENGTH as u64, I64)?;
    let print = module.declare("print_i64", FuncKind::Extern, &[I64.into()], &[])?;
    let (throws, boxes, recursion) = (rng.u8(..4) > 0, rng.u8(..3) > 0, rng.u8(..4) > 0);
    let mut cx = Context { module, rng, members: Vec::new(), array, print, throws, boxes, names: 0 };
    for layer in 0..layers {
        let is_top = layer + 1 == layers;
        let borrows = !is_top && cx.rng.u8(..4) == 0;
        let recursive = recursion && (is_top || layer > 0 && cx.rng.bool());
        let usual = cx.rng.choice([0, 1, 1, 1, 2]).unwrap_or(0);
        for at in 0..cx.rng.usize(1..3) {
            let is_root = is_top && at == 0;
            let kind = if cx.rng.u8(..8) > u8::from(!is_root) { FuncKind::Coro } else { FuncKind::Fn };
            let is_coro = kind == FuncKind::Coro;
            let number = if is_coro && cx.rng.u8(..5) > 0 { usual } else { 0 };
            let suspends = is_coro && (is_root || cx.rng.u8(..3) == 0);
            let name = if is_root { "main".into() } else { cx.name("f") };
            let mut params: Vec<Type> = [I64].iter().chain(&PARAMS).map(|&ty| ty.into()).collect();
            params.extend([Type::Buf(I64); 2].into_iter().chain(borrows.then_some(Type::Ref(array))));
            let func = match kind {
                FuncKind::Coro => module.declare_generator(&name, &params, &protocol(number))?,
                _ => module.declare(&name, kind, &params, &RESULTS)?,
            };
            let member = Member { func, kind, layer, protocol: number, recursive, suspends, borrows };
            cx.members.push(member);
            if cx.rng.u8(..8) == 0 {
                let func = module.declare(&cx.name("host"), FuncKind::Extern, &params, &RESULTS)?;
                cx.members.push(Member { func, kind: FuncKind::Extern, ..member });
            }
        }
    }
    let defined: Vec<Member> =
        cx.members.iter().copied().filter(|member| member.kind != FuncKind::Extern).collect();
    defined.into_iter().try_for_each(|member| body::define(&mut cx, member))
}
