//! The plan's verifier. In a [`crate::Plan`]:
//!
//! - every id is in range, every block is reachable, and no edge enters the first;
//! - each variable has one definition, which dominates its uses;
//! - every operand is of the bank that its place asks for, and calls, edges and returns match their targets;
//! - a catch follows a call, and alone enters its handler; the routines of a table have one signature;
//! - there is at most one prologue; it runs at most once, before any call, and no edge passes it by;
//! - an address in the locals starts within them, and the traps are numbered in order.
//!
//! It does not show that the plan means what its module means, or that it is safe to run. Only
//! [`crate::Lowered`] carries that claim.

use cranelift_entity::{EntityRef, PrimaryMap};
use smallvec::SmallVec;
use xir_core::TrapKind;
use xir_core::cfg::Dominators;

use crate::Bank::{Float, Int};
use crate::{
    Addr, Bank, Base, Call, Callee, ConvertOp, Edge, Framed, Hook, Inst, Label, PlanData, Routine, RoutineId,
    Size, Term, Test, TestOp, TrapId, UnaryOp, Window, Word, WordData, abi,
};

/// The most bytes of locals, which leaves a 32-bit displacement room for the spills.
pub(crate) const MAX_LOCALS: u32 = 3 << 29;

/// A rule of the target plan that is broken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the target plan is invalid in @{routine} at {label}: {rule}")]
pub struct PlanError {
    routine: String,
    label: Label,
    rule: &'static str,
}

type Check = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}

/// All that a caller knows of a routine: the banks of its parameters and of its results.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) params: SmallVec<[Bank; 16]>,
    pub(crate) results: SmallVec<[Bank; 16]>,
}

type Heads = PrimaryMap<RoutineId, Head>;

impl Head {
    fn of(routine: &Routine) -> Self {
        let params = routine.params().iter().map(|&param| routine.bank(param)).collect();
        Self { params, results: routine.results[..].into() }
    }
}

