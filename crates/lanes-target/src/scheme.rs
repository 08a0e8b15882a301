//! Whether frames stay where they are and the tokens are swept, or move to a queue for each token.

use std::collections::BTreeSet;

use coro_abi::Interface;
use hashbrown::{HashMap, HashSet};
use xir_core::{Function, Term};

use crate::Options;
use crate::memory::{Columns, RETURNED};

/// Compaction must move at most one row for this many instructions of the routines.
const INSTRUCTIONS_PER_ROW: usize = 4;
/// The most words in a frame that is compacted, and the most rows that all routines move.
const FRAME_WORDS: usize = 64;
const ROWS: usize = 4096;

pub(crate) struct Scheme {
    pub(crate) compacts: bool,
    /// For each state from 1, those that can follow it.
    targets: Vec<Vec<u32>>,
}

impl Scheme {
    pub(crate) fn choose(routines: &[&Function], interface: &Interface, options: &Options) -> Self {
        let tokens = interface.tokens().len() as u32;
        let targets: Vec<_> = routines.iter().map(|func| results(func, tokens)).collect();
        let words = interface.frame_bytes().div_ceil(4);
        let rows = targets.iter().flatten().filter(|&&state| state != RETURNED).count() * (words + 1);
        let insts: usize = routines.iter().map(|func| func.inst_count()).sum();
        // Lanes that never part at a suspension stay together without help.
        let parts = targets.iter().any(|next| next.iter().filter(|&&state| state != RETURNED).count() > 1);
        let gains = parts && rows * INSTRUCTIONS_PER_ROW <= insts;
        Self { compacts: words <= FRAME_WORDS && rows <= ROWS && options.compact.unwrap_or(gains), targets }
    }

    /// The states that can follow `state`, with itself last.
    pub(crate) fn targets(&self, state: u32) -> impl Iterator<Item = u32> {
        let all = self.targets[state as usize - 1].iter().copied();
        all.clone().filter(move |&next| next != state).chain(all.filter(move |&next| next == state))
    }
}

/// The rows that matter to an instance in `state`.
pub(crate) fn live_rows(interface: &Interface, columns: &Columns, state: u32) -> BTreeSet<u32> {
    let mut rows = BTreeSet::from([columns.key]);
    if let Some(token) = interface.token(state) {
        rows.extend(token.live_bits().iter().flat_map(|bits| bits.start / 32..bits.end.div_ceil(32)));
        let field = interface.token_field();
        rows.extend(field.offset(0).map(|byte| byte as u32 / 4));
    }
    // Beyond the results, `%out` holds what an instance exchanges with its host at a suspension.
    if state == RETURNED && !interface.results().is_empty() || interface.port().is_some() {
        rows.extend(columns.out.clone());
    }
    rows
}

/// What `func` can return. The splitter returns a literal at each certified transition, and nowhere else.
fn results(func: &Function, tokens: u32) -> Vec<u32> {
    let (mut args, mut work) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for block in func.blocks.values() {
        if let Term::Ret(values) = &block.term {
            work.push(values[0]);
        }
        for edge in block.term.edges() {
            let params = &func.blocks[edge.to].params;
            params.iter().zip(&edge.args).for_each(|(&param, &arg)| args.entry(param).or_default().push(arg));
        }
    }
    for op in func.ops() {
        if let xir_core::Op::Select { dst, a, b, .. } = *op {
            args.insert(dst, vec![a, b]);
        }
    }
    let (mut seen, mut found) = (HashSet::new(), BTreeSet::new());
    while let Some(value) = work.pop() {
        match (func.values.constant(value), args.get(&value)) {
            _ if !seen.insert(value) => {}
            (Some(literal), _) if literal.bits() <= tokens.into() => found.extend([literal.bits() as u32]),
            (None, Some(args)) => work.extend(args),
            _ => return (0..=tokens).collect(),
        }
    }
    found.into_iter().collect()
}
