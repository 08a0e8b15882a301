//! Removes stores that a later one in the same block overwrites unseen.

use xir_analysis::effects;
use xir_core::{Function, Op};

use super::{Place, Places};
use crate::pipeline::Context;

/// How many later stores each store is compared with.
const LOOKBACK: usize = 16;

pub(crate) fn remove_dead_stores(func: &mut Function, cx: Context) {
    let mut places = Places::of_params(func, cx);
    let (mut later, mut dead): (Vec<Place>, Vec<usize>) = Default::default();
    for (id, block) in &mut func.blocks {
        let mut stores = 0;
        for inst in &block.insts {
            places.note(&func.values, &inst.op, id);
            stores += usize::from(matches!(inst.op, Op::Store { .. }));
        }
        if stores < 2 {
            continue;
        }
        later.clear();
        for (at, inst) in block.insts.iter().enumerate().rev() {
            match inst.op {
                Op::Store { ptr, .. } => {
                    let place = places.get(ptr);
                    if later.contains(&place) {
                        dead.push(at);
                    } else {
                        later.truncate(LOOKBACK - 1);
                        later.insert(0, place);
                    }
                }
                Op::Load { ptr, .. } => later.retain(|place| !place.may_overlap(&places.get(ptr))),
                ref op if effects::writes(op) => later.clear(),
                // After a trap the host can still see what a parameter points to.
                ref op if effects::traps(op, &func.values, cx.shapes) => later.retain(Place::is_slot),
                _ => {}
            }
        }
        let mut positions = 0..;
        block.insts.retain(|_| {
            let at = positions.next();
            dead.pop_if(|dead| Some(*dead) == at).is_none()
        });
    }
}
