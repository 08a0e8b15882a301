//! DWARF: the source line of each site, and the names of functions.
//!
//! Splitting and inlining put the code of many source functions in one routine. A position tells which function an
//! instruction came from, so each run of another function's code is described as an inlined call of it.

use std::collections::HashMap;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, FileId, LineProgram, LineString, Sections, Unit, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding};
use x64_image::{Site, SiteKind};
use x64_target::{Routine, TrapId};
use xir_core::{Module, Pos};

use crate::section::Section;
use crate::{Symbols, Writer};

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };

/// The position of the code from an offset until the next row.
type Row = (u32, Option<Pos>);

/// The debugging sections, unless no code has a position.
pub(crate) fn sections(
    writer: &Writer<'_>,
    (source, routines): (&Module, &[Lines]),
    symbols: &Symbols<'_>,
) -> gimli::write::Result<Option<Sections<Section>>> {
    let (image, Some(first)) = (writer.code.image(), source.sources.first()) else { return Ok(None) };
    let mut dwarf = DwarfUnit::new(ENCODING);
    let folder = LineString::String(b".".to_vec());
    let mut lines = LineProgram::new(ENCODING, LineEncoding::default(), folder, None, file_name(first), None);
    let add_file = |name: &String| lines.add_file(file_name(name), lines.default_directory(), None);
    let files: Vec<FileId> = source.sources.iter().map(add_file).collect();

    let (unit, entries) = (&mut dwarf.unit, symbols.entries().collect::<HashMap<_, _>>());
    let top = unit.root();
    describe(unit, top, Some(first), 0..image.bytes.len() as u32);
    unit.get_mut(top).set(gimli::DW_AT_producer, AttributeValue::String(b"xirc".to_vec()));
    // Tools take the names as they are only in a language that mangles none.
    unit.get_mut(top).set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));
    let mut functions = Functions::new(source);
    for ((own, code), routine) in routines.iter().zip(&image.routines).zip(writer.code.names()) {
        let rows: Vec<Row> = own.0.iter().map(|&(offset, pos)| (code.bytes.start + offset, pos)).collect();
        lines.begin_sequence(Some(address(code.bytes.start)));
        for &(offset, pos) in &rows {
            let row = lines.row();
            row.address_offset = (offset - code.bytes.start).into();
            (row.line, row.column) = pos.map_or((0, 0), |pos| (pos.line().into(), pos.column().into()));
            row.file =
                pos.and_then(|pos| files.get(usize::from(pos.source().get()) - 1)).map_or(row.file, |&it| it);
            lines.generate_row();
        }
        lines.end_sequence(code.bytes.len() as u64);

        let name =
            entries.get(&code.bytes.start).map(|(what, root)| format!("{}.{what}", root.interface.root()));
        let subprogram = unit.add(top, gimli::DW_TAG_subprogram);
        describe(unit, subprogram, Some(name.as_ref().unwrap_or(routine)), code.bytes.clone());
        functions.add_inlined(unit, subprogram, routine, &rows, code.bytes.end);
    }
    unit.line_program = lines;
    let mut sections = Sections::new(Section::default());
    dwarf.write(&mut sections).map(|()| Some(sections))
}

/// The source positions of one routine's code. They are all that DWARF needs of its plan.
#[derive(Clone, Debug)]
pub struct Lines(Vec<Row>);

impl Lines {
    /// The lines of `routine`, whose code is made of `sites`.
    pub fn of(routine: &Routine, sites: &[Site]) -> Self {
        Self(rows(routine, sites))
    }
}

/// Code with no position of its own has that of the code before it in its block, or else none.
fn rows(routine: &Routine, sites: &[Site]) -> Vec<Row> {
    let positions: Vec<Vec<_>> = routine.blocks.values().map(|block| block.positions().collect()).collect();
    let of_block = |block: u32| positions.get(block as usize).map_or(&[][..], Vec::as_slice);
    let (mut rows, mut previous) = (Vec::<Row>::new(), (None, None));
    // The last site is the padding before the next routine.
    for (&Site { kind, start, .. }, next) in sites.iter().zip(sites.iter().skip(1)) {
        let (block, own) = match kind {
            SiteKind::Inst { block, index } => {
                (Some(block), of_block(block).get(index as usize).copied().flatten())
            }
            SiteKind::Term { block } => (Some(block), of_block(block).last().copied().flatten()),
            SiteKind::Early { block, .. } | SiteKind::Transition { block, .. } => (Some(block), None),
            SiteKind::Trap { trap } => {
                (None, routine.traps.get(TrapId::from_u32(trap)).and_then(|trap| trap.pos))
            }
            _ => (None, None),
        };
        let pos = own.or(previous.1.filter(|_| block.is_some() && block == previous.0));
        previous = (block, pos);
        if start < next.start && rows.last().is_none_or(|last| last.1 != pos) {
            rows.push((start, pos));
        }
    }
    rows
}

/// The source's functions, by the positions in them.
struct Functions<'a> {
    owners: HashMap<Pos, &'a str>,
    /// The entry that describes each one that has been inlined.
    origins: HashMap<&'a str, UnitEntryId>,
}

impl<'a> Functions<'a> {
    fn new(source: &'a Module) -> Self {
        let mut owners = HashMap::new();
        for func in source.funcs.values() {
            for block in func.blocks.values() {
                for pos in block.insts.iter().map(|inst| inst.pos).chain([block.term_pos]).flatten() {
                    owners.entry(pos).or_insert(func.name.as_str());
                }
            }
        }
        Self { owners, origins: HashMap::new() }
    }

    /// Describes each run of `rows` that comes from a function other than `routine`, which goes on until `end`.
    fn add_inlined(&mut self, unit: &mut Unit, parent: UnitEntryId, routine: &str, rows: &[Row], end: u32) {
        let owner = |row: &Row| self.owners.get(&row.1?).copied();
        let mut runs = rows.chunk_by(|one, next| owner(one) == owner(next)).map(|run| &run[0]).peekable();
        while let Some(first) = runs.next() {
            let Some(name) = owner(first).filter(|&name| name != routine) else { continue };
            let origin = *self.origins.entry(name).or_insert_with(|| {
                let origin = unit.add(unit.root(), gimli::DW_TAG_subprogram);
                unit.get_mut(origin).set(gimli::DW_AT_name, AttributeValue::String(text(name)));
                unit.get_mut(origin).set(gimli::DW_AT_inline, AttributeValue::Inline(gimli::DW_INL_inlined));
                origin
            });
            let inlined = unit.add(parent, gimli::DW_TAG_inlined_subroutine);
            describe(unit, inlined, None, first.0..runs.peek().map_or(end, |next| next.0));
            unit.get_mut(inlined).set(gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        }
    }
}

fn describe(unit: &mut Unit, entry: UnitEntryId, name: Option<&str>, bytes: std::ops::Range<u32>) {
    let entry = unit.get_mut(entry);
    if let Some(name) = name {
        entry.set(gimli::DW_AT_name, AttributeValue::String(text(name)));
    }
    entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(address(bytes.start)));
    entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(bytes.len() as u64));
}

fn address(offset: u32) -> Address {
    Address::Symbol { symbol: 0, addend: offset.into() }
}

fn file_name(name: &str) -> LineString {
    LineString::String(text(name))
}

/// `name` as DWARF can hold it: not empty, and with no zero byte.
fn text(name: &str) -> Vec<u8> {
    if name.is_empty() { b"?".to_vec() } else { name.replace('\0', "\\0").into() }
}
