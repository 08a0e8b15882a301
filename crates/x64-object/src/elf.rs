//! The ELF file: the image as `.text`, a symbol for each routine, the table of traps, the unwind tables and DWARF.

use std::collections::HashMap;

use gimli::write::{RelocationTarget, Sections};
use object::write::{Object, Relocation, SectionId, StandardSection, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationEncoding, RelocationFlags, RelocationKind, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf,
};
use xir_core::Trap;

use crate::section::Section;
use crate::{Error, Symbols, Writer, debug, unwind};

/// The encoder aligns loops on the assumption that the image starts a cache line.
const CODE_ALIGN: u64 = 64;

pub(crate) fn write(writer: &Writer<'_>, symbols: &Symbols<'_>) -> Result<Vec<u8>, Error> {
    let (code, entries) = (writer.code, symbols.entries().collect::<HashMap<_, _>>());
    let format = |error: object::write::Error| Error::Format(error.to_string());
    let mut file = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let text = file.section_id(StandardSection::Text);
    file.set_section_data(text, &code.image().bytes[..], CODE_ALIGN);
    for (routine, name) in code.image().routines.iter().zip(code.names()) {
        let (name, scope) = match entries.get(&routine.bytes.start) {
            Some((what, root)) => (symbols.global(&format!("{what}{}", root.suffix)), SymbolScope::Dynamic),
            None => (format!("{}.{}", symbols.prefix, name.escape_debug()), SymbolScope::Compilation),
        };
        let symbol = symbol(name, SymbolKind::Text, text, routine.bytes.len());
        file.add_symbol(Symbol { value: routine.bytes.start.into(), scope, ..symbol });
    }

    let words = code.traps().iter().flat_map(|trap| trap_words(trap, writer.sources().len()));
    let traps: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
    let data = file.section_id(StandardSection::ReadOnlyData);
    file.add_symbol(symbol(symbols.global("traps"), SymbolKind::Data, data, traps.len()));
    file.set_section_data(data, traps, 4);

    let (tables, section) = (unwind::tables(code)?, file.section_id(StandardSection::EhFrame));
    file.set_section_data(section, tables.bytes.into_vec(), 8);
    let (kind, encoding) = (RelocationKind::Relative, RelocationEncoding::Generic);
    let (symbol, flags) = (file.section_symbol(text), RelocationFlags::Generic { kind, encoding, size: 32 });
    for gimli::write::Relocation { offset, addend, .. } in tables.relocations {
        file.add_relocation(section, Relocation { offset: offset as u64, symbol, addend, flags })
            .map_err(format)?;
    }

    if let Some(inputs) = writer.source.zip(writer.lines.as_deref()) {
        let sections =
            debug::sections(writer, inputs, symbols).map_err(|error| Error::Format(error.to_string()))?;
        sections.map_or(Ok(()), |sections| add_debug(&mut file, text, &sections)).map_err(format)?;
    }

    // Without this note, a linker makes the program's stack executable.
    file.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    // Every call has its return, so shadow stacks can stay on. Indirect jumps have no landing pads, so there is no
    // such claim for branch tracking.
    file.add_elf_gnu_property_u32(elf::GNU_PROPERTY_X86_FEATURE_1_AND, elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK);
    file.write().map_err(format)
}

/// Adds DWARF's `sections`, which refer to `text` and to each other.
fn add_debug(
    file: &mut Object<'_>,
    text: SectionId,
    sections: &Sections<Section>,
) -> object::write::Result<()> {
    let (mut ids, mut relocations) = (HashMap::new(), Vec::new());
    sections.for_each(|name, section| {
        if !section.bytes.slice().is_empty() {
            let id = file.add_section(Vec::new(), name.name().into(), SectionKind::Debug);
            file.set_section_data(id, section.bytes.slice().to_vec(), 1);
            ids.insert(name, id);
            relocations.extend(section.relocations.iter().map(|&relocation| (id, relocation)));
        }
        object::write::Result::Ok(())
    })?;
    relocations.into_iter().try_for_each(
        |(section, gimli::write::Relocation { offset, size, target, addend, .. })| {
            let target = if let RelocationTarget::Section(name) = target { ids[&name] } else { text };
            let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
            let (symbol, flags) =
                (file.section_symbol(target), RelocationFlags::Generic { kind, encoding, size: 8 * size });
            file.add_relocation(section, Relocation { offset: offset as u64, symbol, addend, flags })
        },
    )
}

/// A trap's code, line, column and source. The last is 0 unless it is one of the header's `sources`.
fn trap_words(trap: &Trap, sources: usize) -> [u32; 4] {
    let Some(pos) = trap.pos else { return [trap.code, 0, 0, 0] };
    let source = Some(pos.source().get()).filter(|&source| usize::from(source) <= sources);
    [trap.code, pos.line(), pos.column().into(), source.unwrap_or(0).into()]
}

/// A global symbol at the start of `section`.
fn symbol(name: String, kind: SymbolKind, section: SectionId, size: usize) -> Symbol {
    Symbol {
        name: name.into(),
        value: 0,
        size: size as u64,
        kind,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    }
}
