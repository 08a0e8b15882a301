//! The entries that a C host calls, around the split module's own.

use coro_abi::Interface;
use xir_core::Func;

use crate::calls::THREW;
use crate::debug::Location;
use crate::syntax::{commas, params};
use crate::unit::Unit;

/// The word of `out` that takes a thrown value, or in a kernel a trap's code.
pub(crate) fn payload_word(interface: &Interface) -> usize {
    interface.out_words()
}

/// The words of `out`.
pub(crate) fn out_words(interface: &Interface) -> usize {
    payload_word(interface) + 1
}

impl Unit<'_> {
    /// Defines the entry `symbol`, which makes the environment, calls `id`, and turns a failure into a state.
    /// Its parameters are those of `id`, with the arena, if there is one, after the third.
    pub(crate) fn entry(&mut self, interface: &Interface, id: Func, linkage: &str, symbol: &str) {
        let (func, callee) = (&self.module.funcs[id], self.callee(id));
        let mut taken: Vec<_> = params(func, false).collect();
        let args = commas(self.has_environment.then(|| "ptr %env".into()).into_iter().chain(taken.clone()));
        if interface.has_arena() {
            taken.insert(3, "ptr %arena, i64 %arena.bytes".into());
        }
        let (attributes, at) = self.glue(symbol.trim_matches(['@', '"']));
        put!(self.text, "\ndefine {linkage}signext i32 {symbol}({}) {attributes} {{", commas(taken));
        let mut prologue = self.environment_slot();
        self.make_environment(&mut prologue, interface.has_arena(), at);
        self.text += &prologue;
        if let Some(flag) = interface.port().filter(|_| func.name == interface.start()) {
            put!(self.text, "  %flag = getelementptr inbounds i64, ptr %{}, i64 {flag}", func.params[2]);
            put!(self.text, "  store i64 0, ptr %flag, align 8");
        }
        if !self.facts.can_fail(id) {
            return put!(self.text, "  %token = call i32 {callee}({args}){at}\n  ret i32 %token\n}}");
        }
        let (out, word) = (func.params[2], payload_word(interface));
        put!(
            self.text,
            "  %all = call {{ i32, i32, i64 }} {callee}({args}){at}
  %status = extractvalue {{ i32, i32, i64 }} %all, 1
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %failure, label %success
success:
  %token = extractvalue {{ i32, i32, i64 }} %all, 0
  ret i32 %token
failure:
  %payload = extractvalue {{ i32, i32, i64 }} %all, 2
  %word = getelementptr inbounds i64, ptr %{out}, i64 {word}
  store i64 %payload, ptr %word, align 8"
        );
        self.finish_frame(interface, func.params[0], func.params[1]);
        put!(self.text, "  ret i32 %status\n}}");
    }

    /// Stores the token 0, which split code does not when it fails.
    fn finish_frame(&mut self, interface: &Interface, tile: xir_core::Value, lane: xir_core::Value) {
        let field = interface.token_field();
        let (Some(first), Some(second)) = (field.offset(0), field.offset(1)) else { return };
        let (stride, lanes, bits) = (second - first, interface.lanes(), field.bits().max(8));
        put!(
            self.text,
            "  %column = getelementptr inbounds i8, ptr %{tile}, i64 {first}
  %lane = urem i64 %{lane}, {lanes}
  %own = getelementptr inbounds [{stride} x i8], ptr %column, i64 %lane
  store i{bits} 0, ptr %own, align 1"
        );
    }

    /// The `alloca` of `%env`, if the module's functions take it.
    pub(crate) fn environment_slot(&self) -> String {
        if self.has_environment { self.alloca("%env", "{ ptr, i64, i64 }", 8) } else { String::new() }
    }

    /// Fills `%env`, if the module's functions take it: the arena, its length, and the stack's limit.
    pub(crate) fn make_environment(&mut self, text: &mut String, has_arena: bool, location: Location) {
        if !self.has_environment {
            return;
        }
        if has_arena {
            put!(text, "  store ptr %arena, ptr %env, align 8");
            put!(text, "  %env.bytes = getelementptr inbounds i8, ptr %env, i64 8");
            put!(text, "  store i64 %arena.bytes, ptr %env.bytes, align 8");
        }
        if self.facts.first_recursive().is_some() {
            let limit = self.symbol("stack_limit");
            self.support.insert(format!("define weak i64 {limit}() #0 {{\n  ret i64 0\n}}"));
            put!(text, "  %limit = call i64 {limit}(){location}");
            put!(text, "  %env.limit = getelementptr inbounds i8, ptr %env, i64 16");
            put!(text, "  store i64 %limit, ptr %env.limit, align 8");
        }
    }

    /// Whether a throw can leave an entry.
    fn can_throw(&self, interface: &Interface) -> bool {
        let fails = |name| self.module.func(name).is_some_and(|entry| self.facts.can_fail(entry));
        fails(interface.start()) || fails(interface.step())
    }

    /// What a host needs to know, as comments.
    pub(crate) fn describe(&mut self, interface: &Interface) {
        let (bytes, align, lanes) = (interface.frame_bytes(), interface.frame_align(), interface.lanes());
        put!(
            self.text,
            "; Split from @{}. A frame has {bytes} bytes, aligned to {align}.",
            interface.root().escape_debug()
        );
        put!(self.text, "; A tile has {lanes} frame(s); the offsets are those of the first.");
        let place = |field: &coro_abi::Field| match field.offset(0) {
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
                let (name, lifetime) = (ext.name(), ext.lifetime());
                for bound in ext.bindings() {
                    put!(self.text, ";   ext {name} {lifetime} {}: {}", bound.access(), place(bound.field()));
                }
            }
        }
        if self.can_throw(interface) {
            put!(self.text, "; state {THREW}: a throw, with its value in out[{}]", payload_word(interface));
        }
    }
}
