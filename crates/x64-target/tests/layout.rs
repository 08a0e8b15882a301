//! The order and the weights of a routine's blocks.

use x64_target::{Inst, RoutineId};
use xir_core::entity::EntityRef;

/// Whether the arm that clears the flag is the last block, and its weight against the entry's.
fn clearing_arm(flag: &str) -> (bool, f64) {
    let text = format!(
        "xir 2
        fn @main(%given: ref<bool>, %x: i64) -> i64 {{
        start:
          %kept = arena 24 to ref<bool>
          %set = load bool {flag}
          br %set, clear, work
        clear:
          store bool {flag}, false
          ret 0
        work:
          %square = mul i64 %x, %x
          ret %square
        }}"
    );
    let plan = x64_target::lower(&xir_core::Module::parse(&text).unwrap(), &["main"]).unwrap();
    let blocks = plan.routines[RoutineId::new(0)].blocks.values().as_slice();
    let stores = |inst: &Inst| matches!(inst, Inst::Store { .. });
    let arm = blocks.iter().rposition(|block| block.insts.iter().any(stores)).unwrap();
    (arm == blocks.len() - 1, f64::from(blocks[arm].weight) / f64::from(blocks[0].weight))
}

#[test]
fn a_flag_in_the_arena_is_taken_to_be_seldom_set() {
    let (is_last, weight) = clearing_arm("%kept");
    assert!(is_last && weight < 0.01, "{weight}");
    assert!(clearing_arm("%given").1 > 0.25);
}
