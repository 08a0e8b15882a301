//! A C header with all that a host needs to launch the kernels, for those who do not link this crate.

use std::fmt::Write;

use coro_abi::c::{self, Frame};

use crate::{Kernels, abi};

pub(crate) fn write(kernels: &Kernels, name: &str) -> String {
    let mut text = String::new();
    body(kernels, &mut text).expect("a String takes any text");
    let prefix = c::identifier(name);
    let lead = if prefix.starts_with(|first: char| first.is_ascii_alphabetic()) { "" } else { "xir" };
    text.replace('$', &format!("{lead}{prefix}"))
}

fn body(kernels: &Kernels, out: &mut String) -> std::fmt::Result {
    let interface = kernels.interface();
    writeln!(
        out,
        "/* Generated from the XIR function `{}`. Do not edit: it fits only the SPIR-V that was",
        c::text(interface.root())
    )?;
    writeln!(out, " * written with it. The documentation of `xir_spirv::abi` says how to launch that. */")?;
    writeln!(out, "#ifndef $_H_\n#define $_H_\n")?;
    ["stdbool", "stddef", "stdint", "string"]
        .iter()
        .try_for_each(|name| writeln!(out, "#include <{name}.h>"))?;
    writeln!(out)?;
    for (name, value) in [
        ("GROUP", abi::GROUP.into()),
        ("FRAME_SIZE", interface.frame_bytes() as u64),
        ("LANES", interface.lanes() as u64),
        ("OUT_WORDS", interface.out_words() as u64),
        ("PORT_WORDS", abi::port(interface).len() as u64),
        ("SCRATCH_BYTES", kernels.scratch_bytes()),
        ("OK", abi::OK.into()),
        ("THREW", abi::THREW.into()),
        ("DROPPED", abi::DROPPED.into()),
        ("FIRST_TRAP", abi::FIRST_TRAP.into()),
    ] {
        writeln!(out, "#define $_{name} {value}")?;
    }
    for (name, fields) in abi::RECORDS {
        writeln!(out, "\ntypedef struct {{")?;
        for (field, bytes) in *fields {
            let (ty, count) = if *bytes == 8 { ("uint64_t", 1) } else { ("uint32_t", bytes / 4) };
            writeln!(
                out,
                "    {ty} {field}{};",
                if count > 1 { format!("[{count}]") } else { String::new() }
            )?;
        }
        writeln!(out, "}} $_{};", name.to_lowercase())?;
    }

    writeln!(out, "\n/* Each list ends with a zero that is no part of it. */")?;
    let quoted = |name: &str| format!("\"{}\"", c::text(name));
    let mut list = |ty: &str, name: &str, items: Vec<String>, zero: &str| {
        writeln!(out, "static const {ty} $_{name}[] = {{")?;
        items
            .chunks(if ty == "uint8_t" { 24 } else { 1 })
            .try_for_each(|line| writeln!(out, "    {},", line.join(", ")))?;
        writeln!(out, "    {zero}\n}};")
    };
    list(
        "char *const",
        "queue_kernels",
        kernels.queue_kernels().iter().map(|name| quoted(name)).collect(),
        "0",
    )?;
    list(
        "char *const",
        "tokens_from_1",
        interface.tokens().iter().map(|token| quoted(token.name())).collect(),
        "0",
    )?;
    let trap = |it: &xir_core::Trap| {
        format!("{{\"{}\", {}u, {}u}}", it.kind, it.code, it.pos.map_or(0, |pos| pos.line()))
    };
    list(
        "struct { const char *kind; uint32_t code, line; }",
        "traps",
        kernels.traps().iter().map(trap).collect(),
        "{0, 0, 0}",
    )?;
    let externs = kernels.externs().iter().map(|it| format!("{{{}, {}}}", quoted(&it.name), it.params.len()));
    list("struct { const char *name; uint32_t arguments; }", "externs", externs.collect(), "{0, 0}")?;
    list("uint8_t", "constants", kernels.constants().iter().map(u8::to_string).collect(), "0")?;

    writeln!(out, "\n/* A tile of frames, and the fields of one that waits. */")?;
    writeln!(out, "typedef struct {{ unsigned char bytes[$_FRAME_SIZE * $_LANES]; }} $_frame;\n")?;
    writeln!(out, "{}\n{}\n#endif", c::WORDS, c::accessors(interface, Frame::new(interface.storage())))
}
