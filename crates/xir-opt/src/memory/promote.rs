//! Turns the scalars of slots into SSA values.
//!
//! Each field is judged alone, by its bytes: it is promoted if every access that may touch it is a load or a
//! store of exactly those bytes. So a field next to an array that is indexed at run time, or next to one that is
//! passed to a call, still leaves memory.

use xir_core::entity::{EntitySet, SecondaryMap, packed_option::PackedOption};
use xir_core::{CastOp, CmpOp, Const, Function, Inst, Op, Scalar, Shape, Value, Values};

use super::Places;
use super::bulk::split_bulk;
use crate::edit::{copy, restore_ssa};
use crate::pipeline::Context;

/// Says whether anything was promoted. The slots and addresses that are left unused are for `dead` to remove.
pub(crate) fn promote(func: &mut Function, cx: Context) -> bool {
    let (mut has_slots, mut has_bulk) = (false, false);
    for inst in func.blocks.values().flat_map(|block| &block.insts) {
        has_slots |= matches!(inst.op, Op::Alloca { .. });
        has_bulk |= matches!(inst.op, Op::Assign { .. } | Op::Splat { .. });
    }
    if !has_slots {
        return false;
    }
    if has_bulk {
        split_bulk(func, cx);
    }
    let fields = Fields::new(find_accesses(func, cx), &mut func.values);
    if fields.variables.is_empty() {
        return false;
    }
    rewrite(func, &fields);
    restore_ssa(func, &fields.variables);
    true
}

/// A `ref` into a slot, through which something is done.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    slot: Value,
    bounds: (u32, u32),
    /// The scalar that is loaded or stored at exactly those bytes, if that is all that happens.
    scalar: Option<Scalar>,
    ptr: Value,
}

fn find_accesses(func: &Function, cx: Context) -> Vec<Access> {
    let mut places = Places::of_params(func, cx);
    let (mut accesses, mut direct) = (Vec::new(), EntitySet::new());
    for (id, block) in &func.blocks {
        for inst in &block.insts {
            places.note(&func.values, &inst.op, id);
            let mut add = |ptr: Value, is_direct: bool| {
                let place = places.get(ptr);
                if place.is_slot() {
                    let scalar = func.values.ty(ptr).pointee().and_then(Shape::scalar);
                    let scalar = scalar.filter(|_| is_direct && place.is_fixed());
                    accesses.push(Access { slot: place.root, bounds: place.bounds, scalar, ptr });
                }
            };
            match inst.op {
                Op::Load { ptr, .. } | Op::Store { ptr, .. } if direct.insert(ptr) => add(ptr, true),
                Op::Load { .. }
                | Op::Store { .. }
                | Op::Gep { .. }
                | Op::RefCast { .. }
                | Op::View { .. } => {}
                Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } => {}
                ref op => op.each_use(|value| add(value, false)),
            }
        }
    }
    accesses
}

/// The fields that are promoted, each to a variable.
#[derive(Default)]
struct Fields {
    variables: Vec<Value>,
    of_ptr: SecondaryMap<Value, PackedOption<Value>>,
    /// The range of `variables` in each slot.
    of_slot: SecondaryMap<Value, (u32, u32)>,
}

impl Fields {
    fn new(mut accesses: Vec<Access>, values: &mut Values) -> Self {
        accesses.sort_unstable();
        let (mut fields, mut rest) = (Self::default(), &accesses[..]);
        while let [first, ..] = rest {
            let mut end = first.bounds.1;
            let overlaps = |access: &&Access| {
                let overlaps = access.slot == first.slot && access.bounds.0 < end;
                end = end.max(access.bounds.1);
                overlaps
            };
            let cluster;
            (cluster, rest) = rest.split_at(rest.iter().take_while(overlaps).count());
            let scalars =
                cluster.iter().map(|access| access.scalar.filter(|_| access.bounds == first.bounds));
            let Some(scalar) = scalars.reduce(|a, b| Some(common(a?, b?))).flatten() else { continue };

            let variable = values.var(scalar);
            values.names.share(first.ptr, variable);
            cluster.iter().for_each(|access| fields.of_ptr[access.ptr] = variable.into());
            let (range, count) = (&mut fields.of_slot[first.slot], fields.variables.len() as u32);
            *range = (if range.1 == 0 { count } else { range.0 }, count + 1);
            fields.variables.push(variable);
        }
        fields
    }
}

/// The type that holds all the bits of two types of one size.
fn common(a: Scalar, b: Scalar) -> Scalar {
    if a.is_int() { a } else { b }
}

fn rewrite(func: &mut Function, fields: &Fields) {
    let values = &mut func.values;
    let mut out: Vec<Inst> = Vec::new();
    for block in func.blocks.values_mut() {
        for mut inst in block.insts.drain(..) {
            match inst.op {
                Op::Load { dst, ptr } if let Some(variable) = fields.of_ptr[ptr].expand() => {
                    inst.op = convert(values, dst, variable);
                }
                Op::Store { ptr, value } if let Some(variable) = fields.of_ptr[ptr].expand() => {
                    inst.op = convert(values, variable, value);
                }
                Op::Alloca { dst } => {
                    let (start, end) = fields.of_slot[dst];
                    for &variable in &fields.variables[start as usize..end as usize] {
                        let zero = values.scalar(variable).map(|ty| values.literal(Const::new(ty, 0)));
                        out.extend(zero.map(|zero| Inst::from(copy(variable, zero))));
                    }
                }
                _ => {}
            }
            out.push(inst);
        }
        block.insts.append(&mut out);
    }
}

/// `dst` gets what a load of its type would see after `a` was stored.
fn convert(values: &mut Values, dst: Value, a: Value) -> Op {
    match (values.scalar(a), values.scalar(dst)) {
        (from, to) if from == to => copy(dst, a),
        (Some(Scalar::Bool), _) => Op::Cast { op: CastOp::Zext, dst, a },
        (_, Some(Scalar::Bool)) => Op::Compare { op: CmpOp::Ne, dst, a, b: values.literal(0i8) },
        _ => Op::Cast { op: CastOp::Bitcast, dst, a },
    }
}
