//! Coros that call each other in cycles and through tables.

use coro_analysis::{Error, Options, Owner, path_insensitive};
use proptest::prelude::*;
use xir_core::Const;
use xir_gen::Recorder;
use xir_interp::{Event, Interpreter};

use xir_gen::property::config;

use crate::common::{certify, names, relation};

#[test]
fn returns_around_a_cycle_go_to_their_own_calls() {
    let text = "coro @main(%n: i64) { | start: | %zero = eq i64 %n, 0 | br %zero, done, on | done: | ret
        on: | yield Ping | %m = sub i64 %n, 1 | call @pong(%m) | yield Back | ret | }
        coro @pong(%n: i64) { | start: | yield Pong | call @main(%n) | ret | }";
    assert_eq!(relation(text), "Back>Back Ping>Pong Pong>Back Pong>Ping entry>Ping");
    let certificate = certify(text, &Options::default()).unwrap();
    assert!(!certificate.calls_are_static());
    assert_eq!(certificate.coros().len(), 2);
    let finishers = certificate.owners().filter(|&owner| certificate.finishes(owner));
    assert!(finishers.map(|owner| owner.name(certificate.module())).any(|name| name == "Back"));
}

#[test]
fn flags_pass_through_recursion_and_tables() {
    let text = "coro @main(%a: bool) { | start: | call @walk(true, %a) | ret | }
        coro @walk(%even: bool, %a: bool) { | start: | br %even, e, o | e: | yield Even | jump on | o: | yield Odd
        jump on | on: | %next = not bool %even | br %a, deeper, done | deeper: | call @t[0](%next, %a) | ret
        done: | ret | } | table @t: func = [@walk, @walk]";
    assert_eq!(relation(text), "Even>Odd Odd>Even entry>Even");
}

#[test]
fn a_table_call_is_a_call_of_each_entry() {
    let text = |entries: &str| {
        format!(
            "extern @host() | fn @plain() {{ | start: | ret | }} | coro @a() {{ | start: | yield A | ret | }}
             coro @b() {{ | start: | yield B | ret | }} | table @t: func = [{entries}]
             coro @main(%i: i64) {{ | start: | call @t[%i]() | yield Done | ret | }}"
        )
    };
    assert_eq!(relation(&text("@a, @b")), "A>Done B>Done entry>A entry>B");
    assert_eq!(relation(&text("@host, @b")), "B>Done entry>B entry>Done");
    assert_eq!(relation(&text("@host, @plain")), "entry>Done");
    assert!(certify(&text("@host, @plain"), &Options::default()).unwrap().calls_are_static());
    let caught =
        certify(&text("@a").replace("call @t", "%threw, %thrown = try call @t"), &Options::default());
    assert!(matches!(caught, Err(Error::NotLowered { .. })));
}

/// `count` coros in one table, each of which calls through it. `body` begins the root.
fn dispatchers(count: usize, body: &str) -> String {
    let each =
        |line: &dyn Fn(usize) -> String, between| (0..count).map(line).collect::<Vec<_>>().join(between);
    let coros = each(&|k| format!("coro @f{k}(%i: i64) {{ | start: | call @t[%i](%i) | ret | }}"), "|");
    format!(
        "{coros} | coro @read(%i: i64) {{ | start: | yield Read | ret | }} | table @t: func = [{}, @read]
         coro @main(%i: i64, %a: bool) {{ | start: | {body} | call @f0(%i) | ret | }}",
        each(&|k| format!("@f{k}"), ", ")
    )
}

#[test]
fn a_table_costs_its_sites_plus_its_entries() {
    let certificate = certify(&dispatchers(2000, ""), &Options::default()).unwrap();
    assert_eq!(names(certificate.module(), certificate.transitions()), "entry>Read");
    assert!(certificate.widened(), "no predicate was tracked");
    assert!(certificate.graph().nodes().count() < 10 * 2000);
    assert_eq!(
        path_insensitive(certificate.module(), certificate.root()).unwrap(),
        certificate.transitions()
    );
}

#[test]
fn a_large_recursive_program_is_not_refused_for_want_of_predicates() {
    let body = |cond: &str| {
        format!("%c = {cond} | br %c, woken, wait | wait: | suspend W, export key i32 1 | woken: | resume W")
    };
    let options = Options::default().with_budget(1 << 12);
    assert!(certify(&dispatchers(100, &body("xor bool %a, %a")), &options).is_ok());
    let refusal = certify(&dispatchers(100, &body("not bool %a")), &options);
    assert!(matches!(refusal, Err(Error::ExportBypassed { .. })));
}

