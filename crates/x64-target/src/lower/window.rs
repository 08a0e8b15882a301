//! The checked addresses of `peek` and `poke`.

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::{BinOp, Block, Op, TrapKind, Value};

use super::bounds::{Limit, Question};
use super::buffer::MOST_FOLDED;
use super::emit::cmp;
use super::function::{Lowering, Result};
use crate::Width::W64;
use crate::{Addr, AluOp, Bank, Cond, Inst, Size, Word};

/// The most last starts that one block works out. More would only go to memory, and loops may not use them.
const MOST_LAST_STARTS: usize = 6;

/// Where the accessible part of a buffer ends.
#[derive(Clone, Copy)]
struct End {
    word: Word,
    /// The block that defines it.
    home: Block,
}

/// The greatest index, as a signed number, from which `count` bytes lie before `end`.
struct LastStart {
    end: Word,
    count: u64,
    word: Word,
}

/// What the checks of one function share.
#[derive(Default)]
pub(super) struct Windows {
    /// For each limit that is no literal, its buffers, and their ends once the limit is defined.
    limits: HashMap<Value, Vec<(Value, Option<End>)>>,
    /// What each block works out for the loops after it.
    last_starts: HashMap<Block, SmallVec<[LastStart; 2]>>,
}

impl Windows {
    /// Notes an access to `buf` up to the variable `limit`.
    pub(super) fn expect(&mut self, buf: Value, limit: Value) {
        let bufs = self.limits.entry(limit).or_default();
        if bufs.iter().all(|&(known, _)| known != buf) {
            bufs.push((buf, None));
        }
    }
}

impl Lowering<'_> {
    fn end(&mut self, buf: Value, limit: Value) -> Result<End> {
        let len = self.buffer(buf)?.len;
        if self.literal(limit) == Some(u64::MAX) {
            return Ok(End { word: len, home: Block::ENTRY });
        }
        let limit = self.word(limit)?;
        Ok(End { word: self.out.select(cmp(Cond::B, W64, len, limit), len, limit), home: self.block })
    }

    /// Where a limit is defined, takes the lesser of it and the length once, for all its accesses.
    pub(super) fn clamp_limits(&mut self, defined: &[Value]) -> Result<()> {
        for &limit in if self.windows.limits.is_empty() { &[] } else { defined } {
            if let Some(mut bufs) = self.windows.limits.remove(&limit) {
                for (buf, end) in &mut bufs {
                    *end = Some(self.end(*buf, limit)?);
                }
                self.windows.limits.insert(limit, bufs);
            }
        }
        Ok(())
    }

    /// The checked address of a `peek` or `poke` of `value`.
    pub(super) fn window(&mut self, buf: Value, at: Value, limit: Value, value: Value) -> Result<Addr> {
        let small = |value| self.literal(value).filter(|&offset| offset < MOST_FOLDED);
        let cannot_wrap = |value| self.most(value) < 1 << 63;
        let (start, offset) = match (small(at), self.def(at)) {
            (Some(offset), _) => (None, offset),
            (_, Some(&Op::Binary { op: BinOp::Add, a, b, .. })) if cannot_wrap(a) => {
                small(b).map_or((Some(at), 0), |offset| (Some(a), offset))
            }
            _ => (Some(at), 0),
        };
        let (may_wrap, count) =
            (start.is_some_and(|start| !cannot_wrap(start)), offset + u64::from(self.scalar(value)?.size()));
        let question =
            Question { buf, start, limit: self.literal(limit).map_or(Limit::Value(limit), Limit::Literal) };
        let start = start.map(|start| self.word(start)).transpose()?;
        if self.bounds.must_check(self.block, question, count) {
            let bufs = self.windows.limits.get(&limit);
            let clamped = bufs.and_then(|bufs| bufs.iter().find(|(known, _)| *known == buf)?.1);
            let end = clamped.map_or_else(|| self.end(buf, limit), Ok)?;
            if let Some(start) = start.filter(|_| may_wrap || count == 1) {
                self.out.guard(cmp(Cond::Ae, W64, start, end.word), TrapKind::Bounds);
            }
            if start.is_none() || count > 1 {
                self.check_room(start, count, end);
            }
        }
        Ok(Addr {
            base: self.buffer(buf)?.base,
            index: start.map(|start| (start, Size::B1)),
            disp: offset as i32,
        })
    }

    /// Traps unless `count` bytes from `start` lie before `end`. Neither is negative: no buffer is that long.
    fn check_room(&mut self, start: Option<Word>, count: u64, end: End) {
        let outside = match start.and_then(|start| Some((start, self.last_start(end, count)?))) {
            Some((start, last)) => cmp(Cond::G, W64, start, last),
            None => {
                let count = self.out.imm(count);
                let past = start.map_or(count, |start| self.out.alu(AluOp::Add, W64, start, count));
                cmp(Cond::B, W64, end.word, past)
            }
        };
        self.out.guard(outside, TrapKind::Bounds);
    }

    /// In a loop, `end - count` from before it, which spares the check its addition.
    fn last_start(&mut self, end: End, count: u64) -> Option<Word> {
        let before = self.bounds.before_loops(self.block, end.home)?;
        let known = self.windows.last_starts.entry(before).or_default();
        if let Some(last) = known.iter().find(|last| (last.end, last.count) == (end.word, count)) {
            return Some(last.word);
        }
        let label = self.last_labels[before].filter(|_| known.len() < MOST_LAST_STARTS)?;
        let (dst, b) = (self.out.var(Bank::Int), self.out.imm(count.wrapping_neg()));
        self.out.routine.blocks[label].insts.push(Inst::Alu {
            op: AluOp::Add,
            width: W64,
            dst,
            a: end.word,
            b,
        });
        known.push(LastStart { end: end.word, count, word: dst });
        Some(dst)
    }
}
