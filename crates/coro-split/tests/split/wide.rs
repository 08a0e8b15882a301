//! Programs that are wide or deep enough for layout to take its short cuts. Their frames stay the least.

use crate::harness::Subject;

const COUNT: usize = 150;

fn each(line: impl Fn(usize) -> String) -> String {
    (0..COUNT).map(line).collect()
}

/// Runs `body` as the root, and gives its frame's size in words, the token's among them.
fn words(body: &str) -> usize {
    let subject =
        Subject::parse(&format!("extern @print_i64(i64)\ncoro @main(%x: i64) {{\nstart:\n{body}}}"), &[1]);
    assert!(subject.agrees(0).outcome.is_some_and(|outcome| outcome.is_ok()));
    subject.layout.frame_bytes() as usize / 8
}

/// Defines `%v{at}` so that it cannot be computed again.
fn value(at: usize) -> String {
    format!("%v{at} = sdiv i64 {at}, %x\n")
}

fn print(at: usize) -> String {
    format!("call @print_i64(%v{at})\n")
}

fn wait(token: String) -> String {
    format!("suspend {token}\nafter_{token}:\nresume {token}\n")
}

#[test]
fn nested_loops_keep_each_counter() {
    let heads = each(|at| {
        format!("h{at}(%i{at}: i64):\n%c{at} = slt i64 %i{at}, %x\nbr %c{at}, h{}(0), x{at}\n", at + 1)
    });
    let latches = each(|at| format!("x{}:\n%j{at} = add i64 %i{at}, 1\njump h{at}(%j{at})\n", at + 1));
    let innermost = format!("h{COUNT}(%unused: i64):\n{}jump x{COUNT}\n", wait("A".into()));
    assert_eq!(words(&format!("jump h0(0)\n{heads}{innermost}{latches}x0:\nret\n")), COUNT + 2);
}

#[test]
fn a_ring_of_parameters_waits_only_if_it_is_read() {
    let firsts = each(|at| format!(", %v{at}, %v{at}"));
    let params = each(|at| format!(", %p{at}: i64, %dead{at}: i64"));
    let nexts = each(|at| format!(", %p{0}, %dead{0}", (at + 1) % COUNT));
    let body = format!(
        "{}jump head(0{firsts})\nhead(%i: i64{params}):\n{}call @print_i64(%p0)
         %j = add i64 %i, 1\n%more = slt i64 %j, 200\nbr %more, head(%j{nexts}), done\ndone:\nret\n",
        each(value),
        wait("A".into())
    );
    assert_eq!(words(&body), COUNT + 1);
}

#[test]
fn values_pile_up_over_tokens_and_past_exits() {
    let step = |at| {
        let exit = format!("x{at}:\n{}{}ret\n", wait(format!("E{at}")), print(at));
        let test = format!("%c{at} = slt i64 %v{at}, 0\nbr %c{at}, x{at}, n{at}\n");
        format!("{}{}{test}{exit}n{at}:\n", value(at), wait(format!("T{at}")))
    };
    assert_eq!(words(&format!("{}{}ret\n", each(step), each(print))), COUNT + 1);
}

#[test]
fn arrays_in_place_are_all_kept_apart() {
    let fill = |at| format!("%a{at} = alloca [10 x i64]\n%p{at} = gep %a{at}, %x\nstore i64 %p{at}, {at}\n");
    let read = |at| format!("%q{at} = gep %a{at}, %x\n%v{at} = load i64 %q{at}\n{}", print(at));
    assert_eq!(words(&format!("{}{}{}ret\n", each(fill), wait("A".into()), each(read))), COUNT * 10 + 2);
}

#[test]
fn values_that_pile_up_over_optional_suspensions_take_linear_code() {
    let step = |at| {
        let test = format!("%c{at} = eq i64 %v{at}, 7\nbr %c{at}, w{at}, n{at}\n");
        format!("{}{test}w{at}:\n{}jump n{at}\nn{at}:\n", value(at), wait(format!("T{at}")))
    };
    let text = format!(
        "extern @print_i64(i64)\ncoro @main(%x: i64) {{\nstart:\n{}{}ret\n}}",
        each(step),
        each(print)
    );
    let subject = Subject::parse(&text, &[1]);
    assert_eq!(subject.agrees(0).suspensions.len(), 1);
    assert!(subject.layout.frame_bytes() as usize / 8 <= COUNT + 2);
    let split = subject.split(&Default::default());
    assert!(
        split.module().inst_count() <= 4 * subject.program.module.inst_count(),
        "{}",
        split.module().inst_count()
    );
}
