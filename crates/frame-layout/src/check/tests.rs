//! The check must refuse each kind of wrong layout.

use coro_prepare::{CoroId, PointId};
use xir_core::entity::EntityRef;
use xir_core::{Module, Verified};

use super::*;
use crate::homes::Homes;
use crate::layout::Options;

const ROOT: CoroId = CoroId::ROOT;

const SCALARS: &str = "xir 1
coro @pause(%v: i64) -> i64 {
start:
  suspend Inner
woken:
  resume Inner
  ret %v
}
coro @main(%a: i64, %b: i64, %c: i64) -> i64 {
start:
  %d = add i64 %a, 1
  suspend Outer
woken:
  resume Outer
  %x = call @pause(%b)
  %y = call @pause(%c)
  %s = add i64 %x, %y
  %t = mul i64 %s, %a
  %u = xor i64 %t, %d
  ret %u
}";

fn laid_out(text: &str, options: &Options) -> (Verified, Certificate, Layout) {
    let module = Module::parse(text).unwrap();
    let certificate =
        coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap();
    let layout = crate::layout(&module, &certificate, options).unwrap();
    assert_eq!(check(&module, &certificate, &layout), Ok(()));
    (module, certificate, layout)
}

fn refusal(text: &str, spoil: impl FnOnce(&mut Layout)) -> CheckError {
    let (module, certificate, mut layout) = laid_out(text, &Options::default());
    spoil(&mut layout);
    check(&module, &certificate, &layout).unwrap_err()
}

/// The item called `name` that is live at the first point of coro `id`.
fn item(layout: &Layout, id: CoroId, name: &str) -> u32 {
    let live = &layout.demands.saves[id].points[PointId::new(0)].live;
    live.iter().find(|&item| names::item(layout.prepared().coro(id), item) == name).unwrap()
}

fn slot<'a>(layout: &'a mut Layout, id: CoroId, name: &str) -> &'a mut Slot {
    let slot = layout.frame.homes[id].slot_id(item(layout, id, name)).unwrap();
    &mut layout.frame.homes[id].slots[slot]
}

#[test]
fn overlaps_are_refused() {
    let with = |other: fn(&mut Layout) -> u64| {
        refusal(SCALARS, |layout| {
            let start = other(layout) / 64 * 64;
            slot(layout, ROOT, "%a").range = start..start + 64;
        })
    };
    let neighbour = with(|layout| slot(layout, ROOT, "%c").range.start);
    let callee = refusal(SCALARS, |layout| {
        slot(layout, CoroId::new(1), "%v").range = slot(layout, ROOT, "%a").range.clone()
    });
    let token = with(|layout| layout.frame.token.range.start);
    for error in [neighbour, callee, token] {
        assert!(matches!(error, CheckError::Overlap { .. }), "{error}");
    }
}

#[test]
fn misplaced_slots_are_refused() {
    let spoilers: [fn(&mut Layout); 4] = [
        |layout| slot(layout, ROOT, "%a").range = 32..96,
        |layout| slot(layout, ROOT, "%a").range.end -= 32,
        |layout| layout.frame.bytes -= 8,
        |layout| layout.frame.token.range.end = layout.frame.token.range.start + 1,
    ];
    for spoil in spoilers {
        assert!(matches!(refusal(SCALARS, spoil), CheckError::Misplaced(_)));
    }
}

#[test]
fn lost_values_are_refused() {
    let dropped = refusal(SCALARS, |layout| {
        let item = item(layout, ROOT, "%c");
        layout.demands.saves[ROOT].points[PointId::new(0)].stored.remove(item);
    });
    assert_eq!(dropped.to_string(), "%c is used in @main:woken, but the frame has not kept it");
    let forgotten = refusal(SCALARS, |layout| {
        layout.demands.saves[ROOT].points[PointId::new(2)].remat = Default::default()
    });
    assert!(matches!(forgotten, CheckError::Lost { .. }));
    let not_passed = refusal(SCALARS, |layout| {
        let (callee, item) = (CoroId::new(1), item(layout, CoroId::new(1), "%v"));
        layout.demands.saves[callee].passed_again.insert(item);
    });
    assert!(matches!(not_passed, CheckError::Lost { .. }));
}

