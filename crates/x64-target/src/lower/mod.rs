//! From XIR to the plan.
//!
//! Each function is lowered in one pass, in reverse postorder. An instruction is emitted as it is met,
//! and its users may fold it in again (a comparison into a branch, a sum into an address); `prune` then
//! drops what nobody needs, `order` lays the blocks out, and `split` gives the allocator places to cut live ranges.

mod ambient;
mod bounds;
mod buffer;
mod call;
mod control;
mod emit;
mod ends;
mod float;
mod frequency;
mod function;
mod int;
mod links;
mod memory;
mod order;
mod prune;
mod range;
mod split;
mod switch;
mod throw;
mod units;
mod window;

use std::borrow::{Borrow, Cow};
use std::ops::Deref;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use rayon::prelude::*;
use xir_core::{Func, FuncKind, Function, Module, Seal, Type, Verified};

use self::links::Links;
pub use self::units::lower_units;
use crate::verify::MAX_LOCALS;
use crate::{Param, Plan, PlanData, PlanError, Routine, RoutineId, Signature, abi};

/// Why a module cannot be lowered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LowerError {
    /// An entry is missing, is no `fn`, or returns more than one integer.
    #[error("@{0} cannot be an entry: that takes a `fn` with at most one result, an integer or a bool")]
    Entry(String),
    /// The function holds something that this release cannot lower.
    #[error("@{0} uses an instruction or type that the x86-64 back end does not support")]
    Unsupported(String),
    /// The function's stack frame is past the limit.
    #[error("the stack frame of @{0} is over the limit of {MAX_LOCALS} bytes")]
    TooLarge(String),
    /// The traps up to this function are past the limit.
    #[error("with @{0}, the module is over the limit of {most} distinct traps", most = abi::MAX_TRAPS)]
    TooManyTraps(String),
    /// The verifier refused the result, which is a bug in the lowering.
    #[error(transparent)]
    Invalid(#[from] PlanError),
}

/// A plan that came from verified XIR in this process. Only such a plan can become runnable code.
#[derive(Clone, Debug)]
pub struct Lowered {
    plan: Plan,
    uses_arena: bool,
}

impl Lowered {
    /// Whether the code reaches the arena, so that the host must supply one.
    pub fn uses_arena(&self) -> bool {
        self.uses_arena
    }
}

impl Deref for Lowered {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

/// Lowers the functions named in `entries`, which the host can then call, and all that they reach.
pub fn lower(module: &Verified, entries: &[&str]) -> Result<Lowered, LowerError> {
    let _span = tracing::info_span!("lower").entered();
    let (head, links) = link(module, entries, module.seal())?;
    let bodies = links
        .bodies
        .iter()
        .map(|&id| links::thunk(module, id).map_or(Cow::Borrowed(&module.funcs[id]), Cow::Owned));
    let bodies: Vec<_> = bodies.collect();
    lower_bodies(module, head, links, bodies)
}

/// As [`lower`]. Given the only clone of `module`, it frees each function once that is lowered, so that the module and
/// the plan are never both whole in memory.
pub fn lower_owned(module: Verified, entries: &[&str]) -> Result<Lowered, LowerError> {
    let _span = tracing::info_span!("lower").entered();
    let (head, links) = link(&module, entries, module.seal())?;
    let (module, bodies) = take_bodies(module, &links);
    lower_bodies(&module, head, links, bodies)
}

/// The function of each routine, and what is left of `module`: its externs, and the types of results.
fn take_bodies(module: Verified, links: &Links) -> (Module, Vec<Function>) {
    let (mut module, mut last_use) = (module.into_module(), SecondaryMap::<Func, usize>::new());
    links.bodies.iter().enumerate().for_each(|(at, &id)| last_use[id] = at);
    let body = |(at, &id): (usize, &Func)| match links::thunk(&module, id) {
        Some(thunk) => thunk,
        // An entry's function may have another routine.
        None if at != last_use[id] => module.funcs[id].clone(),
        None => {
            let shell = Function::new("", FuncKind::Fn, &[], &module.funcs[id].results);
            std::mem::replace(&mut module.funcs[id], shell)
        }
    };
    let bodies = links.bodies.iter().enumerate().map(body).collect();
    (module, bodies)
}

/// What the entries reach, and their plan without its routines.
fn link(module: &Verified, entries: &[&str], source: Seal) -> Result<(PlanData, Links), LowerError> {
    let entry = |&name: &&str| {
        let callable = |&id: &Func| {
            let func = &module.funcs[id];
            func.kind == FuncKind::Fn
                && func.results.len() <= 1
                && !func.results.iter().any(|ty| ty.is_float())
        };
        module.func(name).filter(callable).ok_or_else(|| LowerError::Entry(name.into()))
    };
    let roots = entries.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    let links = Links::find(module, &roots);
    let signatures =
        |ids: &[Func]| ids.iter().map(|&id| signature(module, &module.funcs[id])).collect::<Result<_, _>>();
    let head = PlanData {
        source,
        routines: PrimaryMap::new(),
        entries: signatures(&roots)?,
        externs: signatures(&links.externs)?,
        tables: links.tables.iter().map(|&table| module.tables[table].bytes.clone()).collect(),
        call_tables: links.call_tables.clone(),
    };
    Ok((head, links))
}

/// Of the functions in `module`, this reads only the externs and the types of results.
fn lower_bodies(
    module: &Module,
    mut plan: PlanData,
    links: Links,
    bodies: Vec<impl Borrow<Function> + Send>,
) -> Result<Lowered, LowerError> {
    xir_core::parallel::prepare();
    let lower =
        |(at, func)| function::lower(module, &links, RoutineId::new(at), func, at < plan.entries.len());
    let routines: Vec<_> = bodies.into_par_iter().enumerate().map(lower).collect();
    let mut traps = 0;
    plan.routines = routines.into_iter().map(|it| number_traps(it?, &mut traps)).collect::<Result<_, _>>()?;
    Ok(Lowered { plan: plan.verify()?, uses_arena: links.uses_arena })
}

/// Numbers the traps of `routine` from `count`, and adds them to it.
fn number_traps(mut routine: Routine, count: &mut usize) -> Result<Routine, LowerError> {
    routine.first_trap = *count as u32;
    *count += routine.traps.len();
    if *count > abi::MAX_TRAPS { Err(LowerError::TooManyTraps(routine.name)) } else { Ok(routine) }
}

fn signature(module: &Module, func: &Function) -> Result<Signature, LowerError> {
    let param = |ty| match ty {
        Type::Scalar(scalar) => Ok(Param::Scalar(scalar)),
        Type::Ref(shape) => Ok(Param::Ref(shape, module.shapes.size(shape))),
        Type::Buf(element) => Ok(Param::Buf(element)),
        _ => Err(LowerError::Unsupported(func.name.clone())),
    };
    let params = func.param_types().map(param).collect::<Result<_, _>>()?;
    Ok(Signature { name: func.name.clone(), params, results: func.results.clone() })
}
