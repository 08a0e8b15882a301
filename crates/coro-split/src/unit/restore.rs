//! The ways into a unit.

use frame_layout::inside::{Entry, Gate, Item, Restore, RoutineId, Set};
use hashbrown::HashMap;
use xir_core::{CmpOp, Op, Scalar, Term, UnOp, Value};

use super::Emitter;
use crate::driver;

/// Tokens share their loads only if there are this many, as a call or another token then pays for them too.
const MANY: usize = 8;

/// The first bit and the width of a slot, and the type that it is loaded as.
type Load = (u64, u32, Scalar);

pub(super) type Fetched = HashMap<Load, Value>;

impl<'a> Emitter<'a> {
    /// Emits the choice among the unit's entries, and each of them.
    pub(super) fn gates(&mut self) {
        let (mut fresh, mut tokens, mut sites) = (None, Vec::new(), Vec::new());
        let mut needed = Set::default();
        for gate in &self.unit.gates {
            let Entry::At(point) = gate.entry else {
                fresh = Some(gate);
                continue;
            };
            gate.start.into_iter().for_each(|start| _ = needed.unite(&self.unit.needed[start]));
            match self.routine.suspend(point) {
                Some(suspend) => tokens.push((self.abi.mode.program.numbers.token(suspend.token), gate)),
                None => sites.push((point, gate)),
            }
        }
        for item in needed.iter() {
            if let Item::Value(value) = self.routine.item(item) {
                self.variable(value);
            }
        }
        if let [only] = &self.unit.gates[..]
            && (fresh.is_some() || self.abi.has_dispatcher(self.id))
        {
            return if sites.is_empty() { self.gate(only) } else { self.continue_call(&sites) };
        }

        // A callee is mostly called, so it tests for that first.
        let fetches = tokens.len() >= MANY;
        if let Some(gate) = fresh.take_if(|_| fetches || self.id != RoutineId::ROOT) {
            let [called, continued] = [(); 2].map(|()| self.w.func.add_block());
            self.w.switch(driver::token(self.roles), continued.into(), [(0, called)]);
            self.w.block = called;
            self.gate(gate);
            (self.w.block, self.w.pos) = (continued, None);
        }
        if fetches {
            self.fetch(tokens.iter().map(|token| token.1));
        }
        tokens.extend(fresh.map(|gate| (0, gate)));
        let targets: Vec<_> = tokens.iter().map(|&(number, _)| (number, self.w.func.add_block())).collect();
        let calls = driver::by_token(&mut self.w, self.roles, targets.clone(), !sites.is_empty());
        let rest = self.w.block;
        for ((_, gate), (_, block)) in tokens.into_iter().zip(targets) {
            self.w.block = block;
            self.gate(gate);
        }
        if calls {
            self.w.block = rest;
            self.continue_calls(&sites);
        }
    }

    pub(super) fn gate(&mut self, gate: &Gate) {
        self.w.pos = None;
        self.restore(&gate.late);
        match gate.start {
            Some(start) => self.enter(start),
            None => {
                let refusal = self.w.refusal();
                self.w.end(Term::Jump(refusal.into()));
            }
        }
    }

    /// Loads, here and once, what all of `gates` load.
    pub(super) fn fetch(&mut self, gates: impl ExactSizeIterator<Item = &'a Gate>) {
        let count = gates.len();
        let loads = gates.flat_map(|gate| gate.late.loads.iter());
        let mut loads: Vec<_> = loads.filter_map(|item| Some((self.as_load(item)?, item))).collect();
        loads.sort_unstable();
        self.fetched.clear();
        for same in loads.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == count) {
            let (load, item) = same[0];
            let value = self.load(item, load.2);
            self.fetched.insert(load, value);
        }
    }

    fn as_load(&self, item: u32) -> Option<Load> {
        let ty = match self.routine.item(item) {
            Item::Value(value) => self.routine.func.values.scalar(value),
            Item::Atom(atom) => atom.scalar,
        };
        Some((self.slot(item).range.start, self.slot(item).width(), ty?))
    }

    fn load(&mut self, item: u32, ty: Scalar) -> Value {
        let slot = self.slot(item);
        self.fetched.get(&(slot.range.start, slot.width(), ty)).copied().unwrap_or_else(|| {
            let (tile, w) = self.frame();
            tile.load(w, slot, ty)
        })
    }

    pub(super) fn restore(&mut self, restore: &Restore) {
        let mut items: Vec<_> = restore.loads.iter().collect();
        items.sort_unstable_by_key(|&item| self.slot(item).range.start);
        for item in items {
            match self.routine.item(item) {
                Item::Value(value) => {
                    let dst = self.variable(value);
                    let a = self.load(item, self.w.scalar(dst));
                    self.w.push(Op::Unary { op: UnOp::Copy, dst, a });
                    self.check_index(value, self.slot(item).width());
                }
                Item::Atom(atom) => {
                    let ptr = self.atom(atom);
                    let op = match atom.scalar {
                        Some(ty) => Op::Store { ptr, value: self.load(item, ty) },
                        None => Op::Assign { ptr, src: self.bytes(item, atom) },
                    };
                    self.w.push(op);
                }
            }
        }
        for op in &restore.ops {
            self.variable(op.defs()[0]);
            self.op(op);
            self.check_index(op.defs()[0], u64::BITS);
        }
    }

    /// If `value` is an index whose `bits` can be out of range, traps `frame` when they are.
    fn check_index(&mut self, value: Value, bits: u32) {
        let len = u64::from(self.routine.bounds[value]);
        if len != 0 && u128::from(len) < 1 << bits {
            let index = self.value(value);
            let valid = self.w.compare(CmpOp::Ult, index, len);
            let (rest, refusal) = (self.w.func.add_block(), self.w.refusal());
            self.w.end(Term::Br(valid, [rest.into(), refusal.into()]));
            self.w.block = rest;
        }
    }
}
