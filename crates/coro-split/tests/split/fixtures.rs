//! The fixtures, with their `frame` and `growth` directives.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xir_core::{Const, Module, TrapKind, Type};
use xir_gen::{Argument, Program};

use crate::harness::{Subject, options};

fn argument(ty: Type, text: &str) -> Argument {
    let Some(element) = ty.element() else {
        return Argument::Scalar(Const::parse(ty.scalar().unwrap(), text).unwrap());
    };
    let items = text.trim_matches(['[', ']']).split_terminator(',').flat_map(|item| {
        let (value, count) = item.split_once('*').unwrap_or((item, "1"));
        vec![Const::parse(element, value).unwrap(); count.parse().unwrap()]
    });
    Argument::Buffer(element, items.collect())
}

/// A subject for each `run` of the fixture `text` that the analysis accepts.
fn runs(text: &str) -> impl Iterator<Item = Subject> {
    let module = Module::parse(text).ok();
    text.lines().filter_map(move |line| {
        let (module, words): (_, Vec<_>) =
            (module.clone()?, line.strip_prefix(";; run:")?.split_whitespace().collect());
        let root = words.iter().position(|&word| word == "--entry").map_or("main", |at| words[at + 1]);
        let instance = words.contains(&"--instances").then_some("1");
        let texts = instance.into_iter().chain(words.iter().filter_map(|word| word.strip_prefix("--arg=")));
        let args =
            module.funcs[module.func(root)?].param_types().zip(texts).map(|(ty, text)| argument(ty, text));
        Subject::new(Program { args: args.collect(), module }, root, &Default::default()).ok()
    })
}

fn fixture(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(fixture(path)).unwrap()
}

fn files(folder: &str) -> BTreeSet<PathBuf> {
    fixture(folder).read_dir().unwrap().map(|file| file.unwrap().path()).collect()
}

fn check(folder: &str) {
    let mut count = 0;
    for path in files(folder) {
        println!("{}", path.display());
        let text = read(&path);
        let limit = |key| text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<f64>().ok());
        for (subject, seed) in runs(&text).take(12).zip(0..) {
            subject.agrees(seed);
            count += 1;
            let bytes = subject.layout.frame_bytes();
            assert!(
                limit(";; frame:").is_none_or(|most| f64::from(bytes) <= most),
                "the frame has {bytes} bytes"
            );
            if let Some(growth) = limit(";; growth:") {
                let after = subject.split(&options(0, false)).module().inst_count();
                assert!(
                    after as f64 <= growth * subject.program.module.inst_count() as f64,
                    "it grew to {after}"
                );
            }
        }
    }
    assert!(count > 0);
}

macro_rules! folders {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(&stringify!($name).replace('_', "-"));
        }
    )*};
}

folders!(frames random semantics small_integers transitions workloads);

#[test]
fn workloads_are_near_their_bounds_and_below_llvm() {
    let mut product = 1.0;
    for (name, llvm) in [("counter", 40), ("lexer", 616), ("renderer", 112), ("treewalk", 168)] {
        let layout = runs(&read(format!("workloads/{name}.xir"))).next().unwrap().layout;
        let (bytes, bound) = (layout.frame_bytes(), layout.lower_bound());
        println!("{name}: {bytes} bytes, bound {bound}");
        assert!(bound <= bytes && bytes <= llvm.min((bound + 8).max(bound * 11 / 10)));
        product *= f64::from(bytes) / f64::from(llvm);
    }
    assert!(product.powf(0.25) <= 0.7);
}

/// The interpreter checks every access against its type, and the harness the other lanes.
#[test]
fn a_scribbled_frame_gives_a_result_or_a_trap() {
    // In these, no loop without a suspension has its bound in the frame.
    let more = ["memory", "extensions", "calls"].map(|name| format!("semantics/{name}.xir").into());
    let (mut rng, mut outcomes) = (fastrand::Rng::with_seed(4), Vec::new());
    for text in files("frames").into_iter().chain(more).map(read) {
        for subject in runs(&text).filter(|subject| subject.layout.frame_bytes() < 1000) {
            let split = subject.split(&options(rng.u32(..2) * 3, false));
            for _ in 0..10 {
                let scribble = |_: &_, frame: &mut [u8]| {
                    (0..3).for_each(|_| frame[rng.usize(..frame.len())] = rng.u8(..))
                };
                outcomes.extend(subject.run(&split, scribble).outcome);
            }
        }
    }
    assert!(outcomes.contains(&Err(TrapKind::Frame)) && outcomes.iter().any(Result::is_ok));
}

#[test]
fn the_renderer_is_explained() {
    let explanation = frame_layout::explain(&runs(&read("workloads/renderer.xir")).next().unwrap().layout);
    let (text, dot) = (explanation.to_string(), explanation.dot());
    let row = text.lines().find(|line| line.contains("%material")).unwrap();
    assert!(row.contains("3 bits") && row.ends_with("the host at Surface"), "{row}");
    assert_eq!(dot.matches(" -> ").count(), 12);
    assert!(dot.contains(r#""Closest" -> "Background" [label="0 bytes"];"#));
}
