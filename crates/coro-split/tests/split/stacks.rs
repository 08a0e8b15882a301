//! What a debugger can read out of a frame.

use frame_layout::{Home, Part};

use crate::harness::{Subject, options};

const TEXT: &str = "coro @leaf(%x: i64) -> i64 {
start:
  suspend Leaf
woken:
  resume Leaf
  ret %x
}
coro @once(%y: i64) -> i64 {
start:
  %slot = alloca i64
  %big = sgt i64 %y, 5
  br %big, set, go
set:
  store i64 %slot, %y
  jump go
go:
  %a = call @leaf(3)
  %kept = load i64 %slot
  %b = call @leaf(%kept)
  %r = add i64 %a, %b
  ret %r
}
coro @main(%n: i64) -> i64 {
start:
  %r = call @once(%n)
  suspend Last
woken:
  resume Last
  ret %r
}";

#[test]
fn a_frame_tells_its_call_stack_through_inlined_and_shared_callees() {
    let subject = Subject::parse(TEXT, &[77]);
    let (layout, mut seen) = (&subject.layout, Vec::new());
    subject.run(&subject.split(&options(0, false)), |_, frame| {
        let sites = layout.call_stack(frame).into_iter().rev();
        seen.push(
            sites
                .map(|site| format!("{}.{}", layout.source().funcs[site.func].name, site.inst))
                .collect::<Vec<_>>()
                .join(" "),
        );
        assert!(layout.call_stack(&vec![0; frame.len()]).is_empty() && layout.call_stack(&[]).is_empty());
    });
    assert_eq!(seen, ["main.0 once.0 leaf.0", "main.0 once.2 leaf.0", "main.1"]);
}

#[test]
fn the_map_leads_from_source_values_to_their_bytes() {
    let subject = Subject::parse(TEXT, &[77]);
    let (layout, module, mut seen) = (&subject.layout, &subject.program.module, Vec::new());
    subject.run(&subject.split(&options(0, false)), |_, frame| {
        for location in
            layout.call_stack(frame).into_iter().rev().filter_map(|site| layout.locations(site)).flatten()
        {
            let ((func, value), Home::Frame { offset, .. }) = (location.source.unwrap(), location.home)
            else {
                panic!("{location:?}");
            };
            let name = format!("{}{}", module.funcs[func].name, module.funcs[func].show(value));
            seen.push((name, location.part, frame[offset as usize]));
        }
    });
    let expected = [
        ("once%slot", Part::Pointee(0..8), 77),
        ("leaf%x", Part::Value, 3),
        ("once%a", Part::Value, 3),
        ("leaf%x", Part::Value, 77),
        ("once%r", Part::Value, 80),
    ];
    assert_eq!(seen, expected.map(|(name, part, byte)| (name.to_owned(), part, byte)));
    assert_eq!(layout.sites().count(), 4);
}
