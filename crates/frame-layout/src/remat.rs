//! Rematerialisation: a cheap result of other live values is computed again after a suspension, and not stored.

use coro_prepare::Coro;
use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_analysis::items::Item;
use xir_analysis::{Set, effects};
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Op, Value};

use crate::delta::{Cursor, Multiset};

/// How many dead values may lie between a rematerialised value and the live ones that it is computed from.
const MAX_DEPTH: u32 = 2;

type Steps = SmallVec<[u32; 4]>;

/// The cheap instructions of a coro, called steps. Each is numbered after those that it uses.
#[derive(Debug, Default)]
pub(crate) struct Cheap {
    /// The block and index of each.
    pub(crate) insts: Vec<(Block, usize)>,
    defining: SecondaryMap<Value, Option<u32>>,
}

impl Cheap {
    pub(crate) fn new(coro: Coro<'_>, cfg: &Cfg) -> Self {
        let mut cheap = Self::default();
        cheap.defining.resize(coro.func.values.len());
        for &block in cfg.rpo() {
            for (at, inst) in coro.func.blocks[block].insts.iter().enumerate() {
                if effects::is_cheap(&inst.op) {
                    cheap.defining[inst.op.defs()[0]] = Some(cheap.insts.len() as u32);
                    cheap.insts.push((block, at));
                }
            }
        }
        cheap
    }

    /// The step that defines `item`.
    pub(crate) fn step(&self, coro: Coro<'_>, item: u32) -> Option<u32> {
        if let Item::Value(value) = coro.items.get(item) { self.defining[value] } else { None }
    }

    pub(crate) fn op<'a>(&self, coro: Coro<'a>, step: u32) -> &'a Op {
        let (block, at) = self.insts[step as usize];
        &coro.body.func.blocks[block].insts[at].op
    }

    /// Those of `candidates` that are among `stored`, or that help to rematerialise one of those.
    pub(crate) fn useful(&self, coro: Coro<'_>, stored: &Set, candidates: &Set) -> Set {
        let (mut useful, available) =
            (stored.clone(), |item| stored.contains(item) || candidates.contains(item));
        for item in stored.iter() {
            let mut steps = Steps::new();
            if self.derive(coro, item, MAX_DEPTH, &available, &mut steps) {
                steps
                    .iter()
                    .for_each(|&step| self.op(coro, step).each_use(|it| coro.add_needs(it, &mut useful)));
            }
        }
        useful.common(candidates)
    }

    /// Whether `item` follows from what is available, by the instructions that this adds to `steps`. In SSA form an
    /// operand cannot change while its result is live.
    fn derive(
        &self,
        coro: Coro<'_>,
        item: u32,
        depth: u32,
        available: &impl Fn(u32) -> bool,
        steps: &mut Steps,
    ) -> bool {
        let Some(step) = self.step(coro, item) else { return false };
        let mut found = true;
        coro.each_input(self.op(coro, step), |input| {
            found = found
                && (available(input) || depth > 0 && self.derive(coro, input, depth - 1, available, steps));
        });
        steps.push(step);
        found
    }
}

/// Divides what is live at each point into what is stored and what is not. It visits the points in their linear
/// order, and reconsiders only the items near those that changed.
pub(crate) struct Chooser<'a> {
    coro: Coro<'a>,
    cheap: &'a Cheap,
    /// The items that are there after any suspension without being stored.
    free: &'a Set,
    /// For each item, the results of the steps that use it.
    users: Lists<u32>,
    live: Cursor,
    pinned: Cursor,
    unstored: HashMap<u32, Steps>,
    steps: Multiset,
    stored: Set,
}

impl<'a> Chooser<'a> {
    pub(crate) fn new(coro: Coro<'a>, cheap: &'a Cheap, free: &'a Set) -> Self {
        let mut uses = Vec::new();
        for op in (0..cheap.insts.len() as u32).map(|step| cheap.op(coro, step)) {
            coro.each_input(op, |input| uses.push((input as usize, coro.items.of(op.defs()[0]))));
        }
        let users = Lists::from_pairs(coro.items.count(), uses.iter().copied());
        let (live, pinned, unstored, steps, stored) = Default::default();
        Self { coro, cheap, free, users, live, pinned, unstored, steps, stored }
    }

    /// The items of `live` to store, the `pinned` ones among them, and the steps that give the rest.
    pub(crate) fn visit(&mut self, live: &Set, pinned: &Set) -> (Set, Set) {
        let (delta, pins) = (self.live.visit(live), self.pinned.visit(pinned));
        let mut stale: Vec<_> = delta.iter().map(|(item, _)| item).collect();
        if self.add_users(&mut stale, live.len()).is_none() {
            stale = delta.removed.iter().chain(live.iter()).collect();
        }
        let available = |item| live.contains(item) || self.free.contains(item);
        for item in stale.into_iter().chain(pins.iter().map(|(item, _)| item)) {
            let mut steps = Steps::new();
            let is_unstored = live.contains(item)
                && !pinned.contains(item)
                && (self.free.contains(item)
                    || self.cheap.derive(self.coro, item, MAX_DEPTH, &available, &mut steps));
            self.stored.put(item, live.contains(item) && !is_unstored);
            for step in self.unstored.remove(&item).into_iter().flatten() {
                self.steps.put(step, false);
            }
            if is_unstored {
                for &step in &steps {
                    self.steps.put(step, true);
                }
                self.unstored.insert(item, steps);
            }
        }
        (self.stored.clone(), self.steps.set.clone())
    }

    /// Adds the items that can be rematerialised from one of `items`, unless they are more than `budget`.
    fn add_users(&self, items: &mut Vec<u32>, mut budget: usize) -> Option<()> {
        let mut layer = 0..items.len();
        for _ in 0..=MAX_DEPTH {
            for at in layer.clone() {
                let users = &self.users[items[at] as usize];
                budget = budget.checked_sub(users.len())?;
                items.extend(users);
            }
            layer = layer.end..items.len();
        }
        Some(())
    }
}
