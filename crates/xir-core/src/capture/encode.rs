//! Writing a capture's payload.

use cranelift_entity::EntityRef;

use super::code;
use crate::{
    BlockData, Callee, Edge, Function, Module, Op, Outcome, Pos, Scalar, Shape, ShapeData, Suspend, Term,
    Type, Value, Values,
};

struct Writer(Vec<u8>);

pub(super) fn module<'a>(module: &Module, funcs: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut out = Writer(Vec::new());
    out.list(module.sources.iter(), |out, name| out.text(name));
    out.list(module.shapes.aggregates(), |out, data| {
        // A struct is written as an array of length 0, and a frame as a struct of no fields, and then its coro.
        out.number(if let ShapeData::Array(len, _) = data { *len } else { 0 });
        out.ids::<Shape>(data.parts());
        if let ShapeData::Frame(coro) = *data {
            out.id(coro);
            out.text(module.shapes.coro_name(coro));
        }
    });
    out.list(module.tokens.values(), |out, name| out.text(name));
    out.list(module.tables.values(), |out, table| {
        out.text(&table.name);
        out.byte(table.element as u8);
        out.bytes(&table.bytes);
    });
    out.list(funcs, Writer::bytes);
    if !module.func_tables.is_empty() {
        out.list(module.func_tables.values(), |out, table| {
            out.text(&table.name);
            out.ids(&table.entries);
        });
    }
    out.0
}

pub(super) fn function(func: &Function, with_names: bool) -> Vec<u8> {
    let mut out = Writer(Vec::with_capacity(func.values.len() * 12));
    out.text(&func.name);
    out.byte(func.kind as u8);
    out.types(&func.results);
    out.list(func.values.keys(), |out, value| out.value(&func.values, value, with_names));
    out.ids(&func.params);
    out.list(func.blocks.iter(), |out, (id, block)| {
        out.text(func.labels.get(id).filter(|_| with_names).unwrap_or(""));
        out.block(block);
    });
    if !func.yields.is_empty() {
        out.types(&func.yields);
        out.types(&func.takes);
    }
    out.0
}

