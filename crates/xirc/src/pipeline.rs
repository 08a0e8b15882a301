//! The stages, in order.

mod back_end;
mod roots;
mod units;

use std::convert::Infallible;
use std::fmt;
use std::time::{Duration, Instant};

use coro_analysis::Certificate;
use coro_runtime::Native;
use coro_split::Split;
use frame_layout::{Interface, Layout, Storage};
use xir_core::cfg::Cfg;
use xir_core::host::Fault;
use xir_core::{Func, FuncKind, Term, Verified};

pub use self::back_end::MachineCode;
pub(crate) use self::back_end::entries_of;
use crate::children::ChildStages;
use crate::{Error, Interpreted, Stage, dump, trace};

/// What to compile, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The name of the root; `main` by default.
    pub entry: String,
    /// The options of the analysis.
    pub analysis: coro_analysis::Options,
    /// The options of splitting: storage and fusing. A tile gets fewer lanes if it would be over its limit.
    pub split: coro_split::Options,
    /// The options of the optimiser.
    pub opt: xir_opt::Options,
    /// The options of vector code.
    pub lanes: lanes_target::Options,
    /// The stages whose results to keep as text: see [`Pipeline::take_dumps`].
    pub dump: Vec<Stage>,
    /// Give the interface the tables from which [a trace](coro_runtime::Frame::trace) is read.
    pub trace: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            entry: "main".into(),
            analysis: Default::default(),
            split: Default::default(),
            opt: Default::default(),
            lanes: Default::default(),
            dump: Vec::new(),
            trace: false,
        }
    }
}

/// A module split into continuations, with what it was split by.
#[derive(Debug)]
#[non_exhaustive]
pub struct Continuations {
    /// The transitions that can run. With version 2 of XIR it is that of the lowered module; if coros recurse,
    /// [`Pipeline::certify`] may find fewer.
    pub certificate: Certificate,
    /// The frame.
    pub layout: Layout,
    /// The split module and its interface.
    pub split: Split,
    /// The frame of each child, each after those in its slots.
    pub children: Vec<Layout>,
}

impl Continuations {
    /// The engine that interprets the split module.
    pub fn interpreted(&self) -> Result<Interpreted, Fault> {
        Interpreted::new(self.split.module().clone(), self.split.interface().clone())
    }
}

/// Runs stages, each followed by its check, and keeps their times.
#[derive(Debug)]
pub struct Pipeline {
    pub(crate) options: Options,
    times: Vec<(&'static str, Duration)>,
    dumps: Vec<(Stage, String)>,
}

impl Pipeline {
    /// A pipeline that has run nothing yet.
    pub fn new(options: Options) -> Self {
        Self { options, times: Vec::new(), dumps: Vec::new() }
    }

    /// The function of `source` that [`Options::entry`] names, if a host can start it.
    pub fn root(&self, source: &Verified) -> Result<Func, Error> {
        let name = &self.options.entry;
        let root = source.func(name).filter(|&root| source.funcs[root].kind != FuncKind::Extern);
        let root = root.ok_or_else(|| Error::NoRoot(name.into()))?;
        let func = &source.funcs[root];
        match func.params.iter().find(|&&param| func.values.ty(param).pointee().is_some()) {
            Some(&param) => Err(Error::RootTakesRef { root, name: func.show(param).to_string() }),
            None => Ok(root),
        }
    }

    /// Finds the transitions of `source` that can run. With version 2 of XIR the certificate is for
    /// [`coro_lower::control_flow`], which has the same tokens.
    pub fn certify(&mut self, source: &Verified) -> Result<Certificate, Error> {
        let root = self.root(source)?;
        if !coro_lower::is_needed(source) {
            return self.analyze(source, root);
        }
        let (module, root) = self.run(Stage::Lower, || coro_lower::control_flow(source, root))?;
        self.analyze(&module, root)
    }

    /// Lowers and certifies `source`, lays out its frame and splits it.
    pub fn split(&mut self, source: &Verified) -> Result<Continuations, Error> {
        let root = self.root(source)?;
        if !coro_lower::is_needed(source) {
            let front = self.split_lowered(source, root)?;
            return Ok(self.add_trace(front, source, None));
        }
        let mut children = ChildStages::new(&self.options);
        let lowered = self.run(Stage::Lower, || coro_lower::lower(source, root, &mut children));
        self.dumps.append(&mut children.dumps);
        let lowered = lowered?;
        self.dump(Stage::Lower, || lowered.module());
        // Lowering moves the tokens of recursive coros away from their transfers.
        if lowered.recurses() && has_exported_transfer(source) {
            self.certify(source)?;
        }
        let mut front = self.split_lowered(lowered.module(), lowered.root())?;
        front.split = front
            .split
            .finish(|module, interface| lowered.finish(module, interface))
            .map_err(Error::of(Stage::Lower))?;
        Ok(self.add_trace(Continuations { children: children.layouts, ..front }, source, Some(&lowered)))
    }

    /// The split module and its interface. It frees the rest first, so that a source which the caller has dropped
    /// gives up its plain functions without a copy.
    pub(crate) fn link(&mut self, continuations: Continuations) -> (Verified, Interface) {
        let start = Instant::now();
        // The block makes it a temporary, so the other fields are dropped here and not on return.
        let Continuations { split, .. } = { continuations };
        let parts = split.into_parts();
        if let Some((_, time)) = self.times.iter_mut().rfind(|time| time.0 == Stage::Split.name()) {
            *time += start.elapsed();
        }
        parts
    }

