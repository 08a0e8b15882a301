//! What the analysis knows past plain Booleans: integers, fields and calls; and where it must not know.

use coro_analysis::{Options, analyze};
use xir_core::Module;

use crate::common::{outcomes, relation};

#[test]
fn flags_keep_their_meaning_through_integer_logic() {
    let de_morgan =
        "%x = zext bool %a to i32 | %y = zext bool %b to i32 | %both = and i32 %x, %y | yield Wait
        %z = eq i32 %x, 0 | %nx = zext bool %z to i32 | %ny = xor i32 %y, 1 | %either = or i32 %nx, %ny
        %sum = add i32 %both, %either | %test = eq i32 %sum, 1";
    assert_eq!(outcomes("", de_morgan), "true");
    let narrowed = "%x = select i64 %a, -1, 256 | %y = trunc i64 %x to i8 | %z = sext i8 %y to i32
        %negative = slt i32 %z, 0 | %test = ne bool %negative, %a";
    assert_eq!(outcomes("", narrowed), "false");
}

#[test]
fn a_slot_is_known_between_unknown_values() {
    let reused = "%s = alloca i32 | store i32 %s, %n | yield Wait | %old = load i32 %s";
    assert_eq!(
        outcomes("", &format!("{reused} | store i32 %s, 5 | %v = load i32 %s | %test = eq i32 %v, 5")),
        "true"
    );
    assert_eq!(outcomes("", &format!("{reused} | store i32 %s, 5 | %test = eq i32 %old, 5")), "true false");
    assert_eq!(outcomes("", "%v = select i32 %a, 5, %n | %test = eq i32 %v, 6"), "true false");
}

#[test]
fn a_state_number_can_count_and_wrap() {
    let machine = |next: &str| {
        relation(&format!(
            "coro @main() {{ | start: | jump head(0) | head(%s: i32): | switch i32 %s, x [0: a, 1: b, 2: c]
             a: | yield A | jump next | b: | yield B | jump next | c: | yield C | jump next | x: | yield X | ret
             next: | %t = add i32 %s, 1 | {next} | jump head(%u) | }}"
        ))
    };
    assert_eq!(machine("%u = urem i32 %t, 3"), "A>B B>C C>A entry>A");
    assert_eq!(machine("%over = eq i32 %t, 3 | %u = select i32 %over, 0, %t"), "A>B B>C C>A entry>A");
    assert_eq!(machine("%u = copy i32 %t"), "A>B B>C C>X entry>A");
}

#[test]
fn a_counter_reaches_any_value() {
    for pause in ["", "yield Wait"] {
        let count = format!(
            "jump head(0) | head(%k: i32): | {pause} | %j = add i32 %k, 1 | %more = slt i32 %j, %n
             %third = eq i32 %j, 3 | br %third, head(%j), on | on: | br %more, head(%j), out
             out: | %test = eq i32 %j, 1000"
        );
        assert_eq!(outcomes("", &count), "true false");
    }
}

#[test]
fn only_the_exposed_part_of_a_slot_is_lost() {
    let helper = "extern @touch(ref<[4 x bool]>)";
    let setup = "%s = alloca {bool, [4 x bool], bool} | %array = gep %s, 1 | %inside = gep %array, 3
                 %before = gep %s, 0 | %after = gep %s, 2";
    for exposure in ["call @touch(%array)", "%p = gep %array, %i | store bool %p, true", "splat %array, 1"] {
        let test = |field| outcomes(helper, &format!("{setup} | {exposure} | %test = load bool %{field}"));
        assert_eq!([test("before"), test("inside"), test("after")], ["false", "true false", "false"]);
    }
}

#[test]
fn a_run_time_index_loses_only_what_a_write_can_reach() {
    let helper = "extern @touch(ref<{bool, bool}>)";
    let setup = "%s = alloca [2 x [3 x {bool, bool}]] | %row = gep %s, 1 | %other = gep %s, 0
                 %e = gep %row, 2 | %f = gep %other, 2 | %same = gep %e, 1 | %beside = gep %e, 0 | %far = gep %f, 1
                 %any = gep %row, %i | %p = gep %any, 1";
    let lost = |access: &str| {
        let test = |field| outcomes(helper, &format!("{setup} | {access} | %test = load bool %{field}"));
        ["same", "beside", "far"].into_iter().filter(|field| test(*field) != "false").collect::<Vec<_>>()
    };
    assert_eq!(lost("%v = load bool %p"), [""; 0]);
    assert_eq!(lost("store bool %p, true"), ["same"]);
    assert_eq!(lost("%byte = refcast %p to ref<i8>"), ["same"]);
    assert_eq!(lost("call @touch(%any)"), ["same", "beside"]);
    assert_eq!(lost("assign %any, %f"), ["same", "beside"]);
    assert_eq!(
        lost("%r = gep %s, %i | %x = gep %r, 2 | %y = gep %x, 1 | store bool %y, true"),
        ["same", "far"]
    );
    assert_eq!(
        outcomes("", &format!("{setup} | store bool %same, true | %test = load bool %p")),
        "true false"
    );
}

