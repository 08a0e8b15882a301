//! Routines: the executable code of the coroutines, in the form that layout and splitting share.
//!
//! A routine is the root, or a `coro` with several call sites, together with every `coro` that is called from
//! just one place in it. Its body is SSA over *items*: values, and the *atoms* of the memory that remains.

mod atoms;
mod flatten;
mod lower;
mod memory;
mod narrow;
mod sink;
mod unused;

use std::ops::Range;

use coro_analysis::Segment;
use smallvec::SmallVec;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Call, Func, Function, Op, Scalar, Shape, Suspend, Term, Token, Value};

use crate::Error;
use crate::code::Code;
use crate::effects::{Effect, Effects};
use crate::place::Places;
use crate::set::Set;

pub(crate) use flatten::{Extern, Externs};
pub(crate) use unused::Unused;

/// Memory that does not wait is on the stack, so no pains are taken to keep a larger piece from waiting.
pub(crate) const ON_STACK: u32 = 256 << 10;

xir_core::id! {
    /// A routine. Callers come before callees.
    pub RoutineId, "routine"
}

impl RoutineId {
    /// The routine of the root.
    pub const ROOT: Self = Self(0);
}

xir_core::id! {
    /// A part of an `alloca` that must stay contiguous.
    pub PieceId, "piece"
}

xir_core::id! {
    /// A place where a routine can wait.
    pub PointId, "point"
}

/// Positions in [`Term::edges`], ascending.
pub type Arms = SmallVec<[u32; 2]>;

/// The arms that some owners take at a branch.
#[derive(Clone, Debug)]
pub struct Version {
    /// The arms.
    pub arms: Arms,
    /// The owners, by number.
    pub owners: Set,
}

/// What the certificate says of a block.
#[derive(Clone, Debug, Default)]
pub struct BlockInfo {
    /// Its source, unless it only lies on an edge.
    pub segment: Option<Segment>,
    /// The token whose `resume` it starts with.
    pub resume: Option<Token>,
    /// Whether a transfer enters that `resume`.
    pub transferred: bool,
    /// The arms that any owner takes.
    pub arms: Arms,
    /// Who takes which, the most owners last. Empty if all agree.
    pub versions: Vec<Version>,
    /// Each of their owners, ascending, with the position of its version.
    pub choices: Vec<(u32, u32)>,
    /// Whether some owner needs the condition although each of its nodes has one arm.
    pub mixed: bool,
    /// The only owners that can be here, if a return could bring another.
    pub admits: Option<Set>,
    /// The routine that its last instruction calls.
    pub callee: Option<RoutineId>,
    /// The point at its end.
    pub point: Option<PointId>,
    earlier_sites: u32,
}

/// Memory that is indexed at run time, handed to a callee, or seen as several types.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The root of the places in it.
    pub root: Value,
    /// Its shape.
    pub shape: Shape,
    /// Where it starts within its `alloca`.
    pub start: u32,
    /// The function of that `alloca`.
    pub func: Func,
    /// Its atoms, as items.
    pub items: Range<u32>,
}

/// Bytes of a piece that are live or dead together.
#[derive(Clone, Debug)]
pub struct Atom {
    /// The piece.
    pub piece: PieceId,
    /// The bytes.
    pub range: Range<u32>,
    /// The type that they are read as, if it is always one scalar.
    pub scalar: Option<Scalar>,
}

/// A member of a set of items.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A scalar.
    Value(Value),
    /// Memory.
    Atom(&'a Atom),
}

/// The code of a routine.
#[derive(Debug)]
pub struct Routine {
    /// The function that it starts with.
    pub source: Func,
    /// Its body, which is not valid XIR. References have no definitions but [`Self::places`]; a `gep` remains
    /// only to check its index; a piece starts with a `splat` of its root; an `alloca` only says that some
    /// bytes will be set before they are read; a `suspend` leads to a block of its own, whose parameters are the
    /// writable bindings.
    pub func: Function,
    /// What the certificate says of each block.
    pub info: SecondaryMap<Block, BlockInfo>,
    /// The places of its references.
    pub places: Places,
    /// Its memory.
    pub pieces: PrimaryMap<PieceId, Piece>,
    /// For an index on the way to a place, the length of the array. Otherwise 0.
    pub bounds: SecondaryMap<Value, u32>,
    /// The block that ends in each point: in a `suspend`, or in a call of a routine that can wait.
    pub points: PrimaryMap<PointId, Block>,
    /// For the root of a piece, its number from 1.
    piece_numbers: SecondaryMap<Value, u32>,
    /// The first items.
    atoms: Vec<Atom>,
}

