//! Liveness by a search back from each use, which must find the variable restored at every site that it reaches.

use hashbrown::{HashMap, HashSet};
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Function, Op, Type, Value};

use super::{Fault, Witness};

/// `restored` pairs each site's place with the variables that come back there. The `fixed` places need no restoring.
pub(super) fn all_uses_covered(
    func: &Function,
    witness: &Witness,
    restored: &HashSet<(usize, Value)>,
    fixed: &HashMap<Value, u64>,
) -> Result<(), Fault> {
    let cfg = Cfg::of(func);
    // Each variable's blocks: those that read it before writing it, and those that write it.
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    let mut written_in = SecondaryMap::<Value, Option<Block>>::with_capacity(func.values.len());
    let mut is_slot = SecondaryMap::<Value, bool>::new();
    for &block in cfg.rpo() {
        let data = &func.blocks[block];
        let mut mention = |value: Value, is_write: bool| match written_in[value] {
            Some(last) if last == block => {}
            _ if is_write => {
                written_in[value] = Some(block);
                writes.push((value.index(), block));
            }
            _ if func.values.constant(value).is_none() => reads.push((value.index(), block)),
            _ => {}
        };
        data.params.iter().for_each(|&param| mention(param, true));
        for inst in &data.insts {
            match inst.op {
                Op::Alloca { dst } => is_slot[dst] = true,
                // These replace all of a slot's content.
                Op::Splat { ptr, byte: src } | Op::Assign { ptr, src } if is_slot[ptr] => {
                    mention(src, false);
                    mention(ptr, true);
                    continue;
                }
                _ => {}
            }
            inst.op.each_use(|value| mention(value, false));
            inst.op.defs().iter().for_each(|&value| mention(value, true));
        }
        data.term.each_use(|value| mention(value, false));
    }
    let [reads, writes] =
        [reads, writes].map(|pairs| Lists::from_pairs(func.values.len(), pairs.iter().copied()));
    let site_of: SecondaryMap<Block, Option<usize>> =
        witness.sites.iter().enumerate().map(|(at, claim)| (claim.resume, Some(at))).collect();
    let not_scalar =
        func.params.iter().copied().filter(|&param| !matches!(func.values.ty(param), Type::Scalar(_)));
    let passed: HashSet<Value> =
        not_scalar.chain(witness.tags.iter().map(|tag| tag.0)).chain(fixed.keys().copied()).collect();

    let (mut seen, mut defines) = (vec![None; func.blocks.len()], vec![None; func.blocks.len()]);
    let mut live_in = Vec::new();
    for value in
        func.values.keys().filter(|value| !reads[value.index()].is_empty() && !passed.contains(value))
    {
        writes[value.index()].iter().for_each(|block| defines[block.index()] = Some(value));
        let mut is_new = |block: Block| seen[block.index()].replace(value) != Some(value);
        live_in.extend(reads[value.index()].iter().copied().filter(|&block| is_new(block)));
        while let Some(block) = live_in.pop() {
            if let Some(at) = site_of[block] {
                if !restored.contains(&(at, value)) {
                    return Err(Fault::Lost(witness.sites[at].number, value));
                }
                // The site's way out reads it, and so is searched from too.
                continue;
            }
            for &pred in cfg.preds(block) {
                if defines[pred.index()] != Some(value) && is_new(pred) {
                    live_in.push(pred);
                }
            }
        }
    }
    Ok(())
}
