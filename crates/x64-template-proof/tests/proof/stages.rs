//! The proof's predecessors: compiled from XIR, or written by hand so that no allocator decides the test.

use x64_alloc::{Allocation, BlockMoves, EdgeMoves, Loc, Logical, Move, Step, schedule};
use x64_target::{Addr, Bank, Base, Edge, Inst, Label, Plan, PlanData, Reg, RoutineId, Size, Term, WordData};
use x64_template_proof::realization::{self, Content, Part, X64TailTemplateRealization};
use x64_template_proof::{Error, Fault, Verdict};
use xir_core::entity::{EntityRef, PrimaryMap};
use xir_core::{FuncKind, Module, Verified};

/// Reads `a[0]`, discards it, and returns `a[1]`.
pub(crate) const BOUNDS: &str = "xir 1
fn @entry(%a: buf<i64>) -> i64 {
start:
  %first = get i64 %a, 0
  %second = get i64 %a, 1
  ret %second
}";

/// An entry cannot return a float, so this one returns its bits.
pub(crate) const BRANCH_MIX: &str = concat!(
    include_str!("../../../../fixtures/workloads/branchmix.xir"),
    "
fn @entry(%a: buf<f64>, %reps: i64) -> i64 {
start:
  %sum = call @main(%a, %reps)
  %bits = bitcast f64 %sum to i64
  ret %bits
}"
);

/// Where a word of a hand-written copy comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    At(Bank, Loc),
    Imm(Bank, u64),
}

/// Each destination with its source.
pub(crate) type Copy = Vec<(Loc, Source)>;

pub(crate) fn reg(reg: Reg) -> Source {
    Source::At(reg.bank(), Loc::Reg(reg))
}

pub(crate) fn slot(bank: Bank, offset: u32) -> Source {
    Source::At(bank, Loc::Stack(offset))
}

pub(crate) struct Stages {
    pub(crate) plan: Plan,
    pub(crate) logical: Logical,
    pub(crate) allocation: Allocation,
}

impl Stages {
    pub(crate) fn of(module: &Verified, entry: &str) -> Self {
        let plan = Plan::clone(&x64_target::lower(module, &[entry]).unwrap());
        let logical = x64_alloc::plan(&plan).unwrap();
        Self { allocation: x64_alloc::allocate(&plan, &logical).unwrap(), plan, logical }
    }

    /// `@entry` of `text`.
    pub(crate) fn compile(text: &str) -> Self {
        Self::of(&Module::parse(text).unwrap(), "entry")
    }

    /// BranchMix, Bounds and random programs.
    pub(crate) fn samples() -> impl Iterator<Item = Self> {
        let features = xir_gen::Features { suspends: false, extensions: false, ..Default::default() };
        let random = (0..30).map(move |seed| {
            let program = xir_gen::random(seed, &features);
            let (root, mut module) = (program.root(), program.module.into_module());
            module.funcs[root].kind = FuncKind::Fn;
            module.verify().unwrap()
        });
        let callable = |module: &Verified| x64_target::lower(module, &["main"]).is_ok();
        let random = random.filter(callable).map(|module| Self::of(&module, "main"));
        [BRANCH_MIX, BOUNDS].map(Self::compile).into_iter().chain(random)
    }

    /// One routine that makes each of `copies` in turn, as `x64_alloc::schedule` orders it.
    pub(crate) fn chain(copies: &[Copy]) -> Self {
        Self::ordered(copies, schedule)
    }

    /// As [`Self::chain`], in another order. Each block loads the sources and jumps to the next.
    pub(crate) fn ordered(copies: &[Copy], order: impl Fn(Vec<Move>) -> Vec<Step>) -> Self {
        let empty = Self::compile("xir 1\nfn @entry() {\nstart:\nret\n}");
        let (mut plan, mut allocation) = (PlanData::clone(&empty.plan), (*empty.allocation).clone());
        let (routine, homes) =
            (&mut plan.routines[RoutineId::new(0)], &mut allocation.routines[RoutineId::new(0)]);
        let mut block = std::mem::take(&mut routine.blocks).into_iter().next().unwrap().1;
        block.insts.clear();
        (routine.locals, homes.blocks) = (8, PrimaryMap::new());
        for copy in copies {
            let mut word = |data: WordData, home: Option<Loc>| {
                let word = routine.words.push(data);
                homes.words.push(home.unwrap_or(Loc::Imm(word)))
            };
            let (mut edge, mut params) = (Edge::from(Label::new(routine.blocks.len() + 1)), Vec::new());
            let (mut loaded, mut moves) = (std::collections::HashMap::new(), Vec::new());
            for &(dst, source) in copy {
                let (bank, arg, src) = match source {
                    Source::Imm(bank, bits) => {
                        let arg = word(WordData::Imm(bank, bits), None);
                        (bank, arg, Loc::Imm(arg))
                    }
                    Source::At(bank, src) => {
                        let load = || {
                            let dst = word(WordData::Var(bank), Some(src));
                            block.insts.push(Inst::Load {
                                size: Size::B8,
                                dst,
                                addr: Addr::new(Base::Locals, 0),
                            });
                            dst
                        };
                        (bank, *loaded.entry(src).or_insert_with(load), src)
                    }
                };
                edge.args.push(arg);
                params.push(word(WordData::Var(bank), Some(dst)));
                moves.push(Move { bank, dst, src });
            }
            let (mut edge_moves, mut block_moves) = (EdgeMoves::default(), BlockMoves::default());
            edge_moves.steps = order(moves);
            block_moves.edges.push(edge_moves);
            homes.blocks.push(block_moves);
            let mut next = block.clone();
            (next.params, next.insts, block.term) = (params, Vec::new(), Term::Jump(edge));
            routine.blocks.push(std::mem::replace(&mut block, next));
        }
        routine.blocks.push(block);
        homes.blocks.push(BlockMoves::default());
        let ends =
            homes.words.values().map(|home| if let Loc::Stack(offset) = home { offset + 8 } else { 0 });
        let (frame, end) = (&mut homes.frame, ends.max().unwrap());
        (frame.temps, frame.locals, frame.size) = (end, end, end + 8);

        let plan = plan.verify().unwrap();
        let logical = x64_alloc::plan(&plan).unwrap();
        (allocation.plan, allocation.logical) = (plan.seal(), logical.seal());
        Self { allocation: allocation.verify(&plan, &logical).unwrap(), plan, logical }
    }

    pub(crate) fn prove(&self) -> Verdict {
        x64_template_proof::prove(&self.plan, &self.logical, &self.allocation).unwrap()
    }

    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        realization::parts(&self.plan, &self.logical, &self.allocation).unwrap()
    }

    pub(crate) fn contents(&self) -> Vec<Content> {
        self.parts().iter().map(|part| part.prove().unwrap().into_inner().content).collect()
    }

    /// What the verifier says of the first part's realization, once `change` is made and sealed.
    pub(crate) fn resealed(&self, change: impl FnOnce(&mut Content)) -> Result<(), Fault> {
        let part = &self.parts()[0];
        let mut content = part.prove().unwrap().into_inner().content;
        change(&mut content);
        X64TailTemplateRealization::sealed(content)?.verify(part).map(drop).map_err(fault)
    }
}

pub(crate) fn fault(error: Error) -> Fault {
    let Error::Refused { fault, .. } = error else { panic!("no fault of a realization: {error}") };
    fault
}
