//! What is live at each site.

use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::packed_option::PackedOption;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Function, Inst, Op, ShapeError, Shapes, Value};

use super::sites::Site;

/// The blocks that the search may visit for each instruction of a function. A block has two or three instructions, so
/// this is reached when some hundred values are live everywhere.
const VISITS_PER_INSTRUCTION: usize = 64;

/// The block that defines each variable.
pub(super) type Definitions = SecondaryMap<Value, PackedOption<Block>>;

fn definitions(func: &Function) -> Definitions {
    let mut defs = SecondaryMap::with_capacity(func.values.len());
    func.params.iter().for_each(|&param| defs[param] = Block::ENTRY.into());
    func.blocks.iter().for_each(|(block, data)| data.each_def(|value| defs[value] = block.into()));
    defs
}

/// Computes each `gep`, `view` and `refcast` again in the other blocks that use it, since a record holds no address.
/// What is then live across blocks is its slot or parameter, and its indices.
pub(super) fn rematerialise_refs(func: &mut Function, cfg: &Cfg) {
    let mut derived = SecondaryMap::<Value, Option<(Block, Inst)>>::new();
    for &block in cfg.rpo() {
        for inst in &func.blocks[block].insts {
            if let Op::Gep { dst, .. } | Op::View { dst, .. } | Op::RefCast { dst, .. } = inst.op {
                derived[dst] = Some((block, inst.clone()));
            }
        }
    }
    if derived.is_empty() {
        return;
    }
    let mut copies = hashbrown::HashMap::new();
    for &block in cfg.rpo() {
        copies.clear();
        for mut inst in std::mem::take(&mut func.blocks[block].insts) {
            inst.op.map_uses(|value| {
                // The chain of bases that this block lacks, nearest first.
                let (mut chain, mut base) = (Vec::new(), value);
                while let Some((_, def)) =
                    derived[base].as_ref().filter(|it| it.0 != block && !copies.contains_key(&base))
                {
                    chain.push(def.clone());
                    if let Op::Gep { base: next, .. }
                    | Op::View { base: next, .. }
                    | Op::RefCast { base: next, .. } = def.op
                    {
                        base = next;
                    }
                }
                for mut def in chain.into_iter().rev() {
                    def.op.map_uses(|operand| copies.get(&operand).copied().unwrap_or(operand));
                    let dst = &mut def.op.defs_mut()[0];
                    *dst = *copies.entry(*dst).or_insert(func.values.var(func.values.ty(*dst)));
                    func.blocks[block].insts.push(def);
                }
                copies.get(&value).copied().unwrap_or(value)
            });
            func.blocks[block].insts.push(inst);
        }
    }
}

/// The blocks that define the values, and those for which `wanted` holds that are live into each site's `resume` block.
///
/// Values that are live in most of a large function would make this quadratic, and the code that restores them too. So
/// past a budget, the rest of the scalars move into one slot, which a record holds whole.
pub(super) fn at_sites(
    func: &mut Function,
    shapes: &mut Shapes,
    cfg: &Cfg,
    sites: &[Site],
    wanted: impl Fn(Value) -> bool,
) -> Result<(Definitions, Lists<Value>), ShapeError> {
    let (defs, budget) = (definitions(func), VISITS_PER_INSTRUCTION * func.inst_count());
    let (live, unexplored) = explore(func, cfg, (&defs, sites), &wanted, budget);
    if unexplored.is_empty() {
        return Ok((defs, live));
    }
    super::demote::demote(func, shapes, &unexplored)?;
    let defs = definitions(func);
    let (live, _) = explore(func, cfg, (&defs, sites), &wanted, usize::MAX);
    Ok((defs, live))
}

/// Explores the paths back from each use to its definition. Gives also the scalars that the `budget` did not reach.
fn explore(
    func: &Function,
    cfg: &Cfg,
    (defs, sites): (&Definitions, &[Site]),
    wanted: impl Fn(Value) -> bool,
    mut budget: usize,
) -> (Lists<Value>, Vec<Value>) {
    let mut uses = Vec::new();
    for &block in cfg.rpo() {
        func.blocks[block].each_use(|value| {
            if defs[value].expand().is_some_and(|def| def != block) && wanted(value) {
                uses.push((value.index(), block));
            }
        });
    }
    let mut site_at = vec![None; func.blocks.len()];
    sites.iter().enumerate().for_each(|(at, site)| site_at[site.resume.index()] = Some(at));
    let mut visited = vec![usize::MAX; func.blocks.len()];
    let (mut live, mut unexplored, mut work) = (Vec::new(), Vec::new(), Vec::new());
    for (index, users) in Lists::from_pairs(func.values.len(), uses.iter().copied()).iter().enumerate() {
        let value = Value::new(index);
        if budget == 0 && !users.is_empty() && func.values.scalar(value).is_some() {
            unexplored.push(value);
            continue;
        }
        // The definition stops the search, as a block that is already visited does.
        let Some(def) = defs[value].expand().filter(|_| !users.is_empty()) else { continue };
        visited[def.index()] = index;
        let mut next = users;
        loop {
            for &block in next {
                if std::mem::replace(&mut visited[block.index()], index) != index {
                    work.push(block);
                }
            }
            let Some(block) = work.pop() else { break };
            if let Some(site) = site_at[block.index()] {
                live.push((site, value));
            }
            (next, budget) = (cfg.preds(block), budget.saturating_sub(1));
        }
    }
    (Lists::from_pairs(sites.len(), live.iter().copied()), unexplored)
}
