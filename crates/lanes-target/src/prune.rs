//! Removes the instructions whose results nothing needs, and the tests that cost more than they skip.
//!
//! The lowering computes each value in every form that a use might want: both words of an `i64`, an `f64` as words
//! and as pairs, a uniform value as a scalar and as a vector. Mark and sweep keeps the forms that are used.

use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;

use crate::{Inst, Operand};

/// A scope of at most this cost is run even for no lanes. A branch on a mask is often mispredicted.
const CHEAPER_THAN_A_TEST: u32 = 24;

/// `optional` are the positions of the `If`s whose bodies may always run.
pub(crate) fn prune(insts: Vec<Inst>, regs: usize, optional: &[usize]) -> Vec<Inst> {
    // An instruction that is needed makes the scope around it needed, and an opening step its closing one.
    let (mut parent, mut closer, mut open) = (vec![None; insts.len()], vec![None; insts.len()], Vec::new());
    for (at, inst) in insts.iter().enumerate() {
        parent[at] = open.last().copied();
        match inst {
            Inst::If(_) | Inst::Loop => open.push(at),
            Inst::EndIf | Inst::EndLoop(_) => closer[open.pop().expect("scopes pair up")] = Some(at),
            _ => {}
        }
    }
    let defs = insts.iter().enumerate().filter_map(|(at, inst)| Some((inst.def()?.index(), at)));
    let defs = Lists::from_pairs(regs, defs);
    let has_effect = |inst: &Inst| {
        // A loop may never end.
        matches!(
            inst,
            Inst::Op { dst: None, .. } | Inst::Move { dst: Operand::Mem(_), .. } | Inst::Call | Inst::Loop
        )
    };
    let mark = |dropped: &[bool]| {
        let (mut needed, mut read) = (vec![false; insts.len()], vec![false; regs]);
        let mut work: Vec<_> = (0..insts.len()).filter(|&at| has_effect(&insts[at])).collect();
        while let Some(at) = work.pop() {
            if !std::mem::replace(&mut needed[at], true) {
                work.extend(parent[at]);
                if !dropped[at] {
                    work.extend(closer[at]);
                    let fresh =
                        insts[at].uses().filter(|reg| !std::mem::replace(&mut read[reg.index()], true));
                    work.extend(fresh.flat_map(|reg| &defs[reg.index()]));
                }
            }
        }
        needed
    };

    let mut dropped = vec![false; insts.len()];
    let needed = mark(&dropped);
    let mut spent = vec![0; insts.len() + 1];
    for (at, inst) in insts.iter().enumerate() {
        spent[at + 1] = spent[at] + if needed[at] { cost(inst) } else { 0 };
    }
    for &at in optional {
        dropped[at] = closer[at].is_some_and(|end| spent[end] - spent[at + 1] <= CHEAPER_THAN_A_TEST);
    }
    let needed = mark(&dropped);
    insts
        .into_iter()
        .enumerate()
        .filter_map(|(at, inst)| (needed[at] && !dropped[at]).then_some(inst))
        .collect()
}

fn cost(inst: &Inst) -> u32 {
    match inst {
        Inst::Op { op, .. } => op.row().cost.into(),
        Inst::Move { .. } | Inst::If(_) => 1,
        Inst::Loop => CHEAPER_THAN_A_TEST,
        Inst::Undefined(_) | Inst::EndIf | Inst::EndLoop(_) | Inst::Call => 0,
    }
}
