//! Where each `ref` points: into which private array, or into the device's memory.
//!
//! SPIR-V has no pointer that can do both. So refs are partitioned by unification, as in Steensgaard's analysis: a
//! ref shares a *region* with its base, and an argument with its parameter. A small region becomes one private
//! array, with each of its slots at a fixed offset, which is sound since no function recurses. The slots of a large
//! one, and those that share a region with a frame on the device, go to the instance's scratch memory.

use std::collections::BTreeMap;

use coro_abi::Interface;
use hashbrown::HashMap;
use petgraph::unionfind::UnionFind;
use xir_core::entity::EntityRef;
use xir_core::{Callee, Func, Module, Op, Value};

use crate::admit::Admitted;
use crate::asm::{Asm, Space};

/// The most private memory of an invocation. A driver reserves it for every invocation that can be resident.
const PRIVATE_BYTES: u64 = 4096;

/// Where a slot begins: in a private array, or else in the scratch memory.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub(crate) space: Space,
    pub(crate) offset: u64,
}

pub(crate) struct Regions {
    /// Where each function's values begin among the nodes.
    first: Vec<usize>,
    sets: UnionFind<usize>,
    /// By representative. Any other region is on the device.
    private: HashMap<usize, Space>,
    offsets: HashMap<usize, u64>,
    pub(crate) scratch_bytes: u64,
}

impl Regions {
    /// `%out` is a slot of the kernel, and so is the tile if the kernel `copies_frame`.
    pub(crate) fn new(
        module: &Module,
        interface: &Interface,
        admitted: &Admitted,
        copies_frame: bool,
        asm: &mut Asm,
    ) -> Self {
        let mut first = vec![0];
        module.funcs.values().for_each(|func| first.push(first[first.len() - 1] + func.values.len()));
        let node = |func: Func, value: Value| first[func.index()] + value.index();
        let params = |func: Func| module.funcs[func].params.iter().map(move |&param| node(func, param));
        let mut sets = UnionFind::new(first[module.funcs.len()]);
        let context = |entry: Func| [0, 2].map(|at| node(entry, module.funcs[entry].params[at]));
        let ([tile, out], [step_tile, step_out]) = (context(admitted.start), context(admitted.step));
        let mut same = vec![(tile, step_tile), (out, step_out)];
        let mut slots = vec![(out, 8 * interface.out_words() as u64)];
        slots.extend(copies_frame.then_some((tile, interface.tile_bytes() as u64)));

        for &callee in &admitted.order {
            let head = module.callees(callee).next().expect("a table has an entry");
            let Callee::Func(id) = callee else {
                module.callees(callee).for_each(|entry| same.extend(params(head).zip(params(entry))));
                continue;
            };
            let func = &module.funcs[id];
            for op in func.ops() {
                match *op {
                    Op::Alloca { dst } => {
                        let shape = func.values.ty(dst).pointee().expect("an alloca gives a ref");
                        slots.push((node(id, dst), module.shapes.size(shape).into()));
                    }
                    Op::Gep { dst, base, .. } | Op::RefCast { dst, base } | Op::View { dst, base, .. } => {
                        same.push((node(id, dst), node(id, base)));
                    }
                    _ => {}
                }
                if let Some(call) = op.as_call() {
                    let pairs = call.args.iter().zip(module.callees(call.callee).take(1).flat_map(params));
                    let refs = pairs.filter(|&(&arg, _)| func.values.ty(arg).pointee().is_some());
                    same.extend(refs.map(|(&arg, param)| (node(id, arg), param)));
                }
            }
        }
        same.into_iter().for_each(|(a, b)| _ = sets.union(a, b));

        let mut members = BTreeMap::<usize, Vec<(usize, u64)>>::new();
        for (slot, bytes) in slots {
            members.entry(sets.find_mut(slot)).or_default().push((slot, bytes.next_multiple_of(8)));
        }
        let size = |slots: &[(usize, u64)]| slots.iter().map(|slot| slot.1).sum::<u64>();
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_cached_key(|(_, slots)| size(slots));

        let on_device = (!copies_frame).then(|| sets.find(tile));
        let mut regions =
            Self { first, sets, private: HashMap::new(), offsets: HashMap::new(), scratch_bytes: 0 };
        let mut room = PRIVATE_BYTES;
        for (region, slots) in members {
            let (bytes, mut offset) = (size(&slots), 0);
            if Some(region) != on_device && bytes <= room {
                room -= bytes;
                regions.private.insert(region, asm.private_memory(bytes as u32));
            } else {
                offset = regions.scratch_bytes;
                regions.scratch_bytes += bytes;
            }
            for (slot, bytes) in slots {
                regions.offsets.insert(slot, offset);
                offset += bytes;
            }
        }
        regions
    }

    /// Where the `ref` `value` of `func` points.
    pub(crate) fn space(&self, func: Func, value: Value) -> Space {
        let region = self.sets.find(self.first[func.index()] + value.index());
        self.private.get(&region).copied().unwrap_or(Space::Device)
    }

    /// The home of an `alloca`, or of a parameter of `start` that is a slot of the kernel. It is aligned to 8.
    pub(crate) fn home(&self, func: Func, value: Value) -> Home {
        Home {
            space: self.space(func, value),
            offset: self.offsets[&(self.first[func.index()] + value.index())],
        }
    }
}