/// A statement of a coro that has a flag in a slot, takes a depth and a flag, and returns its flag.
#[derive(Clone, Copy, Debug)]
enum Statement {
    Suspend,
    Flip,
    /// The flag becomes a bit of the input.
    Read(u8),
    Call(usize),
    CallTable,
    /// A plain function reads the flag, or writes it.
    Lend(bool),
    Return,
}

/// For each coro its statements, each with the value that the flag must have for it to run.
fn programs() -> impl Strategy<Value = Vec<Vec<(Option<bool>, Statement)>>> {
    let statement = prop_oneof![
        3 => Just(Statement::Suspend),
        1 => Just(Statement::Flip),
        1 => (0..4u8).prop_map(Statement::Read),
        2 => (0..3usize).prop_map(Statement::Call),
        1 => Just(Statement::CallTable),
        1 => any::<bool>().prop_map(Statement::Lend),
        1 => Just(Statement::Return),
    ];
    prop::collection::vec(prop::collection::vec((any::<Option<bool>>(), statement), 0..6), 3)
}

fn text(coros: &[Vec<(Option<bool>, Statement)>]) -> String {
    let mut text = "table @t: func = [@f1, @f2, @plain]
        fn @plain(%n: i64, %input: i64, %a: bool) -> bool { | start: | %r = not bool %a | ret %r | }
        fn @lend.false(%p: ref<bool>) { | start: | %v = load bool %p | ret | }
        fn @lend.true(%p: ref<bool>) { | start: | store bool %p, true | ret | } |"
        .to_owned();
    for (id, statements) in coros.iter().enumerate() {
        text += &format!(
            "coro @f{id}(%n: i64, %input: i64, %a: bool) -> bool {{ | start: | %s = alloca bool | store bool %s, %a
             %m = sub i64 %n, 1 | %sum = add i64 %n, %input | %i = urem i64 %sum, 3 | %deep = eq i64 %n, 0
             br %deep, done, s0 |"
        );
        for (k, &(guard, statement)) in statements.iter().enumerate() {
            let (next, call) = (k + 1, format!("(%m, %input, %v{k}) | store bool %s, %r{k}"));
            let enter = match guard {
                None => format!("jump do{k}"),
                Some(true) => format!("br %v{k}, do{k}, s{next}"),
                Some(false) => format!("br %v{k}, s{next}, do{k}"),
            };
            let body = match statement {
                Statement::Suspend => format!("yield T{id}.{k}"),
                Statement::Flip => format!("%r{k} = call @plain{call}"),
                Statement::Read(bit) => {
                    format!(
                        "%b{k} = and i64 %sum, {} | %r{k} = ne i64 %b{k}, 0 | store bool %s, %r{k}",
                        1 << bit
                    )
                }
                Statement::Call(callee) => format!("%r{k} = call @f{callee}{call}"),
                Statement::CallTable => format!("%r{k} = call @t[%i]{call}"),
                Statement::Lend(writes) => format!("call @lend.{writes}(%s)"),
                Statement::Return => format!("jump done | dead{k}:"),
            };
            text += &format!("s{k}: | %v{k} = load bool %s | {enter} | do{k}: | {body} | jump s{next} |");
        }
        text +=
            &format!("s{}: | jump done | done: | %last = load bool %s | ret %last | }} |", statements.len());
    }
    text.replace("@f0", "@main")
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn every_transition_of_a_recursive_run_is_certified(coros in programs(), budget in prop::option::of(0..2000u32)) {
        let options = budget.map_or(Options::default(), |nodes| Options::default().with_budget(nodes));
        let certificate = certify(&text(&coros), &options).unwrap();
        let mut interpreter = Interpreter::new(certificate.module(), Recorder::default());
        for input in 0..12i64 {
            let args = [Const::from(3i64), input.into(), (input % 2 == 0).into()].map(Into::into);
            let (mut instance, mut owner) = (interpreter.start(certificate.root(), &args).unwrap(), Owner::Entry);
            while let Event::Suspended { token, .. } = interpreter.step(&mut instance).unwrap() {
                prop_assert!(certificate.transitions_from(owner).iter().any(|way| way.to == token && way.suspends));
                owner = Owner::Token(token);
            }
            prop_assert!(certificate.finishes(owner));
        }
    }
}
