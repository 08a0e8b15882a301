//! The check accepts one function written by hand, and refuses each fault that is planted in it.

use xir_core::{Module, Op};

use super::{Claim, Fault, Record, Witness, check};

/// A value `%NAME.again` stands for a second definition of `%NAME`, which text cannot have.
const FUNCTION: &str = "xir 2
fn @push() {
start:
  ret
}
fn @f(%a: i64, %b: i64, %small: i32) -> i64 {
start:
  %slot = alloca [2 x i64]
  %flag = arena 24 to ref<bool>
  %resuming = load bool %flag
  br %resuming, restore, fresh
fresh:
  %element = gep %slot, 1
  store i64 %element, %a
  jump save
save:
  %number = arena 68 to ref<i32>
  store i32 %number, 7
  %to.a = arena 72 to ref<i64>
  store i64 %to.a, %a
  %to.b = arena 80 to ref<i64>
  store i64 %to.b, %b
  %to.slot = arena 88 to ref<[2 x i64]>
  assign %to.slot, %slot
  call @push()
  throw 0
restore:
  store bool %flag, false
  %from.a = arena 72 to ref<i64>
  %a.again = load i64 %from.a
  %from.b = arena 80 to ref<i64>
  %b.again = load i64 %from.b
  %from.slot = arena 88 to ref<[2 x i64]>
  assign %slot, %from.slot
  %from.number = arena 68 to ref<i32>
  %site = load i32 %from.number
  %low = ult i32 %site, 8
  br %low, resumed, fresh
resumed:
  %kept = gep %slot, 1
  %c = load i64 %kept
  %sum = add i64 %a, %b
  %total = add i64 %sum, %c
  ret %total
}";

/// The verdict on [`FUNCTION`] with `old` replaced by `new`, if its record has `bytes`.
fn verdict(old: &str, new: &str, bytes: u64) -> Result<(), String> {
    assert!(FUNCTION.contains(old));
    let mut module = Module::parse(&FUNCTION.replace(old, new)).unwrap().into_module();
    let (push, id) = (module.func("push").unwrap(), module.func("f").unwrap());
    let func = &mut module.funcs[id];
    for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
        if let Op::Load { dst, .. } = &mut inst.op
            && let Some(name) = func.values.names.get(*dst).and_then(|name| name.strip_suffix(".again"))
        {
            *dst = func.values.keys().find(|&value| func.values.names.get(value) == Some(name)).unwrap();
        }
    }
    let block = |label| func.blocks.keys().find(|&block| func.labels.get(block) == Some(label)).unwrap();
    let claim = Claim { number: 7, bytes, save: block("save"), resume: block("resumed") };
    let witness = Witness {
        record: Record::Stage { offset: 64, flag: 24, push },
        tags: Vec::new(),
        sites: vec![claim],
    };
    check(func, func, &module.shapes, &witness).map_err(|fault| match fault {
        Fault::Lost(_, value) => func.show(value).to_string(),
        Fault::Path(_) => "path".into(),
        Fault::Header(_) => "header".into(),
    })
}

#[test]
fn a_function_that_restores_what_it_uses_is_accepted() {
    assert_eq!(verdict("", "", 40), Ok(()));
}

#[test]
fn each_planted_fault_is_refused() {
    let faults = [
        ("a dropped store", "  store i64 %to.b, %b\n", "", "path"),
        ("a dropped load", "  %b.again = load i64 %from.b\n", "", "%b"),
        ("a slot that is not copied back", "  assign %slot, %from.slot\n", "", "%slot"),
        ("a load from its neighbour's place", "%from.a = arena 72", "%from.a = arena 80", "%a"),
        ("a store over part of its neighbour", "%to.b = arena 80", "%to.b = arena 76", "path"),
        (
            "a narrower store",
            "ref<i64>\n  store i64 %to.b, %b",
            "ref<i32>\n  store i32 %to.b, %small",
            "path",
        ),
        ("another site's number", "%number, 7", "%number, 6", "header"),
        ("a wrong dispatch", "%site, 8", "%site, 7", "path"),
        ("a flag that stays set", "  store bool %flag, false\n", "", "path"),
    ];
    for (fault, old, new, blamed) in faults {
        assert_eq!(verdict(old, new, 40), Err(blamed.into()), "{fault}");
    }
    assert_eq!(verdict("", "", 39), Err("path".into()), "a record that is cut short");
}