fn fail(routine: &Routine, (label, rule): (Label, &'static str)) -> PlanError {
    PlanError { routine: routine.name.clone(), label, rule }
}

pub(crate) fn plan(plan: &PlanData) -> Result<(), PlanError> {
    let mut traps = 0;
    for routine in plan.routines.values() {
        head(routine, traps).map_err(|rule| fail(routine, (Routine::ENTRY, rule)))?;
        traps += routine.traps.len();
    }
    let heads = plan.routines.values().map(Head::of).collect();
    outline(plan, &heads)?;
    plan.try_each_routine(|_, routine| body(plan, &heads, routine).map_err(|fault| fail(routine, fault)))
        .map(drop)
}

/// The rules that are about no one routine.
pub(crate) fn outline(plan: &PlanData, heads: &Heads) -> Result<(), PlanError> {
    require(plan.entries.len() <= heads.len(), "an entry has no routine")
        .and_then(|()| plan.call_tables.values().try_for_each(|entries| call_table(heads, entries)))
        .map_err(|rule| fail(&Routine::default(), (Routine::ENTRY, rule)))
}

/// The rules of the routine `id`, whose callers have been promised its entry in `heads`.
pub(crate) fn unit(
    plan: &PlanData,
    heads: &Heads,
    id: RoutineId,
    routine: &Routine,
) -> Result<(), PlanError> {
    head(routine, routine.first_trap as usize)
        .and_then(|()| require(Head::of(routine) == heads[id], "it is not what its callers expect"))
        .map_err(|rule| (Routine::ENTRY, rule))
        .and_then(|()| body(plan, heads, routine))
        .map_err(|fault| fail(routine, fault))
}

/// What callers rely on.
fn head(routine: &Routine, traps_before: usize) -> Check {
    require(!routine.blocks.is_empty(), "it has no blocks")?;
    require(routine.params().iter().all(|&word| routine.words.is_valid(word)), "a parameter does not exist")?;
    require(
        routine.params().first().is_some_and(|&env| routine.bank(env) == Int),
        "it takes no environment",
    )?;
    require(routine.locals <= MAX_LOCALS && routine.locals.is_multiple_of(8), "its locals have a bad size")?;
    let overflow = routine.traps.get(Routine::OVERFLOW).is_some_and(|trap| trap.kind == TrapKind::Stack);
    let numbered =
        routine.first_trap as usize == traps_before && traps_before + routine.traps.len() <= abi::MAX_TRAPS;
    require(overflow && numbered, "its traps are misnumbered")
}

fn call_table(heads: &Heads, entries: &[RoutineId]) -> Check {
    let exist = entries.iter().all(|&entry| heads.is_valid(entry));
    require(exist && !entries.is_empty(), "a table is empty or names no routine")?;
    require(entries.iter().all(|&entry| heads[entry] == heads[entries[0]]), "the routines of a table differ")
}

fn body(plan: &PlanData, heads: &Heads, routine: &Routine) -> Result<(), (Label, &'static str)> {
    // Each variable's block, and how many of its instructions have run when it is defined.
    let mut defs: Vec<Option<(Label, u32)>> = vec![None; routine.words.len()];
    for (label, block) in &routine.blocks {
        let mut define = |words: &[Word], after| {
            let fresh = |&word: &Word| {
                matches!(routine.words.get(word), Some(WordData::Var(_)))
                    && defs[word.index()].replace((label, after)).is_none()
            };
            require(words.iter().all(fresh), "a result is not a fresh variable").map_err(|rule| (label, rule))
        };
        define(&block.params, 0)?;
        block.insts.iter().zip(1..).try_for_each(|(inst, after)| define(inst.defs(), after))?;
        if block
            .term
            .edges()
            .iter()
            .any(|edge| !routine.blocks.is_valid(edge.to) || edge.to == Routine::ENTRY)
        {
            return Err((label, "an edge has no valid target"));
        }
    }
    let cfg = routine.cfg();
    let dominators = Dominators::new(&cfg);
    for (label, block) in &routine.blocks {
        let available = |word: Word, at: usize| match defs.get(word.index()) {
            Some(&Some((home, after))) if home == label => after as usize <= at,
            Some(&Some((home, _))) => dominators.dominates(home, label),
            Some(None) => routine.imm(word).is_some(),
            None => false,
        };
        let mut defined = true;
        for (at, inst) in block.insts.iter().enumerate() {
            inst.each_use(|word| defined &= available(word, at));
        }
        block.term.each_use(|word| defined &= available(word, block.insts.len()));
        if let Term::Catch([_, handler]) = &block.term {
            let alone = handler.args.is_empty() && cfg.preds(handler.to) == [label];
            let follows = matches!(block.insts.last(), Some(Inst::Call(_)));
            require(alone && follows, "a catch follows no call, or shares its handler")
                .map_err(|rule| (label, rule))?;
        }
        require(cfg.is_reachable(label), "the block is unreachable")
            .and(require(defined, "a use is not dominated by a definition"))
            .map_err(|rule| (label, rule))?;
    }
    prologue(routine)?;
    let banks = Banks { plan, heads, routine, originals: routine.originals() };
    for (label, block) in &routine.blocks {
        let insts = block.insts.iter().try_for_each(|inst| banks.inst(inst));
        insts.and_then(|()| banks.term(&block.term)).map_err(|rule| (label, rule))?;
    }
    Ok(())
}

fn prologue(routine: &Routine) -> Result<(), (Label, &'static str)> {
    let framed = routine.framed();
    let start = framed.as_ref().map(Framed::start);
    let is_framed = |label| framed.as_ref().is_none_or(|framed| framed.contains(label));
    for (label, block) in &routine.blocks {
        let in_place = block.insts.iter().enumerate().all(|(at, inst)| match inst {
            Inst::Prologue { .. } => at == 0 && start == Some(label) && label != Routine::ENTRY,
            Inst::Call(_) => is_framed(label),
            _ => true,
        });
        let enters = |edge: &Edge| !is_framed(label) && is_framed(edge.to);
        let is_only_way = block.term.edges().iter().all(|edge| enters(edge) == (start == Some(edge.to)));
        require(in_place && is_only_way, "the prologue is out of place").map_err(|rule| (label, rule))?;
    }
    Ok(())
}

struct Banks<'a> {
    plan: &'a PlanData,
    heads: &'a Heads,
    routine: &'a Routine,
    originals: PrimaryMap<Word, Word>,
}

