//! Finds what each block does to the token's bits in the frame.

use frame_layout::Field;
use hashbrown::HashMap;

use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, CastOp, Function, Op, Scalar, Shapes, Value};

use crate::abi::Roles;

/// What is known of a value's bits.
#[derive(Clone, Copy, Default)]
struct Known {
    zeros: u64,
    ones: u64,
    /// The bits that are as they were loaded from the token's bytes.
    kept: u64,
}

/// The token after a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stored {
    #[default]
    Nothing,
    Number(u32),
    Unknown,
}

/// `blocks` are the reachable ones, each after its dominators.
pub(super) fn find(
    func: &Function,
    blocks: impl Iterator<Item = Block>,
    roles: Roles,
    shapes: &Shapes,
    token: &Field,
) -> SecondaryMap<Block, Stored> {
    let start = token.offset(0).unwrap_or(0) as u64;
    let bytes = start..start + u64::from(token.bits().div_ceil(8));
    let mask = (u64::MAX >> (64 - token.bits())) << token.shift();
    // Where in the tile a reference points for lane 0.
    let mut offsets = SecondaryMap::<Value, Option<u64>>::with_capacity(func.values.len());
    roles.tile.into_iter().for_each(|tile| offsets[tile] = Some(0));
    let (mut table, mut stored) = (HashMap::<Value, Known>::new(), SecondaryMap::new());
    for block in blocks {
        for inst in &func.blocks[block].insts {
            let literal = |value| func.values.constant(value).map(|literal| literal.bits());
            let known = |value| match literal(value) {
                Some(ones) => Known { zeros: !ones, ones, kept: 0 },
                None => table.get(&value).copied().unwrap_or_default(),
            };
            // A token of whole bytes is stored as a literal, so only bytes need to be followed.
            let is_byte = |value| func.values.scalar(value) == Some(Scalar::I8);
            let extent = |ptr| Some((offsets[ptr]?, u64::from(shapes.size(func.values.ty(ptr).pointee()?))));
            let is_token = |ptr| extent(ptr) == Some((bytes.start, bytes.end - bytes.start));
            let hits = |ptr| extent(ptr).is_some_and(|(at, size)| at < bytes.end && bytes.start < at + size);
            match inst.op {
                Op::View { offset, dst, base } => {
                    offsets[dst] = offsets[base].map(|at| at + u64::from(offset))
                }
                Op::Gep { dst, base, index } if Some(index) == roles.lane => offsets[dst] = offsets[base],
                Op::Load { dst, ptr } if is_token(ptr) => table.entry(dst).or_default().kept = !0,
                Op::Cast { op: CastOp::Zext, dst, a } if is_byte(dst) => {
                    table.entry(dst).or_default().zeros = func.values.scalar(a).map_or(0, |ty| !ty.mask());
                }
                Op::Binary { op, dst, a, b } if is_byte(dst) => {
                    table.insert(dst, combine(op, known(a), known(b), literal(b)));
                }
                Op::Store { ptr, value } if is_token(ptr) => {
                    let value = known(value);
                    if (value.zeros | value.ones) & mask == mask {
                        stored[block] = Stored::Number(((value.ones & mask) >> token.shift()) as u32);
                    } else if value.kept & mask != mask {
                        stored[block] = Stored::Unknown;
                    }
                }
                Op::Store { ptr, .. } | Op::Assign { ptr, .. } | Op::Splat { ptr, .. } if hits(ptr) => {
                    stored[block] = Stored::Unknown;
                }
                _ => {}
            }
        }
    }
    stored
}

fn combine(op: BinOp, a: Known, b: Known, literal: Option<u64>) -> Known {
    match (op, literal) {
        (BinOp::And, _) => {
            Known { zeros: a.zeros | b.zeros, ones: a.ones & b.ones, kept: a.kept & b.ones | b.kept & a.ones }
        }
        (BinOp::Or, _) => Known {
            zeros: a.zeros & b.zeros,
            ones: a.ones | b.ones,
            kept: a.kept & b.zeros | b.kept & a.zeros,
        },
        (BinOp::Shl, Some(by @ 0..8)) => Known { zeros: !(!a.zeros << by), ones: a.ones << by, kept: 0 },
        _ => Known::default(),
    }
}
