//! One routine from top to bottom: entry, blocks, edges out of line, traps, data.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use hashbrown::HashMap;
use x64_alloc::{Homes, Loc};
use x64_image::{Piece, SiteKind};
use x64_target::{Framed, Inst, Label, PlanData, Reg, Routine, Term, Word, abi};

use crate::ALIGN;
use crate::asm::Rm;
use crate::buffer::{Asm, Mark, Target};
use crate::exits::Exits;
use crate::traps::Traps;
use crate::wrap::deferred_frame;

/// A block is hot if it is estimated to run more than this many times for each run of its routine, and calls nothing.
const HOT: u32 = 2;

/// An instruction that this release cannot encode.
pub(crate) struct Unsupported;

pub(crate) type Result<T = ()> = std::result::Result<T, Unsupported>;

pub(crate) struct Encoder<'a> {
    pub(crate) plan: &'a PlanData,
    pub(crate) routine: &'a Routine,
    pub(crate) homes: &'a Homes,
    pub(crate) asm: Asm,
    pub(crate) labels: PrimaryMap<Label, Mark>,
    pub(crate) exits: Exits,
    pub(crate) traps: Traps,
    /// Whether the current block runs so often that an instruction counts for more than a few bytes.
    pub(crate) is_hot: bool,
    /// The blocks that have a frame, if not all do; and whether the current one has.
    framed: Option<Framed>,
    pub(crate) has_frame: bool,
    /// What is written after the blocks: edges that copy, jump tables and floats.
    pub(crate) edges: Vec<(Label, u8, Mark)>,
    pub(crate) jump_tables: Vec<(Label, Mark)>,
    constants: HashMap<u64, Mark>,
}

/// The code of `routine`, padded to a multiple of `align`.
pub(crate) fn encode(plan: &PlanData, routine: &Routine, homes: &Homes, align: u32) -> Result<Piece> {
    let sites = routine.blocks.values().map(|block| block.insts.len() + 1).sum::<usize>();
    let mut asm = Asm::with_capacity(sites + routine.traps.len() + 8);
    let framed = deferred_frame(routine, homes);
    let mut encoder = Encoder {
        plan,
        routine,
        homes,
        labels: routine.blocks.keys().map(|_| asm.mark()).collect(),
        asm,
        exits: Exits::new(routine, framed.as_ref()),
        traps: Traps::new(routine),
        is_hot: false,
        has_frame: framed.is_none(),
        framed,
        edges: Vec::new(),
        jump_tables: Vec::new(),
        constants: HashMap::new(),
    };
    encoder.asm.site(SiteKind::Entry);
    if encoder.has_frame {
        encoder.prologue(abi::ENV);
    }
    encoder.steps(&homes.entry);
    encoder.blocks()?;
    for (label, arm, mark) in std::mem::take(&mut encoder.edges) {
        encoder.asm.bind(mark);
        encoder.edge(label, arm, None);
    }
    encoder.place_exits();
    encoder.data();
    encoder.asm.pad(align);
    Ok(encoder.asm.finish())
}

