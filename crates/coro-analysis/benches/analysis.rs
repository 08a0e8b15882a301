//! The analysis of each large shape, at its default size and at a tenth of that.

#![allow(missing_docs, reason = "criterion's macros define public functions")]

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use xir_gen::Large;

fn shapes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("analysis");
    group.sample_size(10);
    for &shape in Large::ALL {
        for size in [shape.default_size() / 10, shape.default_size()] {
            let program = std::cell::LazyCell::new(|| shape.generate(size));
            group.throughput(Throughput::Elements(size as u64));
            group.bench_function(BenchmarkId::new(shape.name(), size), |bencher| {
                let (module, root) = (&program.module, program.root());
                bencher.iter(|| coro_analysis::analyze(module, root, &Default::default()).unwrap());
            });
        }
    }
}

criterion_group!(benches, shapes);
criterion_main!(benches);
