//! The passes, in order.

use xir_core::Scalar::I64;
use xir_core::{Func, FuncKind, Function, Module, Op, Type, Verified};

use crate::arena::Arena;
use crate::children::stubs::{self, Stub};
use crate::children::{Children, handles, slots};
use crate::program::Program;
use crate::recursion::{self, Region};
use crate::unit::{self, Port, Stepper};
use crate::{Error, Lowered, Splitter, buffers, effects, tables};

/// Whether `module` has anything that [`lower`] must see to: a child, the arena, or version 2 in a coro.
pub fn is_needed(module: &Module) -> bool {
    has_more_than_calls(module)
        || module.funcs.values().any(calls_table)
        || !module.coro_calls().cycles().is_empty()
}

fn calls_table(func: &Function) -> bool {
    func.kind == FuncKind::Coro && func.ops().any(|op| matches!(op, Op::Invoke(_)))
}

/// Whether `module` needs lowering for anything but recursion and tables, which the analysis takes as they are.
fn has_more_than_calls(module: &Module) -> bool {
    let in_func = |func: &Function| {
        let is_coro = func.kind == FuncKind::Coro;
        let in_op = |op: &Op| match op {
            Op::Alloca { dst } => module.child_in(func, *dst).is_some(),
            Op::New(_) | Op::Start(_) | Op::Step(_) | Op::Free { .. } | Op::Arena { .. } | Op::Receive(_) => {
                true
            }
            Op::Invoke(_) => is_coro && op.caught().is_some(),
            _ => false,
        };
        func.ops().any(in_op) || is_coro && (!func.yields.is_empty() || effects::has_throw(func))
    };
    module.funcs.values().any(in_func)
}

/// Lowers what `root` reaches, and has `splitter` split each child.
pub fn lower(source: &Verified, root: Func, splitter: &mut dyn Splitter) -> Result<Lowered, Error> {
    let _span = tracing::info_span!("lower").entered();
    xir_core::parallel::prepare();
    let mut program = start(source, root)?;
    let raises = program.module.funcs.values().any(|func| func.ops().any(effects::is_raise));
    let own_arena =
        program.module.funcs.values().find(|func| func.ops().any(|op| matches!(op, Op::Arena { .. })));
    let own_arena = own_arena.map(|func| func.name.clone());

    let stubs = stubs::outline(&mut program);
    splitter.after_pass("outline", &program.module, program.root);

    let callers = Region::large_callers(&program);
    let (in_slots, region) = (slots::in_order(&program.module), Region::new(&program.module, &callers));
    let made: Vec<Func> = stubs.iter().filter_map(|&(id, _)| handles::made_by(&program, id)).collect();
    let waiting: Vec<Func> = region.waiting().chain(in_slots.iter().chain(&made).copied()).collect();
    let drivers: Vec<Func> =
        stubs.iter().filter(|(_, stub)| *stub != Stub::Free).map(|&(id, _)| id).collect();
    let buffers = buffers::thread(&mut program, &waiting, &drivers);
    splitter.after_pass("buffers", &program.module, program.root);

    let mut children = Children::new(splitter, buffers, raises);
    if !in_slots.is_empty() {
        slots::lower(&mut program, &in_slots, &stubs, &mut children)?;
        program.prune_except(made.iter().flat_map(|&coro| children.functions(coro)));
        children.splitter().after_pass("slots", &program.module, program.root);
    }

    // What only children in slots called is gone now.
    let region = if in_slots.is_empty() { region } else { Region::new(&program.module, &callers) };
    let stubs: Vec<_> =
        stubs.into_iter().filter(|&(id, _)| program.module.funcs[id].kind == FuncKind::Fn).collect();
    let has_handles =
        stubs.iter().any(|(_, stub)| matches!(stub, Stub::New(_) | Stub::StepHandle(..) | Stub::Free));
    let needs_arena = has_handles || !region.is_empty();
    let mut activations = Vec::new();
    if needs_arena {
        if let Some(name) = own_arena {
            return Err(Error::ArenaInUse(name));
        }
        let mut arena = Arena::new(&mut program);
        let mut chains = None;
        if !region.is_empty() {
            let lowered = recursion::lower(&mut program, &region, &mut children.buffers, &mut arena, raises)?;
            (chains, activations) = (Some(lowered.0), lowered.1);
        }
        if has_handles {
            handles::lower(&mut program, &stubs, &mut children, &mut arena, chains)?;
        }
        arena.finish(&mut program)?;
        program.prune();
        children.splitter().after_pass("arena", &program.module, program.root);
    }

    let port = Port::new(&program.module.funcs[program.root]).shape(&mut program.module.shapes)?;
    let lowering = lower_root(&mut program, Type::Ref(port));
    let (name, protocol) = (source.funcs[root].name.clone(), source.funcs[root].protocol());
    let (has_arena, recurses) = (needs_arena || own_arena.is_some(), !region.is_empty());
    Ok(Lowered {
        root: program.root,
        module: program.module.verify()?,
        name,
        protocol,
        lowering,
        has_arena,
        recurses,
        children: children.order,
        activations,
    })
}

/// A module for the analysis alone, with its root: the control flow of `root`'s own instance, with its recursion. Throws
/// are results and branches in it, yields are suspensions, and children are opaque.
pub fn control_flow(source: &Verified, root: Func) -> Result<(Verified, Func), Error> {
    if !has_more_than_calls(source) {
        return check_root(source, root).map(|()| (source.clone(), root));
    }
    let mut program = start(source, root)?;
    let stubs = stubs::outline(&mut program);
    tables::expand_all(&mut program);
    let throwers = effects::throwers(&program.module);
    let frames = slots::in_order(&program.module).into_iter().map(|child| (child, I64.into())).collect();
    slots::replace_frames(&mut program.module, &frames)?;
    for (id, _) in stubs {
        let func = &mut program.module.funcs[id];
        (func.kind, func.blocks) = (FuncKind::Extern, Default::default());
    }
    program.prune();
    unit::lower(&mut program, Stepper::Host, Type::Buf(I64), &throwers);
    Ok((program.module.verify()?, program.root))
}

fn check_root(source: &Module, root: Func) -> Result<(), Error> {
    let func = source.funcs.get(root).ok_or(Error::Root)?;
    let is_fit = func.kind != FuncKind::Extern && func.param_types().all(|ty| ty.pointee().is_none());
    if is_fit { Ok(()) } else { Err(Error::Root) }
}

/// What `root` uses, under a root that nothing else calls or makes.
fn start(source: &Verified, root: Func) -> Result<Program, Error> {
    check_root(source, root)?;
    let mut program = Program::new(Module::clone(source), root);
    let (used, uses) = (program.prune(), program.uses());
    if used.iter().any(|user| uses.successors(user).any(|callee| callee == root.into())) {
        let mut code = program.add_like(root.into(), "root", &program.operand_types(root.into()));
        code.name_params_as(root);
        code.tail_call(root, code.params());
        program.root = code.id;
    }
    Ok(program)
}

fn lower_root(program: &mut Program, port: Type) -> unit::Lowering {
    tables::expand_all(program);
    let throwers = effects::throwers(&program.module);
    let lowering = unit::lower(program, Stepper::Host, port, &throwers);
    program.prune();
    lowering
}