#[test]
fn a_test_of_an_unknown_integer_holds_until_it_changes() {
    let below = "%small = slt i32 %n, 5 | %m = copy i32 %n | yield Wait | %large = sgt i32 %m, 9";
    assert_eq!(outcomes("", &format!("{below} | %test = and bool %small, %large")), "false");
    assert_eq!(outcomes("", &format!("{below} | %test = or bool %small, %large")), "true false");
    let rewritten = "%s = alloca i32 | store i32 %s, %n | %old = load i32 %s | %was = eq i32 %old, -1
        suspend Wait, ext patch queued(ACCESS) | woken: | resume Wait
        %new = load i32 %s | %is = eq i32 %new, -1 | %test = eq bool %was, %is";
    assert_eq!(outcomes("", &rewritten.replace("ACCESS", "read i32 %old")), "true");
    assert_eq!(outcomes("", &rewritten.replace("ACCESS", "write i32 %s")), "true false");
}

#[test]
fn one_test_in_a_loop_repeats_its_answer_only_for_the_same_value() {
    let dispatch = |mode: &str| {
        relation(&format!(
            "coro @main(%n: i32, %in: buf<i32>) {{ | start: | jump head | head: | %mode = {mode}
             switch i32 %mode, a [7: b] | a: | yield A | jump head | b: | yield B | jump head | }}"
        ))
    };
    assert_eq!(dispatch("copy i32 %n"), "A>A B>B entry>A entry>B");
    assert_eq!(dispatch("get i32 %in, 0"), "A>A A>B B>A B>B entry>A entry>B");
}

#[test]
fn a_counter_that_a_switch_reads_keeps_its_literals() {
    let body = "jump head(0) | head(%k: i32): | %j = add i32 %k, 1 | %more = slt i32 %j, %n | br %more, head(%j), out
        out: | %s = select i32 true, 500, %j | switch i32 %s, end(false) [500: end(true)] | end(%test: bool):";
    assert_eq!(outcomes("", body), "true");
}

#[test]
fn each_flag_of_a_wide_word_is_its_own() {
    let toggle = |k: u32| {
        format!(
            "%c{k} = get bool %in, {k} | br %c{k}, flip{k}, on{k} | flip{k}: | %v{k} = load i32 %w
             %x{k} = xor i32 %v{k}, {} | store i32 %w, %x{k} | jump on{k} | on{k}:",
            1 << k
        )
    };
    let toggles = (0..28).map(toggle).collect::<Vec<_>>().join("|");
    let text = format!(
        "coro @main(%in: buf<bool>) {{ | start: | %w = alloca i32 | jump head | head: | {toggles}
         %v = load i32 %w | %high = lshr i32 %v, 29 | %seen = and i32 %high, 1 | %first = eq i32 %seen, 0
         br %first, once, again | once: | yield Once | %u = load i32 %w | %set = or i32 %u, 0x20000000
         store i32 %w, %set | jump head | again: | yield Again | jump head | }}"
    );
    assert_eq!(relation(&text), "Again>Again Once>Again entry>Once");
}

#[test]
fn ranges_take_no_place_from_a_flag_that_is_passed() {
    let cases = (0..40).map(|k| format!("{k}: on")).collect::<Vec<_>>().join(", ");
    let helper = format!(
        "coro @f(%k: i32, %p: bool, %q: bool, %r: bool) -> bool {{ | start: | switch i32 %k, on [{cases}]
         on: | switch i32 %k, out [0: out] | out: | %x = xor bool %p, %q | %y = xor bool %x, %r | ret %y | }}"
    );
    assert_eq!(outcomes(&helper, "%test = call @f(%n, %a, %a, true)"), "true");
}

#[test]
fn an_alloca_that_runs_again_clears_its_fields() {
    let body =
        "jump head | head: | %s = alloca {i8, i8} | %p = gep %s, 1 | %old = load i8 %p | store i8 %p, 1
                yield Wait | %again = slt i32 %n, 0 | br %again, head, out | out: | %test = eq i8 %old, 0";
    assert_eq!(outcomes("", body), "true");
}

