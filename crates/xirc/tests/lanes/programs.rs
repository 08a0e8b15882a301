//! Programs that reach each way to memory, each kind of control flow, and each kind of work for scalar code.

use xirc::runtime::Isa;
use xirc::xir::{Const, Module, Scalar};
use xirc::{Options, Pipeline};

use crate::common::{Job, Outcome, buffer, compile, parse};

/// No multiple of either width, and more than a small pool holds.
const COUNT: u32 = 37;

fn agree(text: &str, job: &Job) -> Outcome {
    let source = parse(text);
    job.compare(&compile(&source, Some(true)), COUNT as usize, "in queues");
    job.compare(&compile(&source, Some(false)), COUNT as usize, "swept")
}

fn lane_by_lane(outcome: &Outcome) -> Vec<&str> {
    outcome.lanes.as_ref().unwrap().lane_by_lane.keys().map(String::as_str).collect()
}

fn noise(count: u32) -> impl Iterator<Item = u64> {
    (1..=u64::from(count)).map(|it| it.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 2)
}

#[test]
fn the_workloads_give_the_same_bits() {
    let load = |name| {
        let path = format!("{}/../../fixtures/{name}.xir", env!("CARGO_MANIFEST_DIR"));
        Module::parse(&std::fs::read_to_string(path).unwrap()).unwrap()
    };
    let arguments = |instance, scalars: &mut [Const]| scalars[0] = (instance as i32).into();
    for (name, ty, scalars) in
        [("workloads/renderer", Scalar::F32, &[0, 6, 1][..]), ("batches/neutrons", Scalar::I32, &[0, 2])]
    {
        let job = Job::numbered(COUNT, vec![buffer(ty, vec![0; 3 * COUNT as usize])]);
        let job = Job { scalars: scalars.iter().map(|&it: &i32| it.into()).collect(), arguments, ..job };
        let outcome = job.compare(&compile(&load(name), None), COUNT as usize, name);
        assert!(outcome.fault.is_none() && lane_by_lane(&outcome).is_empty(), "{name}");
    }
}

#[test]
fn arrays_in_the_frame_and_in_slots_stay_in_vectors() {
    // In each width, the rows are tried for all accesses, for loads alone, and for none.
    let lens = [("i8", 21), ("i8", 150), ("i16", 7), ("i16", 50), ("i32", 8), ("i32", 13), ("i32", 40)];
    for (ty, len) in lens.into_iter().chain([("i64", 3), ("i64", 19)]) {
        let (narrow, widen) = match ty {
            "i64" => ("copy i64 %v".into(), "copy i64 %got".into()),
            _ => (format!("trunc i64 %v to {ty}"), format!("zext {ty} %got to i64")),
        };
        // The first loop has uniform indices, and the second has each lane's own.
        let text = format!(
            "coro @main(%id: i64) -> i64 {{ | start: | %a = alloca [{len} x {ty}] | jump fill(0)
             fill(%k: i64): | %v = mul i64 %k, %id | %n = {narrow} | %p = gep %a, %k | store {ty} %p, %n
             %k1 = add i64 %k, 1 | %end = urem i64 %id, {len} | %more = ule i64 %k1, %end | br %more, fill(%k1), turn(%id, 0)
             turn(%x: i64, %t: i64): | suspend Wait | on: | resume Wait | %b = alloca [{len} x {ty}]
             %i = urem i64 %x, {len} | %j = urem i64 %t, {len} | %from = gep %a, %i | %to = gep %a, %j
             %old = load {ty} %to | %spare = gep %b, %i | store {ty} %spare, %old | %got = load {ty} %from | %back = gep %b, %j
             %kept = load {ty} %back | %new = add {ty} %got, %kept | store {ty} %to, %new | %w = {widen}
             %y = mul i64 %x, 31 | %z = add i64 %y, %w | %x1 = and i64 %z, 0xffffff | %t1 = add i64 %t, 1
             %again = ult i64 %t1, 4 | br %again, turn(%x1, %t1), done | done: | ret %x1 | }}"
        );
        let outcome = agree(&text, &Job::numbered(COUNT, Vec::new()));
        assert!(outcome.fault.is_none() && lane_by_lane(&outcome).is_empty(), "[{len} x {ty}]");
    }
}

