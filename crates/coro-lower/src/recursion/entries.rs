//! The coros that join the region to its callers, and hold its tokens.
//!
//! A call into the region goes through a wrapper, which calls the plain function. If that unwinds, the wrapper drives
//! the chain: it suspends at the token that the mailbox names, and resumes records, in turns, until the call has ended.

use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I64};
use xir_core::{
    Block, Callee, CmpOp, Edge, Func, FuncKind, Op, Outcome, Protocol, Term, TrapKind, Type, Value,
};

use super::driver::is_unwinding;
use super::mailbox::Suspension;
use super::{Context, takes_ref};
use crate::arena::{THREW, THROWN, TOKEN};
use crate::buffers::Buffers;
use crate::code::Code;
use crate::program::Program;

/// The tokens that one coro holds: all `suspend`s, or the `yield`s of one protocol, which has no results.
type Tokens = Option<Protocol>;

struct Entries<'a> {
    cx: &'a Context<'a>,
    buffers: &'a mut Buffers,
    wrappers: HashMap<Callee, Func>,
    /// By whether they can meet a `suspend`, and by the `yield`s that they can meet.
    drivers: HashMap<(bool, Tokens), Func>,
    waiters: HashMap<Tokens, Option<Func>>,
}

/// Makes the calls of the coros `callers` into the region, and each `new` of a coro in it, go through wrappers.
pub(super) fn redirect(program: &mut Program, callers: &[Func], buffers: &mut Buffers, cx: &Context<'_>) {
    let mut entries =
        Entries { cx, buffers, wrappers: HashMap::new(), drivers: HashMap::new(), waiters: HashMap::new() };
    let makes = |op: &Op| matches!(op, Op::New(new) if cx.region.members.contains(new.callee));
    let enters = |op: &Op| op.as_call().is_some_and(|call| cx.region.can_wait(call.callee));
    let makers: Vec<Func> = program.funcs().filter(|&id| program.module.funcs[id].ops().any(makes)).collect();
    for &id in callers.iter().chain(&makers) {
        Code::new(program, id, Block::ENTRY).rewrite(
            |op| makes(op) || enters(op),
            |code, op| {
                let operands = crate::program::operands(&op);
                if let Op::New(new) = &op {
                    let wrapper = entries.wrapper(code.program, new.callee);
                    code.push(Op::new_child(new.dst, wrapper.into(), operands));
                } else if let Some(call) = op.as_call() {
                    if let (Callee::Table(table), Some(index)) = (call.callee, call.index) {
                        crate::tables::check_index(code, table, index);
                    }
                    let wrapper = entries.wrapper(code.program, call.callee);
                    code.push(Op::invoke(
                        wrapper.into(),
                        operands,
                        Outcome::new(call.caught, call.results.iter().copied()),
                    ));
                }
            },
        );
    }
}

