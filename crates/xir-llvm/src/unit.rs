//! One LLVM module: its symbols, the functions that its entries reach, and what they declare.

use std::collections::BTreeSet;
use std::fmt::Display;

use coro_abi::Boundary;
use xir_analysis::Alignments;
use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Func, FuncKind, FuncTable, Function, Module, Op, Table, Term};

use crate::body::Body;
use crate::debug::{LineTables, Location};
use crate::facts::Facts;
use crate::syntax::{commas, params, quoted, returned};
use crate::target::{self, Gpu};
use crate::{Options, Result, Target, externs};

/// Slots, buffers and the lists of buffers and of the environment never overlap, which these type-based alias
/// tags tell LLVM.
pub(crate) const SLOT: &str = "!tbaa !4";
pub(crate) const BUFFER: &str = "!tbaa !5";
pub(crate) const BUFFER_LIST: &str = "!tbaa !6";
const TAGS: &str = r#"!0 = !{!"xir"}
!1 = !{!"slot", !0, i64 0}
!2 = !{!"buffer", !0, i64 0}
!3 = !{!"buffer list", !0, i64 0}
!4 = !{!1, !1, i64 0}
!5 = !{!2, !2, i64 0}
!6 = !{!3, !3, i64 0}"#;

pub(crate) struct Unit<'a> {
    pub(crate) module: &'a Module,
    options: &'a Options,
    pub(crate) facts: Facts,
    /// Whether each function takes `%env`.
    pub(crate) has_environment: bool,
    pub(crate) alignments: Alignments,
    pub(crate) c_names: SecondaryMap<Func, String>,
    pub(crate) lines: Option<LineTables>,
    pub(crate) text: String,
    /// Declarations and helpers, each once.
    pub(crate) support: BTreeSet<String>,
    wanted: EntitySet<Func>,
    queue: Vec<Func>,
    tables: BTreeSet<Table>,
    func_tables: BTreeSet<FuncTable>,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(
        module: &'a Module,
        boundaries: &[Boundary],
        alignments: Alignments,
        options: &'a Options,
    ) -> Self {
        let facts = Facts::new(module, options.is_kernel());
        let (support, wanted, queue, tables, func_tables) = Default::default();
        let triple = |target| format!("target triple = {}\n", quoted(Target::to_string(target).as_bytes()));
        Self {
            module,
            options,
            has_environment: facts.needs_environment(),
            facts,
            alignments,
            c_names: externs::c_names(module, boundaries),
            lines: LineTables::new(module, TAGS.lines().count()),
            text: options.target.as_ref().map(triple).unwrap_or_default(),
            support,
            wanted,
            queue,
            tables,
            func_tables,
        }
    }

    pub(crate) fn target(&self) -> Option<&'a Target> {
        self.options.target.as_ref()
    }

    pub(crate) fn gpu(&self) -> Option<Gpu> {
        self.target()?.gpu()
    }

    /// The external symbol for `name`.
    pub(crate) fn symbol(&self, name: &str) -> String {
        format!("@{}", quoted(format!("{}_{name}", self.options.prefix).as_bytes()))
    }

    /// The symbol of `func`, which will be written too.
    pub(crate) fn callee(&mut self, func: Func) -> String {
        self.queue.extend(self.wanted.insert(func).then_some(func));
        match &self.module.funcs[func] {
            Function { name, kind: FuncKind::Extern, .. } => self.symbol(&format!("extern_{name}")),
            Function { name, .. } => {
                format!("@{}", quoted(format!("{}.{name}", self.options.prefix).as_bytes()))
            }
        }
    }

    /// The instruction that gives the address of `table`, which will be written too.
    pub(crate) fn table(&mut self, table: Table) -> String {
        self.tables.insert(table);
        self.constant_address(table)
    }

    /// The same for a table of functions.
    pub(crate) fn func_table(&mut self, table: FuncTable) -> String {
        if self.func_tables.insert(table) {
            self.module.func_tables[table].entries.iter().for_each(|&entry| _ = self.callee(entry));
        }
        self.constant_address(table)
    }

    fn constant_address(&self, name: impl Display) -> String {
        match self.constant_space() {
            "" => format!("bitcast ptr @.{name} to ptr"),
            space => format!("addrspacecast ptr{space} @.{name} to ptr"),
        }
    }

    fn constant_space(&self) -> &'static str {
        if self.gpu().is_some() { " addrspace(1)" } else { "" }
    }

    /// For a function that we make up: what ends its header, and the location of its calls. Without them, LLVM would
    /// drop the lines of all that it inlines there.
    pub(crate) fn glue(&mut self, name: &str) -> (String, Location) {
        let Some(lines) = &mut self.lines else { return ("#0".into(), Location::default()) };
        let subprogram = lines.subprogram(&Function::new(name, FuncKind::Fn, &[], &[]));
        (format!("#0 !dbg {}", subprogram.node), lines.location(subprogram, None))
    }

    /// The lines that define `name` as a generic pointer to a `ty` on the stack.
    pub(crate) fn alloca(&self, name: impl Display, ty: impl Display, align: u32) -> String {
        match self.gpu() {
            Some(Gpu::Amd) => format!(
                "  {name}.private = alloca {ty}, align {align}, addrspace(5)\n  \
                 {name} = addrspacecast ptr addrspace(5) {name}.private to ptr\n"
            ),
            _ => format!("  {name} = alloca {ty}, align {align}\n"),
        }
    }

    /// Writes all that is still wanted, and gives the text.
    pub(crate) fn finish(mut self) -> Result<String> {
        while let Some(id) = self.queue.pop() {
            let (func, symbol) = (&self.module.funcs[id], self.callee(id));
            if func.kind == FuncKind::Extern {
                self.declare_extern(id);
            } else {
                self.define(&symbol, func, Some(id), self.facts.can_fail(id))?;
            }
        }
        let header = format!("private unnamed_addr{} constant", self.constant_space());
        for &table in &self.tables {
            let bytes = &self.module.tables[table].bytes;
            put!(self.text, "\n@.{table} = {header} [{} x i8] c{}, align 8", bytes.len(), quoted(bytes));
        }
        for table in std::mem::take(&mut self.func_tables) {
            let entries = &self.module.func_tables[table].entries;
            let entry = |at| self.table_entry(table, at).map(|symbol| format!("ptr {symbol}"));
            let list = commas((0..entries.len()).map(entry).collect::<Result<Vec<_>>>()?);
            put!(self.text, "\n@.{table} = {header} [{} x ptr] [{list}], align 8", entries.len());
        }
        if !self.facts.traps_return {
            let (trap, unsigned) = (self.symbol("trap"), target::unsigned_extension(self.target()));
            put!(self.text, "\ndeclare void {trap}(i32 signext, i32 {unsigned}) cold noreturn nounwind");
        }
        self.support.iter().for_each(|line| put!(self.text, "{line}"));
        put!(self.text, "\nattributes #0 = {{ {} }}\n\n{TAGS}", target::attributes(self.target()));
        self.text += self.lines.as_ref().map_or("", LineTables::text);
        Ok(self.text)
    }

    fn define(&mut self, symbol: &str, func: &Function, id: Option<Func>, can_fail: bool) -> Result {
        let environment = self.has_environment.then(|| "ptr %env".into());
        let (result, params) =
            (returned(&func.results, can_fail), commas(environment.into_iter().chain(params(func, false))));
        Body::new(self, func, id, can_fail).write(&format!("internal {result} {symbol}({params})"), "", "")
    }

    /// The symbol at index `at` of `table`. An extern follows C's convention, so it is reached through a thunk.
    fn table_entry(&mut self, table: FuncTable, at: usize) -> Result<String> {
        let id = self.module.func_tables[table].entries[at];
        let func = &self.module.funcs[id];
        if func.kind != FuncKind::Extern {
            return Ok(self.callee(id));
        }
        let mut thunk =
            Function::new(&func.name, FuncKind::Fn, &func.param_types().collect::<Vec<_>>(), &func.results);
        let results: Vec<_> = func.results.iter().map(|&ty| thunk.values.var(ty)).collect();
        let (entry, symbol) = (thunk.add_block(), format!("@.{table}.{at}"));
        thunk.blocks[entry].insts.push(Op::call(id, thunk.params.clone(), results.clone()).into());
        thunk.blocks[entry].term = Term::Ret(results.into());
        self.define(&symbol, &thunk, None, self.facts.can_fail(table))?;
        Ok(symbol)
    }
}
