//! Delays each load at a literal offset until something in its block needs it, to keep registers free meanwhile.

use xir_core::{Function, Inst, Op};

use super::{Place, Places};
use crate::pipeline::Context;

/// The most loads that wait at once.
const WAITING: usize = 32;

pub(crate) fn delay_loads(func: &mut Function, cx: Context) {
    let mut places = Places::of_params(func, cx);
    let (mut waiting, mut out): (Vec<(Place, Inst)>, Vec<Inst>) = Default::default();
    for (id, block) in &mut func.blocks {
        for inst in block.insts.drain(..) {
            places.note(&func.values, &inst.op, id);
            if let Op::Load { ptr, .. } = inst.op
                && places.get(ptr).is_fixed()
                && waiting.len() < WAITING
            {
                waiting.push((places.get(ptr), inst));
                continue;
            }
            // A `try call` stays next to the branch on it.
            if inst.op.caught().is_some() {
                out.extend(waiting.drain(..).map(|(_, load)| load));
            }
            if !waiting.is_empty() {
                let mut release = |due: &dyn Fn(&Place, &Inst) -> bool| {
                    out.extend(
                        waiting.extract_if(.., |(place, load)| due(place, load)).map(|(_, load)| load),
                    );
                };
                inst.op.each_use(|value| release(&|_, load| load.op.defs() == [value]));
                places.each_write(&func.values, &inst.op, |write| {
                    release(&|place, _| place.may_overlap(&write))
                });
            }
            out.push(inst);
        }
        // A comparison stays next to the branch on it.
        let compare = out.pop_if(|inst| matches!(inst.op, Op::Compare { .. }));
        block.insts.extend(out.drain(..).chain(waiting.drain(..).map(|(_, load)| load)).chain(compare));
    }
}