impl Entries<'_> {
    /// A coro that does what calling `callee` did.
    fn wrapper(&mut self, program: &mut Program, callee: Callee) -> Func {
        if let Some(&wrapper) = self.wrappers.get(&callee) {
            return wrapper;
        }
        let mut code = program.add_like(callee, "run", &program.operand_types(callee));
        self.wrappers.insert(callee, code.id);
        if let Callee::Func(func) = callee {
            self.buffers.share(func, code.id);
        }
        if self.cx.region.can_wait(callee) {
            self.run(&mut code, callee);
        } else {
            code.tail_call(callee, code.params());
        }
        code.id
    }

    fn run(&mut self, code: &mut Code<'_>, callee: Callee) {
        let (operands, func) = (code.params(), code.func());
        let (results, can_throw) = (func.results.clone(), self.cx.throws.by(callee));
        let yields = (!func.yields.is_empty()).then(|| Protocol::new(&func.yields, &func.takes, &[]));
        let drive = self.drive(code.program, self.cx.region.suspends.contains(callee), yields);
        let args = callee.split(&operands).1;
        let buffers = code.program.module.callees(callee).next().map(|first| self.buffers.among(first, args));

        let (unwound, thrown) = code.block_with("unwound", &[I64]);
        let attempt = |code: &mut Code<'_>, operands| {
            let ([threw, thrown], results) = code.try_call(callee, operands);
            code.exit_if(threw, Edge::new(unwound, [thrown]));
            code.ret(results);
        };
        attempt(code, operands.clone());
        code.block = unwound;
        if can_throw {
            let (suspending, wait) = (is_unwinding(code), code.new_block("wait"));
            let rethrow = code.aside("rethrow", |code| code.end(Term::Throw(thrown[0])));
            code.br(suspending, wait, rethrow);
            code.block = wait;
        }
        self.cx.driver.end_unwinding(code);
        code.call(drive, buffers.unwrap_or_default());
        if takes_ref(code.func()) {
            let operands = self.cx.driver.reenter(code, callee, operands.clone(), self.buffers);
            return attempt(code, operands);
        }
        if can_throw {
            let threw = code.read(THREW);
            let throw = code.aside("throw", |code| {
                let thrown = code.read(THROWN);
                code.end(Term::Throw(thrown));
            });
            code.exit_if(threw, throw);
        }
        let results = self.cx.mailbox.take(code, &results);
        code.ret(results);
    }

    /// A coro that takes the remembered buffers, and waits and resumes for as long as the chain suspends.
    fn drive(&mut self, program: &mut Program, suspends: bool, yields: Tokens) -> Func {
        let key = (suspends, yields.clone());
        if let Some(&drive) = self.drivers.get(&key) {
            return drive;
        }
        let on_suspend = suspends.then(|| self.waiter(program, None)).flatten();
        let on_yield = yields.clone().and_then(|yields| self.waiter(program, Some(yields)));
        let mut code =
            add_coro(program, "activation.drive", &self.buffers.types().collect::<Vec<_>>(), yields);
        self.drivers.insert(key, code.id);
        let (wait, woken) = (code.new_block("wait"), code.new_block("woken"));
        let calls = [on_suspend, on_yield].into_iter().flatten().map(|waiter| {
            code.aside("", |code| {
                code.call(waiter, Vec::new());
                code.jump(woken);
            })
        });
        let calls: Vec<Block> = calls.collect();
        code.enter(wait);
        match calls[..] {
            [suspend, yielding] => {
                let count =
                    self.cx.mailbox.tokens.partition_point(|it| matches!(it.block.term, Term::Suspend(_)));
                let token = code.read(TOKEN);
                let is_suspend = code.compare(CmpOp::Ult, token, count as u32);
                code.br(is_suspend, suspend, yielding);
            }
            [only] => code.jump(only),
            _ => code.end(Term::Trap(TrapKind::Frame, 0)),
        }
        code.block = woken;
        let again = code.call(self.cx.driver.resume, code.params());
        code.exit_if(again[0], wait);
        code.ret([]);
        code.id
    }

    /// A coro that suspends once, at that one of `tokens` which the mailbox names. There is none for no tokens.
    fn waiter(&mut self, program: &mut Program, tokens: Tokens) -> Option<Func> {
        if let Some(&waiter) = self.waiters.get(&tokens) {
            return waiter;
        }
        let is_own = |suspension: &Suspension| match (&suspension.block.term, &tokens) {
            (Term::Yield(_), Some(protocol)) => {
                let func = &program.module.funcs[suspension.func];
                (&func.yields, &func.takes) == (&protocol.yields, &protocol.takes)
            }
            (term, _) => matches!(term, Term::Suspend(_)) && tokens.is_none(),
        };
        let own: Vec<(u32, &Suspension)> =
            (0..).zip(&self.cx.mailbox.tokens).filter(|(_, it)| is_own(it)).collect();
        let waiter = (!own.is_empty()).then(|| {
            let mut code = add_coro(program, "activation.wait", &[], tokens.clone());
            if let [(_, only)] = own[..] {
                self.suspend(&mut code, only);
            } else {
                let (token, invalid) = (code.read(TOKEN), code.trap_block(TrapKind::Frame));
                code.switch(token, invalid, own, |code, suspension| self.suspend(code, suspension));
            }
            code.id
        });
        *self.waiters.entry(tokens).or_insert(waiter)
    }

    /// Emits `suspension` on the mailbox's words, and returns with what came back in the mailbox.
    fn suspend(&self, code: &mut Code<'_>, suspension: &Suspension) {
        let mailbox = &self.cx.mailbox;
        code.pos = suspension.block.term_pos;
        let mut operands: Vec<Value> =
            mailbox.take(code, &suspension.words.iter().map(|word| word.ty).collect::<Vec<_>>());
        for (operand, word) in operands.iter_mut().zip(&suspension.words).filter(|(_, word)| word.is_place) {
            let slot = code.alloca(word.ty.into());
            code.store(slot, std::mem::replace(operand, slot));
        }
        let (mut term, resume) = (suspension.block.term.clone(), code.new_block("resumed"));
        term.map_uses(|value| operands[suspension.word_of[&value]]);
        (term.edges_mut()[0].to, code.data(resume).resume) = (resume, term.token());
        let sent = if let Term::Yield(_) = term { code.vars(&code.func().takes.clone()) } else { Vec::new() };
        code.end(term);

        code.block = resume;
        let caught = self.cx.throws.injected.then(|| [code.var(Bool), code.var(I64)]);
        if caught.is_some() || !sent.is_empty() {
            code.push(Op::Receive(Box::new(Outcome::new(caught, sent.iter().copied()))));
        }
        mailbox.put(code, &sent);
        for (at, word) in suspension.words.iter().enumerate().filter(|(_, word)| word.is_place) {
            let written = code.load(operands[at]);
            code.write(mailbox.cell(at, word.ty), written);
        }
        match caught {
            Some([threw, thrown]) => {
                code.write(THREW, threw);
                code.write(THROWN, thrown);
            }
            None if self.cx.throws.any => code.write(THREW, false),
            None => {}
        }
        code.ret([]);
    }
}

fn add_coro<'p>(program: &'p mut Program, name: &str, params: &[Type], yields: Tokens) -> Code<'p> {
    let mut code = program.add(name, FuncKind::Coro, params, &[]);
    let Protocol { yields, takes, .. } = yields.unwrap_or_default();
    (code.func_mut().yields, code.func_mut().takes) = (yields, takes);
    code
}
