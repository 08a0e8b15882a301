//! What is worked out once for each function that runs.

use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Op, Shapes, Term, Value};

/// One function's slots and switches.
#[derive(Debug, Default)]
pub(crate) struct Tables {
    /// Where each `alloca` lies among the function's slots.
    pub(crate) offsets: SecondaryMap<Value, u32>,
    pub(crate) slot_bytes: usize,
    /// Each switch's cases with their arms, sorted.
    cases: SecondaryMap<Block, Vec<(u64, usize)>>,
}

impl Tables {
    pub(crate) fn new(func: &Function, shapes: &Shapes) -> Self {
        let mut tables = Self::default();
        for (block, data) in &func.blocks {
            for inst in &data.insts {
                if let Op::Alloca { dst } = inst.op
                    && let Some(shape) = func.values.ty(dst).pointee()
                {
                    tables.offsets[dst] = tables.slot_bytes as u32;
                    tables.slot_bytes += shapes.size(shape) as usize;
                }
            }
            if let Term::Switch(switch) = &data.term {
                tables.cases[block] = switch.cases().iter().copied().zip(1..).collect();
                tables.cases[block].sort_unstable();
            }
        }
        tables
    }

    /// The arm that the switch of `block` takes for `selector`.
    pub(crate) fn arm(&self, block: Block, selector: u64) -> usize {
        let cases = &self.cases[block];
        cases.binary_search_by_key(&selector, |&(case, _)| case).map_or(0, |at| cases[at].1)
    }
}
