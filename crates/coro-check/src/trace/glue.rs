//! The instructions that the splitter adds: what they compute, and what they save and restore.

use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, UnOp, Value};

use super::symbols::Symbol;
use super::{Position, Result, Tracer};
use crate::demands::Event;
use crate::error::Fault;
use crate::items::{Item, Slice};
use crate::places::{self, Place, Root};
use crate::witness::Bits;
use crate::word::{Source, Word, low};

impl Tracer<'_> {
    pub(super) fn glue(&mut self, op: &Op) -> Result {
        let (code, shapes) = (self.code(), self.items.witness.shapes);
        let size = |ptr| code.func.values.ty(ptr).pointee().map_or(0, |shape| shapes.size(shape));
        match *op {
            Op::Call(ref call) => self.call(call),
            Op::Store { ptr, value } => {
                let (place, word) = (self.fixed(ptr)?, self.word(value));
                self.store(&place, size(ptr), code.func.values.scalar(value), word)
            }
            Op::Assign { ptr, src } => {
                let (to, from) = (self.fixed(ptr)?, self.fixed(src)?);
                self.transfer(&to, &from, size(ptr))
            }
            Op::Splat { ptr, byte } if self.constant(byte) == Some(0) => self.zero(ptr, size(ptr)),
            _ if let Some(base) = places::base(op) => {
                let place = self.place(base).and_then(|it| {
                    it.after(op, &code.func.values, shapes, |index| code.origins.values[index])
                });
                place.iter().flat_map(|place| &place.indices).for_each(|index| self.use_value(index.0));
                self.set(op.defs()[0], place.map_or(Symbol::Unknown, Symbol::Ref));
                Ok(())
            }
            _ if let &[dst] = op.defs()
                && (is_pure(op) || matches!(op, Op::Load { .. } | Op::Len { .. })) =>
            {
                if let Some(source) = code.origins.values[dst] {
                    return self.restore(op, source);
                }
                let symbol = self.evaluate(op);
                self.set(dst, symbol);
                Ok(())
            }
            _ => self.differs(&format!("an added `{}`", op.name())),
        }
    }

    /// Where `ptr` points, which must not depend on an index.
    fn fixed(&mut self, ptr: Value) -> Result<Place> {
        let place = self.place(ptr).filter(|place| place.indices.is_empty() && place.root != Root::Tile);
        place.map_or_else(|| self.differs("an added access to memory"), Ok)
    }

    fn evaluate(&mut self, op: &Op) -> Symbol {
        let values = &self.code().func.values;
        let Some(ty) = values.scalar(op.defs()[0]) else { return Symbol::Unknown };
        let literal = |value| values.constant(value).map(|literal| literal.bits());
        let count = |b| literal(b).map(|count| (count % u64::from(ty.bits())) as i32);
        let word = match *op {
            Op::Unary { op: UnOp::Copy, a, .. } => return self.symbol(a),
            Op::Cast { op: CastOp::Zext | CastOp::Trunc | CastOp::Bitcast, a, .. } => Some(self.word(a)),
            Op::Binary { op: BinOp::And, a, b, .. } => literal(b).map(|mask| self.word(a).and(mask)),
            Op::Binary { op: BinOp::Or, a, b, .. } => Some(self.word(a).or(self.word(b))),
            Op::Binary { op: BinOp::Shl, a, b, .. } => count(b).map(|count| self.word(a).shifted(count)),
            Op::Binary { op: BinOp::Lshr, a, b, .. } => {
                count(b).map(|count| self.word(a).and(ty.mask()).shifted(-count))
            }
            Op::Compare { op, a, b, .. } => match (values.scalar(a), self.constant(a), literal(b)) {
                (Some(ty), Some(a), Some(b)) => Some(Word::constant(op.eval(ty, a, b).into())),
                (Some(ty), _, Some(0)) if op == CmpOp::Ne && ty.is_int() => self.word(a).is_nonzero(),
                _ => None,
            },
            Op::Load { ptr, .. } => self.place(ptr).and_then(|place| self.load(&place, ty)),
            _ => None,
        };
        word.map_or(Symbol::Unknown, |word| Symbol::Word(word.and(ty.mask())))
    }

    fn load(&mut self, place: &Place, ty: Scalar) -> Option<Word> {
        if place.root == Root::Frame {
            let source = if ty == Scalar::Bool { Source::Flag } else { Source::Frame };
            return place.indices.is_empty().then(|| Word::of(source, place.offset * 8, ty.bits()));
        }
        let slice = self.items.slice_at(place, ty.size()).filter(|slice| !slice.in_place)?;
        (slice.bits() == ty.bits()).then(|| Word::of(Source::Item(slice.item), 0, ty.bits()))
    }

    /// `op` assigns the variable of `source`.
    fn restore(&mut self, op: &Op, source: Value) -> Result {
        let (items, item) = (self.items, self.items.of(source));
        let own = items.definitions[source];
        if let Some(own) = own.filter(|own| is_pure(own) && self.is_same(op, own)) {
            // In SSA form, the operands cannot have changed while their result is live.
            self.emit(Event::Assign(item));
            own.each_use(|operand| items.each_need(operand, |from| self.emit(Event::Derive(item, from))));
            return Ok(());
        }
        let call = items.func.blocks[self.run.block].insts.last().map(|inst| inst.op.defs());
        match self.evaluate(op) {
            Symbol::Word(word)
                if items.home(item).is_some_and(|home| is_content(&word, home, self.width(item))) =>
            {
                self.emit(Event::Load(item, item));
            }
            Symbol::Result(index) if call.and_then(|results| results.get(index)) == Some(&source) => {
                self.assign(item)
            }
            _ => return Err(items.error(self.run.block, item, Fault::WrongSource)),
        }
        Ok(())
    }

    fn store(&mut self, place: &Place, size: u32, ty: Option<Scalar>, word: Word) -> Result {
        let items = self.items;
        match place.root {
            Root::Private => {}
            Root::Frame => self.store_in_frame(places::bits(place.offset..place.offset + size), word),
            _ => {
                let Some(slice) = items.slice_at(place, size).filter(|slice| !slice.in_place) else {
                    return self.differs("an added store");
                };
                let is_whole = ty.is_some_and(|ty| ty.bits() == slice.bits());
                if !(is_whole
                    && items.home(slice.item).is_some_and(|home| is_content(&word, home, slice.bits())))
                {
                    return Err(items.error(self.run.block, slice.item, Fault::WrongSource));
                }
                self.emit(Event::Load(slice.item, slice.item));
            }
        }
        Ok(())
    }

    /// Destroys those of `bits` that `word` does not keep as they are, and saves each item that it puts in its home.
    fn store_in_frame(&mut self, bits: Bits, word: Word) {
        let is_kept = |source, offset| source == Source::Frame && offset == i64::from(bits.start);
        let kept =
            word.parts.iter().filter(|it| is_kept(it.source, it.offset)).fold(0, |kept, it| kept | it.mask);
        let mut rest = low(bits.len() as u32) & !kept;
        while rest != 0 {
            let first = rest.trailing_zeros();
            let end = first + (rest >> first).trailing_ones();
            self.write_frame(bits.start + first..bits.start + end);
            rest &= !low(end);
        }
        let items = self.items;
        let put_in = |home: &Bits| {
            let is_within = bits.start <= home.start && home.start < home.end && home.end <= bits.end;
            is_within.then(|| {
                word.clone().shifted(-((home.start - bits.start) as i32)).and(low(home.len() as u32))
            })
        };
        for part in &word.parts {
            if let Source::Item(item) = part.source
                && let Some(home) = items.home(item)
                && put_in(home) == Some(Word::of(part.source, 0, self.width(item).min(home.len() as u32)))
            {
                self.emit(Event::Save(item));
            }
        }
        let site = items.routine.selector.as_ref().and_then(|home| put_in(home)?.as_constant());
        if let Some(item) = site.and_then(|site| items.selector(site)) {
            self.emit(Event::AssignHome(item));
        }
    }

    /// How many bits tell the value of `item`.
    fn width(&self, item: u32) -> u32 {
        match self.items.get(item) {
            Item::Value(value) => self.items.func.values.scalar(value).map_or(0, Scalar::bits),
            Item::Slice(at) => self.items.slices[at as usize].bits(),
            Item::Zero(_) | Item::Selector(_) => 0,
        }
    }

    fn write_frame(&mut self, bits: Bits) {
        if matches!(self.run.position, Position::Waiting | Position::Resuming)
            && let Some(callee) = self.callee()
        {
            self.trace.relayed.push((self.run.block, callee, bits.clone()));
        }
        self.emit(Event::Write(bits, None));
    }

    /// Copies `size` bytes between a slice on the stack and its home.
    fn transfer(&mut self, to: &Place, from: &Place, size: u32) -> Result {
        let items = self.items;
        let (frame, stack) = if to.root == Root::Frame { (to, from) } else { (from, to) };
        let bits = places::bits(frame.offset..frame.offset + size);
        let Some(slice) =
            items.slice_at(stack, size).filter(|slice| !slice.in_place && frame.root == Root::Frame)
        else {
            return self.differs("an added `assign`");
        };
        let is_home = items.home(slice.item) == Some(&bits);
        if to.root == Root::Frame {
            self.write_frame(bits);
            if is_home {
                self.emit(Event::Save(slice.item));
            }
            return Ok(());
        }
        if !is_home {
            return Err(items.error(self.run.block, slice.item, Fault::WrongSource));
        }
        self.emit(Event::Load(slice.item, slice.item));
        Ok(())
    }

    /// Zeroes slices on the stack, which restores those that held only zeros.
    fn zero(&mut self, ptr: Value, size: u32) -> Result {
        let (items, place) = (self.items, self.fixed(ptr)?);
        let (Root::Source(slot), bytes) = (place.root, place.extent(&(0..size))) else {
            return self.differs("an added `splat`");
        };
        let slices = items.slices_in(slot, &bytes);
        let is_inside = |slice: &Slice| bytes.start <= slice.bytes.start && slice.bytes.end <= bytes.end;
        if !items.is_slot(slot) || items.in_place[slot].is_some() || !slices.iter().all(is_inside) {
            return self.differs("an added `splat`");
        }
        slices.iter().for_each(|slice| self.emit(Event::Load(slice.item, slice.zero)));
        Ok(())
    }
}

/// Whether `word` is what `home` has of a value of `bits` bits. Past those, a home holds zeros.
fn is_content(word: &Word, home: &Bits, bits: u32) -> bool {
    let is_flag = bits == 1 && home.len() == 8 && *word == Word::of(Source::Flag, home.start, 1);
    is_flag || word.is_frame(&(home.start..home.end.min(home.start + bits)))
}

/// Whether `op` gives the same result for the same scalars in every step. A buffer's length is not such a result.
fn is_pure(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary { .. }
            | Op::Binary { .. }
            | Op::Compare { .. }
            | Op::Select { .. }
            | Op::Cast { .. }
            | Op::Lookup { .. }
    )
}
