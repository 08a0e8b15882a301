//! Gives each place where an activation can wait the same form: one edge, on which time passes.
//!
//! A call that can suspend gets a `try`. Its cold side leads over the edge to code that finds the call's outcome in the
//! mailbox. A suspension puts its operands in the mailbox, and after the edge takes out what came back. The function is
//! still in SSA form, and [`super::cut`] then cuts those edges.

use xir_core::Scalar::{Bool, I64};
use xir_core::{Block, CallSite, Edge, Func, Op, Outcome, Pos, Scalar, Term, Value};

use super::driver::is_unwinding;
use super::{Context, takes_ref};
use crate::arena::{CHAIN, TAIL, THREW, THROWN, TOKEN};
use crate::buffers::Buffers;
use crate::code::Code;
use crate::program::{Program, operands};

/// One edge on which an activation waits.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// An empty block that jumps to `resume`. If the region can throw, its parameter is what is being thrown.
    pub(super) save: Block,
    pub(super) resume: Block,
    pub(super) handles_throws: bool,
    /// Whether its callee takes a `ref`, and is resumed by being called again.
    pub(super) calls_again: bool,
    pub(super) pos: Option<Pos>,
}

/// Rewrites `id`, and gives its sites. If they must be `exact`, no real throw reaches one.
pub(super) fn expose(
    program: &mut Program,
    id: Func,
    exact: bool,
    buffers: &Buffers,
    cx: &Context<'_>,
) -> Vec<Site> {
    let mut code = Code::new(program, id, Block::ENTRY);
    let mut sites = Vec::new();
    for block in code.func().blocks.keys() {
        if code.func().blocks[block].term.token().is_some() {
            sites.push(cx.suspension(&mut code, block));
        }
    }
    let waits = |op: &Op| op.as_call().is_some_and(|call| cx.region.can_wait(call.callee));
    code.rewrite(waits, |code, op| {
        sites.extend(op.as_call().map(|call| cx.call(code, call, operands(&op), exact, buffers)))
    });
    sites
}

/// The block that follows an instruction and takes its results, and how to get there.
struct Continuation {
    block: Block,
    catches: bool,
    types: Vec<Scalar>,
}

impl Continuation {
    fn new(code: &mut Code<'_>, caught: Option<[Value; 2]>, results: &[Value]) -> Self {
        let block = code.new_block("");
        code.data(block).params = caught.iter().flatten().chain(results).copied().collect();
        Self {
            block,
            catches: caught.is_some(),
            types: results.iter().map(|&value| code.scalar(value)).collect(),
        }
    }

    fn returned(&self, code: &mut Code<'_>, results: &[Value]) -> Edge {
        let caught = code.zeros(if self.catches { &[Bool, I64] } else { &[] });
        Edge::new(self.block, caught.into_iter().chain(results[..self.types.len()].iter().copied()))
    }

    /// Ends the current block as if the instruction had thrown `thrown`.
    fn throw(&self, code: &mut Code<'_>, thrown: Value) {
        if self.catches {
            let (threw, zeros) = (code.typed(Bool, true), code.zeros(&self.types));
            code.jump(Edge::new(self.block, [threw, thrown].into_iter().chain(zeros)));
        } else {
            code.end(Term::Throw(thrown));
        }
    }
}

impl Context<'_> {
    /// Adds the edge of a site.
    fn new_site(&self, code: &mut Code<'_>, handles_throws: bool) -> Site {
        let save = code.block_with("save", if self.throws.any { &[I64] } else { &[] }).0;
        let resume = code.new_block("restored");
        code.within(save, |code| code.jump(resume));
        Site { save, resume, handles_throws, calls_again: false, pos: code.pos }
    }

    /// The edge into the way out of `site`, with what is `thrown` if that may be more than a suspension.
    fn way_out(&self, code: &mut Code<'_>, site: Site, thrown: Option<Value>) -> Edge {
        Edge::new(site.save, self.throws.any.then(|| thrown.unwrap_or_else(|| code.typed(I64, 0))))
    }

    /// Ends the block that follows a site with the outcome that is in the mailbox.
    fn collect(&self, code: &mut Code<'_>, site: Site, next: &Continuation) {
        if site.handles_throws {
            let threw = code.read(THREW);
            let throw = code.aside("thrown", |code| {
                let thrown = code.read(THROWN);
                next.throw(code, thrown);
            });
            code.exit_if(threw, throw);
        }
        let results = self.mailbox.take(code, &next.types);
        let edge = next.returned(code, &results);
        code.jump(edge);
    }

    /// Whether a site must look for a throw. The record of a function that takes a `ref` is never dropped, since its
    /// caller will call it again.
    fn handles(code: &Code<'_>, can_throw: bool, next: &Continuation) -> bool {
        can_throw && (next.catches || takes_ref(code.func()))
    }

    fn suspension(&self, code: &mut Code<'_>, block: Block) -> Site {
        let term = &code.func().blocks[block].term;
        let (number, resume) =
            (term.token().map_or(0, |token| self.mailbox.numbers[token]), term.edges()[0].to);
        let words = &self.mailbox.tokens[number as usize].words;
        (code.block, code.pos) = (block, code.func().blocks[block].term_pos);

        let received = code.func().blocks[resume].received().cloned();
        code.data(resume).resume = None;
        code.data(resume).insts.drain(..usize::from(received.is_some()));
        let received: Outcome = received.unwrap_or_default();
        let next = Continuation::new(code, received.caught(), received.results());
        code.within(next.block, |code| code.jump(resume));
        let site = self.new_site(code, Self::handles(code, self.throws.injected, &next));

        let values: Vec<Value> =
            words.iter().map(|word| if word.is_place { code.load(word.value) } else { word.value }).collect();
        self.mailbox.put(code, &values);
        if self.mailbox.tokens.len() > 1 {
            code.write(TOKEN, number);
        }
        code.write(TAIL, CHAIN.0);
        let out = self.way_out(code, site, None);
        code.jump(out);

        code.block = site.resume;
        for (at, word) in words.iter().enumerate().filter(|(_, word)| word.is_place) {
            let written = code.read(self.mailbox.cell(at, word.ty));
            code.store(word.value, written);
        }
        self.collect(code, site, &next);
        site
    }

    fn call(
        &self,
        code: &mut Code<'_>,
        call: CallSite<'_>,
        operands: Vec<Value>,
        exact: bool,
        buffers: &Buffers,
    ) -> Site {
        let next = Continuation::new(code, call.caught, call.results);
        let (can_throw, calls_again) =
            (self.throws.by(call.callee), takes_ref(code.program.module.signature(call.callee)));
        let site =
            Site { calls_again, ..self.new_site(code, calls_again || Self::handles(code, can_throw, &next)) };
        let attempt = |code: &mut Code<'_>, operands| {
            let ([threw, thrown], results) = code.try_call(call.callee, operands);
            let mut unwound = self.way_out(code, site, can_throw.then_some(thrown));
            // Without a `try`, a real throw may as well take the way of a suspension, whose end tells them apart.
            if can_throw && (next.catches || exact) {
                let test = code.aside("unwound", |code| {
                    let suspending = is_unwinding(code);
                    code.exit_if(suspending, unwound.clone());
                    next.throw(code, thrown);
                });
                unwound = test.into();
            }
            let returned = next.returned(code, &results);
            code.br(threw, unwound, returned);
        };
        attempt(code, operands.clone());

        code.block = site.resume;
        if calls_again {
            let operands = self.driver.reenter(code, call.callee, operands, buffers);
            attempt(code, operands);
        } else {
            self.collect(code, site, &next);
        }
        code.block = next.block;
        site
    }
}
