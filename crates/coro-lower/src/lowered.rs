//! The result of lowering, and how it completes the root's split module.

use coro_abi::Interface;
use xir_core::Scalar::I64;
use xir_core::{Func, FuncKind, Pos, Type, Value, Verified};

use crate::Error;
use crate::program::Program;
use crate::unit::Lowering;

/// A module whose root the analysis, the layout and the splitter take. The functions of the source keep their ids.
#[derive(Debug)]
pub struct Lowered {
    pub(crate) module: Verified,
    pub(crate) root: Func,
    /// The root in the source.
    pub(crate) name: String,
    pub(crate) protocol: xir_core::Protocol,
    pub(crate) lowering: Lowering,
    pub(crate) has_arena: bool,
    pub(crate) recurses: bool,
    pub(crate) children: Vec<Func>,
    pub(crate) activations: Vec<Activation>,
}

/// A place where a recursive coro can wait, and so one kind of record in the arena.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Activation {
    /// The coro.
    pub func: Func,
    /// The position of its call or suspension.
    pub pos: Option<Pos>,
    /// The `alloca`s whose content the record holds, each with its offset.
    pub slots: Vec<(Value, u32)>,
    /// Whether the next record in the chain is its callee's, which takes a `ref`. Otherwise that is a caller's.
    pub precedes_callee: bool,
}

impl Lowered {
    /// The module. Only its plain functions use version 2.
    pub fn module(&self) -> &Verified {
        &self.module
    }

    /// The function to split. It may take a `ref`, so lay it out with `ref_params`.
    pub fn root(&self) -> Func {
        self.root
    }

    /// Whether coros recurse. If so, an analysis of [`Self::module`] finds more transitions than one of
    /// [`crate::control_flow`] does.
    pub fn recurses(&self) -> bool {
        self.recurses
    }

    /// The coro of each child, in the order in which the [`crate::Splitter`] got them.
    #[doc(hidden)]
    pub fn children(&self) -> &[Func] {
        &self.children
    }

    /// The kinds of record, by the number that each holds, from 1.
    #[doc(hidden)]
    pub fn activations(&self) -> &[Activation] {
        &self.activations
    }

    /// Turns the split module of [`Self::root`], and its interface, into those of the source's root. Functions are only
    /// renamed and added.
    pub fn finish(&self, split: Verified, interface: Interface) -> Result<(Verified, Interface), Error> {
        let mut interface = interface.with_root(&self.name).with_arena(self.has_arena);
        if !self.lowering.has_port && self.protocol.yields.is_empty() {
            return Ok((split, interface));
        }
        interface = interface.with_port(&self.protocol.yields, &self.protocol.takes)?;
        let numbers: hashbrown::HashMap<String, u32> =
            interface.tokens().iter().map(|it| it.name().to_owned()).zip(1..).collect();
        for exchange in &self.lowering.exchanges {
            if let Some(&number) = numbers.get(&self.module.tokens[exchange.token]) {
                interface = interface.with_exchange(number, exchange.is_yield, exchange.catches)?;
            }
        }
        let mut program = Program::new(split.into_module(), self.root);
        for entry in [interface.start(), interface.step()] {
            pass_port(&mut program, entry, &interface, self.lowering.has_port)?;
        }
        Ok((program.module.verify()?, interface))
    }
}

/// Replaces the entry `name` with one whose `%out` holds the port, and which passes that on if the root `takes` it.
fn pass_port(program: &mut Program, name: &str, interface: &Interface, takes: bool) -> Result<(), Error> {
    const OUT: usize = 2;
    let foreign = || Error::Internal(format!("@{name} is not an entry of the lowered root"));
    let inner = program.module.func(name).ok_or_else(foreign)?;
    let mut params = program.operand_types(inner.into());
    let port = takes.then(|| params.pop().and_then(Type::pointee).ok_or_else(foreign)).transpose()?;
    let results = params.get(OUT).and_then(|ty| ty.pointee()).ok_or_else(foreign)?;
    params[OUT] = Type::Ref(program.module.shapes.record(vec![I64.into(); interface.out_words()])?);
    let mut code = program.add(name, FuncKind::Fn, &params, &program.module.funcs[inner].results.clone());
    let mut args = code.params();
    let out = args[OUT];
    args.extend(port.zip(interface.port()).map(|(port, word)| code.view(out, 8 * word as u32, port)));
    args[OUT] = code.view(out, 0, results);
    code.tail_call(inner, args);
    let outer = code.id;
    program.module.funcs[inner].name = std::mem::replace(&mut program.module.funcs[outer].name, name.into());
    Ok(())
}
