//! The ways out of a unit that leave it waiting.

use frame_layout::inside::{Bits, Item, Known, PointId, Set, Slot, Vertex};
use hashbrown::HashMap;
use xir_core::{Block, Edge, Op, Scalar, Suspend, Term, Value};

use super::Emitter;

/// Suspensions share their stores only if there are this many alike, as that costs each a jump.
const ALIKE: u32 = 8;

/// What an exit stores. Exits that agree in this differ only in the values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Pattern {
    /// The first bit and the width of each slot that gets a value, and the value's type.
    values: Vec<(u64, u32, Scalar)>,
    /// The atoms that are copied from the stack.
    atoms: Vec<u32>,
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
            .unit
            .flow
            .iter()
            .filter_map(|(vertex, data)| Some((vertex, self.routine.info[data.block?].point?)));
        for (vertex, _) in exits.filter(|&(_, point)| self.routine.suspend(point).is_some()) {
            *self.exits.suspensions.entry(self.unpacked(&self.unit.stores[vertex])).or_default() += 1;
        }
    }

    /// The pattern of those of `items` that take whole bytes.
    fn unpacked(&self, items: &Set) -> Pattern {
        let mut pattern = Pattern::default();
        for (item, slot) in
            items.iter().map(|item| (item, self.slot(item))).filter(|pair| pair.1.width() >= 8)
        {
            match self.routine.item(item) {
                Item::Value(value) => {
                    let ty = self.routine.func.values.scalar(value);
                    pattern.values.extend(ty.map(|ty| (slot.range.start, slot.width(), ty)));
                }
                Item::Atom(_) => pattern.atoms.push(item),
            }
        }
        pattern.values.sort_unstable();
        pattern
    }

    pub(super) fn suspend(&mut self, vertex: Vertex, point: PointId, suspend: &Suspend) {
        let (routine, token_slot, items) =
            (self.routine, &self.abi.mode.frame.token, &self.unit.stores[vertex]);
        let woken = &routine.func.blocks[suspend.resume.to];
        let passed = |value| woken.params.binary_search(&value).map_or(value, |at| suspend.resume.args[at]);
        let (mut values, mut atoms) = self.sources(items, passed);

        let number = self.abi.mode.program.numbers.token(suspend.token);
        let token = self.w.literal(Scalar::I32, number.into());
        // If only the host can make this token the owner, the frame holds it already.
        let transferred = woken.term.edges().iter().any(|edge| routine.info[edge.to].transferred);
        let unchanged = self.unit.owners[vertex] == Known::Is(number) && !transferred;
        let mut term = None;
        let pattern = self.unpacked(items);
        if pattern != Pattern::default() && self.exits.suspensions[&pattern] >= ALIKE {
            let whole: Stores<'a> = values.extract_if(.., |value| value.0.width() >= 8).collect();
            atoms.retain(|&atom| self.slot(atom).width() < 8);
            term = Some(Term::Jump(self.shared_exit(pattern, point, token, whole)));
        }
        if !unchanged || items.iter().any(|item| self.slot(item).offset() == token_slot.offset()) {
            values.push((token_slot, token));
        }
        self.store(point, values, &atoms);
        match term {
            Some(term) => self.w.end(term),
            None => self.w.ret([token]),
        }
    }

    /// Stores the values that `vertex` stores as soon as it has defined them. They take whole bytes.
    pub(super) fn settle(&mut self, vertex: Vertex) {
        let (values, _) = self.sources(&self.unit.settled[vertex], |value| value);
        if !values.is_empty() {
            let (tile, w) = self.frame();
            tile.store(w, values, &Bits::default());
        }
    }

    /// The edge to take if the callee at `point` waits: it stores `items` and the `selector`, and hands on the
    /// `status`.
    pub(super) fn relay(
        &mut self,
        point: PointId,
        status: Value,
        items: &Set,
        selector: Option<(&'a Slot, Value)>,
    ) -> Edge {
        let (mut values, atoms) = self.sources(items, |value| value);
        values.extend(selector);
        values.sort_unstable_by_key(|value| value.0.range.start);
        let slots = values.iter().map(|value| value.0).chain(atoms.iter().map(|&atom| self.slot(atom)));
        let pattern = Pattern {
            values: values
                .iter()
                .map(|&(slot, value)| (slot.range.start, slot.width(), self.w.scalar(value)))
                .collect(),
            packed: self.packed(point, slots),
            atoms,
        };
        self.shared_exit(pattern, point, status, values)
    }

    /// The bits that are live at `point` in the byte of each of `slots` that is packed.
    pub(super) fn packed(&self, point: PointId, slots: impl Iterator<Item = &'a Slot>) -> Vec<u8> {
        let live = std::cell::LazyCell::new(|| self.live_bits(point));
        slots.filter(|slot| slot.width() < 8).map(|slot| live.byte(slot.offset().into())).collect()
    }

    fn live_bits(&self, point: PointId) -> Bits {
        self.abi.mode.frame.live_bits(self.abi.mode.program, self.id, point)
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
            point,
            values.iter().map(|value| value.0).zip(params[1..].iter().copied()).collect(),
            &pattern.atoms,
        );
        self.w.ret([params[0]]);
        (self.w.func.blocks[block].params, self.w.block) = (params, here);
        self.exits.shared.insert(pattern, block);
        Edge::new(block, args)
    }

    /// The values among `items` by their slots, and the atoms.
    fn sources(&mut self, items: &Set, source: impl Fn(Value) -> Value) -> (Stores<'a>, Vec<u32>) {
        let (mut values, mut atoms) = (Vec::new(), Vec::new());
        for item in items.iter() {
            match self.routine.item(item) {
                Item::Value(value) => values.push((self.slot(item), self.value(source(value)))),
                Item::Atom(_) => atoms.push(item),
            }
        }
        values.sort_unstable_by_key(|value| value.0.range.start);
        (values, atoms)
    }

    fn store(&mut self, point: PointId, mut values: Stores<'a>, atoms: &[u32]) {
        for (item, atom) in atoms.iter().filter_map(|&item| Some((item, self.routine.atom(item)?))) {
            let src = self.atom(atom);
            if let Some(ty) = atom.scalar {
                values.push((self.slot(item), self.w.load(ty, src)));
            } else {
                let ptr = self.bytes(item, atom);
                self.w.push(Op::Assign { ptr, src });
            }
        }
        let live = if values.iter().any(|value| value.0.width() < 8) {
            self.live_bits(point)
        } else {
            Bits::default()
        };
        let (tile, w) = self.frame();
        tile.store(w, values, &live);
    }
}
