//! The call graph.

use hashbrown::HashMap;
use petgraph::graph::{DiGraph, NodeIndex};
use xir_core::Func;

/// Who calls whom, among the functions that some roots reach.
#[derive(Clone, Debug)]
pub struct CallGraph(DiGraph<Func, ()>);

impl CallGraph {
    /// The graph that `roots` reach, where `callees` lists the calls of a function that count.
    pub fn new<I: IntoIterator<Item = Func>>(
        roots: impl IntoIterator<Item = Func>,
        mut callees: impl FnMut(Func) -> I,
    ) -> Self {
        let (mut graph, mut nodes) = (DiGraph::new(), HashMap::new());
        let mut node =
            |graph: &mut DiGraph<_, _>, func| *nodes.entry(func).or_insert_with(|| graph.add_node(func));
        for root in roots {
            node(&mut graph, root);
        }
        let mut visited = 0;
        while visited < graph.node_count() {
            let caller = NodeIndex::new(visited);
            for callee in callees(graph[caller]) {
                let callee = node(&mut graph, callee);
                graph.add_edge(caller, callee, ());
            }
            visited += 1;
        }
        Self(graph)
    }

    /// Every function, after those that it calls as far as recursion allows.
    pub fn bottom_up(&self) -> impl DoubleEndedIterator<Item = Func> {
        // Unlike `tarjan_scc`, this does not recurse.
        petgraph::algo::kosaraju_scc(&self.0).into_iter().flatten().map(|node| self.0[node])
    }
}
