//! The ways into a continuation function.

use coro_prepare::CoroId;
use frame_layout::{Entry, Restore};
use hashbrown::HashMap;
use xir_analysis::Set;
use xir_analysis::items::Item;
use xir_core::{CmpOp, Op, Scalar, Term, UnOp, Value};

use super::Emitter;
use crate::driver;
use crate::plan::EntryPlan;

/// Tokens share their loads only if there are this many, as a call or another token then pays for them too.
const MIN_SHARING_TOKENS: usize = 8;

/// The first bit and the width of a slot, and the type that it is loaded as.
type Load = (u64, u32, Scalar);

pub(super) type Preloaded = HashMap<Load, Value>;

impl<'a> Emitter<'a> {
    /// Emits the choice among the function's entries, and each of them.
    pub(super) fn entries(&mut self) {
        let (mut by_call, mut tokens, mut sites) = (None, Vec::new(), Vec::new());
        let mut needed = Set::default();
        for entry in &self.plan.entries {
            let Entry::Resume(point) = entry.entry else {
                by_call = Some(entry);
                continue;
            };
            if let Some(start) = entry.start {
                needed.unite(&self.plan.live[start]);
            }
            match self.coro.suspend(point) {
                Some(suspend) => tokens.push((self.abi.fusion.number(suspend.token), entry)),
                None => sites.push((point, entry)),
            }
        }
        for item in needed.iter() {
            if let Item::Value(value) = self.coro.body.items.get(item) {
                self.variable(value);
            }
        }
        if let [only] = &self.plan.entries[..]
            && (by_call.is_some() || self.abi.has_dispatcher(self.coro.id))
        {
            return if sites.is_empty() { self.enter(only) } else { self.continue_call(&sites) };
        }

        // A callee is mostly called, so it tests for that first.
        let preloads = tokens.len() >= MIN_SHARING_TOKENS;
        if let Some(entry) = by_call.take_if(|_| preloads || self.coro.id != CoroId::ROOT) {
            let [called, continued] = [(); 2].map(|()| self.w.func.add_block());
            self.w.switch(driver::token(self.roles), continued.into(), [(0, called)]);
            self.w.block = called;
            self.enter(entry);
            (self.w.block, self.w.pos) = (continued, None);
        }
        if preloads {
            self.preload(tokens.iter().map(|token| token.1));
        }
        tokens.extend(by_call.map(|entry| (0, entry)));
        let targets: Vec<_> = tokens.iter().map(|&(number, _)| (number, self.w.func.add_block())).collect();
        let has_sites = driver::by_token(&mut self.w, self.roles, targets.clone(), !sites.is_empty());
        let rest = self.w.block;
        for ((_, entry), (_, block)) in tokens.into_iter().zip(targets) {
            self.w.block = block;
            self.enter(entry);
        }
        if has_sites {
            self.w.block = rest;
            self.continue_calls(&sites);
        }
    }

    pub(super) fn enter(&mut self, entry: &EntryPlan) {
        self.w.pos = None;
        self.restore(&entry.restore);
        match entry.start {
            Some(start) => self.go_to(start),
            None => {
                let refusal = self.w.refusal();
                self.w.end(Term::Jump(refusal.into()));
            }
        }
    }

    /// Loads, here and once, what all of `entries` load.
    pub(super) fn preload(&mut self, entries: impl ExactSizeIterator<Item = &'a EntryPlan>) {
        let count = entries.len();
        let loads = entries.flat_map(|entry| entry.restore.loads.iter());
        let mut loads: Vec<_> = loads.filter_map(|item| Some((self.as_load(item)?, item))).collect();
        loads.sort_unstable();
        self.preloaded.clear();
        for same in loads.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == count) {
            let (load, item) = same[0];
            let value = self.load(item, load.2);
            self.preloaded.insert(load, value);
        }
    }

    fn as_load(&self, item: u32) -> Option<Load> {
        let ty = match self.coro.body.items.get(item) {
            Item::Value(value) => self.coro.func.values.scalar(value),
            Item::Slice(slice) => slice.scalar,
        };
        Some((self.slot(item).start(), self.slot(item).width(), ty?))
    }

    fn load(&mut self, item: u32, ty: Scalar) -> Value {
        let slot = self.slot(item);
        self.preloaded.get(&(slot.start(), slot.width(), ty)).copied().unwrap_or_else(|| {
            let (tile, w) = self.frame();
            tile.load(w, slot, ty)
        })
    }

    pub(super) fn restore(&mut self, restore: &Restore) {
        self.load_all(&restore.loads);
        for &(block, at) in &restore.insts {
            let op = &self.coro.body.func.blocks[block].insts[at].op;
            self.variable(op.defs()[0]);
            self.op(op);
            self.check_index(op.defs()[0], u64::BITS);
        }
    }

    pub(super) fn load_all(&mut self, items: &Set) {
        let mut items: Vec<_> = items.iter().collect();
        items.sort_unstable_by_key(|&item| self.slot(item).start());
        for item in items {
            match self.coro.body.items.get(item) {
                Item::Value(value) => {
                    let dst = self.variable(value);
                    let a = self.load(item, self.w.scalar(dst));
                    self.w.push(Op::Unary { op: UnOp::Copy, dst, a });
                    self.check_index(value, self.slot(item).width());
                }
                Item::Slice(slice) => {
                    let ptr = self.slice(slice);
                    let op = match slice.scalar {
                        Some(ty) => Op::Store { ptr, value: self.load(item, ty) },
                        None => Op::Assign { ptr, src: self.bytes(item, slice) },
                    };
                    self.w.push(op);
                }
            }
        }
    }

    /// If `value` is an index whose `bits` can be out of range, traps `frame` when they are.
    fn check_index(&mut self, value: Value, bits: u32) {
        let len = u64::from(self.coro.items.bounds[value]);
        if len != 0 && u128::from(len) < 1 << bits {
            let index = self.value(value);
            let valid = self.w.compare(CmpOp::Ult, index, len);
            let (rest, refusal) = (self.w.func.add_block(), self.w.refusal());
            self.w.end(Term::Br(valid, [rest.into(), refusal.into()]));
            self.w.block = rest;
        }
    }
}
