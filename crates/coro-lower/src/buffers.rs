//! Lets a child or an activation remember its buffers.
//!
//! Every buffer is one of the root's, and what waits may hold no address. So whoever continues a child or an
//! activation must have the root's buffers at hand, and must know which of them each parameter was.
//!
//! Interprocedural constant propagation finds the parameters that are always the same buffer of the root. Any other
//! gets a *tag*, a parameter with the buffer's number. Functions that lack a buffer which they must hand on get a
//! parameter for it. The entries of a table share one signature, so they are treated as one *class*. A program with
//! one buffer, which every function takes, does not change.

use petgraph::unionfind::UnionFind;
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Callee, Func, FuncKind, Function, Module, Op, Scalar, TrapKind, Type, Value};

use crate::code::Code;
use crate::program::Program;

/// What a parameter is to this pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    /// A scalar or a `ref`.
    Plain,
    /// Always the buffer that is this parameter of the root.
    Root(usize),
    /// One of several buffers, named by the parameter at this place.
    Tagged(usize),
}

/// The buffers that are remembered, and where each function that needs them has them.
#[derive(Default)]
pub(crate) struct Buffers {
    /// The places of those buffers among the root's parameters, with their types.
    remembered: Vec<(usize, Type)>,
    roles: SecondaryMap<Func, Vec<Role>>,
}

impl Buffers {
    pub(crate) fn types(&self) -> impl Iterator<Item = Type> {
        self.remembered.iter().map(|&(_, ty)| ty)
    }

    pub(crate) fn role(&self, func: Func, param: usize) -> Role {
        self.roles[func].get(param).copied().unwrap_or(Role::Plain)
    }

    /// Those of `args`, which are for the parameters of `func`, that are the remembered buffers, in their order.
    pub(crate) fn among(&self, func: Func, args: &[Value]) -> Vec<Value> {
        let place = |root| self.roles[func].iter().position(|&role| role == Role::Root(root));
        self.remembered
            .iter()
            .map(|&(root, _)| args[place(root).expect("the pass gave it every one")])
            .collect()
    }

    /// The buffer for the parameter `param` of `func`, if that is always the same one of `remembered`.
    pub(crate) fn pick(&self, func: Func, param: usize, remembered: &[Value]) -> Option<Value> {
        let Role::Root(root) = self.role(func, param) else { return None };
        Some(remembered[self.remembered.binary_search_by_key(&root, |&(root, _)| root).ok()?])
    }

    /// Says that `wrapper` has the parameters of `like`.
    pub(crate) fn share(&mut self, like: Func, wrapper: Func) {
        self.roles[wrapper] = self.roles[like].clone();
    }

    /// The places of the tags among the parameters of `func`.
    pub(crate) fn tags(&self, func: Func) -> impl Iterator<Item = usize> {
        self.roles[func]
            .iter()
            .filter_map(|role| if let Role::Tagged(tag) = role { Some(*tag) } else { None })
    }

    /// A function like `func` without its tagged buffers, which it chooses by their tags. XIR cannot select a
    /// buffer, so each takes one function with a call for each candidate.
    pub(crate) fn bind(&mut self, program: &mut Program, mut func: Func) -> Func {
        while let Some(at) = self.roles[func].iter().rposition(|role| matches!(role, Role::Tagged(_))) {
            let (mut roles, mut types) = (self.roles[func].clone(), program.operand_types(func.into()));
            let (chosen, ty) = (roles.remove(at), types.remove(at));
            // Tags follow all tagged buffers.
            let shift = |role| if let Role::Tagged(tag) = role { Role::Tagged(tag - 1) } else { role };
            let Role::Tagged(tag) = shift(chosen) else { break };
            let mut code = program.add_like(func.into(), "bind", &types);
            self.roles[code.id] = roles.into_iter().map(shift).collect();
            let params = code.params();
            let candidates =
                self.remembered.iter().zip(self.among(code.id, &params)).filter(|(known, _)| known.1 == ty);
            let invalid = code.trap_block(TrapKind::Frame);
            code.switch(
                params[tag],
                invalid,
                candidates.map(|(known, buffer)| (known.0 as u32, buffer)),
                |code, buffer| {
                    let mut args = params.clone();
                    args.insert(at, buffer);
                    code.tail_call(func, args);
                },
            );
            func = code.id;
        }
        func
    }
}

