//! Outlines every instruction on a child into a *stub*: a plain function that holds it and nothing else.
//!
//! The passes that follow see only calls, and give each stub its real body once the child's frame is known. A stub that
//! can trap `frame` returns a flag first, and its caller traps, so that the trap keeps its position.

use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I64};
use xir_core::{
    Block, Callee, Func, FuncKind, Op, Outcome, Protocol, Scalar, StepKind, TrapKind, Type, Value,
};

use crate::code::Code;
use crate::program::{Program, operands};
use crate::tables::check_index;

/// The instruction that a stub holds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Stub {
    Start(Func),
    StepSlot(StepKind, Func),
    New(Callee),
    StepHandle(StepKind, Protocol),
    Free,
}

/// Runs the pass, and gives the stubs in the order of their first uses.
pub(crate) fn outline(program: &mut Program) -> Vec<(Func, Stub)> {
    let mut stubs = Stubs::default();
    for id in program.funcs() {
        let wanted = |op: &Op| matches!(op, Op::New(_) | Op::Start(_) | Op::Step(_) | Op::Free { .. });
        Code::new(program, id, Block::ENTRY).rewrite(wanted, |code, op| stubs.replace(code, &op));
    }
    stubs.list
}

#[derive(Default)]
struct Stubs {
    list: Vec<(Func, Stub)>,
    ids: HashMap<Stub, Func>,
}

impl Stubs {
    fn replace(&mut self, code: &mut Code<'_>, op: &Op) {
        let operands = operands(op);
        let in_slot = operands.first().and_then(|&first| code.program.module.child_in(code.func(), first));
        let stub = match (op, in_slot) {
            (Op::New(new), _) => Stub::New(new.callee),
            (Op::Start(_), Some(child)) => Stub::Start(child),
            (Op::Step(step), Some(child)) => Stub::StepSlot(step.kind, child),
            (Op::Step(step), None) => Stub::StepHandle(step.kind, step.protocol.clone()),
            _ => Stub::Free,
        };
        if let Stub::New(Callee::Table(table)) = stub {
            check_index(code, table, operands[0]);
        }
        let types: Vec<Type> = operands.iter().map(|&value| code.ty(value)).collect();
        let callee = self.get(code.program, stub, &types);
        let (caught, own) = match op {
            Op::Step(step) => (step.outcome.caught(), step.outcome.results()),
            Op::Free { .. } => (None, &[][..]),
            _ => return code.push(Op::call(callee, operands, op.defs().iter().copied())),
        };
        let invalid = code.var(Bool);
        let mut results = [&[invalid], own].concat();
        let dropped = code.program.module.funcs[callee].results[results.len()..].to_vec();
        results.extend(code.vars(&dropped));
        code.push(Op::invoke(callee.into(), operands, Outcome::new(caught, results)));
        code.trap_if(invalid, TrapKind::Frame);
    }

    fn get(&mut self, program: &mut Program, stub: Stub, params: &[Type]) -> Func {
        if let Some(&id) = self.ids.get(&stub) {
            return id;
        }
        let id = self.define(program, &stub, params);
        self.ids.insert(stub.clone(), id);
        self.list.push((id, stub));
        id
    }

    fn define(&mut self, program: &mut Program, stub: &Stub, params: &[Type]) -> Func {
        let module = &program.module;
        let (name, results): (String, Vec<Scalar>) = match stub {
            Stub::Start(child) => (format!("{}.start", module.funcs[*child].name), Vec::new()),
            Stub::New(callee) => (format!("{}.new", module.name_of(*callee)), vec![I64]),
            Stub::StepSlot(kind, child) => (
                format!("{}.{kind}", module.funcs[*child].name),
                step_results(&module.funcs[*child].protocol()),
            ),
            Stub::StepHandle(kind, protocol) => (format!("handle.{kind}"), step_results(protocol)),
            Stub::Free => ("handle.free".into(), vec![Bool]),
        };
        let mut code = program.add(&name, FuncKind::Fn, params, &results);
        let args = code.params();
        let step = |code: &mut Code<'_>, kind, protocol| {
            let own = code.vars(&results[1..]);
            code.push(Op::step(
                kind,
                args[0],
                args[1..].into(),
                protocol,
                Outcome::new(None, own.iter().copied()),
            ));
            ret_valid(code, own);
        };
        match *stub {
            Stub::Start(_) => {
                code.push(Op::start(args[0], args[1..].into()));
                code.ret([]);
            }
            Stub::New(Callee::Table(table)) => {
                let entries = code.program.module.func_tables[table].entries.clone();
                let outside = code.trap_block(TrapKind::Bounds);
                code.switch(args[0], outside, (0..).zip(entries), |code, entry| {
                    let new = self.get(code.program, Stub::New(entry.into()), &params[1..]);
                    code.tail_call(new, args[1..].into());
                });
            }
            Stub::New(callee) => {
                let handle = code.compute(I64, |dst| Op::new_child(dst, callee, args.clone()));
                code.ret([handle]);
            }
            Stub::StepSlot(kind, child) => {
                let protocol = code.program.module.funcs[child].protocol();
                step(&mut code, kind, protocol);
            }
            Stub::StepHandle(kind, ref protocol) => step(&mut code, kind, protocol.clone()),
            Stub::Free => {
                code.push(Op::Free { handle: args[0] });
                ret_valid(&mut code, Vec::new());
            }
        }
        code.id
    }
}

/// The results of a stub that steps: whether the child is invalid, then those of `step`.
pub(super) fn step_results(protocol: &Protocol) -> Vec<Scalar> {
    [Bool].into_iter().chain(protocol.step_results()).collect()
}

pub(super) fn ret_valid(code: &mut Code<'_>, results: Vec<Value>) {
    let invalid = code.typed(Bool, false);
    code.ret([invalid].into_iter().chain(results));
}

/// A block that returns from a stub, saying that the child is invalid.
pub(super) fn invalid_block(code: &mut Code<'_>) -> Block {
    code.aside("invalid", |code| {
        let mut results = code.zeros(&code.func().results.clone());
        results[0] = code.typed(Bool, true);
        code.ret(results);
    })
}
