//! One level of the loop forest, as an acyclic graph.
//!
//! The forest is Steensgaard's. A loop is a strongly connected component, and its headers are the blocks at which it
//! is entered. Without the edges to the headers, the components of what is left are the loops within it.

use xir_core::cfg::{Cfg, Dominators, Lists, sccs};
use xir_core::entity::{EntityRef, entity_impl};

/// A block or an inner loop of one level.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Node(u32);
entity_impl!(Node);

/// Stands for the start of a turn, and leads to the headers.
pub(crate) const ROOT: Node = Node(0);

/// The body of a loop, or of the whole graph, with each inner loop contracted to a node.
pub(crate) struct Level<N> {
    /// The blocks of each node, in reverse postorder. The root has none.
    pub(crate) blocks: Lists<N>,
    /// The blocks at which each node is entered.
    pub(crate) entries: Lists<N>,
    pub(crate) is_loop: Vec<bool>,
    /// The dominator tree. Siblings are in topological order.
    pub(crate) children: Lists<Node>,
    /// Whether each node post-dominates its immediate dominator, so that the same lanes run both.
    pub(crate) shares_mask: Vec<bool>,
}

impl<N: EntityRef> Level<N> {
    /// The level of the blocks `body`. `local` is scratch space for every block of `cfg`, and is all `None`.
    pub(crate) fn new(cfg: &Cfg<N>, body: &[N], headers: &[N], local: &mut [Option<Node>]) -> Self {
        // A block of the body is numbered by its place in it. Edges to the headers leave the level, as exits do.
        body.iter().enumerate().for_each(|(at, block)| local[block.index()] = Some(Node::new(at)));
        let starts: Vec<_> = headers.iter().filter_map(|header| local[header.index()].take()).collect();
        let inner = |block: &N| cfg.succs(*block).iter().filter_map(|to| local[to.index()]);
        let succs: Lists<Node> = body.iter().map(inner).collect();
        body.iter().for_each(|block| local[block.index()] = None);

        let components = sccs(&succs);
        let count = components.len() + 1;
        let mut node = vec![ROOT; body.len()];
        for (at, members) in components.iter().enumerate() {
            members.iter().for_each(|member| node[member.index()] = Node::new(at + 1));
        }

        let mut edges: Vec<_> = starts.iter().map(|start| (ROOT.index(), node[start.index()])).collect();
        let (mut is_entry, mut is_loop, mut leaves) =
            (vec![false; body.len()], vec![false; count], vec![false; count]);
        starts.iter().for_each(|start| is_entry[start.index()] = true);
        for (at, &block) in body.iter().enumerate() {
            let from = node[at].index();
            leaves[from] |= succs[at].len() < cfg.succs(block).len();
            for to in &succs[at] {
                if node[to.index()] == node[at] {
                    is_loop[from] = true;
                } else {
                    is_entry[to.index()] = true;
                    edges.push((from, node[to.index()]));
                }
            }
        }

        let dag = Cfg::new(Lists::from_pairs(count, edges.iter().copied()));
        let (dominators, post) = (Dominators::new(&dag), post_dominators(&dag, &leaves));
        let tree = dag.rpo().iter().filter_map(|&node| Some((dominators.idom(node)?.index(), node)));
        let shares = |node| {
            dominators.idom(node).is_some_and(|idom| post.dominates(behind_sink(node), behind_sink(idom)))
        };
        let members = body.iter().enumerate().map(|(at, &block)| (node[at].index(), block));
        let entries = members.clone().zip(&is_entry).filter_map(|(member, &is)| is.then_some(member));
        Self {
            blocks: Lists::from_pairs(count, members),
            entries: Lists::from_pairs(count, entries),
            is_loop,
            children: Lists::from_pairs(count, tree),
            shares_mask: (0..count).map(Node::new).map(shares).collect(),
        }
    }
}

/// The number of `node` in the reversed graph, whose node 0 is the sink.
fn behind_sink(node: Node) -> Node {
    Node(node.0 + 1)
}

/// The sink follows each node that `leaves` the level or has no successor.
fn post_dominators(dag: &Cfg<Node>, leaves: &[bool]) -> Dominators<Node> {
    let nodes = (0..dag.node_count()).map(Node::new);
    let mut reversed = Lists::default();
    reversed.push(
        nodes.clone().filter(|&node| leaves[node.index()] || dag.succs(node).is_empty()).map(behind_sink),
    );
    nodes.for_each(|node| reversed.push(dag.preds(node).iter().copied().map(behind_sink)));
    Dominators::new(&Cfg::new(reversed))
}
