//! One SPIR-V module: what its kernels and functions share.

use std::mem::offset_of;

use coro_abi::Interface;
use hashbrown::HashMap;
use rspirv::spirv::Word;
use xir_analysis::{Alignments, effects};
use xir_core::cfg::{CallGraph, CalleeSet};
use xir_core::{
    BinOp, Callee, CastOp, Func, FuncKind, Function, Module, Op, Scalar, Table, Term, Trap, Type,
};

use crate::admit::Admitted;
use crate::asm::{Asm, Place, Space, Val, Var};
use crate::library::LIBRARY;
use crate::regions::{Home, Regions};
use crate::{Extern, Options, Result, abi, kernel, lower};

/// The variables of an invocation that kernels and functions share.
#[derive(Clone, Copy)]
pub(crate) struct State {
    /// One of [`abi`]'s statuses. Once it is not `OK`, nothing runs until a `try` or the kernel sees it.
    pub(crate) status: Var,
    pub(crate) thrown: Var,
    pub(crate) instance: Var,
    /// The address of the instance's scratch memory.
    pub(crate) scratch: Var,
    /// In a continuation's kernel, its token, and otherwise 0.
    pub(crate) known_token: Var,
}

pub(crate) struct Unit<'a> {
    pub(crate) asm: Asm,
    pub(crate) module: &'a Module,
    pub(crate) interface: &'a Interface,
    pub(crate) options: &'a Options,
    pub(crate) admitted: Admitted,
    pub(crate) regions: Regions,
    pub(crate) alignments: Alignments,
    pub(crate) state: State,
    /// What can end with another status than `OK`.
    pub(crate) failing: CalleeSet,
    pub(crate) truncates_to_i16: bool,
    pub(crate) entry_points: Vec<String>,
    pub(crate) constants: Vec<u8>,
    pub(crate) traps: Vec<Trap>,
    pub(crate) externs: Vec<Extern>,
    statuses: HashMap<Trap, u32>,
    tables: HashMap<Table, u64>,
    functions: HashMap<Callee, Word>,
    routines: HashMap<Func, Word>,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(
        module: &'a Module,
        interface: &'a Interface,
        options: &'a Options,
        admitted: Admitted,
    ) -> Self {
        let mut asm = Asm::new();
        let regions =
            Regions::new(module, interface, &admitted, kernel::copies_frame(interface, options), &mut asm);
        let tile = |entry: Func| (entry, module.funcs[entry].params[0], interface.frame_align() as u32);
        let alignments = Alignments::new(module, [admitted.start, admitted.step].map(tile));
        let [status, instance, known_token] = [Scalar::I32; 3].map(|ty| asm.global(ty));
        let [thrown, scratch] = [Scalar::I64; 2].map(|ty| asm.global(ty));
        let failing =
            admitted.graph.reaching(admitted.order.iter().copied().filter(|&it| fails_itself(module, it)));
        let (entry_points, constants, traps, externs, statuses, tables, functions, routines) =
            Default::default();
        Self {
            asm,
            module,
            interface,
            options,
            admitted,
            regions,
            alignments,
            state: State { status, thrown, instance, scratch, known_token },
            failing,
            truncates_to_i16: module.funcs.values().any(truncates_to_i16),
            entry_points,
            constants,
            traps,
            externs,
            statuses,
            tables,
            functions,
            routines,
        }
    }

    /// Calls `callee`, which will be written too, and gives its results. A table takes the index last.
    pub(crate) fn call(&mut self, callee: Callee, args: &[Val]) -> Vec<Val> {
        let id = *self.functions.entry(callee).or_insert_with(|| self.asm.id());
        self.asm.give(args);
        self.asm.call(id);
        self.asm.take(self.module.signature(callee).results.iter().copied())
    }

    /// The same for a function of the library.
    pub(crate) fn call_routine(&mut self, routine: Func, args: &[Val]) -> Vec<Val> {
        let id = *self.routines.entry(routine).or_insert_with(|| self.asm.id());
        self.asm.give(args);
        self.asm.call(id);
        self.asm.take(LIBRARY.funcs[routine].results.iter().copied())
    }

    /// The types of the values that pass the parameters of `func`. A buffer is an address and a length.
    pub(crate) fn passed(&self, func: Func) -> Vec<Scalar> {
        let function = &self.module.funcs[func];
        let parts = |&param: &_| match function.values.ty(param) {
            Type::Scalar(ty) => vec![ty],
            Type::Buf(_) => vec![Scalar::I64; 2],
            _ => vec![self.regions.space(func, param).address()],
        };
        function.params.iter().flat_map(parts).collect()
    }

    /// The status of `trap`.
    pub(crate) fn status(&mut self, trap: Trap) -> u64 {
        let number = self.statuses.entry(trap).or_insert_with(|| {
            self.traps.push(trap);
            self.traps.len() as u32 - 1
        });
        (abi::FIRST_TRAP + *number).into()
    }

    pub(crate) fn table(&mut self, table: Table) -> Place {
        let offset = *self.tables.entry(table).or_insert_with(|| {
            let offset = self.constants.len().next_multiple_of(8);
            self.constants.resize(offset, 0);
            self.constants.extend_from_slice(&self.module.tables[table].bytes);
            offset as u64
        });
        let constants = self.memory(offset_of!(abi::Launch, constants));
        self.asm.offset(constants, offset)
    }

    /// The memory whose address is at `offset` in the [`abi::Launch`].
    pub(crate) fn memory(&mut self, offset: usize) -> Place {
        Place::device(self.asm.launch(offset, Scalar::I64), 8)
    }

    pub(crate) fn slot(&mut self, Home { space, offset }: Home) -> Place {
        if space == Space::Device {
            let scratch = Place::device(self.asm.get(self.state.scratch), 8);
            return self.asm.offset(scratch, offset);
        }
        Place { space, at: self.asm.constant(Scalar::I32, offset), align: 8 }
    }

    /// Writes all that the kernels call, callers first.
    pub(crate) fn write_functions(&mut self) -> Result {
        for callee in self.admitted.order.clone() {
            let Some(&id) = self.functions.get(&callee) else { continue };
            self.asm.begin_function(id, self.module.name_of(callee));
            match callee {
                Callee::Table(table) => self.dispatch(&self.module.func_tables[table].entries),
                Callee::Func(func) if self.module.funcs[func].kind == FuncKind::Extern => {
                    kernel::log_call(self, func)
                }
                Callee::Func(func) => lower::function(self, &self.module.funcs[func], Some(func))?,
            }
            self.asm.end_function();
        }
        // Within the library, one operator is a call too.
        let graph = CallGraph::new(&LIBRARY, |_, op| match op {
            Op::Binary { op: BinOp::Umulh, .. } => LIBRARY.func("umulh.i64").map(Callee::Func),
            op => Some(op.as_call()?.callee),
        });
        for routine in graph.components().items().iter().rev().flat_map(|&it| LIBRARY.callees(it)) {
            let Some(&id) = self.routines.get(&routine) else { continue };
            self.asm.begin_function(id, &LIBRARY.funcs[routine].name);
            lower::function(self, &LIBRARY.funcs[routine], None)?;
            self.asm.end_function();
        }
        Ok(())
    }

    /// The body of a table: a switch on the index. The arguments and results stay in their registers.
    fn dispatch(&mut self, entries: &[Func]) {
        let types = self.passed(entries[0]).into_iter().chain([Scalar::I32]);
        let index = self.asm.registers(types).pop().expect("the index is last");
        let (index, functions) = (self.asm.get(index), &mut self.functions);
        self.asm.switch(index, &(0..entries.len() as u64).collect::<Vec<_>>(), |asm, at| {
            let id = *functions.entry(entries[at].into()).or_insert_with(|| asm.id());
            asm.call(id);
        });
    }
}

fn truncates_to_i16(func: &Function) -> bool {
    func.ops().any(|op| matches!(*op, Op::Cast { op: CastOp::Trunc, dst, .. } if func.values.scalar(dst) == Some(Scalar::I16)))
}

fn fails_itself(module: &Module, callee: Callee) -> bool {
    let Callee::Func(func) = callee else { return true };
    let func = &module.funcs[func];
    func.ops().any(|op| op.as_call().is_none() && effects::traps(op, &func.values, &module.shapes))
        || func.blocks.values().any(|block| matches!(block.term, Term::Trap(..) | Term::Throw(_)))
}
