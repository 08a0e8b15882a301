//! The engine that interprets a split module.

use coro_runtime::{Engine, Interface, Runner};
use smallvec::SmallVec;
use xir_core::host::{Arg, Buf, Fault, Host, Memory};
use xir_core::{Const, Func, Function, Scalar, Verified};
use xir_interp::Interpreter;

/// A split module as an [`Engine`] that runs on any host, by interpreting it.
#[derive(Clone, Debug)]
pub struct Interpreted {
    module: Verified,
    interface: Interface,
    start: Func,
    step: Func,
}

impl Interpreted {
    /// The engine for `module`, which has the entries that `interface` names.
    pub fn new(module: Verified, interface: Interface) -> Result<Self, Fault> {
        let missing = |name| Fault::Mismatch(format!("the split module has no entry `@{name}`").into());
        let entry = |name| module.func(name).ok_or_else(|| missing(name));
        let (start, step) = (entry(interface.start())?, entry(interface.step())?);
        Ok(Self { module, interface, start, step })
    }
}

impl Engine for Interpreted {
    type Runner<'a, H: Host + 'a> = InterpretedRunner<'a, H>;

    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn bind<'a, H: Host + 'a>(&'a self, buffers: &[Buf<'a>], host: H) -> Result<Self::Runner<'a, H>, Fault> {
        let (interpreter, out) = (Interpreter::new(&self.module, host), vec![0; self.interface.out_words()]);
        Ok(InterpretedRunner { engine: self, interpreter, buffers: buffers.to_vec(), out })
    }

    fn uses_floats(&self) -> bool {
        let is_float = |func: &Function, value| func.values.scalar(value).is_some_and(Scalar::is_float);
        self.module.funcs.values().any(|func| func.values.keys().any(|value| is_float(func, value)))
    }
}

/// The [`Runner`] of [`Interpreted`].
#[derive(Debug)]
pub struct InterpretedRunner<'a, H> {
    engine: &'a Interpreted,
    interpreter: Interpreter<'a, H>,
    buffers: Vec<Buf<'a>>,
    out: Vec<u64>,
}

impl<H: Host> InterpretedRunner<'_, H> {
    /// Calls `entry` with the root's buffers and as many of its scalars as are given, each in its place.
    fn call(
        &mut self,
        entry: Func,
        tile: &mut [u8],
        lane: usize,
        scalars: &[Const],
        arena: &mut [u8],
    ) -> Result<u32, Fault> {
        let (tile, out) = (Memory::new(tile), Buf::new(&mut self.out).memory());
        let mut args =
            SmallVec::<[_; 16]>::from_slice(&[Arg::Ref(tile), (lane as i64).into(), Arg::Ref(out)]);
        let (mut scalars, mut buffers) = (scalars.iter(), self.buffers.iter());
        args.extend(self.engine.interface.params().iter().filter_map(|param| match param.ty().scalar() {
            Some(_) => scalars.next().map(|&value| Arg::Scalar(value)),
            None => buffers.next().map(|&buf| Arg::Buf(buf)),
        }));
        match self.interpreter.call_with_arena(entry, &args, Memory::new(arena))? {
            [token] => Ok(token.bits() as u32),
            _ => Err(Fault::Mismatch("an entry of a split module returns one token".into())),
        }
    }
}

impl<H: Host> Runner for InterpretedRunner<'_, H> {
    type Host = H;

    fn start(&mut self, tile: &mut [u8], lane: usize, scalars: &[Const]) -> Result<u32, Fault> {
        self.call(self.engine.start, tile, lane, scalars, &mut [])
    }

    fn step(&mut self, tile: &mut [u8], lane: usize) -> Result<u32, Fault> {
        self.call(self.engine.step, tile, lane, &[], &mut [])
    }

    fn with_arena(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
        arena: &mut [u8],
    ) -> Result<u32, Fault> {
        let entry = if scalars.is_some() { self.engine.start } else { self.engine.step };
        self.call(entry, tile, lane, scalars.unwrap_or_default(), arena)
    }

    fn out(&self) -> &[u64] {
        &self.out
    }

    fn host(&mut self) -> &mut H {
        self.interpreter.host()
    }

    fn host_and_out(&mut self) -> (&mut H, &mut [u64]) {
        (self.interpreter.host(), &mut self.out)
    }
}
