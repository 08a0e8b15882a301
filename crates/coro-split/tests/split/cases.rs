//! Small programs that each show one promise.

use coro_split::Error;
use frame_layout::{Home, Interface, InterfaceError};
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::{TrapKind, limits};

use crate::harness::{Subject, options};

/// A suspension, and the label and `resume` that follow it.
fn wait(token: &str) -> String {
    format!("suspend {token}\nafter_{token}:\nresume {token}\n")
}

/// `count` instructions that make `%{name}{count}` of `%{name}0`, and cannot be dropped or recomputed.
fn churn(name: &str, count: usize) -> String {
    (0..count).map(|at| format!("%{name}{} = udiv i64 %{name}{at}, 1\n", at + 1)).collect()
}

fn outcome(subject: &Subject, tamper: impl Fn(&Interface, &mut [u8])) -> Option<TrapKind> {
    let split = subject.split(&options(0, false));
    subject.run(&split, |_, frame| tamper(split.interface(), frame)).outcome?.err()
}

fn growth(subject: &Subject) -> f64 {
    subject.split(&options(0, false)).module().inst_count() as f64
        / subject.program.module.inst_count() as f64
}

#[test]
fn an_export_shares_the_field_of_its_value_and_a_literal_takes_none() {
    let text = "coro @main(%n: i64) -> i64 {\nstart:\n%i = alloca i64\nstore i64 %i, %n\n%seen = load i64 %i
        suspend Item, export value i64 %seen, export kind i32 7\nnext:\nresume Item\n%r = load i64 %i\nret %r\n}";
    let subject = Subject::parse(text, &[5]);
    subject.agrees(0);
    assert_eq!(subject.layout.lower_bound(), 9);
}

#[test]
fn small_numbers_wait_in_their_bits() {
    let text = format!(
        "coro @main(%n: i64) -> i64 {{\nstart:\n%a = urem i64 %n, 5\n%b = lshr i64 %n, 60\n{}%r = add i64 %a, %b\nret %r\n}}",
        wait("A")
    );
    let subject = Subject::parse(&text, &[-3]);
    subject.agrees(0);
    assert_eq!(subject.layout.frame_bytes(), 1);
}

#[test]
fn a_field_that_a_callee_sets_before_it_is_read_does_not_wait() {
    let text = format!(
        "fn @set(%s: ref<{{i64, i64}}>) -> i64 {{\nstart:\n%a = gep %s, 0\n%b = gep %s, 1\n%v = load i64 %a
           store i64 %b, %v\n%w = load i64 %b\nret %w\n}}
         coro @fill(%p: ref<i64>) {{\nstart:\n{}store i64 %p, 9\nret\n}}
         coro @main(%n: i64) -> i64 {{\nstart:\n%s = alloca {{i64, i64}}\n%a = gep %s, 0\n%b = gep %s, 1
           store i64 %a, %n\nstore i64 %b, %n\ncall @fill(%b)\ncall @fill(%b)\n%old = load i64 %b\nstore i64 %a, %old
           {}%r = call @set(%s)\nret %r\n}}",
        wait("Inner"),
        wait("Outer")
    );
    let subject = Subject::parse(&text, &[4]);
    subject.agrees(0);
    assert_eq!(subject.layout.lower_bound(), 9);
}

#[test]
fn what_only_passes_through_is_neither_loaded_nor_stored() {
    // With a long tail the start and both continuations share one function.
    for tail in [0, 200] {
        let text = format!(
            "coro @main(%kept: i64, %n: i64) -> i64 {{\nstart:\njump head(%n)\nhead(%x0: i64):\n{}
               %y = sub i64 %x{tail}, 1\n%done = slt i64 %y, 0\nbr %done, last, more\nmore:\n{}jump head(%y)
             last:\n{}ret %kept\n}}",
            churn("x", tail),
            wait("Turn"),
            wait("Last")
        );
        let subject = Subject::parse(&text, &[77, 3]);
        subject.agrees(0);
        let explanation = frame_layout::explain(&subject.layout);
        let turn = explanation.transitions.iter().find(|way| way.from == "Turn" && way.to == "Turn").unwrap();
        let names = |mask: &[usize]| {
            mask.iter().map(|&at| &*explanation.tokens[0].values[at].name).collect::<Vec<_>>()
        };
        assert_eq!((turn.live.len(), names(&turn.stored), names(&turn.loaded)), (2, vec!["%y"], vec!["%y"]));
    }
}

