//! Adds the parameters and arguments that carry tags and buffers down to where they are needed.

use xir_core::entity::SecondaryMap;
use xir_core::{Block, Callee, Func, FuncKind, Op, Scalar, Type, Value};

use super::origins::{Classes, Origin, passed, propagate};
use super::{Buffers, Role};
use crate::code::Code;
use crate::program::Program;

/// Runs the pass. The functions `waiting` must remember their buffers, and `drivers` make or continue them.
pub(crate) fn thread(program: &mut Program, waiting: &[Func], drivers: &[Func]) -> Buffers {
    let module = &program.module;
    if waiting.iter().all(|&func| module.funcs[func].param_types().all(|ty| ty.element().is_none())) {
        return Buffers::default();
    }
    let classes = Classes::new(module);
    let (origins, callers) = propagate(module, program.root, &classes);

    let root: Vec<Type> = module.funcs[program.root].param_types().collect();
    let mut is_remembered = vec![false; root.len()];
    for &func in waiting {
        for (ty, origin) in module.funcs[func].param_types().zip(&origins[classes.of(func)]) {
            match *origin {
                Origin::Unreached => {}
                Origin::Root(at) => is_remembered[at] = true,
                Origin::Several => (0..root.len()).for_each(|at| is_remembered[at] |= root[at] == ty),
            }
        }
    }
    let remembered: Vec<_> = root.iter().copied().enumerate().filter(|&(at, _)| is_remembered[at]).collect();

    // The roles of each class that leads to what waits or drives, with the parameters that it gains.
    let mut signatures: Vec<Option<Signature>> = vec![None; classes.count()];
    let mut work: Vec<usize> = waiting.iter().chain(drivers).map(|&func| classes.of(func)).collect();
    while let Some(class) = work.pop() {
        if signatures[class].is_none() {
            signatures[class] = Some(Signature::new(&origins[class], &remembered));
            work.extend(&callers[class]);
        }
    }
    let mut buffers = Buffers { remembered, roles: SecondaryMap::new() };
    for id in program.funcs() {
        if let Some(signature) = &signatures[classes.of(id)] {
            let func = &mut program.module.funcs[id];
            func.params.extend(signature.gained.iter().map(|&ty| func.values.var(ty)));
            buffers.roles[id] = signature.roles.clone();
        }
    }
    for id in program.funcs().filter(|&id| signatures[classes.of(id)].is_some()) {
        pass_on(program, id, &buffers.roles[id], |callee| signatures[classes.of(callee)].as_ref());
    }
    for table in program.module.func_tables.keys() {
        if let Some(signature) = &signatures[classes.of(table)] {
            wrap_externs(program, table, signature, &mut buffers);
        }
    }
    buffers
}

#[derive(Clone)]
struct Signature {
    /// One for each parameter, old and gained.
    roles: Vec<Role>,
    gained: Vec<Type>,
}

impl Signature {
    fn new(origins: &[Origin], remembered: &[(usize, Type)]) -> Self {
        let mut gained = Vec::new();
        let mut role = |origin: &Origin| match *origin {
            Origin::Unreached => Role::Plain,
            Origin::Root(at) => Role::Root(at),
            Origin::Several => {
                gained.push(Scalar::I32.into());
                Role::Tagged(origins.len() + gained.len() - 1)
            }
        };
        let mut roles: Vec<Role> = origins.iter().map(&mut role).collect();
        roles.resize(origins.len() + gained.len(), Role::Plain);
        for &(at, ty) in remembered.iter().filter(|&&(at, _)| !origins.contains(&Origin::Root(at))) {
            roles.push(Role::Root(at));
            gained.push(ty);
        }
        Self { roles, gained }
    }
}

/// Adds the tags and buffers that its callees have gained to the arguments that `id` passes.
fn pass_on<'s>(
    program: &mut Program,
    id: Func,
    roles: &[Role],
    signature: impl Fn(Callee) -> Option<&'s Signature>,
) {
    let mut code = Code::new(program, id, Block::ENTRY);
    let params = code.params();
    let role_of: hashbrown::HashMap<Value, Role> =
        params.iter().copied().zip(roles.iter().copied()).collect();
    for block in code.func().blocks.keys() {
        for at in 0..code.func().blocks[block].insts.len() {
            let op = &code.func().blocks[block].insts[at].op;
            let Some((callee, args)) = passed(&code.program.module, code.func(), op) else { continue };
            let Some(callee) = signature(callee).filter(|it| !it.gained.is_empty()) else { continue };
            let (args, mut more) = (args.to_vec(), Vec::new());
            for (role, arg) in callee.roles.iter().zip(&args) {
                more.extend(matches!(role, Role::Tagged(_)).then(|| match role_of[arg] {
                    Role::Tagged(tag) => params[tag],
                    Role::Root(root) => code.typed(Scalar::I32, root as u32),
                    Role::Plain => code.typed(Scalar::I32, 0),
                }));
            }
            let own = |wanted: &Role| roles.iter().position(|role| role == wanted).map(|at| params[at]);
            more.extend(callee.roles[args.len() + more.len()..].iter().filter_map(own));
            match &mut code.data(block).insts[at].op {
                Op::Call(call) => call.args.extend(more),
                Op::Invoke(invoke) => invoke.operands.extend(more),
                Op::New(new) => new.operands.extend(more),
                Op::Start(start) => start.args.extend(more),
                _ => {}
            }
        }
    }
}

/// Replaces each extern of `table` with a function that has the table's new signature.
fn wrap_externs(
    program: &mut Program,
    table: xir_core::FuncTable,
    signature: &Signature,
    buffers: &mut Buffers,
) {
    for at in 0..program.module.func_tables[table].entries.len() {
        let entry = program.module.func_tables[table].entries[at];
        if program.module.funcs[entry].kind != FuncKind::Extern {
            continue;
        }
        if signature.gained.is_empty() {
            buffers.roles[entry] = signature.roles.clone();
            continue;
        }
        let own = program.operand_types(entry.into());
        let mut code = program.add_like(entry.into(), "entry", &[&own[..], &signature.gained].concat());
        code.tail_call(entry, code.params()[..own.len()].into());
        let wrapper = code.id;
        (program.module.func_tables[table].entries[at], buffers.roles[wrapper]) =
            (wrapper, signature.roles.clone());
    }
}
