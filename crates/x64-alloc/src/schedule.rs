//! Orders a parallel copy.

use serde::{Deserialize, Serialize};
use x64_target::Bank;

use crate::{Loc, Step};

/// The copy of one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The word's bank.
    pub bank: Bank,
    /// Where it goes.
    pub dst: Loc,
    /// Where it comes from.
    pub src: Loc,
}

/// Steps that have the effect of doing all of `copy` at once. If a destination repeats, the steps mean nothing.
///
/// One schedule covers both banks, since a stack word may hold an integer before and a float after.
pub fn schedule(copy: impl IntoIterator<Item = Move>) -> Vec<Step> {
    let mut moves: Vec<Move> =
        copy.into_iter().filter(|it| it.dst != it.src && it.dst != Loc::Unused).collect();
    if moves.len() < 2 {
        return moves.into_iter().map(Step::Move).collect();
    }
    moves.sort_unstable_by_key(|it| it.dst);
    let overwriter = |at: usize| moves.binary_search_by_key(&moves[at].src, |it| it.dst).ok();
    // How many moves have yet to read each destination; None once it is written.
    let mut readers = vec![Some(0u32); moves.len()];
    for at in (0..moves.len()).filter_map(overwriter) {
        readers[at] = readers[at].map(|count| count + 1);
    }
    let mut steps = Vec::with_capacity(moves.len() + 1);
    for first in 0..moves.len() {
        let mut next = Some(first);
        while let Some(at) = next.filter(|&at| readers[at] == Some(0)) {
            steps.push(Step::Move(moves[at]));
            readers[at] = None;
            next = overwriter(at);
            if let Some(Some(count)) = next.map(|at| &mut readers[at]) {
                *count -= 1;
            }
        }
    }
    // Only whole cycles are left. Each starts by saving what its first move would read.
    for first in 0..moves.len() {
        if readers[first].take().is_some() {
            let Move { bank, dst, src } = moves[first];
            steps.push(Step::Save(bank, src));
            let mut next = overwriter(first);
            while let Some(at) = next.filter(|&at| readers[at].take().is_some()) {
                steps.push(Step::Move(moves[at]));
                next = overwriter(at);
            }
            steps.push(Step::Restore(bank, dst));
        }
    }
    steps
}
