//! Code that reads and writes the slots of a frame.

use frame_layout::{Columns, Slot, Storage};
use hashbrown::HashMap;
use xir_analysis::RangeSet;
use xir_core::{BinOp, Block, CmpOp, Op, Scalar, Shape, ShapeError, Shapes, Type, Value};

use crate::writer::{Writer, integer};

/// The types through which a tile is seen.
pub(crate) struct TileShapes {
    pub(crate) whole: Shape,
    columns: Columns,
    lanes: u32,
    /// In SoA, for each column: the array over all lanes, and its element.
    arrays: Vec<(Shape, Shape)>,
}

impl TileShapes {
    pub(crate) fn new(shapes: &mut Shapes, columns: Columns, storage: Storage) -> Result<Self, ShapeError> {
        let lanes = storage.lanes();
        let bytes = columns.all().last().map_or(0, |column| u64::from(column.end));
        let whole = shapes.array(bytes * u64::from(lanes), Scalar::I8)?;
        let mut arrays = Vec::new();
        for column in columns.all().iter().filter(|_| storage != Storage::Aos) {
            let element = shapes.array(column.len() as u64, Scalar::I8)?;
            arrays.push((shapes.array(lanes.into(), element)?, element));
        }
        Ok(Self { whole, columns, lanes, arrays })
    }

    pub(crate) fn has_lanes(&self) -> bool {
        !self.arrays.is_empty()
    }
}

/// One function's access to its instance's frame.
pub(crate) struct Tile<'a> {
    shapes: &'a TileShapes,
    tile: Value,
    lane: Option<Value>,
    /// References that are made already, each with the block where it was.
    made: HashMap<(u32, Shape), (Block, Value)>,
    /// The packed byte that was loaded last, unless something has been stored or called since.
    loaded: Option<(Block, u32, Value)>,
}

impl<'a> Tile<'a> {
    pub(crate) fn new(shapes: &'a TileShapes, tile: Value, lane: Option<Value>) -> Self {
        Self { shapes, tile, lane, made: HashMap::new(), loaded: None }
    }

    /// The `shape` at `offset` in the frame.
    pub(crate) fn at(&mut self, w: &mut Writer, offset: u32, shape: Shape) -> Value {
        let here = w.block;
        let Some(index) = self.lane else {
            // A view costs nothing to run, so one in the entry serves the whole function.
            w.block = Block::ENTRY;
            let made =
                self.made.entry((offset, shape)).or_insert_with(|| (here, w.view(self.tile, offset, shape)));
            w.block = here;
            return made.1;
        };
        if let Some(made) = self.made.get(&(offset, shape)).filter(|made| made.0 == here) {
            return made.1;
        }
        let column = self.shapes.columns.find(offset);
        let (start, (array, element)) = (self.shapes.columns.all()[column].start, self.shapes.arrays[column]);
        let base = w.view(self.tile, start * self.shapes.lanes, array);
        let own = w.define(Type::Ref(element), |dst| Op::Gep { dst, base, index });
        let reference = w.view(own, offset - start, shape);
        self.made.insert((offset, shape), (here, reference));
        reference
    }

    /// The value of type `ty` in `slot`.
    pub(crate) fn load(&mut self, w: &mut Writer, slot: &Slot, ty: Scalar) -> Value {
        if slot.width() >= 8 {
            let held = held_as(slot, ty);
            let ptr = self.at(w, slot.offset(), held.into());
            let value = w.load(held, ptr);
            return w.resize(value, ty);
        }
        let mut byte = match self.loaded {
            Some((block, offset, byte)) if (block, offset) == (w.block, slot.offset()) => byte,
            _ => {
                let ptr = self.at(w, slot.offset(), Scalar::I8.into());
                w.load(Scalar::I8, ptr)
            }
        };
        self.loaded = Some((w.block, slot.offset(), byte));
        if ty == Scalar::Bool {
            let bit = w.with(BinOp::And, byte, mask(slot).into());
            return w.compare(CmpOp::Ne, bit, 0);
        }
        if slot.shift() != 0 {
            byte = w.with(BinOp::Lshr, byte, slot.shift().into());
        }
        let bits = w.with(BinOp::And, byte, (mask(slot) >> slot.shift()).into());
        w.resize(bits, ty)
    }

    /// Makes the next load of a packed byte read the frame again, which a callee may have written.
    pub(crate) fn invalidate_load(&mut self) {
        self.loaded = None;
    }

    /// Puts each value in its slot. A packed byte is read only if it has other bits that `live` gives.
    pub(crate) fn store(&mut self, w: &mut Writer, mut values: Vec<(&Slot, Value)>, live: &RangeSet) {
        values.sort_unstable_by_key(|(slot, _)| slot.start());
        self.loaded = None;

        for parts in values.chunk_by(|a, b| a.0.offset() == b.0.offset()) {
            let (slot, value) = parts[0];
            let held = if slot.width() < 8 { Scalar::I8 } else { held_as(slot, w.scalar(value)) };
            let ptr = self.at(w, slot.offset(), held.into());
            let value = match slot.width() {
                0..8 => pack(w, ptr, parts, live.byte(slot.offset().into())),
                _ => w.resize(value, held),
            };
            w.store(ptr, value);
        }
    }
}

/// The type in which a slot of whole bytes holds a `ty`.
fn held_as(slot: &Slot, ty: Scalar) -> Scalar {
    if slot.width() == ty.size() * 8 { ty } else { integer(slot.width()) }
}

fn mask(slot: &Slot) -> u8 {
    ((1 << slot.width()) - 1) << slot.shift()
}

/// The new content of the byte at `ptr`: `parts`, and the other `live` bits as they are.
fn pack(w: &mut Writer, ptr: Value, parts: &[(&Slot, Value)], live: u8) -> Value {
    let kept = parts.iter().fold(live, |kept, (slot, _)| kept & !mask(slot));
    let (mut terms, mut fixed) = (Vec::new(), 0);
    if kept != 0 {
        let old = w.load(Scalar::I8, ptr);
        terms.push(w.with(BinOp::And, old, kept.into()));
    }
    for &(slot, value) in parts {
        if let Some(literal) = w.func.values.constant(value) {
            fixed |= literal.bits() << slot.shift();
            continue;
        }
        let mut bits = w.resize(value, Scalar::I8);
        // A number is only as narrow as the frame that it came from is intact.
        if w.scalar(value) != Scalar::Bool {
            bits = w.with(BinOp::And, bits, (mask(slot) >> slot.shift()).into());
        }
        terms.push(if slot.shift() == 0 { bits } else { w.with(BinOp::Shl, bits, slot.shift().into()) });
    }
    match terms.into_iter().reduce(|a, b| w.binary(BinOp::Or, a, b)) {
        Some(bits) if fixed == 0 => bits,
        Some(bits) => w.with(BinOp::Or, bits, fixed),
        None => w.literal(Scalar::I8, fixed),
    }
}