#[test]
fn buffers_are_touched_only_within_bounds_and_by_active_lanes() {
    for ty in [Scalar::Bool, Scalar::I8, Scalar::I16, Scalar::F32, Scalar::I64] {
        // Lanes past the end of `%from` take the other arm. The emulator refuses any access outside.
        let ways = compile(
            &parse(&format!(
                "fn @main(%id: i64, %from: buf<{ty}>, %to: buf<{ty}>, %far: buf<{ty}>) {{ | start: | %n = len %from
                 %at = sub i64 %id, 2 | %in = ult i64 %at, %n | br %in, copy, done | copy: | %v = get {ty} %from, %at
                 set {ty} %to, %id, %v | %last = sub i64 %n, 1 | %back = sub i64 %last, %at | %w = get {ty} %from, %back
                 %twice = mul i64 %id, 2 | set {ty} %far, %twice, %w | jump done | done: | ret | }}"
            )),
            None,
        );
        for len in [0, 1, 3, 4, 29] {
            let buffers = [len, COUNT, 2 * COUNT].map(|len| buffer(ty, noise(len).map(|it| it >> 7))).into();
            assert_eq!(
                Job::numbered(COUNT, buffers).compare(&ways, 1, &format!("{len} of {ty}")).fault,
                None
            );
        }
    }
}

#[test]
fn tables_of_every_size_and_unaligned_bytes_are_read() {
    let table = |name, ty, len| {
        let values: Vec<_> = noise(len).map(|bits| format!("{:#}", Const::new(ty, bits))).collect();
        format!("table @{name}: {ty} = [{}]\n", values.join(", "))
    };
    let tables = table("a", Scalar::I64, 37) + &table("b", Scalar::I8, 99) + &table("c", Scalar::I32, 19);
    let text = tables
        + "fn @main(%id: i64, %bytes: buf<i8>) -> i64, i8, i32, i64, i16 { | start: | %a = lookup i64 @a, %id
           %i = sub i64 98, %id | %b = lookup i8 @b, %i | %j = lshr i64 %id, 1 | %c = lookup i32 @c, %j
           %own = mul i64 %id, 11 | %odd = add i64 %own, 1 | poke i32 %bytes, %odd, %c | %at = add i64 %own, 3
           %d = peek i64 %bytes, %at, 400 | %e = peek i16 %bytes, %own | ret %a, %b, %c, %d, %e | }";
    let outcome = agree(&text, &Job::numbered(COUNT, vec![buffer(Scalar::I8, noise(11 * COUNT))]));
    assert!(
        matches!(outcome.fault, Some((36, _))) && lane_by_lane(&outcome).is_empty(),
        "{:?}",
        outcome.fault
    );
}

#[test]
fn values_leave_divergent_and_irreducible_loops_as_they_were() {
    let text = "fn @main(%id: i64) -> i64, f64, bool { | start: | %odd = and i64 %id, 1 | %c = eq i64 %odd, 1
        %f = sitof i64 %id to f64 | br %c, left(%id, %f), right(%id, %f)
        left(%a: i64, %p: f64): | %a1 = lshr i64 %a, 1 | %p1 = mul f64 %p, 1.5 | %stop = ult i64 %a1, 2 | br %stop, count(0, %p1, %f), right(%a1, %p1)
        right(%b: i64, %q: f64): | %b1 = add i64 %b, 1 | %q1 = sub f64 %q, 0.25 | jump left(%b1, %q1)
        count(%k: i64, %u: f64, %v: f64): | %k1 = add i64 %k, 3 | %big = gt f64 %u, %v | %w = add f64 %v, 1.0
        %more = ult i64 %k1, %id | br %more, count(%k1, %w, %u), done | done: | ret %k1, %u, %big | }";
    assert_eq!(agree(text, &Job::numbered(COUNT, Vec::new())).fault, None);
}

#[test]
fn a_uniform_loop_keeps_its_values_within_a_divergent_one_and_ends_at_a_trap() {
    // The inner loop runs over `%steps` in step. With nine of them, it leaves the array.
    let text = "fn @main(%id: i64, %steps: buf<i32>) -> i64, f64, i32 { | start: | %a = alloca [7 x i32] | %n = len %steps
        %f = sitof i64 %id to f64 | jump outer(%id, %f) | outer(%x: i64, %g: f64): | jump inner(0, %x, %g)
        inner(%k: i64, %y: i64, %h: f64): | %s = get i32 %steps, %k | %p = gep %a, %k | %old = load i32 %p
        %low = trunc i64 %y to i32 | %new = add i32 %old, %low | store i32 %p, %new | %w = zext i32 %s to i64
        %y1 = xor i64 %y, %w | %h1 = mul f64 %h, 1.25 | %k1 = add i64 %k, 1 | %more = ult i64 %k1, %n
        br %more, inner(%k1, %y1, %h1), after | after: | %x1 = lshr i64 %x, 1 | %again = ugt i64 %x1, 1
        br %again, outer(%x1, %h), done | done: | ret %y, %h1, %new | }";
    for len in [1, 7, 9] {
        let outcome = agree(text, &Job::numbered(COUNT, vec![buffer(Scalar::I32, noise(len))]));
        assert_eq!(outcome.fault.map(|fault| fault.0), (len == 9).then_some(0));
    }
}

