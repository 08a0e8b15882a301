//! Strongly connected components.

use cranelift_entity::EntityRef;

use super::Lists;

/// The strongly connected components of the graph in which node `k` leads to `succs[k]`.
/// Each comes after all that it leads to: callees before their callers.
///
/// # Panics
/// If a successor has no list of its own.
pub fn sccs<N: EntityRef>(succs: &Lists<N>) -> Lists<N> {
    const UNSEEN: usize = 0;
    const DONE: usize = usize::MAX;
    // One more than the lowest place in `open` that each node is known to reach.
    let mut low = vec![UNSEEN; succs.len()];
    let (mut components, mut open, mut stack) = (Lists::default(), Vec::new(), Vec::new());
    for root in 0..succs.len() {
        let mut entering = (low[root] == UNSEEN).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                open.push(N::new(node));
                low[node] = open.len();
                stack.push((node, open.len(), 0));
            }
            let Some(&mut (node, place, ref mut arm)) = stack.last_mut() else { break };
            match succs[node].get(*arm).map(|next| next.index()) {
                Some(next) if low[next] == UNSEEN => entering = Some(next),
                Some(next) => {
                    low[node] = low[node].min(low[next]);
                    *arm += 1;
                }
                None => {
                    if low[node] == place {
                        components.push(open.drain(place - 1..).inspect(|member| low[member.index()] = DONE));
                    }
                    stack.pop();
                }
            }
        }
    }
    components
}
