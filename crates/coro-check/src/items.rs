//! The items of one coro, numbered so that those whose homes overlap some bits are a few runs of numbers.

use std::ops::Range;

use smallvec::SmallVec;
use xir_core::cfg::Cfg;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Function, Op, Scalar, Value};

use crate::error::{Error, Fault};
use crate::places::{self, Place, Root};
use crate::set::Set;
use crate::witness::{Bits, Effect, Routine, Witness};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Item {
    Value(Value),
    /// By its position in [`Items::slices`].
    Slice(u32),
    /// That this slice holds only zeros. A fact has no bits, so it outlasts any suspension.
    Zero(u32),
    /// That the selector has this value.
    Selector(u32),
}

pub(crate) struct Slice {
    pub(crate) slot: Value,
    pub(crate) bytes: Range<u32>,
    pub(crate) in_place: bool,
    /// It is one byte that is only ever read as a `bool`.
    is_flag: bool,
    /// Its item, and that of [`Item::Zero`].
    pub(crate) item: u32,
    pub(crate) zero: u32,
}

impl Slice {
    /// How many bits tell all that is read of it.
    pub(crate) fn bits(&self) -> u32 {
        if self.is_flag { 1 } else { 8 * self.bytes.len() as u32 }
    }
}

/// What an instruction does to one slice.
pub(crate) struct Touch<'a> {
    pub(crate) slice: &'a Slice,
    pub(crate) effect: Effect,
    /// The effect is on all of it, whatever the indices are.
    pub(crate) covers: bool,
}

pub(crate) struct Items<'a> {
    pub(crate) witness: &'a Witness<'a>,
    pub(crate) routine: &'a Routine,
    pub(crate) func: &'a Function,
    pub(crate) cfg: Cfg,
    /// The instruction that defines each value.
    pub(crate) definitions: SecondaryMap<Value, Option<&'a Op>>,
    /// Sorted by slot and offset.
    pub(crate) slices: Vec<Slice>,
    /// For a slot that is used in the frame, its first byte there.
    pub(crate) in_place: SecondaryMap<Value, Option<u32>>,
    places: hashbrown::HashMap<Value, Place>,
    /// Those with a home come first: by the class of its size, then by its start. A value without a home is not
    /// listed: its number is its own, counted from the end of the list.
    items: Vec<(Item, Option<Bits>)>,
    /// The numbers of each class, with the most bits that a home in it has.
    classes: Vec<(Range<u32>, u32)>,
    of_value: Vec<u32>,
    of_selector: hashbrown::HashMap<u32, u32>,
}

impl<'a> Items<'a> {
    pub(crate) fn new(witness: &'a Witness<'a>, routine: &'a Routine) -> Result<Self, Error> {
        let func = &witness.source.funcs[routine.func];
        let mut in_place = SecondaryMap::new();
        routine.in_place.iter().for_each(|&(slot, offset)| in_place[slot] = Some(offset));

        let mut sorted: Vec<_> = routine.slices.iter().collect();
        sorted.sort_unstable_by_key(|slice| (slice.slot, slice.bytes.start));

        let homes = routine.homes.iter().filter(|(value, _)| func.values.constant(*value).is_none());
        let mut items: Vec<_> =
            homes.map(|(value, home)| (Item::Value(*value), Some(home.clone()))).collect();
        let mut slices = Vec::new();
        for (slice, at) in sorted.into_iter().zip(0..) {
            let (slot, bytes) = (slice.slot, slice.bytes.clone());
            let there = in_place[slot].map(|first| places::bits(first + bytes.start..first + bytes.end));
            slices.push(Slice {
                slot,
                is_flag: bytes.len() == 1,
                bytes,
                in_place: there.is_some(),
                item: 0,
                zero: 0,
            });
            items.extend([(Item::Slice(at), there.or(slice.home.clone())), (Item::Zero(at), None)]);
        }
        let calls = routine.points.iter().filter(|point| func.blocks[point.block].term.token().is_none());
        items.extend(calls.map(|point| (Item::Selector(point.number), routine.selector.clone())));
        let class = |home: &Option<Bits>| {
            home.as_ref().map_or(u32::MAX, |home| home.len().max(8).next_power_of_two() as u32)
        };
        items.sort_by_key(|(_, home)| (class(home), home.as_ref().map(|home| home.start)));

        let mut this = Self {
            witness,
            routine,
            func,
            cfg: Cfg::of(func),
            definitions: SecondaryMap::new(),
            slices,
            in_place,
            places: Default::default(),
            classes: Vec::new(),
            of_value: (items.len() as u32..).take(func.values.len()).collect(),
            of_selector: Default::default(),
            items: Vec::new(),
        };
        for ((item, home), number) in items.iter().zip(0..) {
            match *item {
                Item::Value(value) => this.of_value[value.index()] = number,
                Item::Slice(at) => this.slices[at as usize].item = number,
                Item::Zero(at) => this.slices[at as usize].zero = number,
                Item::Selector(site) => this.of_selector.extend([(site, number)]),
            }
            match this.classes.last_mut() {
                Some((numbers, size)) if *size == class(home) => numbers.end += 1,
                _ => this.classes.extend(home.as_ref().map(|_| (number..number + 1, class(home)))),
            }
        }
        this.items = items;
        this.find_places();
        this.check_slices().map(|()| this)
    }