#[test]
fn the_callers_of_a_shared_coro_share_its_vector_code() {
    let text = "coro @draw(%state: ref<f32>, %most: f32) -> f32 { | start: | jump again | again: | suspend Draw
        drawn: | resume Draw | %old = load f32 %state | %root = sqrt f32 %old | %big = mul f32 %root, 97.0
        %whole = floor f32 %big | %new = sub f32 %big, %whole | %kept = add f32 %new, 0.3 | store f32 %state, %kept
        %fits = lt f32 %new, %most | br %fits, done, again | done: | ret %new | }
        coro @main(%id: i64) -> f32, f32 { | start: | %state = alloca f32 | %n = add i64 %id, 2 | %seed = sitof i64 %n to f32
        store f32 %state, %seed | %a = call @draw(%state, 0.5) | call @draw(%state, 0.9) | %b = call @draw(%state, 0.25)
        ret %a, %b | }";
    let outcome = agree(text, &Job::numbered(COUNT, Vec::new()));
    assert!(outcome.fault.is_none() && outcome.suspensions > 4 * u64::from(COUNT));

    let (split, interface) =
        Pipeline::new(Options::default()).split(&parse(text)).unwrap().split.into_parts();
    let plan = lanes_target::lower(&split, &interface, Isa::Avx2, &Default::default()).unwrap().plan;
    assert_eq!(plan.to_string().matches("vsqrtps").count(), 1, "{plan}");
}

#[test]
fn the_lowest_instance_s_trap_is_reported_and_ends_the_loops_of_higher_ones() {
    // Instance 9 traps first, and would then spin, as those after it do. Instance 5 traps two steps later.
    let text =
        "coro @main(%id: i64, %out: buf<i64>) { | start: | %d = sub i64 %id, 9 | %n = trunc i64 %d to i32
        %q = udiv i32 1, %n | %late = uge i64 %id, 9 | br %late, spin, wait | spin: | jump spin
        wait: | suspend A | a: | resume A | set i64 %out, %id, 1 | suspend B | b: | resume B
        %five = eq i64 %id, 5 | %at = select i64 %five, -1, %id | set i64 %out, %at, 2 | ret | }";
    let outcome = agree(text, &Job::numbered(COUNT, vec![buffer(Scalar::I64, vec![0; COUNT as usize])]));
    assert!(matches!(&outcome.fault, Some((5, why)) if why.contains("Bounds")), "{:?}", outcome.fault);
}

#[test]
fn externs_handlers_and_recursion_are_done_lane_by_lane() {
    let text = "extern @note(i64, f64)
        fn @walk(%n: i64, %sum: ref<i64>, %all: ref<[3 x i64]>) { | start: | %z = eq i64 %n, 0 | br %z, done, down | down:
        %m = sub i64 %n, 1 | call @walk(%m, %sum, %all) | %p = gep %all, 1 | %x = load i64 %p | %old = load i64 %sum
        %y = add i64 %old, %x | %new = add i64 %y, %n | store i64 %sum, %new | jump done | done: | ret | }
        coro @main(%id: i64) -> i64 { | start: | %a = alloca [3 x i64] | %x = alloca i64 | %i = urem i64 %id, 3 | %p = gep %a, %i
        call @walk(%id, %p, %a) | suspend Ask, ext Put resumed(write i64 %x), ext See boundary(read i64 %id) | got: | resume Ask
        %v = load i64 %x | %f = sitof i64 %v to f64 | %s = load i64 %p | call @note(%s, %f) | ret %s | }";
    let outcome = agree(text, &Job::numbered(COUNT, Vec::new()));
    let done = lane_by_lane(&outcome);
    assert!(["call @note", "call @walk", "suspension"].iter().all(|it| done.contains(it)), "{done:?}");
}

#[test]
fn throws_and_table_calls_stay_in_vectors_until_they_leave_the_root() {
    let text =
        "fn @half(%x: i64) -> i64 { | start: | %odd = and i64 %x, 1 | %c = eq i64 %odd, 1 | br %c, no, yes
        no: | throw %x | yes: | %h = lshr i64 %x, 1 | ret %h | }
        fn @twice(%x: i64) -> i64 { | start: | %h = call @half(%x) | %q = call @half(%h) | ret %q | }
        table @ways: func = [@half, @twice]
        fn @main(%id: i64) -> i64, i64 { | start: | %k = lshr i64 %id, 4 | %i = and i64 %k, 1
        %threw, %thrown, %r = try call @ways[%i](%id) | %late = ugt i64 %id, 32 | br %late, bare, done
        bare: | %h = call @half(%id) | ret %h, %h | done: | ret %thrown, %r | }";
    let outcome = agree(text, &Job::numbered(COUNT, Vec::new()));
    assert_eq!((&outcome.fault, lane_by_lane(&outcome)), (&Some((33, "Throw(33)".into())), vec!["throw"]));
}
