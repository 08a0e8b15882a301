//! The rules that span functions: names, signatures, tables and tokens.

use cranelift_entity::SecondaryMap;
use hashbrown::HashSet;
use rayon::prelude::*;

use super::error::{Fault, Place, VerifyError, refuse};
use super::{calls, function};
use crate::text::{NAME_RULE, is_bare_name, is_name};
use crate::{Block, Func, FuncKind, FuncTableData, Function, Module, Scalar, TableData, Token, Type};

/// Each phase relies on those before it. A body that is not `unchecked` has passed already, against the same types.
pub(super) fn check(module: &Module, unchecked: impl Fn(Func) -> bool + Sync) -> Vec<VerifyError> {
    let body = |id| if unchecked(id) { function::check(module, id) } else { Vec::new() };
    let bodies = |module: &Module| each_function(module, body);
    let phases: [&dyn Fn(&Module) -> _; _] = [&declarations, &func_tables, &bodies, &tokens, &calls::check];
    phases.iter().map(|phase| phase(module)).find(|errors| !errors.is_empty()).unwrap_or_default()
}

fn declarations(module: &Module) -> Vec<VerifyError> {
    let mut seen = HashSet::new();
    let mut name = |name| {
        if !is_name(name) {
            refuse!(name, "{name:?} cannot be the name of a function or table: {NAME_RULE}");
        }
        if !seen.insert(name) {
            refuse!(format!("@{name}"), "@{name} is defined twice");
        }
        Ok(())
    };
    let mut faults = Vec::new();
    for (id, func) in &module.funcs {
        faults.push((Place::Header(id), name(&func.name).and_then(|()| signature(module, func))));
    }
    for data in module.tables.values() {
        faults.push((Place::Module, name(&data.name).and_then(|()| table(data))));
    }
    for (id, data) in &module.func_tables {
        faults.push((Place::Table(id), name(&data.name)));
    }
    if module.sources.len() > usize::from(u16::MAX) {
        faults.push((Place::Module, Err(Fault::new("", "over the limit of 65535 sources".into()))));
    }
    faults.into_iter().filter_map(|(place, fault)| Some(fault.err()?.at(module, place))).collect()
}

fn signature(module: &Module, func: &Function) -> Result<(), Fault> {
    let name = format_args!("@{}", func.name);
    if func.blocks.is_empty() != (func.kind == FuncKind::Extern) {
        refuse!(name, "{} {name} has {} blocks", func.kind, func.blocks.len());
    }
    if func.params.iter().any(|param| param.as_u32() as usize >= func.values.len()) {
        refuse!(name, "a parameter of {name} belongs to another function");
    }
    let misnamed = |coro| module.funcs.get(coro).is_none_or(|it| it.name != module.shapes.coro_name(coro));
    let foreign = |ty: Type| {
        ty.pointee().is_some_and(|shape| {
            !module.shapes.contains(shape) || module.shapes.frame_of(shape).is_some_and(misnamed)
        })
    };
    if func.values.keys().any(|value| foreign(func.values.ty(value))) {
        refuse!(name, "{name} uses a type of another module");
    }
    if func.yields.is_empty() && !func.takes.is_empty() {
        refuse!("takes", "`takes` needs `yields`");
    }
    if !func.yields.is_empty() && func.kind != FuncKind::Coro {
        refuse!("yields", "{} {name} cannot yield: only a coro can", func.kind);
    }
    if func.kind == FuncKind::Extern && func.params.iter().any(|&it| module.child_in(func, it).is_some()) {
        refuse!("frame", "extern {name} cannot take a ref to a frame");
    }
    Ok(())
}

fn func_tables(module: &Module) -> Vec<VerifyError> {
    let check = |(id, table)| Some(func_table(module, table).err()?.at(module, Place::Table(id)));
    module.func_tables.iter().filter_map(check).collect()
}

fn func_table(module: &Module, table: &FuncTableData) -> Result<(), Fault> {
    let name = format_args!("@{}", table.name);
    if table.entries.iter().any(|&entry| !module.funcs.is_valid(entry)) {
        refuse!(name, "table {name} has a function of another module");
    }
    let mut entries = table.entries.iter().map(|&entry| &module.funcs[entry]);
    let Some(first) = entries.next() else { refuse!(name, "table {name} needs at least one function") };
    match entries.find(|it| it.results != first.results || !it.param_types().eq(first.param_types())) {
        Some(odd) => refuse!(
            format!("@{}", odd.name),
            "in table {name}, @{} has other parameter or result types than @{}",
            odd.name,
            first.name
        ),
        None => Ok(()),
    }
}

fn table(table: &TableData) -> Result<(), Fault> {
    let (name, element) = (&table.name, table.element);
    let whole = table.bytes.len().is_multiple_of(element.size() as usize);
    if !whole || element == Scalar::Bool && table.bytes.iter().any(|&byte| byte > 1) {
        refuse!(name, "the bytes of table @{name} are not elements of type {element}");
    }
    if table.bytes.len() > crate::limits::TYPE_BYTES as usize {
        refuse!(name, "table @{name} is over the limit of {} bytes", crate::limits::TYPE_BYTES);
    }
    Ok(())
}

/// Checks the functions in parallel, and gives their errors in order.
pub(super) fn each_function(
    module: &Module,
    check: impl Fn(Func) -> Vec<VerifyError> + Sync,
) -> Vec<VerifyError> {
    (0..module.funcs.len() as u32).into_par_iter().flat_map_iter(|id| check(Func::from_u32(id))).collect()
}

/// Each `suspend` is already known to lead to a `resume` of its token in its own function.
fn tokens(module: &Module) -> Vec<VerifyError> {
    const RESERVED: &str = "is reserved for the start";
    let mut suspended = SecondaryMap::<Token, bool>::new();
    let mut resumed = HashSet::new();
    let mut errors = Vec::new();
    let mut report = |place, token: Token, problem: &str| {
        let name = &module.tokens[token];
        errors.push(Fault::new(name, format!("token {name} {problem}")).at(module, place));
    };
    let coros = module.funcs.iter().filter(|(_, func)| func.kind == FuncKind::Coro);
    let blocks = coros.flat_map(|(id, func)| func.blocks.iter().map(move |(block, data)| (id, block, data)));
    let mut resumes: Vec<(Func, Block, Token)> = Vec::new();
    for (func, block, data) in blocks {
        resumes.extend(data.resume.map(|token| (func, block, token)));
        let Some(token) = data.term.token() else { continue };
        let place = Place::Term(func, block);
        if module.tokens[token] == "entry" {
            report(place, token, RESERVED);
        } else if std::mem::replace(&mut suspended[token], true) {
            report(place, token, "already has a `suspend` or a `yield`; a token is unique in the module");
        }
    }
    for (func, block, token) in resumes {
        let (place, name) = (Place::Resume(func, block), module.tokens[token].as_str());
        if name == "entry" {
            report(place, token, RESERVED);
        } else if !is_bare_name(name) {
            report(place, token, "is not a valid name");
        } else if !resumed.insert(name) {
            report(place, token, "already has a `resume`; a token is unique in the module");
        } else if !suspended[token] {
            report(place, token, "has a `resume` but no `suspend` or `yield`");
        }
    }
    errors
}
