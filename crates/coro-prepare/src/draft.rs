//! The module while the passes work on it.

use rayon::prelude::*;
use xir_analysis::Code;
use xir_analysis::memory::Summaries;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Call, Func, FuncKind, Function, Module, Op, Term, Value};

use crate::facts::BoundaryCall;
use crate::segments::{Seg, Segments};
use crate::sources::Sources;

/// How a block relates to the certificate. A pass keeps the positions of the arms of a block that has a segment,
/// and a block that it adds has at most one successor.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub(crate) seg: Option<Seg>,
    /// Whether its last instruction calls a `coro`. A pass keeps that call last.
    pub(crate) calls_coro: bool,
    /// Whether it ends in a suspension point. [`crate::Pass::ReadyCalls`] settles this.
    pub(crate) is_point: bool,
}

/// The body of one `coro`.
pub(crate) struct Draft {
    pub(crate) id: Func,
    pub(crate) func: Function,
    pub(crate) origins: SecondaryMap<Block, Origin>,
    pub(crate) sources: Sources,
    /// See [`xir_analysis::items::Items::dead_mark`].
    pub(crate) dead_mark: Option<Value>,
}

impl Draft {
    pub(crate) fn add_block(&mut self, term: Term) -> Block {
        let block = self.func.add_block();
        self.func.blocks[block].term = term;
        block
    }

    /// A block that runs just when `block` leaves by `arm`: itself if it has one successor, or else a new one.
    pub(crate) fn on_edge(&mut self, block: Block, arm: usize) -> Block {
        let edges @ [_, _, ..] = self.func.blocks[block].term.edges() else { return block };
        let between = self.add_block(Term::Jump(edges[arm].clone()));
        self.func.blocks[block].term.edges_mut()[arm] = between.into();
        between
    }

    /// The call of a `coro` that ends `block`.
    pub(crate) fn site(&self, block: Block) -> Option<&Call> {
        match &self.func.blocks[block].insts.last()?.op {
            Op::Call(call) if self.origins[block].calls_coro => Some(call),
            _ => None,
        }
    }

    pub(crate) fn can_suspend(&self) -> bool {
        self.origins.values().any(|origin| origin.is_point)
    }

    /// Its `alloca`s, once [`crate::Pass::Partition`] has moved them to the entry.
    pub(crate) fn slots(&self) -> impl Iterator<Item = Value> {
        let insts = self.func.blocks[Block::ENTRY].insts.iter();
        insts.map_while(|inst| if let Op::Alloca { dst } = inst.op { Some(dst) } else { None })
    }
}

/// All that the passes read and change.
pub(crate) struct Program<'a> {
    pub(crate) source: &'a Module,
    pub(crate) segments: &'a Segments<'a>,
    /// The source with each function reduced to an extern, and then what the passes add.
    pub(crate) module: Module,
    /// The coros, callers first.
    pub(crate) drafts: Vec<Draft>,
    /// No name of the source starts with this.
    pub(crate) prefix: String,
    pub(crate) boundaries: Vec<BoundaryCall>,
    /// For each coro that was inlined, its call site.
    pub(crate) inlined_at: SecondaryMap<Func, Option<Seg>>,
    /// Empty until [`Self::summarise`].
    pub(crate) summaries: Summaries,
}

impl<'a> Program<'a> {
    pub(crate) fn new(segments: &'a Segments<'a>) -> Self {
        let (source, mut module) = (segments.certificate.module(), Module::default());
        let declare = |func: &Function| {
            // An extern cannot take a child's frame, and nothing here can pass one.
            let params = func.params.iter().filter(|&&param| source.child_in(func, param).is_none());
            let params: Vec<_> = params.map(|&param| func.values.ty(param)).collect();
            Function::new(&func.name, FuncKind::Extern, &params, &func.results)
        };
        module.funcs = source.funcs.values().map(declare).collect();
        (module.shapes, module.tokens) = (source.shapes.clone(), source.tokens.clone());
        (module.tables, module.sources) = (source.tables.clone(), source.sources.clone());

        let names =
            source.funcs.values().map(|func| &func.name).chain(source.tables.values().map(|it| &it.name));
        let dots =
            |name: &String| Some(name.strip_prefix("coro")?.bytes().take_while(|&it| it == b'.').count());
        let most = names.chain(source.func_tables.values().map(|it| &it.name)).filter_map(dots).max();
        let prefix = format!("coro.{}", ".".repeat(most.unwrap_or(0)));
        let (drafts, boundaries, inlined_at, summaries) = Default::default();
        Self { source, segments, module, drafts, prefix, boundaries, inlined_at, summaries }
    }

    /// The current body of each function.
    pub(crate) fn bodies(&self) -> Vec<&Function> {
        let mut bodies: Vec<_> = self.source.funcs.values().collect();
        bodies.extend(self.module.funcs.values().skip(bodies.len()));
        self.drafts.iter().for_each(|draft| bodies[draft.id.index()] = &draft.func);
        bodies
    }

    /// Summarises the callees. No later pass changes what a function does to its parameters.
    pub(crate) fn summarise(&mut self) {
        let code =
            Code { funcs: &self.bodies(), tables: &self.source.func_tables, shapes: &self.module.shapes };
        self.summaries = Summaries::new(code, self.drafts.iter().map(|draft| draft.id));
    }

    /// Runs `pass` on every coro, in parallel.
    pub(crate) fn each(&mut self, pass: impl Fn(&mut Draft, &Module, &Summaries) + Sync) {
        self.drafts.par_iter_mut().for_each(|draft| pass(draft, &self.module, &self.summaries));
    }

    /// Runs `pass`, which may add to the module, on every coro that has both slots and suspension points.
    pub(crate) fn each_with_slots(&mut self, mut pass: impl FnMut(&mut Draft, &mut Module, &Summaries)) {
        for draft in
            self.drafts.iter_mut().filter(|draft| draft.slots().next().is_some() && draft.can_suspend())
        {
            pass(draft, &mut self.module, &self.summaries);
        }
    }
}
