//! Disassembly, with the plan's instruction above the bytes of each site.

use std::fmt::{self, Display};

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use x64_decode_check::Checked;
use x64_image::SiteKind;
use x64_target::{Label, Plan, Routine, TrapId};

/// Where an instruction's text starts, after its offset and most instructions' bytes.
const BYTES_WIDTH: usize = 22;

/// The `code` of `plan` in Intel syntax. Addresses are offsets in the image.
pub fn listing<'a>(plan: &'a Plan, code: &'a Checked) -> impl Display + 'a {
    fmt::from_fn(move |f| {
        let (image, mut printer) = (code.image(), Printer::new(f));
        for ((id, routine), piece) in plan.routines.iter().zip(&image.routines) {
            writeln!(printer.out, "{id} @{}:", routine.name.escape_debug())?;
            let mut labelled = None;
            for (kind, span) in piece.spans() {
                if let SiteKind::Inst { block, .. } | SiteKind::Term { block } = kind
                    && labelled.replace(block) != Some(block)
                {
                    writeln!(printer.out, "{}:", Label::from_u32(block))?;
                }
                writeln!(
                    printer.out,
                    "  ; {}",
                    heading(routine, kind).unwrap_or_else(|| format!("{kind:?}"))
                )?;
                printer.site(kind, span.start, &image.bytes[span.start as usize..span.end as usize])?;
            }
            writeln!(printer.out)?;
        }
        let mut tables = plan.tables.iter().zip(&image.tables);
        tables.try_for_each(|((id, bytes), start)| {
            writeln!(printer.out, "{id}: {} bytes at {start:#x}", bytes.len())
        })
    })
}

/// What a site is for, if `routine` has it.
fn heading(routine: &Routine, kind: SiteKind) -> Option<String> {
    let block = |number| routine.blocks.get(Label::from_u32(number));
    let edge = |what, from, arm: u8| {
        let to = block(from)?.term.edges().get(usize::from(arm))?.to;
        Some(format!("{what} {} -> {to}", Label::from_u32(from)))
    };
    Some(match kind {
        SiteKind::Inst { block: at, index } => {
            routine.show_inst(block(at)?.insts.get(index as usize)?).to_string()
        }
        SiteKind::Term { block: at } => routine.show_term(&block(at)?.term).to_string(),
        SiteKind::Early { block, arm } => edge("moves", block, arm)?,
        SiteKind::Transition { block, arm } => edge("transition", block, arm)?,
        SiteKind::Trap { trap } | SiteKind::ShortTrap { trap } | SiteKind::EarlyTrap { trap } => {
            routine.traps.get(TrapId::from_u32(trap))?.to_string()
        }
        SiteKind::JumpTable { block } => format!("jump table of {}", Label::from_u32(block)),
        _ => format!("{kind:?}").to_lowercase(),
    })
}

struct Printer<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    syntax: IntelFormatter,
    text: String,
}

impl<'a, 'f> Printer<'a, 'f> {
    fn new(out: &'a mut fmt::Formatter<'f>) -> Self {
        let mut syntax = IntelFormatter::new();
        let options = syntax.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_space_after_operand_separator(true);
        Self { out, syntax, text: String::new() }
    }

    fn site(&mut self, kind: SiteKind, start: u32, bytes: &[u8]) -> fmt::Result {
        let out = &mut *self.out;
        match kind {
            SiteKind::Padding => Ok(()),
            SiteKind::JumpTable { .. } => {
                bytes.as_chunks().0.iter().zip((start..).step_by(4)).try_for_each(|(entry, at)| {
                    line(
                        out,
                        at,
                        entry,
                        format_args!("to {:#x}", start.wrapping_add(u32::from_le_bytes(*entry))),
                    )
                })
            }
            SiteKind::Constants => {
                bytes.as_chunks().0.iter().zip((start..).step_by(8)).try_for_each(|(bits, at)| {
                    line(out, at, bits, format_args!("dq {:#018x}", u64::from_le_bytes(*bits)))
                })
            }
            _ => Decoder::with_ip(64, bytes, start.into(), DecoderOptions::NONE).into_iter().try_for_each(
                |inst| {
                    self.text.clear();
                    self.syntax.format(&inst, &mut self.text);
                    line(out, inst.ip32(), &bytes[(inst.ip32() - start) as usize..][..inst.len()], &self.text)
                },
            ),
        }
    }
}

fn line(out: &mut fmt::Formatter<'_>, at: u32, bytes: &[u8], text: impl Display) -> fmt::Result {
    write!(out, "  {at:6x}  ")?;
    bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
    writeln!(out, "{:1$} {text}", "", BYTES_WIDTH.saturating_sub(2 * bytes.len()))
}
