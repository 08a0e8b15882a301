//! Terminators. A `switch` becomes a binary search whose dense leaves are jump tables.

use hashbrown::HashMap;
use xir_core::Switch;

use super::function::{Lowering, Result, Unsupported, width};
use crate::{AluOp, Cond, Edge, Label, Term, Width, Word};

/// Fewer cases than this are compared one by one.
const FEWEST_IN_TABLE: usize = 4;

/// A table may have this many entries for each case, or be as small as a byte's range.
const TABLE_SLACK: u64 = 8;

/// A return of more results than this is not repeated.
const MOST_RETURNED: usize = 4;

/// A lowered `switch` on `word`.
#[derive(Clone, Copy)]
struct Search {
    word: Word,
    width: Width,
    default: Label,
}

impl Lowering<'_> {
    pub(super) fn term(&mut self, term: &xir_core::Term) -> Result<()> {
        let term = match term {
            xir_core::Term::Jump(edge) => self.jump(edge)?,
            xir_core::Term::Br(cond, [yes, no]) => {
                Term::Branch(self.test(*cond)?, [self.arm(yes)?, self.arm(no)?])
            }
            xir_core::Term::Switch(switch) => return self.switch(switch),
            xir_core::Term::Ret(values) => {
                Term::Return(values.iter().map(|&value| self.word(value)).collect::<Result<_>>()?)
            }
            xir_core::Term::Trap(kind, code) => Term::Trap(self.out.trap(*kind, *code)),
            _ => return Err(Unsupported),
        };
        self.out.finish(term);
        Ok(())
    }

    /// A jump to a block that only returns is a return, which saves a copy and a jump.
    fn jump(&mut self, edge: &xir_core::Edge) -> Result<Term> {
        let target = &self.func.blocks[edge.to];
        match &target.term {
            xir_core::Term::Ret(values) if target.insts.is_empty() && values.len() <= MOST_RETURNED => {
                let passed = |&value| {
                    target.params.iter().position(|&param| param == value).map_or(value, |at| edge.args[at])
                };
                values.iter().map(|value| self.word(passed(value))).collect::<Result<_>>().map(Term::Return)
            }
            _ => self.edge(edge).map(Term::Jump),
        }
    }

    /// A new block that only ends in `term`.
    fn landing(&mut self, term: Term) -> Label {
        let landing = self.out.block(Vec::new());
        self.out.routine.blocks[landing].term = term;
        landing
    }

    fn arm(&mut self, edge: &xir_core::Edge) -> Result<Edge> {
        if edge.args.is_empty() {
            return self.edge(edge);
        }
        Ok(match self.jump(edge)? {
            Term::Jump(edge) => edge,
            other => self.landing(other).into(),
        })
    }

    fn edge(&mut self, edge: &xir_core::Edge) -> Result<Edge> {
        let args = edge.args.iter().map(|&arg| self.word(arg)).collect::<Result<_>>()?;
        Ok(Edge { to: self.labels[edge.to].ok_or(Unsupported)?, args })
    }

    fn switch(&mut self, switch: &Switch) -> Result<()> {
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
        let cases = switch.cases().iter().copied().zip(labels.into_iter().skip(1));
        let mut cases: Vec<_> = cases.filter(|&(_, to)| to != search.default).collect();
        cases.sort_unstable();
        self.search(search, &cases);
        Ok(())
    }

    // Each level halves the cases, so the recursion is shallow.
    fn search(&mut self, search: Search, cases: &[(u64, Label)]) {
        let Search { word, width, default } = search;
        let (Some(&(first, to)), Some(&(last, _))) = (cases.first(), cases.last()) else {
            return self.out.finish(Term::Jump(default.into()));
        };
        if cases.len() < FEWEST_IN_TABLE {
            let test = self.out.cmp_imm(Cond::E, width, word, first);
            let rest = if cases.len() == 1 { default } else { self.out.block(Vec::new()) };
            self.out.finish(Term::Branch(test, [to.into(), rest.into()]));
            if cases.len() > 1 {
                self.out.enter(rest);
                self.search(search, &cases[1..]);
            }
        } else if last - first < (cases.len() as u64 * TABLE_SLACK).max(256) {
            // A few more entries cost less than a subtraction.
            let first = if first <= TABLE_SLACK { 0 } else { first };
            let index = if first == 0 { word } else { self.out.alu_imm(AluOp::Sub, width, word, first) };
            let (inside, table) =
                (self.out.cmp_imm(Cond::Be, width, index, last - first), self.out.block(Vec::new()));
            self.out.finish(Term::Branch(inside, [table.into(), default.into()]));
            let mut edges = vec![Edge::from(default); (last - first) as usize + 1];
            cases.iter().for_each(|&(case, to)| edges[(case - first) as usize] = to.into());
            self.out.enter(table);
            self.out.finish(Term::Table(index, edges));
        } else {
            let (low, high) = cases.split_at(cases.len() / 2);
            let below = self.out.cmp_imm(Cond::B, width, word, high[0].0);
            let halves = [low, high].map(|half| (self.out.block(Vec::new()), half));
            self.out.finish(Term::Branch(below, halves.map(|(label, _)| label.into())));
            for (label, half) in halves {
                self.out.enter(label);
                self.search(search, half);
            }
        }
    }
}
