//! Finds the block parameters that always equal another value.

use xir_core::entity::EntityRef;
use xir_core::{Block, Function, Value};

use crate::edit::{Incoming, Renames, same};
use crate::invoke::outcome_of;

/// How often the optimistic guesses may be revised. Each sweep settles at least one more level of loops.
const SWEEPS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Not reached yet, so assumed to agree with anything.
    Unseen,
    Equals(Value),
    /// Stands for itself, as every value that is not a parameter does.
    Distinct,
}

/// What each redundant parameter equals. It sees through cycles of parameters that only pass one value round.
pub(crate) fn find_redundant(func: &Function) -> Renames {
    let mut renames = Renames::new(&func.values);
    let blocks: Vec<Block> = func.blocks.keys().filter(|&id| !func.blocks[id].params.is_empty()).collect();
    if blocks.is_empty() {
        return renames;
    }
    let mut solver =
        Solver { func, incoming: Incoming::new(func), states: vec![State::Distinct; func.values.len()] };
    let params = || blocks.iter().flat_map(|&id| &func.blocks[id].params);
    params().for_each(|param| solver.states[param.index()] = State::Unseen);
    let cyclic = blocks.iter().any(|&id| solver.incoming.is_reentered(id));
    if !(cyclic && (0..SWEEPS).any(|_| !solver.sweep(&blocks, true))) {
        solver.sweep(&blocks, false);
    }
    let mut columns = Vec::new();
    for &id in &blocks {
        for &param in &func.blocks[id].params {
            if let State::Equals(value) = solver.states[param.index()] {
                renames.set(param, renames.get(value));
            }
        }
        solver.merge_twins(id, &mut renames, &mut columns);
    }
    renames
}

struct Solver<'a> {
    func: &'a Function,
    incoming: Incoming,
    states: Vec<State>,
}

impl Solver<'_> {
    /// Recomputes every state, and says whether one changed. Unless `optimistic`, it assumes nothing about
    /// the values that come round a cycle, so one sweep is final.
    fn sweep(&mut self, blocks: &[Block], optimistic: bool) -> bool {
        let (mut changed, mut next) = (false, Vec::new());
        for &id in blocks {
            let params = &self.func.blocks[id].params;
            next.clear();
            next.resize(params.len(), State::Unseen);
            for arm in &self.incoming[id] {
                let (trusted, outcome) =
                    (optimistic || arm.from < id, outcome_of(&self.func.blocks[arm.from]));
                for ((state, &param), &arg) in next.iter_mut().zip(params).zip(&arm.edge(self.func).args) {
                    if arg != param {
                        let may_equal = trusted && !outcome.contains(&arg);
                        *state = if may_equal { self.meet(*state, param, arg) } else { State::Distinct };
                    }
                }
            }
            for (param, &state) in params.iter().zip(&next) {
                changed |= std::mem::replace(&mut self.states[param.index()], state) != state;
            }
        }
        changed
    }

    #[inline]
    fn meet(&self, state: State, param: Value, arg: Value) -> State {
        let arg = match self.states[arg.index()] {
            State::Unseen => return state,
            State::Equals(value) => value,
            State::Distinct => arg,
        };
        match state {
            _ if arg == param => state,
            State::Unseen => State::Equals(arg),
            State::Equals(value) if same(&self.func.values, value, arg) => state,
            _ => State::Distinct,
        }
    }

    /// Renames each parameter of `id` that every edge gives the same as an earlier one.
    fn merge_twins(&self, id: Block, renames: &mut Renames, columns: &mut Vec<(u64, usize)>) {
        let (func, params) = (self.func, &self.func.blocks[id].params);
        if params.len() < 2 {
            return;
        }
        // What an edge passes, where a parameter that is passed back to itself matches another that is.
        let passed = |renames: &Renames, args: &[Value], at: usize| match renames.get(args[at]) {
            arg if arg == params[at] => (0, 0),
            arg => func
                .values
                .constant(arg)
                .map_or((1, arg.index() as u64), |it| (2 + it.ty() as u64, it.bits())),
        };
        let rows = || self.incoming[id].iter().map(|arm| &arm.edge(func).args[..]);
        columns.clear();
        for at in (0..params.len()).filter(|&at| self.states[params[at].index()] == State::Distinct) {
            let mix = |hash: u64, (kind, bits): (u64, u64)| {
                (hash.rotate_left(23) ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ kind
            };
            columns.push((rows().map(|args| passed(renames, args, at)).fold(0, mix), at));
        }
        columns.sort_unstable();
        for group in columns.chunk_by(|a, b| a.0 == b.0) {
            let first = group[0].1;
            for &(_, at) in &group[1..] {
                if rows().all(|args| passed(renames, args, at) == passed(renames, args, first)) {
                    renames.set(params[at], params[first]);
                }
            }
        }
    }
}
