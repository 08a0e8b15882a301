//! One root's part of the header. With several roots, each name has the root's after its first word.

use coro_abi::c::{self, Frame, Names};
use coro_abi::{Exchange, Interface, Param};
use x64_decode_check::abi;
use xir_core::Scalar;

use super::{Shared, fill};
use crate::symbols::{Root, Symbols};

pub(super) fn write<'a>(root: &Root<'a>, symbols: &Symbols<'_>, shared: &mut Shared<'a>) -> String {
    let (interface, suffix) = (root.interface, &root.suffix);
    let frame = Frame::new(interface.storage());
    let (start_params, start_words) = params(interface.params().iter());
    let (step_params, step_words) =
        params(interface.params().iter().filter(|it| it.ty().element().is_some()));
    let (send_params, send_words) = sent(interface);
    let returns = outputs(shared, &format!("result{suffix}"), interface.results(), 0, "$_returned");
    let first = interface.yielded_words().start;
    let yields = outputs(shared, &format!("yielded{suffix}"), interface.yields(), first, "a `yield`");
    let raise = |flag| format!("            out[{flag}] = 1, out[{}] = (uint64_t)*thrown;\n", flag + 1);
    let mut holes = vec![
        ("ROOT", c::text(interface.root())),
        ("R", suffix.clone()),
        ("START_SYMBOL", symbols.global(&format!("start{suffix}"))),
        ("STEP_SYMBOL", symbols.global(&format!("step{suffix}"))),
        ("THROWN", abi::THROWN.to_string()),
        ("FRAME_SIZE", interface.frame_bytes().to_string()),
        ("FRAME_ALIGN", interface.frame_align().to_string()),
        ("LANES", interface.lanes().to_string()),
        ("LANE", frame.lane("lane").unwrap_or("0").into()),
        ("LANE_ARG", frame.lane(", lane").unwrap_or("").into()),
        ("LANE_PARAM", frame.lane(", size_t lane").unwrap_or("").into()),
        ("HAS_ARENA", u8::from(interface.has_arena()).to_string()),
        ("ARENA", if interface.has_arena() { LEND_ARENA } else { NO_ARENA }.into()),
        ("TOKENS", interface.tokens().len().to_string()),
        ("TOKEN_NAMES", tokens(root, shared)),
        ("YIELDS", cases(interface, Exchange::is_yield)),
        ("CATCHES", cases(interface, Exchange::catches)),
        ("RAISE", interface.port().map(raise).unwrap_or_default()),
        ("WAITING_AT", frame.load(interface.token_field())),
        ("FINISH", frame.store(interface.token_field(), "0")),
        ("ACCESSORS", c::accessors_of_root(interface, frame, suffix, &mut shared.names)),
        ("HANDLERS", shared.host.on_frames(interface, frame)),
        ("OUT_WORDS", interface.out_words().to_string()),
        ("RETURN", returns),
        ("YIELD", at_yield(suffix, &yields)),
        (
            "COUNT",
            interface.counter().map(|at| format!("    context->jumped += out[{at}];\n")).unwrap_or_default(),
        ),
        ("START_PARAMS", start_params),
        ("START_WORDS", start_words),
        ("STEP_PARAMS", step_params),
        ("STEP_WORDS", step_words),
        ("SEND_PARAMS", send_params),
        ("SEND_WORDS", send_words),
    ];
    let send = if interface.takes().is_empty() { "" } else { include_str!("send.h") };
    holes.push(("SEND", fill(send, &holes)));
    fill(include_str!("root.h"), &holes)
}

/// Too small an arena is a full one. Nothing has run, so the frame is left for the host to try again.
const LEND_ARENA: &str = "    if (context->arena_bytes < $_ARENA_MIN_BYTES) return $_trap_stack;
    env.arena = context->arena, env.arena_bytes = context->arena_bytes;
";
const NO_ARENA: &str = "    env.arena = NULL, env.arena_bytes = 0;\n";

/// Adds an enumerator for each token, and gives a `case` that names each.
fn tokens(root: &Root<'_>, shared: &mut Shared<'_>) -> String {
    let mut cases = String::new();
    for (token, number) in root.interface.tokens().iter().zip(1..) {
        let constant = shared.names.fresh(&format!("token{}_{}", root.suffix, token.name()));
        shared.states += &format!("    $_{constant} = {number},\n");
        cases += &format!("    case $_{constant}: return \"{}\";\n", c::text(token.name()));
    }
    cases
}

/// A `case` that returns true for each token of which `holds` holds.
fn cases(interface: &Interface, holds: fn(Exchange) -> bool) -> String {
    let numbers =
        (1..=interface.tokens().len() as u32).filter(|&number| interface.exchange(number).is_some_and(holds));
    numbers.map(|number| format!("    case {number}: return true;\n")).collect()
}

/// Adds fields to the context for the values of `types` in `%out` from the word `first`, and gives the statements
/// that set them.
fn outputs(shared: &mut Shared<'_>, name: &str, types: &[Scalar], first: usize, when: &str) -> String {
    let mut statements = String::new();
    for (at, &ty) in types.iter().enumerate() {
        let name = shared.names.fresh(&if types.len() == 1 { name.into() } else { format!("{name}_{at}") });
        shared.fields += &format!("    {} {name}; /* Set with {when}. */\n", c::ty(ty));
        statements +=
            &format!("        context->{name} = {};\n", c::value(ty, &format!("out[{}]", first + at)));
    }
    statements
}

fn at_yield(suffix: &str, statements: &str) -> String {
    match statements {
        "" => String::new(),
        _ => format!(
            "    if (left.status == 0 && $_is_yield{suffix}((int)left.token)) {{\n{statements}    }}\n"
        ),
    }
}

/// The root's `takes` as C declares them, and the statements that put them in `%out`.
fn sent(interface: &Interface) -> (String, String) {
    let value = |(at, (&ty, word)): (usize, (&Scalar, usize))| {
        let name = format!("sent_{at}");
        (format!(", {} {name}", c::ty(ty)), format!("    out[{word}] = {};\n", c::word(ty, &name)))
    };
    interface.takes().iter().zip(interface.sent_words()).enumerate().map(value).collect()
}

/// The root's `params` as C declares them, and as the words that an entry takes.
fn params<'a>(params: impl Iterator<Item = &'a Param>) -> (String, String) {
    let mut names = Names::default();
    let param = |param: &Param| {
        let name = names.fresh(&format!("arg_{}", param.name()));
        if let Some(scalar) = param.ty().scalar() {
            return Some((format!(", {} {name}", c::ty(scalar)), format!(", {}", c::word(scalar, &name))));
        }
        let (ty, len) = (c::element(param.ty().element()?), names.fresh(&format!("len_{}", param.name())));
        Some((format!(", {ty} *{name}, size_t {len}"), format!(", (uintptr_t){name}, {len}")))
    };
    params.filter_map(param).collect()
}
