//! Where an access goes, and whether two may overlap.
//!
//! A `ref` is never stored, so each leads back to one slot, one parameter or the arena, and a callee reaches only
//! the arena and what it is passed. A slot overlaps nothing else. Any two parameters may overlap, whether they are
//! buffers or `ref`s, and a `ref` parameter may lie in the arena.

use xir_core::entity::{SecondaryMap, packed_option::ReservedValue};
use xir_core::{Block, Function, Op, Type, Value, Values};

use crate::cost;
use crate::pipeline::Context;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Space {
    Slot,
    /// A `ref` parameter that is known to lie in no buffer.
    Param,
    /// Any other `ref` parameter.
    AliasedParam,
    Arena,
    Buffer,
    Anywhere,
}

/// An address or index: an optional value, plus a wrapping literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub(crate) base: Option<Value>,
    pub(crate) offset: u64,
}

impl Position {
    /// `value`, with nothing known about how it was computed.
    pub(crate) fn of(values: &Values, value: Value) -> Self {
        match values.constant(value) {
            Some(literal) => Self { base: None, offset: literal.bits() },
            None => Self { base: Some(value), offset: 0 },
        }
    }
}

/// A stretch of memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    space: Space,
    /// The slot or parameter.
    pub(crate) root: Value,
    /// The bytes of the root that a `ref` stays within, whatever its indices are.
    pub(crate) bounds: (u32, u32),
    /// For a `ref`, bytes past the root or past the last `gep` by a variable. For a buffer, the index.
    pub(crate) at: Position,
    /// In the units of `at`, or 0 if it is not known.
    pub(crate) size: u32,
}

impl Place {
    fn vague(space: Space, root: Value) -> Self {
        Self { space, root, bounds: (0, u32::MAX), at: Position { base: None, offset: 0 }, size: 0 }
    }

    pub(crate) fn is_slot(&self) -> bool {
        self.space == Space::Slot
    }

    /// Whether a `ref` is at a literal offset from its root.
    pub(crate) fn is_fixed(&self) -> bool {
        self.at.base == Some(self.root)
    }

    /// The answer holds while neither position's base is computed again.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        use Space::*;
        match (self.space, other.space) {
            (Anywhere, _) | (_, Anywhere) => true,
            (Arena, Param | AliasedParam) | (Param | AliasedParam, Arena) => true,
            (Buffer, AliasedParam) | (AliasedParam, Buffer) => true,
            (a, b) if a != b => false,
            (space, _) if self.root != other.root => space != Slot,
            _ => self.bounds.0 < other.bounds.1 && other.bounds.0 < self.bounds.1 && !self.is_beside(other),
        }
    }

    fn is_beside(&self, other: &Self) -> bool {
        let gap = other.at.offset.wrapping_sub(self.at.offset);
        self.at.base == other.at.base
            && self.size.min(other.size) > 0
            && gap >= self.size.into()
            && gap.wrapping_neg() >= other.size.into()
    }
}

/// The place of each `ref` in a function.
pub(crate) struct Places<'a> {
    cx: Context<'a>,
    /// One more than each `ref`'s index in `places`.
    numbers: SecondaryMap<Value, u32>,
    /// Each place, with the block that defines the base of its position.
    places: Vec<(Place, Block)>,
}

impl<'a> Places<'a> {
    /// The places of the parameters. The others must be noted, each before its uses.
    pub(crate) fn of_params(func: &Function, cx: Context<'a>) -> Self {
        let mut places = Self { cx, numbers: SecondaryMap::new(), places: Vec::new() };
        let space = if cx.refs_alias_buffers { Space::AliasedParam } else { Space::Param };
        func.params.iter().for_each(|&param| places.add_root(&func.values, space, param, Block::ENTRY));
        places
    }

    /// The places of every `ref`.
    pub(crate) fn of(func: &Function, cx: Context<'a>) -> Self {
        let mut places = Self::of_params(func, cx);
        for (id, block) in &func.blocks {
            block.insts.iter().for_each(|inst| places.note(&func.values, &inst.op, id));
        }
        places
    }

