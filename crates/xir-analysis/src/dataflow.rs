//! A worklist solver for may-problems over sets, such as liveness.
//!
//! A sweep carries a member over one more back edge, so a nest of depth d would take d sweeps. The solver therefore
//! also uses the loop forest: a member that is anywhere in a loop, and that nothing there kills, is everywhere in it.

use xir_core::cfg::{Cfg, Lists, Loops};
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::set::Set;
use crate::worklist::Worklist;

/// Members are spread through whole loops after this many sweeps, and whenever the count has doubled.
const SPREAD: u32 = 4;

/// After this many sweeps, speed counts for more than the least solution.
const WIDEN: u32 = 4 * SPREAD;

/// For each node, the members that leave it.
pub type Sets<N> = SecondaryMap<N, Set>;

/// What the nodes do to members.
pub trait Problem<N: EntityRef> {
    /// Whether members travel against the edges.
    const BACKWARD: bool;

    /// What leaves `node`, given what leaves the others.
    fn transfer(&self, node: N, sets: &Sets<N>) -> Set;

    /// Adds to `killed` all that may not pass through `node`.
    fn kills(&self, node: N, killed: &mut Set);

    /// Adds members that would take many sweeps to find. It may add too many.
    fn widen(&self, _sets: &mut Sets<N>) {}
}

/// The graph in which node `k + 1` stands for node `k` of `succs`, and node 0 leads to them all.
pub fn rooted<N: EntityRef>(succs: &Lists<N>) -> Cfg<N> {
    let mut lists = Lists::with_capacity(succs.len() + 1, succs.len() + succs.items().len());
    // The last is searched first.
    lists.push((1..=succs.len()).rev().map(N::new));
    succs.iter().for_each(|list| lists.push(list.iter().map(|next| N::new(next.index() + 1))));
    Cfg::new(lists)
}

/// The node that `node` of a [`rooted`] graph stands for.
pub(crate) fn unrooted<N: EntityRef>(node: N) -> N {
    N::new(node.index() - 1)
}

/// The least solution of `problem` on the graph `succs`, unless [`Problem::widen`] adds more.
pub fn solve<N: EntityRef, P: Problem<N>>(succs: &Lists<N>, problem: &P) -> Sets<N> {
    let (cfg, count) = (rooted(succs), succs.len());
    let position = |at: usize| if P::BACKWARD { count - 1 - at } else { at };
    let (mut sets, mut work) = (Sets::with_capacity(count), Worklist::full(count));
    let (mut next_spread, mut nest) = (SPREAD, None);
    while let Some(at) = work.pop() {
        if work.sweep() == next_spread {
            if next_spread == WIDEN {
                problem.widen(&mut sets);
            }
            nest.get_or_insert_with(|| Nest::new(&cfg, problem)).spread(&cfg, &mut sets);
            (0..count).for_each(|at| work.push(at));
            next_spread *= 2;
        }
        let here = cfg.rpo()[1 + position(at)];
        let (node, mut set) = (unrooted(here), problem.transfer(unrooted(here), &sets));
        set.unite(&sets[node]);
        if set.len() != sets[node].len() {
            sets[node] = set;
            let next = if P::BACKWARD { cfg.preds(here) } else { cfg.succs(here) };
            let ranks = next.iter().filter_map(|&next| cfg.rank(next)?.checked_sub(1));
            ranks.for_each(|rank| work.push(position(rank as usize)));
        }
    }
    sets
}

/// The loops of a rooted graph. Each is strongly connected, even if it has several entries.
struct Nest<N: EntityRef> {
    loops: Loops<N>,
    /// For each header, what its loop kills.
    killed: Sets<N>,
}

impl<N: EntityRef> Nest<N> {
    fn new(cfg: &Cfg<N>, problem: &impl Problem<N>) -> Self {
        let (loops, mut killed) = (Loops::with_irreducible(cfg), Sets::new());
        for &node in cfg.rpo().iter().rev() {
            let Some(header) = loops.innermost(node) else { continue };
            problem.kills(unrooted(node), &mut killed[header]);
            if let Some(outer) = loops.parent(node).filter(|_| header == node) {
                let inner = killed[node].clone();
                killed[outer].unite(&inner);
            }
        }
        Self { loops, killed }
    }

    /// Collects at each header what passes through its loop, innermost first, and hands that to all the loop's nodes.
    fn spread(&self, cfg: &Cfg<N>, sets: &mut Sets<N>) {
        let mut through = Sets::<N>::new();
        for &header in cfg.rpo().iter().rev().filter(|&&node| self.loops.is_header(node)) {
            let mut set = sets[unrooted(header)].clone();
            set.unite(&through[header]);
            set.subtract(&self.killed[header]);
            if let Some(outer) = self.loops.parent(header) {
                through[outer].unite(&set);
            }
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
