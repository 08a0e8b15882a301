//! The producer: takes the census of a part, and expands its steps into atoms. Nothing trusts it.

use x64_alloc::{Loc, Move, Step};
use x64_target::{BANK, Bank, Class, Frontier, Label, Reg, Regs, Routine, Row, Term};
use xir_core::entity::EntityRef;

use super::{Atom, Content, Fixup, Op, Part, Promise, Role, Site, Transition};
use crate::{Fault, Limit, POLICY, Totals};

pub(super) fn content(part: &Part<'_>) -> Result<Content, Fault> {
    let sites = part.labels().map(|label| part.routine.blocks[label].insts.len() + 2).sum::<usize>();
    let content = Content {
        policy: POLICY.into(),
        provenance: part.provenance.clone(),
        sites: Vec::with_capacity(sites + 1),
        transitions: Vec::new(),
        atoms: Vec::new(),
        fixups: Vec::new(),
        totals: Totals { realizations: 1, ..Totals::default() },
    };
    let mut producer = Producer { part, content, clobbers: Regs::default() };
    part.labels().try_for_each(|label| producer.block(label))?;
    let Content { sites, totals, .. } = &mut producer.content;
    totals.sites = Limit::Sites.admit(sites.len())?;
    totals.work = Limit::ReplayWork.add(totals.work, sites.len())?;
    Ok(producer.content)
}

struct Producer<'a> {
    part: &'a Part<'a>,
    content: Content,
    /// What the current transition has written outside the bank.
    clobbers: Regs,
}

