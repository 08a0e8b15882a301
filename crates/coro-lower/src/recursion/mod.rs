//! Recursion among coros, by unwinding into the arena.
//!
//! The coros that a cycle reaches become plain functions. A call of one is a plain call. To suspend, the innermost
//! throws; each activation that this unwinds writes a *record* of what is live at its call, and the records form a
//! chain. To resume, the driver takes the first record off the chain and enters its function, which loads the record
//! and jumps back to where it was. A caller is brought back only when its callee has returned, so neither step
//! depends on the depth.
//!
//! What is left as coros has no cycle: the callers above, unless those are large, and generated ones that hold the tokens.
//!
//! A coro that takes a `ref` lies on no cycle, but may be called from one. It cannot be entered alone, so its record goes
//! behind its caller's, and the caller calls it again.

mod check;
mod cut;
mod demote;
mod driver;
mod emit;
mod entries;
mod live;
mod mailbox;
mod plan;
mod region;
mod resume;
mod sites;
mod tree;

use xir_core::cfg::CalleeSet;
use xir_core::{Callee, Func, FuncKind, Function, Op};

use crate::arena::Arena;
use crate::buffers::Buffers;
use crate::children::handles::Chains;
use crate::program::Program;
use crate::{Activation, Error, effects, tables};
use driver::Driver;
use mailbox::Mailbox;
pub(crate) use region::Region;

/// Which calls into the region can really throw, as opposed to unwinding for a suspension.
struct Throws {
    throwers: CalleeSet,
    /// Whether a value can be thrown into a waiting activation.
    injected: bool,
    /// Whether any call into the region can throw.
    any: bool,
}

impl Throws {
    fn by(&self, callee: impl Into<Callee>) -> bool {
        self.injected || self.throwers.contains(callee)
    }
}

/// What the parts of the pass share.
struct Context<'a> {
    region: &'a Region,
    throws: Throws,
    mailbox: Mailbox,
    driver: Driver,
}

/// A record in the making: the site's number is at [`SITE`], after the link, and its values follow.
const SITE: u32 = 4;
const RECORD_HEADER: u32 = 8;

fn takes_ref(func: &Function) -> bool {
    func.param_types().any(|ty| ty.pointee().is_some())
}

/// Runs the pass. `raises` says whether the module has a `raise`.
pub(crate) fn lower(
    program: &mut Program,
    region: &Region,
    buffers: &mut Buffers,
    arena: &mut Arena,
    raises: bool,
) -> Result<(Chains, Vec<Activation>), Error> {
    let outside = |program: &Program| -> Vec<Func> {
        let is_outside =
            |&id: &Func| program.module.funcs[id].kind == FuncKind::Coro && !region.members.contains(id);
        program.funcs().filter(is_outside).collect()
    };
    tables::expand(program, &outside(program), |table| !region.members.contains(table));
    let callers = outside(program);

    let module = &program.module;
    let has_try = |&coro: &Func| module.funcs[coro].ops().any(|op: &Op| op.caught().is_some());
    let in_root = program.coros_from([program.root]);
    let injected =
        raises || in_root.iter().any(|&coro| region.members.contains(coro)) && in_root.iter().any(has_try);
    let throwers = effects::throwers(module);
    let throws =
        Throws { any: injected || region.waiting().any(|coro| throwers.contains(coro)), throwers, injected };
    let is_small =
        region.waiting().map(|coro| module.funcs[coro].inst_count()).sum::<usize>() <= region::SMALL;
    let any_takes_ref = region.waiting().any(|coro| takes_ref(&module.funcs[coro]));
    let mailbox = Mailbox::new(module, region, arena)?;
    let driver = Driver::declare(program, buffers, arena.end(), any_takes_ref);
    let mut cx = Context { region, throws, mailbox, driver };
    entries::redirect(program, &callers, buffers, &cx);

    let mut cuts = Vec::new();
    for &id in &region.coros {
        let (module, func) = (&program.module, &program.module.funcs[id]);
        // A copy's record stays first in the chain, where a callee that takes a ref would need its own.
        let lends = |op: &Op| {
            op.as_call()
                .is_some_and(|call| region.can_wait(call.callee) && takes_ref(module.signature(call.callee)))
        };
        let copies = (is_small || !func.yields.is_empty()) && !takes_ref(func) && !func.ops().any(lends);
        let func = &mut program.module.funcs[id];
        (func.kind, func.yields, func.takes) = (FuncKind::Fn, Vec::new(), Vec::new());
        if region.waits.contains(id) {
            let sites = sites::expose(program, id, copies, buffers, &cx);
            cuts.extend(cut::cut(program, id, &sites, copies, buffers, &mut cx.driver)?);
        }
    }
    cut::finish(&mut program.module, &cuts)?;
    let sites = cx.driver.define(program, arena)?;
    resume::define(program, &sites, buffers, &cx);
    let chains = Chains { discard: cx.driver.define_discard(program), resume: cx.driver.resume };
    Ok((chains, cx.driver.sites.into_iter().map(|site| site.activation).collect()))
}
