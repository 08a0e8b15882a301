//! The C header: `header.h`, with each `@HOLE@` filled and each `$` replaced by the prefix.
//!
//! A name from the module enters only as an identifier after a word of ours, or as escaped text. So it can be
//! no keyword, macro, hole or `$`.

use std::collections::HashSet;

use coro_abi::c::{self, Frame, Names};
use coro_abi::{Interface, Param};
use xir_core::{FuncKind, Function, Module, Scalar, TrapKind, Type, limits};

use crate::calls::{THREW, trap_state};
use crate::entry::{out_words, payload_word};
use crate::{Options, externs};

pub(crate) fn write(module: &Module, interface: &Interface, options: &Options) -> String {
    let frame = Frame::new(interface.storage());
    let (states, state_names) = states(interface);
    let arena =
        interface.has_arena().then(|| format!("#define $_ARENA_MIN_BYTES {}\n", limits::ARENA_MIN_BYTES));
    let holes = [
        ("ROOT", c::text(interface.root())),
        ("FRAME_SIZE", interface.frame_bytes().to_string()),
        ("FRAME_ALIGN", interface.frame_align().to_string()),
        ("LANES", interface.lanes().to_string()),
        ("OUT_WORDS", out_words(interface).to_string()),
        ("ARENA", arena.unwrap_or_default()),
        ("STATES", states),
        ("STATE_NAMES", state_names),
        ("ENTRIES", if options.is_kernel() { kernel(interface, options) } else { entries(interface) }),
        ("SUPPLIED", supplied(module, interface, options)),
        ("WORDS", c::WORDS.into()),
        ("LANE_PARAM", frame.lane(", size_t lane").unwrap_or("").into()),
        ("WAITING_AT", frame.load(interface.token_field())),
        ("RESULTS", getters("result", interface.results(), 0)),
        ("PORT", port(interface)),
        ("PAYLOAD", payload_word(interface).to_string()),
        ("ACCESSORS", c::accessors(interface, frame)),
    ];
    let fill = |piece| holes.iter().find(|hole| hole.0 == piece).map_or(piece, |hole| hole.1.as_str());
    include_str!("header.h").split('@').map(fill).collect::<String>().replace('$', &options.prefix)
}

/// The enumerators of the tokens, the traps and a throw, and a `case` that names each.
fn states(interface: &Interface) -> (String, String) {
    let tokens = interface.tokens().iter().zip(1..).map(|(token, number)| ("token", token.name(), number));
    let traps = TrapKind::ALL.iter().map(|&kind| ("trap", kind.name(), trap_state(kind)));
    let mut names = Names::default();
    let state = |(kind, name, number): (&str, &str, i32)| {
        let constant = names.fresh(&format!("{kind}_{name}"));
        let case = format!("    case $_{constant}: return \"{}\";\n", c::text(name));
        (format!("    $_{constant} = {number},\n"), case)
    };
    tokens.chain(traps).chain([("", "threw", THREW)]).map(state).collect()
}

fn entries(interface: &Interface) -> String {
    let arena = if interface.has_arena() { ", void *arena, int64_t arena_bytes" } else { "" };
    let context = format!("$_frame *frame, int64_t lane, uint64_t *out{arena}");
    let all = root_params(interface.params().iter());
    let buffers = root_params(interface.params().iter().filter(|param| param.ty().element().is_some()));
    format!(
        "/* Each runs an instance to its next suspension, and gives its state. `out` has $_OUT_WORDS words. Neither runs
 * a `queued` or `resumed` handler: use the accessors below. */
int32_t $_start({context}{all});
int32_t $_step({context}{buffers});
"
    )
}

fn kernel(interface: &Interface, options: &Options) -> String {
    let arenas = if interface.has_arena() { ", void *arenas, int64_t arena_bytes" } else { "" };
    let declaration = format!(
        "void $_kernel($_frame *frames, int32_t *states, uint64_t *outs, uint32_t count, uint32_t fresh, \
         uint32_t steps{arenas}{});",
        root_params(interface.params().iter())
    );
    let meaning = "/* Starts `count` instances if `fresh` is not 0, and steps each that waits at most `steps` times. Each has a
 * frame, a state and $_OUT_WORDS words of `outs`. If the root's first parameter is an integer, it counts up.";
    match options.is_gpu() {
        true => format!(
            "{meaning}\n * Launch it by name, with a thread for each instance:\n *\n *     {declaration}\n */\n#define $_KERNEL \"$_kernel\"\n"
        ),
        false => format!("{meaning} */\n{declaration}\n"),
    }
}

