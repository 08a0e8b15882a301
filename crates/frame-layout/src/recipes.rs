//! The values that can be computed again after a wait.

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, Op, UnOp, Value};

use crate::routine::{Item, Routine};
use crate::set::Set;
use crate::tour::{Tally, Tour};

/// How many dead values may lie between a recomputed value and a live one.
const DETOUR: u32 = 2;

type Steps = SmallVec<[u32; 4]>;

/// The cheap instructions, called steps. Each is numbered after those that it uses.
#[derive(Debug, Default)]
pub(crate) struct Recipes {
    places: Vec<(Block, u32)>,
    of: SecondaryMap<Value, Option<u32>>,
}

impl Recipes {
    pub(crate) fn new(routine: &Routine) -> Self {
        let mut recipes = Self::default();
        for &block in Cfg::of(&routine.func).rpo() {
            for (inst, at) in routine.func.blocks[block].insts.iter().zip(0..) {
                if is_cheap(&inst.op) {
                    recipes.of[inst.op.defs()[0]] = Some(recipes.places.len() as u32);
                    recipes.places.push((block, at));
                }
            }
        }
        recipes
    }

    /// The step that defines `item`.
    pub(crate) fn step(&self, routine: &Routine, item: u32) -> Option<u32> {
        if let Item::Value(value) = routine.item(item) { self.of[value] } else { None }
    }

    pub(crate) fn op<'a>(&self, routine: &'a Routine, step: u32) -> &'a Op {
        let (block, at) = self.places[step as usize];
        &routine.func.blocks[block].insts[at as usize].op
    }

    /// Adds to `items` those of `roots` from which, together with the others, one of them follows.
    pub(crate) fn add_sources(&self, routine: &Routine, items: &mut Set, roots: &Set) {
        let (known, mut steps) = (items.clone(), Steps::new());
        let at_hand = |item| known.contains(item) || roots.contains(item);
        for item in known.iter() {
            steps.clear();
            if self.derive(routine, item, DETOUR, &at_hand, &mut steps) {
                let mut add = |input| _ = roots.contains(input) && items.insert(input);
                steps.iter().for_each(|&step| routine.each_input(self.op(routine, step), &mut add));
            }
        }
    }

    /// Whether `item` follows from what is at hand, by the instructions added to `steps`. In SSA form an
    /// operand cannot change while its result is live.
    fn derive(
        &self,
        routine: &Routine,
        item: u32,
        detour: u32,
        at_hand: &impl Fn(u32) -> bool,
        steps: &mut Steps,
    ) -> bool {
        let Some(step) = self.step(routine, item) else { return false };
        let mut found = true;
        routine.each_input(self.op(routine, step), |input| {
            found = found
                && (at_hand(input) || detour > 0 && self.derive(routine, input, detour - 1, at_hand, steps));
        });
        steps.push(step);
        found
    }
}

/// Whether `op` depends on its operands alone and costs about as much as a load and a store. A `len` does not:
/// each step may be given another buffer.
pub(crate) fn is_cheap(op: &Op) -> bool {
    match *op {
        Op::Unary { op, .. } => op != UnOp::Sqrt,
        Op::Binary { op, .. } => !op.divides() && op != BinOp::Div,
        Op::Compare { .. } | Op::Select { .. } | Op::Cast { .. } => true,
        _ => false,
    }
}

/// Divides what is live at each point of a tour into what is stored and what is not.
pub(crate) struct Sparer<'a> {
    routine: &'a Routine,
    recipes: &'a Recipes,
    given: &'a Set,
    /// For each item, the results of the steps that use it.
    users: Lists<u32>,
    live: Tour,
    pinned: Tour,
    spared: HashMap<u32, Steps>,
    steps: Tally,
    stored: Set,
}

impl<'a> Sparer<'a> {
    pub(crate) fn new(routine: &'a Routine, recipes: &'a Recipes, given: &'a Set) -> Self {
        let mut uses = Vec::new();
        for op in (0..recipes.places.len()).map(|step| recipes.op(routine, step as u32)) {
            routine.each_input(op, |input| uses.push((input as usize, routine.item_of(op.defs()[0]))));
        }
        let users = Lists::from_pairs(routine.item_count(), uses.iter().copied());
        let (live, pinned, spared, steps, stored) = Default::default();
        Self { routine, recipes, given, users, live, pinned, spared, steps, stored }
    }

    /// The items of `live` to store, `pinned` ones among them, and the steps that give the rest.
    pub(crate) fn visit(&mut self, live: &Set, pinned: &Set) -> (Set, Set) {
        let (change, pins) = (self.live.visit(live), self.pinned.visit(pinned));
        let mut stale: Vec<_> = change.iter().map(|(item, _)| item).collect();
        if self.add_users(&mut stale, live.len()).is_none() {
            stale = change.left.iter().chain(live.iter()).collect();
        }
        let at_hand = |item| live.contains(item) || self.given.contains(item);
        for item in stale.into_iter().chain(pins.iter().map(|(item, _)| item)) {
            let mut steps = Steps::new();
            let spared = live.contains(item)
                && !pinned.contains(item)
                && (self.given.contains(item)
                    || self.recipes.derive(self.routine, item, DETOUR, &at_hand, &mut steps));
            self.stored.put(item, live.contains(item) && !spared);
            let old = if spared {
                steps.iter().for_each(|&step| _ = self.steps.put(step, true));
                self.spared.insert(item, steps)
            } else {
                self.spared.remove(&item)
            };
            old.into_iter().flatten().for_each(|step| _ = self.steps.put(step, false));
        }
        (self.stored.clone(), self.steps.set.clone())
    }

    /// Adds the items whose recipes can reach one of `items`, unless they are more than `most`.
    fn add_users(&self, items: &mut Vec<u32>, mut most: usize) -> Option<()> {
        let mut layer = 0..items.len();
        for _ in 0..=DETOUR {
            for at in layer.clone() {
                let users = &self.users[items[at] as usize];
                most = most.checked_sub(users.len())?;
                items.extend(users);
            }
            layer = layer.end..items.len();
        }
        Some(())
    }
}
