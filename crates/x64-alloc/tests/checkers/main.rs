//! The checkers of the logical plan and of the allocation, fed what is wrong.

mod allocation;
mod logical;
mod oracle;
mod schedule;

use x64_alloc::{Allocation, Error, Logical};
use x64_target::{Plan, RoutineId};

const SAMPLE: &str = include_str!("sample.xir");

fn compile(text: &str) -> (Plan, Logical, Allocation) {
    let plan = Plan::clone(&x64_target::lower(&xir_core::Module::parse(text).unwrap(), &["main"]).unwrap());
    let logical = x64_alloc::plan(&plan).unwrap();
    let allocation = x64_alloc::allocate(&plan, &logical).unwrap();
    (plan, logical, allocation)
}

fn main_id() -> RoutineId {
    RoutineId::from_u32(0)
}

/// The rule that is broken, if any.
fn rule<T>(result: Result<T, Error>) -> Option<&'static str> {
    match result.err()? {
        Error::Invalid { rule, .. } => Some(rule),
        other => panic!("{other}"),
    }
}

#[test]
fn the_stages_of_another_plan_are_refused() {
    let ((plan, logical, allocation), other) = (compile(SAMPLE), compile(&SAMPLE.replace("77", "78")));
    assert!(matches!((*logical).clone().verify(&other.0), Err(Error::Foreign(_))));
    assert!(matches!(x64_alloc::allocate(&plan, &other.1), Err(Error::Foreign(_))));
    for (plan, logical) in [(&other.0, &other.1), (&other.0, &logical), (&plan, &other.1)] {
        assert!(matches!((*allocation).clone().verify(plan, logical), Err(Error::Foreign(_))));
    }
    let mut short = (*allocation).clone();
    short.routines.clear();
    assert!(matches!(short.verify(&plan, &logical), Err(Error::Foreign(_))));
}
