//! The walk over one routine's sites.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, Register};
use x64_alloc::{Homes, Loc};
use x64_image::{Relocation, Site, SiteKind};
use x64_target::{Class, Inst, Label, PlanData, Routine, Term, TrapId, Word, abi};

use crate::execute::Exit;
use crate::machine::{Jump, Machine};
use crate::map::Map;
use crate::term::Sym;
use crate::{Result, require};

pub(crate) type Span = (SiteKind, Range<u32>);

pub(crate) struct Checker<'a> {
    pub(crate) plan: &'a PlanData,
    pub(crate) routine: &'a Routine,
    pub(crate) homes: &'a Homes,
    bytes: &'a [u8],
    /// The jumps that need a relay, each with the target that it must come to.
    pub(crate) relayed: Vec<(Jump, u32)>,
    pub(crate) map: Map,
    pub(crate) machine: Machine<'a>,
    /// Where control arrives by falling out of the current site, before and after any no-ops.
    pub(crate) falls_to: [u32; 2],
}

/// The sites in order, decoded one at a time.
struct Sites<'a, I: Iterator<Item = Span>> {
    spans: std::iter::Peekable<I>,
    decoder: Decoder<'a>,
    insts: Vec<Instruction>,
    /// The current site's bytes.
    span: Range<u32>,
}

impl<I: Iterator<Item = Span>> Sites<'_, I> {
    fn advance(&mut self) -> Option<SiteKind> {
        let (kind, span) = self.spans.next()?;
        self.span = span;
        Some(kind)
    }

    /// Moves on to the next site, which must be `kind`.
    fn expect(&mut self, kind: SiteKind) -> Result {
        require(self.advance() == Some(kind), "the sites are out of order")
    }

    fn falls_to(&mut self) -> [u32; 2] {
        let past_nops =
            self.spans.peek().filter(|(kind, _)| *kind == SiteKind::Align).map(|(_, span)| span.end);
        [self.span.end, past_nops.unwrap_or(self.span.end)]
    }

    fn decode(&mut self) -> Result<&[Instruction]> {
        self.insts.clear();
        self.decoder.set_position(self.span.start as usize).map_err(|_| "it is outside its routine")?;
        self.decoder.set_ip(self.span.start.into());
        while self.decoder.position() < self.span.end as usize {
            let inst = self.insts.push_mut(Instruction::default());
            self.decoder.decode_out(inst);
            let prefixed = inst.has_lock_prefix() || inst.has_rep_prefix() || inst.has_repne_prefix();
            require(
                !inst.is_invalid() && !prefixed && inst.segment_prefix() == Register::None,
                "it does not decode plainly",
            )?;
        }
        require(self.decoder.position() == self.span.end as usize, "its last instruction runs past its end")?;
        Ok(&self.insts)
    }
}

/// Checks the `bytes` of a routine, wherever they will lie, and gives its references to symbols. An error has the offset
/// of the site.
pub(crate) fn check(
    plan: &PlanData,
    routine: &Routine,
    homes: &Homes,
    bytes: &[u8],
    sites: &[Site],
) -> Result<Vec<Relocation>, (u32, &'static str)> {
    let enters = sites.first().is_some_and(|site| (site.start, site.kind) == (0, SiteKind::Entry));
    require(enters && i32::try_from(bytes.len()).is_ok(), "it does not start with its entry")
        .map_err(|rule| (0, rule))?;
    let end = |at: usize| sites.get(at + 1).map_or(bytes.len() as u32, |next| next.start);
    let spans = || sites.iter().enumerate().map(|(at, site)| (site.kind, site.start..end(at)));
    let map = Map::new(routine, homes, spans()).map_err(|rule| (0, rule))?;
    let params = abi::stack_bytes(routine.params().iter().map(|&word| routine.bank(word)));
    let incoming = params.max(abi::stack_bytes(routine.results.iter().copied()));
    let machine = Machine::new(homes.frame, routine.locals, incoming, bytes, map.constants.clone());
    let mut checker =
        Checker { plan, routine, homes, bytes, relayed: Vec::new(), map, machine, falls_to: [0; 2] };
    // Where AMD and Intel differ, on branches with a size prefix, AMD's reading is the one that is refused.
    let decoder = Decoder::new(64, bytes, DecoderOptions::AMD);
    let mut sites = Sites { spans: spans().peekable(), decoder, insts: Vec::new(), span: 0..0 };
    while let Some(kind) = sites.advance() {
        checker.run(kind, &mut sites).map_err(|rule| (sites.span.start, rule))?;
    }
    checker.confirm_relays().map(|()| checker.machine.references)
}

