//! Rematerialisation: a word at a literal offset from another is computed again wherever it is needed beyond its own
//! zone, if the other is likely to be live there in any case.

use cranelift_entity::EntityRef;

use super::zones::{Point, Zones};
use super::{Edits, Mentions, Use};
use crate::{Addr, AluOp, Bank, Base, Inst, Routine, Word};

/// If `inst` only adds a literal: to which word, or to none that takes a register.
fn operand(routine: &Routine, inst: &Inst) -> Option<Option<Word>> {
    match *inst {
        Inst::Alu { op: AluOp::Add, a, b, .. } if routine.imm(b).is_some() => Some(Some(a)),
        Inst::Lea { addr: Addr { base, index: None, .. }, .. } => {
            Some(if let Base::Word(a) = base { Some(a) } else { None })
        }
        _ => None,
    }
}

pub(super) fn offsets(routine: &Routine, zones: &Zones, mentions: &Mentions) -> Edits {
    let definition = |def: Point| routine.blocks[def.block].insts.get(def.index.checked_sub(1)? as usize);
    // In a tight loop, what was computed before it has been hoisted on purpose.
    let is_hoisted = |def: Point, it: &Use| {
        let scope = zones.scope(it.at.block);
        !zones.has_call(scope) && !zones.contains(scope, def.block)
    };
    let mut candidates = Vec::new();
    let mut offspring = vec![0u32; routine.words.len()];
    for (word, def, uses) in mentions.travellers() {
        if let Some(inst) = definition(def)
            && let Some(from) = operand(routine, inst)
            && uses.iter().all(|it| it.argument.is_none() && !is_hoisted(def, it))
        {
            from.into_iter().for_each(|from| offspring[from.index()] += 1);
            candidates.push((word, def, uses, inst, from));
        }
    }
    let mut edits = Edits::new(routine);
    let mut is_gone = vec![false; routine.words.len()];
    candidates.iter().for_each(|candidate| is_gone[candidate.0.index()] = true);
    for (word, def, uses, inst, from) in candidates {
        let outlives = |from: Word| {
            mentions.last_ranks[from.index()] >= mentions.last_ranks[word.index()]
                && !mentions.uses[from.index()].is_empty()
        };
        if from.is_some_and(|from| is_gone[from.index()] || !(outlives(from) || offspring[from.index()] > 1))
        {
            continue;
        }
        let mut latest: Option<(Point, Word)> = None;
        for it in uses.iter().filter(|it| it.at.zone != def.zone) {
            let usable = latest.filter(|&(at, _)| at.zone == it.at.zone && zones.precedes(at, it.at));
            let (_, again) = *latest.insert(usable.unwrap_or_else(|| {
                let recompute = |again| {
                    let mut inst = inst.clone();
                    if let Inst::Alu { dst, .. } | Inst::Lea { dst, .. } = &mut inst {
                        *dst = again;
                    }
                    inst
                };
                (it.at, edits.define(it.at, Bank::Int, recompute))
            }));
            edits.replaced.push((*it, word, again));
        }
        if uses.iter().all(|it| it.at.zone != def.zone) {
            edits.removed.push(def);
        }
    }
    edits
}
