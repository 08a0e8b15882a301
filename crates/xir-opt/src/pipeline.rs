//! The passes over one function, in order.
//!
//! Each pass takes a function in \*canonical\* form: every block is reachable, and blocks are numbered in reverse postorder.
//! So counting upward meets definitions before their uses, and only an edge that closes a cycle leads
//! downward. A pass that changes the edges says so, and is followed by [`simplify_cfg`].

use xir_core::entity::PrimaryMap;
use xir_core::{FuncTable, FuncTableData, Function, Shapes, Table, TableData};

use crate::calls::Effects;
use crate::control::{
    convert_to_selects, copy_tails, merge_range_tests, simplify_cfg, thread_jumps, thread_reentries,
};
use crate::edit::has_cycle;
use crate::invoke::branch_on_throws;
use crate::loops::{hoist, rotate, unroll};
use crate::memory::{delay_loads, promote, remove_dead_stores};
use crate::{dead, params, simplify, sink};

/// What a pass may know about the rest of the module.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) shapes: &'a Shapes,
    pub(crate) tables: &'a PrimaryMap<Table, TableData>,
    pub(crate) func_tables: &'a PrimaryMap<FuncTable, FuncTableData>,
    pub(crate) effects: &'a Effects,
    /// Whether a `ref` parameter may be the same memory as a buffer.
    pub(crate) refs_alias_buffers: bool,
}

/// A function with more instructions is only promoted, threaded and cleaned. It fits no cache, neither while it is
/// compiled, on one thread, nor while it runs.
const HUGE: usize = 200_000;
/// The same for a function without a cycle, in which no instruction runs twice in a call.
const HUGE_ACYCLIC: usize = 20_000;

/// How many levels of a nest of tiny loops are unrolled.
const UNROLLED_LEVELS: usize = 2;

/// How often folding and jump threading may feed each other. A round removes at least one level of the dispatch in
/// a nest of inlined generators.
const SETTLING_ROUNDS: usize = 4;
/// A function of at most this many instructions gets all those rounds.
const SMALL_FUNCTION: usize = 2_000;
/// A larger one gets another only if the last removed one instruction in this many. In a long chain of inlined
/// continuations, each round sweeps the whole function and removes almost nothing.
const MIN_GAIN_DIVISOR: usize = 32;

pub(crate) fn run(func: &mut Function, cx: Context) {
    simplify_cfg(func);
    promote(func, cx);
    separate_outcomes(func, cx);
    let is_worth_reshaping = |func: &Function| {
        let size = func.inst_count();
        size <= HUGE_ACYCLIC || (size <= HUGE && has_cycle(func))
    };
    // Threading is worth it at any size, since it removes the dispatch between inlined continuations.
    reshape(func, thread_jumps);
    // Most diamonds are plain to see at once, and one that is found later costs a second sweep.
    if is_worth_reshaping(func) {
        reshape(func, |func| convert_to_selects(func, cx));
    }
    let unsettled = clean(func, cx);
    if is_worth_reshaping(func) {
        restructure(func, cx, unsettled);
        reshape(func, merge_range_tests);
        remove_dead_stores(func, cx);
        sink::run(func, cx);
        if has_cycle(func) {
            reshape(func, |func| hoist(func, cx));
            if reshape(func, thread_reentries) {
                dead::remove(func, cx, &Default::default());
            }
        }
        reshape(func, copy_tails);
        delay_loads(func, cx);
        func.compact();
    }
    separate_outcomes(func, cx);
}

/// Gives the two outcomes of each `try call` paths of their own, as far as the branch that tells them apart.
fn separate_outcomes(func: &mut Function, cx: Context) {
    if branch_on_throws(func, cx) {
        simplify_cfg(func);
        reshape(func, thread_jumps);
    }
}

/// Jump threading and if-conversion. Says whether anything changed.
fn shorten_branches(func: &mut Function, cx: Context) -> bool {
    reshape(func, thread_jumps) | reshape(func, |func| convert_to_selects(func, cx))
}

fn restructure(func: &mut Function, cx: Context, mut unsettled: bool) {
    unsettled |= shorten_branches(func, cx);
    for _ in 0..UNROLLED_LEVELS {
        if !(has_cycle(func) && reshape(func, unroll)) {
            break;
        }
        unsettled = clean(func, cx);
    }
    unsettled |= has_cycle(func) && reshape(func, rotate);
    // Folding may have turned indices into literals.
    unsettled |= promote(func, cx);
    for _ in 0..SETTLING_ROUNDS {
        if !unsettled {
            return;
        }
        let before = func.inst_count();
        unsettled = clean(func, cx);
        if before > SMALL_FUNCTION && func.inst_count() > before - before / MIN_GAIN_DIVISOR {
            return;
        }
        unsettled |= shorten_branches(func, cx);
    }
    if unsettled {
        clean(func, cx);
    }
}

/// Folds and removes what it can. Says whether branches went away, so that more may be possible.
pub(crate) fn clean(func: &mut Function, cx: Context) -> bool {
    let renames = params::find_redundant(func);
    let outcome = simplify::run(func, cx, renames);
    if outcome.cut_edges {
        simplify_cfg(func);
    }
    dead::remove(func, cx, &outcome.checked);
    let folded = simplify_cfg(func);
    if folded {
        dead::remove(func, cx, &outcome.checked);
    }
    outcome.cut_edges | folded
}

/// Runs a pass over the edges, and says whether it changed any.
fn reshape(func: &mut Function, pass: impl FnOnce(&mut Function) -> bool) -> bool {
    let changed = func.blocks.len() > 1 && pass(func);
    if changed {
        simplify_cfg(func);
    }
    changed
}
