//! The stores to the frame: at the exits that leave a coro suspended, and at the ends of blocks.

use coro_prepare::PointId;
use frame_layout::Slot;
use hashbrown::HashMap;
use xir_analysis::items::Item;
use xir_analysis::liveness::Vertex;
use xir_analysis::{RangeSet, Set};
use xir_core::{Block, Edge, Op, Scalar, Suspend, Term, Value};

use super::Emitter;

/// Suspensions share their stores only if there are this many alike, as that costs each a jump.
const MIN_SHARING_EXITS: u32 = 8;

/// What an exit stores. Exits that agree in this differ only in the values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Pattern {
    /// The first bit and the width of each slot that gets a value, and the value's type.
    values: Vec<(u64, u32, Scalar)>,
    /// The slices that are copied from the stack.
    slices: Vec<u32>,
    /// The live bits of each packed byte that is written.
    packed: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Exits {
    suspensions: HashMap<Pattern, u32>,
    /// Blocks that take a status and the values, store them, and return the status.
    shared: HashMap<Pattern, Block>,
}

/// Slots, each with the value for it.
type Stores<'a> = Vec<(&'a Slot, Value)>;

impl<'a> Emitter<'a> {
    pub(super) fn count_exits(&mut self) {
        let exits = self
            .plan
            .flow
            .iter()
            .filter_map(|(vertex, data)| Some((vertex, self.coro.blocks[data.block?].point?)));
        for (vertex, _) in exits.filter(|&(_, point)| self.coro.suspend(point).is_some()) {
            *self.exits.suspensions.entry(self.unpacked(&self.plan.stores[vertex])).or_default() += 1;
        }
    }

    /// The pattern of those of `items` that take whole bytes.
    fn unpacked(&self, items: &Set) -> Pattern {
        let mut pattern = Pattern::default();
        for (item, slot) in
            items.iter().map(|item| (item, self.slot(item))).filter(|pair| pair.1.width() >= 8)
        {
            match self.coro.items.get(item) {
                Item::Value(value) => {
                    let ty = self.coro.func.values.scalar(value);
                    pattern.values.extend(ty.map(|ty| (slot.start(), slot.width(), ty)));
                }
                Item::Slice(_) => pattern.slices.push(item),
            }
        }
        pattern.values.sort_unstable();
        pattern
    }

    pub(super) fn suspend(&mut self, vertex: Vertex, point: PointId, suspend: &Suspend) {
        let (coro, token_slot, items) = (self.coro, self.abi.layout.token_slot(), &self.plan.stores[vertex]);
        let (mut values, mut slices) = self.sources(items);

        let number = self.abi.fusion.number(suspend.token);
        let token = self.w.literal(Scalar::I32, number.into());
        // If only the host can make this token the owner, the frame holds it already.
        let transferred = coro.func.blocks[suspend.resume.to]
            .term
            .edges()
            .iter()
            .any(|edge| coro.blocks[edge.to].transferred);
        let unchanged = self.plan.owners[vertex] == Some(number) && !transferred;
        let mut term = None;
        let pattern = self.unpacked(items);
        if pattern != Pattern::default() && self.exits.suspensions[&pattern] >= MIN_SHARING_EXITS {
            let whole: Stores<'a> = values.extract_if(.., |value| value.0.width() >= 8).collect();
            slices.retain(|&slice| self.slot(slice).width() < 8);
            term = Some(Term::Jump(self.shared_exit(pattern, point, token, whole)));
        }
        if !unchanged || items.iter().any(|item| self.slot(item).offset() == token_slot.offset()) {
            values.push((token_slot, token));
        }
        self.store(Some(point), values, &slices);
        match term {
            Some(term) => self.w.end(term),
            None => self.w.ret([token]),
        }
    }

    /// Stores the items that `vertex` stores whether or not a suspension follows.
    pub(super) fn store_at_end(&mut self, vertex: Vertex) {
        if !self.plan.flow[vertex].needs.is_empty() {
            let (values, slices) = self.sources(&self.plan.flow[vertex].needs);
            self.store(None, values, &slices);
        }
    }

    /// The edge to take if the callee at `point` suspends: it stores `items` and the `selector`, and hands on the
    /// `status`.
    pub(super) fn unwind(
        &mut self,
        point: PointId,
        status: Value,
        items: &Set,
        selector: Option<(&'a Slot, Value)>,
    ) -> Edge {
        let (mut values, slices) = self.sources(items);
        values.extend(selector);
        values.sort_unstable_by_key(|value| value.0.start());
        let slots = values.iter().map(|value| value.0).chain(slices.iter().map(|&slice| self.slot(slice)));
        let pattern = Pattern {
            values: values
                .iter()
                .map(|&(slot, value)| (slot.start(), slot.width(), self.w.scalar(value)))
                .collect(),
            packed: self.packed(point, slots),
            slices,
        };
        self.shared_exit(pattern, point, status, values)
    }

    /// The bits that are live at `point` in the byte of each of `slots` that is packed.
    pub(super) fn packed(&self, point: PointId, slots: impl Iterator<Item = &'a Slot>) -> Vec<u8> {
        let live = std::cell::LazyCell::new(|| self.coro.live_bits(point));
        slots.filter(|slot| slot.width() < 8).map(|slot| live.byte(slot.offset().into())).collect()
    }

    fn shared_exit(&mut self, pattern: Pattern, point: PointId, status: Value, values: Stores<'a>) -> Edge {
        let args = std::iter::once(status).chain(values.iter().map(|value| value.1));
        if let Some(&block) = self.exits.shared.get(&pattern) {
            return Edge::new(block, args);
        }
        let (here, block) = (self.w.block, self.w.func.add_block());
        let param = |arg| {
            let ty = self.w.scalar(arg);
            self.w.func.values.var(ty)
        };
        let params: Vec<_> = args.clone().map(param).collect();
        self.w.block = block;
        self.store(
            Some(point),
            values.iter().map(|value| value.0).zip(params[1..].iter().copied()).collect(),
            &pattern.slices,
        );
        self.w.ret([params[0]]);
        (self.w.func.blocks[block].params, self.w.block) = (params, here);
        self.exits.shared.insert(pattern, block);
        Edge::new(block, args)
    }

    /// The values among `items` by their slots, and the slices.
    fn sources(&mut self, items: &Set) -> (Stores<'a>, Vec<u32>) {
        let (mut values, mut slices) = (Vec::new(), Vec::new());
        for item in items.iter() {
            match self.coro.items.get(item) {
                Item::Value(value) => values.push((self.slot(item), self.value(value))),
                Item::Slice(_) => slices.push(item),
            }
        }
        values.sort_unstable_by_key(|value| value.0.start());
        (values, slices)
    }

    /// Keeps the other bits of a packed byte that are live at `point`, or between points all of them.
    fn store(&mut self, point: Option<PointId>, mut values: Stores<'a>, slices: &[u32]) {
        let items = self.coro.body.items;
        for (item, slice) in slices.iter().filter_map(|&item| Some((item, items.slice(item)?))) {
            let src = self.slice(slice);
            if let Some(ty) = slice.scalar {
                values.push((self.slot(item), self.w.load(ty, src)));
            } else {
                let ptr = self.bytes(item, slice);
                self.w.push(Op::Assign { ptr, src });
            }
        }
        let point = point.filter(|_| values.iter().any(|value| value.0.width() < 8));
        let live = point.map_or_else(|| RangeSet::from(0..u64::MAX), |point| self.coro.live_bits(point));
        let (tile, w) = self.frame();
        tile.store(w, values, &live);
    }
}
