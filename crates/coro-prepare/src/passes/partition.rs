//! Scalar replacement of aggregates: each part of a slot that is used as a whole becomes a slot of its own, and
//! bytes that nothing uses get no storage.
//!
//! The new `alloca`s start the entry block, and a `splat` of zero stands where the old one did. So from here on an
//! `alloca` only declares storage, and its own zeros are never read.

use std::cmp::Reverse;
use std::ops::Range;

use xir_analysis::effects;
use xir_analysis::places::{Place, Places, Space};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Inst, Op, Shapes, Type, Value};

use crate::draft::Draft;
use crate::sources::Sources;

/// Bytes of an old slot that become the slot `root`.
struct Partition {
    slot: Value,
    bytes: Range<u32>,
    root: Value,
}

pub(crate) fn run(Draft { func, sources, .. }: &mut Draft, shapes: &Shapes) {
    if !func.ops().any(|op| matches!(op, Op::Alloca { .. })) {
        return;
    }
    let places = Places::new(func, shapes);
    let fixed = |value| places.get(value).filter(|place| place.space == Space::Slot && place.is_fixed());
    let partitions = find(func, sources, shapes, &fixed);
    let from = |slot, start| partitions.partition_point(|it| (it.slot, it.bytes.end) <= (slot, start));
    let holder = |place: &Place| {
        let next = partitions.get(from(place.root, place.offset))?;
        let holds = next.slot == place.root && next.bytes.start <= place.offset;
        (holds && place.extent().end <= next.bytes.end).then_some(next)
    };
    // A reference to the whole of a partition becomes its root.
    let mut renamed = SecondaryMap::<Value, Option<Value>>::new();
    for (value, place) in func.values.keys().filter_map(|value| Some((value, fixed(value)?))) {
        renamed[value] =
            holder(place).map(|it| it.root).filter(|&root| func.values.ty(root) == func.values.ty(value));
    }

    let byte = func.values.literal(0i8);
    for block in func.blocks.values_mut() {
        for mut inst in std::mem::take(&mut block.insts) {
            if let Op::Alloca { dst } = inst.op {
                let zeroed = partitions[from(dst, 0)..].iter().take_while(|it| it.slot == dst);
                block.insts.extend(zeroed.map(|it| Inst::new(Op::Splat { ptr: it.root, byte }, inst.pos)));
            }
            if let Some((&dst, place)) = inst.op.defs().first().and_then(|dst| Some((dst, fixed(*dst)?))) {
                let Some(partition) = holder(place).filter(|_| renamed[dst].is_none()) else { continue };
                let mut is_base_inside = false;
                inst.op.each_use(|base| is_base_inside |= fixed(base).and_then(holder).is_some());
                if !is_base_inside {
                    inst.op =
                        Op::View { offset: place.offset - partition.bytes.start, dst, base: partition.root };
                }
            }
            block.insts.push(inst);
        }
        block.map_uses(|value| renamed[value].unwrap_or(value));
    }
    let allocas = partitions.iter().map(|partition| Op::Alloca { dst: partition.root }.into());
    func.blocks[Block::ENTRY].insts.splice(..0, allocas);
}

/// The partitions, sorted: the outermost uses of each slot. An array that is indexed at run time is used whole.
fn find<'a>(
    func: &mut Function,
    sources: &mut Sources,
    shapes: &Shapes,
    fixed: &impl Fn(Value) -> Option<&'a Place>,
) -> Vec<Partition> {
    let mut uses = Vec::new();
    for block in func.blocks.values() {
        let mut note = |value| uses.extend(fixed(value).map(|place| (place, value)));
        let uses_memory = |op: &&Op| !effects::is_pure(op, &func.values, shapes);
        block.insts.iter().map(|inst| &inst.op).filter(uses_memory).for_each(|op| op.each_use(&mut note));
        block.term.each_operand(note);
    }
    uses.sort_unstable_by_key(|&(it, value)| {
        (it.root, it.offset, Reverse((it.size, shapes.align(it.shape))), value)
    });
    let mut partitions = Vec::new();
    for uses in uses.chunk_by(|a, b| a.0.root == b.0.root) {
        let (slot, mut outermost) = (uses[0].0.root, uses.to_vec());
        outermost.dedup_by(|inner, outer| inner.0.extent().end <= outer.0.extent().end);
        // Only a `view` can overlap another use without nesting, and then the slot stays whole.
        if outermost.windows(2).any(|pair| pair[1].0.offset < pair[0].0.extent().end) {
            outermost = fixed(slot).map(|whole| (whole, slot)).into_iter().collect();
        }
        for (place, value) in outermost {
            let ty = Type::Ref(place.shape);
            let root =
                if func.values.ty(slot) == ty { slot } else { sources.derive(&mut func.values, value, ty) };
            partitions.push(Partition { slot, bytes: place.extent(), root });
        }
    }
    partitions
}