    /// [`Self::split`] and [`Self::link`], for a caller that has no more use for `source`.
    pub(crate) fn split_owned(&mut self, source: Verified) -> Result<(Verified, Interface), Error> {
        let continuations = self.split(&source)?;
        drop(source);
        Ok(self.link(continuations))
    }

    fn add_trace(
        &self,
        mut front: Continuations,
        source: &Verified,
        lowered: Option<&coro_lower::Lowered>,
    ) -> Continuations {
        if self.options.trace {
            let tables =
                trace::tables(source, &front.layout, lowered.map(|lowered| (lowered, &front.children[..])));
            let Ok(split) = front.split.finish(|module, interface| {
                Ok::<_, Infallible>((module, interface.with_trace_tables(tables)))
            });
            front.split = split;
        }
        front
    }

    fn analyze(&mut self, module: &Verified, root: Func) -> Result<Certificate, Error> {
        let options = self.options.analysis.clone();
        let certificate = self.run(Stage::Analysis, || coro_analysis::analyze(module, root, &options))?;
        self.dump(Stage::Analysis, || dump::certificate(&certificate));
        Ok(certificate)
    }

    /// The stages of [`Self::split`] that follow lowering.
    pub(crate) fn split_lowered(&mut self, module: &Verified, root: Func) -> Result<Continuations, Error> {
        let certificate = self.analyze(module, root)?;

        self.dump(Stage::Prepare, || dump::prepare(&certificate));
        let mut options = frame_layout::Options::default();
        options.ref_params = true;
        let layout = self.run(Stage::Layout, || frame_layout::layout(module, &certificate, &options))?;
        self.dump(Stage::Layout, || frame_layout::explain(&layout));
        self.check(Stage::Layout, "layout_check", || frame_layout::check(module, &certificate, &layout))?;

        let options = fit_tile(self.options.split.clone(), &layout);
        let mut ticks = Vec::new();
        let split = self.run(Stage::Split, || {
            coro_split::split_timed(module, &certificate, &layout, &options, || ticks.push(Instant::now()))
        })?;
        if let ([start, end], Some((_, whole))) = (&ticks[..], self.times.last_mut()) {
            *whole -= *end - *start;
            self.times.push(("save_check", *end - *start));
        }
        self.dump(Stage::Split, || split.module());
        self.check(Stage::Split, "split_check", || coro_split::check(&certificate, &split))?;

        Ok(Continuations { certificate, layout, split, children: Vec::new() })
    }

    /// Optimises a `split` module, and writes it as kernels for Vulkan.
    #[cfg(feature = "vulkan")]
    pub fn kernels(
        &mut self,
        split: Verified,
        interface: &Interface,
        options: &xir_spirv::Options,
    ) -> Result<xir_spirv::Kernels, Error> {
        let (entries, mut opt) = ([interface.start(), interface.step()], self.options.opt.clone());
        opt.refs_apart_from_buffers = true;
        let module = self.run(Stage::Opt, || xir_opt::optimize(split, &entries, &opt))?;
        self.dump(Stage::Opt, || &module);
        self.run(Stage::Spirv, || xir_spirv::compile(&module, interface, options))
    }

    /// Every stage, from `source` to an engine that runs checked machine code.
    pub fn compile(&mut self, source: &Verified) -> Result<Native, Error> {
        let (split, interface) = self.split_owned(source.clone())?;
        self.native(split, interface)
    }

    /// Its options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The wall time of each stage and check so far, by name and in order.
    pub fn times(&self) -> &[(&'static str, Duration)] {
        &self.times
    }

    /// Takes the results of the stages in [`Options::dump`] that have run, even if a later one failed.
    pub fn take_dumps(&mut self) -> impl Iterator<Item = (Stage, String)> {
        self.dumps.drain(..)
    }

    pub(crate) fn run<T, E>(&mut self, stage: Stage, work: impl FnOnce() -> Result<T, E>) -> Result<T, Error>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        self.check(stage, stage.name(), work)
    }

    pub(crate) fn check<T, E>(
        &mut self,
        stage: Stage,
        name: &'static str,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, Error>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        xir_core::parallel::prepare();
        let start = Instant::now();
        let result = work();
        self.times.push((name, start.elapsed()));
        result.map_err(Error::of(stage))
    }

    pub(crate) fn dump<D: fmt::Display>(&mut self, stage: Stage, result: impl FnOnce() -> D) {
        if self.options.dump.contains(&stage) {
            self.dumps.push((stage, result().to_string()));
        }
    }
}

/// Whether a branch leads to the `resume` of a `suspend` with exports, which the analysis may have to refuse.
fn has_exported_transfer(module: &Verified) -> bool {
    module.funcs.values().filter(|func| func.kind == FuncKind::Coro).any(|func| {
        let cfg = Cfg::of(func);
        let exports = |term: &Term| matches!(term, Term::Suspend(suspend) if !suspend.exports.is_empty());
        let mut terms = func.blocks.values().map(|block| &block.term).filter(|term| exports(term));
        terms.any(|term| cfg.preds(term.edges()[0].to).len() > 1)
    })
}

fn fit_tile(mut options: coro_split::Options, layout: &Layout) -> coro_split::Options {
    if let Storage::Soa { lanes } = &mut options.storage {
        *lanes = (frame_layout::TILE_BYTES / layout.frame_bytes()).min(*lanes);
    }
    options
}