#[test]
fn owners_that_disagree_share_a_tail_without_saving_their_flag() {
    let arm = |at: usize| {
        format!("w{at}:\nstore bool %flag, {}\n{}jump tail\n", at % 2 == 1, wait(&format!("T{at}")))
    };
    let cases: Vec<_> = (1..40).map(|at| format!("{at}: w{at}")).collect();
    let text = format!(
        "coro @main(%k: i64, %x0: i64, %p: i64, %q: i64) -> i64 {{\nstart:\n%flag = alloca bool\nswitch i64 %k, w0 [{}]\n{}
         tail:\n{}%f = load bool %flag\nbr %f, odd, even\nodd:\n{}ret %p\neven:\n{}%r = add i64 %x100, %q\nret %r\n}}",
        cases.join(", "),
        (0..40).map(arm).collect::<String>(),
        churn("x", 100),
        wait("Odd"),
        wait("Even")
    );
    for k in [0, 7, 38] {
        let subject = Subject::parse(&text, &[k, 5, 6, 7]);
        subject.agrees(k as u64);
        assert_eq!(subject.layout.lower_bound(), 17);
        assert!(growth(&subject) <= 1.5, "{}", growth(&subject));
    }
}

#[test]
fn a_callee_exists_once_and_its_sites_share_room() {
    let site = |at: usize| {
        format!(
            "%k{at} = udiv i64 %r{at}, 3\n%v{at} = call @pause(%r{at})\n%r{} = add i64 %v{at}, %k{at}\n",
            at + 1
        )
    };
    let text = format!(
        "coro @pause(%x0: i64) -> i64 {{\nstart:\n%low = slt i64 %x0, 500\nbr %low, pause, work\npause:\n{}jump work
           work:\n{}ret %x300\n}}\ncoro @main(%r0: i64) -> i64 {{\nstart:\n{}ret %r50\n}}",
        wait("Pause"),
        churn("x", 300),
        (0..50).map(site).collect::<String>()
    );
    let subject = Subject::parse(&text, &[10]);
    assert!((5..50).contains(&subject.agrees(0).suspensions.len()));
    assert_eq!(subject.layout.frame_bytes(), 24);
    assert!(growth(&subject) <= 1.5, "{}", growth(&subject));
}

#[test]
fn a_way_back_into_a_shared_function_leaves_its_loop_natural() {
    let text = format!(
        "coro @pause(%i: i64) {{\nstart:\n%odd = trunc i64 %i to i8\n%c = eq i8 %odd, 1\nbr %c, stop, done\nstop:\n{}jump done
           done:\nret\n}}
         coro @main(%n: i64) -> i64 {{\nstart:\ncall @pause(%n)\njump head(0, %n)\nhead(%i: i64, %x0: i64):\n{}call @pause(%i)
           %y = add i64 %x200, %i\n%j = add i64 %i, 1\n%more = slt i64 %j, %n\nbr %more, head(%j, %y), done\ndone:\nret %y\n}}",
        wait("Pause"),
        churn("x", 200)
    );
    let subject = Subject::parse(&text, &[4]);
    assert_eq!(subject.agrees(0).suspensions.len(), 1);
    let split = subject.split(&options(0, false));
    let cfg = Cfg::of(split.module().funcs.values().find(|func| func.name.ends_with("main.shared")).unwrap());
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let back_edges = cfg.rpo().iter().flat_map(|&to| cfg.preds(to).iter().map(move |&from| (from, to)));
    let headers: Vec<_> =
        back_edges.filter(|&(from, to)| cfg.rank(to) <= cfg.rank(from)).map(|edge| edge.1).collect();
    assert!(
        matches!(headers[..], [header] if loops.is_header(header)) && growth(&subject) <= 1.5,
        "{headers:?}"
    );
}

#[test]
fn one_owner_can_choose_differently_as_resumed_and_as_called() {
    let text = format!(
        "coro @maybe(%wait: bool) -> bool {{\nstart:\nbr %wait, pause, join(false)\npause:\n{}jump join(true)
           join(%waited: bool):\nbr %waited, yes, no\nyes:\nret true\nno:\nret false\n}}
         coro @main() -> bool {{\nstart:\n%a = call @maybe(true)\n%b = call @maybe(false)\n{}
           %c = call @maybe(false)\n%r = xor bool %a, %b\n%s = xor bool %r, %c\nret %s\n}}",
        wait("Inner"),
        wait("Outer")
    );
    assert_eq!(Subject::parse(&text, &[]).agrees(0).outcome, Some(Ok(vec![true.into()])));
}

#[test]
fn a_bad_token_selector_or_index_traps() {
    let text = format!(
        "coro @pause() {{\nstart:\n{}ret\n}}\ncoro @main(%i: i64) -> i8 {{\nstart:\n%a = alloca [5 x i8]\n%p = gep %a, %i
           store i8 %p, 1\ncall @pause()\ncall @pause()\ncall @pause()\n%v = load i8 %p\nret %v\n}}",
        wait("Pause")
    );
    let subject = Subject::parse(&text, &[4]);
    assert_eq!(outcome(&subject, |_, _| {}), None);
    assert_eq!(outcome(&subject, |interface, frame| interface.finish(frame, 0)), Some(TrapKind::Frame));
    let explanation = frame_layout::explain(&subject.layout);
    let named = |name| explanation.calls[0].values.iter().find(|kept| kept.name == name).unwrap().home;
    for home in [named("selector"), named("index of %p")] {
        let frame_layout::Home::Frame { offset, shift, bits, .. } = home else { panic!("{home:?}") };
        assert_eq!(
            outcome(&subject, |_, frame| frame[offset as usize] |= ((1 << bits) - 1) << shift),
            Some(TrapKind::Frame)
        );
    }
    let two = Subject::parse(&format!("coro @main() {{\nstart:\n{}{}ret\n}}", wait("A"), wait("B")), &[]);
    assert_eq!(outcome(&two, |_, frame| frame[0] = 3), Some(TrapKind::Frame));
}

