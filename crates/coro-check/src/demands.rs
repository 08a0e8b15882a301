//! The events of emitted code, and the backward flow of demands through them.

use xir_core::entity::EntityRef;
use xir_core::{Block, Value};

use crate::error::{Error, Fault};
use crate::footprint::Footprints;
use crate::items::{Item, Items};
use crate::set::Set;
use crate::trace::Trace;
use crate::witness::Bits;
use crate::{liveness, solve};

/// Something that emitted code does to items. Each is described by what it does when read forward.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// The item's variable is read.
    Use(u32),
    /// Its home is read.
    UseHome(u32),
    /// It gets a new value in the source, so its home is out of date.
    Change(u32),
    /// Its variable is out of date.
    Miss(u32),
    /// Its variable gets its value.
    Assign(u32),
    /// Its home gets its value, or what it says becomes true.
    AssignHome(u32),
    /// The variable of the first gets the value that the home of the second has, or implies.
    Load(u32, u32),
    /// The first gets the value of the second, whose home it shares.
    Inherit(u32, u32),
    /// Its home gets the value of its variable.
    Save(u32),
    /// The first was just computed again from the variable of the second.
    Derive(u32, u32),
    /// These bits of the frame are written, perhaps as a part of this slot.
    Write(Bits, Option<Value>),
    /// The callee at this position in [`Trace::calls`] runs until it returns, or until it waits if the flag is set.
    Call(u32, bool),
    /// The coro is called or started.
    Start,
    /// A step begins, with nothing in any variable.
    Resume,
    /// The source goes on after the point with this position.
    Continue(usize),
}

#[derive(Clone)]
struct Demands {
    variables: Set,
    homes: Set,
}

impl Demands {
    fn unite(&mut self, other: &Self) -> bool {
        self.variables.unite(&other.variables) | self.homes.unite(&other.homes)
    }
}

/// Finds the demands of `trace`, and gives the items that wait in their homes at each point.
///
/// Only code that several owners share needs liveness, so unless that is `asked` for, the first try does without.
pub(crate) fn solve(
    items: &Items,
    trace: &Trace,
    footprints: &Footprints,
    asked: bool,
) -> Result<Vec<(Block, Set)>, Error> {
    let mut solver = Solver { items, trace, footprints, live: None };
    if !asked && let Ok(held) = solver.run() {
        return Ok(held);
    }
    solver.live = Some(liveness::at_points(items, trace));
    solver.run()
}

struct Solver<'a> {
    items: &'a Items<'a>,
    trace: &'a Trace,
    footprints: &'a Footprints,
    /// What can matter after each point.
    live: Option<Vec<Set>>,
}

impl Solver<'_> {
    fn run(&self) -> Result<Vec<(Block, Set)>, Error> {
        let (trace, empty) = (self.trace, Set::new(self.items.count()));
        let none = Demands { variables: empty.clone(), homes: empty };
        let mut at_start: Vec<Option<Demands>> = vec![None; trace.nodes.len()];
        solve::backward(&trace.succs, |node| {
            let mut succs = trace.succs[node].iter().filter_map(|next| at_start[next.index()].as_ref());
            let mut demands = succs.next().unwrap_or(&none).clone();
            for next in succs {
                demands.unite(next);
            }
            let (block, events) = &trace.nodes[node];
            for event in trace.events[events.clone()].iter().rev() {
                self.step_back(event, &mut demands)
                    .map_err(|(item, fault)| self.items.error(*block, item, fault))?;
            }
            Ok(match &mut at_start[node] {
                Some(old) => old.unite(&demands),
                unvisited => unvisited.replace(demands).is_none(),
            })
        })?;
        let held = trace.waits.iter().flat_map(|&(block, nodes)| nodes.map(|node| (block, node)));
        let homes = |node: solve::Node| at_start[node.index()].as_ref().unwrap_or(&none).homes.clone();
        Ok(held.map(|(block, node)| (block, homes(node))).collect())
    }

    #[inline]
    fn step_back(
        &self,
        event: &Event,
        Demands { variables, homes }: &mut Demands,
    ) -> Result<(), (u32, Fault)> {
        let refuse = |item: Option<u32>, fault| item.map_or(Ok(()), |item| Err((item, fault)));
        match *event {
            Event::Use(item) => variables.insert(item),
            Event::UseHome(item) => homes.insert(item),
            Event::Change(item) => refuse(homes.contains(item).then_some(item), Fault::NotSaved)?,
            Event::Miss(item) => refuse(variables.contains(item).then_some(item), Fault::NotRestored)?,
            Event::Assign(item) => variables.discard(item),
            Event::AssignHome(item) => homes.discard(item),
            Event::Load(item, from) if variables.remove(item) => homes.insert(from),
            Event::Inherit(item, from) if homes.remove(item) => homes.insert(from),
            Event::Save(item) if homes.remove(item) => variables.insert(item),
            Event::Derive(item, from) if variables.contains(item) => variables.insert(from),
            Event::Load(..) | Event::Inherit(..) | Event::Save(_) | Event::Derive(..) => {}
            Event::Write(ref bits, slot) => {
                refuse(self.items.overlapping(homes, bits, slot), Fault::Overwritten)?
            }
            Event::Call(call, waits) => {
                let callee = self.trace.calls[call as usize].1;
                let table = if waits { &self.footprints.written } else { &self.footprints.running };
                let hit = table.of(callee).iter().find_map(|bits| self.items.overlapping(homes, bits, None));
                refuse(hit, Fault::Overwritten)?;
            }
            // Nothing reads what a slot holds at first.
            Event::Start => {
                let is_memory = |item| matches!(self.items.get(item), Item::Slice(_) | Item::Zero(_));
                refuse(homes.find(0..u32::MAX, |item| !is_memory(item)), Fault::NotSaved)?;
            }
            Event::Resume => refuse(variables.find(0..u32::MAX, |_| true), Fault::NotRestored)?,
            Event::Continue(point) => {
                if let Some(live) = &self.live {
                    let live = &live[point];
                    variables.intersect(live);
                    homes.intersect(live);
                }
            }
        }
        Ok(())
    }
}
