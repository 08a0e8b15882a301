//! The stage itself.

use coro_analysis::Certificate;
use frame_layout::inside::{self, Columns, Mode, Program, RoutineId};
use frame_layout::{Interface, InterfaceError, Layout, Storage};
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Func, Function, Op, Scalar, Seal, Shape, ShapeError, Shapes, Token, Verified, limits};

use crate::abi::{Abi, Roles};
use crate::tile::TileShapes;
use crate::{driver, link, unit};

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
    /// The split module is not valid, which is a fault of this crate.
    #[error("splitting made an invalid module: {0}")]
    Internal(String),
}

/// A verified module without coroutines, and how to run it.
#[derive(Clone, Debug)]
pub struct Split {
    pub(crate) module: Verified,
    pub(crate) interface: Interface,
    pub(crate) certificate: Seal,
    pub(crate) roles: SecondaryMap<Func, Option<Roles>>,
    pub(crate) hidden: SecondaryMap<Token, bool>,
}

impl Split {
    /// The module. It has only the functions that the root reaches.
    pub fn module(&self) -> &Verified {
        &self.module
    }

    /// Replaces the module and its interface with what `coro_lower::Lowered::finish` makes of them. That only renames
    /// and adds functions, so the result can still be checked.
    pub fn finish<E>(
        self,
        finish: impl FnOnce(Verified, Interface) -> Result<(Verified, Interface), E>,
    ) -> Result<Self, E> {
        let (module, interface) = finish(self.module, self.interface)?;
        Ok(Self { module, interface, ..self })
    }

    /// Its entries and frames.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// The module and its interface. The module is not copied when a later stage changes it.
    pub fn into_parts(self) -> (Verified, Interface) {
        (self.module, self.interface)
    }
}

/// Splits the root of `certificate` into plain functions over the frame of `layout`.
pub fn split(
    module: &Verified,
    certificate: &Certificate,
    layout: &Layout,
    options: &Options,
) -> Result<Split, Error> {
    let _span = tracing::info_span!("split").entered();
    xir_core::parallel::prepare();
    if !certificate.is_for(module) {
        return Err(Error::OtherCertificate);
    }
    if !layout.is_for(module, certificate) {
        return Err(Error::OtherLayout);
    }
    let ((program, frame), prefix) = (inside::open(layout), link::prefix(module));
    let interface = inside::interface(layout, options.storage, &prefix, options.fused && options.count)?;
    let mode = Mode::new(program, frame, hidden(program, options)?);

    let mut shapes = module.shapes.clone();
    let tile = TileShapes::new(&mut shapes, Columns::new(layout, options.storage), options.storage)?;
    let out = shapes.record(vec![Scalar::I64.into(); interface.out_words()])?;
    let types = (tile, out, byte_arrays(program, &mut shapes)?);
    let mut generated: Vec<_> = link::externs(&interface).map(|func| (func, None)).collect();
    let abi = Abi::new(&mode, &interface, &prefix, types, module.funcs.len() + generated.len());

    let routines = (0..program.routines.len()).into_par_iter().map(|id| unit::emit(&abi, RoutineId::new(id)));
    let routines = routines.collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
    let entries = [driver::start(&abi), driver::step(&abi)];
    generated.extend(routines.chain(entries).map(|(func, roles)| (func, Some(roles))));
    drop(abi);
    if generated.par_iter().any(|(func, _)| slot_bytes(func, &shapes) > limits::LOCAL_BYTES.into()) {
        return Err(Error::SlotsTooLarge(interface.root().into()));
    }

    let (split, roles) = link::link(module, shapes, generated);
    let module = split.verify().map_err(|errors| Error::Internal(errors.to_string()))?;
    Ok(Split { module, interface, certificate: certificate.seal(), roles, hidden: mode.hidden })
}

fn slot_bytes(func: &Function, shapes: &Shapes) -> u64 {
    let slots = func.blocks.values().flat_map(|block| &block.insts).filter_map(|inst| match inst.op {
        Op::Alloca { dst } => func.values.ty(dst).pointee(),
        _ => None,
    });
    slots.map(|shape| u64::from(shapes.size(shape))).sum()
}

/// The tokens whose suspension becomes a jump.
fn hidden(program: &Program, options: &Options) -> Result<SecondaryMap<Token, bool>, Error> {
    let names = &program.module.tokens;
    let visible: HashSet<&String> = options.visible.iter().collect();
    let found: HashSet<&String> = names.values().filter(|name| visible.contains(name)).collect();
    if let Some(unknown) = options.visible.iter().find(|name| !found.contains(name)) {
        return Err(Error::NoSuchToken(unknown.clone()));
    }
    let mut hidden = SecondaryMap::new();
    if options.fused {
        program.numbers.suspending.iter().for_each(|&token| hidden[token] = !visible.contains(&names[token]));
        for routine in program.routines.values() {
            let suspends = routine.points.keys().filter_map(|point| routine.suspend(point));
            suspends.for_each(|suspend| hidden[suspend.token] &= suspend.extensions.is_empty());
        }
        program.boundary_tokens().for_each(|token| hidden[token] = false);
    }
    Ok(hidden)
}

/// An array of bytes for each size of atom that is not a scalar.
fn byte_arrays(program: &Program, shapes: &mut Shapes) -> Result<HashMap<u32, Shape>, ShapeError> {
    let atoms = program.routines.values().flat_map(|routine| (0..).map_while(|item| routine.atom(item)));
    let sizes = atoms.filter(|atom| atom.scalar.is_none()).map(|atom| atom.range.len() as u32);
    sizes.map(|size| Ok((size, shapes.array(size.into(), Scalar::I8)?))).collect()
}
