//! Lowers Extensions, so that no slot of the program is bound to a handler.
//!
//! A `boundary` Extension becomes a call of an extern. Each place that another handler can write is copied to a
//! scalar slot of its own before the `suspend`, and back after the `resume`. The place itself can then be promoted.

use hashbrown::{HashMap, HashSet};
use xir_analysis::places::Places;
use xir_core::{
    Access, Block, Const, Extension, Func, FuncKind, Function, Inst, Lifetime, Op, Scalar, Term, Type,
};
use xir_core::{Suspend, Value, Values};

use crate::draft::{Draft, Program};
use crate::facts::BoundaryCall;
use crate::sources::Sources;

pub(crate) fn run(program: &mut Program<'_>) {
    let Program { drafts, module, boundaries, prefix, .. } = program;
    // Externs are numbered in the order of the source.
    let mut drafts: Vec<_> = drafts.iter_mut().collect();
    drafts.sort_by_key(|draft| draft.id);
    for Draft { func, sources, .. } in drafts {
        let mut places = None;
        for block in func.blocks.keys() {
            let mut suspend = match &func.blocks[block].term {
                Term::Suspend(suspend) if !suspend.extensions.is_empty() => suspend.clone(),
                _ => continue,
            };
            for ext in suspend.extensions.extract_if(.., |ext| ext.lifetime == Lifetime::Boundary) {
                let bindings = ext.bindings.iter().map(|it| (it.access, bound_type(&func.values, it.value)));
                let bindings: Vec<_> = bindings.collect();
                let symbol = format!("{prefix}boundary.{}.{}", boundaries.len(), ext.name);
                let callee = module.funcs.push(declare(symbol, &bindings));
                call_handler(callee, &ext, &mut func.values, &mut func.blocks[block].insts);
                boundaries.push(BoundaryCall { callee, name: ext.name, token: suspend.token, bindings });
            }
            // This is the order in which the host runs them.
            suspend.extensions.sort_by_key(|ext| ext.lifetime);
            let places = places.get_or_insert_with(|| Places::new(func, &module.shapes));
            isolate_bindings(func, sources, block, &mut suspend, places);
            func.blocks[block].term = Term::Suspend(suspend);
        }
    }
}

/// The type of a binding, which is given as a scalar or as a reference to one.
fn bound_type(values: &Values, value: Value) -> Scalar {
    let ty = values.ty(value);
    ty.scalar().or_else(|| ty.pointee()?.scalar()).expect("a verified binding is of a scalar")
}

fn declare(symbol: String, bindings: &[(Access, Scalar)]) -> Function {
    let params: Vec<Type> = bindings.iter().filter(|it| it.0.reads()).map(|it| it.1.into()).collect();
    let results: Vec<Scalar> = bindings.iter().filter(|it| it.0.writes()).map(|it| it.1).collect();
    Function::new(symbol, FuncKind::Extern, &params, &results)
}

fn call_handler(callee: Func, ext: &Extension, values: &mut Values, insts: &mut Vec<Inst>) {
    let (mut args, mut results, mut stores) = (Vec::new(), Vec::new(), Vec::new());
    for binding in &ext.bindings {
        let (ptr, ty) = (binding.value, bound_type(values, binding.value));
        if binding.access == Access::Read {
            args.push(binding.value);
            continue;
        }
        if binding.access.reads() {
            let dst = values.var(ty);
            insts.push(Op::Load { dst, ptr }.into());
            args.push(dst);
        }
        let value = values.var(ty);
        results.push(value);
        stores.push(Op::Store { ptr, value }.into());
    }
    insts.push(Op::call(callee, args, results).into());
    insts.extend(stores);
}

fn isolate_bindings(
    func: &mut Function,
    sources: &mut Sources,
    block: Block,
    suspend: &mut Suspend,
    places: &Places,
) {
    let (values, mut slots) = (&mut func.values, HashMap::new());
    for ext in &mut suspend.extensions {
        // A handler reads all its bindings before it writes any, so the first to bind a place says if it is read.
        map_writable(ext, places, |key, is_read, ptr| {
            *slots.entry(key).or_insert_with(|| {
                let ty = bound_type(values, ptr);
                let (slot, new) =
                    (sources.derive(values, ptr, values.ty(ptr)), sources.derive(values, ptr, ty));
                let old = if is_read { values.var(ty) } else { values.literal(Const::new(ty, 0)) };
                let before = &mut func.blocks[block].insts;
                before.extend(is_read.then(|| Op::Load { dst: old, ptr }.into()));
                before
                    .extend([Op::Alloca { dst: slot }, Op::Store { ptr: slot, value: old }].map(Inst::from));
                let after = [Op::Load { dst: new, ptr: slot }, Op::Store { ptr, value: new }];
                func.blocks[suspend.resume.to].insts.extend(after.map(Inst::from));
                slot
            })
        });
    }
}

/// Replaces each writable binding of `ext` by what `map` gives for its place, whether `ext` reads that, and its `ref`.
fn map_writable(
    ext: &mut Extension,
    places: &Places,
    mut map: impl FnMut((Value, u32), bool, Value) -> Value,
) {
    let key = |value| places.get(value).map(|place| (place.root, place.offset));
    let read = ext.bindings.iter().filter(|binding| binding.access.reads());
    let read: HashSet<_> = read.filter_map(|binding| key(binding.value)).collect();
    for binding in &mut ext.bindings {
        if let Some(key) = key(binding.value) {
            binding.value = map(key, read.contains(&key), binding.value);
        }
    }
}