#[test]
fn foreign_artifacts_and_bad_options_are_refused() {
    let [one, other] = ["A", "B"]
        .map(|token| Subject::parse(&format!("coro @main() {{\nstart:\n{}ret\n}}", wait(token)), &[]));
    let split = |certificate, layout, options| {
        coro_split::split(&one.program.module, certificate, layout, &options).unwrap_err()
    };
    assert_eq!(split(&other.certificate, &one.layout, options(0, false)), Error::OtherCertificate);
    assert_eq!(split(&one.certificate, &other.layout, options(0, false)), Error::OtherLayout);
    assert_eq!(split(&one.certificate, &one.layout, options(u32::MAX, false)), InterfaceError::Tile.into());
    let mut watched = options(0, true);
    watched.visible = vec!["B".into()];
    assert_eq!(split(&one.certificate, &one.layout, watched), Error::NoSuchToken("B".into()));
}

#[test]
fn slots_that_leave_no_room_for_the_splitters_own_are_refused() {
    // The transfer makes the splitter add a slot for the owner.
    let split = |arrays: u32| {
        let length = limits::SLOT_BYTES / 8;
        let read = |k| {
            format!(
                "%a{k} = alloca [{length} x i64]\n%p{k} = gep %a{k}, %i{k}\n%i{} = load i64 %p{k}\n",
                k + 1
            )
        };
        let reads: String = (0..arrays).map(read).collect();
        let text = format!(
            "coro @main(%i0: i64) {{\nstart:\n{reads}%c = eq i64 %i{arrays}, 0\nbr %c, wait, woken
             wait:\nsuspend A\nwoken:\nresume A\nret\n}}"
        );
        let Subject { program, certificate, layout, .. } = Subject::parse(&text, &[0]);
        coro_split::split(&program.module, &certificate, &layout, &Default::default()).err()
    };
    let most = limits::LOCAL_BYTES / limits::SLOT_BYTES;
    assert_eq!(split(most - 1), None);
    assert_eq!(split(most), Some(Error::SlotsTooLarge("main".into())));
}

#[test]
fn generated_names_avoid_the_modules_own() {
    let text = format!(
        "fn @coro.start() {{\nstart:\nret\n}}\ncoro @main() {{\nstart:\n{}call @coro.start()\nret\n}}",
        wait("A")
    );
    Subject::parse(&text, &[]).agrees(0);
}

#[test]
fn a_narrow_number_takes_a_word_only_where_the_frame_does_not_grow() {
    let frame = |kept: &str| {
        let text = format!(
            "coro @main(%n: i64, %kept: {kept}) -> i64, {kept} {{\nstart:\n%a = urem i64 %n, 5\n{}
               %r = add i64 %a, 1\nret %r, %kept\n}}",
            wait("A") + &wait("B")
        );
        let subject = Subject::parse(&text, &[-3, 1]);
        subject.agrees(0);
        let layout = &subject.layout;
        let locations = layout.locations(layout.sites().next().unwrap()).unwrap();
        let offsets = locations.iter().filter_map(|location| match location.home {
            Home::Frame { offset, .. } => Some(offset),
            _ => None,
        });
        let token = layout.token_slot().offset();
        (layout.frame_bytes(), token - offsets.max().unwrap())
    };
    // The frame's size, and the bytes from `%a` to the token that follows it.
    assert_eq!([frame("i32"), frame("i64")], [(8, 1), (16, 4)]);
}

#[test]
fn plain_functions_are_the_same_whether_moved_or_copied() {
    let text = format!(
        "fn @unused() {{\nstart:\nret\n}}\nfn @inner(%x: i64) -> i64 {{\nstart:\nret %x\n}}
         fn @outer(%x: i64) -> i64 {{\nstart:\n%r = call @inner(%x)\nret %r\n}}
         coro @main(%n: i64) -> i64 {{\nstart:\n{}%r = call @outer(%n)\nret %r\n}}",
        wait("A")
    );
    let subject = Subject::parse(&text, &[7]);
    subject.agrees(0);
    let [copied, moved] = [(); 2].map(|()| subject.split(&options(0, false)));
    let (count, expected) = (moved.inst_count(), copied.module().clone());
    drop((subject, copied));
    assert_eq!((count, moved.into_parts().0.to_string()), (expected.inst_count(), expected.to_string()));
    assert!(expected.func("inner").is_some() && expected.func("unused").is_none());
}
