//! Drops the instructions that their users folded in, and block parameters that nothing reads. The words that
//! are left are numbered densely, with one for each immediate, since every later stage keeps tables by word.

use cranelift_entity::{EntityRef, PrimaryMap};
use hashbrown::HashMap;
use xir_core::cfg::Lists;

use crate::{Inst, Label, Routine, Word, WordData};

/// What a word's value comes from.
#[derive(Clone, Copy)]
enum Source {
    /// An immediate, or something that stays in any case.
    Given,
    Inst(Label, u32),
    Param(Label, u32),
}

fn has_effect(inst: &Inst) -> bool {
    matches!(
        inst,
        Inst::Store { .. }
            | Inst::Prologue { .. }
            | Inst::Get { .. }
            | Inst::Peek { .. }
            | Inst::Poke { .. }
            | Inst::Guard { .. }
            | Inst::Call(_)
    )
}

pub(super) fn unused(routine: &mut Routine) {
    let used = used(routine);
    let is_used = |word: &Word| used[word.index()];
    // For each block that loses parameters, which ones stay.
    let mut stays = Lists::with_capacity(routine.blocks.len(), 0);
    for block in routine.blocks.values_mut() {
        block.insts.retain(|inst| has_effect(inst) || inst.defs().iter().any(is_used));
        let loses = !block.params.iter().all(is_used);
        stays.push(block.params.iter().map(is_used).take_while(|_| loses));
        block.params.retain(is_used);
    }
    for edge in routine.blocks.values_mut().flat_map(|block| block.term.edges_mut()) {
        let mut stays = stays[edge.to.index()].iter();
        edge.args.retain(|_| stays.next().is_none_or(|&stays| stays));
    }
    renumber(routine, &used);
}

fn renumber(routine: &mut Routine, used: &[bool]) {
    let (mut words, mut immediates) =
        (PrimaryMap::with_capacity(used.len()), HashMap::with_capacity(used.len() / 16));
    let (mut renamed, mut kept_before) = (Vec::with_capacity(used.len()), Vec::with_capacity(used.len() + 1));
    for (&data, &is_used) in routine.words.values().zip(used) {
        kept_before.push(words.len() as u32);
        renamed.push(match data {
            _ if !is_used => words.next_key(),
            WordData::Imm(bank, bits) => *immediates.entry((bank, bits)).or_insert_with(|| words.push(data)),
            WordData::Var(_) => words.push(data),
        });
    }
    kept_before.push(words.len() as u32);
    routine.words = words;
    let rename = |word: &mut Word| *word = renamed[word.index()];
    for block in routine.blocks.values_mut() {
        block.params.iter_mut().for_each(rename);
        for inst in &mut block.insts {
            inst.each_use_mut(rename);
            inst.defs_mut().iter_mut().for_each(rename);
        }
        block.term.each_operand_mut(rename);
        block.term.edges_mut().iter_mut().flat_map(|edge| &mut edge.args).for_each(rename);
        block.positions.renumber(&kept_before);
    }
}

/// The words that are read, with the routine's parameters and the results of what has an effect.
fn used(routine: &Routine) -> Vec<bool> {
    let mut sources = vec![Source::Given; routine.words.len()];
    let (mut work, mut passed) = (Vec::with_capacity(routine.words.len()), Vec::new());
    work.extend(routine.params());
    for (label, block) in &routine.blocks {
        block.params.iter().zip(0..).for_each(|(word, at)| sources[word.index()] = Source::Param(label, at));
        for (inst, at) in block.insts.iter().zip(0..) {
            match inst.defs() {
                [word] if !has_effect(inst) => sources[word.index()] = Source::Inst(label, at),
                results => {
                    work.extend(results);
                    inst.each_use(|word| work.push(word));
                }
            }
        }
        block.term.each_operand(|word| work.push(word));
        passed.extend(
            block
                .term
                .edges()
                .iter()
                .filter(|edge| !edge.args.is_empty())
                .map(|edge| (edge.to.index(), &edge.args[..])),
        );
    }
    let passed = Lists::from_pairs(routine.blocks.len(), passed.iter().copied());
    let mut used = vec![false; routine.words.len()];
    while let Some(word) = work.pop() {
        match sources[word.index()] {
            _ if std::mem::replace(&mut used[word.index()], true) => {}
            Source::Given => {}
            Source::Inst(label, at) => {
                routine.blocks[label].insts[at as usize].each_use(|word| work.push(word))
            }
            Source::Param(label, at) => {
                work.extend(passed[label.index()].iter().map(|args| args[at as usize]))
            }
        }
    }
    used
}
