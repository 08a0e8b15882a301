//! Whether frames stay where they are and the tokens are swept, or move to a queue for each token.

use std::collections::BTreeSet;
use std::ops::Range;

use coro_abi::Interface;
use hashbrown::{HashMap, HashSet};
use xir_analysis::places::Places;
use xir_core::{Function, Op, Shapes, Term, Value};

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
    /// The token's bytes in the frame, if nothing reads them. A lane's state says the same, so they need not be stored.
    unread_token: Option<Range<u32>>,
}

impl Scheme {
    pub(crate) fn choose(
        routines: &[&Function],
        shapes: &Shapes,
        interface: &Interface,
        options: &Options,
    ) -> Self {
        let tokens = interface.tokens().len() as u32;
        let targets: Vec<_> = routines.iter().map(|func| results(func, tokens)).collect();
        let words = interface.frame_bytes().div_ceil(4);
        let rows = targets.iter().flatten().filter(|&&state| state != RETURNED).count() * (words + 1);
        let insts: usize = routines.iter().map(|func| func.inst_count()).sum();
        // Lanes that never part at a suspension stay together without help.
        let parts = targets.iter().any(|next| next.iter().filter(|&&state| state != RETURNED).count() > 1);
        let gains = parts && rows * INSTRUCTIONS_PER_ROW <= insts;
        let field = interface.token_field();
        let token = field
            .offset(0)
            .filter(|_| field.bits().is_multiple_of(8))
            .map(|at| at as u32..at as u32 + field.bits() / 8);
        let unread_token = token.filter(|bytes| !routines.iter().any(|func| reads(func, shapes, bytes)));
        Self {
            unread_token,
            compacts: words <= FRAME_WORDS && rows <= ROWS && options.compact.unwrap_or(gains),
            targets,
        }
    }

    /// Whether a store to `ptr` sets only what nothing reads.
    pub(crate) fn omits_store(&self, func: &Function, places: &Places, ptr: Value) -> bool {
        places
            .get(ptr)
            .is_some_and(|place| place.root == func.params[0] && Some(place.extent()) == self.unread_token)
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

/// Whether `func` may read these `bytes` of the frame, or lend them to code that does.
fn reads(func: &Function, shapes: &Shapes, bytes: &Range<u32>) -> bool {
    let (places, mut found) = (Places::new(func, shapes), false);
    for op in func
        .ops()
        .filter(|op| !matches!(op, Op::Store { .. } | Op::View { .. } | Op::Gep { .. } | Op::RefCast { .. }))
    {
        op.each_use(|value| {
            let extent =
                places.get(value).filter(|place| place.root == func.params[0]).map(|place| place.extent());
            found |= extent.is_some_and(|extent| extent.start < bytes.end && bytes.start < extent.end);
        });
    }
    found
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
        if let Op::Select { dst, a, b, .. } = *op {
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
