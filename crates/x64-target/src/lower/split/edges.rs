//! Rewrites the arguments of edges so that fewer of them need a transition, which is long and ends in a jump even where
//! the code could fall through.

use crate::{
    AluOp, Bank, Block, Cond, Edge, Inst, Label, Routine, Term, Test, TestOp, Width, Word, WordData,
};

/// An edge with more arguments is left to its transition.
const MAX_ARGS: usize = 32;

/// How far before an edge the definition of an argument is looked for.
const LOOKBACK: usize = 16;

pub(in crate::lower) fn prepare_edges(routine: &mut Routine) {
    for label in routine.blocks.keys() {
        for arm in 0..routine.blocks[label].term.edges().len().min(2) {
            if (1..=MAX_ARGS).contains(&routine.blocks[label].term.edges()[arm].args.len()) {
                reuse_tested(routine, label, arm);
                save_previous(routine, label, arm);
                load_immediates(routine, label, arm);
            }
        }
    }
}

/// Where a branch has found a word to equal an immediate, passes the word.
fn reuse_tested(routine: &mut Routine, label: Label, arm: usize) {
    let Term::Branch(Test { op: TestOp::Cmp, cond, width, a, b }, edges) = &mut routine.blocks[label].term
    else {
        return;
    };
    // The lowering compares 32 bits only of a word that is zero-extended.
    let is_whole = |bits: u64| *width == Width::W64 || bits <= u32::MAX.into();
    if let (WordData::Var(_), imm @ WordData::Imm(_, bits)) = (routine.words[*a], routine.words[*b])
        && *cond == [Cond::E, Cond::Ne][arm]
        && is_whole(bits)
        && let Some(arg) = edges[arm].args.iter_mut().find(|arg| routine.words[**arg] == imm)
    {
        *arg = *a;
    }
}

/// In `previous, current = current, next`, saves `current` before `next` is computed. Then `next` can take its
/// register, where otherwise the edge would swap the two.
fn save_previous(routine: &mut Routine, label: Label, arm: usize) {
    let edge = &routine.blocks[label].term.edges()[arm];
    let params = &routine.blocks[edge.to].params;
    let shifted = edge.args.iter().enumerate().find_map(|(at, &current)| {
        let own = params.iter().position(|&param| param == current).filter(|&own| own != at)?;
        let mut recent = routine.blocks[label].insts.iter().enumerate().rev().take(LOOKBACK);
        let (index, _) = recent.find(|(_, inst)| inst.defs() == [edge.args[own]])?;
        (routine.bank(current) == Bank::Int).then_some((at, current, index))
    });
    if let Some((at, a, index)) = shifted {
        // An `Inst::Copy` would be coalesced with its operand.
        let (dst, b) =
            (routine.words.push(WordData::Var(Bank::Int)), routine.words.push(WordData::Imm(Bank::Int, 0)));
        let block = &mut routine.blocks[label];
        block.insts.insert(index, Inst::Alu { op: AluOp::Add, width: Width::W64, dst, a, b });
        block.term.edges_mut()[arm].args[at] = dst;
    }
}

/// Loads integer immediates by instructions, before a jump or in a block of their own.
fn load_immediates(routine: &mut Routine, label: Label, arm: usize) {
    let is_immediate =
        |routine: &Routine, arg: Word| matches!(routine.words[arg], WordData::Imm(Bank::Int, _));
    if !routine.blocks[label].term.edges()[arm].args.iter().any(|&arg| is_immediate(routine, arg)) {
        return;
    }
    let mut from = label;
    if !matches!(routine.blocks[label].term, Term::Jump(_)) {
        from = routine.blocks.next_key();
        let edge = std::mem::replace(&mut routine.blocks[label].term.edges_mut()[arm], Edge::from(from));
        routine.blocks.push(Block {
            params: Vec::new(),
            insts: Vec::new(),
            term: Term::Jump(edge),
            weight: 0,
            positions: Default::default(),
        });
    }
    let Block { insts, term, .. } = &mut routine.blocks[from];
    for arg in &mut term.edges_mut()[0].args {
        if let WordData::Imm(bank @ Bank::Int, bits) = routine.words[*arg] {
            let dst = routine.words.push(WordData::Var(bank));
            let a = std::mem::replace(arg, dst);
            // The short way to make a zero writes the flags, which a copy may not.
            let clear = Inst::Alu { op: AluOp::Xor, width: Width::W32, dst, a, b: a };
            insts.push(if bits == 0 { clear } else { Inst::Copy { bank, dst, a } });
        }
    }
}