impl Routine {
    /// Builds the routine `id`. `waits` says which routines can wait.
    pub(crate) fn new(
        code: &Code<'_>,
        effects: &Effects,
        externs: &Externs,
        unused: &Unused,
        waits: &[bool],
        id: RoutineId,
    ) -> Result<Self, Error> {
        let shapes = &code.module.shapes;
        let (mut routine, mut variables) = flatten::flatten(code, externs, id);
        unused.drop_from(&mut routine);
        lower::resolve_references(&mut routine, shapes);
        memory::cut(&mut routine, shapes, &mut variables);
        let mut sites = 0;
        for (block, data) in routine.func.blocks.iter() {
            let info = &mut routine.info[block];
            if matches!(data.term, Term::Suspend(_)) || info.callee.is_some_and(|id| waits[id.index()]) {
                (info.point, info.earlier_sites) = (Some(routine.points.push(block)), sites);
                sites += u32::from(info.callee.is_some());
            }
        }
        if !routine.points.is_empty() && !routine.pieces.is_empty() {
            sink::sink_zeroing(&mut routine, effects, shapes);
        }
        xir_core::ssa::construct(&mut routine.func, &variables)
            .map_err(|error| Error::Internal(error.to_string()))?;
        memory::adopt_slots(&mut routine);
        atoms::find(&mut routine, effects, shapes);
        if !routine.points.is_empty() {
            narrow::narrow(&mut routine);
        }
        Ok(routine)
    }

    /// How many items there are.
    pub(crate) fn item_count(&self) -> usize {
        self.atoms.len() + self.func.values.len()
    }

    /// `value` as an item.
    #[inline]
    pub fn item_of(&self, value: Value) -> u32 {
        self.atoms.len() as u32 + value.as_u32()
    }

    /// What `item` stands for.
    #[inline]
    pub fn item(&self, item: u32) -> Item<'_> {
        match self.atom(item) {
            Some(atom) => Item::Atom(atom),
            None => Item::Value(Value::new(item as usize - self.atoms.len())),
        }
    }

    /// The atom that `item` stands for. Atoms come before values.
    #[inline]
    pub fn atom(&self, item: u32) -> Option<&Atom> {
        self.atoms.get(item as usize)
    }

    /// The piece whose root is `root`.
    #[inline]
    pub fn piece(&self, root: Value) -> Option<PieceId> {
        self.piece_numbers[root].checked_sub(1).map(PieceId::from_u32)
    }

    /// The piece that `value` points into.
    pub(crate) fn piece_of(&self, value: Value) -> Option<PieceId> {
        self.piece(self.places.get(value)?.root)
    }

    /// Visits the items that a use of `value` needs: itself, or the indices of a reference.
    #[inline]
    pub(crate) fn each_need(&self, value: Value, mut visit: impl FnMut(u32)) {
        if let Some(place) = self.places.get(value) {
            place.steps.iter().for_each(|step| visit(self.item_of(step.index)));
        } else if self.func.values.constant(value).is_none() && self.func.values.scalar(value).is_some() {
            visit(self.item_of(value));
        }
    }

    /// Visits the items that the operands of `op` need.
    #[inline]
    pub(crate) fn each_input(&self, op: &Op, mut visit: impl FnMut(u32)) {
        op.each_use(|value| self.each_need(value, &mut visit));
    }

    /// The atoms among `items`.
    pub(crate) fn atoms_of(&self, items: &Set) -> Set {
        items.below(self.atoms.len() as u32)
    }

    /// The atoms that `effect` on `root` touches, each as an item and with whether it touches all of it.
    #[inline]
    pub(crate) fn touched(&self, root: Value, effect: Effect) -> impl Iterator<Item = (u32, bool)> {
        let items = self.piece(root).map_or(0..0, |piece| self.pieces[piece].items.clone());
        let atoms = &self.atoms[items.start as usize..items.end as usize];
        let skipped = atoms.partition_point(|atom| atom.range.end <= effect.start);
        let touched = atoms[skipped..].iter().take_while(move |atom| atom.range.start < effect.end);
        (items.start + skipped as u32..).zip(touched.map(move |atom| effect.covers(&atom.range)))
    }

    /// The call of a routine that ends `block`.
    pub fn site(&self, block: Block) -> Option<(RoutineId, &Call)> {
        match (self.info[block].callee?, &self.func.blocks[block].insts.last()?.op) {
            (callee, Op::Call(call)) => Some((callee, call)),
            _ => None,
        }
    }

    /// The points that are calls, each with its callee.
    pub fn sites(&self) -> impl Iterator<Item = (PointId, RoutineId)> {
        self.points.iter().filter_map(|(point, &block)| Some((point, self.info[block].callee?)))
    }

    /// The value of the selector at `point`: how many calls come before it among the points.
    pub fn site_number(&self, point: PointId) -> u32 {
        self.info[self.points[point]].earlier_sites
    }

    /// The `suspend` that `point` is, unless it is a call.
    pub fn suspend(&self, point: PointId) -> Option<&Suspend> {
        if let Term::Suspend(suspend) = &self.func.blocks[self.points[point]].term {
            Some(suspend)
        } else {
            None
        }
    }

    /// The piece that `op` fills with zeros.
    pub(crate) fn zeroes(&self, op: &Op) -> Option<PieceId> {
        let Op::Splat { ptr, byte } = *op else { return None };
        self.piece(ptr).filter(|_| self.func.values.constant(byte).is_some_and(|byte| byte.bits() == 0))
    }

    fn add_edge_block(&mut self, term: Term) -> Block {
        let block = self.func.add_block();
        self.info[block].arms = (0..term.edges().len() as u32).collect();
        self.func.blocks[block].term = term;
        block
    }
}
