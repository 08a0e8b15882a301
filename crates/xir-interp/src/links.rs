//! The calls out to the host.

use xir_core::entity::SecondaryMap;
use xir_core::host::{Fault, Host, Link};
use xir_core::{Access, Binding, Const, Func, FuncKind, Function, Lifetime, Module, Scalar, Term, Token};

use crate::instance::Instance;

/// The host, and what it linked.
#[derive(Debug)]
pub(crate) struct Links<H> {
    pub(crate) host: H,
    externs: SecondaryMap<Func, Option<Link>>,
    /// For each of a token's Extensions, as declared.
    handlers: SecondaryMap<Token, Vec<Option<Link>>>,
    values: Vec<Const>,
}

impl<H: Host> Links<H> {
    pub(crate) fn new(module: &Module, mut host: H) -> Self {
        let (mut externs, mut handlers) = (SecondaryMap::new(), SecondaryMap::<_, Vec<_>>::new());
        for (id, func) in &module.funcs {
            if func.kind == FuncKind::Extern {
                let params: Vec<_> = func.param_types().collect();
                externs[id] = host.link_extern(&func.name, &params, &func.results);
            }
            for block in func.blocks.values() {
                let Term::Suspend(suspend) = &block.term else { continue };
                for ext in &suspend.extensions {
                    let typed = |binding: &Binding| (binding.access, binding_type(func, binding));
                    let bindings: Vec<_> = ext.bindings.iter().map(typed).collect();
                    handlers[suspend.token].push(host.link_handler(&ext.name, &bindings));
                }
            }
        }
        Self { host, externs, handlers, values: Vec::new() }
    }

    pub(crate) fn of_extern(&self, id: Func, func: &Function) -> Result<Link, Fault> {
        self.externs[id].ok_or_else(|| Fault::NoExtern(func.name.as_str().into()))
    }

    /// Runs the handlers of one `lifetime` of the `suspend` that `instance` stands at.
    pub(crate) fn handle(&mut self, instance: &mut Instance<'_>, lifetime: Lifetime) -> Result<(), Fault> {
        let Some((call, suspend)) = instance.suspension() else { return Ok(()) };
        for (ext, link) in suspend.extensions.iter().zip(&self.handlers[suspend.token]) {
            if ext.lifetime != lifetime {
                continue;
            }
            let link = link.ok_or_else(|| Fault::NoHandler(ext.name.as_str().into()))?;
            self.values.clear();
            for binding in &ext.bindings {
                let (ty, word) = (binding_type(call.func, binding), instance.word(&call, binding.value));
                self.values.push(match binding.access {
                    Access::Read => Const::new(ty, word),
                    Access::Write => Const::new(ty, 0),
                    Access::ReadWrite => instance.places().at(word).load(0, ty)?,
                });
            }
            self.host.handle(link, &mut self.values)?;
            for (binding, value) in ext.bindings.iter().zip(&self.values) {
                if binding.access.writes() {
                    let (ty, place) = (binding_type(call.func, binding), instance.word(&call, binding.value));
                    instance.places().at(place).store(0, Const::new(ty, value.bits()))?;
                }
            }
        }
        Ok(())
    }
}

fn binding_type(func: &Function, binding: &Binding) -> Scalar {
    let ty = func.values.ty(binding.value);
    ty.scalar().or_else(|| ty.pointee()?.scalar()).expect("a verified binding is a scalar or points to one")
}
