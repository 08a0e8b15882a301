//! Plain functions as machine code, unoptimised, against the interpreter.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use coro_runtime::Executable;
use xir_core::host::{Arg, Buf, Fault, Registry};
use xir_core::{BinOp, CastOp, CmpOp, Const, Module, Scalar, TrapKind, UnOp, Verified};
use xir_gen::property::for_all;
use xir_gen::{Features, Recorder};
use xir_interp::Interpreter;

fn compile(module: &Verified, entries: &[&str]) -> Executable {
    let plan = x64_target::lower(module, entries).unwrap();
    let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan).unwrap()).unwrap();
    let image = x64_encoder::encode(&plan, &allocation).unwrap();
    Executable::map(x64_decode_check::check(&plan, &allocation, image).unwrap()).unwrap()
}

fn trap(fault: Fault) -> xir_core::Trap {
    fault.trap().unwrap()
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    for_all(150, (4..=24usize, 0..1u64 << 20), |(blocks, seed)| {
        let program = xir_gen::random(seed, &Features { blocks, suspends: false, ..Features::default() });
        // An entry returns at most an integer, so a caller hands the results to the host.
        let root = &program.module.funcs[program.root()];
        let list = |items: Vec<String>| items.join(", ");
        let params = root
            .param_types()
            .enumerate()
            .map(|(at, ty)| format!("%p{at}: {}", program.module.shapes.show(ty)));
        let (args, results) = (
            (0..root.params.len()).map(|at| format!("%p{at}")),
            (0..root.results.len()).map(|at| format!("%r{at}")),
        );
        let (params, args, results) = (list(params.collect()), list(args.collect()), list(results.collect()));
        let types = list(root.results.iter().map(Scalar::to_string).collect());
        let assign = if results.is_empty() { "" } else { "=" };
        let module = Module::parse(&format!(
            "{}\nextern @seen({types})\nfn @outer({params}) {{\ns:\n{results} {assign} call @{}({args})\ncall @seen({results})\nret\n}}",
            program.module, root.name
        ))
        .unwrap();

        let (mut buffers, mut host) = (program.buffers(), Recorder::default());
        let got = compile(&module, &["outer"])
            .call("outer", &program.bind(&mut buffers), &mut host)
            .map(drop)
            .map_err(trap);
        let (mut wanted_buffers, mut wanted_host) = (program.buffers(), Recorder::default());
        let mut interpreter = Interpreter::new(&module, &mut wanted_host);
        let wanted = interpreter
            .call(module.func("outer").unwrap(), &program.bind(&mut wanted_buffers))
            .map(drop)
            .map_err(trap);
        assert_eq!((got, host.log()), (wanted, wanted_host.log()));
        assert!(buffers == wanted_buffers);
    });
}

fn edges(ty: Scalar) -> Vec<Const> {
    let around = |bits: u64| [bits.wrapping_sub(1), bits, bits + 1].map(|bits| Const::new(ty, bits));
    if !ty.is_float() {
        let mut all: Vec<_> =
            [0, 8, 1 << (ty.bits() - 1), 1 << 32, 0x8000_0080_0000_0000, 0x1234_5678_9abc_def0]
                .map(around)
                .concat();
        all.sort_by_key(|value| value.bits());
        all.dedup();
        return all;
    }
    let bits = |x: f64| if ty == Scalar::F32 { Const::from(x as f32) } else { Const::from(x) }.bits();
    let powers = [7, 8, 15, 16, 31, 32, 63, 64].map(|power| 2f64.powi(power));
    let plain = [0.0, 0.5, 1.5, 2.5, f64::INFINITY, f64::NAN].map(|x| Const::new(ty, bits(x)));
    let positive = plain.into_iter().chain(powers.into_iter().flat_map(|x| around(bits(x))));
    positive.flat_map(|x| [x, Const::new(ty, UnOp::Neg.eval(ty, x.bits()))]).collect()
}

