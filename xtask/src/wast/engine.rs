//! A module, compiled once for all its exports.

use std::ops::ControlFlow;

use xir_interp::{Event, Interpreter, Limits};
use xir_wasm::ANY_EXPORT;
use xirc::runtime::{Engine as _, Native, Pool, Session};
use xirc::xir::host::{Buf, Fault};
use xirc::xir::{Func, Verified};
use xirc::{Options, Pipeline};

use super::imports::Imports;

/// Far more calls than a script makes, unless it means to exhaust the stack.
const DEPTH: u32 = 20_000;

#[derive(Clone, Copy)]
pub(super) enum Engine {
    Interpreter,
    Native,
}

pub(super) enum Code {
    Interpreted(Verified, Func),
    Native(Box<Native>),
}

impl Code {
    pub(super) fn compile(engine: Engine, module: Verified) -> Result<Self, xirc::Error> {
        let mut options = Options::default();
        options.entry = ANY_EXPORT.into();
        options.opt.loop_tail_calls = false;
        let mut pipeline = Pipeline::new(options);
        match engine {
            Engine::Interpreter => pipeline.root(&module).map(|root| Self::Interpreted(module, root)),
            Engine::Native => pipeline.compile(&module).map(|native| Self::Native(native.into())),
        }
    }

    /// Calls [`ANY_EXPORT`].
    pub(super) fn call(&self, export: i32, buffers: [Buf<'_>; 2], host: Imports<'_>) -> Result<(), Fault> {
        match self {
            Self::Interpreted(module, root) => {
                let mut limits = Limits::default();
                limits.depth = DEPTH;
                let args = [export.into(), buffers[0].into(), buffers[1].into()];
                let mut interpreter = Interpreter::new(module, host).with_limits(limits);
                let mut call = interpreter.start(*root, &args)?;
                while let Event::Suspended { token, .. } = interpreter.step(&mut call)? {
                    match interpreter.host().serve(&module.tokens[token], call.exports()) {
                        Err(Fault::Throw(thrown)) => call.throw(thrown)?,
                        served => served?,
                    }
                }
                Ok(())
            }
            Self::Native(native) => {
                let mut pool = Pool::new(native.interface(), 1).map_err(Fault::host)?;
                let mut session = Session::new(&**native, &buffers, host)?;
                let state = session.run(&mut pool.frame(0), Some(&[export.into()]), |host, frame, _| {
                    let token = frame.token().map_or("", |token| token.name());
                    host.serve(token, frame.exports()).map(ControlFlow::Continue)
                });
                state.map(drop)
            }
        }
    }
}
