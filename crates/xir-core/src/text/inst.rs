//! Reading one instruction.

use super::body::Body;
use super::control::Named;
use super::cursor::{Cursor, Result};
use crate::Scalar::{Bool, I8, I64};
use crate::{BinOp, CastOp, CmpOp, Const, Op, Scalar, StepKind, Type, UnOp, Value};

impl<'a> Body<'a, '_> {
    /// A comma, then an operand.
    fn next(&mut self, line: &mut Cursor<'a>, ty: impl Into<Type>) -> Result<Value> {
        line.expect(",")?;
        self.operand(line, ty)
    }

    fn next_variable(&mut self, line: &mut Cursor<'a>) -> Result<Value> {
        line.expect(",")?;
        self.variable(line)
    }

    /// The last operand of `peek` and `poke`, which may be left out.
    fn limit(&mut self, line: &mut Cursor<'a>) -> Result<Value> {
        if line.eat(",") { self.operand(line, I64) } else { Ok(self.func.values.literal(Const::from(-1i64))) }
    }

    fn target(&mut self, line: &mut Cursor<'a>) -> Result<Type> {
        line.expect_word("to")?;
        line.ty(&mut self.module.shapes, self.globals)
    }

    pub(super) fn op(
        &mut self,
        named: Named<'a, '_>,
        opcode: Cursor<'a>,
        line: &mut Cursor<'a>,
    ) -> Result<Op> {
        let word = opcode.text;
        let result =
            || match named.names {
                [name] => Ok(*name),
                _ => Err(opcode
                    .fault(format_args!("`{word}` gives one result, which needs a name: `%r = {word} …`"))),
            };
        // Checked here so that a wrong type is blamed before the literals that it would give meaning to.
        let typed = |line: &mut Cursor, accepts: &dyn Fn(Scalar) -> bool| {
            let ty = line.scalar()?;
            if accepts(ty) {
                Ok(ty)
            } else {
                Err(opcode.fault(format_args!("`{word}` is not defined on {ty}")))
            }
        };
        if let Some(op) = BinOp::from_name(word) {
            let ty = typed(line, &|ty| op.accepts(ty))?;
            let (a, b) = (self.operand(line, ty)?, self.next(line, ty)?);
            return Ok(Op::Binary { op, dst: self.define(result()?, ty)?, a, b });
        }
        if let Some(op) = CmpOp::from_name(word) {
            let ty = typed(line, &|ty| op.accepts(ty))?;
            let (a, b) = (self.operand(line, ty)?, self.next(line, ty)?);
            return Ok(Op::Compare { op, dst: self.define(result()?, Bool)?, a, b });
        }
        if let Some(op) = UnOp::from_name(word) {
            let ty = typed(line, &|ty| op.accepts(ty))?;
            return Ok(Op::Unary { op, a: self.operand(line, ty)?, dst: self.define(result()?, ty)? });
        }
        if let Some(op) = CastOp::from_name(word) {
            let from = line.scalar()?;
            let (a, to) = (self.operand(line, from)?, self.target(line)?);
            return Ok(Op::Cast { op, dst: self.define(result()?, to)?, a });
        }
        Ok(match word {
            "select" => {
                let ty = line.scalar()?;
                let (cond, a, b) = (self.operand(line, Bool)?, self.next(line, ty)?, self.next(line, ty)?);
                Op::Select { dst: self.define(result()?, ty)?, cond, a, b }
            }
            "alloca" => {
                let shape = line.shape(&mut self.module.shapes, self.globals, 0)?;
                Op::Alloca { dst: self.define(result()?, Type::Ref(shape))? }
            }
            "gep" => {
                let (base, index) = (self.variable(line)?, self.next(line, I64)?);
                self.define_part(result()?, base, index)?
            }
            "refcast" => {
                let (base, to) = (self.variable(line)?, self.target(line)?);
                Op::RefCast { dst: self.define(result()?, to)?, base }
            }
            "view" => {
                let base = self.variable(line)?;
                line.expect(",")?;
                let (offset, to) = (line.number("an offset")?, self.target(line)?);
                Op::View { offset, dst: self.define(result()?, to)?, base }
            }
            "load" => {
                let ty = line.scalar()?;
                Op::Load { ptr: self.operand(line, Type::Ref(ty.into()))?, dst: self.define(result()?, ty)? }
            }
            "store" => {
                let ty = line.scalar()?;
                Op::Store { ptr: self.operand(line, Type::Ref(ty.into()))?, value: self.next(line, ty)? }
            }
            "assign" => Op::Assign { ptr: self.variable(line)?, src: self.next_variable(line)? },
            "splat" => Op::Splat { ptr: self.variable(line)?, byte: self.next(line, I8)? },
            "len" => Op::Len { buf: self.variable(line)?, dst: self.define(result()?, I64)? },
            "get" | "set" | "fill" => {
                let ty = line.scalar()?;
                let (buf, at) = (self.operand(line, Type::Buf(ty))?, self.next(line, I64)?);
                match word {
                    "get" => Op::Get { dst: self.define(result()?, ty)?, buf, index: at },
                    "set" => Op::Set { buf, index: at, value: self.next(line, ty)? },
                    _ => Op::Fill { buf, at, value: self.next(line, ty)?, count: self.next(line, I64)? },
                }
            }
            "peek" | "poke" => {
                let ty = line.scalar()?;
                let (buf, at) = (self.operand(line, Type::Buf(I8))?, self.next(line, I64)?);
                match word {
                    "peek" => {
                        Op::Peek { dst: self.define(result()?, ty)?, buf, at, limit: self.limit(line)? }
                    }
                    _ => Op::Poke { buf, at, value: self.next(line, ty)?, limit: self.limit(line)? },
                }
            }
            "blit" => {
                let (buf, at, src) = (self.variable(line)?, self.next(line, I64)?, self.next_variable(line)?);
                Op::Blit { buf, at, src, from: self.next(line, I64)?, count: self.next(line, I64)? }
            }
            "lookup" => {
                let (ty, table) = (line.scalar()?, self.table(line)?);
                Op::Lookup { table, index: self.next(line, I64)?, dst: self.define(result()?, ty)? }
            }
            "init" => {
                let (buf, at) = (self.variable(line)?, self.next(line, I64)?);
                line.expect(",")?;
                Op::Init {
                    table: self.table(line)?,
                    buf,
                    at,
                    from: self.next(line, I64)?,
                    count: self.next(line, I64)?,
                }
            }
            "arena" => {
                let (offset, to) = (self.operand(line, I64)?, self.target(line)?);
                Op::Arena { dst: self.define(result()?, to)?, offset }
            }
            "call" => self.call(named, line)?,
            "new" => self.new_child(result()?, line)?,
            "step" => self.step(named, (StepKind::Send, opcode), line)?,
            "raise" => self.step(named, (StepKind::Raise, opcode), line)?,
            "free" => Op::Free { handle: self.operand(line, I64)? },
            "start" | "jump" | "br" | "switch" | "ret" | "trap" | "suspend" | "yield" | "throw" => {
                return Err(opcode.fault(format_args!("`{word}` gives no result")));
            }
            _ => return Err(opcode.fault(format_args!("unknown opcode `{word}`"))),
        })
    }
}
