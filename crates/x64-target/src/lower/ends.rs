//! Where the accessible part of a buffer ends: at the lesser of its length and an access's limit.
//!
//! That minimum is taken once, where the limit is defined. If the limit is a block's parameter, the block takes the
//! end as a parameter too, and so the limit itself is mostly left unused.

use cranelift_entity::{EntityRef, EntitySet};
use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::cfg::Lists;
use xir_core::{Block, Edge, Value};

use super::bounds::Limit;
use super::emit::cmp;
use super::function::{Lowering, Result, Unsupported};
use crate::Width::W64;
use crate::{Bank, Cond, Word};

/// The most buffers that share one limit, and the most literal limits, whose ends are kept. Others are found at
/// each access.
const MAX_BUFFERS: usize = 4;
const MAX_LITERALS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) word: Word,
    /// The block that defines it.
    pub(super) home: Block,
}

type BufferEnds = SmallVec<[(Value, Option<End>); 1]>;

/// The ends that one function needs.
#[derive(Default)]
pub(super) struct Ends {
    /// For each limit, its buffers, and their ends once the limit is defined.
    known: HashMap<Limit, BufferEnds>,
    /// The values among those limits. Every definition is looked up, and this spares most of them the hashing.
    variables: EntitySet<Value>,
    literals: Vec<u64>,
    /// The variable limits that have not yet been followed through block parameters, each with a buffer.
    unfollowed: Vec<(Value, Value)>,
}

impl Ends {
    /// Notes an access to `buf` up to `limit`.
    pub(super) fn expect(&mut self, buf: Value, limit: Limit) {
        match limit {
            Limit::NONE => return,
            Limit::Literal(bits) if !self.literals.contains(&bits) => {
                if self.literals.len() == MAX_LITERALS {
                    return;
                }
                self.literals.push(bits);
            }
            _ => {}
        }
        let bufs = self.known.entry(limit).or_default();
        if bufs.len() < MAX_BUFFERS && bufs.iter().all(|&(known, _)| known != buf) {
            bufs.push((buf, None));
            if let Limit::Value(limit) = limit {
                self.variables.insert(limit);
                self.unfollowed.push((limit, buf));
            }
        }
    }

    #[inline]
    fn buffers(&self, limit: Limit) -> SmallVec<[Value; MAX_BUFFERS]> {
        if matches!(limit, Limit::Value(value) if !self.variables.contains(value)) {
            return SmallVec::new();
        }
        self.known.get(&limit).into_iter().flatten().map(|&(buf, _)| buf).collect()
    }

    fn set(&mut self, buf: Value, limit: Limit, end: End) {
        let entries = self.known.get_mut(&limit).into_iter().flatten();
        entries.filter(|entry| entry.0 == buf).for_each(|entry| entry.1 = Some(end));
    }
}

impl Lowering<'_> {
    pub(super) fn limit(&self, value: Value) -> Limit {
        self.literal(value).map_or(Limit::Value(value), Limit::Literal)
    }

    /// The end of `buf` under `limit`.
    pub(super) fn end(&mut self, buf: Value, limit: Limit) -> Result<End> {
        let kept = self.ends.known.get(&limit).and_then(|bufs| bufs.iter().find(|entry| entry.0 == buf)?.1);
        let len = self.buffer(buf)?.len;
        let limit = match (kept, limit) {
            (Some(end), _) => return Ok(end),
            (_, Limit::NONE) => return Ok(End { word: len, home: Block::ENTRY }),
            (_, Limit::Literal(bits)) => self.out.imm(bits),
            (_, Limit::Value(value)) => self.word(value)?,
        };
        Ok(End { word: self.out.select(cmp(Cond::A, W64, limit, len), len, limit), home: self.block })
    }

    /// Follows the limits back through block parameters, and gives each block where they merge its ends.
    pub(super) fn merge_ends(&mut self) -> Result<()> {
        if self.ends.unfollowed.is_empty() {
            return Ok(());
        }
        let (func, mut passed) = (self.func, Vec::new());
        for edge in self.cfg.rpo().iter().flat_map(|&block| func.blocks[block].term.edges()) {
            passed.extend(
                func.blocks[edge.to].params.iter().map(|param| param.index()).zip(edge.args.iter().copied()),
            );
        }
        let passed = Lists::from_pairs(func.values.len(), passed.iter().copied());
        while let Some((limit, buf)) = self.ends.unfollowed.pop() {
            passed[limit.index()].iter().for_each(|&arg| self.ends.expect(buf, self.limit(arg)));
        }
        for &home in self.cfg.rpo() {
            let merged = if self.has_one_entry(home) { &[][..] } else { &func.blocks[home].params };
            for limit in merged.iter().map(|&param| Limit::Value(param)) {
                for buf in self.ends.buffers(limit) {
                    let word = self.out.var(Bank::Int);
                    self.out.routine.blocks[self.labels[home].ok_or(Unsupported)?].params.push(word);
                    self.ends.set(buf, limit, End { word, home });
                }
            }
        }
        Ok(())
    }

    /// Visits each parameter of `edge`'s target that is a limit, with each of its buffers and the end that is passed.
    fn each_passed_end(
        &mut self,
        edge: &Edge,
        mut visit: impl FnMut(&mut Ends, Value, Limit, End),
    ) -> Result<()> {
        for (&param, &arg) in self.func.blocks[edge.to].params.iter().zip(&edge.args) {
            for buf in self.ends.buffers(Limit::Value(param)) {
                let end = self.end(buf, self.limit(arg))?;
                visit(&mut self.ends, buf, Limit::Value(param), end);
            }
        }
        Ok(())
    }

    /// The arguments of `edge` for what [`Self::merge_ends`] has added.
    pub(super) fn passed_ends(&mut self, edge: &Edge) -> Result<SmallVec<[Word; 2]>> {
        let mut words = SmallVec::new();
        self.each_passed_end(edge, |_, _, _, end| words.push(end.word)).map(|()| words)
    }

    /// Hands the ends on along the only `edge` into a block.
    pub(super) fn inherit_ends(&mut self, edge: &Edge) -> Result<()> {
        self.each_passed_end(edge, Ends::set)
    }

    /// Finds the ends under those of `defined` that are limits.
    pub(super) fn clamp_limits(&mut self, defined: &[Value]) -> Result<()> {
        defined.iter().try_for_each(|&value| self.clamp(Limit::Value(value)))
    }

    pub(super) fn clamp_literal_limits(&mut self) -> Result<()> {
        self.ends.literals.clone().into_iter().try_for_each(|bits| self.clamp(Limit::Literal(bits)))
    }

    fn clamp(&mut self, limit: Limit) -> Result<()> {
        for buf in self.ends.buffers(limit) {
            let end = self.end(buf, limit)?;
            self.ends.set(buf, limit, end);
        }
        Ok(())
    }
}
