//! The verifier. In a [`Verified`] module:
//!
//! - every id is in range, and the names of functions, tables, tokens and clauses can be spelt and are distinct;
//! - each variable that is used has one definition, which dominates its uses in reachable blocks;
//! - every operand and result has the type that its place asks for;
//! - no edge enters an entry block, a `ref` or `buf` reaches no block, and switch cases are distinct;
//! - a token has one `suspend` or `yield` and one `resume`, in one `coro`, and the former leads to the latter;
//! - a writable binding is a slot of its function, reached by literal indices;
//! - no `fn` calls a `coro`, a callee yields what its caller does or nothing, and a recursive `coro` takes no `ref`;
//! - a child is a `coro` that takes no `ref` and reaches no `suspend`, and one in a slot has a fixed size;
//! - everything is within [`crate::limits`].

mod calls;
mod control;
mod error;
mod function;
mod module;
mod term;
mod typing;

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use cranelift_entity::{EntityRef, EntitySet};
pub use error::{Place, VerifyError, VerifyErrors};

use crate::{Func, FuncKind, Function, Module, Seal, capture};

/// A module that the verifier accepted. It cannot change, and a clone is cheap.
#[derive(Clone, Debug)]
pub struct Verified(Arc<(Module, OnceLock<Seal>)>);

impl Module {
    /// Checks every rule of XIR, and reports the first several that are broken.
    pub fn verify(self) -> Result<Verified, VerifyErrors> {
        self.check()?;
        Ok(Verified::trusted(self))
    }

    /// As [`Self::verify`], but leaves the module with the caller.
    pub fn check(&self) -> Result<(), VerifyErrors> {
        let _span = tracing::info_span!("verify").entered();
        crate::parallel::prepare();
        VerifyErrors::of(module::check(self, |_| true))
    }
}

impl Verified {
    /// For a module that has passed [`Module::check`] and has at most been renumbered since.
    pub(crate) fn trusted(module: Module) -> Self {
        Self(Arc::new((module, OnceLock::new())))
    }

    /// The digest of everything but the names of values and blocks. Text and its capture have the same.
    ///
    /// It covers the ids, which printing and capturing renumber. So a module that was built or edited need not
    /// have the seal of its own capture.
    pub fn seal(&self) -> Seal {
        *self.0.1.get_or_init(|| capture::seal(self))
    }

    /// The module, to edit. It is copied only if another clone of `self` is alive.
    pub fn into_module(self) -> Module {
        Arc::unwrap_or_clone(self.0).0
    }

    /// The module, unless another clone of `self` is alive.
    #[doc(hidden)]
    pub fn try_into_module(self) -> Result<Module, Self> {
        Arc::try_unwrap(self.0).map(|(module, _)| module).map_err(Self)
    }

    /// Replaces some functions, and verifies the result. If they keep their types, no other body is checked again.
    ///
    /// # Panics
    /// If the module has no function of one of the ids.
    #[doc(hidden)]
    pub fn with_functions(self, funcs: Vec<(Func, Function)>) -> Result<Self, VerifyErrors> {
        let (mut module, mut replaced, mut keep_types) = (self.into_module(), EntitySet::new(), true);
        for (id, new) in funcs {
            let old = &module.funcs[id];
            keep_types &= new.params.iter().all(|param| param.index() < new.values.len())
                && new.param_types().eq(old.param_types())
                && new.protocol() == old.protocol()
                && (new.kind == FuncKind::Coro) == (old.kind == FuncKind::Coro);
            module.funcs[id] = new;
            replaced.insert(id);
        }
        crate::parallel::prepare();
        VerifyErrors::of(module::check(&module, |id| !keep_types || replaced.contains(id)))?;
        Ok(Self::trusted(module))
    }
}

impl Deref for Verified {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0.0
    }
}
