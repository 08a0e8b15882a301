//! Each stage on a module of many functions and on one of a single function. The analysis and the optimiser
//! have benchmarks of their own, on every shape.

#![allow(missing_docs, reason = "criterion's macros define public functions")]

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use xir_gen::Large;
use xirc::{Options, Pipeline};

const SIZE: usize = 100_000;

fn stages(criterion: &mut Criterion) {
    for shape in [Large::Renderer, Large::Conditionals] {
        let source = shape.generate(SIZE).module;
        let (text, capture) = (source.to_string(), source.capture());
        let mut pipeline = Pipeline::new(Options::default());
        let front = pipeline.split(&source).unwrap();
        let (certificate, layout, interface) = (&front.certificate, &front.layout, front.split.interface());
        let entries = [interface.start(), interface.step()];
        let plain = xir_opt::optimize(front.split.module().clone(), &entries, &Default::default()).unwrap();
        let code = pipeline.machine_code(front.split.module().clone(), &entries).unwrap();
        let (plan, logical, allocation) = (&code.plan, &code.logical, &code.allocation);

        let mut group = criterion.benchmark_group(shape.name());
        group.sample_size(10).throughput(Throughput::Elements(source.inst_count() as u64));
        macro_rules! stage {
            ($name:literal, $work:expr) => {
                group.bench_function($name, |bencher| bencher.iter(|| $work.unwrap()))
            };
        }
        stage!("text", xir_core::Module::parse(&text));
        stage!("capture", xir_core::read(&capture));
        stage!("layout", frame_layout::layout(&source, certificate, &Default::default()));
        stage!("split", coro_split::split(&source, certificate, layout, &Default::default()));
        stage!("target", x64_target::lower(&plain, &entries));
        stage!("logical", x64_alloc::plan(plan));
        stage!("alloc", x64_alloc::allocate(plan, logical));
        stage!("proof", x64_template_proof::prove(plan, logical, allocation));
        stage!("encode", x64_encoder::encode(plan, allocation));
        group.bench_function("decode_check", |bencher| {
            let check = |image| x64_decode_check::check(plan, allocation, image).unwrap();
            bencher.iter_batched(|| code.checked.image().clone(), check, BatchSize::LargeInput);
        });
    }
}

criterion_group!(benches, stages);
criterion_main!(benches);
