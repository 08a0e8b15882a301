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

mod run;
mod uses;

use hashbrown::{HashMap, HashSet};
use xir_core::{Block, Func, Function, Op, Shapes, Value};

use run::{Run, Source};
use uses::all_uses_covered;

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
            let mut back = Run::new(resumed, shapes, witness, claim, &fixed).after(out);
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

#[cfg(test)]
mod tests;
