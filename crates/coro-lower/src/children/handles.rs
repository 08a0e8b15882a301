//! Children in the arena.
//!
//! A handle is a generation and an index into a table, not an offset. So whatever number a program makes up, it names
//! a whole child that is idle, or nothing: it cannot point into a running frame. An entry holds its generation, the
//! *kind* of its child, the offset of its frame, and the child's chain of waiting activations. The kind is 0 while the
//! entry is vacant and while its child runs.

use std::collections::BTreeMap;

use xir_core::Scalar::{I32, I64};
use xir_core::cfg::{CallGraph, CalleeSet};
use xir_core::{
    BinOp, Block, Callee, CastOp, CmpOp, Edge, Func, FuncKind, Op, Protocol, Shape, StepKind, Term, Type,
    Value,
};

use super::Children;
use super::slots::passed_args;
use super::stubs::{Stub, invalid_block, ret_valid};
use crate::arena::{Arena, CHAIN, HANDLE_CAPACITY, HANDLE_COUNT, HANDLES, SizeClass, VACANT};
use crate::code::Code;
use crate::program::Program;
use crate::{Error, effects, tables};

/// The fields of an entry, each an `i32`. That of the frame links the vacant entries.
const GENERATION: u32 = 0;
const KIND: u32 = 4;
const FRAME: u32 = 8;
const ACTIVATIONS: u32 = 12;
const ENTRY_BYTES: u32 = 16;

/// The entries that the table starts with. It doubles, and the old one is not used again.
const FIRST_CAPACITY: u32 = 16;

/// One coro that `new` names.
#[derive(Clone, Copy)]
struct Kind {
    number: u32,
    coro: Func,
    class: SizeClass,
}

/// What the recursion pass leaves to this one.
#[derive(Clone, Copy)]
pub(crate) struct Chains {
    /// Frees the records of the chain that it is given.
    pub(crate) discard: Func,
    /// Whatever reaches this function can leave a chain.
    pub(crate) resume: Func,
}

struct Handles<'a, 'c> {
    children: &'a Children<'c>,
    arena: &'a Arena,
    entry: Shape,
    chains: Option<Chains>,
    /// What can use a handle while it runs.
    reentrant: CalleeSet,
    /// What can leave a chain of activations.
    recursive: CalleeSet,
}

/// The coro that the stub `id` makes, if it holds a `new`.
pub(crate) fn made_by(program: &Program, id: Func) -> Option<Func> {
    match program.module.funcs[id].ops().next()? {
        Op::New(new) => program.module.callees(new.callee).next(),
        _ => None,
    }
}

/// Runs the pass.
pub(crate) fn lower(
    program: &mut Program,
    stubs: &[(Func, Stub)],
    children: &mut Children<'_>,
    arena: &mut Arena,
    chains: Option<Chains>,
) -> Result<(), Error> {
    let made: Vec<(Func, Func)> =
        stubs.iter().filter_map(|&(id, _)| Some((id, made_by(program, id)?))).collect();
    tables::expand(program, &program.coros_from(made.iter().map(|it| it.1)), |_| true);
    let (throwers, calls) = (effects::throwers(&program.module), CallGraph::of(&program.module));
    let users =
        stubs.iter().filter(|(_, stub)| matches!(stub, Stub::New(_) | Stub::StepHandle(..) | Stub::Free));
    let (reentrant, recursive) =
        (calls.reaching(users.map(|it| it.0)), calls.reaching(chains.map(|it| it.resume)));

    let mut kinds = BTreeMap::<Protocol, Vec<Kind>>::new();
    let mut makers = Vec::new();
    for (number, &(stub, coro)) in (1..).zip(&made) {
        children.split(program, coro, &throwers)?;
        let class = arena.class(program, program.module.shapes.size(children.frames[&coro]))?;
        kinds.entry(program.module.funcs[coro].protocol()).or_default().push(Kind { number, coro, class });
        makers.push((stub, Kind { number, coro, class }));
    }
    let entry = program.module.shapes.array((ENTRY_BYTES / 4).into(), I32)?;
    let handles = Handles { children, arena, entry, chains, reentrant, recursive };
    let add = handles.define_add(program);
    for &(stub, kind) in &makers {
        let args = passed_args(program, stub);
        let mut code = program.redefine(stub);
        let (offset, frame) = arena.allocate(&mut code, kind.class);
        children.start(&mut code, kind.coro, frame, &args)?;
        let number = code.typed(I32, kind.number);
        code.tail_call(add, vec![number, offset]);
    }
    for (id, stub) in stubs {
        match stub {
            Stub::StepHandle(how, protocol) => {
                handles.define_step(program, *id, *how, kinds.get(protocol).map_or(&[], |it| it))?
            }
            Stub::Free => handles.define_free(program, *id, makers.iter().map(|it| it.1)),
            _ => {}
        }
    }
    Ok(())
}

