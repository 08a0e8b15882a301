//! Runs each file of `tests/passes` through the pass that it is named after.
//!
//! A file is a module, the line `;; becomes`, and what the pass makes of it. `XIR_BLESS=1` rewrites that part.

use std::path::Path;

use xir_core::cfg::CallGraph;
use xir_core::entity::EntitySet;
use xir_core::{FuncKind, Function, Module};

use crate::calls::Effects;
use crate::pipeline::{Context, clean};
use crate::{Options, control, dead, loops, memory, optimize, sink};

const DIVIDER: &str = ";; becomes\n";

fn apply(pass: &str, func: &mut Function, cx: Context) {
    control::simplify_cfg(func);
    match pass {
        "cfg" => {}
        "dead" => dead::remove(func, cx, &EntitySet::new()),
        "simplify" | "aliased" => _ = clean(func, cx),
        "promote" => {
            memory::promote(func, cx);
            dead::remove(func, cx, &EntitySet::new());
        }
        "stores" => memory::remove_dead_stores(func, cx),
        "thread" => _ = control::thread_jumps(func),
        "reentries" => _ = control::thread_reentries(func),
        "select" => _ = control::convert_to_selects(func, cx),
        "ranges" => _ = control::merge_range_tests(func),
        "rotate" => _ = loops::rotate(func),
        "hoist" => _ = loops::hoist(func, cx),
        "delay" => memory::delay_loads(func, cx),
        "tails" => _ = control::copy_tails(func),
        "sink" => sink::run(func, cx),
        _ => panic!("there is no pass `{pass}`"),
    }
    control::simplify_cfg(func);
}

fn transform(pass: &str, text: &str) -> String {
    let module = Module::parse(text).unwrap_or_else(|error| panic!("{pass}: {error}"));
    if pass == "all" {
        let roots: Vec<_> =
            module.funcs.values().map(|func| &*func.name).filter(|name| name.starts_with("main")).collect();
        return optimize(module.clone(), &roots, &Options::default()).unwrap().to_string();
    }
    let mut module = module.into_module();
    let effects = &Effects::find(&module, &CallGraph::of(&module));
    let (shapes, tables, func_tables) = (&module.shapes, &module.tables, &module.func_tables);
    let cx = Context { shapes, tables, func_tables, effects, refs_alias_buffers: pass == "aliased" };
    module.funcs.values_mut().filter(|func| func.kind == FuncKind::Fn).for_each(|func| apply(pass, func, cx));
    module.verify().unwrap().to_string()
}

#[test]
fn each_file_becomes_what_it_says() {
    let mut count = 0;
    for file in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes")).unwrap() {
        let path = file.unwrap().path();
        let (name, text) =
            (path.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        let (input, expected) = text.split_once(DIVIDER).unwrap();
        let found = transform(name.split('-').next().unwrap(), input);
        if std::env::var_os("XIR_BLESS").is_some() {
            std::fs::write(&path, [input, DIVIDER, &found].concat()).unwrap();
        } else {
            assert!(found == expected, "{name} becomes:\n{found}");
        }
        count += 1;
    }
    assert!(count > 0);
}