    fn find_places(&mut self) {
        let (func, shapes) = (self.func, self.witness.shapes);
        self.definitions.resize(func.values.len());
        for op in self.cfg.rpo().iter().flat_map(|&block| &func.blocks[block].insts).map(|inst| &inst.op) {
            op.defs().iter().for_each(|&def| self.definitions[def] = Some(op));
            if let Some(place) =
                places::base(op).and_then(|base| self.place(base).after(op, &func.values, shapes, Some))
            {
                self.places.insert(op.defs()[0], place);
            }
        }
    }

    /// Slices must be disjoint, cover all that is read, and fit their homes. This also finds those that are no flags.
    fn check_slices(&mut self) -> Result<(), Error> {
        let mut other_reads = Vec::new();
        for &block in self.cfg.rpo() {
            let mut uncovered = None;
            for inst in &self.func.blocks[block].insts {
                self.each_slot_effect(&inst.op, |slot, bytes, effect, _| {
                    if !(effect.reads || effect.reads_late) {
                        return;
                    }
                    let slices = self.slices_in(slot, &bytes);
                    let within =
                        |slice: &Slice| slice.bytes.end.min(bytes.end) - slice.bytes.start.max(bytes.start);
                    if slices.iter().map(within).sum::<u32>() < bytes.end - bytes.start {
                        uncovered = Some(slot);
                    }
                    let flags =
                        slices.iter().filter(|slice| slice.is_flag && effect.scalar != Some(Scalar::Bool));
                    other_reads.extend(flags.map(|slice| slice.item));
                });
            }
            uncovered.map_or(Ok(()), |slot| Err(self.error(block, self.of(slot), Fault::NotSaved)))?;
        }
        for item in other_reads {
            if let Item::Slice(at) = self.get(item) {
                self.slices[at as usize].is_flag = false;
            }
        }
        let overlaps =
            |pair: &&[Slice]| pair[0].slot == pair[1].slot && pair[0].bytes.end > pair[1].bytes.start;
        let is_cut =
            |slice: &&Slice| self.home(slice.item).is_some_and(|home| (home.len() as u32) < slice.bits());
        match (self.slices.windows(2).find(overlaps), self.slices.iter().find(is_cut)) {
            (Some(pair), _) => Err(self.error(Block::ENTRY, pair[0].item, Fault::Differs)),
            (_, Some(slice)) => Err(self.error(Block::ENTRY, slice.item, Fault::TooNarrow)),
            (None, None) => Ok(()),
        }
    }

    /// How many there are.
    pub(crate) fn count(&self) -> u32 {
        (self.items.len() + self.of_value.len()) as u32
    }

    pub(crate) fn get(&self, item: u32) -> Item {
        let unlisted = || Item::Value(Value::new(item as usize - self.items.len()));
        self.items.get(item as usize).map_or_else(unlisted, |listed| listed.0)
    }

    pub(crate) fn is_homeless_value(&self, item: u32) -> bool {
        item as usize >= self.items.len()
    }

    pub(crate) fn home(&self, item: u32) -> Option<&Bits> {
        self.items.get(item as usize)?.1.as_ref()
    }

    /// The item of `value`, which is no literal.
    pub(crate) fn of(&self, value: Value) -> u32 {
        self.of_value[value.index()]
    }

    pub(crate) fn selector(&self, site: u64) -> Option<u32> {
        self.of_selector.get(&u32::try_from(site).ok()?).copied()
    }

    /// Where the reference `value` points.
    pub(crate) fn place(&self, value: Value) -> Place {
        self.places.get(&value).cloned().unwrap_or_else(|| Place::of(Root::Source(value)))
    }

    pub(crate) fn is_slot(&self, value: Value) -> bool {
        matches!(self.definitions[value], Some(Op::Alloca { .. }))
    }

