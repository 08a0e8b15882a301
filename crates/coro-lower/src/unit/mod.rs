//! Lowers the coros of one instance, a *unit*, to version 1: none of them recurses, has a child or calls through
//! a table any more.
//!
//! What passes between the instance and whoever steps it goes through the [`Port`], and so takes no room in the
//! frame. A throw that something can catch becomes two more results and a branch, which the analysis follows like
//! any other. One that nothing can catch stays a real throw, and costs no code.

mod port;
mod rewrite;
mod transplant;

pub(crate) use port::Port;
pub(crate) use transplant::Unit;
use xir_core::cfg::{CallGraph, CalleeSet};
use xir_core::{Block, Func, FuncKind, Function, Op, Scalar, Term, Token, Type};

use crate::effects::has_throw;
use crate::program::Program;

/// Who steps the instance.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stepper {
    /// The host. It may throw at any token, and itself finishes an instance that cannot catch that.
    Host,
    /// XIR code, which gets what leaves the root as results.
    Parent {
        /// Whether the module has a `raise`.
        raises: bool,
    },
}

/// What whoever steps the instance must know of one token.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub(crate) token: Token,
    pub(crate) is_yield: bool,
    /// Whether its `resume` looks for a throw in the port.
    pub(crate) catches: bool,
}

/// What the unit's root has become.
#[derive(Debug)]
pub(crate) struct Lowering {
    /// Whether it has the port as its last parameter.
    pub(crate) has_port: bool,
    /// Whether its results start with those of a `try`.
    pub(crate) returns_throws: bool,
    pub(crate) exchanges: Vec<Exchange>,
}

/// The sets of functions that decide how each call and `resume` is rewritten.
struct Plan<'a> {
    stepper: Stepper,
    /// The plain functions that can throw.
    throwers: &'a CalleeSet,
    /// The coros that can run beneath a `try`.
    caught: CalleeSet,
    /// The coros that return what they throw.
    converted: CalleeSet,
    /// The coros that take the port.
    ported: CalleeSet,
}

impl<'a> Plan<'a> {
    fn new(program: &Program, coros: &[Func], stepper: Stepper, throwers: &'a CalleeSet) -> Self {
        let (module, calls) = (&program.module, program.module.coro_calls());
        let sites = coros.iter().flat_map(|&coro| module.funcs[coro].ops()).filter_map(Op::as_call);
        let tried = sites.filter(|call| call.caught.is_some()).map(|call| call.callee);
        let caught =
            calls.reached_from(tried.chain((stepper != Stepper::Host).then_some(program.root.into())));
        let mut plan =
            Self { stepper, throwers, caught, converted: CalleeSet::default(), ported: CalleeSet::default() };

        let with = |has: &dyn Fn(Func, &Function) -> bool| -> Vec<Func> {
            coros.iter().copied().filter(|&coro| has(coro, &module.funcs[coro])).collect()
        };
        let calls_thrower = |op: &Op| {
            let plain = |callee| module.signature(callee).kind != FuncKind::Coro;
            op.as_call().is_some_and(|call| {
                call.caught.is_none() && plain(call.callee) && throwers.contains(call.callee)
            })
        };
        let throwing = with(&|id, func| {
            let rethrows =
                |(_, resume): (&Term, Block)| plan.catches(id, func, resume) && !has_try(func, resume);
            has_throw(func) || func.ops().any(calls_thrower) || suspensions(func).any(rethrows)
        });
        let exchanging = with(&|id, func| {
            suspensions(func)
                .any(|(term, resume)| matches!(term, Term::Yield(_)) || plan.catches(id, func, resume))
        });
        let unguarded = |func: &Function, op: &Op| {
            op.as_call()
                .filter(|call| func.kind == FuncKind::Coro && call.caught.is_none())
                .map(|call| call.callee)
        };
        let throwing = CallGraph::new(module, unguarded).reaching(throwing);
        for &coro in coros.iter().filter(|&&coro| plan.caught.contains(coro) && throwing.contains(coro)) {
            plan.converted.insert(coro);
        }
        plan.ported = calls.reaching(exchanging);
        plan
    }

    /// Whether the block `resume` of the coro `id` must look for a throw.
    fn catches(&self, id: Func, func: &Function, resume: Block) -> bool {
        match self.stepper {
            Stepper::Host => self.caught.contains(id) || has_try(func, resume),
            Stepper::Parent { raises } => raises,
        }
    }
}

fn has_try(func: &Function, resume: Block) -> bool {
    func.blocks[resume].received().is_some_and(|outcome| outcome.caught().is_some())
}

/// Each `suspend` and `yield`, with the block of its `resume`.
pub(crate) fn suspensions(func: &Function) -> impl Iterator<Item = (&Term, Block)> {
    let terms = func.blocks.values().map(|block| &block.term);
    terms.filter(|term| term.token().is_some()).map(|term| (term, term.edges()[0].to))
}

/// Lowers the coros that the program's root reaches. The port has the type `port`; `throwers` can throw.
pub(crate) fn lower(program: &mut Program, stepper: Stepper, port: Type, throwers: &CalleeSet) -> Lowering {
    let coros = program.coros_from([program.root]);
    let plan = Plan::new(program, &coros, stepper, throwers);
    let layout = Port::new(&program.module.funcs[program.root]);
    let mut exchanges = Vec::new();
    for &id in &coros {
        let func = &mut program.module.funcs[id];
        exchanges.extend(suspensions(func).filter_map(|(term, resume)| {
            let (is_yield, catches) = (matches!(term, Term::Yield(_)), plan.catches(id, func, resume));
            Some(Exchange { token: term.token()?, is_yield, catches })
        }));
        if plan.ported.contains(id) {
            func.params.push(func.values.var(port));
            func.values.names.set(func.params[func.params.len() - 1], "port");
        }
        if plan.converted.contains(id) {
            func.results.splice(..0, [Scalar::Bool, Scalar::I64]);
        }
        (func.yields, func.takes) = Default::default();
    }
    let mut helpers = rewrite::Helpers::default();
    coros.iter().for_each(|&coro| rewrite::coro(program, coro, &plan, layout, &mut helpers));
    let (has_port, returns_throws) =
        (plan.ported.contains(program.root), plan.converted.contains(program.root));
    Lowering { has_port, returns_throws, exchanges }
}
