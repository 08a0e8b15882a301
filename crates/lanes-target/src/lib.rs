//! The continuations of a split module as a plan of vector instructions, which run 8 or 16 instances at a time.
//!
//! [`lower`] gives each token one *routine*. It copies what the token's step reaches into one function, has
//! `xir-opt` optimise that and `xir-structure` nest it, and selects instructions that run it under masks. Whatever
//! has no vector form goes into one more entry of the scalar module, which the runtime calls lane by lane.
//!
//! The plan has virtual registers of its own. This crate knows nothing of the scalar plan, its bank or its proof.

pub mod memory;
pub mod table;

mod build;
mod flatten;
mod helper;
mod isa;
mod lower;
mod plan;
mod print;
mod prune;
mod scheme;
mod share;

use coro_abi::{Interface, Storage};
use xir_core::{Scalar, Type, Verified, VerifyErrors};

pub use helper::{HELPER, HELPER_BYTES};
pub use isa::Isa;
pub use plan::{Address, Class, Condition, Image, Inst, Operand, Plan, Reg, Routine, Test};

/// How to lower.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Whether each routine moves its frames to the queues of their next tokens. By default it does where the
    /// frame is small enough to gain.
    pub compact: Option<bool>,
}

/// Why a module has no plan.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program is valid, but is better run one instance at a time.
    #[error("{0}")]
    Unsuited(&'static str),
    /// The module was not split for AoS storage and without fusing, or lacks the entries of its interface.
    #[error("vector code is made from the unfused AoS split module that its interface describes")]
    Input,
    /// A module that this crate made is invalid, which is a fault in it.
    #[error("the vector lowering produced an invalid module: {0}")]
    Invalid(#[from] VerifyErrors),
    /// The optimiser failed.
    #[error(transparent)]
    Optimize(#[from] xir_opt::Error),
}

/// A plan, and the scalar code that it calls on.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lowered {
    /// The vector code.
    pub plan: Plan,
    /// The split module with one more entry, [`HELPER`].
    pub scalar: Verified,
}

/// The most tokens that get routines. Each routine looks at the whole pool, so a sweep of more finds few lanes.
const TOKENS: usize = 1024;

/// Whether `split` has the entries that `interface` describes. The rows of the pool are sized by the interface alone.
fn fits(split: &Verified, interface: &Interface) -> bool {
    let entry = |name, buffers_only: bool| {
        let Some(func) = split.func(name).map(|id| &split.funcs[id]) else { return false };
        let (mut params, wanted) = (func.param_types(), interface.params().iter().map(|param| param.ty()));
        let mut place =
            || params.next().map(|ty| ty.pointee().map(|shape| split.shapes.size(shape) as usize).ok_or(ty));
        matches!([place(), place(), place()], [Some(Ok(tile)), Some(Err(Type::Scalar(Scalar::I64))), Some(Ok(out))]
            if tile <= interface.frame_bytes() && out <= 8 * interface.out_words())
            && params.eq(wanted.filter(|ty| !buffers_only || ty.element().is_some()))
            && func.results == [Scalar::I32]
    };
    entry(interface.start(), false) && entry(interface.step(), true)
}

/// Lowers the `split` module for `isa`.
pub fn lower(split: &Verified, interface: &Interface, isa: Isa, options: &Options) -> Result<Lowered, Error> {
    let _span = tracing::info_span!("lanes_target").entered();
    if interface.storage() != Storage::Aos || interface.counter().is_some() || !fits(split, interface) {
        return Err(Error::Input);
    }
    if interface.tokens().len() > TOKENS {
        return Err(Error::Unsuited("it has too many tokens"));
    }
    if interface.frame_bytes() > memory::PRIVATE_BYTES as usize {
        return Err(Error::Unsuited("its frame is too large"));
    }
    let flatten::Flattened { routines, names, scalar } = flatten::flatten(split, interface)?;
    let mut opt = xir_opt::Options::default();
    (opt.inline, opt.refs_apart_from_buffers) = (false, true);
    let routines = xir_opt::optimize(routines, &names.iter().map(String::as_str).collect::<Vec<_>>(), &opt)?;
    let funcs: Vec<_> = routines.funcs.values().filter(|func| !func.blocks.is_empty()).collect();

    let scheme = scheme::Scheme::choose(&funcs, &routines.shapes, interface, options);
    let mut memory = memory::Memory::new(isa, interface, scheme.compacts);
    let mut helper = helper::Helper::new(scalar, &routines, interface)?;
    let mut lowered = Vec::new();
    for (func, state) in funcs.iter().zip(1..) {
        let cx = lower::Context { module: &routines, interface, scheme: &scheme, isa };
        let name = interface.token(state).map_or("entry", |token| token.name());
        lowered.push(lower::routine(cx, func, name, state, &mut memory, &mut helper)?);
    }
    let (scalar, sites) = helper.finish();
    if memory.bytes() > memory::BYTES {
        return Err(Error::Unsuited("its frames, slots and tables are too large"));
    }
    Ok(Lowered {
        plan: Plan { isa, interface: interface.clone(), routines: lowered, memory, sites },
        scalar: scalar.verify()?,
    })
}
