//! An instance on the interpreter.

use std::cell::Cell;

use xir_core::host::{Arg, Buf, Buffer, Fault, Host, Registry};
use xir_core::{Func, Trap, Verified};
use xir_interp::{Event, Interpreter};
use xir_wasm::{Manifest, Options, PAGE_BYTES, translate};

pub(crate) struct Instance {
    pub(crate) module: Verified,
    pub(crate) manifest: Manifest,
    pub(crate) buffer: Buffer,
}

impl Instance {
    pub(crate) fn with(text: &str, options: &Options) -> Self {
        let (module, manifest) = translate(text.as_bytes(), options).unwrap();
        Self { buffer: manifest.instance(4 * PAGE_BYTES).unwrap(), module, manifest }
    }

    pub(crate) fn new(text: &str) -> Self {
        Self::with(text, &Options::default())
    }

    pub(crate) fn call_with(
        &mut self,
        host: impl Host,
        export: &str,
        args: &[i32],
    ) -> Result<Vec<i64>, Fault> {
        let root = self.root(export);
        let args: Vec<Arg<'_>> =
            args.iter().map(|&arg| arg.into()).chain([self.buffer.share().into()]).collect();
        Ok(Interpreter::new(&self.module, host).call(root, &args)?.iter().map(|it| it.signed()).collect())
    }

    pub(crate) fn call(&mut self, export: &str, args: &[i32]) -> Result<Vec<i64>, Trap> {
        self.call_with((), export, args).map_err(|fault| fault.trap().unwrap())
    }

    /// Calls `export`, and has `answer` serve each suspension: with the import's results, or with a value to throw.
    pub(crate) fn drive(
        &mut self,
        export: &str,
        args: &[i32],
        mut answer: impl FnMut(Buf<'_>) -> Result<i32, i64>,
    ) -> Result<Vec<i64>, Fault> {
        let (root, buffer, result) = (self.root(export), self.buffer.share(), Cell::new(0));
        let host = Registry::new().handler("env.wait", |results| {
            results.fill(result.get().into());
            Ok(())
        });
        let mut interpreter = Interpreter::new(&self.module, host);
        let args: Vec<Arg<'_>> = args.iter().map(|&arg| arg.into()).chain([buffer.into()]).collect();
        let mut call = interpreter.start(root, &args)?;
        while interpreter.step(&mut call)? != Event::Returned {
            match answer(buffer) {
                Ok(value) => result.set(value),
                Err(thrown) => call.throw(thrown)?,
            }
        }
        Ok(call.results().iter().map(|it| it.signed()).collect())
    }

    pub(crate) fn root(&self, export: &str) -> Func {
        self.module.func(&self.manifest.function(export).unwrap().symbol).unwrap()
    }

    /// An instance of a module whose import `env.wait` suspends.
    pub(crate) fn waiting(text: &str) -> Self {
        let mut options = Options::default();
        options.suspend.push("env.wait".into());
        Self::with(text, &options)
    }
}