impl Checker<'_> {
    /// Checks the site of `kind`, and those that must follow it.
    fn run(&mut self, kind: SiteKind, sites: &mut Sites<impl Iterator<Item = Span>>) -> Result {
        let bytes = &self.bytes[sites.span.start as usize..sites.span.end as usize];
        self.falls_to = sites.falls_to();
        let framed = self.map.framed.as_ref();
        self.machine.has_frame = match kind {
            SiteKind::Inst { block, .. }
            | SiteKind::Term { block }
            | SiteKind::Early { block, .. }
            | SiteKind::Transition { block, .. } => {
                framed.is_none_or(|framed| framed.contains(Label::from_u32(block)))
            }
            SiteKind::Entry => framed.is_none(),
            SiteKind::Overflow | SiteKind::EarlyTrap { .. } | SiteKind::EarlyTrapGroup { .. } => false,
            _ => true,
        };
        match kind {
            SiteKind::Entry => self.entry(sites.decode()?),
            SiteKind::Inst { block, .. } | SiteKind::Term { block } => self.block(kind, block, sites),
            SiteKind::Early { block, arm } | SiteKind::Transition { block, arm } => {
                self.edge(kind, block, arm, sites)
            }
            SiteKind::Trap { trap } | SiteKind::EarlyTrap { trap } => {
                self.fail(self.routine.status(TrapId::from_u32(trap)), sites.decode()?)
            }
            SiteKind::ShortTrap { trap } => self.short_trap(TrapId::from_u32(trap), sites.decode()?),
            SiteKind::TrapGroup { first } | SiteKind::EarlyTrapGroup { first } => {
                self.trap_group(TrapId::from_u32(first), sites.decode()?)
            }
            SiteKind::Catch { block } => self.catch(Label::from_u32(block), sites.decode()?),
            SiteKind::Unwind => {
                require(self.epilogue(sites.decode()?)?.is_empty(), "it does more than return")
            }
            SiteKind::Overflow => self.fail(self.routine.status(Routine::OVERFLOW), sites.decode()?),
            SiteKind::Align => require(
                sites.decode()?.iter().all(|inst| inst.mnemonic() == Mnemonic::Nop),
                "it is no padding",
            ),
            SiteKind::JumpTable { block } => self.jump_table(Label::from_u32(block), sites.span.start, bytes),
            // What is read of them is checked where it is read.
            SiteKind::Constants => Ok(()),
            SiteKind::Padding => require(bytes.iter().all(|&byte| byte == 0xcc), "it is no padding"),
            _ => Err("it is of no known kind"),
        }
    }

    fn block(
        &mut self,
        first: SiteKind,
        number: u32,
        sites: &mut Sites<impl Iterator<Item = Span>>,
    ) -> Result {
        let block =
            self.routine.blocks.values().as_slice().get(number as usize).ok_or("a site names no block")?;
        let (label, count) = (Label::from_u32(number), block.insts.len() as u32);
        let site = |index| {
            if index < count {
                SiteKind::Inst { block: number, index }
            } else {
                SiteKind::Term { block: number }
            }
        };
        require(first == site(0), "the sites are out of order")?;
        let mut calls = self.homes.blocks[label].calls.iter();
        for (inst, next) in block.insts.iter().zip(1..) {
            let code = sites.decode()?;
            self.machine.symbol = crate::inst::symbol(inst);
            if let Inst::Call(call) = inst {
                let kept = calls.next().ok_or("a call has no moves")?.kept;
                self.call(call, kept, block.catches(next as usize - 1), code)?;
            } else if let Inst::Prologue { env } = *inst {
                let rest = if code.is_empty() { code } else { self.prologue(self.value(env)?, code)? };
                require(rest.is_empty(), "it does more than build the frame")?;
            } else {
                self.machine.run_through(code)?;
                self.inst(inst)?;
                self.finish(inst.class())?;
            }
            sites.expect(site(next))?;
        }
        self.falls_to = sites.falls_to();
        self.term(label, &block.term, sites.decode()?)
    }

    fn edge(
        &mut self,
        first: SiteKind,
        block: u32,
        arm: u8,
        sites: &mut Sites<impl Iterator<Item = Span>>,
    ) -> Result {
        let label = Label::from_u32(block);
        let moves = self.homes.blocks[label].edge(arm.into()).ok_or("a site copies nothing")?;
        let edge = &self.routine.blocks[label].term.edges()[usize::from(arm)];
        let (has_early, has_transition) = (!moves.early.is_empty(), !moves.steps.is_empty());
        require(matches!(first, SiteKind::Early { .. }) == has_early, "the sites are out of order")?;
        if has_early {
            let exit = self.machine.run(sites.decode()?)?;
            self.early_moves()?;
            if !has_transition {
                return self.copied(edge, exit);
            }
            require(exit == Exit::Fall, "it jumps where it should go on")?;
            sites.expect(SiteKind::Transition { block, arm })?;
        }
        let code = sites.decode()?;
        let ends_well = code.last().is_some_and(|last| last.code() == iced_x86::Code::Jmp_rel32_64);
        require(ends_well, "a transition does not end in a rel32 jump")?;
        let exit = self.machine.run(code)?;
        self.copied(edge, exit)
    }

    fn jump_table(&self, label: Label, start: u32, bytes: &[u8]) -> Result {
        let Term::Table(_, edges) = &self.routine.blocks[label].term else {
            return Err("its block has no table");
        };
        let (entries, rest) = bytes.as_chunks();
        let targets = entries.iter().map(|&entry| Ok(start.wrapping_add(u32::from_le_bytes(entry))));
        require(
            rest.is_empty() && targets.eq(edges.iter().map(|edge| self.map.label(edge.to))),
            "a table entry is wrong",
        )
    }

    /// What `word` is at the start of the site.
    #[inline]
    pub(crate) fn value(&self, word: Word) -> Result<Sym> {
        self.initial(self.homes.words[word])
    }

    #[inline]
    pub(crate) fn initial(&self, loc: Loc) -> Result<Sym> {
        match loc {
            Loc::Reg(reg) => Ok(Sym::Reg(reg)),
            Loc::Stack(offset) => Ok(Sym::Stack(offset)),
            Loc::Imm(word) => self.routine.imm(word).map(Sym::Imm).ok_or("a word has no place"),
            Loc::Unused => Err("a word has no place"),
        }
    }

    /// Whether leaving the current site by `exit` arrives at `address`.
    pub(crate) fn arrives(&self, exit: Exit, address: u32) -> bool {
        exit == Exit::Jump(Sym::Code(address)) || exit == Exit::Fall && self.falls_to.contains(&address)
    }

    /// Ends a site of `class`, whose results are accounted for.
    #[inline]
    pub(crate) fn finish(&mut self, class: Class) -> Result {
        let Class::Row(row) = class else { return Err("it has no row in the catalog") };
        self.machine.finish(row.scratch(), row.clobbers_flags(), |_| false)
    }
}
