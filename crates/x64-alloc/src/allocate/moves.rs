//! Schedules the copies at a routine's entry, calls, edges and returns, and completes its frame.

use x64_target::{Bank, Call, Inst, Reg, Regs, Routine, Term, Word};

use super::assign::Assigned;
use crate::allocation::EXTRA;
use crate::{BlockMoves, CallMoves, EdgeMoves, Homes, Loc, Move, Step, schedule};

/// The slot where each register waits, given out on first need.
struct Temps {
    slots: [Option<u32>; 32],
    end: u32,
}

impl Temps {
    /// The move that sets `reg` aside.
    fn stash(&mut self, reg: Reg) -> Move {
        let slot = *self.slots[reg as usize].get_or_insert_with(|| {
            self.end = self.end.saturating_add(8);
            self.end - 8
        });
        Move { bank: reg.bank(), dst: Loc::Stack(slot), src: Loc::Reg(reg) }
    }
}

fn reversed(it: Move) -> Move {
    Move { dst: it.src, src: it.dst, ..it }
}

/// Breaks a cycle through RCX in place of RAX, which still holds a status. A cycle of results has only registers,
/// so no step of it needs RCX as a temporary.
fn spare_status(step: &mut Step) {
    let (bank, scratch) = (Bank::Int, Loc::Reg(Reg::Rcx));
    match *step {
        Step::Save(Bank::Int, src) => *step = Step::Move(Move { bank, dst: scratch, src }),
        Step::Restore(Bank::Int, dst) => *step = Step::Move(Move { bank, dst, src: scratch }),
        _ => {}
    }
}

pub(super) fn schedule_all(routine: &Routine, Assigned { words, frame, kept }: Assigned) -> Homes {
    let mut homes = Homes { words, frame, entry: Vec::new(), blocks: Default::default() };
    let mut temps = Temps { slots: [None; 32], end: frame.temps };
    let mut kept = kept.into_iter();
    let blocks = routine.blocks.values().map(|block| {
        let calls =
            block.insts.iter().filter_map(|inst| if let Inst::Call(call) = inst { Some(call) } else { None });
        let mut calls: Vec<_> = calls
            .zip(&mut kept)
            .map(|(call, kept)| around(routine, &homes, call, kept, &mut temps))
            .collect();
        if let (Term::Catch(_), Some(tried)) = (&block.term, calls.last_mut()) {
            tried.after.iter_mut().for_each(spare_status);
        }
        let copies =
            block.term.edges().iter().map(|edge| homes.copy(routine, edge).filter(|it| it.dst != it.src));
        let copying = copies.clone().flatten().next().is_some();
        let edges = copies.take_while(|_| copying).map(|copy| edge(copy.collect(), &mut temps)).collect();
        BlockMoves { calls, edges, results: Vec::new() }
    });
    homes.blocks = blocks.collect();

    let frame = &mut homes.frame;
    frame.locals = temps.end;
    frame.size = frame.locals.saturating_add(routine.locals).min(i32::MAX as u32);
    if frame.calls && !frame.depth().is_multiple_of(16) {
        frame.size += 8;
    }
    let frame = *frame;
    let to_caller = |(word, place): (Word, _)| Move {
        bank: routine.bank(word),
        dst: frame.incoming(place),
        src: homes.words[word],
    };
    homes.entry = schedule(routine.passed(routine.params()).map(to_caller).map(reversed));
    for (label, block) in &routine.blocks {
        if let Term::Return(words) = &block.term {
            homes.blocks[label].results = schedule(routine.passed(words).map(to_caller));
        }
    }
    homes
}

fn around(routine: &Routine, homes: &Homes, call: &Call, kept: Regs, temps: &mut Temps) -> CallMoves {
    let to_callee = |(word, place): (Word, _)| Move {
        bank: routine.bank(word),
        dst: Loc::from(place),
        src: homes.words[word],
    };
    let before =
        schedule(routine.passed(&call.args).map(to_callee).chain(kept.iter().map(|reg| temps.stash(reg))));
    let back = routine.passed(&call.results).map(to_callee).chain(kept.iter().map(|reg| temps.stash(reg)));
    CallMoves { before, after: schedule(back.map(reversed)), kept }
}

/// Takes what involves a register outside the bank out of the transition.
fn edge(copy: Vec<Move>, temps: &mut Temps) -> EdgeMoves {
    let extra = |loc| if let Loc::Reg(reg) = loc { EXTRA.contains(reg).then_some(reg) } else { None };
    let mut read: Vec<Loc> = copy.iter().map(|it| it.src).collect();
    read.sort_unstable();
    let (mut early, mut pending, mut transition) = (Vec::new(), Vec::new(), Vec::new());
    let mut stashed = Regs::default();
    let mut set_aside = |early: &mut Vec<Move>, reg| {
        let stash = temps.stash(reg);
        early.extend(Some(stash).filter(|_| !stashed.contains(reg)));
        stashed.insert(reg);
        stash.dst
    };
    for it in copy {
        match (extra(it.dst), extra(it.src)) {
            (Some(_), _) => pending.push(it),
            (None, None) => transition.push(it),
            (None, Some(_)) if read.binary_search(&it.dst).is_err() => early.push(it),
            (None, Some(src)) => transition.push(Move { src: set_aside(&mut early, src), ..it }),
        }
    }
    // These write the few extra registers, which nothing else still reads.
    while let Some(first) = pending.first().copied() {
        match pending.iter().position(|it| pending.iter().all(|other| other.src != it.dst)) {
            Some(ready) => early.push(pending.remove(ready)),
            // Each is read by another, so all are on cycles of extra registers.
            None => pending[0].src = extra(first.src).map_or(first.src, |src| set_aside(&mut early, src)),
        }
    }
    EdgeMoves { early, steps: schedule(transition) }
}
