//! The functions that a host starts.

use xir_core::Scalar::{F32, F64, I32, I64};
use xir_core::build::{FunctionBuilder, Val};
use xir_core::{CastOp, Func, Scalar, Type};

use super::{Context, INSTANCE, kind};
use crate::error::Result;
use crate::graph::Node;
use crate::names::spell;
use crate::read::INITIALIZE;
use crate::{ANY_EXPORT, Function, Item, Manifest};

/// An exported function.
struct Root<'a> {
    /// Its place among the exports.
    number: i64,
    node: Node,
    function: &'a Function,
    /// Whether setting up has already called it, and so it has nothing left to do.
    is_initializer: bool,
}

impl Context<'_> {
    pub(super) fn define_roots(&self, manifest: &Manifest, setup: Func) -> Result {
        let mut roots = Vec::new();
        for ((export, listed), number) in self.wasm.exports.iter().zip(manifest.exports()).zip(0..) {
            if let Item::Function(function) = &listed.item {
                let is_initializer = export.name == INITIALIZE && self.wasm.initializer().is_some();
                roots.push(Root { number, node: Node::from_u32(export.index), function, is_initializer });
            }
        }
        roots.iter().try_for_each(|root| self.define_root(root, setup))?;
        self.define_any_export(&roots, setup)
    }

    fn define_root(&self, &Root { node, function, is_initializer, .. }: &Root<'_>, setup: Func) -> Result {
        let params: Vec<_> = function.params.iter().map(|&ty| ty.into()).chain([INSTANCE]).collect();
        let kind = kind(self.setup_effects().join(self.graph.effects[node]));
        let mut b =
            self.module.define(self.module.declare(&function.symbol, kind, &params, &function.results)?)?;
        let (mut args, instance) = (b.params(), b.param(function.params.len())?);
        args.pop();
        for (arg, at) in args.iter().zip(0..) {
            let given = self.wasm.local_names.get(&(node.as_u32(), at));
            b.name(arg, &given.map_or_else(|| format!("arg{at}"), |name| spell(name)))?;
        }
        b.name(instance, "instance")?;
        b.call(setup, &[instance.into()])?;
        let results =
            if is_initializer { Vec::new() } else { self.call(&mut b, node, Some(instance), args)? };
        b.ret(results)?;
        Ok(b.finish()?)
    }

    fn define_any_export(&self, roots: &[Root<'_>], setup: Func) -> Result {
        let effects =
            roots.iter().fold(self.setup_effects(), |all, root| all.join(self.graph.effects[root.node]));
        let func =
            self.module.declare(ANY_EXPORT, kind(effects), &[I32.into(), Type::Buf(I64), INSTANCE], &[])?;
        let mut b = self.module.define(func)?;
        let (number, words, instance) = (b.param(0)?, b.param(1)?, b.param(2)?);
        for (param, name) in [(number, "export"), (words, "words"), (instance, "instance")] {
            b.name(param, name)?;
        }
        b.call(setup, &[instance.into()])?;
        let roots: Vec<_> = roots.iter().filter(|root| !root.is_initializer).collect();
        let (none, arms) = (b.block(), roots.iter().map(|root| (root.number, b.block())).collect::<Vec<_>>());
        b.switch(number, none, arms.iter().copied())?;
        for (root, (_, arm)) in roots.iter().zip(arms) {
            b.switch_to(arm)?;
            let args = root.function.params.iter().zip(0..).map(|(&ty, at)| read_word(&mut b, words, at, ty));
            let args = args.collect::<Result<Vec<_>>>()?;
            let results = self.call(&mut b, root.node, Some(instance), args)?;
            for ((result, &ty), at) in results.into_iter().zip(&root.function.results).zip(0..) {
                write_word(&mut b, words, at, result, ty)?;
            }
            b.ret_void()?;
        }
        b.switch_to(none)?;
        b.ret_void()?;
        Ok(b.finish()?)
    }
}

fn read_word(b: &mut FunctionBuilder<'_>, words: Val, at: i64, ty: Scalar) -> Result<Val> {
    let word = b.get(words, at)?;
    let bits = if ty.bits() < 64 { b.cast(CastOp::Trunc, word, I32)? } else { word };
    Ok(if ty.is_float() { b.cast(CastOp::Bitcast, bits, ty)? } else { bits })
}

fn write_word(b: &mut FunctionBuilder<'_>, words: Val, at: i64, value: Val, ty: Scalar) -> Result {
    let bits = match ty {
        F32 => b.cast(CastOp::Bitcast, value, I32)?,
        F64 => b.cast(CastOp::Bitcast, value, I64)?,
        _ => value,
    };
    let word = if ty.bits() < 64 { b.cast(CastOp::Zext, bits, I64)? } else { bits };
    Ok(b.set(words, at, word)?)
}
