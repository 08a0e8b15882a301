//! Reading a capture's payload. Ids are not checked here: the verifier does that.

use cranelift_entity::EntityRef;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::CaptureError::{self, Malformed};
use super::code;
use crate::{
    Access, BinOp, Binding, BlockData, Callee, CastOp, CmpOp, Const, Edge, Export, Extension, FuncKind,
    FuncTableData, Function, Inst, Lifetime, Module, Op, Outcome, Pos, Protocol, Scalar, ShapeData, StepKind,
    Suspend, Switch, TableData, Term, TrapKind, Type, UnOp, Value, Values, Yield,
};

type Result<T> = std::result::Result<T, CaptureError>;

/// A count can lie, so it reserves no more than this.
const MOST_RESERVED: usize = 1 << 16;

struct Reader<'a>(&'a [u8]);

pub(super) fn module(payload: &[u8]) -> Result<Module> {
    let mut input = Reader(payload);
    let mut module = Module { sources: input.list(Reader::string)?, ..Module::default() };
    for _ in 0..input.count()? {
        let known = module.shapes.aggregates().len();
        match (input.narrow()?, input.list(Reader::id)?) {
            (0, fields) if fields.is_empty() => module.shapes.frame(input.id()?, input.text()?),
            (0, fields) => module.shapes.intern(ShapeData::Struct(fields.into()))?,
            (len, element) if element.len() == 1 => {
                module.shapes.intern(ShapeData::Array(len, element[0]))?
            }
            _ => return Err(Malformed("type")),
        };
        if module.shapes.aggregates().len() == known {
            return Err(Malformed("list of types"));
        }
    }
    module.tokens = input.list(Reader::string)?.into();
    let table =
        |input: &mut Reader| Ok(TableData::new(input.text()?, input.pick(Scalar::ALL)?, input.bytes()?));
    module.tables = input.list(table)?.into();
    let bodies = input.list(Reader::bytes)?;
    if !input.0.is_empty() {
        let table = |input: &mut Reader| Ok(FuncTableData::new(input.text()?, input.list(Reader::id)?));
        module.func_tables = input.list(table)?.into();
    }
    input.end()?;
    // Collected in order first, so that the error reported does not depend on the threads.
    let funcs: Vec<_> = bodies.par_iter().map(|body| Reader(body).function()).collect();
    module.funcs = funcs.into_iter().collect::<Result<_>>()?;
    Ok(module)
}

