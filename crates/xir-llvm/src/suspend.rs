//! The root as a switch-resumed LLVM coroutine.

use xir_core::{Extension, Lifetime, Scalar, Suspend, Term, Value};

use crate::Result;
use crate::body::{Body, inst, temp};
use crate::flatten::Flat;
use crate::syntax::{Operand, Ty, commas};
use crate::unit::Unit;

const INTRINSICS: &str = "\
declare token @llvm.coro.id(i32, ptr, ptr, ptr)
declare i64 @llvm.coro.size.i64()
declare ptr @llvm.coro.begin(token, ptr)
declare i8 @llvm.coro.suspend(token, i1)
declare void @llvm.coro.end(ptr, i1, token)";

/// The host owns a frame's memory and never destroys one, so there is no code for that.
const EPILOGUE: &str = "\
finished:
  %last = call i8 @llvm.coro.suspend(token none, i1 true)
  switch i8 %last, label %leave [ i8 0, label %never  i8 1, label %never ]
never:
  unreachable
leave:
  call void @llvm.coro.end(ptr %frame, i1 false, token none)
  ret ptr %frame
";

pub(crate) fn write_root(unit: &mut Unit, flat: &Flat) -> Result {
    let func = &flat.func;
    let exports = |term: &Term| if let Term::Suspend(suspend) = term { suspend.exports.len() } else { 0 };
    let words = func.blocks.values().map(|block| exports(&block.term)).fold(func.results.len(), usize::max);
    let scalars = func.params.iter().filter_map(|&param| Some((Ty(func.values.scalar(param)?), param)));
    let params = commas(scalars.map(|(ty, param)| format!("{ty} %{param}")));
    let [start, buffers, allocate] = ["start", "buffers", "allocate"].map(|name| unit.symbol(name));
    put!(
        unit.text,
        "{buffers} = dso_local global [{} x {{ ptr, i64 }}] zeroinitializer, align 8",
        flat.buffers.len()
    );
    unit.support.insert(format!("{INTRINSICS}\ndeclare noalias ptr {allocate}(i64) nounwind"));
    let promise = if words == 0 { "null" } else { "%promise" };
    let prologue = format!(
        "{}  %promise = alloca [{words} x i64], align 8
  %id = call token @llvm.coro.id(i32 16, ptr {promise}, ptr null, ptr null)
  %size = call i64 @llvm.coro.size.i64()
  %memory = call ptr {allocate}(i64 %size)
  %frame = call ptr @llvm.coro.begin(token %id, ptr %memory)\n",
        unit.environment_slot()
    );
    Body::coroutine(unit, flat).write(
        &format!("ptr {start}({params}) presplitcoroutine"),
        &prologue,
        EPILOGUE,
    )
}

impl<'u> Body<'u, '_> {
    fn promise(&mut self, values: impl Iterator<Item = Value>) {
        values
            .enumerate()
            .for_each(|(at, value)| self.store_word("%promise", at, self.ty(value), self.value(value)));
    }

    pub(crate) fn finish(&mut self, results: &[Value]) {
        self.promise(results.iter().copied());
        inst!(self, "br label %finished");
    }

    pub(crate) fn suspend(&mut self, suspend: &'u Suspend) {
        let of = |lifetime| suspend.extensions.iter().filter(move |ext| ext.lifetime == lifetime);
        of(Lifetime::Boundary).for_each(|ext| self.handler(ext));
        self.promise(suspend.exports.iter().map(|export| export.value));
        let (way, resumed) =
            (temp!(self, "call i8 @llvm.coro.suspend(token none, i1 false)"), self.fresh_label());
        inst!(self, "switch i8 {way}, label %leave [ i8 0, label %{resumed}  i8 1, label %never ]");
        // A block of its own, since a transfer into the `resume` runs no handler.
        self.begin(resumed);
        of(Lifetime::Queued).chain(of(Lifetime::Resumed)).for_each(|ext| self.handler(ext));
        self.jump(&suspend.resume);
    }

    fn handler(&mut self, ext: &Extension) {
        let values = &self.func.values;
        let ty = |value| {
            Ty(values.scalar(value).or_else(|| values.ty(value).pointee()?.scalar()).unwrap_or(Scalar::I64))
        };
        let words = self.words(ext.bindings.len().max(1));
        for (at, bound) in ext.bindings.iter().enumerate() {
            let value = match (bound.access.reads(), bound.access.writes()) {
                (true, true) => self.read_slot(bound.value, ty(bound.value)),
                (true, false) => self.value(bound.value),
                (false, _) => Operand::Literal((ty(bound.value).0, 0).into()),
            };
            self.store_word(words, at, ty(bound.value), value);
        }
        let symbol = self.unit.symbol(&format!("extension_{}", ext.name));
        inst!(self, "call void {symbol}(ptr {words})");
        self.unit.support.insert(format!("declare void {symbol}(ptr captures(none)) nounwind"));
        for (at, bound) in ext.bindings.iter().enumerate().filter(|(_, bound)| bound.access.writes()) {
            let value = self.load_word(words, at, ty(bound.value));
            let value = temp!(self, "{value}");
            self.write_slot(bound.value, ty(bound.value), value);
        }
        self.lifetime("end", words);
    }
}
