//! Rewrites one coro's throws, calls and suspensions as the [`Plan`] says.

use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I64};
use xir_core::{
    BinOp, Block, CallSite, Callee, Edge, Func, FuncKind, Inst, Op, Outcome, Suspend, Term, TrapKind, Value,
};

use super::{Plan, Port, suspensions};
use crate::code::Code;
use crate::program::{Program, set_of};

/// The plain functions that hold what a coro of version 1 cannot.
#[derive(Default)]
pub(super) struct Helpers {
    /// For each callee, one that calls it under `try` and returns all the results.
    tries: HashMap<Func, Func>,
    /// One that throws its argument.
    throw: Option<Func>,
}

impl Helpers {
    fn try_of(&mut self, program: &mut Program, callee: Func) -> Func {
        *self.tries.entry(callee).or_insert_with(|| {
            let mut code = program.add_like(callee.into(), "try", &program.operand_types(callee.into()));
            code.func_mut().results.splice(..0, [Bool, I64]);
            let (caught, results) = code.try_call(callee, code.params());
            code.ret(caught.into_iter().chain(results));
            code.id
        })
    }

    fn throw(&mut self, program: &mut Program) -> Func {
        *self.throw.get_or_insert_with(|| {
            let mut code = program.add("throw", FuncKind::Fn, &[I64.into()], &[]);
            code.end(Term::Throw(code.params()[0]));
            code.id
        })
    }
}

struct Rewriter<'a, 'p> {
    code: Code<'p>,
    plan: &'a Plan<'a>,
    helpers: &'a mut Helpers,
    layout: Port,
    /// The block that throws its parameter out of the coro.
    exit: Option<Block>,
    /// A slot that is true between a suspension and its `resume`, if a transfer can enter one that catches.
    waited: Option<Value>,
}

pub(super) fn coro(program: &mut Program, id: Func, plan: &Plan<'_>, layout: Port, helpers: &mut Helpers) {
    let func = &program.module.funcs[id];
    let catching = set_of(suspensions(func).map(|it| it.1).filter(|&it| plan.catches(id, func, it)));
    let branches = func.blocks.values().filter(|block| block.term.token().is_none());
    let transferred = set_of(
        branches.flat_map(|block| block.term.edges()).map(|edge| edge.to).filter(|&to| catching.contains(to)),
    );
    let blocks = func.blocks.keys();
    let mut this = Rewriter {
        code: Code::new(program, id, Block::ENTRY),
        plan,
        helpers,
        layout,
        exit: None,
        waited: None,
    };
    for block in blocks {
        let (insts, term, term_pos) = this.code.reopen(block);
        this.code.data(block).insts.reserve_exact(insts.len());
        let mut insts = insts.into_iter().peekable();
        this.code.pos = None;
        if block == Block::ENTRY && !transferred.is_empty() {
            this.waited = Some(this.code.alloca(Bool.into()));
        }
        let received = match insts.next_if(|inst| matches!(inst.op, Op::Receive(_))) {
            Some(Inst { op: Op::Receive(outcome), .. }) => *outcome,
            _ => Outcome::default(),
        };
        this.resume(&received, catching.contains(block), transferred.contains(block));
        for Inst { op, pos, .. } in insts {
            this.code.pos = pos;
            match op.as_call() {
                Some(call @ CallSite { callee: Callee::Func(callee), .. }) => this.call(callee, call),
                _ => this.code.push(op),
            }
        }
        this.code.pos = term_pos;
        if let (Some(waited), Term::Suspend(suspend)) = (this.waited, &term)
            && transferred.contains(suspend.resume.to)
        {
            this.code.store(waited, true);
        }
        this.terminator(term);
    }
}

impl Rewriter<'_, '_> {
    fn port(&self) -> Value {
        *self.code.func().params.last().expect("the plan gave the coro a port")
    }

    fn converts(&self) -> bool {
        self.plan.converted.contains(self.code.id)
    }

