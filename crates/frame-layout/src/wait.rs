//! What is live at each point, and which of it has to be in the frame.

use xir_core::cfg::Cfg;
use xir_core::entity::{PrimaryMap, SecondaryMap};
use xir_core::{BinOp, Block, Op, UnOp, Value};

use crate::flow::{Body, Flow, Live, Vertex};
use crate::routine::{Item, PointId, Routine};
use crate::set::Set;

/// How many dead values may lie between a recomputed value and a live one.
const DETOUR: u32 = 2;

/// The state at one point.
#[derive(Clone, Debug)]
pub struct Wait {
    /// The vertex that follows it.
    pub(crate) next: Vertex,
    /// The items that something may need later.
    pub live: Set,
    /// Those that are in the frame.
    pub stored: Set,
    /// The instructions that recompute others, each after those that it uses.
    pub derived: Vec<Op>,
}

/// What is live throughout a routine.
#[derive(Debug, Default)]
pub struct Waits {
    pub(crate) flow: Flow,
    pub(crate) live: Live,
    /// The state at each point.
    pub points: PrimaryMap<PointId, Wait>,
    /// The scalar parameters that every caller has at hand while it waits, and so passes again.
    pub given: Set,
}

impl Waits {
    /// Finds what is live. All of it counts as stored until [`Self::spare`].
    pub(crate) fn new(body: Body<'_>, flow: Flow, follows: &PrimaryMap<PointId, Vertex>) -> Self {
        let live = body.liveness(&flow);
        let wait = |(point, &next): (PointId, &Vertex)| {
            let (block, mut live) = (body.routine.points[point], live[next].clone());
            if body.routine.site(block).is_some() {
                during_call(body, block, &mut live);
            }
            Wait { next, stored: live.clone(), live, derived: Vec::new() }
        };
        let points = follows.iter().map(wait).collect();
        Self { flow, live, points, given: Set::default() }
    }

    /// Takes out of the frame what is given or cheap to recompute. Nothing is added, so it never grows.
    pub(crate) fn spare(&mut self, routine: &Routine) {
        if self.points.is_empty() {
            return;
        }
        let recipes = Recipes::new(routine);
        for wait in self.points.values_mut() {
            let (pinned, mut steps) = (&self.flow[wait.next].wants, Vec::new());
            let at_hand = |item| wait.live.contains(item) || self.given.contains(item);
            wait.stored.retain(|item| {
                let Item::Value(value) = routine.item(item) else { return true };
                let kept = steps.len();
                let spared = self.given.contains(item) || recipes.derive(value, DETOUR, &at_hand, &mut steps);
                if !spared || pinned.contains(item) {
                    steps.truncate(kept);
                    return true;
                }
                false
            });
            steps.sort_unstable();
            steps.dedup();
            wait.derived = steps.iter().map(|&step| recipes.ops[step as usize].clone()).collect();
        }
    }
}

/// Moves `live` from the return of the call that ends `block` to a suspension within it.
fn during_call(body: Body<'_>, block: Block, live: &mut Set) {
    let routine = body.routine;
    let Some(call) = routine.func.blocks[block].insts.last().map(|inst| &inst.op) else { return };
    call.defs().iter().for_each(|&result| _ = live.remove(routine.item_of(result)));
    body.each_atom(call, |atom, effect, whole| _ = effect.settles && whole && live.remove(atom));
    body.each_atom(call, |atom, effect, _| _ = effect.late && live.insert(atom));
    call.each_use(|arg| {
        if routine.places.get(arg).is_some() {
            routine.each_need(arg, |index| _ = live.insert(index));
        }
    });
}

/// The cheap instructions, each after those that it uses.
struct Recipes<'a> {
    routine: &'a Routine,
    ops: Vec<&'a Op>,
    of: SecondaryMap<Value, Option<u32>>,
}

impl<'a> Recipes<'a> {
    fn new(routine: &'a Routine) -> Self {
        let mut recipes = Self { routine, ops: Vec::new(), of: SecondaryMap::new() };
        for &block in Cfg::of(&routine.func).rpo() {
            for inst in routine.func.blocks[block].insts.iter().filter(|inst| is_cheap(&inst.op)) {
                recipes.of[inst.op.defs()[0]] = Some(recipes.ops.len() as u32);
                recipes.ops.push(&inst.op);
            }
        }
        recipes
    }

    /// Whether `value` follows from what is at hand, by the instructions added to `steps`. In SSA form an
    /// operand cannot change while its result is live.
    fn derive(
        &self,
        value: Value,
        detour: u32,
        at_hand: &impl Fn(u32) -> bool,
        steps: &mut Vec<u32>,
    ) -> bool {
        let Some(step) = self.of[value] else { return false };
        let mut found = true;
        self.ops[step as usize].each_use(|operand| {
            self.routine.each_need(operand, |item| {
                found = found
                    && (at_hand(item) || detour > 0 && self.derive(operand, detour - 1, at_hand, steps));
            });
        });
        steps.push(step);
        found
    }
}

/// Whether `op` is pure and costs about as much as a load and a store.
fn is_cheap(op: &Op) -> bool {
    match *op {
        Op::Unary { op, .. } => op != UnOp::Sqrt,
        Op::Binary { op, .. } => !op.divides() && op != BinOp::Div,
        Op::Compare { .. } | Op::Select { .. } | Op::Cast { .. } | Op::Len { .. } => true,
        _ => false,
    }
}