impl Encoder<'_> {
    /// The float `bits`, in memory.
    pub(crate) fn constant(&mut self, bits: u64) -> Rm {
        Rm::Rip(Target::Mark(*self.constants.entry(bits).or_insert_with(|| self.asm.mark())))
    }

    #[inline]
    pub(crate) fn home(&self, word: Word) -> Loc {
        self.homes.words[word]
    }

    /// Where to compute `dst`: in its register, or else in `scratch`.
    #[inline]
    pub(crate) fn target(&self, dst: Word, scratch: Reg) -> Reg {
        if let Loc::Reg(reg) = self.home(dst) { reg } else { scratch }
    }

    /// The headers of the innermost loops that contain no call.
    fn call_free_inner_loops(&self) -> Vec<bool> {
        let mut starts = vec![false; self.routine.blocks.len()];
        // The last block so far that starts a loop or calls.
        let mut latest = None;
        for (label, block) in &self.routine.blocks {
            if !self.homes.blocks[label].calls.is_empty() {
                latest = Some(label);
            }
            // A block that is set aside also jumps back, but runs far less often than its target.
            let repeats = |to: Label| to <= label && block.weight >= self.routine.blocks[to].weight / 6;
            for edge in block.term.edges().iter().filter(|edge| repeats(edge.to)) {
                starts[edge.to.index()] |= latest < Some(edge.to);
                latest = latest.max(Some(edge.to));
            }
        }
        starts
    }

    fn blocks(&mut self) -> Result {
        let mut handles = SecondaryMap::<Label, Option<Label>>::new();
        for (label, block) in &self.routine.blocks {
            if let Term::Catch([_, handler]) = &block.term {
                handles[handler.to] = Some(label);
            }
        }
        for ((label, block), starts_loop) in self.routine.blocks.iter().zip(self.call_free_inner_loops()) {
            if starts_loop && block.weight > self.routine.blocks[Routine::ENTRY].weight {
                self.asm.align(ALIGN);
            }
            self.asm.bind(self.labels[label]);
            self.is_hot = block.weight / HOT > self.routine.blocks[Routine::ENTRY].weight
                && self.homes.blocks[label].calls.is_empty();
            self.has_frame = self.framed.as_ref().is_none_or(|framed| framed.contains(label));
            if let Some(from) = handles[label] {
                self.asm.site(SiteKind::Catch { block: from.as_u32() });
                self.pass_on_traps();
            }
            let mut calls = self.homes.blocks[label].calls.iter();
            for (inst, index) in block.insts.iter().zip(0..) {
                self.asm.site(SiteKind::Inst { block: label.as_u32(), index });
                match inst {
                    Inst::Call(call) => {
                        self.call(call, calls.next().ok_or(Unsupported)?, block.catches(index as usize))?
                    }
                    _ => self.inst(inst)?,
                }
            }
            self.asm.site(SiteKind::Term { block: label.as_u32() });
            self.term(label, &block.term)?;
        }
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Result {
        match *inst {
            Inst::Alu { op, width, dst, a, b } => self.alu(op, width, dst, a, b)?,
            Inst::Unary { op, width, dst, a } => self.unary(op, width, dst, a)?,
            Inst::Wide { op, width, dst, a, b } => self.wide(op, width, dst, a, b)?,
            Inst::Float { op, width, dst, a, b } => self.float(op, width, dst, a, b)?,
            Inst::Convert { op, width, dst, a } => self.convert(op, width, dst, a)?,
            Inst::Set { dst, test } => self.set(dst, test)?,
            Inst::Select { dst, test, a, b } => self.select(dst, test, a, b)?,
            Inst::Lea { width, dst, addr } => self.lea(width, dst, addr)?,
            Inst::Load { size, dst, addr } => self.address(addr).map(|from| self.load(size, dst, from))?,
            Inst::Store { size, addr, src } => self.address(addr).map(|to| self.store(size, to, src))?,
            Inst::Get { size, dst, base, index, len, trap } => {
                self.element(size, base, index, len, trap).map(|from| self.load(size, dst, from))?;
            }
            Inst::Prologue { env } => {
                if let (Some(_), Loc::Reg(env)) = (&self.framed, self.home(env)) {
                    self.prologue(env);
                }
            }
            Inst::Copy { dst, a, .. } => self.copy(dst, a),
            Inst::Peek { size, dst, at } => {
                let from = self.window(size, at);
                self.load(size, dst, from);
            }
            Inst::Poke { size, at, src } => {
                let to = self.window(size, at);
                self.store(size, to, src);
            }
            Inst::Guard { test, trap } => {
                let is_wide = self.routine.imm(test.b).is_some() && self.small(test.b, test.width).is_none();
                let (exit, cond) = (self.trap(trap, !is_wide), self.test(test)?);
                self.asm.cold_jump(Some(cond), exit);
            }
            _ => return Err(Unsupported),
        }
        Ok(())
    }

    fn data(&mut self) {
        if !self.jump_tables.is_empty() {
            self.asm.pad(4);
        }
        for &(label, table) in &self.jump_tables {
            self.asm.bind(table);
            self.asm.site(SiteKind::JumpTable { block: label.as_u32() });
            let edges = self.routine.blocks[label].term.edges().iter();
            edges.for_each(|edge| self.asm.distance(Target::Mark(self.labels[edge.to]), Some(table)));
        }
        let mut constants: Vec<_> = self.constants.drain().collect();
        constants.sort_unstable_by_key(|&(bits, _)| bits);
        if !constants.is_empty() {
            self.asm.pad(8);
            self.asm.site(SiteKind::Constants);
        }
        for (bits, mark) in constants {
            self.asm.bind(mark);
            self.asm.put(bits.to_le_bytes());
        }
    }
}
