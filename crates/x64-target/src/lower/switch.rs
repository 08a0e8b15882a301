//! A `switch` becomes a binary search over runs of cases, whose dense leaves are jump tables.

use hashbrown::HashMap;
use xir_core::Switch;

use super::function::{Lowering, Result, width};
use crate::{AluOp, Cond, Edge, Label, Term, Test, Width, Word};

/// Fewer runs than this are tested one by one.
const MIN_IN_TABLE: usize = 4;

/// A table may have this many entries for each run, or be as small as a byte's range.
const TABLE_SLACK: u64 = 8;

/// A lowered `switch` on `word`.
#[derive(Clone, Copy)]
struct Search {
    word: Word,
    width: Width,
    default: Label,
}

/// Consecutive cases with one target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    first: u64,
    last: u64,
    to: Label,
}

impl Lowering<'_> {
    pub(super) fn switch(&mut self, switch: &Switch) -> Result<()> {
        // An arm with arguments gets a block of its own to pass them; equal arms share it.
        let mut landings = HashMap::new();
        let mut labels = Vec::with_capacity(switch.edges().len());
        for arm in switch.edges() {
            let label = match landings.get(&(arm.to, &arm.args)) {
                _ if arm.args.is_empty() => self.edge(arm)?.to,
                Some(&landing) => landing,
                None => {
                    let landing = self.jump(arm).map(|term| self.landing(term))?;
                    *landings.entry((arm.to, &arm.args)).or_insert(landing)
                }
            };
            labels.push(label);
        }
        let search = Search {
            word: self.word(switch.value)?,
            width: width(self.scalar(switch.value)?),
            default: labels[0],
        };
        let cases = switch.cases().iter().zip(&labels[1..]).filter(|&(_, &to)| to != search.default);
        let mut runs: Vec<_> = cases.map(|(&case, &to)| Run { first: case, last: case, to }).collect();
        runs.sort_unstable();
        runs.dedup_by(|next, run| {
            let continues = next.to == run.to && next.first - 1 == run.last;
            run.last += u64::from(continues);
            continues
        });
        self.search(search, 0, &runs);
        Ok(())
    }

    /// Finds the run of a word that is at least `least`. Each level halves the runs, so the recursion is shallow.
    fn search(&mut self, search: Search, least: u64, runs: &[Run]) {
        let Search { word, width, default } = search;
        let (Some(&run), Some(&Run { last, .. })) = (runs.first(), runs.last()) else {
            return self.out.finish(Term::Jump(default.into()));
        };
        if runs.len() < MIN_IN_TABLE {
            let test = self.is_in(search, least, run);
            let rest = if runs.len() == 1 { default } else { self.out.block(Vec::new()) };
            self.out.finish(Term::Branch(test, [run.to.into(), rest.into()]));
            if runs.len() > 1 {
                self.out.enter(rest);
                self.search(search, if run.first == least { run.last + 1 } else { least }, &runs[1..]);
            }
        } else if last - run.first < (runs.len() as u64 * TABLE_SLACK).max(256) {
            // A few more entries cost less than a subtraction.
            let first = if run.first <= TABLE_SLACK { 0 } else { run.first };
            let (index, inside) = self.offset(search, first, last);
            let table = self.out.block(Vec::new());
            self.out.finish(Term::Branch(inside, [table.into(), default.into()]));
            let mut edges = vec![Edge::from(default); (last - first) as usize + 1];
            for run in runs {
                edges[(run.first - first) as usize..=(run.last - first) as usize].fill(run.to.into());
            }
            self.out.enter(table);
            self.out.finish(Term::Table(index, edges));
        } else {
            let (low, high) = runs.split_at(runs.len() / 2);
            let below = self.out.cmp_imm(Cond::B, width, word, high[0].first);
            let halves = [(least, low), (high[0].first, high)].map(|half| (self.out.block(Vec::new()), half));
            self.out.finish(Term::Branch(below, halves.map(|(label, _)| label.into())));
            for (label, (least, half)) in halves {
                self.out.enter(label);
                self.search(search, least, half);
            }
        }
    }

    fn is_in(&mut self, search: Search, least: u64, run: Run) -> Test {
        if run.first == run.last {
            return self.out.cmp_imm(Cond::E, search.width, search.word, run.first);
        }
        self.offset(search, if run.first == least { 0 } else { run.first }, run.last).1
    }

    /// How far the word is past `first`, and the test of whether it is from there up to `last`.
    fn offset(&mut self, Search { word, width, .. }: Search, first: u64, last: u64) -> (Word, Test) {
        let offset = if first == 0 { word } else { self.out.alu_imm(AluOp::Sub, width, word, first) };
        (offset, self.out.cmp_imm(Cond::Be, width, offset, last - first))
    }
}