    /// Visits the items that a use of `value` needs: itself, or the root and the indices of a reference.
    pub(crate) fn each_need(&self, value: Value, mut visit: impl FnMut(u32)) {
        if self.func.values.ty(value).pointee().is_some() {
            let place = self.place(value);
            place.indices.iter().for_each(|index| visit(self.of(index.0)));
            if let Root::Source(root) = place.root
                && !self.is_slot(root)
            {
                visit(self.of(root));
            }
        } else if self.func.values.constant(value).is_none() {
            visit(self.of(value));
        }
    }

    /// The slices of `slot` that overlap `bytes`.
    pub(crate) fn slices_in(&self, slot: Value, bytes: &Range<u32>) -> &[Slice] {
        let rest =
            &self.slices[self.slices.partition_point(|it| (it.slot, it.bytes.end) <= (slot, bytes.start))..];
        &rest[..rest.partition_point(|it| (it.slot, it.bytes.start) < (slot, bytes.end))]
    }

    /// The slice that is just the `size` bytes at `place`.
    pub(crate) fn slice_at(&self, place: &Place, size: u32) -> Option<&Slice> {
        let (Root::Source(slot), bytes) = (place.root, place.extent(&(0..size))) else { return None };
        self.slices_in(slot, &bytes).first().filter(|slice| slice.bytes == bytes && place.indices.is_empty())
    }

    /// The slice that the reference of a writable binding points to.
    pub(crate) fn bound_slice(&self, ptr: Value) -> Option<&Slice> {
        self.slice_at(&self.place(ptr), self.witness.shapes.size(self.func.values.ty(ptr).pointee()?))
    }

    /// Visits the effects of `op` on slots: the slot, the bytes, and whether those are exact.
    pub(crate) fn each_slot_effect(&self, op: &Op, mut visit: impl FnMut(Value, Range<u32>, &Effect, bool)) {
        places::each_effect(self.witness, &self.func.values, op, |ptr, effect| {
            let place = self.place(ptr);
            if let Root::Source(slot) = place.root
                && self.is_slot(slot)
            {
                visit(slot, place.extent(&effect.bytes), effect, place.indices.is_empty());
            }
        });
    }

    /// What `op` does to each slice.
    pub(crate) fn touches(&self, op: &Op) -> SmallVec<[Touch<'_>; 2]> {
        let mut touches = SmallVec::new();
        if !self.slices.is_empty() {
            self.each_slot_effect(op, |slot, bytes, effect, is_exact| {
                touches.extend(self.slices_in(slot, &bytes).iter().map(|slice| {
                    let covers = is_exact && bytes.start <= slice.bytes.start && slice.bytes.end <= bytes.end;
                    Touch { slice, effect: effect.clone(), covers }
                }));
            });
        }
        touches
    }

    /// A member of `set` whose home overlaps `bits`, other than a slice of the slot `except`.
    pub(crate) fn overlapping(&self, set: &Set, bits: &Bits, except: Option<Value>) -> Option<u32> {
        let is_hit = |item: u32| {
            let is_own =
                matches!(self.get(item), Item::Slice(at) if Some(self.slices[at as usize].slot) == except);
            !is_own && self.home(item).is_some_and(|home| home.end > bits.start && home.start < bits.end)
        };
        if let Some(few) = set.listed() {
            return few.iter().copied().find(|&item| is_hit(item));
        }
        self.classes.iter().find_map(|(numbers, size)| {
            let class = &self.items[numbers.start as usize..numbers.end as usize];
            let from = |bit| {
                numbers.start
                    + class.partition_point(|it| it.1.as_ref().is_some_and(|home| home.start < bit)) as u32
            };
            set.find(from((bits.start + 1).saturating_sub(*size))..from(bits.end), is_hit)
        })
    }

    pub(crate) fn error(&self, block: Block, item: u32, fault: Fault) -> Error {
        let subject = match self.get(item) {
            Item::Value(value) => self.func.show(value).to_string(),
            Item::Slice(at) | Item::Zero(at) => {
                let Slice { slot, bytes, .. } = &self.slices[at as usize];
                format!("{}[{bytes:?}]", self.func.show(*slot))
            }
            Item::Selector(site) => format!("the selector of call {site}"),
        };
        self.error_in(block, &subject, fault)
    }

    pub(crate) fn error_in(&self, block: Block, subject: &str, fault: Fault) -> Error {
        let (func, block) = (self.func.name.clone(), self.func.show_block(block).to_string());
        Error { func, block, subject: subject.into(), fault }
    }
}
