//! Symbolic execution of one site's way out and way back.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use xir_core::{Block, CastOp, Function, Op, Shapes, Term, Value};

use super::{BLOCK, Claim, NUMBER, Record, Witness};

/// What was stored in a range of the record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Literal(u64),
    Variable(Value),
}

pub(super) struct Run<'a> {
    func: &'a Function,
    shapes: &'a Shapes,
    witness: &'a Witness,
    claim: &'a Claim,
    fixed: &'a HashMap<Value, u64>,
    known: HashMap<Value, u64>,
    /// The arena's offset of each `ref` into it.
    places: HashMap<Value, u64>,
    /// By offset, the size and the source of each range.
    record: BTreeMap<u64, (u64, Source)>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        func: &'a Function,
        shapes: &'a Shapes,
        witness: &'a Witness,
        claim: &'a Claim,
        fixed: &'a HashMap<Value, u64>,
    ) -> Self {
        let given = match witness.record {
            Record::Block { param, .. } if func.params.contains(&param) => Some((param, BLOCK)),
            _ => None,
        };
        Self {
            func,
            shapes,
            witness,
            claim,
            fixed,
            known: HashMap::new(),
            places: given.into_iter().collect(),
            record: BTreeMap::new(),
        }
    }

    /// Starts from the record that `earlier` has written.
    pub(super) fn after(self, earlier: Self) -> Self {
        Self { record: earlier.record, ..self }
    }

    fn place(&self, ptr: Value) -> Option<u64> {
        self.fixed.get(&ptr).or_else(|| self.places.get(&ptr)).copied()
    }

    /// Runs `op` if it makes an address.
    fn address(&mut self, op: &Op) -> Option<()> {
        let (dst, offset) = match *op {
            Op::Arena { dst, .. } if self.fixed.contains_key(&dst) => return Some(()),
            Op::Arena { dst, offset } => (dst, self.number(offset)?),
            Op::View { dst, base, offset } => (dst, self.place(base)? + u64::from(offset)),
            _ => return None,
        };
        self.places.insert(dst, offset);
        Some(())
    }

    fn number(&self, value: Value) -> Option<u64> {
        self.func.values.constant(value).map(|it| it.bits()).or_else(|| self.known.get(&value).copied())
    }

    /// The offset in the record and the size of what `ptr` points to.
    fn range(&self, ptr: Value) -> Option<(u64, u64)> {
        let size = self.shapes.size(self.func.values.ty(ptr).pointee()?);
        Some((self.place(ptr)?.checked_sub(self.witness.record.start())?, size.into()))
    }

    pub(super) fn kept(&self, offset: u64, size: u64) -> Option<Source> {
        let survives = offset >= NUMBER && offset + size <= self.claim.bytes;
        self.record.get(&offset).filter(|range| survives && range.0 == size).map(|range| range.1)
    }

    pub(super) fn way_out(&mut self) -> Option<()> {
        let mut block = &self.func.blocks[self.claim.save];
        for _ in self.func.blocks.keys() {
            for inst in &block.insts {
                match inst.op {
                    Op::Store { ptr, value } | Op::Assign { ptr, src: value } => {
                        let (offset, size) = self.range(ptr)?;
                        while let Some((&start, _)) = self
                            .record
                            .range(..offset + size)
                            .next_back()
                            .filter(|(start, range)| **start + range.0 > offset)
                        {
                            self.record.remove(&start);
                        }
                        let source = self.number(value).map_or(Source::Variable(value), Source::Literal);
                        self.record.insert(offset, (size, source));
                    }
                    Op::Call(ref call) => match (self.witness.record, &call.results[..]) {
                        (Record::Stage { push, .. }, _) if call.callee == push => return Some(()),
                        (Record::Block { link, .. }, &[offset])
                            if call.callee == link && self.places.is_empty() =>
                        {
                            self.known.insert(offset, BLOCK);
                        }
                        _ => return None,
                    },
                    Op::Cast { op: CastOp::Zext, dst, a } => drop(self.known.insert(dst, self.number(a)?)),
                    ref op => self.address(op)?,
                }
            }
            match (&block.term, self.witness.record) {
                (Term::Jump(edge), _) => block = &self.func.blocks[edge.to],
                (Term::Throw(_), Record::Block { .. }) => return Some(()),
                _ => return None,
            }
        }
        None
    }

    /// The variables and slots that are restored when the site's resume block is entered.
    pub(super) fn way_back(&mut self) -> Option<HashSet<Value>> {
        let flag_at = if let Record::Stage { flag, .. } = self.witness.record { Some(flag) } else { None };
        let (mut block, mut flag, mut restored) = (Block::ENTRY, flag_at.is_some().into(), HashSet::new());
        for _ in self.func.blocks.keys() {
            if block == self.claim.resume {
                return (flag == 0).then_some(restored);
            }
            for inst in &self.func.blocks[block].insts {
                let is_flag = |ptr| flag_at.is_some() && self.place(ptr) == flag_at;
                match inst.op {
                    Op::Load { dst, ptr } if is_flag(ptr) => drop(self.known.insert(dst, flag)),
                    Op::Store { ptr, value } if is_flag(ptr) => flag = self.number(value)?,
                    Op::Load { dst, ptr: src } | Op::Assign { ptr: dst, src } => {
                        let source = self.range(src).and_then(|(offset, size)| self.kept(offset, size))?;
                        self.known.remove(&dst);
                        if let Source::Literal(bits) = source {
                            self.known.insert(dst, bits);
                        }
                        if source == Source::Variable(dst) {
                            restored.insert(dst)
                        } else {
                            restored.remove(&dst)
                        };
                    }
                    Op::Compare { op, dst, a, b } => {
                        let holds = op.eval(self.func.values.scalar(a)?, self.number(a)?, self.number(b)?);
                        self.known.insert(dst, holds.into());
                        restored.remove(&dst);
                    }
                    Op::Alloca { dst } => drop(restored.remove(&dst)),
                    ref op => self.address(op)?,
                }
            }
            let edge = match &self.func.blocks[block].term {
                Term::Jump(edge) => edge,
                Term::Br(cond, edges) => &edges[usize::from(self.number(*cond)? == 0)],
                _ => return None,
            };
            let args: Vec<_> = edge.args.iter().map(|&arg| self.number(arg)).collect();
            for (&param, arg) in self.func.blocks[edge.to].params.iter().zip(args) {
                self.known.remove(&param);
                self.known.extend(arg.map(|number| (param, number)));
                restored.remove(&param);
            }
            block = edge.to;
        }
        None
    }
}
