//! Lets a child or an activation remember its buffers.
//!
//! Every buffer is one of the root's, and what waits may hold no address. So whoever continues a child or an
//! activation must have the root's buffers at hand, and must know which of them each parameter was.
//!
//! Interprocedural constant propagation finds the parameters that are always the same buffer of the root. Any other
//! gets a *tag*, a parameter with the buffer's number. Functions that lack a buffer which they must hand on get a
//! parameter for it. The entries of a table share one signature, so they are treated as one *class*. A program with
//! one buffer, which every function takes, does not change.

mod origins;
mod thread;

use xir_core::entity::SecondaryMap;
use xir_core::{Func, TrapKind, Type, Value};

use crate::program::Program;
pub(crate) use thread::thread;

/// What a parameter is to this pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    /// A scalar or a `ref`.
    Plain,
    /// Always the buffer that is this parameter of the root.
    Root(usize),
    /// One of several buffers, named by the parameter at this place.
    Tagged(usize),
}

/// The buffers that are remembered, and where each function that needs them has them.
#[derive(Default)]
pub(crate) struct Buffers {
    /// The places of those buffers among the root's parameters, with their types.
    remembered: Vec<(usize, Type)>,
    roles: SecondaryMap<Func, Vec<Role>>,
}

impl Buffers {
    pub(crate) fn types(&self) -> impl Iterator<Item = Type> {
        self.remembered.iter().map(|&(_, ty)| ty)
    }

    pub(crate) fn role(&self, func: Func, param: usize) -> Role {
        self.roles[func].get(param).copied().unwrap_or(Role::Plain)
    }

    /// Those of `args`, which are for the parameters of `func`, that are the remembered buffers, in their order.
    pub(crate) fn among(&self, func: Func, args: &[Value]) -> Vec<Value> {
        let place = |root| self.roles[func].iter().position(|&role| role == Role::Root(root));
        self.remembered
            .iter()
            .map(|&(root, _)| args[place(root).expect("the pass gave it every one")])
            .collect()
    }

    /// The buffer for the parameter `param` of `func`, if that is always the same one of `remembered`.
    pub(crate) fn pick(&self, func: Func, param: usize, remembered: &[Value]) -> Option<Value> {
        let Role::Root(root) = self.role(func, param) else { return None };
        Some(remembered[self.remembered.binary_search_by_key(&root, |&(root, _)| root).ok()?])
    }

    /// Says that `wrapper` has the parameters of `like`.
    pub(crate) fn share(&mut self, like: Func, wrapper: Func) {
        self.roles[wrapper] = self.roles[like].clone();
    }

    /// Says that `dispatcher` takes an index, and then the parameters of `like`.
    pub(crate) fn share_after_index(&mut self, like: Func, dispatcher: Func) {
        let shift = |&role| if let Role::Tagged(tag) = role { Role::Tagged(tag + 1) } else { role };
        self.roles[dispatcher] =
            std::iter::once(Role::Plain).chain(self.roles[like].iter().map(shift)).collect();
    }

    /// The places of the tags among the parameters of `func`.
    pub(crate) fn tags(&self, func: Func) -> impl Iterator<Item = usize> {
        self.roles[func]
            .iter()
            .filter_map(|role| if let Role::Tagged(tag) = role { Some(*tag) } else { None })
    }

    /// A function like `func` without its tagged buffers, which it chooses by their tags. XIR cannot select a
    /// buffer, so each takes one function with a call for each candidate.
    pub(crate) fn bind(&mut self, program: &mut Program, mut func: Func) -> Func {
        while let Some(at) = self.roles[func].iter().rposition(|role| matches!(role, Role::Tagged(_))) {
            let (mut roles, mut types) = (self.roles[func].clone(), program.operand_types(func.into()));
            let (chosen, ty) = (roles.remove(at), types.remove(at));
            // Tags follow all tagged buffers.
            let shift = |role| if let Role::Tagged(tag) = role { Role::Tagged(tag - 1) } else { role };
            let Role::Tagged(tag) = shift(chosen) else { break };
            let mut code = program.add_like(func.into(), "bind", &types);
            self.roles[code.id] = roles.into_iter().map(shift).collect();
            let params = code.params();
            let candidates =
                self.remembered.iter().zip(self.among(code.id, &params)).filter(|(known, _)| known.1 == ty);
            let invalid = code.trap_block(TrapKind::Frame);
            code.switch(
                params[tag],
                invalid,
                candidates.map(|(known, buffer)| (known.0 as u32, buffer)),
                |code, buffer| {
                    let mut args = params.clone();
                    args.insert(at, buffer);
                    code.tail_call(func, args);
                },
            );
            func = code.id;
        }
        func
    }
}