impl Banks<'_> {
    #[inline]
    fn all(&self, words: &[Word], bank: Bank) -> Check {
        require(words.iter().all(|&word| self.routine.bank(word) == bank), "a word is of the wrong bank")
    }

    fn each(&self, words: &[Word], banks: impl Iterator<Item = Bank>) -> Check {
        require(
            words.iter().map(|&word| self.routine.bank(word)).eq(banks),
            "words do not match what takes them",
        )
    }

    fn test(&self, test: &Test) -> Check {
        self.all(&[test.a, test.b], if test.op == TestOp::Float { Float } else { Int })
    }

    fn trap(&self, trap: TrapId) -> Check {
        require(self.routine.traps.is_valid(trap), "a trap does not exist")
    }

    fn addr(&self, addr: &Addr) -> Check {
        addr.index.map_or(Ok(()), |(index, _)| self.all(&[index], Int))?;
        match addr.base {
            Base::Word(base) => self.all(&[base], Int),
            Base::Locals => {
                require((addr.disp as u32) < self.routine.locals, "an address is outside the locals")
            }
            Base::Table(table) => require(self.plan.tables.is_valid(table), "a table does not exist"),
        }
    }

    fn access(&self, word: Word, size: Size) -> Check {
        require(self.routine.bank(word) == Int || size.bytes() >= 4, "a float is accessed in part")
    }

    fn inst(&self, inst: &Inst) -> Check {
        match *inst {
            Inst::Alu { dst, a, b, .. } | Inst::Wide { dst, a, b, .. } => self.all(&[dst, a, b], Int),
            Inst::Unary { op, width, dst, a } => {
                let narrower = match op {
                    UnaryOp::Zext(size) => size != Size::B8,
                    UnaryOp::Sext(size) => size.bytes() < width.size().bytes(),
                    _ => true,
                };
                require(narrower, "an extension does not widen").and(self.all(&[dst, a], Int))
            }
            Inst::Float { dst, a, b, .. } => self.all(&[dst, a, b], Float),
            Inst::Convert { op, dst, a, .. } => match op {
                ConvertOp::FromInt(_) | ConvertOp::FromBits => {
                    self.all(&[a], Int).and(self.all(&[dst], Float))
                }
                ConvertOp::ToInt | ConvertOp::ToBits => self.all(&[a], Float).and(self.all(&[dst], Int)),
                _ => self.all(&[dst, a], Float),
            },
            Inst::Set { dst, test } => self.test(&test).and(self.all(&[dst], Int)),
            Inst::Select { dst, test, a, b } => self.test(&test).and(self.all(&[dst, a, b], Int)),
            Inst::Lea { dst, addr, .. } => self.addr(&addr).and(self.all(&[dst], Int)),
            Inst::Load { size, dst: word, addr } | Inst::Store { size, addr, src: word } => {
                self.addr(&addr).and(self.access(word, size))
            }
            Inst::Get { size, dst, base, index, len, trap } => {
                self.all(&[base, index, len], Int).and(self.access(dst, size)).and(self.trap(trap))
            }
            Inst::Prologue { env } => {
                require(self.originals[env] == self.routine.params()[0], "a prologue has no environment")
            }
            Inst::Copy { bank, dst, a } => self.all(&[dst, a], bank),
            Inst::Peek { size, dst: word, at } | Inst::Poke { size, at, src: word } => {
                require(at.disp <= Window::MAX_DISP, "a displacement is too large")?;
                self.all(&[at.base, at.start, at.end], Int)
                    .and(self.access(word, size))
                    .and(self.trap(at.trap))
            }
            Inst::Guard { test, trap } => self.test(&test).and(self.trap(trap)),
            Inst::Call(ref call) => self.call(call),
        }
    }

    fn call(&self, call: &Call) -> Check {
        require(
            call.args.first().map(|&env| &self.originals[env]) == self.routine.params().first(),
            "a call does not pass the environment on",
        )?;
        match call.callee {
            Callee::Hook(hook) => {
                let words = if hook == Hook::Extern { 3 } else { 4 };
                self.each(&call.args, std::iter::repeat_n(Int, words))
                    .and(self.each(&call.results, std::iter::empty()))
            }
            Callee::Routine(id) => {
                let callee = self.heads.get(id).ok_or("a callee does not exist")?;
                self.each(&call.args, callee.params.iter().copied())?;
                self.each(&call.results, callee.results.iter().copied())
            }
            Callee::Table(id, trap) => {
                let entries = self.plan.call_tables.get(id).ok_or("a table does not exist")?;
                let callee = &self.heads[entries[0]];
                self.each(&call.args, callee.params.iter().copied().chain([Int]))?;
                self.each(&call.results, callee.results.iter().copied()).and(self.trap(trap))
            }
        }
    }

    fn term(&self, term: &Term) -> Check {
        match term {
            Term::Jump(_) | Term::Catch(_) | Term::Throw => {}
            Term::Branch(test, _) => self.test(test)?,
            Term::Table(index, edges) => {
                self.all(&[*index], Int)?;
                let plain = !edges.is_empty() && edges.iter().all(|edge| edge.args.is_empty());
                require(plain, "a table is empty or passes arguments")?;
            }
            Term::Return(words) => self.each(words, self.routine.results.iter().copied())?,
            Term::Trap(trap) => self.trap(*trap)?,
        }
        let params =
            |edge: &Edge| self.routine.blocks[edge.to].params.iter().map(|&param| self.routine.bank(param));
        term.edges().iter().try_for_each(|edge| self.each(&edge.args, params(edge)))
    }
}