const PAUSE: &str = "coro @pause() { | start: | yield Pause | ret | }";
const MAYBE: &str = "coro @maybe(%wait: bool) -> bool { | start: | br %wait, yes, no
                     yes: | yield Maybe | ret false | no: | ret true | }";

#[test]
fn a_callers_flags_survive_each_call() {
    let body = "%s = alloca bool | store bool %s, %a | call @pause() | %x = load bool %s | %y = not bool %x
                store bool %s, %y | call @pause() | %z = load bool %s | %test = xor bool %z, %a";
    assert_eq!(outcomes(PAUSE, body), "true");
}

#[test]
fn a_return_within_the_step_goes_to_its_own_call() {
    let main = "coro @main() { | start: | call @maybe(false) | yield A | call @maybe(false) | yield B
                call @maybe(true) | yield C | ret | }";
    assert_eq!(relation(&format!("{MAYBE} | {main}")), "A>B B>Maybe Maybe>C entry>A");
}

#[test]
fn a_result_stays_related_to_the_argument_and_to_the_suspension() {
    assert_eq!(
        outcomes(MAYBE, "%r = call @maybe(%a) | %other = call @maybe(%b) | %test = xor bool %r, %a"),
        "true"
    );
    let main = "coro @main(%a: bool) { | start: | %r = call @maybe(%a) | br %r, fast, slow
                fast: | yield Fast | ret | slow: | yield Slow | ret | }";
    assert_eq!(relation(&format!("{MAYBE} | {main}")), "Maybe>Slow entry>Fast entry>Maybe");
}

#[test]
fn nothing_runs_after_a_call_that_never_returns() {
    let forever = "coro @forever() { | start: | jump top | top: | yield Again | jump top | }";
    let main = "coro @main() { | start: | call @forever() | yield After | ret | }";
    assert_eq!(relation(&format!("{forever} | {main}")), "Again>Again entry>Again");
}

#[test]
fn many_live_snapshots_fit_the_budget() {
    let each = |line: &dyn Fn(u32) -> String| (1..=40).map(line).collect::<Vec<_>>().join("|");
    let body = [
        each(&|k| format!("%x{k} = slt i32 %n, {k}")),
        each(&|k| format!("%s{k} = alloca bool | store bool %s{k}, %x{k}")),
        each(&|k| format!("%y{k} = load bool %s{k} | %z{k} = not bool %y{k}")),
        "yield Wait | %all0 = copy bool true".into(),
        each(&|k| format!("%d{k} = ne bool %x{k}, %z{k} | %all{k} = and bool %all{}, %d{k}", k - 1)),
        "%test = copy bool %all40".into(),
    ];
    assert_eq!(outcomes("", &body.join("|")), "true");
}

#[test]
fn a_fixed_point_that_would_take_forever_is_widened() {
    let bits = |line: &dyn Fn(u32) -> String| (0..40).map(line).collect::<String>();
    let text = format!(
        "xir 1\ncoro @main() {{\nstart:\n{}jump head\nhead:\n%c0 = copy bool true\n{}br %c40, over, head\n\
         over:\nsuspend Over\nend:\nresume Over\nret\n}}",
        bits(&|k| format!("%s{k} = alloca bool\n")),
        bits(&|k| {
            let sum =
                format!("%v{k} = load bool %s{k}\n%w{k} = xor bool %v{k}, %c{k}\nstore bool %s{k}, %w{k}\n");
            format!("{sum}%c{} = and bool %v{k}, %c{k}\n", k + 1)
        }),
    );
    let module = Module::parse(&text).unwrap();
    let certificate =
        analyze(&module, module.func("main").unwrap(), &Options::default().with_budget(4000)).unwrap();
    assert!(certificate.widened());
    assert_eq!(certificate.transitions().len(), 1);
}

#[test]
fn a_long_chain_of_flags_needs_few_variables_wherever_its_slots_and_exits_are() {
    let each = |line: &dyn Fn(u32) -> String| (1..=3000).map(line).collect::<Vec<_>>().join("|");
    let link = |k| {
        format!(
            "%v{k} = load bool %s{} | %w{k} = not bool %v{k} | store bool %s{k}, %w{k} | %go{k} = ne i32 %n, {k}
             br %go{k}, on{k}, exit{k} | exit{k}: | br %w{k}, out, out | on{k}:",
            k - 1
        )
    };
    let body = [
        each(&|k| format!("%s{k} = alloca bool")),
        "%s0 = alloca bool | store bool %s0, %a | yield Wait".into(),
        each(&link),
        "%test = eq bool %w3000, %a | jump last | out: | ret | last:".into(),
    ];
    assert_eq!(outcomes("", &body.join("|")), "true");
}
