//! The rules that span functions: names, signatures, tokens and recursion.

use cranelift_entity::SecondaryMap;
use hashbrown::HashSet;
use rayon::prelude::*;

use super::error::{Fault, Place, VerifyError, refuse};
use super::function;
use crate::cfg::{Lists, sccs};
use crate::text::{is_bare_name, is_name};
use crate::{Block, Func, FuncKind, Function, Module, Op, Scalar, TableData, Term, Token, Type};

/// Each phase relies on those before it.
pub(super) fn check(module: &Module) -> Vec<VerifyError> {
    let phases = [declarations, bodies, tokens, recursion];
    phases.iter().map(|phase| phase(module)).find(|errors| !errors.is_empty()).unwrap_or_default()
}

fn declarations(module: &Module) -> Vec<VerifyError> {
    let mut seen = HashSet::new();
    let mut name = |name| {
        if !is_name(name) {
            refuse!(name, "{name:?} cannot be the name of a function or table");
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
    if module.sources.len() > usize::from(u16::MAX) {
        faults.push((Place::Module, Err(Fault(String::new(), "over the limit of 65535 sources".into()))));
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
    let foreign = |ty| matches!(ty, Type::Ref(shape) if !module.shapes.contains(shape));
    if func.values.keys().any(|value| foreign(func.values.ty(value))) {
        refuse!(name, "{name} uses a type of another module");
    }
    Ok(())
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

fn bodies(module: &Module) -> Vec<VerifyError> {
    let ids: Vec<Func> = module.funcs.keys().collect();
    ids.par_iter().flat_map_iter(|&id| function::check(module, id)).collect()
}

/// Each `suspend` is already known to lead to a `resume` of its token in its own function.
fn tokens(module: &Module) -> Vec<VerifyError> {
    const RESERVED: &str = "is reserved for the start";
    let mut suspended = SecondaryMap::<Token, bool>::new();
    let mut resumed = HashSet::new();
    let mut errors = Vec::new();
    let mut report = |place, token: Token, problem: &str| {
        let name = &module.tokens[token];
        errors.push(Fault(name.clone(), format!("token {name} {problem}")).at(module, place));
    };
    let coros = module.funcs.iter().filter(|(_, func)| func.kind == FuncKind::Coro);
    let blocks = coros.flat_map(|(id, func)| func.blocks.iter().map(move |(block, data)| (id, block, data)));
    let mut resumes: Vec<(Func, Block, Token)> = Vec::new();
    for (func, block, data) in blocks {
        resumes.extend(data.resume.map(|token| (func, block, token)));
        let Term::Suspend(suspend) = &data.term else { continue };
        let (place, token) = (Place::Term(func, block), suspend.token);
        if module.tokens[token] == "entry" {
            report(place, token, RESERVED);
        } else if std::mem::replace(&mut suspended[token], true) {
            report(place, token, "already has a `suspend`; a token is unique in the module");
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
            report(place, token, "has a `resume` but no `suspend`");
        }
    }
    errors
}

fn recursion(module: &Module) -> Vec<VerifyError> {
    let calls = |id: Func| {
        let func = &module.funcs[id];
        let blocks = func.blocks.iter().take_while(|_| func.kind == FuncKind::Coro);
        blocks.flat_map(move |(block, data)| {
            data.insts.iter().enumerate().filter_map(move |(at, inst)| match &inst.op {
                Op::Call(call) => Some((call.callee, Place::Inst(id, block, at))),
                _ => None,
            })
        })
    };
    let graph: Lists<Func> = module.funcs.keys().map(|id| calls(id).map(|(callee, _)| callee)).collect();
    let cycle = |members: &[Func]| {
        let inside: HashSet<Func> = members.iter().copied().collect();
        let (_, place) = calls(*members.last()?).find(|(callee, _)| inside.contains(callee))?;
        let names: Vec<_> =
            members.iter().take(20).map(|&id| format!("@{}", module.funcs[id].name)).collect();
        let message =
            format!("a coro cannot be recursive, but this call closes a cycle of {}", names.join(", "));
        Some(Fault("call".into(), message).at(module, place))
    };
    sccs(&graph).iter().filter_map(cycle).collect()
}