impl Producer<'_> {
    fn block(&mut self, label: Label) -> Result<(), Fault> {
        let Part { routine, state, homes, .. } = *self.part;
        let block = &routine.blocks[label];
        if label == Routine::ENTRY {
            self.site(label, Role::Entry, Class::Frontier(Frontier::Entry), Loc::Unused);
        }
        for inst in &block.insts {
            let result = inst.defs().first().map_or(Loc::Unused, |&word| homes.words[word]);
            self.site(label, Role::Inst, inst.class(), result);
        }
        self.site(label, Role::Term, block.term.class(), Loc::Unused);
        if let Term::Branch(..) = block.term {
            self.site(label, Role::Else, Class::Row(Row::BranchElse), Loc::Unused);
        }
        // Only jumps and branches have arguments, so an arm that has any is 0 or 1.
        for (at, edge) in block.term.edges().iter().enumerate().filter(|(_, edge)| !edge.args.is_empty()) {
            let (arm, frontier) = (at as u8, state.frontiers[label.index()][at]);
            if let Some(frontier @ Frontier::Materialization) = frontier {
                self.site(label, Role::Materialized(arm), Class::Frontier(frontier), Loc::Unused);
                continue;
            }
            self.content.totals.work = Limit::ReplayWork.add(self.content.totals.work, edge.args.len())?;
            let Some(moves) = homes.blocks[label].edge(at) else { continue };
            for it in &moves.early {
                self.site(label, Role::Early(arm), Class::Row(Row::of_move(it.bank)), it.dst);
            }
            if !moves.steps.is_empty() {
                let first = self.content.atoms.len() as u32;
                self.transition(&moves.steps, edge.to)?;
                let (atoms, clobbers) = (first..self.content.atoms.len() as u32, self.clobbers);
                self.content.transitions.push(Transition { block: label, arm, frontier, atoms, clobbers });
            }
        }
        Ok(())
    }

    #[inline]
    fn site(&mut self, block: Label, role: Role, class: Class, result: Loc) {
        let promise = match class {
            Class::Row(row) => {
                let result = if let Loc::Reg(reg) = result { Some(reg) } else { None };
                Promise::Writes { row, clobbers: row.clobbers(), flags: row.clobbers_flags(), result }
            }
            Class::Frontier(frontier) => {
                self.content.totals.frontiers += 1;
                Promise::Frontier(frontier)
            }
        };
        self.content.sites.push(Site { block, role, promise });
    }

    fn transition(&mut self, steps: &[Step], target: Label) -> Result<(), Fault> {
        let start = self.content.totals.bytes;
        self.clobbers = Regs::default();
        steps.iter().try_for_each(|step| self.step(step.as_move()))?;
        let at = self.content.totals.bytes as u32 + 1;
        self.atom(Op::Jump { target }, 5)?;
        self.content.fixups.push(Fixup { at, target, width: 4, addend: 0 });
        let totals = &mut self.content.totals;
        totals.transitions = Limit::Transitions.add(totals.transitions, 1)?;
        totals.fixups = Limit::Fixups.add(totals.fixups, 1)?;
        totals.largest = totals.largest.max(totals.bytes - start);
        Ok(())
    }

    fn step(&mut self, Move { bank, dst, src }: Move) -> Result<(), Fault> {
        let carrier = match (dst, src, bank) {
            (Loc::Reg(dst), Loc::Imm(_), Bank::Float) => {
                self.fill(Reg::Rcx, src)?;
                return self.typed(Op::BitsToXmm { dst, src: Reg::Rcx }, 5, dst);
            }
            (Loc::Reg(dst), ..) => return self.fill(dst, src),
            (_, Loc::Reg(src), _) => src,
            (_, Loc::Stack(_), Bank::Float) => self.fill(Reg::Xmm1, src).map(|()| Reg::Xmm1)?,
            _ => self.fill(Reg::Rcx, src).map(|()| Reg::Rcx)?,
        };
        let Loc::Stack(offset) = dst else { return Err(Fault::Operand) };
        self.content.totals.stores += 1;
        match carrier.bank() {
            Bank::Int => self.typed(Op::GprStore { offset, src: carrier }, 8, carrier),
            Bank::Float => self.typed(Op::XmmStore { offset, src: carrier }, 9, carrier),
        }
    }

    /// The one atom that brings `src` to a register.
    fn fill(&mut self, dst: Reg, src: Loc) -> Result<(), Fault> {
        let (op, length) = match (dst.bank(), src) {
            (Bank::Int, Loc::Reg(src)) => (Op::GprCopy { dst, src }, 3),
            (Bank::Float, Loc::Reg(src)) => (Op::XmmCopy { dst, src }, 4),
            (Bank::Int, Loc::Stack(offset)) => (Op::GprLoad { dst, offset }, 8),
            (Bank::Float, Loc::Stack(offset)) => (Op::XmmLoad { dst, offset }, 9),
            (_, Loc::Imm(word)) => {
                (Op::Immediate { dst, bits: self.part.routine.imm(word).ok_or(Fault::Operand)? }, 10)
            }
            (_, Loc::Unused) => return Err(Fault::Operand),
        };
        self.content.totals.loads += u64::from(matches!(src, Loc::Stack(_)));
        self.content.totals.immediates += u64::from(matches!(src, Loc::Imm(_)));
        self.typed(op, length, dst)
    }

    /// An atom that moves a word to or from `reg`.
    fn typed(&mut self, op: Op, length: usize, reg: Reg) -> Result<(), Fault> {
        match reg.bank() {
            Bank::Int => self.content.totals.gpr_atoms += 1,
            Bank::Float => self.content.totals.xmm_atoms += 1,
        }
        if !BANK.contains(reg) {
            self.clobbers.insert(reg);
        }
        self.atom(op, length)
    }

    fn atom(&mut self, op: Op, length: usize) -> Result<(), Fault> {
        let totals = &mut self.content.totals;
        let start = totals.bytes as u32;
        totals.atoms = Limit::Atoms.add(totals.atoms, 1)?;
        totals.bytes = Limit::LayoutBytes.add(totals.bytes, length)?;
        totals.work = Limit::ReplayWork.add(totals.work, 1)?;
        self.content.atoms.push(Atom { op, bytes: start..totals.bytes as u32 });
        Ok(())
    }
}
