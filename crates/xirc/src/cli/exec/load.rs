//! From the files to a program that can run: a new one, or one that was saved.
//!
//! A saved program is a [`Saved`] instance. Its source is the seal of FILE, its one buffer is the WebAssembly
//! instance, and its note is the WASI state. It carries its split module, so FILE is not translated again.

use std::path::Path;

use coro_runtime::{Interface, SaveError, Saved};
use xir_core::host::Buffer;
use xir_core::{Func, Seal, Verified, limits};
use xir_wasi::{Linker, Wasi};
use xir_wasm::Manifest;

use super::Args;
use crate::Pipeline;
use crate::cli::compile::{Layout, stages};
use crate::cli::input::Input;
use crate::cli::run::Engine;
use crate::cli::{Console, Failure, files, wasm};

/// The export at which a WASI command begins.
const START: &str = "_start";

/// How far a module has been compiled.
pub(super) enum Form {
    /// With its root.
    Source(Func),
    Split(Box<Interface>),
}

pub(super) struct Program {
    pub(super) seal: Seal,
    pub(super) module: Verified,
    pub(super) form: Form,
    pub(super) pipeline: Pipeline,
    pub(super) manifest: Manifest,
    pub(super) instance: Buffer,
    pub(super) wasi: Wasi,
    pub(super) saved: Option<Saved>,
}

impl Program {
    pub(super) fn new(args: &Args, console: &Console<'_>) -> Result<Self, Failure> {
        let (wasi, entry) = (args.new_wasi(args.open_folders()?), args.compile.entry.as_deref());
        let mut input = Input::translated(args.file(), entry, &args.translation())?;
        let refuse = |why: &dyn std::fmt::Display| Failure::refused(&input.name, why);
        let manifest =
            input.manifest.clone().ok_or_else(|| refuse(&"it is not WebAssembly; try `xirc run`"))?;
        Linker::new(&manifest).map_err(|why| refuse(&why))?;
        let entry = entry.unwrap_or(START);
        let export =
            manifest.function(entry).ok_or_else(|| wasm::no_export(&input.name, &manifest, entry))?;
        if !export.params.is_empty() {
            return Err(refuse(&format_args!("`{entry}` has parameters, so it is no WASI command")));
        }
        let instance = manifest.instance(args.max_memory).map_err(|why| refuse(&why))?;
        input.root = Some(export.symbol.clone());

        let mut pipeline = Pipeline::new(args.compile.options(&input, Layout::Aos));
        let source = input.take_module();
        let (module, form) = stages(&mut pipeline, &input, console, |pipeline| {
            if args.engine == Engine::Source && args.save.is_none() {
                let root = pipeline.root(&source)?;
                return Ok((source, Form::Source(root)));
            }
            let (split, interface) = pipeline.split_owned(source)?;
            Ok((split, Form::Split(interface.into())))
        })?;
        Ok(Self { seal: seal(&input.bytes), module, form, pipeline, manifest, instance, wasi, saved: None })
    }

    /// The program that was saved to `path`.
    pub(super) fn restored(args: &Args, path: &Path, console: &Console<'_>) -> Result<Self, Failure> {
        let refuse = |why: &dyn std::fmt::Display| {
            Failure::refused(format_args!("cannot restore {}", files::name(path)), why)
        };
        let seal = seal(&files::read(args.file(), limits::FILE_BYTES)?);
        let saved = Saved::from_bytes(&files::read(path, u64::MAX - 1)?).map_err(|why| refuse(&why))?;
        if saved.source() != seal {
            let file = files::name(args.file());
            return Err(refuse(&format_args!("it belongs to another program than `xirc exec {file}`")));
        }
        let manifest = Manifest::of(saved.module()).map_err(|why| refuse(&why))?;
        let manifest = manifest.ok_or_else(|| refuse(&SaveError::Malformed))?;
        let instance =
            saved.buffers().next().unwrap_or(Err(SaveError::Malformed)).map_err(|why| refuse(&why))?;
        let wasi = Wasi::restore(saved.note(), &args.open_folders()?).map_err(|why| match why {
            xir_wasi::SaveError::NoFolder(ref name) => refuse(&format_args!("{why}; add --dir HOST::{name}")),
            _ => refuse(&why),
        })?;
        if args.repeats_the_start() {
            console
                .note("warning: a restored program keeps the arguments and environment that it began with");
        }
        let (module, form) = (saved.module().clone(), Form::Split(saved.interface().clone().into()));
        let pipeline = Pipeline::new(args.compile.options_for(None, true, Layout::Aos));
        Ok(Self { seal, module, form, pipeline, manifest, instance, wasi, saved: Some(saved) })
    }
}

/// It is stored, so it must never change.
fn seal(file: &[u8]) -> Seal {
    Seal::of_bytes("xirc exec file 1", file)
}
