//! Ordinary programs of `n` parts on which a plain treatment of coroutines is quadratic in time, memory or code.
//!
//! Every root is `coro @main(%n: i64, %b: buf<i64>) -> i64`. Unlike the [large shapes](crate::Large), some have
//! `n × n` transitions by nature.

use xir_core::Module;
use xir_core::Scalar::I64;

use crate::{Argument, Program};

/// A shape whose cost must grow in proportion to its parts.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// Its name on a command line.
    pub name: &'static str,
    /// Writes the other functions, and the body of the one that grows.
    write: fn(usize) -> [String; 2],
}

impl Growth {
    /// Every shape.
    pub const ALL: &[Self] = &[
        Self { name: "live-results", write: live_results },
        Self { name: "optional-waits", write: optional_waits },
        Self { name: "server", write: server },
        Self { name: "machine", write: machine },
        Self { name: "interpreter", write: interpreter },
        Self { name: "drop-flags", write: drop_flags },
        Self { name: "registers", write: registers },
        Self { name: "nested-ifs", write: nested_ifs },
    ];

    /// The program of `n` parts. They are in the root, or `in_callee` that the root calls twice.
    pub fn generate(self, n: usize, in_callee: bool) -> Program {
        let [others, body] = (self.write)(n.max(1));
        let twice =
            coro("main", "%x = call @grows(%n, %b)|%y = call @grows(%n, %b)|%z = xor i64 %x, %y|ret %z");
        let grows = if in_callee { coro("grows", &body) + &twice } else { coro("main", &body) };
        let text = format!("xir 1|{others}{grows}").replace('|', "\n");
        let module = Module::parse(&text).unwrap_or_else(|error| panic!("a generator is wrong: {error}"));
        // Every seventh element is negative, which makes a read wait or a loop end.
        let data =
            (0..n as i64 + 64).map(|at| if at % 7 == 6 { -1 } else { at * 3 % (n as i64).max(1) }.into());
        Program { module, args: vec![Argument::Scalar(1i64.into()), Argument::Buffer(I64, data.collect())] }
    }
}

/// `|` ends a line.
fn coro(name: &str, body: &str) -> String {
    format!("coro @{name}(%n: i64, %b: buf<i64>) -> i64 {{|start:|{body}|}}|")
}

fn each(n: usize, part: impl Fn(usize) -> String) -> String {
    (0..n).map(part).collect()
}

fn wait(k: usize) -> String {
    format!("suspend T{k}|resumed{k}:|resume T{k}|")
}

/// Returns a mix of `%v0` and the `n - 1` after it.
fn fold(n: usize) -> String {
    format!("%a0 = copy i64 %n|{}ret %a{n}", each(n, |k| format!("%a{} = xor i64 %a{k}, %v{k}|", k + 1)))
}

/// Switches on `value` to `case0` and the `n - 1` after it, or else returns `%x`.
fn dispatch(value: &str, n: usize) -> String {
    let cases: Vec<_> = (0..n).map(|k| format!("{k}: case{k}")).collect();
    format!("switch {value}, done [{}]|done:|ret %x|", cases.join(", "))
}

/// Reads an element, and waits if that is negative.
fn read() -> String {
    coro(
        "read",
        &format!(
            "%i = and i64 %n, 63|%v = get i64 %b, %i|%c = slt i64 %v, 0|br %c, waits, done|waits:|{}jump done|done:|ret %v",
            wait(0)
        ),
    )
}

/// Suspending calls whose results all stay live.
fn live_results(n: usize) -> [String; 2] {
    [read(), each(n, |k| format!("%v{k} = call @read({k}, %b)|")) + &fold(n)]
}

/// Suspensions that may be skipped, with values that pile up.
fn optional_waits(n: usize) -> [String; 2] {
    let part = |k| {
        format!(
            "%v{k} = get i64 %b, {k}|%c{k} = slt i64 %v{k}, 0|br %c{k}, waits{k}, next{k}|waits{k}:|{}jump next{k}|next{k}:|",
            wait(k)
        )
    };
    [String::new(), each(n, part) + &fold(n)]
}

