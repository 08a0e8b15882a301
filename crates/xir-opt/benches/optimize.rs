//! The optimiser on the split form of each large shape, at two sizes a factor of ten apart.

#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use xir_gen::Large;

fn optimize(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("optimize");
    group.sample_size(10);
    for (&shape, size) in Large::ALL.iter().flat_map(|shape| [(shape, 100_000), (shape, 1_000_000)]) {
        let split = std::cell::LazyCell::new(|| {
            let program = shape.generate(size);
            let module = &program.module;
            let certificate = coro_analysis::analyze(module, program.root(), &Default::default()).unwrap();
            let layout = frame_layout::layout(module, &certificate, &Default::default()).unwrap();
            coro_split::split(module, &certificate, &layout, &Default::default()).unwrap()
        });
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(BenchmarkId::new(shape.name(), size), |bencher| {
            let roots = [split.interface().start(), split.interface().step()];
            // The optimiser edits in place, so each run gets a copy of its own.
            let copy = || xir_core::Module::clone(split.module()).verify().unwrap();
            let run = |module| xir_opt::optimize(module, &roots, &Default::default()).unwrap();
            bencher.iter_batched(copy, run, BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, optimize);
criterion_main!(benches);
