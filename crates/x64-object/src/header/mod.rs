//! The C header: `template.h`, with each `@HOLE@` filled and each `$` replaced by the prefix.
//!
//! A name from the module enters only as an identifier after a word of ours, or as escaped text. So it can be
//! no keyword, macro, hole or `$`.

mod host;

use coro_abi::c::{self, Frame, Names};
use coro_abi::{Interface, Param};
use x64_decode_check::{Checked, Hook, abi};
use xir_core::TrapKind;

use crate::{Error, Symbols};

const TEMPLATE: &str = include_str!("template.h");

// The template spells out these facts of the calling convention.
const _: () = {
    assert!(abi::ENV_STACK_LIMIT == 0 && abi::ENV_WORDS == 8 && abi::ENTRY_REGISTER_WORDS == 3);
    assert!(
        abi::env_hook(Hook::Extern) == 16
            && abi::env_hook(Hook::Copy) == 24
            && abi::env_hook(Hook::Fill) == 32
    );
    assert!(abi::status(TrapKind::User, 1) == 0x101 && abi::UNCHECKED_STACK < 4096);
};

pub(crate) fn write(code: &Checked, interface: &Interface, symbols: &Symbols) -> Result<String, Error> {
    let (frame, mut host) = (Frame::new(interface.storage()), host::Host::default());
    let (calls, handlers) = (host.calls(code.externs(), interface)?, host.on_frames(interface, frame));
    let (states, state_names) = states(interface);
    let (results, returns, count) = outcome(interface);
    let (start_params, start_words) = params(interface.params().iter());
    let (step_params, step_words) =
        params(interface.params().iter().filter(|it| it.ty().element().is_some()));
    let holes = [
        ("ROOT", c::text(interface.root())),
        ("STAMP", symbols.stamp.clone()),
        ("FRAME_SIZE", interface.frame_bytes().to_string()),
        ("FRAME_ALIGN", interface.frame_align().to_string()),
        ("LANES", interface.lanes().to_string()),
        ("LANE", frame.lane("lane").unwrap_or("0").into()),
        ("LANE_ARG", frame.lane(", lane").unwrap_or("").into()),
        ("LANE_PARAM", frame.lane(", size_t lane").unwrap_or("").into()),
        ("STATES", states),
        ("STATE_NAMES", state_names),
        ("WAITING_AT", frame.load(interface.token_field())),
        ("FINISH", frame.store(interface.token_field(), "0")),
        ("WORDS", c::WORDS.into()),
        ("ACCESSORS", c::accessors(interface, frame)),
        ("SUPPLIED", host.supplied),
        ("CALLS", calls),
        ("HANDLERS", handlers),
        ("OUT_WORDS", interface.out_words().to_string()),
        ("RESULTS", results),
        ("RETURN", returns),
        ("COUNT", count),
        ("START_PARAMS", start_params),
        ("START_WORDS", start_words),
        ("STEP_PARAMS", step_params),
        ("STEP_WORDS", step_words),
    ];
    let fill = |piece| holes.iter().find(|hole| hole.0 == piece).map_or(piece, |hole| hole.1.as_str());
    Ok(TEMPLATE.split('@').map(fill).collect::<String>().replace('$', &symbols.prefix))
}

/// The enumerators of the tokens and the traps, and a `case` that names each.
fn states(interface: &Interface) -> (String, String) {
    let tokens = interface.tokens().iter().zip(1..).map(|(token, number)| ("token", token.name(), number));
    let traps = TrapKind::ALL.iter().map(|&kind| ("trap", kind.name(), -(abi::status(kind, 0) as i32)));
    let mut names = Names::default();
    let state = |(kind, name, number): (&str, &str, i32)| {
        let constant = names.fresh(&format!("{kind}_{name}"));
        (
            format!("    $_{constant} = {number},\n"),
            format!("    case $_{constant}: return \"{}\";\n", c::text(name)),
        )
    };
    tokens.chain(traps).map(state).collect()
}

/// The context's fields for `%out`, the statements that set the results, and the one that counts.
fn outcome(interface: &Interface) -> (String, String, String) {
    let result = |(at, &scalar)| {
        let name = if interface.results().len() == 1 { "result".into() } else { format!("result_{at}") };
        let field = format!("    {} {name}; /* Set with $_returned. */\n", c::ty(scalar));
        (field, format!("        context->{name} = {};\n", c::value(scalar, &format!("out[{at}]"))))
    };
    let (mut fields, returns): (String, String) =
        interface.results().iter().enumerate().map(result).collect();
    let count = interface.counter().map(|at| {
        fields += "    uint64_t jumped; /* Counts the suspensions that fused code has jumped over. */\n";
        format!("    context->jumped += out[{at}];\n")
    });
    (fields, returns, count.unwrap_or_default())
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