/// A loop over handlers, each of which reads twice.
fn server(n: usize) -> [String; 2] {
    let handler = |k| {
        coro(
            &format!("handle{k}"),
            &format!("%v0 = call @read({k}, %b)|%v1 = call @read(%v0, %b)|{}", fold(2)),
        )
    };
    let case = |k| format!("case{k}:|%y{k} = call @handle{k}(%x, %b)|jump head(%next, %y{k})|");
    let head = "jump head(0, %n)|head(%pc: i64, %x: i64):|%op = call @read(%pc, %b)|%next = add i64 %pc, 1|";
    [read() + &each(n, handler), format!("{head}{}{}", dispatch("i64 %op", n), each(n, case))]
}

/// A state machine in which every tenth state suspends.
fn machine(n: usize) -> [String; 2] {
    let case = |k: usize| {
        let (waits, far) = (if k.is_multiple_of(10) { wait(k) } else { String::new() }, (k * 7 + 3) % n);
        format!(
            "case{k}:|%g{k} = get i64 %b, %x|%y{k} = add i64 %x, 1|%t{k} = eq i64 %g{k}, {k}|{waits}\
             br %t{k}, head({}, %y{k}), head({far}, %y{k})|",
            k + 1
        )
    };
    [
        String::new(),
        format!("jump head(0, 0)|head(%state: i32, %x: i64):|{}{}", dispatch("i32 %state", n), each(n, case)),
    ]
}

const FETCH: &str = "jump head(0, 0)|head(%pc: i64, %x: i64):|%op = get i64 %b, %pc|%next = add i64 %pc, 1|";

/// Every opcode suspends.
fn interpreter(n: usize) -> [String; 2] {
    let case = |k| format!("case{k}:|%y{k} = add i64 %x, {}|{}jump head(%next, %y{k})|", 2 * k + 3, wait(k));
    [String::new(), format!("{FETCH}{}{}", dispatch("i64 %op", n), each(n, case))]
}

/// Flags that are set on the way and tested in one cleanup.
fn drop_flags(n: usize) -> [String; 2] {
    let flags = each(n, |k| format!("%f{k} = alloca bool|"));
    let part = |k| {
        format!(
            "store bool %f{k}, true|{}%v{k} = get i64 %b, {k}|%c{k} = slt i64 %v{k}, 0|br %c{k}, cleanup, on{k}|on{k}:|",
            wait(k)
        )
    };
    let drop = |k| {
        format!(
            "%l{k} = load bool %f{k}|br %l{k}, drop{k}, next{k}|drop{k}:|set i64 %b, {k}, 1|jump next{k}|next{k}:|"
        )
    };
    [String::new(), format!("{flags}{}jump cleanup|cleanup:|{}ret 0", each(n, part), each(n, drop))]
}

/// A virtual machine with a slot for each register, and an opcode that changes it. Every tenth suspends.
fn registers(n: usize) -> [String; 2] {
    let slots = each(n, |k| format!("%r{k} = alloca i64|"));
    let case = |k: usize| {
        let waits = if k.is_multiple_of(10) { wait(k) } else { String::new() };
        format!(
            "case{k}:|%l{k} = load i64 %r{}|%y{k} = add i64 %l{k}, %op|store i64 %r{k}, %y{k}|{waits}jump head(%next, %y{k})|",
            (k + 1) % n
        )
    };
    [String::new(), format!("{slots}{FETCH}{}{}", dispatch("i64 %op", n), each(n, case))]
}

/// `if`s inside each other, each with a value that it uses after the inner ones. Every tenth suspends.
fn nested_ifs(n: usize) -> [String; 2] {
    let enter = |k: usize| {
        let waits = if k.is_multiple_of(10) { wait(k) } else { String::new() };
        format!(
            "%v{k} = get i64 %b, {k}|%c{k} = sge i64 %v{k}, 0|br %c{k}, then{k}, end{k}(0)|then{k}:|{waits}"
        )
    };
    let leave = |back| {
        let k = n - 1 - back;
        format!("jump end{k}(%s{})|end{k}(%r{k}: i64):|%s{k} = add i64 %r{k}, %v{k}|", k + 1)
    };
    [String::new(), format!("{}%s{n} = copy i64 %n|{}ret %s0", each(n, enter), each(n, leave))]
}
