//! Slot promotion (mem2reg), field by field, with copy propagation.
//!
//! A field is promoted if every access that may touch it is a load or a store of exactly its bytes. So a field
//! next to an array that is indexed at run time, or next to one that is passed to a call, still leaves memory.

use xir_core::entity::{EntitySet, SecondaryMap, packed_option::PackedOption};
use xir_core::{CastOp, CmpOp, Const, Function, Inst, Op, Scalar, Shapes, UnOp, Value, Values};

use crate::effects;
use crate::places::{Places, Space};

/// Turns the scalar fields of the slots of `func` into SSA values, and removes its copies. Says whether it changed
/// anything. The `alloca`s and addresses that are left unused stay, and so do the blocks and edges.
///
/// # Panics
/// If `func` is not valid.
pub fn promote(func: &mut Function, shapes: &Shapes) -> bool {
    promote_traced(func, shapes, |size| 32 * size, |_, _| {})
}

/// As [`promote`]. It tells `derived` each new value, with the earlier value or the `ref` that it stands for.
/// `budget` gives the block arguments that all fields may share, for the size of the function; the rest stay slots.
pub fn promote_traced(
    func: &mut Function,
    shapes: &Shapes,
    budget: fn(usize) -> usize,
    mut derived: impl FnMut(Value, Value),
) -> bool {
    let ops = || func.blocks.values().flat_map(|block| &block.insts).map(|inst| &inst.op);
    let copied = |op: &Op| if let Op::Unary { op: UnOp::Copy, dst, .. } = *op { Some(dst) } else { None };
    let mut variables: Vec<_> = ops().filter_map(copied).collect();
    if ops().any(|op| matches!(op, Op::Alloca { .. })) {
        let fields = Fields::new(accesses(func, shapes), &mut func.values, &mut derived);
        if !fields.variables.is_empty() {
            rewrite(func, &fields);
            variables.extend(fields.variables);
        }
    }
    let made = xir_core::ssa::construct_traced(func, &variables, budget)
        .expect("the variables are scalars of a valid function");
    made.into_iter().for_each(|(new, variable)| derived(new, variable));
    !variables.is_empty()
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

fn accesses(func: &Function, shapes: &Shapes) -> Vec<Access> {
    let (places, mut accesses, mut seen) = (Places::new(func, shapes), Vec::new(), EntitySet::new());
    let mut add = |ptr: Value, is_direct: bool| {
        if let Some(place) = places.get(ptr).filter(|place| place.space == Space::Slot) {
            let scalar = place.shape.scalar().filter(|_| is_direct && place.is_fixed());
            let bounds = (place.extent().start, place.extent().end);
            accesses.push(Access { slot: place.root, bounds, scalar, ptr });
        }
    };
    for block in func.blocks.values() {
        for inst in &block.insts {
            match inst.op {
                Op::Load { ptr, .. } | Op::Store { ptr, .. } if seen.insert(ptr) => add(ptr, true),
                Op::Load { .. } | Op::Store { .. } => {}
                ref op if effects::is_computation(op) => {}
                ref op => op.each_use(|value| add(value, false)),
            }
        }
        block.term.each_operand(|value| add(value, false));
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
    fn new(mut accesses: Vec<Access>, values: &mut Values, mut derived: impl FnMut(Value, Value)) -> Self {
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
            // Of two types of one size, the integer holds all the bits of both.
            let common =
                |a: Option<Scalar>, b: Option<Scalar>| Some(if a?.is_int() { b.and(a)? } else { b? });
            let Some(scalar) = scalars.reduce(common).flatten() else { continue };

            let variable = values.var(scalar);
            values.names.share(first.ptr, variable);
            derived(variable, first.ptr);
            cluster.iter().for_each(|access| fields.of_ptr[access.ptr] = variable.into());
            let (range, count) = (&mut fields.of_slot[first.slot], fields.variables.len() as u32);
            *range = (if range.1 == 0 { count } else { range.0 }, count + 1);
            fields.variables.push(variable);
        }
        fields
    }
}

fn rewrite(func: &mut Function, fields: &Fields) {
    let (values, mut insts) = (&mut func.values, Vec::<Inst>::new());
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
                        insts.extend(zero.map(|zero| Inst::from(convert(values, variable, zero))));
                    }
                }
                _ => {}
            }
            insts.push(inst);
        }
        block.insts.append(&mut insts);
    }
}

/// `dst` gets what a load of its type would see after `a` was stored.
fn convert(values: &mut Values, dst: Value, a: Value) -> Op {
    match (values.scalar(a), values.scalar(dst)) {
        (from, to) if from == to => Op::Unary { op: UnOp::Copy, dst, a },
        (Some(Scalar::Bool), _) => Op::Cast { op: CastOp::Zext, dst, a },
        (_, Some(Scalar::Bool)) => Op::Compare { op: CmpOp::Ne, dst, a, b: values.literal(0i8) },
        _ => Op::Cast { op: CastOp::Bitcast, dst, a },
    }
}