#[test]
fn arrays_that_meet_only_between_suspensions_are_kept_apart() {
    let text = include_str!("../../../../fixtures/frames/reverse-between-suspensions.xir");
    let error = refusal(text, |layout| {
        let Homes { slots, in_place, .. } = &mut layout.frame.homes[ROOT];
        let both: Vec<_> = in_place.values().filter_map(|slot| slot.expand()).collect();
        slots[both[1]].range = slots[both[0]].range.clone();
    });
    assert!(matches!(error, CheckError::Lost { .. }), "{error}");
}

#[test]
fn memory_that_is_not_zero_is_not_zeroed_again() {
    let text = include_str!("../../../../fixtures/frames/callee-writes-after-it-waits.xir");
    let in_callee = text.replace("  suspend A", "  splat %a, 1\n  suspend A");
    let in_caller = text.replace("  call @put(%a", "  splat %a, 1\n  call @put(%a");
    for text in [in_callee, in_caller] {
        let error = refusal(&text, |layout| {
            let item = item(layout, ROOT, "%a");
            let state = &mut layout.demands.saves[ROOT].points[PointId::new(0)];
            assert!(state.stored.remove(item) && state.zeroed.insert(item));
        });
        assert!(matches!(error, CheckError::Lost { .. }), "{error}");
    }
}

#[test]
fn a_call_shares_only_what_its_literals_rule_out() {
    let text = include_str!("../../../../fixtures/frames/argument-selects-the-token.xir");
    let spoilers: [fn(&mut Layout); 2] = [
        |layout| layout.demands.contexts[ROOT].of_site[PointId::new(1)] = None,
        |layout| {
            layout.demands.contexts[CoroId::new(1)].own.values_mut().for_each(|context| context.args.clear())
        },
    ];
    for spoil in spoilers {
        assert!(matches!(refusal(text, spoil), CheckError::Overlap { .. }));
    }
    let other_site = refusal(text, |layout| {
        let contexts = &mut layout.demands.contexts[ROOT].of_site;
        contexts[PointId::new(1)] = contexts[PointId::new(0)];
    });
    assert!(matches!(other_site, CheckError::Overlap { .. }));
}

#[test]
fn another_module_is_refused() {
    let ((module, certificate, layout), other) =
        [SCALARS, &SCALARS.replace("xor", "or")].map(|text| laid_out(text, &Options::default())).into();
    assert_eq!(check(&other.0, &certificate, &layout), Err(CheckError::Seal));
    assert_eq!(check(&module, &certificate, &other.2), Err(CheckError::Seal));
    assert_eq!(
        crate::layout(&other.0, &certificate, &Default::default()).unwrap_err(),
        crate::Error::OtherModule
    );
}

#[test]
fn a_resident_value_that_is_not_stored_or_is_stored_over_is_refused() {
    let text = "xir 1
        coro @main(%a: i64, %n: i64) -> i64 {
        start:
          suspend A
        first:
          resume A
          %b = udiv i64 1000, %a
          jump second
        second:
          %c = udiv i64 %b, %a
          suspend B
        third:
          resume B
          %d = add i64 %b, %c
          ret %d
        }";
    let spoilers: [fn(&mut Layout); 2] = [
        |layout| layout.demands.saves[ROOT].residents.stores[xir_core::Block::ENTRY] = Default::default(),
        // %a and %b are never live at the same suspension, but they are between the two.
        |layout| {
            let b = layout.coro(ROOT).at(PointId::new(1)).live.iter().next().unwrap();
            let ranges = [slot(layout, ROOT, "%a").range.clone(), 128..192];
            let homes = &mut layout.frame.homes[ROOT];
            for (item, range) in (b..).zip(ranges) {
                let slot = homes.slot_id(item).unwrap();
                homes.slots[slot].range = range;
            }
            (layout.frame.token.range, layout.frame.bytes) = (192..200, 32);
        },
    ];
    for spoil in spoilers {
        let (module, certificate, mut layout) =
            laid_out(text, &Options { all_resident: true, ..Options::default() });
        spoil(&mut layout);
        let error = check(&module, &certificate, &layout).unwrap_err();
        assert!(error.to_string().starts_with("%a is used in"), "{error}");
    }
}
