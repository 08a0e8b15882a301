//! Roots and totals. They follow the lowering and the allocator; after a deliberate change to either:
//!
//!     BLESS=1 cargo test -p x64-template-proof snapshots

use x64_template_proof::{Error, Verdict, prove, prove_unit};
use xir_core::Module;

use crate::stages::{BOUNDS, BRANCH_MIX, Stages};

#[test]
fn the_roots_and_totals_are_pinned() {
    for (name, text) in [("branchmix", BRANCH_MIX), ("bounds", BOUNDS)] {
        let verdict = Stages::compile(text).prove();
        let found = format!("root {}\n{}\n", verdict.root(), verdict.totals());
        let path = format!("{}/tests/proof/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&path, &found).unwrap();
        }
        assert_eq!(found, std::fs::read_to_string(path).unwrap(), "if this is meant, run it with BLESS=1");
    }
}

#[test]
fn the_verdict_does_not_depend_on_the_threads() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Stages::compile(BRANCH_MIX).prove())
    };
    assert_eq!(on(1), on(5));
}

#[test]
fn a_realization_names_its_exact_predecessors() {
    let (ours, other) = (Stages::compile(BRANCH_MIX), Stages::compile(&BRANCH_MIX.replace(", 17", ", 18")));
    for provenance in ours.contents().into_iter().map(|content| content.provenance) {
        let named = (provenance.plan, provenance.logical, provenance.allocation);
        let id = provenance.routine;
        assert_eq!(
            named,
            (ours.plan.routine_seal(id), ours.logical.routine_seal(id), ours.allocation.routine_seal(id))
        );
    }
    assert_eq!(ours.prove().totals(), other.prove().totals());
    assert_ne!(ours.prove().root(), other.prove().root());
    assert_eq!(prove(&other.plan, &ours.logical, &ours.allocation), Err(Error::Foreign));
    assert_eq!(prove(&ours.plan, &other.logical, &ours.allocation), Err(Error::Foreign));
    assert_eq!(prove(&ours.plan, &ours.logical, &other.allocation), Err(Error::Foreign));
}

#[test]
fn the_verdicts_on_all_units_add_up_to_that_on_the_plan() {
    let by_units = || {
        let prove = |unit| {
            prove_unit(&unit, &x64_alloc::allocate_unit(&unit, x64_alloc::plan_unit(&unit).unwrap()).unwrap())
                .unwrap()
        };
        x64_target::lower_units(Module::parse(BRANCH_MIX).unwrap(), &["entry"], prove).unwrap()
    };
    let ((outline, units), (_, others)) = (by_units(), by_units());
    assert_eq!(Verdict::of_units(&outline, units.clone()), Ok(Stages::compile(BRANCH_MIX).prove()));
    for wrong in [units[..1].to_vec(), units.iter().rev().cloned().collect(), others] {
        assert_eq!(Verdict::of_units(&outline, wrong), Err(Error::Foreign));
    }
}
