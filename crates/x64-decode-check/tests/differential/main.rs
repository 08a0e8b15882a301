//! Checked machine code does what the interpreter does, with and without the optimiser.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod program;

use coro_runtime::Executable;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xir_core::host::{Arg, Buf, Fault, Memory, Registry};
use xir_core::{Const, Module, Scalar, Type, Verified};
use xir_interp::Interpreter;

fn compile(module: &Verified) -> Executable {
    let plan = x64_target::lower(module, &["main"]).unwrap();
    let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan).unwrap()).unwrap();
    let image = x64_encoder::encode(&plan, &allocation).unwrap();
    Executable::map(x64_decode_check::check(&plan, &allocation, image).unwrap()).unwrap()
}

/// All that a host can see of a run: its outcome, the buffer and the arena.
type Observed = (String, Vec<u8>, Vec<u8>);

fn observe(a: i64, b: i64, run: impl FnOnce(&[Arg], Memory, Registry) -> Result<u64, Fault>) -> Observed {
    let (mut buffer, mut arena) = ((0..=255).collect::<Vec<u8>>(), vec![3; 8000]);
    let params = [Scalar::I64.into(), Scalar::I64.into(), Type::Buf(Scalar::I8)];
    let host = Registry::new().function("host", &params, &[Scalar::I64; 2], |args, results| {
        let [Arg::Scalar(a), Arg::Scalar(b), Arg::Buf(buffer)] = *args else {
            unreachable!("it is linked by type")
        };
        results.copy_from_slice(&[b, Const::from(a.signed() ^ 5)]);
        Ok(buffer.memory().store(a.bits() % 128, b)?)
    });
    let outcome = run(&[a.into(), b.into(), Buf::new(&mut buffer).into()], Memory::new(&mut arena), host);
    (format!("{outcome:?}"), buffer, arena)
}

fn interpret(module: &Verified, a: i64, b: i64) -> Observed {
    observe(a, b, |args, arena, host| {
        Ok(Interpreter::new(module, host).call_with_arena(module.func("main").unwrap(), args, arena)?[0]
            .bits())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_engine_agrees(choices in prop::collection::vec(any::<u8>(), 0..900)) {
        let text = program::text(&choices);
        let module = Module::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let optimized = xir_opt::optimize(module.clone(), &["main"], &Default::default()).unwrap();
        let codes = [compile(&module), compile(&optimized)];
        for (a, b) in [(0, 0), (1, 2), (6, -4), (-77, 1000), (i64::MIN, 42), (12345, 54322)] {
            let wanted = interpret(&module, a, b);
            let optimum = interpret(&optimized, a, b);
            prop_assert!(optimum == wanted, "optimised: {} for {}\n{text}", optimum.0, wanted.0);
            for code in &codes {
                let got = observe(a, b, |args, arena, host| Ok(code.call_with_arena("main", args, arena, host)?.unwrap().bits()));
                prop_assert!(got == wanted, "machine code: {} for {}\n{text}", got.0, wanted.0);
            }
        }
    }
}
