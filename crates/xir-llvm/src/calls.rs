//! Calls and returns.
//!
//! A function that can fail returns a status and a payload after its results. The status is 0, [`THREW`] with the
//! value as payload, or in a kernel a trap's state with its code. After a failure the results are zero. If the
//! module uses the arena or recurses, each function takes `%env` first; LLVM drops it wherever it is not needed.

use std::fmt::Display;

use xir_core::{CallSite, Callee, FuncKind, Function, Scalar, TrapKind, Type, Value};

use crate::body::{Body, inst, temp};
use crate::externs;
use crate::syntax::{Operand, Ty, commas, returned};

/// The state of an instance that a throw has left.
pub(crate) const THREW: i32 = -127;

/// The state of an instance that has trapped.
pub(crate) fn trap_state(kind: TrapKind) -> i32 {
    -1 - kind as i32
}

impl Body<'_, '_> {
    /// The `ty` at byte `offset` of the environment.
    pub(crate) fn environment(&mut self, ty: &str, offset: u32) -> Operand {
        let field = temp!(self, "getelementptr inbounds i8, ptr %env, i64 {offset}");
        temp!(self, "load {ty}, ptr {field}, align 8, {}", crate::unit::BUFFER_LIST)
    }

    pub(crate) fn check_stack(&mut self) {
        let top = self.intrinsic("ptr", "stacksave.p0", &[]);
        let top = temp!(self, "{top}");
        let (top, limit) = (temp!(self, "ptrtoint ptr {top} to i64"), self.environment("i64", 16));
        let full = temp!(self, "icmp ult i64 {top}, {limit}");
        self.trap_if(full, TrapKind::Stack);
    }

    pub(crate) fn ret(&mut self, values: &[Value]) {
        let ty = returned(&self.func.results, self.can_fail);
        let result = match (values, self.can_fail) {
            ([], false) => String::new(),
            (&[only], false) => format!(" {}", self.value(only)),
            _ => values.iter().enumerate().fold(" zeroinitializer".into(), |tuple, (at, &value)| {
                let (field, value) = (self.ty(value), self.value(value));
                format!(" {}", temp!(self, "insertvalue {ty}{tuple}, {field} {value}, {at}"))
            }),
        };
        inst!(self, "ret {ty}{result}");
    }

    /// Returns a failure.
    pub(crate) fn fail(&mut self, status: impl Display, payload: impl Display) {
        let (ty, at) = (returned(&self.func.results, true), self.func.results.len());
        let tuple = temp!(self, "insertvalue {ty} zeroinitializer, i32 {status}, {at}");
        let tuple = temp!(self, "insertvalue {ty} {tuple}, i64 {payload}, {}", at + 1);
        inst!(self, "ret {ty} {tuple}");
    }

    pub(crate) fn call(&mut self, call: CallSite<'_>) {
        let signature = self.unit.module.signature(call.callee);
        let can_fail = match call.callee {
            Callee::Func(id) if signature.kind == FuncKind::Extern => {
                let symbol = self.unit.callee(id);
                self.call_extern(&symbol, signature, call);
                false
            }
            _ => self.call_internal(signature, call),
        };
        if let (Some([threw, thrown]), false) = (call.caught, can_fail) {
            inst!(self, "%{threw} = bitcast i1 false to i1");
            inst!(self, "%{thrown} = bitcast i64 0 to i64");
        }
    }

    /// Calls a function of the module, and says whether that can fail.
    fn call_internal(&mut self, signature: &Function, call: CallSite<'_>) -> bool {
        let target = match (call.callee, call.index) {
            (Callee::Table(table), Some(index)) => {
                let (index, count) = (self.value(index), self.unit.module.func_tables[table].entries.len());
                self.check_index(index, Operand::word(count as u64));
                let table = self.unit.func_table(table);
                let table = temp!(self, "{table}");
                let entry = temp!(self, "getelementptr inbounds ptr, ptr {table}, i64 {index}");
                temp!(self, "load ptr, ptr {entry}, align 8").to_string()
            }
            (Callee::Func(id), _) => self.unit.callee(id),
            (Callee::Table(_), None) => unreachable!("a call through a table has an index"),
        };
        let environment = self.unit.has_environment.then(|| "ptr %env".into());
        let args = commas(environment.into_iter().chain(self.arguments(call.args, false)));
        let can_fail = self.unit.facts.can_fail(call.callee);
        let ty = returned(&signature.results, can_fail);
        let text = format!("call {ty} {target}({args})");
        match (call.results, can_fail) {
            ([], false) => inst!(self, "{text}"),
            ([only], false) => inst!(self, "%{only} = {text}"),
            _ => {
                let tuple = temp!(self, "{text}");
                for (at, result) in call.results.iter().enumerate() {
                    inst!(self, "%{result} = extractvalue {ty} {tuple}, {at}");
                }
                if can_fail {
                    let at = signature.results.len();
                    let [status, payload] =
                        [at, at + 1].map(|at| temp!(self, "extractvalue {ty} {tuple}, {at}"));
                    self.after_failure(status, payload, call.caught);
                }
            }
        }
        can_fail
    }

    /// Gives a throw to `try`, if there is one, and passes any other failure on.
    fn after_failure(&mut self, status: Operand, payload: Operand, caught: Option<[Value; 2]>) {
        let mut fails = temp!(self, "icmp ne i32 {status}, 0");
        if let Some([threw, thrown]) = caught {
            inst!(self, "%{threw} = icmp eq i32 {status}, {THREW}");
            inst!(self, "%{thrown} = bitcast i64 {payload} to i64");
            if !self.unit.facts.traps_return {
                return;
            }
            fails = temp!(self, "xor i1 {fails}, %{threw}");
        }
        let (failure, next) = (self.fresh_label(), self.fresh_label());
        inst!(self, "br i1 {fails}, label %{failure}, label %{next}");
        self.begin(failure);
        self.fail(status, payload);
        self.begin(next);
    }

    fn call_extern(&mut self, symbol: &str, signature: &Function, call: CallSite<'_>) {
        let mut args = self.arguments(call.args, true);
        let words = (signature.results.len() > 1).then(|| self.words(signature.results.len()));
        args.extend(words.map(|words| format!("ptr {words}")));
        let text = format!("call {} {symbol}({})", externs::result(signature), commas(args));
        match (words, call.results) {
            (Some(words), results) => {
                inst!(self, "{text}");
                for (at, &result) in results.iter().enumerate() {
                    let value = self.load_word(words, at, self.ty(result));
                    inst!(self, "%{result} = {value}");
                }
                self.lifetime("end", words);
            }
            (None, [only]) => inst!(self, "%{only} = {text}"),
            (None, _) => inst!(self, "{text}"),
        }
    }

    /// `args` with their types. Those that go to C are `extended`.
    fn arguments(&mut self, args: &[Value], extended: bool) -> Vec<String> {
        let extension = |ty: Scalar| if extended { Ty(ty).extension() } else { "" };
        let argument = |&arg: &Value| match self.func.values.ty(arg) {
            Type::Scalar(ty) => format!("{}{} {}", Ty(ty), extension(ty), self.value(arg)),
            Type::Buf(_) => format!("ptr {}, i64 {}", self.data(arg), self.length(arg)),
            _ => format!("ptr %{arg}"),
        };
        args.iter().map(argument).collect()
    }
}