/// The lattice of constant propagation.
#[derive(Clone, Copy, Default, PartialEq)]
enum Origin {
    #[default]
    Unreached,
    Root(usize),
    Several,
}

/// The callee that `op` passes arguments to, and those arguments.
fn passed<'a>(module: &Module, func: &Function, op: &'a Op) -> Option<(Callee, &'a [Value])> {
    match op {
        Op::New(new) => Some((new.callee, new.callee.split(&new.operands).1)),
        Op::Start(start) => Some((module.child_in(func, start.slot)?.into(), &start.args)),
        _ => op.as_call().map(|call| (call.callee, call.args)),
    }
}

/// Functions and tables that must keep one signature. An extern is a class of its own, since a table can hold a
/// wrapper in its place.
struct Classes {
    of: Vec<usize>,
    funcs: usize,
}

impl Classes {
    fn new(module: &Module) -> Self {
        let funcs = module.funcs.len();
        let mut sets = UnionFind::new(funcs + module.func_tables.len());
        for (id, table) in &module.func_tables {
            for entry in table.entries.iter().filter(|&&entry| module.funcs[entry].kind != FuncKind::Extern) {
                sets.union(funcs + id.index(), entry.index());
            }
        }
        Self { of: sets.into_labeling(), funcs }
    }

    fn of(&self, callee: impl Into<Callee>) -> usize {
        match callee.into() {
            Callee::Func(func) => self.of[func.index()],
            Callee::Table(table) => self.of[self.funcs + table.index()],
        }
    }
}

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
    let mut signatures: Vec<Option<Signature>> = vec![None; classes.of.len()];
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

/// The origin of each parameter of each class, and the classes that pass arguments to each.
fn propagate(module: &Module, root: Func, classes: &Classes) -> (Vec<Vec<Origin>>, Lists<usize>) {
    let count = classes.of.len();
    let mut origins = vec![Vec::new(); count];
    // For each class: which of its parameters goes to which parameter of which class.
    let mut flows = vec![Vec::new(); count];
    let mut calls = Vec::new();
    for (id, func) in &module.funcs {
        origins[classes.of(id)].resize(func.params.len(), Origin::Unreached);
        let places: hashbrown::HashMap<Value, usize> = func.params.iter().copied().zip(0..).collect();
        for (callee, args) in func.ops().filter_map(|op| passed(module, func, op)) {
            origins[classes.of(callee)].resize(args.len(), Origin::Unreached);
            calls.push((classes.of(callee), classes.of(id)));
            let buffers =
                args.iter().enumerate().filter(|&(_, &arg)| func.values.ty(arg).element().is_some());
            flows[classes.of(id)].extend(buffers.map(|(to, arg)| (places[arg], classes.of(callee), to)));
        }
    }
    for (at, ty) in module.funcs[root].param_types().enumerate() {
        if ty.element().is_some() {
            origins[classes.of(root)][at] = Origin::Root(at);
        }
    }
    let (mut work, mut queued) = (vec![classes.of(root)], vec![false; count]);
    while let Some(class) = work.pop() {
        queued[class] = false;
        for &(from, callee, to) in &flows[class] {
            let joined = match (origins[callee][to], origins[class][from]) {
                (Origin::Unreached, other) | (other, Origin::Unreached) => other,
                (old, new) if old == new => old,
                _ => Origin::Several,
            };
            if std::mem::replace(&mut origins[callee][to], joined) != joined
                && !std::mem::replace(&mut queued[callee], true)
            {
                work.push(callee);
            }
        }
    }
    (origins, Lists::from_pairs(count, calls.iter().copied()))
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
