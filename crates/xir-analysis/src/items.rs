//! Items, the things that are live or dead: each scalar value, and each *slice* of a slot.
//!
//! A slice is a run of overlapping reads, so bytes that are never read are never live. A `ref` is no item: a use
//! of one needs only the run-time indices on its path.

use std::ops::Range;

use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Function, Op, Scalar, Shape, Shapes, UnOp, Value};

use crate::effects;
use crate::memory::{Effect, Memory, Summaries};
use crate::places::Places;
use crate::ranges::RangeSet;
use crate::set::Set;

/// A slot with more slices than this is live or dead as a whole, which bounds the cost of each access.
const MAX_SLICES: usize = 256;

xir_core::id! {
    /// An `alloca` of one function.
    pub Local, "local"
}

/// An `alloca`.
#[derive(Clone, Debug)]
pub struct LocalData {
    /// Its result.
    pub root: Value,
    /// Its shape.
    pub shape: Shape,
    /// Its slices, as items.
    pub items: Range<u32>,
}

/// Bytes of a slot that are live or dead together.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The slot.
    pub local: Local,
    /// The bytes.
    pub range: Range<u32>,
    /// The type that they are read as, if it is always one scalar.
    pub scalar: Option<Scalar>,
}

/// What the number of an item stands for.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A scalar.
    Value(Value),
    /// Memory.
    Slice(&'a Slice),
}

/// The items of one function, numbered for a [`Set`]: the slices first, then the values.
#[derive(Debug, Default)]
pub struct Items {
    /// The places of its references.
    pub places: Places,
    /// Its slots.
    pub locals: PrimaryMap<Local, LocalData>,
    /// For a `copy` that a `gep` in the same block checks as an index, the length of the array. Otherwise 0.
    pub bounds: SecondaryMap<Value, u32>,
    /// The literal that marks a `splat` as only saying that its bytes are dead.
    pub dead_mark: Option<Value>,
    slices: Vec<Slice>,
    local_of: SecondaryMap<Value, Option<Local>>,
    count: usize,
}

impl Items {
    /// Finds the items of `func`, which never reads the zeros that an `alloca` starts with.
    pub fn new(func: &Function, summaries: &Summaries, shapes: &Shapes, dead_mark: Option<Value>) -> Self {
        let (places, mut items) = (Places::new(func, shapes), Self { dead_mark, ..Self::default() });
        let (mut reads, mut kills, mut copied_in) = (Vec::new(), Vec::new(), SecondaryMap::new());
        for (block, op) in
            func.blocks.iter().flat_map(|(block, data)| data.insts.iter().map(move |it| (block, &it.op)))
        {
            match *op {
                Op::Alloca { dst } if let Some(shape) = func.values.ty(dst).pointee() => {
                    items.local_of[dst] =
                        Some(items.locals.push(LocalData { root: dst, shape, items: 0..0 }));
                }
                Op::Unary { op: UnOp::Copy, dst, .. } => copied_in[dst] = Some(block),
                Op::Gep { index, .. } if copied_in[index] == Some(block) => {
                    items.bounds[index] = effects::checked_length(op, &func.values, shapes).unwrap_or(0);
                }
                _ => Memory { func, places: &places, summaries, shapes }.each_effect(op, |root, effect| {
                    if effect.reads || effect.reads_late {
                        reads.push((root, effect.start, effect.end, effect.scalar));
                    }
                    if effect.kills {
                        kills.push((root, effect.start, effect.end));
                    }
                }),
            }
        }
        reads.sort_unstable();
        reads.dedup();
        kills.sort_unstable_by_key(|&(root, start, end)| (root, start, !end));
        for reads in reads.chunk_by(|a, b| a.0 == b.0) {
            let root = reads[0].0;
            let kills =
                &kills[kills.partition_point(|it| it.0 < root)..kills.partition_point(|it| it.0 <= root)];
            if let Some(local) = items.local_of[root] {
                let first = items.slices.len() as u32;
                items.slices.extend(slices(local, reads, kills));
                items.locals[local].items = first..items.slices.len() as u32;
            }
        }
        Self { places, count: items.slices.len() + func.values.len(), ..items }
    }

    /// How many items there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// `value` as an item.
    #[inline]
    pub fn of(&self, value: Value) -> u32 {
        self.slices.len() as u32 + value.as_u32()
    }

    /// What `item` stands for.
    #[inline]
    pub fn get(&self, item: u32) -> Item<'_> {
        self.slice(item)
            .map_or_else(|| Item::Value(Value::new(item as usize - self.slices.len())), Item::Slice)
    }

    /// The slice that `item` stands for, unless it is a value.
    #[inline]
    pub fn slice(&self, item: u32) -> Option<&Slice> {
        self.slices.get(item as usize)
    }

    /// The slices among `items`.
    pub fn slices_in(&self, items: &Set) -> Set {
        items.below(self.slices.len() as u32)
    }

    /// The slot that `value` points into.
    #[inline]
    pub fn local(&self, value: Value) -> Option<Local> {
        self.local_of[self.places.get(value)?.root]
    }

    /// The slices that `effect` on `local` touches, each as an item and with whether it covers the slice.
    #[inline]
    pub fn touched(&self, local: Local, effect: Effect) -> impl Iterator<Item = (u32, bool)> {
        let items = &self.locals[local].items;
        let slices = &self.slices[items.start as usize..items.end as usize];
        let skipped = slices.partition_point(|slice| slice.range.end <= effect.start);
        let touched = slices[skipped..].iter().take_while(move |slice| slice.range.start < effect.end);
        (items.start + skipped as u32..).zip(touched.map(move |slice| effect.covers(&slice.range)))
    }
}

/// The slices of one slot. `reads` and `kills` are sorted by their starts, the longer of two kills first.
fn slices(
    local: Local,
    reads: &[(Value, u32, u32, Option<Scalar>)],
    kills: &[(Value, u32, u32)],
) -> Vec<Slice> {
    let mut slices = Vec::<Slice>::new();
    for &(_, start, end, scalar) in reads {
        match slices.last_mut() {
            Some(last) if start < last.range.end || reads.len() > MAX_SLICES => {
                (last.range.end, last.scalar) = (last.range.end.max(end), None);
            }
            _ => slices.push(Slice { local, range: start..end, scalar }),
        }
    }
    let mut spare = MAX_SLICES.saturating_sub(slices.len());
    slices.into_iter().flat_map(|slice| cut(slice, kills, &mut spare)).collect()
}

/// Cuts `slice` at the ends of the outermost parts that are overwritten on their own, if those make up at least half
/// of it and are no more than `spare`.
fn cut(slice: Slice, kills: &[(Value, u32, u32)], spare: &mut usize) -> Vec<Slice> {
    let Range { start, end } = slice.range;
    let inside = kills.iter().take_while(|_| slice.scalar.is_none()).map(|it| it.1.max(start)..it.2.min(end));
    let mut parts: Vec<_> = inside.filter(|part| !part.is_empty() && *part != slice.range).collect();
    parts.dedup_by(|inner, outer| inner.end <= outer.end);
    let covered: RangeSet = parts.iter().map(|part| part.start.into()..part.end.into()).collect();
    if parts.len() > *spare || covered.count_below(end.into()) * 2 < slice.range.len() as u64 {
        return vec![slice];
    }
    *spare -= parts.len();
    let mut cuts: Vec<_> = parts.iter().flat_map(|part| [part.start, part.end]).chain([start, end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|ends| Slice { range: ends[0]..ends[1], ..slice }).collect()
}
