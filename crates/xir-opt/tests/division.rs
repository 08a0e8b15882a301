//! Division and remainder by literals, against the operators' own definition.

use xir_core::build::ModuleBuilder;
use xir_core::{BinOp, Const, FuncKind, Op, Scalar, Verified};
use xir_interp::Interpreter;

const OPS: [BinOp; 4] = [BinOp::Udiv, BinOp::Urem, BinOp::Sdiv, BinOp::Srem];

/// A function that gives each of `ops` on `x & mask` and `divisor`, optimised.
fn dividing(ops: &[BinOp], divisor: Const, mask: u64) -> Result<Verified, Box<dyn std::error::Error>> {
    let (module, ty) = (ModuleBuilder::new(), divisor.ty());
    let mut b = module.define(module.declare("f", FuncKind::Fn, &[ty.into()], &vec![ty; ops.len()])?)?;
    let x = b.binary(BinOp::And, b.param(0)?, Const::new(ty, mask))?;
    let results = ops.iter().map(|&op| b.binary(op, x, divisor)).collect::<Result<Vec<_>, _>>()?;
    b.ret(results)?;
    b.finish()?;
    Ok(xir_opt::optimize(module.finish()?, &["f"], &xir_opt::Options::default())?)
}

fn check(ty: Scalar, divisor: u64, mask: u64, dividends: &[u64]) {
    let divisor = Const::new(ty, divisor);
    let may_trap = matches!(divisor.signed(), 0 | -1);
    for ops in OPS.chunks(if may_trap { 1 } else { 4 }) {
        let module = dividing(ops, divisor, mask).unwrap();
        let func = module.func("f").unwrap();
        let mut insts = module.funcs[func].blocks.values().flat_map(|block| &block.insts);
        assert!(may_trap || !insts.any(|inst| matches!(inst.op, Op::Binary { op, .. } if op.divides())));
        let mut interpreter = Interpreter::new(&module, ());
        for x in dividends.iter().map(|&x| Const::new(ty, x)) {
            let expected: Result<Vec<_>, _> =
                ops.iter().map(|op| op.eval(ty, x.bits() & mask, divisor.bits())).collect();
            let found = interpreter.call(func, &[x.into()]).map_err(|fault| fault.trap().unwrap().kind);
            let found = found.map(|results| results.iter().map(|result| result.bits()).collect());
            assert_eq!(found, expected, "{ops:?} {ty} ({x} & {mask:#x}), {divisor}");
        }
    }
}

#[test]
fn every_pair_of_bytes() {
    let all: Vec<_> = (0..256).collect();
    all.iter().for_each(|&divisor| check(Scalar::I8, divisor, 0xff, &all));
    all.iter().for_each(|&divisor| check(Scalar::I8, divisor, 0x3f, &all[..64]));
}

#[test]
fn the_edges_of_wider_types() {
    let mut rng = fastrand::Rng::with_seed(1);
    for ty in [Scalar::I16, Scalar::I32, Scalar::I64] {
        let powers = (0..ty.bits()).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        let random: Vec<_> = (0..60).map(|_| rng.u64(..) >> rng.u32(64 - ty.bits()..64)).collect();
        for size in powers.chain(3..30).chain([641, 1000, 1_000_000_007]).chain(random) {
            for (divisor, mask) in [
                (size, ty.mask()),
                (size.wrapping_neg(), ty.mask()),
                (size, ty.mask() >> rng.u32(1..ty.bits())),
            ] {
                // A multiplier errs most next to the last multiple below each end of the range.
                let size = size.max(1);
                let ends = [0, size, mask, mask / 2, rng.u64(..) & mask]
                    .into_iter()
                    .flat_map(|end| [end, end / size * size]);
                let near = ends.flat_map(|x| [x.wrapping_sub(1), x, x.wrapping_add(1)]);
                check(ty, divisor, mask, &near.flat_map(|x| [x, x.wrapping_neg()]).collect::<Vec<_>>());
            }
        }
    }
}