impl<'a> Reader<'a> {
    fn end(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed("length")) }
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or(Malformed("length"))
    }

    #[inline]
    fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed("number"))
    }

    #[inline]
    fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T> {
        T::try_from(self.number()?).map_err(|_| Malformed("number"))
    }

    #[inline]
    fn id<T: EntityRef>(&mut self) -> Result<T> {
        // The last id is reserved.
        Some(self.narrow::<u32>()?)
            .filter(|&id| id < u32::MAX)
            .map(|id| T::new(id as usize))
            .ok_or(Malformed("id"))
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> Result<T> {
        all.get(self.narrow::<usize>()?).copied().ok_or(Malformed("keyword"))
    }

    /// Every item takes at least a byte.
    fn count(&mut self) -> Result<usize> {
        Some(self.narrow()?).filter(|&count| count <= self.0.len()).ok_or(Malformed("length"))
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.count()?;
        let mut items = Vec::with_capacity(count.min(MOST_RESERVED));
        for _ in 0..count {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn few(&mut self) -> Result<SmallVec<[Value; 4]>> {
        (0..self.count()?).map(|_| self.id()).collect()
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let count = self.count()?;
        self.0.split_off(..count).ok_or(Malformed("length"))
    }

    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed("name"))
    }

    fn string(&mut self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    fn function(mut self) -> Result<Function> {
        let mut func = Function::new(self.text()?, self.pick(FuncKind::ALL)?, &[], &[]);
        func.results = self.types()?;
        let values = self.count()?;
        func.values.reserve(values.min(MOST_RESERVED));
        for _ in 0..values {
            self.value(&mut func.values)?;
        }
        func.params = self.list(Self::id)?;
        let blocks = self.count()?;
        func.blocks.reserve_exact(blocks.min(MOST_RESERVED));
        for _ in 0..blocks {
            func.labels.set(func.blocks.next_key(), self.text()?);
            func.blocks.push(self.block()?);
        }
        if !self.0.is_empty() {
            (func.yields, func.takes) = (self.types()?, self.types()?);
        }
        self.end().map(|()| func)
    }

    fn types(&mut self) -> Result<Vec<Scalar>> {
        self.list(|input| input.pick(Scalar::ALL))
    }

    fn callee(&mut self) -> Result<Callee> {
        Ok(if self.pick(&[false, true])? { Callee::Table(self.id()?) } else { Callee::Func(self.id()?) })
    }

    fn outcome(&mut self) -> Result<Outcome> {
        let caught = if self.pick(&[false, true])? { Some([self.id()?, self.id()?]) } else { None };
        Ok(Outcome::new(caught, self.few()?))
    }

    fn protocol(&mut self) -> Result<Protocol> {
        Ok(Protocol { yields: self.types()?, takes: self.types()?, results: self.types()? })
    }

    fn value(&mut self, values: &mut Values) -> Result<()> {
        let byte = self.byte()?;
        let scalar = *Scalar::ALL.get(usize::from(byte & 0x0f)).ok_or(Malformed("type"))?;
        let ty = match byte & 0xf0 {
            code::VAR => Type::Scalar(scalar),
            code::BUF => Type::Buf(scalar),
            code::REF => Type::Ref(self.id()?),
            code::LITERAL => {
                values.literal(Const::new(scalar, self.number()?));
                return Ok(());
            }
            _ => return Err(Malformed("type")),
        };
        let value = values.var(ty);
        values.names.set(value, self.text()?);
        Ok(())
    }

    fn code(&mut self) -> Result<(u8, Option<Pos>)> {
        let code = self.byte()?;
        let Some(code) = code.checked_sub(code::POSITIONED) else { return Ok((code, None)) };
        let source = self.narrow::<u16>()?.try_into().map_err(|_| Malformed("position"))?;
        Ok((code, Some(Pos::new(source, self.narrow()?, self.narrow()?))))
    }

    fn block(&mut self) -> Result<BlockData> {
        let params = self.list(Self::id)?;
        let resume = self.narrow::<u32>()?.checked_sub(1).map(crate::Token::from_u32);
        let insts = self.list(Self::inst)?;
        let (code, term_pos) = self.code()?;
        Ok(BlockData { params, resume, insts, term: self.term(code)?, term_pos })
    }

    fn inst(&mut self) -> Result<Inst> {
        let (code, pos) = self.code()?;
        macro_rules! op {
            ($name:ident $(($field:ident: $detail:expr))?: $($id:ident),*) => {
                Op::$name { $($field: $detail?,)? $($id: self.id()?,)* }
            };
        }
        let op = match code {
            code::UNARY => op!(Unary(op: self.pick(UnOp::ALL)): dst, a),
            code::BINARY => op!(Binary(op: self.pick(BinOp::ALL)): dst, a, b),
            code::COMPARE => op!(Compare(op: self.pick(CmpOp::ALL)): dst, a, b),
            code::SELECT => op!(Select: dst, cond, a, b),
            code::CAST => op!(Cast(op: self.pick(CastOp::ALL)): dst, a),
            code::ALLOCA => op!(Alloca: dst),
            code::GEP => op!(Gep: dst, base, index),
            code::REFCAST => op!(RefCast: dst, base),
            code::VIEW => op!(View(offset: self.narrow()): dst, base),
            code::LOAD => op!(Load: dst, ptr),
            code::STORE => op!(Store: ptr, value),
            code::ASSIGN => op!(Assign: ptr, src),
            code::SPLAT => op!(Splat: ptr, byte),
            code::LEN => op!(Len: dst, buf),
            code::GET => op!(Get: dst, buf, index),
            code::SET => op!(Set: buf, index, value),
            code::PEEK => op!(Peek: dst, buf, at, limit),
            code::POKE => op!(Poke: buf, at, value, limit),
            code::BLIT => op!(Blit: buf, at, src, from, count),
            code::FILL => op!(Fill: buf, at, value, count),
            code::LOOKUP => op!(Lookup: table, dst, index),
            code::INIT => op!(Init: table, buf, at, from, count),
            code::CALL => Op::call(self.id()?, self.list(Self::id)?, self.few()?),
            code::ARENA => op!(Arena: dst, offset),
            code::FREE => op!(Free: handle),
            code::INVOKE => Op::invoke(self.callee()?, self.list(Self::id)?, self.outcome()?),
            code::NEW => Op::new_child(self.id()?, self.callee()?, self.list(Self::id)?),
            code::START => Op::start(self.id()?, self.list(Self::id)?),
            code::STEP => {
                let (kind, child, args) = (self.pick(StepKind::ALL)?, self.id()?, self.list(Self::id)?);
                Op::step(kind, child, args, self.protocol()?, self.outcome()?)
            }
            code::RECEIVE => Op::Receive(Box::new(self.outcome()?)),
            _ => return Err(Malformed("instruction")),
        };
        Ok(Inst::new(op, pos))
    }

    fn edge(&mut self) -> Result<Edge> {
        Ok(Edge { to: self.id()?, args: self.few()? })
    }

    fn term(&mut self, code: u8) -> Result<Term> {
        let case = |input: &mut Self| Ok((input.number()?, input.edge()?));
        Ok(match code {
            code::JUMP => Term::Jump(self.edge()?),
            code::BR => Term::Br(self.id()?, [self.edge()?, self.edge()?]),
            code::SWITCH => Term::Switch(Switch::new(self.id()?, self.edge()?, self.list(case)?)),
            code::RET => Term::Ret(self.few()?),
            code::TRAP => Term::Trap(self.pick(TrapKind::ALL)?, self.narrow()?),
            code::SUSPEND => Term::Suspend(Box::new(self.suspend()?)),
            code::YIELD => Term::Yield(Box::new(Yield::new(self.id()?, self.id()?, self.list(Self::id)?))),
            code::THROW => Term::Throw(self.id()?),
            _ => return Err(Malformed("terminator")),
        })
    }

    fn suspend(&mut self) -> Result<Suspend> {
        let binding = |input: &mut Self| Ok(Binding::new(input.pick(Access::ALL)?, input.id()?));
        let mut suspend = Suspend::new(self.id()?, self.id()?);
        suspend.exports = self.list(|input| Ok(Export::new(input.text()?, input.id()?)))?;
        suspend.extensions = self.list(|input| {
            Ok(Extension::new(input.text()?, input.pick(Lifetime::ALL)?, input.list(binding)?))
        })?;
        Ok(suspend)
    }
}
