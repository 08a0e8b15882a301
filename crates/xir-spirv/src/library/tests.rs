//! The library against the interpreter's own operators, with estimates as bad as Vulkan allows.

use fastrand::Rng;
use xir_core::host::Arg;
use xir_core::{BinOp, CastOp, CmpOp, Const, Module, Scalar, UnOp, Verified};
use xir_interp::Interpreter;

/// The library on a device whose division and square root are off by the factor `error`.
fn on_a_poor_device(error: f64) -> Verified {
    let mut text = super::text();
    for ty in ["f32", "f64"] {
        for exact in [format!("div {ty} 1, %x"), format!("sqrt {ty} %x")] {
            let line = format!("%result = {exact}");
            assert!(text.contains(&line));
            text = text.replace(&line, &format!("%exact = {exact}\n%result = mul {ty} %exact, {error}"));
        }
    }
    Module::parse(&text).unwrap()
}

/// Mostly numbers at the ends of the range, and significands that make ties and exact results.
fn operand(rng: &mut Rng, ty: Scalar) -> Const {
    let fraction_bits = if ty == Scalar::F32 { 23 } else { 52 };
    let ones = (1 << (ty.bits() - 1 - fraction_bits)) - 1;
    let near = [0, 0, 1, u64::from(fraction_bits), ones / 2 - 127, ones / 2, ones / 2, ones, rng.u64(..ones)];
    let exponent = (near[rng.usize(..near.len())] + rng.u64(..3)).saturating_sub(1).min(ones);
    let fractions =
        [0, u64::MAX, rng.u64(..4), rng.u64(..) << (fraction_bits - rng.u32(..13)), rng.u64(..), rng.u64(..)];
    let fraction = fractions[rng.usize(..fractions.len())] & ((1 << fraction_bits) - 1);
    Const::new(ty, rng.u64(..2) << (ty.bits() - 1) | exponent << fraction_bits | fraction)
}

#[test]
fn every_routine_is_exact_whatever_the_devices_error() {
    let mut rng = Rng::with_seed(1);
    let five_ulps = 5.0 * f64::from(f32::EPSILON);
    for library in [1.0 - five_ulps, 1.0, 1.0 + five_ulps].map(on_a_poor_device) {
        let mut interpreter = Interpreter::new(&library, ());
        for (ty, other) in
            [(Scalar::F32, Scalar::F64), (Scalar::F64, Scalar::F32)].into_iter().cycle().take(3000)
        {
            let (a, b) = (operand(&mut rng, ty), operand(&mut rng, ty));
            let binary = |op: BinOp, ty| Const::new(ty, op.eval(ty, a.bits(), b.bits()).unwrap());
            let mut expect = |name: &str, args: &[Const], want: &[Const]| {
                let routine = library.func(&format!("{name}.{}", args[0].ty())).unwrap();
                let got = interpreter
                    .call(routine, &args.iter().map(|&it| Arg::Scalar(it)).collect::<Vec<_>>())
                    .unwrap();
                let is_nan = |it: &Const| it.ty().is_float() && CmpOp::Ne.eval(it.ty(), it.bits(), it.bits());
                let agree =
                    got.iter().zip(want).all(|(got, want)| got == want || is_nan(got) && is_nan(want));
                assert!(agree, "{name} of {args:x?} is {want:x?}, not {got:x?}");
            };
            for op in [BinOp::Add, BinOp::Mul, BinOp::Div] {
                expect(op.name(), &[a, b], &[binary(op, ty)]);
            }
            expect("extreme", &[a, b, false.into()], &[binary(BinOp::Min, ty)]);
            expect("extreme", &[a, b, true.into()], &[binary(BinOp::Max, ty)]);
            expect("sqrt", &[a], &[Const::new(ty, UnOp::Sqrt.eval(ty, a.bits()))]);
            expect(
                "compare",
                &[a, b],
                &[CmpOp::Lt, CmpOp::Eq].map(|op| op.eval(ty, a.bits(), b.bits()).into()),
            );
            expect("fconv", &[a], &[Const::new(other, CastOp::Fconv.eval(ty, other, a.bits()))]);
            for op in [BinOp::Smulh, BinOp::Umulh] {
                expect(
                    op.name(),
                    &[a, b].map(|it| Const::new(Scalar::I64, it.bits())),
                    &[binary(op, Scalar::I64)],
                );
            }
        }
    }
}