/// Each operator on each type at the edges of its range, with variable and with literal operands.
#[test]
fn every_operator_agrees_with_its_definition() {
    type Meaning = Box<dyn Fn(u64, u64) -> Result<u64, TrapKind>>;
    let mut cases: Vec<(String, Scalar, Scalar, Meaning)> = Vec::new();
    for &ty in Scalar::ALL {
        for &op in UnOp::ALL.iter().filter(|op| op.accepts(ty)) {
            cases.push((format!("{op} {ty} A"), ty, ty, Box::new(move |a, _| Ok(op.eval(ty, a)))));
        }
        for &op in BinOp::ALL.iter().filter(|op| op.accepts(ty)) {
            cases.push((format!("{op} {ty} A, B"), ty, ty, Box::new(move |a, b| op.eval(ty, a, b))));
        }
        for &op in CmpOp::ALL.iter().filter(|op| op.accepts(ty)) {
            cases.push((
                format!("{op} {ty} A, B"),
                ty,
                Scalar::Bool,
                Box::new(move |a, b| Ok(op.eval(ty, a, b).into())),
            ));
        }
        for (&op, &to) in CastOp::ALL.iter().flat_map(|op| Scalar::ALL.iter().map(move |to| (op, to))) {
            if op.accepts(ty, to) {
                cases.push((
                    format!("{op} {ty} A to {to}"),
                    ty,
                    to,
                    Box::new(move |a, _| Ok(op.eval(ty, to, a))),
                ));
            }
        }
    }
    for (form, ty, to, meaning) in cases {
        let values = edges(ty);
        let literals = values.iter().step_by(values.len().div_ceil(12));
        let shapes =
            literals.flat_map(|&value| [(Some(value), None), (None, Some(value))]).chain([(None, None)]);
        let shapes: Vec<_> = shapes.filter(|(_, b)| b.is_none() || form.contains('B')).collect();
        let mut text = String::from("xir 1\n");
        for (at, (a, b)) in shapes.iter().enumerate() {
            let spell = |literal: &Option<Const>, name: &str| {
                literal.map_or(name.into(), |value| format!("{value:#}"))
            };
            let line = form.replace('A', &spell(a, "%a")).replace('B', &spell(b, "%b"));
            // Widening is free only if narrow results really are zero-extended, so this tests that too.
            let widen = match to {
                Scalar::I64 => "copy i64 %r".into(),
                Scalar::F64 => "bitcast f64 %r to i64".into(),
                Scalar::F32 => "zext i32 %bits to i64\n".into(),
                _ => format!("zext {to} %r to i64"),
            };
            let bits = if to == Scalar::F32 { "%bits = bitcast f32 %r to i32" } else { "" };
            text += &format!(
                "fn @f{at}(%a: {ty}, %b: {ty}) -> i64 {{\ns:\n%r = {line}\n{bits}\n%w = {widen}\nret %w\n}}\n"
            );
        }
        let names: Vec<_> = (0..shapes.len()).map(|at| format!("f{at}")).collect();
        let code =
            compile(&Module::parse(&text).unwrap(), &names.iter().map(String::as_str).collect::<Vec<_>>());
        for (name, (a, b)) in names.iter().zip(&shapes) {
            let choices = |literal: &Option<Const>| literal.map_or(values.clone(), |value| vec![value]);
            let seconds = if form.contains('B') { choices(b) } else { vec![values[0]] };
            for (a, &b) in choices(a).into_iter().flat_map(|a| seconds.iter().map(move |b| (a, b))) {
                let got = code.call(name, &[a.into(), b.into()], ()).map(|bits| bits.unwrap().bits());
                let (got, wanted) = (got.map_err(|fault| trap(fault).kind), meaning(a.bits(), b.bits()));
                let nan = |bits: Result<u64, _>| bits.is_ok_and(|bits| Const::new(to, bits).is_nan());
                let keeps_bits = ["copy", "neg", "abs", "bitcast"].iter().any(|op| form.starts_with(op));
                assert!(
                    got == wanted || !keeps_bits && nan(got) && nan(wanted),
                    "{form} in {name} on {a}, {b}: {got:x?}, not {wanted:x?}"
                );
            }
        }
    }
}

const HOSTED: &str = "xir 1
extern @visit(buf<i16>, ref<{i8, f32}>) -> f32, bool
fn @main(%b: buf<i16>) -> i32 {
s:
  %p = alloca {i8, f32}
  %x, %ok = call @visit(%b, %p)
  %q = gep %p, 1
  %y = load f32 %q
  %sum = add f32 %x, %y
  %r = select f32 %ok, %sum, 0
  %n = ftosi f32 %r to i32
  ret %n
}
fn @deep(%n: i64) -> i64 {
s:
  %room = alloca [1000000 x i64]
  %r = call @deep(%n)
  ret %r
}";

#[test]
fn externs_reach_memory_and_their_panics_pass_through() {
    let module = Module::parse(HOSTED).unwrap();
    let (code, visit) = (compile(&module, &["main"]), &module.funcs[module.func("visit").unwrap()]);
    let host = || {
        Registry::new().function(
            "visit",
            &visit.param_types().collect::<Vec<_>>(),
            &visit.results,
            |args, results| {
                let first = args[0].buf().unwrap().get(0).expect("the host panics on an empty buffer");
                args[1].memory().unwrap().store(4, Const::from(first.signed() as f32))?;
                results.copy_from_slice(&[2.0f32.into(), true.into()]);
                Ok(())
            },
        )
    };
    let run = |values: &mut [i16]| code.call("main", &[Buf::new(values).into()], host());
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(&mut []))).is_err());
    assert_eq!(run(&mut [40]).unwrap(), Some(42.into()));
    assert!(matches!(code.call("main", &[Buf::new(&mut [0i16]).into()], ()), Err(Fault::NoExtern(_))));
}

#[test]
fn wrong_arguments_are_refused() {
    let code = compile(&Module::parse(HOSTED).unwrap(), &["main"]);
    let mut bytes = [0i8; 4];
    for args in [&[][..], &[Arg::from(1i64)], &[Buf::new(&mut bytes).into()]] {
        assert!(matches!(code.call("main", args, ()), Err(Fault::Mismatch(_))));
    }
}

#[test]
fn a_frame_larger_than_the_stack_traps_before_it_is_touched() {
    let code = compile(&Module::parse(HOSTED).unwrap(), &["deep"]);
    let run = || trap(code.call("deep", &[0i64.into()], ()).unwrap_err()).kind;
    for size in [64 << 10, 32 << 20] {
        let thread = std::thread::Builder::new().stack_size(size);
        assert_eq!(
            std::thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join().unwrap()),
            TrapKind::Stack
        );
    }
}
