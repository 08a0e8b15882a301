//! Every operator of every type, on each pair of awkward operands, against its definition.

use xirc::runtime::schedule::Batch;
use xirc::vulkan::spirv::Scheduler;
use xirc::xir::host::Buf;
use xirc::xir::{BinOp, CastOp, CmpOp, Const, Scalar, UnOp};

use super::on_device;
use crate::common::parse;

/// An instruction on `%a` and `%b`, its result's type, and its meaning.
type Case = (String, Scalar, Box<dyn Fn(u64, u64) -> u64>);

fn operands(ty: Scalar) -> Vec<u64> {
    let floats = [
        0.0,
        0.3,
        0.5,
        1.0,
        2.5,
        3.5,
        7.1,
        127.9,
        256.0,
        65535.5,
        2147483648.0,
        9.3e18,
        1.9e19,
        3e38,
        f64::INFINITY,
        f64::NAN,
    ];
    let floats = floats
        .into_iter()
        .chain([1.5e-45, 1.1e-38, 1.2e-38, 3e-20, 5e-324, 2.2e-308, 2.3e-308, 1e308])
        .flat_map(|it| [it, -it]);
    let top = 1 << (ty.bits() - 1);
    let ints = [
        0,
        1,
        2,
        7,
        8,
        31,
        32,
        65,
        top - 1,
        top,
        0x0100_0001,
        0x0020_0000_2000_0001,
        0x9e37_79b9_7f4a_7c15_u64,
    ];
    match ty {
        Scalar::Bool => vec![0, 1],
        Scalar::F32 => floats.map(|it| (it as f32).to_bits().into()).collect(),
        Scalar::F64 => floats.map(f64::to_bits).collect(),
        _ => ints.into_iter().flat_map(|it| [it, it.wrapping_neg()]).map(|it| it & ty.mask()).collect(),
    }
}

fn cases(ty: Scalar) -> Vec<Case> {
    let mut cases = Vec::<Case>::new();
    for &op in UnOp::ALL.iter().filter(|op| op.accepts(ty)) {
        cases.push((format!("{op} {ty} %a"), ty, Box::new(move |a, _| op.eval(ty, a))));
    }
    for &op in CmpOp::ALL.iter().filter(|op| op.accepts(ty)) {
        cases.push((
            format!("{op} {ty} %a, %b"),
            Scalar::Bool,
            Box::new(move |a, b| op.eval(ty, a, b).into()),
        ));
    }
    for &op in BinOp::ALL.iter().filter(|op| op.accepts(ty)) {
        // Divisions that would trap get another divisor.
        let (name, spared) = match op {
            BinOp::Sdiv => ("%safe", [0, ty.mask()]),
            _ if op.divides() => ("%nonzero", [0, 0]),
            _ => ("%b", [3, 3]),
        };
        let meaning = move |a, b| op.eval(ty, a, if spared.contains(&b) { 3 } else { b }).unwrap();
        cases.push((format!("{op} {ty} %a, {name}"), ty, Box::new(meaning)));
    }
    // The optimiser turns these into multiplications and shifts.
    for &op in BinOp::ALL.iter().filter(|op| op.divides() && op.accepts(ty)) {
        for divisor in [5, 7] {
            cases.push((
                format!("{op} {ty} %a, {divisor}"),
                ty,
                Box::new(move |a, _| op.eval(ty, a, divisor).unwrap()),
            ));
        }
    }
    for (&op, &to) in CastOp::ALL.iter().flat_map(|op| Scalar::ALL.iter().map(move |to| (op, to))) {
        if op.accepts(ty, to) {
            cases.push((format!("{op} {ty} %a to {to}"), to, Box::new(move |a, _| op.eval(ty, to, a))));
        }
    }
    cases
}

fn check(ty: Scalar) {
    let (operands, cases) = (operands(ty), cases(ty));
    let literals: Vec<_> = operands.iter().map(|&bits| format!("{:#}", Const::new(ty, bits))).collect();
    let (count, width) = (operands.len(), cases.len());
    let mut body = format!(
        "%i = udiv i64 %n, {count} | %j = urem i64 %n, {count} | %a = lookup {ty} @t, %i | %b = lookup {ty} @t, %j
         %row = mul i64 %n, {} |",
        8 * width
    );
    if ty.is_int() {
        body += &format!(
            "%zero = eq {ty} %b, 0 | %nonzero = select {ty} %zero, 3, %b | %ones = eq {ty} %b, -1
             %safe = select {ty} %ones, 3, %nonzero |"
        );
    }
    for (at, (inst, result, _)) in cases.iter().enumerate() {
        let (stored, kept) =
            if *result == Scalar::Bool { (Scalar::I8, "zext bool") } else { (*result, "copy") };
        let keep =
            if kept == "copy" { format!("copy {result} %r{at}") } else { format!("{kept} %r{at} to i8") };
        body += &format!(
            "%r{at} = {inst} | %k{at} = {keep} | %at{at} = add i64 %row, {} | poke {stored} %out, %at{at}, %k{at} |",
            8 * at
        );
    }
    let source = parse(&format!(
        "table @t: {ty} = [{}] | fn @main(%n: i64, %out: buf<i8>) {{ | start: | {body} ret | }}",
        literals.join(", ")
    ));

    on_device(
        &source,
        Scheduler::Serial,
        |options| options.emulate_denormals = true,
        |program| {
            let mut out = vec![0_i64; count * count * width];
            let (scalars, bytes) =
                ([0_i64.into()], [Buf::from_memory(Scalar::I8, Buf::new(&mut out).memory())]);
            program
                .run(&Batch::new(0..(count * count) as u32, &scalars, &bytes), &Default::default(), ())
                .unwrap()
                .into_result()
                .unwrap();
            let pairs = operands.iter().flat_map(|&a| operands.iter().map(move |&b| (a, b)));
            for ((a, b), row) in pairs.zip(out.chunks(width)) {
                for ((inst, result, meaning), &got) in cases.iter().zip(row) {
                    let (want, is_nan) = (meaning(a, b) & result.mask(), |bits| {
                        result.is_float() && CmpOp::Ne.eval(*result, bits, bits)
                    });
                    assert!(
                        got as u64 == want || is_nan(want) && is_nan(got as u64),
                        "{inst} of {a:#x}, {b:#x} is {want:#x}, not {got:#x}"
                    );
                }
            }
        },
    );
}

#[test]
fn integers_and_booleans() {
    Scalar::ALL.iter().filter(|ty| !ty.is_float()).for_each(|&ty| check(ty));
}

#[test]
fn floats() {
    [Scalar::F32, Scalar::F64].into_iter().for_each(check);
}
