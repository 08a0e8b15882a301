//! Every operator at every type, on the values where it is likeliest to be wrong, against its definition.

use std::fmt::Write;

use xirc::xir::{BinOp, CastOp, CmpOp, Const, Scalar, UnOp};

use crate::common::{Job, buffer, compile, parse};

fn edges(ty: Scalar) -> Vec<u64> {
    let (top, two) = (1_u64 << (ty.bits() - 1), |power| 2_f64.powi(power));
    #[rustfmt::skip]
    let floats = [
        0.0, -0.0, 0.5, -0.75, 2.5, -3.5, 255.5, -32769.0, two(31), -two(31) - 256.0, two(32) - 256.0, two(32) + 512.5,
        -1e15 - 0.5, two(63), -two(63), two(64) - two(40), 1e-40, f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
    ];
    #[rustfmt::skip]
    let ints = [
        0, 1, 7, 31, 32, 33, 63, u64::MAX, -7_i64 as u64, top, top - 1, 0xffff_ffff, 1 << 32, 0x0100_0001,
        0x9e37_79b9_7f4a_7c15, (1 << 60) + (1 << 36) + 1, (-(1_i64 << 60) - (1 << 36) - 1) as u64,
    ];
    let mut all: Vec<_> = match ty {
        Scalar::F32 => floats.map(|it| (it as f32).to_bits().into()).into(),
        Scalar::F64 => floats.map(f64::to_bits).into(),
        _ => ints.map(|it| it & ty.mask()).into(),
    };
    all.sort_unstable();
    all.dedup();
    all
}

/// An instruction on `%x` and `%y`, the type of its result, and its definition.
type Case = (String, Scalar, Box<dyn Fn(u64, u64) -> u64>);

fn cases(ty: Scalar) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for &op in UnOp::ALL.iter().filter(|op| op.accepts(ty)) {
        cases.push((format!("{op} {ty} %x"), ty, Box::new(move |x, _| op.eval(ty, x))));
    }
    for (&op, &to) in CastOp::ALL.iter().flat_map(|op| Scalar::ALL.iter().map(move |to| (op, to))) {
        if op.accepts(ty, to) {
            cases.push((format!("{op} {ty} %x to {to}"), to, Box::new(move |x, _| op.eval(ty, to, x))));
        }
    }
    // A literal operand takes other paths, through the optimiser and through the folding of words.
    let literals =
        if ty.is_float() { vec![0, edges(ty)[4]] } else { vec![7 & ty.mask(), 0x1_0000_0028 & ty.mask()] };
    for literal in literals.into_iter().map(Some).chain([None]) {
        let right = |name: &str| literal.map_or(name.into(), |bits| format!("{:#}", Const::new(ty, bits)));
        for &op in BinOp::ALL.iter().filter(|op| op.accepts(ty)) {
            let eval = move |x, y| {
                op.eval(ty, x, literal.unwrap_or(if op.divides() { divisor(ty, y) } else { y })).unwrap()
            };
            cases.push((
                format!("{op} {ty} %x, {}", right(if op.divides() { "%d" } else { "%y" })),
                ty,
                Box::new(eval),
            ));
        }
        for &op in CmpOp::ALL.iter().filter(|op| op.accepts(ty)) {
            let eval = move |x, y| op.eval(ty, x, literal.unwrap_or(y)).into();
            cases.push((format!("{op} {ty} %x, {}", right("%y")), Scalar::Bool, Box::new(eval)));
        }
    }
    cases
}

/// `y`, unless a division by it can trap.
fn divisor(ty: Scalar, y: u64) -> u64 {
    if y == 0 || y == ty.mask() { 3 } else { y }
}

/// The body that puts each result in `%out`, in the column `%at`, as the bits of an `i64`.
fn body(ty: Scalar, cases: &[Case], pairs: usize) -> String {
    let mut text = format!("%x = get {ty} %xs, %at | %y = get {ty} %ys, %at\n");
    if ty.is_int() {
        writeln!(text, "%next = add {ty} %y, 1 | %bad = ule {ty} %next, 1 | %d = select {ty} %bad, 3, %y")
            .unwrap();
    }
    for (k, (inst, result, _)) in cases.iter().enumerate() {
        let widen = match result {
            Scalar::I64 => format!("%w{k} = copy i64 %r{k}"),
            Scalar::F64 => format!("%w{k} = bitcast f64 %r{k} to i64"),
            Scalar::F32 => format!("%b{k} = bitcast f32 %r{k} to i32 | %w{k} = zext i32 %b{k} to i64"),
            _ => format!("%w{k} = zext {result} %r{k} to i64"),
        };
        writeln!(
            text,
            "%r{k} = {inst} | {widen} | %i{k} = add i64 %at, {} | set i64 %out, %i{k}, %w{k}",
            k * pairs
        )
        .unwrap();
    }
    text
}