impl Handles<'_, '_> {
    /// The entry at the `i32` `index`. The table may move whenever a child runs.
    fn entry(&self, code: &mut Code<'_>, index: Value) -> Value {
        let table = code.read(HANDLES);
        self.entry_of(code, table, index)
    }

    fn entry_of(&self, code: &mut Code<'_>, table: Value, index: Value) -> Value {
        let within = code.binary(BinOp::Mul, index, ENTRY_BYTES);
        let offset = code.binary(BinOp::Add, table, within);
        code.block_at(offset, self.entry)
    }

    /// The index and the entry of `handle`. Goes to `invalid` if it has none.
    fn find(&self, code: &mut Code<'_>, handle: Value, invalid: Block) -> (Value, Value) {
        let (index, count) = (code.cast(CastOp::Trunc, handle, I32), code.read(HANDLE_COUNT));
        let outside = code.compare(CmpOp::Uge, index, count);
        code.exit_if(outside, invalid);
        let (entry, high) = (self.entry(code, index), code.binary(BinOp::Lshr, handle, 32));
        let (wanted, present) = (code.cast(CastOp::Trunc, high, I32), code.load_at(entry, GENERATION, I32));
        let stale = code.compare(CmpOp::Ne, wanted, present);
        code.exit_if(stale, invalid);
        (index, entry)
    }

    /// `fn(kind, frame) -> handle`, which fills a vacant entry or a new one. Generations start at 1, so no handle is 0.
    fn define_add(&self, program: &mut Program) -> Func {
        let append = self.define_append(program);
        let mut code = program.add("handle.add", FuncKind::Fn, &[I32.into(); 2], &[I64]);
        let (params, (found, index)) = (code.params(), code.block_with("found", &[I32]));
        let full = code.aside("full", |code| {
            let index = code.call(append, Vec::new());
            code.jump(Edge::new(found, index));
        });
        let vacant = code.read(VACANT);
        let (any, first) = (code.compare(CmpOp::Ne, vacant, 0), code.binary(BinOp::Sub, vacant, 1));
        code.br(any, Edge::new(found, [first]), full);
        code.block = found;
        let entry = self.entry(&mut code, index[0]);
        let (next, generation) = (code.load_at(entry, FRAME, I32), code.load_at(entry, GENERATION, I32));
        code.write(VACANT, next);
        code.store_at(entry, KIND, I32, params[0]);
        code.store_at(entry, FRAME, I32, params[1]);
        code.store_at(entry, ACTIVATIONS, I32, 0);
        let (generation, index) = (code.widen(generation), code.widen(index[0]));
        let high = code.binary(BinOp::Shl, generation, 32);
        let handle = code.binary(BinOp::Or, high, index);
        code.ret([handle]);
        code.id
    }

    /// `fn() -> index`, which adds a vacant entry to the table's end.
    fn define_append(&self, program: &mut Program) -> Func {
        let mut code = program.add("handle.append", FuncKind::Fn, &[], &[I32]);
        let (count, capacity, old) =
            (code.read(HANDLE_COUNT), code.read(HANDLE_CAPACITY), code.read(HANDLES));
        let append = code.aside("append", |code| {
            let (entry, more) = (self.entry(code, count), code.binary(BinOp::Add, count, 1));
            code.clear(entry);
            code.store_at(entry, GENERATION, I32, 1);
            code.write(HANDLE_COUNT, more);
            code.ret([count]);
        });
        let has_room = code.compare(CmpOp::Ult, count, capacity);
        code.exit_if(has_room, append);

        let doubled = code.binary(BinOp::Add, count, count);
        let capacity = code.binary(BinOp::Umax, doubled, FIRST_CAPACITY);
        let entries = code.widen(capacity);
        let bytes = code.binary(BinOp::Mul, entries, ENTRY_BYTES);
        let new = self.arena.extend(&mut code, bytes);
        code.write(HANDLES, new);
        code.write(HANDLE_CAPACITY, capacity);
        let ((copy, index), zero) = (code.block_with("copy", &[I32]), code.typed(I32, 0));
        code.enter(Edge::new(copy, [zero]));
        let done = code.compare(CmpOp::Uge, index[0], count);
        code.exit_if(done, append);
        let (ptr, src) = (self.entry_of(&mut code, new, index[0]), self.entry_of(&mut code, old, index[0]));
        code.push(Op::Assign { ptr, src });
        let next = code.binary(BinOp::Add, index[0], 1);
        code.jump(Edge::new(copy, [next]));
        code.id
    }

