//! The C header: `template.h`, with each `@HOLE@` filled and each `$` replaced by the prefix.
//!
//! A name from the module enters only as an identifier after a word of ours, or as escaped text. So it can be
//! no keyword, macro, hole or `$`.

mod c;
mod host;

use coro_abi::{Field, Interface, Param};
use x64_decode_check::{Checked, Hook, abi};
use xir_core::TrapKind;

pub(crate) use c::identifier;
use c::{Frame, Names};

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
        ("ACCESSORS", accessors(interface, frame)),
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

/// A getter for each export and each binding that is read, and a setter for each that is written.
fn accessors(interface: &Interface, frame: Frame) -> String {
    let (mut names, mut out) = (Names::default(), String::new());
    let lane = frame.lane(", size_t lane").unwrap_or("");
    let mut define = |name: String, field: &Field, [gets, sets]: [bool; 2]| {
        let (ty, unused) =
            (c::ty(field.ty()), frame.lane("(void)frame, (void)lane; ").unwrap_or("(void)frame; "));
        let unused = if field.offset(0).is_none() { unused } else { "" };
        if gets {
            let (name, value) = (names.fresh(&format!("get_{name}")), frame.load(field));
            out += &format!("static inline {ty} $_{name}(const $_frame *frame{lane}) {{\n");
            out += &format!("    {unused}return {value};\n}}\n");
        }
        if sets {
            let (name, store) = (names.fresh(&format!("set_{name}")), frame.store(field, "value"));
            out += &format!("static inline void $_{name}($_frame *frame{lane}, {ty} value) {{\n");
            out += &format!("    {unused}{store};\n}}\n");
        }
    };
    for token in interface.tokens() {
        for export in token.exports() {
            define(format!("{}_{}", token.name(), export.name()), export.field(), [true, false]);
        }
        for ext in token.extensions() {
            for (at, binding) in ext.bindings().iter().enumerate() {
                let access = [binding.access().reads(), binding.access().writes()];
                define(format!("{}_{}_{at}", token.name(), ext.name()), binding.field(), access);
            }
        }
    }
    out
}
