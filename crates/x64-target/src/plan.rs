//! The target plan: routines of blocks in SSA form, in the order of their code.

use std::ops::Deref;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xir_core::cfg::Cfg;
use xir_core::{Scalar, Seal, Shape, Trap, id};

use crate::positions::Positions;
use crate::{Inst, PlanError, Test, abi, verify};

id! {
    /// 64 bits of one bank within a routine: a variable with one definition, or an immediate.
    pub Word, "w"
}

id! {
    /// A block within a routine. Labels are numbered in the order of the code.
    pub Label, "L"
}

id! {
    /// A routine within a plan.
    pub RoutineId, "routine"
}

id! {
    /// A constant table within a plan.
    pub TableId, "table"
}

id! {
    /// A table of routines within a plan.
    pub CallTableId, "calls"
}

id! {
    /// A trap within a routine.
    pub TrapId, "trap"
}

/// The two kinds of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Bank {
    /// Integers, Booleans and addresses.
    Int,
    /// Floats.
    Float,
}

impl From<Scalar> for Bank {
    fn from(scalar: Scalar) -> Self {
        if scalar.is_float() { Self::Float } else { Self::Int }
    }
}

/// What a word is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WordData {
    /// A variable.
    Var(Bank),
    /// These bits.
    Imm(Bank, u64),
}

/// A way out of a block: a parallel copy into the parameters of `to`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edge {
    /// The block entered.
    pub to: Label,
    /// Its parameters' new values.
    pub args: SmallVec<[Word; 4]>,
}

/// How a block ends. Evidence stores a variant's position, so new ones go last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Term {
    /// Takes the edge.
    Jump(Edge),
    /// Takes the first edge if the test says yes, else the second.
    Branch(Test, [Edge; 2]),
    /// Takes the edge at an index, which a branch before it has checked. The edges have no arguments.
    Table(Word, Vec<Edge>),
    /// Returns these results and a status of 0.
    Return(Vec<Word>),
    /// Returns this trap's status.
    Trap(TrapId),
    /// Tests the status of the call that is the block's last instruction. Takes the first edge if it is 0, and the
    /// second if it is [`abi::THROWN`], when the call's results mean nothing. Returns any other.
    ///
    /// The second edge has no arguments, and is the only way into its block.
    Catch([Edge; 2]),
    /// Returns the status [`abi::THROWN`].
    Throw,
}

impl Term {
    /// The ways out.
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) | Self::Catch(edges) => edges,
            Self::Table(_, edges) => edges,
            Self::Return(_) | Self::Trap(_) | Self::Throw => &[],
        }
    }

    pub(crate) fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) | Self::Catch(edges) => edges,
            Self::Table(_, edges) => edges,
            Self::Return(_) | Self::Trap(_) | Self::Throw => &mut [],
        }
    }

    /// Visits its own operands, without the edges' arguments.
    #[inline]
    pub fn each_operand(&self, mut visit: impl FnMut(Word)) {
        match self {
            Self::Branch(test, _) => [test.a, test.b].into_iter().for_each(visit),
            Self::Table(index, _) => visit(*index),
            Self::Return(words) => words.iter().copied().for_each(visit),
            Self::Jump(_) | Self::Trap(_) | Self::Catch(_) | Self::Throw => {}
        }
    }

    pub(crate) fn each_operand_mut(&mut self, mut visit: impl FnMut(&mut Word)) {
        match self {
            Self::Branch(test, _) => [&mut test.a, &mut test.b].into_iter().for_each(visit),
            Self::Table(index, _) => visit(index),
            Self::Return(words) => words.iter_mut().for_each(visit),
            Self::Jump(_) | Self::Trap(_) | Self::Catch(_) | Self::Throw => {}
        }
    }

    /// Visits its own operands, then the edges' arguments.
    #[inline]
    pub fn each_use(&self, mut visit: impl FnMut(Word)) {
        self.each_operand(&mut visit);
        self.edges().iter().flat_map(|edge| &edge.args).copied().for_each(visit);
    }
}

/// Parameters, straight-line code and a terminator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    /// What each incoming edge assigns. The first block's are the routine's: the environment, then the rest.
    pub params: Vec<Word>,
    /// The instructions.
    pub insts: Vec<Inst>,
    /// How it ends.
    pub term: Term,
    /// An estimate of how often it runs, relative to the first block. It only guides choices.
    pub weight: u32,
    #[serde(skip)]
    pub(crate) positions: Positions,
}

impl Block {
    /// Whether the instruction at `index` is a call whose status the terminator tests.
    #[inline]
    pub fn catches(&self, index: usize) -> bool {
        index + 1 == self.insts.len() && matches!(self.term, Term::Catch(_))
    }
}

/// One function's code. The methods panic on an id that it does not have; a [`Plan`] mentions none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Routine {
    /// The XIR function's name.
    pub name: String,
    /// Its words.
    pub words: PrimaryMap<Word, WordData>,
    /// Its blocks, all reachable from the first.
    pub blocks: PrimaryMap<Label, Block>,
    /// The banks of its results.
    pub results: Vec<Bank>,
    /// The bytes at [`crate::Base::Locals`], a multiple of 8.
    pub locals: u32,
    /// What it can raise. The first is [`Self::OVERFLOW`].
    pub traps: PrimaryMap<TrapId, Trap>,
    /// How many traps the routines before it have.
    pub first_trap: u32,
}

impl Routine {
    /// The block where it starts.
    pub const ENTRY: Label = Label(0);

    /// The trap for a stack that has no room for this routine.
    pub const OVERFLOW: TrapId = TrapId(0);

    /// The bank of `word`.
    #[inline]
    pub fn bank(&self, word: Word) -> Bank {
        let (WordData::Var(bank) | WordData::Imm(bank, _)) = self.words[word];
        bank
    }

