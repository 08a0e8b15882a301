//! Unwind tables, derived from the bytes: each routine is followed from its entry along every jump, noting
//! how deep the stack is and where registers are saved. The tables are exact at every instruction.
//!
//! One visit to an instruction is enough, since in checked code all paths reach it with the same stack.

use std::collections::HashMap;
use std::ops::Range;

use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable,
};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, Encoding, Format, X86_64};
use iced_x86::{ConditionCode, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use x64_decode_check::Checked;
use x64_image::{Code, SiteKind};

use crate::Error;
use crate::section::Section;

/// The registers that a caller may rely on, by the decoder's name and by DWARF's.
const SAVED: [(Register, gimli::Register); 6] = [
    (Register::RBX, X86_64::RBX),
    (Register::RBP, X86_64::RBP),
    (Register::R12, X86_64::R12),
    (Register::R13, X86_64::R13),
    (Register::R14, X86_64::R14),
    (Register::R15, X86_64::R15),
];

/// The content of `.eh_frame`, whose relocations are 32-bit distances.
pub(crate) fn tables(code: &Checked) -> Result<Section, Error> {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut common = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    common.fde_address_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
    common.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, Stack::ENTRY.depth));
    common.add_instruction(CallFrameInstruction::Offset(X86_64::RA, -8));
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for (routine, name) in code.image().routines.iter().zip(code.names()) {
        let rows = rows(&code.image().bytes, routine).ok_or_else(|| Error::Unwind(name.clone()))?;
        table.add_fde(common, describe(&routine.bytes, &rows));
    }
    let mut section = EhFrame(Section::default());
    table.write_eh_frame(&mut section).map_err(|error| Error::Format(error.to_string()))?;
    Ok(section.0)
}

/// The stack before an instruction, in bytes below the caller's stack pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stack {
    depth: i32,
    /// Where each of [`SAVED`] is, unless it is in its register.
    saved: [Option<i32>; SAVED.len()],
}

impl Stack {
    const ENTRY: Self = Self { depth: 8, saved: [None; SAVED.len()] };

    /// The stack after `inst`, if that can be told.
    fn after(mut self, inst: &Instruction) -> Option<Self> {
        let register = (inst.op0_kind() == OpKind::Register).then(|| inst.op0_register().full_register());
        let saved = || SAVED.iter().position(|saved| Some(saved.0) == register);
        match inst.mnemonic() {
            Mnemonic::Push => {
                self.depth += 8;
                self.saved[saved()?] = Some(self.depth);
            }
            Mnemonic::Pop => {
                self.depth -= 8;
                self.saved[saved()?] = None;
            }
            _ if register != Some(Register::RSP) => {}
            Mnemonic::Sub => self.depth = self.depth.checked_add(inst.try_immediate(1).ok()? as i32)?,
            Mnemonic::Add => self.depth = self.depth.checked_sub(inst.try_immediate(1).ok()? as i32)?,
            Mnemonic::Cmp => {}
            _ => return None,
        }
        Some(self)
    }
}

/// The stack from each of these offsets in `routine` until the next, in order.
fn rows(image: &[u8], routine: &Code) -> Option<Vec<(u32, Stack)>> {
    let bytes = &image[routine.bytes.start as usize..routine.bytes.end as usize];
    let tabled = tabled(bytes, routine);
    let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
    let (mut rows, mut seen, mut work) = (Vec::new(), vec![false; bytes.len()], vec![(0, Stack::ENTRY)]);
    while let Some((mut at, mut stack)) = work.pop() {
        let mut noted = None;
        while seen.get_mut(at).is_some_and(|seen| !std::mem::replace(seen, true)) {
            if noted.replace(stack) != Some(stack) {
                rows.push((at as u32, stack));
            }
            decoder.set_position(at).ok()?;
            decoder.set_ip(at as u64);
            let inst = decoder.decode();
            (at, stack) = (inst.next_ip() as usize, stack.after(&inst)?);
            let (jumps, direct) = (inst.mnemonic() == Mnemonic::Jmp, inst.op0_kind() == OpKind::NearBranch64);
            if direct && (jumps || inst.condition_code() != ConditionCode::None) {
                work.push((inst.near_branch64() as usize, stack));
            } else if jumps {
                let site = routine.sites.partition_point(|site| u64::from(site.start) <= inst.ip());
                let SiteKind::Term { block } = routine.sites[..site].last()?.kind else { return None };
                work.extend(tabled.get(&block)?.iter().map(|&target| (target, stack)));
            }
            if jumps || inst.mnemonic() == Mnemonic::Ret {
                break;
            }
        }
    }
    rows.sort_unstable_by_key(|&(at, _)| at);
    Some(rows)
}

/// For each block that jumps through a table, the offsets that it can reach.
fn tabled(bytes: &[u8], routine: &Code) -> HashMap<u32, Vec<usize>> {
    let table = |(kind, span): (SiteKind, Range<u32>)| {
        let SiteKind::JumpTable { block } = kind else { return None };
        let start = (span.start - routine.bytes.start) as usize;
        let distances =
            bytes[start..][..span.len()].as_chunks().0.iter().map(|&entry| i32::from_le_bytes(entry));
        Some((block, distances.map(|distance| start.wrapping_add_signed(distance as isize)).collect()))
    };
    routine.spans().filter_map(table).collect()
}

fn describe(bytes: &Range<u32>, rows: &[(u32, Stack)]) -> FrameDescriptionEntry {
    let start = Address::Symbol { symbol: 0, addend: bytes.start.into() };
    let (mut entry, mut before) = (FrameDescriptionEntry::new(start, bytes.len() as u32), Stack::ENTRY);
    for &(at, stack) in rows {
        if stack.depth != before.depth {
            entry.add_instruction(at, CallFrameInstruction::CfaOffset(stack.depth));
        }
        for (((_, register), now), then) in SAVED.into_iter().zip(stack.saved).zip(before.saved) {
            match now {
                _ if now == then => {}
                Some(depth) => entry.add_instruction(at, CallFrameInstruction::Offset(register, -depth)),
                None => entry.add_instruction(at, CallFrameInstruction::Restore(register)),
            }
        }
        before = stack;
    }
    entry
}
