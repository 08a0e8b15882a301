//! Checks that a function finds, after each site, the values that it had before. It shares only the IR with the code that
//! it checks, and reads the function before SSA construction, while a variable may have several definitions.
//!
//! For each site it runs the way out and the way back on symbols. The state maps each byte range of the record to the
//! variable or slot that was stored there; a store ends every range that it overlaps. On the way back only the flag and
//! the site's number are known, so every branch must be decided by them. A variable is *restored* if the last thing
//! written to it on the way back is its own range, whole.
//!
//! It then searches back from every use of every variable. A search that reaches a site's resume block without
//! passing a definition must find the variable restored, or passed again as a parameter.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, CastOp, Func, Function, Op, Shapes, Term, Type, Value};

/// What the producer claims of one function.
pub(super) struct Witness {
    pub(super) record: Record,
    /// The scalar parameters that the driver passes from the record, with their offsets there.
    pub(super) tags: Vec<(Value, u64)>,
    pub(super) sites: Vec<Claim>,
}

/// Where the record is.
#[derive(Clone, Copy)]
pub(super) enum Record {
    /// At `offset` in the arena until a call of `push` takes it. The flag at `flag` asks the function to resume.
    Stage { offset: u64, flag: u64, push: Func },
    /// At the offset that a call of `link` gives, or behind the parameter `param`.
    Block { link: Func, param: Value },
}

/// Stands for the unknown offset of a block.
const BLOCK: u64 = 1 << 31;

impl Record {
    fn start(self) -> u64 {
        if let Self::Stage { offset, .. } = self { offset } else { BLOCK }
    }
}

pub(super) struct Claim {
    pub(super) number: u32,
    /// How many bytes of the record are kept.
    pub(super) bytes: u64,
    pub(super) save: Block,
    pub(super) resume: Block,
}

/// The offset of the site's number in a record. Nothing may be kept before it.
const NUMBER: u64 = 4;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    #[error("site {0} does not reach the end of its way out or back by stores, loads and decided branches")]
    Path(u32),
    #[error("site {0} does not keep its number and its tags")]
    Header(u32),
    #[error("{1} is used after site {0}, but is not restored")]
    Lost(u32, Value),
}

/// Checks a function that calls enter at `called`, and resumptions at `resumed`, which may be the same.
pub(super) fn check(
    called: &Function,
    resumed: &Function,
    shapes: &Shapes,
    witness: &Witness,
) -> Result<(), Fault> {
    let (mut restored, fixed) = (HashSet::new(), fixed_places(resumed));
    for (at, claim) in witness.sites.iter().enumerate() {
        let after = |saver: &Function| {
            let mut out = Run::new(saver, shapes, witness, claim, &fixed);
            out.way_out().ok_or(Fault::Path(claim.number))?;
            let has_number = out.kept(NUMBER, 4) == Some(Source::Literal(claim.number.into()));
            if !has_number
                || witness
                    .tags
                    .iter()
                    .any(|&(tag, offset)| out.kept(offset, 4) != Some(Source::Variable(tag)))
            {
                return Err(Fault::Header(claim.number));
            }
            let mut back = Run { record: out.record, ..Run::new(resumed, shapes, witness, claim, &fixed) };
            back.way_back().ok_or(Fault::Path(claim.number))
        };
        let mut values = after(resumed)?;
        if !std::ptr::eq(called, resumed) {
            values = &values & &after(called)?;
        }
        restored.extend(values.into_iter().map(|value| (at, value)));
    }
    all_uses_covered(resumed, witness, &restored, &fixed)
}

/// The `ref`s to literal offsets of the arena that the entry block makes, and so every call has.
fn fixed_places(func: &Function) -> HashMap<Value, u64> {
    let place = |op: &Op| match *op {
        Op::Arena { dst, offset } => Some((dst, func.values.constant(offset)?.bits())),
        _ => None,
    };
    func.blocks[Block::ENTRY].insts.iter().filter_map(|inst| place(&inst.op)).collect()
}

/// What was stored in a range of the record.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Literal(u64),
    Variable(Value),
}

struct Run<'a> {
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
    fn new(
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

    fn kept(&self, offset: u64, size: u64) -> Option<Source> {
        let survives = offset >= NUMBER && offset + size <= self.claim.bytes;
        self.record.get(&offset).filter(|range| survives && range.0 == size).map(|range| range.1)
    }

    fn way_out(&mut self) -> Option<()> {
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
    fn way_back(&mut self) -> Option<HashSet<Value>> {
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

fn all_uses_covered(
    func: &Function,
    witness: &Witness,
    restored: &HashSet<(usize, Value)>,
    fixed: &HashMap<Value, u64>,
) -> Result<(), Fault> {
    let cfg = Cfg::of(func);
    // Each variable's blocks: those that read it before writing it, and those that write it.
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    let mut written_in = SecondaryMap::<Value, Option<Block>>::with_capacity(func.values.len());
    let mut is_slot = SecondaryMap::<Value, bool>::new();
    for &block in cfg.rpo() {
        let data = &func.blocks[block];
        let mut mention = |value: Value, is_write: bool| match written_in[value] {
            Some(last) if last == block => {}
            _ if is_write => {
                written_in[value] = Some(block);
                writes.push((value.index(), block));
            }
            _ if func.values.constant(value).is_none() => reads.push((value.index(), block)),
            _ => {}
        };
        data.params.iter().for_each(|&param| mention(param, true));
        for inst in &data.insts {
            match inst.op {
                Op::Alloca { dst } => is_slot[dst] = true,
                // These replace all of a slot's content.
                Op::Splat { ptr, byte: src } | Op::Assign { ptr, src } if is_slot[ptr] => {
                    mention(src, false);
                    mention(ptr, true);
                    continue;
                }
                _ => {}
            }
            inst.op.each_use(|value| mention(value, false));
            inst.op.defs().iter().for_each(|&value| mention(value, true));
        }
        data.term.each_use(|value| mention(value, false));
    }
    let [reads, writes] =
        [reads, writes].map(|pairs| Lists::from_pairs(func.values.len(), pairs.iter().copied()));
    let site_of: SecondaryMap<Block, Option<usize>> =
        witness.sites.iter().enumerate().map(|(at, claim)| (claim.resume, Some(at))).collect();
    let not_scalar =
        func.params.iter().copied().filter(|&param| !matches!(func.values.ty(param), Type::Scalar(_)));
    let passed: HashSet<Value> =
        not_scalar.chain(witness.tags.iter().map(|tag| tag.0)).chain(fixed.keys().copied()).collect();

    let (mut seen, mut defines) = (vec![None; func.blocks.len()], vec![None; func.blocks.len()]);
    let mut live_in = Vec::new();
    for value in
        func.values.keys().filter(|value| !reads[value.index()].is_empty() && !passed.contains(value))
    {
        writes[value.index()].iter().for_each(|block| defines[block.index()] = Some(value));
        let mut is_new = |block: Block| seen[block.index()].replace(value) != Some(value);
        live_in.extend(reads[value.index()].iter().copied().filter(|&block| is_new(block)));
        while let Some(block) = live_in.pop() {
            if let Some(at) = site_of[block] {
                if !restored.contains(&(at, value)) {
                    return Err(Fault::Lost(witness.sites[at].number, value));
                }
                // The site's way out reads it, and so is searched from too.
                continue;
            }
            for &pred in cfg.preds(block) {
                if defines[pred.index()] != Some(value) && is_new(pred) {
                    live_in.push(pred);
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