fn root_params<'a>(params: impl Iterator<Item = &'a Param>) -> String {
    let mut names = Names::default();
    params.map(|param| format!(", {}", declare(param.ty(), param.name(), &mut names))).collect()
}

fn declare(ty: Type, name: &str, names: &mut Names) -> String {
    let arg = names.fresh(&format!("arg_{name}"));
    match ty {
        Type::Scalar(scalar) => format!("{} {arg}", c::ty(scalar)),
        Type::Buf(element) => {
            format!("{} *{arg}, int64_t {}", c::element(element), names.fresh(&format!("len_{name}")))
        }
        _ => format!("void *{arg}"),
    }
}

/// A prototype for each function that the host defines.
fn supplied(module: &Module, interface: &Interface, options: &Options) -> String {
    let mut text = String::new();
    if !options.is_kernel() {
        text +=
            "void $_trap(int32_t kind, uint32_t code); /* It must not return. The state is -1 - kind. */\n";
        text +=
            "uintptr_t $_stack_limit(void); /* Optional: recursion traps `stack` below this address. */\n";
    }
    let (c_names, mut seen) = (externs::c_names(module, interface.boundaries()), HashSet::new());
    for (id, func) in module.funcs.iter().filter(|(_, func)| func.kind == FuncKind::Extern) {
        if seen.insert(&c_names[id]) {
            put!(text, "{}; /* {} */", prototype(func, &c_names[id]), c::text(&func.name));
        }
    }
    text
}

fn prototype(func: &Function, name: &str) -> String {
    let mut names = Names::default();
    let mut params: Vec<_> =
        func.param_types().enumerate().map(|(at, ty)| declare(ty, &at.to_string(), &mut names)).collect();
    params.extend((func.results.len() > 1).then(|| format!("uint64_t results[{}]", func.results.len())));
    let result = if let [only] = func.results[..] { c::ty(only) } else { "void" };
    format!("{result} $_extern_{name}({})", if params.is_empty() { "void".into() } else { params.join(", ") })
}

/// `name` for the only one of `types`, and else numbered names.
fn numbered(name: &str, types: &[Scalar]) -> Vec<(String, Scalar)> {
    let one = |(at, &ty)| (if types.len() == 1 { name.into() } else { format!("{name}_{at}") }, ty);
    types.iter().enumerate().map(one).collect()
}

/// A getter for each of `types`, which `out` has from word `first` on.
fn getters(name: &str, types: &[Scalar], first: usize) -> String {
    let getter = |((name, ty), at)| {
        let value = c::value(ty, &format!("out[{at}]"));
        format!("static inline {} $_{name}(const uint64_t *out) {{ return {value}; }}\n", c::ty(ty))
    };
    numbered(name, types).into_iter().zip(first..).map(getter).collect()
}

/// The functions that read what was yielded, and send or throw a value in.
fn port(interface: &Interface) -> String {
    let Some(flag) = interface.port() else { return String::new() };
    let mut text =
        "/* What was just yielded, and what the next step takes: set each sent value before it. */\n"
            .to_owned();
    text += &getters("yielded", interface.yields(), interface.yielded_words().start);
    for ((name, ty), at) in numbered("send", interface.takes()).into_iter().zip(interface.sent_words()) {
        let word = c::word(ty, "value");
        put!(
            text,
            "static inline void $_{name}(uint64_t *out, {} value) {{ out[{at}] = {word}; }}",
            c::ty(ty)
        );
    }
    let catches = |&number: &u32| interface.exchange(number).is_some_and(|it| it.catches());
    let cases: String =
        (1..=interface.tokens().len() as u32).filter(catches).map(|it| format!("case {it}: ")).collect();
    let caught = if cases.is_empty() { cases } else { format!("    {cases}break;\n") };
    put!(
        text,
        "
/* Makes the next step from `state` throw `value`. False means that nothing could catch it: drop the instance. */
static inline bool $_throw(uint64_t *out, int state, int64_t value) {{
    switch (state) {{
{caught}    default: return false;
    }}
    out[{flag}] = 1, out[{}] = (uint64_t)value;
    return true;
}}
",
        flag + 1
    );
    text
}