impl Writer {
    #[inline]
    fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    #[inline]
    fn number(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.byte(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.byte(rest as u8);
    }

    #[inline]
    fn id(&mut self, id: impl EntityRef) {
        self.number(id.index() as u64);
    }

    fn list<T>(&mut self, items: impl ExactSizeIterator<Item = T>, mut each: impl FnMut(&mut Self, T)) {
        self.number(items.len() as u64);
        items.for_each(|item| each(self, item));
    }

    fn ids<T: EntityRef>(&mut self, ids: &[T]) {
        self.list(ids.iter(), |out, &id| out.id(id));
    }

    fn types(&mut self, types: &[Scalar]) {
        self.list(types.iter(), |out, &ty| out.byte(ty as u8));
    }

    fn callee(&mut self, callee: Callee) {
        let (is_table, id) = match callee {
            Callee::Func(func) => (false, func.as_u32()),
            Callee::Table(table) => (true, table.as_u32()),
        };
        self.byte(is_table.into());
        self.number(id);
    }

    fn outcome(&mut self, outcome: &Outcome) {
        self.byte(outcome.caught().is_some().into());
        outcome.caught().into_iter().flatten().for_each(|value| self.id(value));
        self.ids(outcome.results());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    #[inline]
    fn text(&mut self, text: &str) {
        if text.is_empty() { self.byte(0) } else { self.bytes(text.as_bytes()) }
    }

    fn value(&mut self, values: &Values, value: Value, with_name: bool) {
        if let Some(literal) = values.constant(value) {
            self.byte(code::LITERAL + literal.ty() as u8);
            return self.number(literal.bits());
        }
        match values.ty(value) {
            Type::Scalar(scalar) => self.byte(code::VAR + scalar as u8),
            Type::Buf(scalar) => self.byte(code::BUF + scalar as u8),
            Type::Ref(shape) => {
                self.byte(code::REF);
                self.id(shape);
            }
        }
        self.text(if with_name { values.names.get(value).unwrap_or("") } else { "" });
    }

    #[inline]
    fn code(&mut self, code: u8, pos: Option<Pos>) {
        let Some(pos) = pos else { return self.byte(code) };
        self.byte(code + code::POSITIONED);
        [pos.source().get().into(), pos.line(), pos.column().into()]
            .into_iter()
            .for_each(|part| self.number(part));
    }

    fn block(&mut self, block: &BlockData) {
        self.ids(&block.params);
        self.number(block.resume.map_or(0, |token| token.as_u32() + 1));
        self.list(block.insts.iter(), |out, inst| out.inst(&inst.op, inst.pos));
        self.term(&block.term, block.term_pos);
    }

    /// Its code, a detail if it has one, its results and its operands.
    fn inst(&mut self, op: &Op, pos: Option<Pos>) {
        let (code, detail) = match *op {
            Op::Unary { op, .. } => (code::UNARY, Some(op as u32)),
            Op::Binary { op, .. } => (code::BINARY, Some(op as u32)),
            Op::Compare { op, .. } => (code::COMPARE, Some(op as u32)),
            Op::Cast { op, .. } => (code::CAST, Some(op as u32)),
            Op::View { offset, .. } => (code::VIEW, Some(offset)),
            Op::Lookup { table, .. } => (code::LOOKUP, Some(table.as_u32())),
            Op::Init { table, .. } => (code::INIT, Some(table.as_u32())),
            Op::Select { .. } => (code::SELECT, None),
            Op::Alloca { .. } => (code::ALLOCA, None),
            Op::Gep { .. } => (code::GEP, None),
            Op::RefCast { .. } => (code::REFCAST, None),
            Op::Load { .. } => (code::LOAD, None),
            Op::Store { .. } => (code::STORE, None),
            Op::Assign { .. } => (code::ASSIGN, None),
            Op::Splat { .. } => (code::SPLAT, None),
            Op::Len { .. } => (code::LEN, None),
            Op::Get { .. } => (code::GET, None),
            Op::Set { .. } => (code::SET, None),
            Op::Peek { .. } => (code::PEEK, None),
            Op::Poke { .. } => (code::POKE, None),
            Op::Blit { .. } => (code::BLIT, None),
            Op::Fill { .. } => (code::FILL, None),
            Op::Call(ref call) => {
                self.code(code::CALL, pos);
                self.id(call.callee);
                self.ids(&call.args);
                return self.ids(&call.results);
            }
            Op::Arena { .. } => (code::ARENA, None),
            Op::Free { .. } => (code::FREE, None),
            Op::Invoke(ref invoke) => {
                self.code(code::INVOKE, pos);
                self.callee(invoke.callee);
                self.ids(&invoke.operands);
                return self.outcome(&invoke.outcome);
            }
            Op::New(ref new) => {
                self.code(code::NEW, pos);
                self.id(new.dst);
                self.callee(new.callee);
                return self.ids(&new.operands);
            }
            Op::Start(ref start) => {
                self.code(code::START, pos);
                self.id(start.slot);
                return self.ids(&start.args);
            }
            Op::Step(ref step) => {
                self.code(code::STEP, pos);
                self.byte(step.kind as u8);
                self.id(step.child);
                self.ids(&step.args);
                let protocol = &step.protocol;
                [&protocol.yields, &protocol.takes, &protocol.results]
                    .into_iter()
                    .for_each(|it| self.types(it));
                return self.outcome(&step.outcome);
            }
            Op::Receive(ref outcome) => {
                self.code(code::RECEIVE, pos);
                return self.outcome(outcome);
            }
        };
        self.code(code, pos);
        detail.into_iter().for_each(|detail| self.number(detail));
        op.defs().iter().for_each(|&value| self.id(value));
        op.each_use(|value| self.id(value));
    }

    fn edge(&mut self, edge: &Edge) {
        self.id(edge.to);
        self.ids(&edge.args);
    }

    fn term(&mut self, term: &Term, pos: Option<Pos>) {
        match term {
            Term::Jump(edge) => {
                self.code(code::JUMP, pos);
                self.edge(edge);
            }
            Term::Br(cond, edges) => {
                self.code(code::BR, pos);
                self.id(*cond);
                edges.iter().for_each(|edge| self.edge(edge));
            }
            Term::Switch(switch) => {
                self.code(code::SWITCH, pos);
                self.id(switch.value);
                self.edge(&switch.edges()[0]);
                self.list(switch.cases().iter().zip(&switch.edges()[1..]), |out, (&case, edge)| {
                    out.number(case);
                    out.edge(edge);
                });
            }
            Term::Ret(values) => {
                self.code(code::RET, pos);
                self.ids(values);
            }
            Term::Trap(kind, number) => {
                self.code(code::TRAP, pos);
                self.byte(*kind as u8);
                self.number(*number);
            }
            Term::Suspend(suspend) => {
                self.code(code::SUSPEND, pos);
                self.suspend(suspend);
            }
            Term::Yield(yielding) => {
                self.code(code::YIELD, pos);
                self.id(yielding.token);
                self.id(yielding.resume.to);
                self.ids(&yielding.values);
            }
            Term::Throw(value) => {
                self.code(code::THROW, pos);
                self.id(*value);
            }
        }
    }

    fn suspend(&mut self, suspend: &Suspend) {
        self.id(suspend.token);
        self.id(suspend.resume.to);
        self.list(suspend.exports.iter(), |out, export| {
            out.text(&export.name);
            out.id(export.value);
        });
        self.list(suspend.extensions.iter(), |out, ext| {
            out.text(&ext.name);
            out.byte(ext.lifetime as u8);
            out.list(ext.bindings.iter(), |out, binding| {
                out.byte(binding.access as u8);
                out.id(binding.value);
            });
        });
    }
}
