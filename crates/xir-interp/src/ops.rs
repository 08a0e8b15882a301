//! What each instruction does that keeps control.

use xir_core::host::Buf;
use xir_core::{Const, Module, Op, Scalar, Shape, Trap, TrapKind, Value, limits};

use crate::instance::{ARENA, Instance};
use crate::stack::Activation;
use crate::tables::Tables;

const BOUNDS: Trap = Trap::new(TrapKind::Bounds, 0, None);

impl Instance<'_> {
    /// Runs `op` within `call`. Gives `false`, having done nothing, if it hands over control or is unknown.
    #[inline]
    pub(crate) fn execute(
        &mut self,
        module: &Module,
        tables: &Tables,
        call: &Activation<'_>,
        op: &Op,
    ) -> Result<bool, Trap> {
        let word = |value| self.word(call, value);
        let ty = |value| call.scalar_type(value);
        let (dst, result) = match *op {
            Op::Unary { op, dst, a } => (dst, op.eval(ty(a), word(a))),
            Op::Binary { op, dst, a, b } => (dst, op.eval(ty(a), word(a), word(b))?),
            Op::Compare { op, dst, a, b } => (dst, op.eval(ty(a), word(a), word(b)).into()),
            Op::Select { dst, cond, a, b } => (dst, word(if word(cond) != 0 { a } else { b })),
            Op::Cast { op, dst, a } => (dst, op.eval(ty(a), ty(dst), word(a))),
            Op::Alloca { dst } => {
                let start = call.slots + tables.offsets[dst] as usize;
                let bytes = start..start + module.shapes.size(pointee(call, dst)) as usize;
                self.stack.slots[bytes.clone()].fill(0);
                self.children.end_slots(&mut self.stack, bytes);
                (dst, start as u64)
            }
            Op::Arena { dst, offset } => {
                let end = word(offset).checked_add(module.shapes.size(pointee(call, dst)).into());
                end.filter(|&end| end <= self.arena.len().min(limits::ARENA_BYTES.into()))
                    .ok_or(TrapKind::Stack)?;
                (dst, ARENA + word(offset))
            }
            Op::Gep { dst, base, index } => {
                let (offset, _) = module.shapes.part(pointee(call, base), word(index)).ok_or(BOUNDS)?;
                (dst, word(base) + u64::from(offset))
            }
            Op::RefCast { dst, base } => (dst, word(base)),
            Op::View { offset, dst, base } => (dst, word(base) + u64::from(offset)),
            Op::Load { dst, ptr } => {
                let place = word(ptr);
                (dst, self.places().at(place).load(0, ty(dst))?.bits())
            }
            Op::Len { dst, buf } => (dst, self.buf(call, buf).len()),
            Op::Get { dst, buf, index } => (dst, self.buf(call, buf).get(word(index))?.bits()),
            Op::Peek { dst, buf, at, limit } => {
                (dst, within(self.buf(call, buf), word(limit))?.memory().load(word(at), ty(dst))?.bits())
            }
            Op::Lookup { table, dst, index } => {
                (dst, module.tables[table].get(word(index)).ok_or(BOUNDS)?.bits())
            }
            _ => return self.write(module, call, op),
        };
        self.set(call, dst, result);
        Ok(true)
    }

    /// The part of [`Self::execute`] for instructions without a result.
    #[inline]
    fn write(&mut self, module: &Module, call: &Activation<'_>, op: &Op) -> Result<bool, Trap> {
        let word = |value| self.word(call, value);
        let size = |ptr| u64::from(module.shapes.size(pointee(call, ptr)));
        let range = |buf, at, count| self.buf(call, buf).slice(word(at), word(count)).map(Buf::memory);
        match *op {
            Op::Store { ptr, value } => {
                let (place, value) = (word(ptr), self.scalar(call, value));
                self.places().at(place).store(0, value)?;
            }
            Op::Assign { ptr, src } => {
                let (to, from) = (word(ptr), word(src));
                let places = self.places();
                places.at(to).copy(0, places.at(from).slice(0, size(ptr))?)?;
            }
            Op::Splat { ptr, byte } => {
                let (place, byte) = (word(ptr), Const::new(Scalar::I8, word(byte)));
                self.places().at(place).slice(0, size(ptr))?.fill(byte);
            }
            Op::Set { buf, index, value } => {
                self.buf(call, buf).set(word(index), self.scalar(call, value))?
            }
            Op::Poke { buf, at, value, limit } => {
                within(self.buf(call, buf), word(limit))?
                    .memory()
                    .store(word(at), self.scalar(call, value))?;
            }
            Op::Blit { buf, at, src, from, count } => {
                range(buf, at, count)?.copy(0, range(src, from, count)?)?
            }
            Op::Fill { buf, at, value, count } => range(buf, at, count)?.fill(self.scalar(call, value)),
            Op::Init { table, buf, at, from, count } => {
                let (table, target) = (&module.tables[table], range(buf, at, count)?);
                let rest = table.count().checked_sub(word(from)).filter(|&rest| rest >= word(count));
                let start = table.bytes.len() - rest.ok_or(BOUNDS)? as usize * table.element.size() as usize;
                target.write(0, &table.bytes[start..][..target.len() as usize])?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn pointee(call: &Activation<'_>, value: Value) -> Shape {
    call.func.values.ty(value).pointee().expect("the verifier checked that it is a ref")
}

fn within(buf: Buf<'_>, limit: u64) -> Result<Buf<'_>, Trap> {
    buf.slice(0, buf.len().min(limit))
}
