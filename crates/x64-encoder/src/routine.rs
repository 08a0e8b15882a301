//! One routine from top to bottom: entry, blocks, edges out of line, traps, data.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use hashbrown::HashMap;
use x64_alloc::{Homes, Loc};
use x64_image::{Site, SiteKind};
use x64_target::{Inst, Label, Plan, Reg, Routine, Term, TrapId, Word};

use crate::asm::{Asm, Fixup, Mark, Rm, Target};

/// Routines start at multiples of this.
const ALIGN: usize = 64;

/// Inner loops start at multiples of this. More would cost the loops that turn only once or twice.
const LOOP_ALIGN: usize = 16;

/// An instruction that this release cannot encode.
pub(crate) struct Unsupported;

pub(crate) type Result<T = ()> = std::result::Result<T, Unsupported>;

pub(crate) struct Piece {
    pub(crate) bytes: Vec<u8>,
    pub(crate) sites: Vec<Site>,
    pub(crate) links: Vec<Fixup>,
}

/// What is written after the blocks, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Later {
    Edge(Label, u8),
    Unwind,
    Trap(TrapId),
    Overflow,
    JumpTable(Label),
    Constant(u64),
}

pub(crate) struct Encoder<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) routine: &'a Routine,
    pub(crate) homes: &'a Homes,
    pub(crate) asm: Asm,
    pub(crate) labels: PrimaryMap<Label, Mark>,
    sites: Vec<Site>,
    later: Vec<(Later, Mark)>,
    unwind: Option<Mark>,
    traps: SecondaryMap<TrapId, Option<Mark>>,
    constants: HashMap<u64, Mark>,
}

pub(crate) fn encode(plan: &Plan, routine: &Routine, homes: &Homes) -> Result<Piece> {
    let mut asm = Asm::default();
    let sites = routine.blocks.values().map(|block| block.insts.len() + 1).sum::<usize>() + 8;
    asm.bytes.reserve(sites * 8);
    let mut encoder = Encoder {
        plan,
        routine,
        homes,
        labels: routine.blocks.keys().map(|_| asm.mark()).collect(),
        asm,
        sites: Vec::with_capacity(sites),
        later: Vec::new(),
        unwind: None,
        traps: SecondaryMap::new(),
        constants: HashMap::new(),
    };
    encoder.site(SiteKind::Entry);
    encoder.prologue();
    encoder.blocks()?;
    encoder.rest();
    let (bytes, links) = encoder.asm.finish();
    Ok(Piece { bytes, sites: encoder.sites, links })
}

impl Encoder<'_> {
    pub(crate) fn site(&mut self, kind: SiteKind) {
        self.sites.push(Site::new(self.asm.here(), kind));
    }

    pub(crate) fn defer(&mut self, what: Later) -> Mark {
        let mark = self.asm.mark();
        self.later.push((what, mark));
        mark
    }

    pub(crate) fn unwind(&mut self) -> Mark {
        let mark = self.unwind.unwrap_or_else(|| self.defer(Later::Unwind));
        *self.unwind.insert(mark)
    }

    pub(crate) fn trap(&mut self, trap: TrapId) -> Mark {
        self.unwind();
        let mark = self.traps[trap].unwrap_or_else(|| self.defer(Later::Trap(trap)));
        *self.traps[trap].insert(mark)
    }

    /// The float `bits`, in memory.
    pub(crate) fn constant(&mut self, bits: u64) -> Rm {
        let mark = self.constants.get(&bits).copied().unwrap_or_else(|| self.defer(Later::Constant(bits)));
        self.constants.insert(bits, mark);
        Rm::Rip(Target::Mark(mark))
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

    /// The first blocks of the loops that hold no other.
    fn inner_loops(&self) -> Vec<bool> {
        let mut starts = vec![false; self.routine.blocks.len()];
        let mut latest = None;
        for (label, block) in &self.routine.blocks {
            for edge in block.term.edges().iter().filter(|edge| edge.to <= label) {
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
        for ((label, block), starts_loop) in self.routine.blocks.iter().zip(self.inner_loops()) {
            if starts_loop {
                self.site(SiteKind::Align);
                self.asm.nops(self.asm.bytes.len().wrapping_neg() % LOOP_ALIGN);
            }
            self.asm.bind(self.labels[label]);
            if let Some(from) = handles[label] {
                self.site(SiteKind::Catch { block: from.as_u32() });
                self.pass_on_traps();
            }
            let mut calls = self.homes.blocks[label].calls.iter();
            for (inst, index) in block.insts.iter().zip(0..) {
                self.site(SiteKind::Inst { block: label.as_u32(), index });
                match inst {
                    Inst::Call(call) => {
                        self.call(call, calls.next().ok_or(Unsupported)?, block.catches(index as usize))?
                    }
                    _ => self.inst(inst)?,
                }
            }
            self.site(SiteKind::Term { block: label.as_u32() });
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
            Inst::Guard { test, trap } => {
                let (cond, exit) = (self.test(test)?, self.trap(trap));
                self.asm.jump(Some(cond), exit);
            }
            _ => return Err(Unsupported),
        }
        Ok(())
    }

    fn rest(&mut self) {
        // An edge can ask for constants, so edges go before the rest is sorted.
        let (edges, others): (Vec<_>, _) =
            self.later.drain(..).partition(|(what, _)| matches!(what, Later::Edge(..)));
        self.later = others;
        edges.into_iter().for_each(|(what, mark)| self.place(what, mark));
        let mut later = std::mem::take(&mut self.later);
        later.sort_unstable_by_key(|&(what, _)| what);
        later.into_iter().for_each(|(what, mark)| self.place(what, mark));
        self.pad(ALIGN);
    }

    fn pad(&mut self, align: usize) {
        if !self.asm.bytes.len().is_multiple_of(align) {
            self.site(SiteKind::Padding);
            self.asm.bytes.resize(self.asm.bytes.len().next_multiple_of(align), 0xcc);
        }
    }

    fn place(&mut self, what: Later, mark: Mark) {
        match what {
            Later::JumpTable(_) => self.pad(4),
            Later::Constant(_) => self.pad(8),
            _ => {}
        }
        self.asm.bind(mark);
        match what {
            Later::Edge(label, arm) => self.edge(label, arm, None),
            Later::Unwind => {
                self.site(SiteKind::Unwind);
                self.epilogue();
            }
            Later::Trap(trap) => {
                self.site(SiteKind::Trap { trap: trap.as_u32() });
                self.raise(trap);
            }
            Later::Overflow => {
                self.site(SiteKind::Overflow);
                self.load_imm(Reg::Rax, self.routine.status(Routine::OVERFLOW).into());
                self.asm.put([0xc3]);
            }
            Later::JumpTable(label) => {
                self.site(SiteKind::JumpTable { block: label.as_u32() });
                let (start, term): (_, &Term) = (self.asm.here(), &self.routine.blocks[label].term);
                term.edges()
                    .iter()
                    .for_each(|edge| self.asm.distance(Target::Mark(self.labels[edge.to]), Some(start)));
            }
            Later::Constant(bits) => {
                if self.sites.last().is_none_or(|site| site.kind != SiteKind::Constants) {
                    self.site(SiteKind::Constants);
                }
                self.asm.put(bits.to_le_bytes());
            }
        }
    }
}