    /// Works out the place of the `ref` that `op` defines in `block`, if it does.
    #[inline]
    pub(crate) fn note(&mut self, values: &Values, op: &Op, block: Block) {
        match *op {
            Op::Alloca { dst } => self.add_root(values, Space::Slot, dst, block),
            Op::Arena { dst, offset } if values.constant(offset).is_none() => {
                self.add_root(values, Space::Arena, dst, block);
            }
            Op::Arena { dst, offset } => {
                let size = values.ty(dst).pointee().map_or(0, |shape| self.cx.shapes.size(shape));
                let whole = Place::vague(Space::Arena, Value::reserved_value());
                self.add(dst, Place { at: Position::of(values, offset), size, ..whole }, block);
            }
            Op::RefCast { dst, base } => self.add_part(values, dst, base, Some(0), block),
            Op::View { offset, dst, base } => self.add_part(values, dst, base, Some(offset), block),
            Op::Gep { dst, base, index } => {
                let part = values.ty(base).pointee().zip(values.constant(index));
                let part = part.and_then(|(shape, index)| self.cx.shapes.part(shape, index.bits()));
                self.add_part(values, dst, base, part.map(|(offset, _)| offset), block);
            }
            _ => {}
        }
    }

    fn add_root(&mut self, values: &Values, space: Space, root: Value, block: Block) {
        if let Type::Ref(shape) = values.ty(root) {
            let (size, at) = (self.cx.shapes.size(shape), Position { base: Some(root), offset: 0 });
            self.add(root, Place { space, root, bounds: (0, size), at, size }, block);
        }
    }

    fn add_part(&mut self, values: &Values, dst: Value, base: Value, offset: Option<u32>, block: Block) {
        let mut place = self.get(base);
        place.size = values.ty(dst).pointee().map_or(0, |shape| self.cx.shapes.size(shape));
        let Some(offset) = offset else {
            place.at = Position { base: Some(dst), offset: 0 };
            return self.add(dst, place, block);
        };
        place.at.offset = place.at.offset.wrapping_add(offset.into());
        if place.is_fixed() {
            place.bounds = (place.bounds.0 + offset, place.bounds.0 + offset + place.size);
        }
        self.add(dst, place, self.home(base));
    }

    fn add(&mut self, value: Value, place: Place, home: Block) {
        self.places.push((place, home));
        self.numbers[value] = self.places.len() as u32;
    }

    /// The place of `ptr`. One that an unknown operation made may be anywhere.
    #[inline]
    pub(crate) fn get(&self, ptr: Value) -> Place {
        match self.numbers[ptr] {
            0 => Place::vague(Space::Anywhere, ptr),
            number => self.places[number as usize - 1].0,
        }
    }

    /// The first block in which `ptr` could be computed by literal steps.
    pub(crate) fn home(&self, ptr: Value) -> Block {
        self.places[self.numbers[ptr] as usize - 1].1
    }

    /// The one scalar that `op` reads or writes, if that is all it does. `position` explains an index.
    #[inline]
    pub(crate) fn accessed(
        &self,
        values: &Values,
        op: &Op,
        position: impl Fn(Value) -> Position,
    ) -> Option<Place> {
        let element =
            |buf, index, size| Place { at: position(index), size, ..Place::vague(Space::Buffer, buf) };
        match *op {
            Op::Load { ptr, .. } | Op::Store { ptr, .. } => Some(self.get(ptr)),
            Op::Get { buf, index, .. } | Op::Set { buf, index, .. } => Some(element(buf, index, 1)),
            Op::Peek { dst: value, buf, at, .. } | Op::Poke { buf, at, value, .. } => {
                Some(element(buf, at, values.scalar(value)?.size()))
            }
            _ => None,
        }
    }

    /// Visits all that `op` may write.
    #[inline]
    pub(crate) fn each_write(&self, values: &Values, op: &Op, mut visit: impl FnMut(Place)) {
        match *op {
            Op::Alloca { dst: ptr } | Op::Assign { ptr, .. } | Op::Splat { ptr, .. } => visit(self.get(ptr)),
            Op::Blit { buf, .. } | Op::Fill { buf, .. } | Op::Init { buf, .. } => {
                visit(Place::vague(Space::Buffer, buf))
            }
            _ if let Some(call) = op.as_call() => {
                let refs = call.args.iter().filter(|&&arg| values.ty(arg).pointee().is_some());
                refs.for_each(|&arg| visit(self.get(arg)));
                if self.cx.effects.arena_users.contains(call.callee) {
                    visit(Place::vague(Space::Arena, Value::reserved_value()));
                }
                if self.cx.effects.writers.contains(call.callee) {
                    visit(Place::vague(Space::Buffer, Value::reserved_value()));
                }
            }
            _ if cost::writes(op) => {
                let place = self.accessed(values, op, |index| Position::of(values, index));
                visit(place.unwrap_or(Place::vague(Space::Anywhere, Value::reserved_value())));
            }
            _ => {}
        }
    }
}
