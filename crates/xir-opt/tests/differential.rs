//! The optimised module does what the interpreter does with the original.

mod common;

use std::num::NonZeroU16;
use std::path::Path;

use common::{flatten, observe, optimized};
use proptest::bool::weighted;
use proptest::proptest;
use xir_core::{Const, Module, Pos, Type, Verified};
use xir_gen::property::config;
use xir_gen::{Argument, Features, Large, Program};

/// Gives every instruction a position of its own, so that a trap must come from the same one.
fn with_positions(module: Verified) -> Verified {
    let mut module = module.into_module();
    module.sources.push("test".into());
    let mut positions = (1..).map(|line| Pos::new(NonZeroU16::MIN, line, 0));
    for block in module.funcs.values_mut().flat_map(|func| func.blocks.values_mut()) {
        block.insts.iter_mut().for_each(|inst| inst.pos = positions.next());
        block.term_pos = positions.next();
    }
    module.verify().unwrap()
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn random_programs(blocks in 4..=30usize, traps in weighted(0.3), twice in weighted(0.25), seed: u64) {
        let features = Features { traps, blocks, ..Features::default() };
        let program = xir_gen::random(seed, &features);
        let module = with_positions(flatten(program.module.clone()));
        let expected = observe(&module, "main", &program);
        let once = optimized(&module, "main");
        assert_eq!(observe(&once, "main", &program), expected);
        if twice {
            assert_eq!(observe(&optimized(&once, "main"), "main", &program), expected, "twice");
        }
    }
}

#[test]
fn large_shapes() {
    for shape in Large::ALL {
        let program = shape.generate(5_000);
        let module = flatten(program.module.clone());
        assert_eq!(
            observe(&optimized(&module, "main"), "main", &program),
            observe(&module, "main", &program),
            "{shape}"
        );
    }
}

#[test]
fn the_number_of_threads_does_not_matter() {
    let module = flatten(Large::Renderer.generate(20_000).module);
    let capture = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| optimized(&module, "main").capture())
    };
    assert!(capture(1) == capture(3));
}

fn argument(ty: Type, text: &str) -> Argument {
    let Type::Buf(element) = ty else {
        return Argument::Scalar(Const::parse(ty.scalar().unwrap(), text).unwrap());
    };
    let items = text.trim_matches(['[', ']']).split(',').filter(|item| !item.is_empty());
    let values = items.flat_map(|item| {
        let (value, count) = item.split_once('*').unwrap_or((item, "1"));
        std::iter::repeat_n(Const::parse(element, value).unwrap(), count.parse().unwrap())
    });
    Argument::Buffer(element, values.collect())
}

/// Checks each `run` line of a fixture that needs no more of its host than arguments, and counts them.
fn check_fixture(path: &Path) -> usize {
    let text = std::fs::read_to_string(path).unwrap();
    let module = with_positions(flatten(Module::parse(&text).unwrap()));
    let (mut cache, mut runs) = (std::collections::HashMap::new(), 0);
    let lines: Vec<_> = text.lines().collect();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| line.starts_with(";; run:")) {
        let overflows = lines.get(at + 1).is_some_and(|next| next.contains("trap stack"));
        if overflows || line.contains("--ext") || line.contains("--instances") {
            continue;
        }
        let words = || line.split_whitespace();
        let root = words().skip_while(|&word| word != "--entry").nth(1).unwrap_or("main");
        let types = module.funcs[module.func(root).unwrap()].param_types();
        let args = types.zip(words().filter_map(|word| word.strip_prefix("--arg=")));
        let program =
            Program { module: module.clone(), args: args.map(|(ty, text)| argument(ty, text)).collect() };
        let after = cache.entry(root).or_insert_with(|| optimized(&module, root));
        assert_eq!(
            observe(after, root, &program),
            observe(&module, root, &program),
            "{}: {line}",
            path.display()
        );
        runs += 1;
    }
    runs
}

#[test]
fn fixtures() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    for folder in ["semantics", "random", "frames", "small-integers", "workloads"] {
        let files = std::fs::read_dir(fixtures.join(folder)).unwrap();
        assert!(files.map(|file| check_fixture(&file.unwrap().path())).sum::<usize>() > 0, "{folder}");
    }
}