    /// The bits of `word`, if it is an immediate.
    #[inline]
    pub fn imm(&self, word: Word) -> Option<u64> {
        if let WordData::Imm(_, bits) = self.words[word] { Some(bits) } else { None }
    }

    /// Its parameters.
    pub fn params(&self) -> &[Word] {
        &self.blocks[Self::ENTRY].params
    }

    /// Each of `words` with the place where a call or a return passes it.
    pub fn passed(&self, words: &[Word]) -> impl Iterator<Item = (Word, abi::Passed)> {
        words.iter().copied().zip(abi::places(words.iter().map(|&word| self.bank(word))))
    }

    /// The status that reports `trap`.
    pub fn status(&self, trap: TrapId) -> u32 {
        abi::status(self.traps[trap].kind, self.first_trap + trap.0)
    }

    pub(crate) fn seal(&self) -> Seal {
        Seal::of("x64 target routine 1", self)
    }

    /// Its control flow.
    pub fn cfg(&self) -> Cfg<Label> {
        Cfg::new(self.blocks.values().map(|block| block.term.edges().iter().map(|edge| edge.to)).collect())
    }
}

/// A parameter as the host sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Param {
    /// One word: the bits, zero-extended.
    Scalar(Scalar),
    /// One word: the address of this shape, which has this many bytes.
    Ref(Shape, u32),
    /// Two words: the address of the elements, and their number.
    Buf(Scalar),
}

/// An entry or an extern as the host sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// The XIR function's name.
    pub name: String,
    /// Its parameters.
    pub params: Vec<Param>,
    /// Its results.
    pub results: Vec<Scalar>,
}

/// A plan that is not yet known to be valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanData {
    /// The seal of the module that was lowered.
    pub source: Seal,
    /// The routines. The first are the entries'.
    pub routines: PrimaryMap<RoutineId, Routine>,
    /// What the host can call.
    pub entries: Vec<Signature>,
    /// What the host supplies, by number.
    pub externs: Vec<Signature>,
    /// The bytes of each constant table.
    pub tables: PrimaryMap<TableId, Arc<[u8]>>,
    /// The routines of each table that is called through. Those of one table take and return the same banks.
    pub call_tables: PrimaryMap<CallTableId, Vec<RoutineId>>,
}

/// A plan as version 1 of evidence stores it, for `#[serde(with)]`.
#[doc(hidden)]
#[derive(Debug, Serialize, Deserialize)]
#[serde(remote = "PlanData")]
pub struct PlanDataV1 {
    source: Seal,
    routines: PrimaryMap<RoutineId, Routine>,
    entries: Vec<Signature>,
    externs: Vec<Signature>,
    tables: PrimaryMap<TableId, Arc<[u8]>>,
    #[serde(skip)]
    call_tables: PrimaryMap<CallTableId, Vec<RoutineId>>,
}

/// A verified and sealed plan.
#[derive(Clone, Debug)]
pub struct Plan {
    data: PlanData,
    routine_seals: PrimaryMap<RoutineId, Seal>,
    seal: Seal,
}

impl PlanData {
    /// Checks the plan's structure, and seals it.
    pub fn verify(self) -> Result<Plan, PlanError> {
        verify::plan(&self)?;
        let routines: Vec<Seal> = self.each_routine(|_, routine| routine.seal());
        let content = (self.source, &routines, self.table_seals(), &self.entries, &self.externs);
        Ok(Plan { seal: Seal::of("x64 target plan 1", &content), routine_seals: routines.into(), data: self })
    }

    /// The digest of its entries, externs and tables.
    pub fn outline_seal(&self) -> Seal {
        Seal::of("x64 target outline 1", &(self.table_seals(), &self.entries, &self.externs))
    }

    fn table_seals(&self) -> Vec<Seal> {
        let constants = self.tables.values().map(|bytes| Seal::of_bytes("x64 target table 1", bytes));
        let calls = self.call_tables.values().map(|entries| Seal::of("x64 target call table 1", entries));
        constants.chain(calls).collect()
    }

    /// `work` on each routine, in parallel, with the results in order.
    pub fn each_routine<T: Send>(&self, work: impl Fn(RoutineId, &Routine) -> T + Sync) -> Vec<T> {
        xir_core::parallel::prepare();
        let routines = self.routines.values().as_slice().par_iter().enumerate();
        routines.map(|(at, routine)| work(RoutineId(at as u32), routine)).collect()
    }

    /// As [`Self::each_routine`], but gives the first routine's error if any fails.
    pub fn try_each_routine<T: Send, E: Send>(
        &self,
        work: impl Fn(RoutineId, &Routine) -> Result<T, E> + Sync,
    ) -> Result<PrimaryMap<RoutineId, T>, E> {
        self.each_routine(work).into_iter().collect()
    }

    /// Its instructions and terminators.
    pub fn inst_count(&self) -> usize {
        self.routines
            .values()
            .flat_map(|routine| routine.blocks.values())
            .map(|block| block.insts.len() + 1)
            .sum()
    }

    /// Every trap, in the order of the numbers that a status holds.
    pub fn traps(&self) -> impl Iterator<Item = Trap> {
        self.routines.values().flat_map(|routine| routine.traps.values().copied())
    }
}

impl Plan {
    /// The digest of the plan and of the module that it was lowered from.
    pub fn seal(&self) -> Seal {
        self.seal
    }

    /// The digest of one routine.
    ///
    /// # Panics
    /// If the plan has no such routine.
    pub fn routine_seal(&self, id: RoutineId) -> Seal {
        self.routine_seals[id]
    }
}

impl Deref for Plan {
    type Target = PlanData;

    fn deref(&self) -> &PlanData {
        &self.data
    }
}