    fn resume(&mut self, received: &Outcome, catches: bool, transferred: bool) {
        let types: Vec<_> = received.results().iter().map(|&value| self.code.scalar(value)).collect();
        let mut sent = if types.is_empty() {
            Vec::new()
        } else {
            self.code.read_words(self.port(), self.layout.sent(), &types)
        };
        let mut caught = None;
        if catches {
            let port = self.port();
            let words = self.code.read_words(port, Port::THREW, &[Bool, I64]);
            let (mut threw, mut thrown) = (words[0], words[1]);
            self.code.write_words(port, Port::THREW, [0]);
            // The port's flag is clear at a transfer too, but the analysis could not tell.
            if let Some(waited) = self.waited.filter(|_| transferred) {
                let was_waiting = self.code.load(waited);
                threw = self.code.binary(BinOp::And, threw, was_waiting);
                self.code.store(waited, false);
            }
            if received.caught().is_some() {
                let (zero, zeros) = (self.code.typed(I64, 0), self.code.zeros(&types));
                thrown = self.code.select(threw, thrown, zero);
                sent = sent
                    .into_iter()
                    .zip(zeros)
                    .map(|(value, zero)| self.code.select(threw, zero, value))
                    .collect();
            }
            caught = Some([threw, thrown]);
        }
        self.deliver(received.caught(), caught);
        self.code.copy(received.results(), &sent);
    }

    fn call(&mut self, mut callee: Func, call: CallSite<'_>) {
        let mut args = call.args.to_vec();
        let reports = if self.code.program.module.funcs[callee].kind == FuncKind::Coro {
            args.extend(self.plan.ported.contains(callee).then(|| self.port()));
            self.plan.converted.contains(callee)
        } else if self.plan.throwers.contains(callee) && (call.caught.is_some() || self.converts()) {
            callee = self.helpers.try_of(self.code.program, callee);
            true
        } else {
            false
        };
        if !reports {
            self.code.push(Op::call(callee, args, call.results.iter().copied()));
            return self.deliver(call.caught, None);
        }
        let caught = call.caught.unwrap_or_else(|| [self.code.var(Bool), self.code.var(I64)]);
        let mut results = [&caught, call.results].concat();
        let dropped = self.code.program.module.funcs[callee].results[results.len()..].to_vec();
        results.extend(self.code.vars(&dropped));
        self.code.push(Op::call(callee, args, results));
        if call.caught.is_none() {
            self.deliver(None, Some(caught));
        }
    }

    /// Gives what an instruction `caught`, if it can throw, to the results of its `try`, or else throws it on.
    fn deliver(&mut self, tried: Option<[Value; 2]>, caught: Option<[Value; 2]>) {
        match (tried, caught) {
            (Some(tried), Some(caught)) => self.code.copy(&tried, &caught),
            (Some(tried), None) => {
                let zeros = self.code.zeros(&[Bool, I64]);
                self.code.copy(&tried, &zeros);
            }
            (None, Some([threw, thrown])) => {
                let exit = self.throw(thrown);
                self.code.exit_if(threw, exit);
            }
            (None, None) => {}
        }
    }

    /// An edge that throws `value` out of the coro.
    fn throw(&mut self, value: Value) -> Edge {
        let converts = self.converts();
        let exit = *self.exit.get_or_insert_with(|| {
            let (exit, thrown) = self.code.block_with("throw", &[I64]);
            self.code.within(exit, |code| {
                if converts {
                    let mut results = code.zeros(&code.func().results.clone());
                    (results[0], results[1]) = (code.typed(Bool, true), thrown[0]);
                    code.ret(results);
                } else {
                    let throw = self.helpers.throw(code.program);
                    code.call(throw, thrown);
                    code.end(Term::Trap(TrapKind::Frame, 0));
                }
            });
            exit
        });
        Edge::new(exit, [value])
    }

    fn terminator(&mut self, term: Term) {
        let term = match term {
            Term::Throw(value) => Term::Jump(self.throw(value)),
            Term::Ret(values) if self.converts() => {
                Term::Ret(self.code.zeros(&[Bool, I64]).into_iter().chain(values).collect())
            }
            Term::Yield(yielding) => {
                self.code.write_words(self.port(), Port::YIELDED, yielding.values);
                Term::Suspend(Box::new(Suspend::new(yielding.token, yielding.resume.to)))
            }
            term => term,
        };
        self.code.end(term);
    }
}
