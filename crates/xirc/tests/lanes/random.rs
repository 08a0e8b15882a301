//! Seeded random programs, whose instances diverge and sometimes trap.

use xir_gen::Features;
use xir_gen::property::for_all;
use xirc::xir::{BinOp, Block, CmpOp, Const, FuncKind, Function, Module, Op, Scalar, UnOp, Value, Verified};

use crate::common::{Job, buffer, compile};

/// A generated program's buffers have this many elements. Each instance gets a part that is twice as long.
const LENGTH: u64 = 16;
const INSTANCES: u32 = 21;

/// Moves each access of a buffer into the instance's own part, so that no order of instances matters.
fn confine(source: Verified) -> Verified {
    let mut module: Module = source.into_module();
    let instance = module.funcs.push(Function::new("instance", FuncKind::Extern, &[], &[Scalar::I64]));
    for func in module.funcs.values_mut().filter(|func| func.kind != FuncKind::Extern) {
        let values = &mut func.values;
        let [number, first] = [(); 2].map(|()| values.var(Scalar::I64));
        let [length, part, outside] = [LENGTH as i64, 2 * LENGTH as i64, -1].map(|it| values.literal(it));
        for (id, block) in func.blocks.iter_mut() {
            let old = std::mem::take(&mut block.insts);
            if id == Block::ENTRY {
                let start = Op::Binary { op: BinOp::Mul, dst: first, a: number, b: part };
                block.insts.extend([Op::call(instance, Vec::new(), [number]).into(), start.into()]);
            }
            for mut inst in old {
                let (indices, count): (Vec<&mut Value>, _) = match &mut inst.op {
                    Op::Get { index, .. } | Op::Set { index, .. } => (vec![index], None),
                    Op::Peek { at, limit, .. } | Op::Poke { at, limit, .. } => {
                        *limit = outside;
                        (vec![at], None)
                    }
                    Op::Fill { at, count, .. } | Op::Init { at, count, .. } => (vec![at], Some(count)),
                    Op::Blit { at, from, count, .. } => (vec![at, from], Some(count)),
                    _ => (Vec::new(), None),
                };
                for index in indices {
                    let (fits, [moved, dst]) =
                        (values.var(Scalar::Bool), [(); 2].map(|()| values.var(Scalar::I64)));
                    block.insts.push(Op::Compare { op: CmpOp::Ule, dst: fits, a: *index, b: length }.into());
                    block.insts.push(Op::Binary { op: BinOp::Add, dst: moved, a: *index, b: first }.into());
                    block.insts.push(Op::Select { dst, cond: fits, a: moved, b: outside }.into());
                    *index = dst;
                }
                if let Some(count) = count {
                    let dst = values.var(Scalar::I64);
                    block.insts.push(Op::Binary { op: BinOp::Umin, dst, a: *count, b: length }.into());
                    *count = dst;
                }
                if let Op::Len { dst, .. } = inst.op {
                    inst.op = Op::Unary { op: UnOp::Copy, dst, a: length };
                }
                block.insts.push(inst);
            }
        }
    }
    module.verify().unwrap()
}

/// `value`, or now and then a small number or any bits but those of a NaN.
fn vary(rng: &mut fastrand::Rng, value: Const) -> Const {
    let varied = Const::new(value.ty(), [value.bits(), rng.u64(..8), rng.u64(..)][rng.usize(..3)]);
    if CmpOp::Eq.eval(value.ty(), varied.bits(), varied.bits()) { varied } else { value }
}

/// Runs a program of about so many `blocks`, and gives how many instances faulted.
fn agrees(blocks: usize, seed: u64) -> u32 {
    let program =
        xir_gen::random(seed, &Features { blocks, traps: seed.is_multiple_of(2), ..Features::default() });
    let ways = compile(&confine(program.module.clone()), Some(seed.is_multiple_of(3)));
    let mut rng = fastrand::Rng::with_seed(seed);
    let part = |mut own: xirc::xir::host::Buffer| {
        let values: Vec<_> = own.share().iter().collect();
        let all = values.iter().cycle().take(INSTANCES as usize * 2 * LENGTH as usize);
        buffer(values[0].ty(), all.map(|&value| vary(&mut rng, value).bits()))
    };
    let mut job = Job {
        instances: 0..INSTANCES,
        scalars: program.scalars(),
        buffers: program.buffers().into_iter().map(part).collect(),
        arguments: |instance, scalars| {
            let mut rng = fastrand::Rng::with_seed(instance.into());
            scalars.iter_mut().for_each(|value| *value = vary(&mut rng, *value));
        },
        watches: seed % 4 == 1,
    };
    // After a fault the batch goes on behind it, a few times.
    let mut faults = 0;
    while let Some((instance, _)) = job.compare(&ways, INSTANCES as usize, &format!("seed {seed}")).fault {
        (job.instances.start, faults) = (instance + 1, faults + 1);
        if faults == 3 {
            break;
        }
    }
    faults
}

#[test]
fn random_programs_do_on_lanes_what_they_do_one_at_a_time() {
    let mut faults = Vec::new();
    for_all(24, (4..=24usize, 0..1u64 << 20), |(blocks, seed)| faults.push(agrees(blocks, seed)));
    assert!(faults.contains(&0) && faults.iter().any(|&count| count > 0), "{faults:?}");
}
