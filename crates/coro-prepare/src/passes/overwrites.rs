//! Marks the memory that a run of stores or a counted loop overwrites before anything reads it.
//!
//! The mark is a `splat` of one designated literal, so plain liveness sees the old content die. The splitter emits
//! nothing for it. An interpreter does run it, which shows at once if a marked byte was still needed.

use xir_analysis::memory::{Memory, Summaries};
use xir_analysis::overwrite::{self, Overwrite, Start};
use xir_analysis::places::{Places, Space};
use xir_core::cfg::Cfg;
use xir_core::{Const, Inst, Op, Scalar, Shapes, Type, Value, Values};

use crate::draft::Draft;

/// Any byte would do. This one is easy to spot.
const POISON: i8 = 0x5d;

pub(crate) fn run(draft: &mut Draft, shapes: &mut Shapes, summaries: &Summaries) {
    let (func, places) = (&draft.func, Places::new(&draft.func, shapes));
    let mut found = overwrite::find(Memory { func, places: &places, summaries, shapes }, &Cfg::of(func));
    found.retain(|it| places.get(it.root).is_some_and(|root| root.space == Space::Slot));
    for found in found.chunk_by(|a, b| a.block == b.block) {
        let byte = *draft.dead_mark.get_or_insert_with(|| draft.func.values.literal(POISON));
        let (block, values) = (found[0].block, &mut draft.func.values);
        let (insts, mut found) = (&mut draft.func.blocks[block].insts, found.iter().peekable());
        for (at, inst) in std::mem::take(insts).into_iter().enumerate() {
            while let Some(overwrite) = found.next_if(|it| it.start == Start::Inst(at)) {
                insts.extend(mark(overwrite, byte, values, shapes));
            }
            insts.push(inst);
        }
        // The zeroing of a slot on the stack tells the splitter where the slot starts, so it is not made dead.
        let zeroed = |inst: &Inst| match inst.op {
            Op::Splat { ptr, byte } if values.constant(byte) == Some(Const::from(0i8)) => Some(ptr),
            _ => None,
        };
        let zeroed: hashbrown::HashSet<_> = insts.iter().rev().map_while(zeroed).collect();
        let before_loops: Vec<_> = found.filter(|it| !zeroed.contains(&it.root)).collect();
        for found in before_loops.chunk_by(|a, b| a.start == b.start) {
            let edges = draft.func.blocks[block].term.edges();
            let Some(arm) = edges.iter().position(|edge| found[0].start == Start::Loop(edge.to)) else {
                continue;
            };
            let (between, func) = (draft.on_edge(block, arm), &mut draft.func);
            func.blocks[between]
                .insts
                .extend(found.iter().flat_map(|it| mark(it, byte, &mut func.values, shapes)));
        }
    }
}

fn mark(overwrite: &Overwrite, byte: Value, values: &mut Values, shapes: &mut Shapes) -> Vec<Inst> {
    let (base, bytes) = (overwrite.root, &overwrite.range);
    if values.ty(base).pointee().is_some_and(|whole| shapes.size(whole) as usize == bytes.len()) {
        return vec![Op::Splat { ptr: base, byte }.into()];
    }
    let dst =
        values.var(Type::Ref(shapes.array(bytes.len() as u64, Scalar::I8).expect("it is part of a slot")));
    vec![Op::View { offset: bytes.start, dst, base }.into(), Op::Splat { ptr: dst, byte }.into()]
}
