//! Solves the problems in which a member that takes any path counts, such as liveness.
//!
//! A sweep carries a member over one more edge that closes a loop, so deep nests would take as many sweeps. But a
//! member that is anywhere in a loop, and that nothing there stops, is everywhere in it.

use xir_core::cfg::{Cfg, Lists, Loops};
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::set::Set;
use crate::worklist::Worklist;

/// Members are spread through whole loops after this many sweeps, and whenever the count has doubled.
const SPREAD: u32 = 4;

/// After this many sweeps, speed counts for more than the least solution.
const GUESS: u32 = 4 * SPREAD;

/// For each node, the members that leave it.
pub(crate) type Sets<N> = SecondaryMap<N, Set>;

/// What the nodes do to members.
pub(crate) trait Problem<N: EntityRef> {
    /// Whether members travel against the edges.
    const BACKWARD: bool;

    /// What leaves `node`, given what leaves the others.
    fn transfer(&self, node: N, sets: &Sets<N>) -> Set;

    /// Adds to `stopped` all that may not pass through `node`.
    fn stops(&self, node: N, stopped: &mut Set);

    /// Adds members that would take many sweeps to find. It may add too many.
    fn guess(&self, _sets: &mut Sets<N>) {}
}

/// The graph in which node `k + 1` stands for node `k` of `succs`, and node 0 leads to them all.
pub(crate) fn rooted<N: EntityRef>(succs: &Lists<N>) -> Cfg<N> {
    let mut lists = Lists::default();
    // The last is searched first.
    lists.push((1..=succs.len()).rev().map(N::new));
    succs.iter().for_each(|list| lists.push(list.iter().map(|next| N::new(next.index() + 1))));
    Cfg::new(lists)
}

/// The node that `node` of a [`rooted`] graph stands for.
pub(crate) fn unrooted<N: EntityRef>(node: N) -> N {
    N::new(node.index() - 1)
}

pub(crate) fn solve<N: EntityRef, P: Problem<N>>(succs: &Lists<N>, problem: &P) -> Sets<N> {
    let (cfg, count) = (rooted(succs), succs.len());
    let turn = |at: usize| if P::BACKWARD { count - 1 - at } else { at };
    let (mut sets, mut work) = (Sets::with_capacity(count), Worklist::full(count));
    let (mut patience, mut nest) = (SPREAD, None);
    while let Some(at) = work.pop() {
        if work.sweep() == patience {
            if patience == GUESS {
                problem.guess(&mut sets);
            }
            nest.get_or_insert_with(|| Nest::new(&cfg, problem)).spread(&cfg, &mut sets);
            (0..count).for_each(|at| work.push(at));
            patience *= 2;
        }
        let here = cfg.rpo()[1 + turn(at)];
        let (node, mut set) = (unrooted(here), problem.transfer(unrooted(here), &sets));
        set.unite(&sets[node]);
        if set.len() != sets[node].len() {
            sets[node] = set;
            let next = if P::BACKWARD { cfg.preds(here) } else { cfg.succs(here) };
            let ranks = next.iter().filter_map(|&next| cfg.rank(next)?.checked_sub(1));
            ranks.for_each(|rank| work.push(turn(rank as usize)));
        }
    }
    sets
}

/// The loops of a rooted graph. Each is strongly connected, even if it has several entries.
struct Nest<N: EntityRef> {
    loops: Loops<N>,
    /// For each header, what its loop stops.
    stopped: Sets<N>,
}

impl<N: EntityRef> Nest<N> {
    fn new(cfg: &Cfg<N>, problem: &impl Problem<N>) -> Self {
        let (loops, mut stopped) = (Loops::with_irreducible(cfg), Sets::new());
        for &node in cfg.rpo().iter().rev() {
            let Some(header) = loops.innermost(node) else { continue };
            problem.stops(unrooted(node), &mut stopped[header]);
            if let Some(outer) = loops.parent(node).filter(|_| header == node) {
                let inner = stopped[node].clone();
                stopped[outer].unite(&inner);
            }
        }
        Self { loops, stopped }
    }

    /// Takes members out to the headers, and then in again.
    fn spread(&self, cfg: &Cfg<N>, sets: &mut Sets<N>) {
        let mut through = Sets::<N>::new();
        for &header in cfg.rpo().iter().rev().filter(|&&node| self.loops.is_header(node)) {
            let mut set = sets[unrooted(header)].clone();
            set.unite(&through[header]);
            set.subtract(&self.stopped[header]);
            self.loops.parent(header).into_iter().for_each(|outer| _ = through[outer].unite(&set));
            through[header] = set;
        }
        for &node in cfg.rpo() {
            let Some(header) = self.loops.innermost(node) else { continue };
            let mut set = through[header].clone();
            if let Some(outer) = self.loops.parent(node).filter(|_| header == node) {
                set.unite(&through[outer]);
                through[header] = set.clone();
            }
            set.unite(&sets[unrooted(node)]);
            sets[unrooted(node)] = set;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use xir_core::Block;

    use super::*;

    /// Each node stops some members, then adds others.
    struct Random {
        succs: Lists<Block>,
        acts: Vec<(Set, Set)>,
        visits: Cell<usize>,
    }

    impl Problem<Block> for Random {
        const BACKWARD: bool = true;

        fn transfer(&self, node: Block, sets: &Sets<Block>) -> Set {
            let mut set = Set::default();
            self.visits.set(self.visits.get() + 1);
            self.succs[node.index()].iter().for_each(|&next| _ = set.unite(&sets[next]));
            set.subtract(&self.acts[node.index()].0);
            set.unite(&self.acts[node.index()].1);
            set
        }

        fn stops(&self, node: Block, stopped: &mut Set) {
            stopped.unite(&self.acts[node.index()].0);
        }
    }

    /// Node `k` heads the `k`th of `count` nested loops. Some have a way to any other node.
    fn nest(count: usize, mut jumps: impl FnMut() -> Option<usize>) -> Lists<Block> {
        let ways = |at: usize| [at.checked_sub(1), Some(at + 1).filter(|&next| next < count), jumps()];
        (0..count).map(ways).map(|ways| ways.into_iter().flatten().map(Block::new)).collect()
    }

    #[test]
    fn the_solution_is_the_least() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in (1..60).cycle().take(300) {
            let succs = nest(count, || (rng.u8(..10) == 0).then(|| rng.usize(..count)));
            let mut some = || std::iter::once(rng.u32(..40)).collect();
            let acts = (0..count).map(|_| (some(), some())).collect();
            let (problem, mut least) = (Random { succs, acts, visits: Cell::new(0) }, Sets::new());
            for node in (0..count).map(Block::new).cycle().take(count * count) {
                least[node] = problem.transfer(node, &least);
            }
            assert_eq!(solve(&problem.succs, &problem), least);
        }
    }

    #[test]
    fn a_deep_nest_takes_few_sweeps() {
        let only = |member: u32| std::iter::once(member).collect();
        let acts = (0..2000).map(|depth| (only(depth + 1), only(depth))).collect();
        let problem = Random { succs: nest(2000, || None), acts, visits: Cell::new(0) };
        let ends = |problem: &Random| {
            let sets = solve(&problem.succs, problem);
            [0, 1999].map(|node| sets[Block::new(node)].len())
        };
        assert_eq!(ends(&problem), [1, 2000]);
        let acts = (0..2000).map(|depth| (Set::default(), only(depth))).collect();
        let problem = Random { acts, ..problem };
        assert_eq!(ends(&problem), [2000, 2000]);
        assert!(problem.visits.get() < 20 * 2000);
    }
}
