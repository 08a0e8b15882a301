//! Validates the bodies, and notes what each does.

use rayon::prelude::*;
use wasmparser::{
    BlockType, Catch as Clause, FuncValidator, FunctionBody, Operator, OperatorsReader, ValidatorResources,
};

use crate::emit::access;
use crate::read::{Validators, Wasm};
use crate::types::{holds_exceptions, is_exnref, is_refused};

/// A table, and the canonical type that a `call_indirect` expects in it.
pub(crate) type Indirect = (u32, u32);

/// What one body does itself.
#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// Sorted, without repeats.
    pub(crate) calls: Vec<u32>,
    /// Sorted, without repeats.
    pub(crate) indirect_calls: Vec<Indirect>,
    /// Those of `calls` that a tail call makes.
    pub(crate) tail_calls: Vec<u32>,
    /// Those of `indirect_calls` that a tail call makes.
    pub(crate) indirect_tail_calls: Vec<Indirect>,
    /// The offsets, in order, of each `drop` of an `exnref`.
    pub(crate) dropped_exceptions: Vec<u64>,
    /// A global from which it takes a frame of C's stack, as LLVM's prologue does.
    pub(crate) stack_pointer: Option<u32>,
    pub(crate) throws: bool,
    /// Whether it needs the size of memory.
    pub(crate) memory: bool,
    /// Whether it uses something else that is in the instance.
    pub(crate) state: bool,
    pub(crate) grows: bool,
    /// The offset of its first use of a reference that is not translated.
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
        references |= is_refused(ty);
    }
    facts.reference = references.then_some(body.range().start);

    let mut ops = OperatorsReader::new(locals.get_binary_reader());
    let mut prologue = Prologue::default();
    while !ops.eof() {
        let (op, offset) = ops.read_with_offset()?;
        if matches!(op, Operator::Drop) && validator.get_operand_type(0).flatten().is_some_and(is_exnref) {
            facts.dropped_exceptions.push(offset);
        }
        facts.stack_pointer = facts.stack_pointer.or(prologue.advance(&op));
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

/// Recognises `global.get g; i32.const 16n; i32.sub; local.tee; global.set g`, for modules without names.
#[derive(Default)]
struct Prologue {
    global: u32,
    matched: u8,
}

impl Prologue {
    /// Gives `g` if `op` completes that.
    fn advance(&mut self, op: &Operator<'_>) -> Option<u32> {
        use Operator::*;
        self.matched = match (self.matched, op) {
            (_, &GlobalGet { global_index }) => {
                self.global = global_index;
                1
            }
            (1, I32Const { value }) if value % 16 == 0 => 2,
            (2, I32Sub) | (3, LocalTee { .. }) => self.matched + 1,
            (4, &GlobalSet { global_index }) if global_index == self.global => 5,
            _ => 0,
        };
        (self.matched == 5).then_some(self.global)
    }
}

impl Facts {
    fn note(&mut self, wasm: &Wasm<'_>, op: &Operator<'_>) {
        use Operator::*;
        match *op {
            Call { function_index } => self.calls.push(function_index),
            CallIndirect { type_index, table_index } => {
                self.indirect_calls.push((table_index, wasm.types[type_index].canonical));
            }
            ReturnCall { function_index } => {
                self.calls.push(function_index);
                self.tail_calls.push(function_index);
            }
            ReturnCallIndirect { type_index, table_index } => {
                let call = (table_index, wasm.types[type_index].canonical);
                self.indirect_calls.push(call);
                self.indirect_tail_calls.push(call);
            }
            Throw { .. } | ThrowRef | TryTable { .. } => {
                self.throws |= !matches!(op, TryTable { .. });
                self.state |= wasm.types.exnref.len() > 1;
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
    let in_block = |ty| match ty {
        BlockType::Empty => false,
        BlockType::Type(ty) => is_refused(ty),
        BlockType::FuncType(ty) => wasm.types[ty].references,
    };
    let in_tag = |tag: u32| wasm.types[wasm.tags[tag as usize].ty].payload().is_none();
    match *op {
        Block { blockty } | Loop { blockty } | If { blockty } => in_block(blockty),
        TryTable { ref try_table } => {
            let in_clause = |it: &Clause| matches!(*it, Clause::One { tag, .. } | Clause::OneRef { tag, .. } if in_tag(tag));
            in_block(try_table.ty) || try_table.catches.iter().any(in_clause)
        }
        Throw { tag_index } => in_tag(tag_index),
        CallIndirect { type_index, .. } | ReturnCallIndirect { type_index, .. } => {
            wasm.types[type_index].references
        }
        GlobalGet { global_index } | GlobalSet { global_index } => {
            is_refused(wasm.globals[global_index as usize].ty)
        }
        TypedSelect { ty } => is_refused(ty),
        RefNull { hty } => !holds_exceptions(hty),
        RefFunc { .. } | ElemDrop { .. } => true,
        TableGet { .. } | TableSet { .. } | TableSize { .. } | TableGrow { .. } => true,
        TableFill { .. } | TableCopy { .. } | TableInit { .. } => true,
        _ => false,
    }
}
