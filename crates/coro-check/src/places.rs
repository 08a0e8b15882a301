//! Where references point, in the source and in the emitted code alike, and what instructions do there.

use std::ops::Range;

use coro_abi::{Field, Interface};
use smallvec::SmallVec;
use xir_core::{Op, ShapeData, Shapes, Value, Values};

use crate::witness::{Bits, Effect, Witness};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Root {
    /// A tile of several frames.
    Tile,
    /// The instance's bare frame.
    Frame,
    /// A slot or a parameter of the source.
    Source(Value),
    /// Memory of the emitted code's own.
    Private,
}

/// `root + offset + Σ index × stride`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) root: Root,
    pub(crate) offset: u32,
    /// Values of the source, each with its stride and the length that it is checked against.
    pub(crate) indices: SmallVec<[(Value, u32, u32); 1]>,
}

impl Place {
    pub(crate) fn of(root: Root) -> Self {
        Self { root, offset: 0, indices: SmallVec::new() }
    }

    /// Where `op` leads from here, if it derives a reference. `source` gives the source's value for an index.
    pub(crate) fn after(
        mut self,
        op: &Op,
        values: &Values,
        shapes: &Shapes,
        source: impl Fn(Value) -> Option<Value>,
    ) -> Option<Self> {
        match *op {
            Op::RefCast { .. } => {}
            Op::View { offset, .. } => self.offset += offset,
            Op::Gep { base, index, .. } => {
                let shape = values.ty(base).pointee()?;
                match (values.constant(index), shapes.data(shape)) {
                    // A literal out of range traps, so where it leads is of no account.
                    (Some(index), _) => {
                        self.offset += shapes.part(shape, index.bits()).map_or(0, |part| part.0)
                    }
                    (None, &ShapeData::Array(len, element)) => {
                        self.indices.push((source(index)?, shapes.size(element), len))
                    }
                    (None, _) => return None,
                }
            }
            _ => return None,
        }
        Some(self)
    }

    /// The bytes of the root that `bytes` of the pointee can be, whatever the indices are.
    pub(crate) fn extent(&self, bytes: &Range<u32>) -> Range<u32> {
        let reach: u32 = self.indices.iter().map(|&(_, stride, len)| stride * (len - 1)).sum();
        self.offset + bytes.start..self.offset + reach + bytes.end
    }
}

/// The reference that `op` derives another from.
pub(crate) fn base(op: &Op) -> Option<Value> {
    match *op {
        Op::Gep { base, .. } | Op::View { base, .. } | Op::RefCast { base, .. } => Some(base),
        _ => None,
    }
}

/// Visits what `op` of the source does behind each reference, with that reference.
pub(crate) fn each_effect(
    witness: &Witness,
    values: &Values,
    op: &Op,
    mut visit: impl FnMut(Value, &Effect),
) {
    let mut whole = |ptr, effect| {
        if let Some(shape) = values.ty(ptr).pointee() {
            visit(ptr, &Effect { bytes: 0..witness.shapes.size(shape), ..effect });
        }
    };
    let (read, write) = (
        || Effect { reads: true, ..Effect::default() },
        Effect { writes: true, kills: true, ..Effect::default() },
    );
    match *op {
        Op::Load { dst, ptr } => whole(ptr, Effect { scalar: values.scalar(dst), ..read() }),
        Op::Store { ptr, .. } | Op::Splat { ptr, .. } => whole(ptr, write),
        Op::Assign { ptr, src } => {
            whole(src, read());
            whole(ptr, write);
        }
        Op::Gep { .. } | Op::View { .. } | Op::RefCast { .. } | Op::Unary { .. } | Op::Binary { .. } => {}
        Op::Call(ref call) if let Some(summary) = &witness.summaries[call.callee] => {
            summary.iter().for_each(|effect| visit(call.args[effect.param], effect));
        }
        _ => op.each_use(|value| {
            whole(value, Effect { writes: true, reads_late: true, writes_early: true, ..read() })
        }),
    }
}

/// How the host finds the bytes of a frame in a tile.
pub(crate) struct Columns {
    /// For each column, its bytes in lane 0 of the tile and its first byte in the frame. Empty if a tile is a frame.
    columns: Vec<(Range<usize>, u32)>,
    lanes: usize,
    /// The home of the token.
    pub(crate) token: Bits,
}

impl Columns {
    pub(crate) fn of(interface: &Interface) -> Self {
        let columns = interface.columns(0).filter(|_| interface.storage() != coro_abi::Storage::Aos);
        let columns = columns.map(|(frame, tile)| (tile, frame.start as u32)).collect();
        let mut this = Self { columns, lanes: interface.lanes(), token: 0..0 };
        this.token = this.bits(interface.token_field()).unwrap_or(0..0);
        this
    }

    /// What the tile parameter points to.
    pub(crate) fn tile(&self) -> Place {
        Place::of(if self.columns.is_empty() { Root::Frame } else { Root::Tile })
    }

    /// The byte of the frame that lies at `start + stride * lane` in the tile, for every lane.
    pub(crate) fn frame_offset(&self, start: usize, stride: usize) -> Option<u32> {
        let (tile, first) = self.columns.get(self.columns.partition_point(|column| column.0.end <= start))?;
        (tile.start <= start && (tile.len() == stride || self.lanes == 1))
            .then(|| first + (start - tile.start) as u32)
    }

    /// The bits of the frame that the host takes for `field`.
    pub(crate) fn bits(&self, field: &Field) -> Option<Bits> {
        let (start, stride) = (field.offset(0)?, field.offset(1)? - field.offset(0)?);
        let byte = if self.columns.is_empty() { start as u32 } else { self.frame_offset(start, stride)? };
        Some(byte * 8 + field.shift()..byte * 8 + field.shift() + field.bits())
    }
}

/// `bytes` as bits.
pub(crate) fn bits(bytes: Range<u32>) -> Bits {
    bytes.start * 8..bytes.end * 8
}
