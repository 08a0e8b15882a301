//! The functions that the host defines: their C names, and their declarations.
//!
//! An extern's *exact* symbol ends in its name in the split module. Where C cannot spell that, as with a dot or
//! the generated extern of a `boundary` Extension, the extern also has a *C* symbol, and the host defines either
//! one. Code calls the exact symbol, whose weak definition forwards to the C symbol, whose own aborts.

use std::collections::HashMap;

use coro_abi::Boundary;
use xir_core::entity::SecondaryMap;
use xir_core::{Func, FuncKind, Function, Module};

use crate::syntax::{Ty, commas, is_word, params, passed};
use crate::unit::Unit;

/// For each extern, what follows `PREFIX_extern_` in its C symbol. Extensions that agree in name and bindings
/// share one. A name that is taken gets `_2`, `_3` and so on.
pub(crate) fn c_names(module: &Module, boundaries: &[Boundary]) -> SecondaryMap<Func, String> {
    let boundaries: HashMap<_, _> = boundaries.iter().map(|it| (it.symbol(), it)).collect();
    let externs = || module.funcs.iter().filter(|(_, func)| func.kind == FuncKind::Extern);
    // Each name in use, with the last number that was tried after it.
    let mut taken: HashMap<String, u32> = externs().map(|(_, func)| (func.name.clone(), 1)).collect();
    let mut fresh = |name: &str| {
        let base = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let mut chosen = base.clone();
        while taken.contains_key(&chosen) {
            let tried = taken.entry(base.clone()).or_default();
            *tried += 1;
            chosen = format!("{base}_{tried}");
        }
        taken.insert(chosen.clone(), 1);
        chosen
    };
    let (mut names, mut handlers) = (SecondaryMap::new(), HashMap::new());
    for (id, func) in externs() {
        names[id] = match boundaries.get(func.name.as_str()) {
            Some(it) => {
                String::clone(handlers.entry((it.name(), it.bindings())).or_insert_with(|| fresh(it.name())))
            }
            None if is_word(&func.name) => func.name.clone(),
            None => fresh(&func.name),
        };
    }
    names
}

/// What C returns for the extern `func`. Several results go through a last pointer.
pub(crate) fn result(func: &Function) -> String {
    if let [only] = func.results[..] { Ty(only).to_string() } else { "void".into() }
}

impl Unit<'_> {
    pub(crate) fn declare_extern(&mut self, id: Func) {
        let func = &self.module.funcs[id];
        let list = |extended| {
            commas(params(func, extended).chain((func.results.len() > 1).then(|| "ptr %results".into())))
        };
        let (result, taken, given) = (result(func), list(false), list(true));
        let [exact, c] = [&func.name, &self.c_names[id]].map(|name| self.symbol(&format!("extern_{name}")));
        if exact == c {
            return put!(self.text, "\ndeclare {result} {exact}({given}) nounwind");
        }
        let (named, returned) = if result == "void" { ("", "") } else { ("%result = ", " %result") };
        put!(self.text, "\ndefine weak {result} {exact}({taken}) #0 {{");
        put!(self.text, "  {named}tail call {result} {c}({given})\n  ret {result}{returned}\n}}");
        let types =
            commas(func.param_types().map(passed).chain((func.results.len() > 1).then(|| "ptr".into())));
        self.support.insert(format!(
            "define weak {result} {c}({types}) #0 {{\n  call void @llvm.trap()\n  unreachable\n}}"
        ));
        self.support.insert("declare void @llvm.trap()".into());
    }
}
