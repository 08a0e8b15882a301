//! Validates the bodies, and notes what each does.

use rayon::prelude::*;
use wasmparser::{BlockType, FuncValidator, FunctionBody, Operator, OperatorsReader, ValidatorResources};

use crate::emit::access;
use crate::read::{Validators, Wasm};

/// A table, and the canonical type that a `call_indirect` expects in it.
pub(crate) type Indirect = (u32, u32);

/// What one body does itself.
#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// Sorted, without repeats.
    pub(crate) calls: Vec<u32>,
    /// Sorted, without repeats.
    pub(crate) indirect_calls: Vec<Indirect>,
    /// Whether it needs the size of memory.
    pub(crate) memory: bool,
    /// Whether it uses something else that is in the instance.
    pub(crate) state: bool,
    pub(crate) grows: bool,
    /// The offset of its first use of a reference.
    pub(crate) reference: Option<u64>,
}

/// The facts of each body, or the first fault in the module.
pub(crate) fn bodies(wasm: &Wasm<'_>, validators: Validators) -> wasmparser::Result<Vec<Facts>> {
    let scanned: Vec<_> = (validators.into_par_iter().zip(&wasm.bodies))
        .map(|(validator, body)| scan(wasm, validator.into_validator(Default::default()), body))
        .collect();
    scanned.into_iter().collect()
}

fn scan(
    wasm: &Wasm<'_>,
    mut validator: FuncValidator<ValidatorResources>,
    body: &FunctionBody<'_>,
) -> wasmparser::Result<Facts> {
    let mut facts = Facts::default();
    let mut references = wasm.signature(validator.index()).references;
    let mut locals = body.get_locals_reader()?;
    for _ in 0..locals.get_count() {
        let (offset, (count, ty)) = (locals.original_position(), locals.read()?);
        validator.define_locals(offset, count, ty)?;
        references |= ty.is_reference_type();
    }
    facts.reference = references.then_some(body.range().start);

    let mut ops = OperatorsReader::new(locals.get_binary_reader());
    while !ops.eof() {
        let (op, offset) = ops.read_with_offset()?;
        validator.op(offset, &op)?;
        facts.note(wasm, &op);
        if uses_reference(wasm, &op) {
            facts.reference.get_or_insert(offset);
        }
    }
    ops.finish()?;
    facts.calls.sort_unstable();
    facts.calls.dedup();
    facts.indirect_calls.sort_unstable();
    facts.indirect_calls.dedup();
    Ok(facts)
}

impl Facts {
    fn note(&mut self, wasm: &Wasm<'_>, op: &Operator<'_>) {
        use Operator::*;
        match *op {
            Call { function_index } => self.calls.push(function_index),
            CallIndirect { type_index, table_index } => {
                self.indirect_calls.push((table_index, wasm.types[type_index as usize].canonical));
            }
            GlobalGet { global_index } | GlobalSet { global_index } => {
                self.state |= crate::layout::has_slot(wasm, global_index);
            }
            MemoryGrow { .. } => (self.memory, self.grows) = (true, true),
            MemorySize { .. } | MemoryCopy { .. } | MemoryFill { .. } | MemoryInit { .. } => {
                self.memory = true
            }
            // A change to a table counts as state, so that no function that makes one is ever left out.
            DataDrop { .. } | ElemDrop { .. } | TableSet { .. } | TableGrow { .. } => self.state = true,
            TableFill { .. } | TableCopy { .. } | TableInit { .. } => self.state = true,
            _ => self.memory |= access(op).is_some(),
        }
    }
}

fn uses_reference(wasm: &Wasm<'_>, op: &Operator<'_>) -> bool {
    use Operator::*;
    match *op {
        Block { blockty } | Loop { blockty } | If { blockty } => match blockty {
            BlockType::Empty => false,
            BlockType::Type(ty) => ty.is_reference_type(),
            BlockType::FuncType(ty) => wasm.types[ty as usize].references,
        },
        CallIndirect { type_index, .. } => wasm.types[type_index as usize].references,
        GlobalGet { global_index } | GlobalSet { global_index } => {
            wasm.globals[global_index as usize].ty.is_none()
        }
        TypedSelect { ty } => ty.is_reference_type(),
        RefNull { .. } | RefIsNull | RefFunc { .. } | ElemDrop { .. } => true,
        TableGet { .. } | TableSet { .. } | TableSize { .. } | TableGrow { .. } => true,
        TableFill { .. } | TableCopy { .. } | TableInit { .. } => true,
        _ => false,
    }
}
