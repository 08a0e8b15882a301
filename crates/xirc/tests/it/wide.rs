//! Programs with very many of one thing.

use std::fmt::Write;

use crate::common::{ENGINES, Scratch, parse, split, text, xirc};

/// `item` for each number below `count`, which stands in for `#`. `^` is the next number.
fn each(count: usize, item: &str) -> String {
    (0..count).fold(String::new(), |mut all, at| {
        write!(all, "{}", item.replace('#', &at.to_string()).replace('^', &(at + 1).to_string())).unwrap();
        all
    })
}

#[track_caller]
fn assert_prints(items: &str, options: &str, want: &str) {
    let scratch = Scratch::new();
    let file = scratch.write("wide.xir", text(items));
    for engine in ENGINES {
        let out = xirc("run", &file, &format!("{options} --quiet --engine {engine}")).done();
        assert!(out.starts_with(want), "{engine}: {out}");
    }
}

#[track_caller]
fn assert_grows_little(items: &str) {
    let source = parse(items);
    let (before, after) =
        (source.inst_count(), split(&source, Default::default()).split.module().inst_count());
    assert!(2 * after <= 3 * before, "{before} instructions become {after}");
}

/// As block parameters, so many counters would cost each arm an argument for each.
#[test]
fn counters_that_stay_in_memory_wait_in_the_frame() {
    const COUNT: usize = 300;
    let arms = ["suspend T#|after#:|resume T#", "call @wait()", "%n# = call @next(%v#)|store i64 %r#, %n#"];
    for arm in arms {
        let items = format!(
            "coro @wait() {{|s:|suspend Wait|r:|resume Wait|ret|}}
             coro @next(%v: i64) -> i64 {{|s:|suspend Next|r:|resume Next|%n = add i64 %v, 1|ret %n|}}
             coro @main(%code: buf<i64>) -> i64 {{|s:|{slots}%len = len %code|jump head(0)
             head(%pc: i64):|%more = ult i64 %pc, %len|br %more, step, done
             step:|%op = get i64 %code, %pc|%next = add i64 %pc, 1|switch i64 %op, done [{cases}-1: done]
             {arms}done:|%sum0 = copy i64 0|{sums}ret %sum{COUNT}|}}",
            slots = each(COUNT, "%r# = alloca i64|"),
            cases = each(COUNT, "#: arm#, "),
            arms = each(
                COUNT,
                &format!(
                    "arm#:|%v# = load i64 %r#|%w# = add i64 %v#, 1|store i64 %r#, %w#|{arm}|jump head(%next)|"
                )
            ),
            sums = each(COUNT, "%x# = load i64 %r#|%y# = mul i64 %x#, #|%sum^ = add i64 %sum#, %y#|"),
        );
        assert_prints(&items, "--arg=[1,299,150,299,298]", "suspends 5\nreturn 1047\n");
    }
}

#[test]
fn a_root_takes_thousands_of_buffers() {
    const COUNT: usize = 2100;
    let items = format!(
        "coro @main({}%last: buf<i8>) -> i8 {{|s:|suspend T|r:|resume T|%x = get i8 %last, 0|ret %x|}}",
        each(COUNT, "%b#: buf<i8>, ")
    );
    assert_prints(&items, &format!("{}--arg=[7]", each(COUNT, "--arg=[] ")), "suspends 1\nreturn 7\n");
}

#[test]
fn a_shared_exit_loads_its_own_values() {
    let items = format!(
        "coro @main(%b: buf<i64>) -> i64 {{|s:|{values}jump go0|{waits}go60:|ret 0
         failed:|%sum0 = copy i64 0|{sums}ret %sum30|}}",
        values = each(30, "%v# = get i64 %b, 0|"),
        waits = each(
            60,
            "go#:|suspend T#|after#:|resume T#|%e# = get i64 %b, 1|%c# = eq i64 %e#, #|br %c#, failed, go^|"
        ),
        sums = each(30, "%sum^ = add i64 %sum#, %v#|"),
    );
    assert_grows_little(&items);
    assert_prints(&items, "--arg=[2,40]", "suspends 41\nreturn 60\n");
}

#[test]
fn many_values_wait_across_many_calls() {
    let items = |count| {
        format!(
            "coro @wait(%now: bool, %b: buf<i64>) -> i64 {{|s:|br %now, w, done|w:|suspend W|r:|resume W|jump done
             done:|%x = get i64 %b, 0|ret %x|}}
             coro @main(%b: buf<i64>) -> i64 {{|s:|{}%sum0 = copy i64 0|{}ret %sum{count}|}}",
            each(count, "%g# = get i64 %b, 0|%early# = ugt i64 %g#, #|%v# = call @wait(%early#, %b)|"),
            each(count, "%e# = get i64 %b, 0|%late# = ult i64 %e#, #|call @wait(%late#, %b)\n\
                         %both# = add i64 %v#, %g#|%sum^ = add i64 %sum#, %both#|"),
        )
    };
    let size = |count| split(&parse(&items(count)), Default::default()).split.module().inst_count();
    assert!(size(200) <= 5 * size(50), "{} against {}", size(200), size(50));
    assert_prints(&items(50), "--arg=[20]", "suspends 49\nreturn 2000\n");
}

#[test]
fn a_ladder_of_cleanups_loads_each_value_once() {
    let items = format!(
        "coro @main(%b: buf<i64>) {{|s:|jump go0|{waits}go200:|jump undo200|{undos}undo0:|ret|}}",
        waits = each(
            200,
            "go#:|%v# = get i64 %b, 0|suspend T#|after#:|resume T#|%e# = get i64 %b, 1\n\
                           %c# = eq i64 %e#, #|br %c#, undo^, go^|"
        ),
        undos = each(
            200,
            "undo^:|%old# = get i64 %b, 2|%new# = add i64 %old#, %v#|set i64 %b, 2, %new#|jump undo#|"
        ),
    );
    assert_grows_little(&items);
    assert_prints(&items, "--arg=[3,99,0]", "suspends 100\nreturn\nbuf b 3 99 300\n");
}
