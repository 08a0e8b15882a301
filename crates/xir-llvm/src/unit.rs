//! One LLVM module: its symbols, the functions that its entries reach, and what they declare.

use std::collections::BTreeSet;

use frame_layout::{Field, Interface};
use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Func, FuncKind, Function, Module, Op, Table, Type};

use crate::body::Body;
use crate::syntax::{Operand, Ty, commas, quoted, returned};
use crate::{Error, Options, Result};

/// Slots, buffers and the list of buffers never overlap, which these type-based alias tags tell LLVM.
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
    prefix: &'a str,
    pub(crate) text: String,
    /// Declarations and helpers, each once.
    pub(crate) support: BTreeSet<String>,
    /// Whether every `ref` is aligned, as it is unless a `view` makes it.
    pub(crate) aligned: bool,
    roles: SecondaryMap<Func, Option<&'static str>>,
    wanted: EntitySet<Func>,
    queue: Vec<Func>,
    tables: BTreeSet<Table>,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(module: &'a Module, options: &'a Options) -> Result<Self> {
        let prefix = options.prefix.as_str();
        let is_word = prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_word || !prefix.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err(Error::Prefix(prefix.into()));
        }
        let mut insts =
            module.funcs.values().flat_map(|func| func.blocks.values()).flat_map(|block| &block.insts);
        let aligned = !insts.any(|inst| matches!(inst.op, Op::View { .. }));
        let (text, support, roles, wanted, queue, tables) = Default::default();
        Ok(Self { module, prefix, text, support, aligned, roles, wanted, queue, tables })
    }

    /// The external symbol for `name`.
    pub(crate) fn symbol(&self, name: &str) -> String {
        format!("@{}", quoted(format!("{}_{name}", self.prefix).as_bytes()))
    }

    /// Makes `func` an entry, whose symbol ends in `role`.
    pub(crate) fn export(&mut self, func: Func, role: &'static str) {
        self.roles[func] = Some(role);
        self.callee(func);
    }

    /// The symbol of `func`, which will be written too.
    pub(crate) fn callee(&mut self, func: Func) -> String {
        self.queue.extend(self.wanted.insert(func).then_some(func));
        let Function { name, kind, .. } = &self.module.funcs[func];
        match self.roles[func] {
            Some(role) => self.symbol(role),
            None if *kind == FuncKind::Extern => self.symbol(&format!("extern_{name}")),
            None => format!("@{}", quoted(format!("{}.{name}", self.prefix).as_bytes())),
        }
    }

    /// The address of `table`, which will be written too.
    pub(crate) fn table(&mut self, table: Table) -> Operand {
        self.tables.insert(table);
        Operand::Table(table)
    }

    /// What a host needs to know, as comments.
    pub(crate) fn describe(&mut self, interface: &Interface) {
        let (bytes, align, lanes) = (interface.frame_bytes(), interface.frame_align(), interface.lanes());
        put!(self.text, "; Split from @{}. A frame has {bytes} bytes, aligned to {align}.", interface.root());
        put!(self.text, "; A tile has {lanes} frame(s); the offsets are those of the first.");
        let place = |field: &Field| match field.offset(0) {
            Some(at) => {
                format!("{} at byte {at}, {} bit(s) from bit {}", field.ty(), field.bits(), field.shift())
            }
            None => format!("the constant {:#}", field.read(&[], 0)),
        };
        for (token, number) in interface.tokens().iter().zip(1..) {
            put!(self.text, "; token {number}: {}", token.name());
            for export in token.exports() {
                put!(self.text, ";   export {}: {}", export.name(), place(export.field()));
            }
            for ext in token.extensions() {
                for bound in ext.bindings() {
                    put!(
                        self.text,
                        ";   ext {} {} {}: {}",
                        ext.name(),
                        ext.lifetime(),
                        bound.access(),
                        place(bound.field())
                    );
                }
            }
        }
    }

    /// Writes all that is still wanted, and gives the text.
    pub(crate) fn finish(mut self) -> Result<String> {
        while let Some(id) = self.queue.pop() {
            let (func, symbol) = (&self.module.funcs[id], self.callee(id));
            if func.kind == FuncKind::Extern {
                let out = (func.results.len() > 1).then(|| "ptr".into());
                let params = commas(params(func).chain(out));
                put!(self.text, "\ndeclare {} {symbol}({params}) nounwind", extern_result(func));
            } else {
                let linkage = if self.roles[id].is_some() { "" } else { "internal " };
                let (result, params) = (returned(&func.results), commas(params(func)));
                put!(self.text, "\ndefine {linkage}{result} {symbol}({params}) nounwind {{");
                Body::new(&mut self, func, None).write("", "")?;
            }
        }
        for &table in &self.tables {
            let (name, bytes) = (Operand::Table(table), &self.module.tables[table].bytes);
            put!(
                self.text,
                "\n{name} = private unnamed_addr constant [{} x i8] c{}, align 8",
                bytes.len(),
                quoted(bytes)
            );
        }
        let trap = self.symbol("trap");
        put!(self.text, "\ndeclare void {trap}(i32, i32) cold noreturn nounwind");
        self.support.iter().for_each(|line| put!(self.text, "{line}"));
        put!(self.text, "\n{TAGS}");
        Ok(self.text)
    }
}

/// The parameters of `func`, with their names.
fn params(func: &Function) -> impl Iterator<Item = String> {
    func.params.iter().map(|&param| match func.values.ty(param) {
        Type::Scalar(ty) => format!("{}{} %{param}", Ty(ty), Ty(ty).extension()),
        Type::Buf(_) => format!("ptr %{param}, i64 {}", Operand::Length(param)),
        _ => format!("ptr %{param}"),
    })
}

/// What C returns for the extern `func`.
pub(crate) fn extern_result(func: &Function) -> String {
    if let [only] = func.results[..] {
        format!("{} {}", Ty(only).extension(), Ty(only)).trim_start().into()
    } else {
        "void".into()
    }
}
