//! The C header: `shared.h`, and in it `root.h` for each root, with each `@HOLE@` filled and each `$` replaced by
//! the prefix.
//!
//! A name from the module enters only as an identifier after a word of ours, or as escaped text. So it can be
//! no keyword, macro, hole or `$`.

mod host;
mod root;
mod trace;

use coro_abi::c::{self, Names};
use x64_decode_check::{Hook, abi};
use xir_core::{TrapKind, limits};

use crate::{Error, Symbols, Writer};
use host::Host;

// The templates spell out these facts of the calling convention.
const _: () = {
    assert!(abi::ENV_STACK_LIMIT == 0 && abi::ENV_WORDS == 8 && abi::ENTRY_REGISTER_WORDS == 3);
    assert!(
        abi::env_hook(Hook::Extern) == 16
            && abi::env_hook(Hook::Copy) == 24
            && abi::env_hook(Hook::Fill) == 32
    );
    assert!(
        abi::ENV_THROWN == 40 && abi::ENV_ARENA == 48 && abi::ENV_ARENA_LEN == 56 && abi::ENV_BYTES == 80
    );
    assert!(abi::status(TrapKind::User, 1) == 0x101 && abi::UNCHECKED_STACK < 4096);
};

/// What the roots add to the shared part.
#[derive(Default)]
struct Shared<'a> {
    /// The functions and constants whose names come from the module.
    names: Names,
    host: Host<'a>,
    /// Enumerators of the states.
    states: String,
    /// Fields of the context.
    fields: String,
}

pub(crate) fn write(writer: &Writer<'_>, symbols: &Symbols<'_>) -> Result<String, Error> {
    let mut shared = Shared::default();
    let calls = shared.host.calls(writer)?;
    let mut each_root: String =
        symbols.roots.iter().map(|root| root::write(root, symbols, &mut shared)).collect();
    let traces: String =
        symbols.roots.iter().filter_map(|root| trace::write(root, writer.sources())).collect();
    if !traces.is_empty() {
        each_root += &format!("{}{traces}", trace::SHARED);
    }
    let mut ending_names = String::new();
    for kind in TrapKind::ALL {
        shared.states += &format!("    $_trap_{kind} = -{},\n", abi::status(*kind, 0));
        ending_names += &format!("    case $_trap_{kind}: return \"{kind}\";\n");
    }
    if writer.roots.iter().any(|root| root.counter().is_some()) {
        shared.fields +=
            "    uint64_t jumped; /* Counts the suspensions that fused code has jumped over. */\n";
    }
    let roots: Vec<_> = writer.roots.iter().map(|root| format!("`{}`", c::text(root.root()))).collect();
    let holes = [
        ("ROOTS", format!("{} {}", if roots.len() == 1 { "" } else { "s" }, roots.join(", "))),
        ("R", symbols.roots.first().map(|root| root.suffix.clone()).unwrap_or_default()),
        ("STAMP", symbols.stamp.clone()),
        ("ARENA_MIN_BYTES", limits::ARENA_MIN_BYTES.to_string()),
        ("THROWN", abi::THROWN.to_string()),
        ("STATES", shared.states),
        ("ENDING_NAMES", ending_names),
        ("RESULTS", shared.fields),
        ("SUPPLIED", shared.host.supplied),
        ("WORDS", c::WORDS.into()),
        ("CALLS", calls),
        ("SOURCES", writer.sources().iter().map(|name| format!(", \"{}\"", c::text(name))).collect()),
        ("EACH_ROOT", each_root),
    ];
    Ok(fill(include_str!("shared.h"), &holes).replace('$', &symbols.prefix))
}

fn fill(template: &str, holes: &[(&str, String)]) -> String {
    let fill = |piece| holes.iter().find(|hole| hole.0 == piece).map_or(piece, |hole| hole.1.as_str());
    template.split('@').map(fill).collect()
}
