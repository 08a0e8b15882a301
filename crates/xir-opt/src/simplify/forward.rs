//! Reuses the value of an earlier load or store, and drops a store of what is already there.

use hashbrown::HashMap;
use xir_analysis::effects;
use xir_core::{BinOp, CastOp, Inst, Op, Scalar, Value};

use super::Simplifier;
use crate::memory::{Place, Places, Point, Position, Writes};

/// Accesses with one address touch the same bytes and pass the same bounds check.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Address {
    root: Value,
    at: Position,
    size: u32,
    limit: Option<Value>,
}

/// What an address held at some point.
#[derive(Clone, Copy)]
struct Content {
    value: Value,
    since: Point,
    /// An earlier content from a dominating block, for when this one's subtree is left.
    outer: Option<u32>,
}

pub(super) struct Memory<'a> {
    pub(super) places: Places<'a>,
    pub(super) writes: Writes<'a>,
    latest: HashMap<Address, Option<u32>>,
    contents: Vec<Content>,
}

impl<'a> Memory<'a> {
    pub(super) fn new(places: Places<'a>, writes: Writes<'a>) -> Self {
        Self { places, writes, latest: HashMap::new(), contents: Vec::new() }
    }
}

impl Simplifier<'_> {
    /// Rebuilds an instruction that is no computation.
    pub(super) fn access(&mut self, inst: Inst) {
        let (block, values) = (self.block, &self.func.values);
        let position = |index| match self.split(index) {
            Some((BinOp::Add, base, offset)) => Position { base: Some(base), offset },
            _ => Position::of(values, index),
        };
        let place = self.memory.places.accessed(values, &inst.op, position);
        match (place, &inst.op) {
            (Some(place), &(Op::Load { dst: value, .. } | Op::Store { value, .. })) => {
                self.scalar(inst, place, value, None)
            }
            (Some(place), &(Op::Get { dst: value, .. } | Op::Set { value, .. })) => {
                self.scalar(inst, place, value, None)
            }
            (Some(place), &(Op::Peek { dst: value, limit, .. } | Op::Poke { value, limit, .. })) => {
                self.scalar(inst, place, value, Some(limit));
            }
            _ => {
                let Memory { places, writes, .. } = &mut self.memory;
                places.note(values, &inst.op, block);
                places.each_write(values, &inst.op, |place| writes.push(block, place));
                self.out.push(inst);
            }
        }
    }

    /// Rebuilds a load into, or a store of, `value`.
    fn scalar(&mut self, inst: Inst, place: Place, value: Value, limit: Option<Value>) {
        let (block, ty, is_load) = (self.block, self.ty(value), effects::reads(&inst.op));
        let Memory { writes, latest, contents, .. } = &mut self.memory;
        let slot =
            latest.entry(Address { root: place.root, at: place.at, size: place.size, limit }).or_default();
        // The sweep is in preorder, so a content that does not dominate this block never will again.
        while let Some(content) = slot.map(|at| contents[at as usize])
            && !self.dominators.dominates(content.since.block, block)
        {
            *slot = content.outer;
        }
        let earlier = slot.map(|at| contents[at as usize]);
        let usable = |old: &Content| match self.func.values.scalar(old.value) {
            // A `bool` that was loaded may have been any byte but 0, so storing it back may change memory.
            _ if !is_load => old.value == value && ty != Scalar::Bool,
            old => old.is_some_and(|old| old == ty || CastOp::Bitcast.accepts(old, ty)),
        };
        let held =
            earlier.filter(|old| usable(old) && writes.preserves(&place, old.since, writes.end(block)));
        if held.is_none() && !is_load {
            writes.push(block, place);
        }
        contents.push(Content {
            value: held.map_or(value, |old| old.value),
            since: writes.end(block),
            outer: *slot,
        });
        *slot = Some(contents.len() as u32 - 1);

        match held {
            Some(old) if is_load => {
                self.pos = inst.pos;
                let known = if self.ty(old.value) == ty {
                    old.value
                } else {
                    self.cast(CastOp::Bitcast, old.value, ty)
                };
                self.renames.set(value, known);
            }
            Some(_) => {}
            None => {
                if is_load && earlier.is_some() {
                    self.outcome.checked.insert(value);
                }
                self.out.push(inst);
            }
        }
    }
}
