//! What is known across calls: the results of plain functions, flags that are lent, and calls that never wait.

use coro_analysis::{Exit, Options};

use crate::common::{certify, outcomes};

#[test]
fn a_plain_functions_result_follows_from_its_arguments() {
    let branchy = "fn @differ(%x: bool, %y: bool) -> bool { | start: | br %x, set, join(%y)
        set: | %n = not bool %y | jump join(%n) | join(%r: bool): | ret %r | }
        fn @outer(%x: bool, %y: bool) -> bool { | start: | %r = call @differ(%y, %x) | ret %r | }";
    let test = "%r = call @outer(%a, %b) | yield Wait | %x = xor bool %a, %b | %test = eq bool %r, %x";
    assert_eq!(outcomes(branchy, test), "true");
    assert_eq!(outcomes(branchy, "%test = call @outer(%a, %b)"), "true false");

    let kind = "fn @next(%s: i32) -> i32 { | start: | switch i32 %s, other [0: zero, 1: one]
        zero: | ret 1 | one: | ret 2 | other: | ret 0 | }";
    assert_eq!(
        outcomes(kind, "%s = select i32 %a, 0, 1 | %t = call @next(%s) | %test = eq i32 %t, 0"),
        "false"
    );
    assert_eq!(outcomes(kind, "%t = call @next(%n) | %test = eq i32 %t, 3"), "false");
    assert_eq!(outcomes(kind, "%t = call @next(%n) | %test = eq i32 %t, 2"), "true false");
}

#[test]
fn a_loop_or_a_recursion_hides_only_what_it_changes() {
    let looping = "fn @f(%x: bool, %n: i32) -> bool, bool { | start: | jump head(%n, %x)
        head(%k: i32, %odd: bool): | %less = sub i32 %k, 1 | %even = not bool %odd | %more = sgt i32 %k, 0
        br %more, head(%less, %even), done | done: | ret %x, %odd | }";
    assert_eq!(outcomes(looping, "%test, %odd = call @f(true, %n)"), "true");
    assert_eq!(outcomes(looping, "%same, %test = call @f(true, %n)"), "true false");
    let recursive =
        "fn @f(%n: i32) -> bool { | start: | %zero = eq i32 %n, 0 | br %zero, done, on | done: | ret true
        on: | %m = sub i32 %n, 1 | %r = call @f(%m) | %not = not bool %r | ret %not | }";
    assert_eq!(outcomes(recursive, "%test = call @f(%n)"), "true false");
    assert_eq!(outcomes(recursive, "%test = call @f(0)"), "true");
}

#[test]
fn a_lent_field_is_lost_only_if_some_callee_may_write_it() {
    let lost = |callees: &str, call: &str| {
        let setup = "%s = alloca {i8, {bool, bool}} | %p = gep %s, 1 | %x = gep %p, 0 | %y = gep %p, 1";
        let is_lost = |field: &&str| {
            outcomes(callees, &format!("{setup} | {call} | %test = load bool %{field}")) != "false"
        };
        ["x", "y"].into_iter().filter(is_lost).collect::<String>()
    };
    let function = |name: &str, body: &str| {
        format!(
            "{name}(%p: ref<{{bool, bool}}>) {{ | start: | %x = gep %p, 0 | %y = gep %p, 1 | {body} | ret | }} |"
        )
    };
    let copies = "%v = load bool %x | %w = not bool %v | store bool %y, %w";
    let sets =
        "fn @set(%q: ref<bool>) { | start: | store bool %q, true | ret | } | extern @host(ref<bool>) |";
    for (callees, expected) in [
        (function("fn @f", "%v = load bool %x"), ""),
        (function("coro @f", "yield Lent | %v = load bool %y"), ""),
        (function("fn @f", copies), "y"),
        (function("fn @f", "call @set(%x)"), "x"),
        (function("fn @f", "call @host(%y)"), "y"),
        (function("fn @f", "%b = refcast %x to ref<i8> | store i8 %b, 1"), "x"),
        (function("fn @f", "splat %p, 1"), "xy"),
        (function("fn @f", "%t = alloca {bool, bool} | assign %t, %p"), ""),
        (function("fn @f", "call @f(%p) | %v = load bool %x"), ""),
        (function("fn @f", "call @t[0](%x)") + "table @t: func = [@set, @host]", "x"),
        (
            function("fn @f", "call @g(%p)")
                + &function("fn @g", "call @h(%p)")
                + &function("fn @h", "call @f(%p) | call @set(%y)"),
            "y",
        ),
        (
            function("fn @f", "call @t[0](%p)")
                + &function("fn @g", "")
                + &function("fn @h", copies)
                + "table @t: func = [@g, @h]",
            "y",
        ),
    ] {
        assert_eq!(lost(&format!("{sets} {callees}"), "call @f(%p)"), expected, "{callees}");
    }
}

#[test]
fn a_lent_field_survives_a_callee_that_touches_many_others() {
    let copy = |k| format!("%e{k} = gep %p, {k} | store bool %e{k}, true |");
    let callee = format!(
        "fn @f(%p: ref<[300 x bool]>) {{ | start: | {} ret | }}",
        (0..200).map(copy).collect::<String>()
    );
    let test =
        |k| format!("%s = alloca [300 x bool] | call @f(%s) | %e = gep %s, {k} | %test = load bool %e");
    assert_eq!(outcomes(&callee, &test(199)), "true false");
    assert_eq!(outcomes(&callee, &test(200)), "false");
}

#[test]
fn a_call_cannot_wait_if_its_arguments_rule_out_every_token() {
    let callees =
        "coro @await(%ready: bool) { | start: | br %ready, done, wait | wait: | yield Pending | jump done
        done: | ret | }
        coro @wrap(%busy: bool) { | start: | %ready = not bool %busy | call @await(%ready) | ret | }
        coro @spin(%forever: bool) { | start: | jump top | top: | br %forever, wait, done | wait: | yield Spin
        jump top | done: | ret | }";
    let calls =
        "call @await(true) | call @await(%a) | call @wrap(false) | call @wrap(true) | call @spin(false)
        call @spin(true)";
    let text = format!("{callees} | coro @main(%a: bool) {{ | start: | {calls} | ret | }}");
    let certificate = certify(&text, &Options::default()).unwrap();
    let graph = certificate.graph();
    let is_site =
        |&node: &_| graph.exit(node) == Exit::Call && graph.segment(node).func == certificate.root();
    let mut waits: Vec<_> = graph
        .nodes()
        .filter(is_site)
        .map(|node| (graph.segment(node).end, certificate.can_wait(node)))
        .collect();
    waits.sort_unstable();
    waits.dedup();
    assert_eq!(waits, (0..6).map(|at| (at, at % 2 == 1)).collect::<Vec<_>>());
}
