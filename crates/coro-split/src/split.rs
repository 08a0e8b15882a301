//! The stage itself.

use std::sync::OnceLock;

use coro_analysis::Certificate;
use coro_check::Witness;
use coro_prepare::CoroId;
use frame_layout::{Columns, Interface, InterfaceError, Layout, Storage};
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{
    Func, Function, Module, Op, Scalar, Seal, Shape, ShapeError, Shapes, Token, Verified, limits,
};

use crate::abi::{Abi, Roles};
use crate::driver;
use crate::emit::{self, Emitted};
use crate::link::{self, PlainFunctions};
use crate::plan::{self, Fusion};
use crate::tile::TileShapes;
use crate::witness::witness;

/// How to split.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How frames lie in memory.
    pub storage: Storage,
    /// Turn each suspension that has no Extension into a jump, unless it is [`Self::visible`].
    pub fused: bool,
    /// The names of the tokens that the host must see even in fused code.
    pub visible: Vec<String>,
    /// Count the suspensions that become jumps: see [`Interface::counter`].
    pub count: bool,
}

/// Why a module cannot be split.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The certificate was made for another module.
    #[error("the certificate is for another module")]
    OtherCertificate,
    /// The layout was made from another module or certificate.
    #[error("the layout is for another module, root or certificate")]
    OtherLayout,
    /// [`Options::visible`] names something that is not a token.
    #[error("the module has no token `{0}`")]
    NoSuchToken(String),
    /// The frames do not make a tile.
    #[error(transparent)]
    Interface(#[from] InterfaceError),
    /// A type of the split module is past a limit.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// A function of the split module, which can join several `coro`s, is past [`limits::LOCAL_BYTES`].
    #[error("the slots of @{0} and the coros that it calls are over the limit of {max} bytes", max = limits::LOCAL_BYTES)]
    SlotsTooLarge(String),
    /// A save or a restore is wrong, which is a fault of this crate or of the layout.
    #[error(transparent)]
    Unsound(#[from] coro_check::Error),
    /// The split module is not valid, which is a fault of this crate.
    #[error("splitting made an invalid module: {0}")]
    Internal(String),
}

/// A verified module without coroutines, and how to run it.
#[derive(Clone, Debug)]
pub struct Split {
    /// The module, in which the `plain` functions are still externs.
    pub(crate) module: Verified,
    plain: Option<PlainFunctions>,
    /// The two together, once they have been asked for.
    linked: OnceLock<Verified>,
    pub(crate) interface: Interface,
    pub(crate) certificate: Seal,
    pub(crate) roles: SecondaryMap<Func, Option<Roles>>,
    pub(crate) hidden: SecondaryMap<Token, bool>,
}

impl Split {
    /// The module. It has only the functions that the root reaches.
    pub fn module(&self) -> &Verified {
        let Some(plain) = &self.plain else { return &self.module };
        self.linked.get_or_init(|| plain.clone().define_in(self.module.clone()))
    }

    /// The instructions of [`Self::module`]. Counting them copies nothing from the source.
    pub fn inst_count(&self) -> usize {
        self.module.inst_count() + self.plain.as_ref().map_or(0, PlainFunctions::inst_count)
    }

    fn link(self) -> Self {
        let module = match (self.linked.into_inner(), self.plain) {
            (Some(linked), _) => linked,
            (None, Some(plain)) => plain.define_in(self.module),
            (None, None) => self.module,
        };
        Self { module, plain: None, linked: OnceLock::new(), ..self }
    }

    /// Replaces the module and its interface with what `coro_lower::Lowered::finish` makes of them. That only renames
    /// and adds functions, so the result can still be checked.
    pub fn finish<E>(
        self,
        finish: impl FnOnce(Verified, Interface) -> Result<(Verified, Interface), E>,
    ) -> Result<Self, E> {
        let linked = self.link();
        let (module, interface) = finish(linked.module, linked.interface)?;
        Ok(Self { module, interface, ..linked })
    }

    /// Its entries and frames.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// The module and its interface. The module is not copied when a later stage changes it. If the source, its
    /// certificate and its layout have been dropped, its plain functions are moved from the source and not copied.
    pub fn into_parts(self) -> (Verified, Interface) {
        let Self { module, interface, .. } = self.link();
        (module, interface)
    }
}

/// Splits the root of `certificate` into plain functions over the frame of `layout`, and has `coro-check` check every
/// save and restore in them.
pub fn split(
    module: &Verified,
    certificate: &Certificate,
    layout: &Layout,
    options: &Options,
) -> Result<Split, Error> {
    split_timed(module, certificate, layout, options, || {})
}

/// [`split`], for a driver that times the stages. It calls `tick` just before the check and just after it.
#[doc(hidden)]
pub fn split_timed(
    module: &Verified,
    certificate: &Certificate,
    layout: &Layout,
    options: &Options,
    mut tick: impl FnMut(),
) -> Result<Split, Error> {
    split_checked_by(module, certificate, layout, options, |witness| {
        tick();
        let outcome = coro_check::check(&witness);
        drop(witness);
        tick();
        outcome
    })
}

/// [`split`], with a `check` that tests can wrap.
pub(crate) fn split_checked_by(
    module: &Verified,
    certificate: &Certificate,
    layout: &Layout,
    options: &Options,
    check: impl FnOnce(Witness<'_>) -> Result<(), coro_check::Error>,
) -> Result<Split, Error> {
    let _span = tracing::info_span!("split").entered();
    xir_core::parallel::prepare();
    if !certificate.is_for(module) {
        return Err(Error::OtherCertificate);
    }
    if !layout.is_for(module, certificate) {
        return Err(Error::OtherLayout);
    }
    let interface = layout.interface(options.storage, options.fused && options.count)?;
    let visible = visible_tokens(module, options)?;
    let fusion = Fusion::new(layout, |token| options.fused && !visible.contains(&module.tokens[token]));

    let mut shapes = layout.prepared().module().shapes.clone();
    let tile = TileShapes::new(&mut shapes, Columns::new(layout, options.storage), options.storage)?;
    let out = shapes.record(vec![Scalar::I64.into(); interface.out_words()])?;
    let types = (tile, out, byte_arrays(layout, &mut shapes)?);
    let abi = Abi::new(&fusion, plan::plan(&fusion, module.inst_count()), &interface, types);

    let coros = (0..abi.plan.len()).into_par_iter().map(CoroId::new);
    let mut emitted: Vec<_> = coros.flat_map_iter(|id| emit::emit(&abi, id)).collect();
    let (id, root) = (certificate.root(), &module.funcs[certificate.root()]);
    let entries = [driver::start(&abi, id, root), driver::step(&abi, root)];
    emitted.extend(entries.map(|entry| Emitted::driver(CoroId::ROOT, entry, Default::default())));
    let witness = witness(&abi, &shapes, &emitted);
    // Memory is at its peak here, and the check can reuse the plan's.
    drop(abi);
    check(witness)?;
    let generated = emitted.into_par_iter().map(Emitted::finish).collect::<Result<Vec<_>, _>>();
    let generated = generated.map_err(|error| Error::Internal(error.to_string()))?;
    if generated.par_iter().any(|(func, _)| slot_bytes(func, &shapes) > limits::LOCAL_BYTES.into()) {
        return Err(Error::SlotsTooLarge(interface.root().into()));
    }

    let (generated, roles): (_, Vec<_>) = generated.into_iter().unzip();
    let roles = roles.into_iter().enumerate().map(|(at, roles)| (Func::new(at), Some(roles))).collect();
    let (split, plain) = link::link(module, layout.prepared(), shapes, generated);
    let module = split.verify().map_err(|errors| Error::Internal(errors.to_string()))?;
    let (plain, linked, certificate) = (Some(plain), OnceLock::new(), certificate.seal());
    Ok(Split { module, plain, linked, interface, certificate, roles, hidden: fusion.hidden })
}

fn slot_bytes(func: &Function, shapes: &Shapes) -> u64 {
    let slots = func.blocks.values().flat_map(|block| &block.insts).filter_map(|inst| match inst.op {
        Op::Alloca { dst } => func.values.ty(dst).pointee(),
        _ => None,
    });
    slots.map(|shape| u64::from(shapes.size(shape))).sum()
}

fn visible_tokens<'a>(module: &Module, options: &'a Options) -> Result<HashSet<&'a String>, Error> {
    let visible: HashSet<&String> = options.visible.iter().collect();
    let found: HashSet<&String> = module.tokens.values().filter(|name| visible.contains(name)).collect();
    match options.visible.iter().find(|name| !found.contains(name)) {
        Some(unknown) => Err(Error::NoSuchToken(unknown.clone())),
        None => Ok(visible),
    }
}

/// An array of bytes for each size of slice that is not a scalar.
fn byte_arrays(layout: &Layout, shapes: &mut Shapes) -> Result<HashMap<u32, Shape>, ShapeError> {
    let slices =
        layout.prepared().coros().flat_map(|coro| (0..).map_while(move |item| coro.body.items.slice(item)));
    let sizes = slices.filter(|slice| slice.scalar.is_none()).map(|slice| slice.range.len() as u32);
    sizes.map(|size| Ok((size, shapes.array(size.into(), Scalar::I8)?))).collect()
}