fn check(ty: Scalar, is_uniform: bool) {
    let (values, mut cases) = (edges(ty), cases(ty));
    let mut pairs: Vec<_> = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).collect();
    if is_uniform {
        // Each pair takes a whole turn, so there are fewer.
        pairs = pairs.into_iter().step_by(7).collect();
        cases.retain(|case| !["div", "rem", "mulh", "rot", "tof"].iter().any(|word| case.0.contains(word)));
    }
    let (body, count) = (body(ty, &cases, pairs.len()), pairs.len());
    let head = format!("fn @main(%id: i64, %xs: buf<{ty}>, %ys: buf<{ty}>, %out: buf<i64>) {{ | start:");
    let source = parse(&match is_uniform {
        true => format!(
            "{head} | %n = len %xs | jump turn(0) | turn(%at: i64): | {body} %on = add i64 %at, 1
             %more = ult i64 %on, %n | br %more, turn(%on), done | done: | ret | }}"
        ),
        false => format!("{head} | %at = copy i64 %id | {body} ret | }}"),
    });
    let operands = [buffer(ty, pairs.iter().map(|it| it.0)), buffer(ty, pairs.iter().map(|it| it.1))];
    let buffers = operands.into_iter().chain([buffer(Scalar::I64, vec![0; count * cases.len()])]).collect();
    let job = Job::numbered(if is_uniform { 1 } else { count as u32 }, buffers);
    for (way, program) in compile(&source, None) {
        let mut outcome = job.run(&program, true);
        assert_eq!(outcome.fault, None, "{way}");
        assert_eq!(outcome.lanes.unwrap().lane_by_lane, Default::default());
        let mut results = outcome.buffers[2].share().iter();
        for (inst, result, eval) in &cases {
            for &(x, y) in &pairs {
                let (got, wanted) = (results.next().unwrap().bits(), eval(x, y));
                let is_nan = |bits| CmpOp::Ne.eval(*result, bits, bits);
                assert!(
                    got == wanted || is_nan(got) && is_nan(wanted),
                    "{way}: {inst} of {x:#x}, {y:#x}: {got:#x}, not {wanted:#x}"
                );
            }
        }
    }
}

#[test]
fn narrow_integers_and_bools() {
    [Scalar::Bool, Scalar::I8, Scalar::I16].into_iter().for_each(|ty| check(ty, false));
}

#[test]
fn words_and_long_integers() {
    [Scalar::I32, Scalar::I64].into_iter().for_each(|ty| check(ty, false));
}

#[test]
fn floats() {
    [Scalar::F32, Scalar::F64].into_iter().for_each(|ty| check(ty, false));
}

#[test]
fn uniform_integers() {
    [Scalar::I8, Scalar::I32, Scalar::I64].into_iter().for_each(|ty| check(ty, true));
}

/// Operands of every length, and dividends at and beside a multiple, where an estimate of the quotient is likeliest to
/// be one off.
#[test]
fn long_division_is_exact() {
    let mut rng = fastrand::Rng::with_seed(64);
    let pair = |at: u64| {
        let [x, y] = [(); 2].map(|()| rng.u64(..) >> rng.u32(..[4, 64][at as usize % 2]));
        let y = divisor(Scalar::I64, y >> rng.u32(..[1, 64][usize::from(at % 8 < 6)]));
        (if at % 5 < 3 { (x / y * y).wrapping_add(at % 5).wrapping_sub(1) } else { x }, y)
    };
    let pairs: Vec<_> = (0..1500).map(pair).collect();
    let source = parse(
        "fn @main(%id: i64, %xs: buf<i64>, %ys: buf<i64>) -> i64, i64, i64, i64 { | start: | %x = get i64 %xs, %id
         %y = get i64 %ys, %id | %a = udiv i64 %x, %y | %b = urem i64 %x, %y | %d = srem i64 %x, %y | %c = sdiv i64 %x, %y
         ret %a, %b, %c, %d | }",
    );
    let ways = compile(&source, None);
    let fault = |pairs: &[(u64, u64)]| {
        let (xs, ys): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let job = Job::numbered(pairs.len() as u32, [xs, ys].map(|it| buffer(Scalar::I64, it)).into());
        job.compare(&ways, pairs.len(), "division").fault
    };
    assert_eq!(fault(&pairs), None);
    for (last, kind) in [((1 << 40, 0), "DivZero"), ((1 << 63, u64::MAX), "Overflow")] {
        let got = fault(&[(5, 1 << 32), (1 << 63, 1), ((1 << 63) + 1, u64::MAX), last]);
        assert!(matches!(&got, Some((3, why)) if why.contains(kind)), "{got:?}");
    }
}