    /// Gives the stub `id` its body. `kinds` have its protocol.
    fn define_step(
        &self,
        program: &mut Program,
        id: Func,
        how: StepKind,
        kinds: &[Kind],
    ) -> Result<(), Error> {
        let dispatch = self.define_dispatch(program, id, how, kinds)?;
        let mut code = program.redefine(id);
        let (params, invalid) = (code.params(), invalid_block(&mut code));
        let (index, entry) = self.find(&mut code, params[0], invalid);
        let (kind, frame) = (code.load_at(entry, KIND, I32), code.load_at(entry, FRAME, I32));
        let args = [&[kind, frame], &params[1..]].concat();
        // Only a child that uses handles could meet its own while it runs, or move the table.
        let marks = kinds.iter().any(|kind| self.reentrant.contains(kind.coro));
        let recurses = kinds.iter().any(|kind| self.recursive.contains(kind.coro));
        if !marks && !recurses {
            code.tail_call(dispatch, args);
            return Ok(());
        }
        if marks {
            code.store_at(entry, KIND, I32, 0);
        }
        let outer_chain = recurses.then(|| {
            let (outer, own) = (code.read(CHAIN), code.load_at(entry, ACTIVATIONS, I32));
            code.write(CHAIN, own);
            outer
        });
        let (caught, results) = match kinds.iter().any(|kind| self.children.throws(kind.coro, how)) {
            true => {
                let (caught, results) = code.try_call(dispatch, args);
                (Some(caught), results)
            }
            false => (None, code.call(dispatch, args)),
        };
        code.exit_if(results[0], invalid);
        let entry = if marks { self.entry(&mut code, index) } else { entry };
        if marks {
            code.store_at(entry, KIND, I32, kind);
        }
        if let Some(outer) = outer_chain {
            let own = code.read(CHAIN);
            code.store_at(entry, ACTIVATIONS, I32, own);
            code.write(CHAIN, outer);
        }
        if let Some([threw, thrown]) = caught {
            let rethrow = code.aside("rethrow", |code| code.end(Term::Throw(thrown)));
            code.exit_if(threw, rethrow);
        }
        code.ret(results);
        Ok(())
    }

    /// A function like the stub `id` that takes a kind and a frame's offset in place of the handle.
    fn define_dispatch(
        &self,
        program: &mut Program,
        id: Func,
        how: StepKind,
        kinds: &[Kind],
    ) -> Result<Func, Error> {
        let mut types: Vec<Type> = program.operand_types(id.into());
        types.splice(..1, [I32.into(); 2]);
        let mut code = program.add_like(Callee::Func(id), "kind", &types);
        let (params, invalid) = (code.params(), invalid_block(&mut code));
        let buffers = self.children.buffers.among(id, &params[1..]);
        let mut result = Ok(());
        code.switch(params[0], invalid, kinds.iter().map(|kind| (kind.number, kind)), |code, kind| {
            let frame = code.block_at(params[1], kind.class.shape);
            if result.is_ok() {
                result = self.children.step(code, (kind.coro, how), frame, &params[2..], &buffers);
            }
        });
        result.map(|()| code.id)
    }

    fn define_free(&self, program: &mut Program, id: Func, kinds: impl Iterator<Item = Kind>) {
        let mut code = program.redefine(id);
        let (handle, invalid) = (code.params()[0], invalid_block(&mut code));
        let (index, entry) = self.find(&mut code, handle, invalid);
        let [kind, frame, chain, generation] =
            [KIND, FRAME, ACTIVATIONS, GENERATION].map(|at| code.load_at(entry, at, I32));
        let vacate = code.new_block("vacate");
        code.switch(kind, invalid, kinds.map(|kind| (kind.number, kind)), |code, kind| {
            let block = code.block_at(frame, kind.class.shape);
            Arena::release(code, kind.class, frame, block);
            if let Some(chains) = self.chains.filter(|_| self.recursive.contains(kind.coro)) {
                code.call(chains.discard, vec![chain]);
            }
            code.jump(vacate);
        });
        code.block = vacate;
        let generation = code.binary(BinOp::Add, generation, 1);
        code.store_at(entry, GENERATION, I32, generation);
        code.store_at(entry, KIND, I32, 0);
        // An entry whose generations have run out is never used again.
        let (done, spent) =
            (code.aside("done", |code| ret_valid(code, Vec::new())), code.compare(CmpOp::Eq, generation, 0));
        code.exit_if(spent, done);
        let (next, this) = (code.read(VACANT), code.binary(BinOp::Add, index, 1));
        code.store_at(entry, FRAME, I32, next);
        code.write(VACANT, this);
        code.jump(done);
    }
}
