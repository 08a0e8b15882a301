//! Merges the nodes whose arms agree from there on, and drops those that no owner reaches.
//!
//! A scope has one node for each point, so two cycles are equal exactly if they list the same points with the
//! same arms. Going through the components bottom-up, one look-up for each decides.

use hashbrown::HashMap;
use xir_core::cfg::{Lists, sccs};
use xir_core::entity::EntityRef;

use crate::flow::Draft;
use crate::graph::NodeData;
use crate::model::Model;
use crate::{Arm, Graph, Node, Owner, Target};

/// The smallest graph with the scopes of `draft`, and each owner's start in it.
pub(crate) fn merge(model: &Model, draft: &Draft) -> (Graph, Vec<(Owner, Node)>) {
    let succs: Lists<Node> = draft.arms.iter().map(|arms| arms.iter().filter_map(|arm| arm.node())).collect();
    let point = |node: Node| draft.point_of[node.index()];
    let (mut reached, mut copies) = (vec![false; succs.len()], vec![0u32; draft.points.count()]);
    let mut stack: Vec<Node> = draft.starts.iter().map(|&(_, start)| start).collect();
    while let Some(node) = stack.pop() {
        if !std::mem::replace(&mut reached[node.index()], true) {
            copies[point(node) as usize] += 1;
            stack.extend(&succs[node.index()]);
        }
    }

    let mut graph = Graph::default();
    let mut merged: Vec<Option<Node>> = vec![None; succs.len()];
    let mut known = HashMap::<Vec<Word>, usize>::new();
    let (mut members, mut key) = (Vec::new(), Vec::new());
    for component in sccs(&succs).iter().filter(|component| reached[component[0].index()]) {
        component.clone_into(&mut members);
        members.sort_unstable_by_key(|&node| std::cmp::Reverse(point(node)));
        let mut first = graph.nodes.len();
        if copies[point(members[0]) as usize] > 1 {
            key.clear();
            for &node in &members {
                key.push(Word::Point(point(node)));
                let leaving = |arm: &Arm| arm.node().and_then(|to| merged[to.index()]);
                key.extend(draft.arms[node.index()].iter().map(|arm| Word::Arm(arm.index, leaving(arm))));
            }
            first = *known.entry_ref(&key[..]).or_insert(first);
        }
        members.iter().zip(first..).for_each(|(node, new)| merged[node.index()] = Some(Node::new(new)));
        if first < graph.nodes.len() {
            continue;
        }
        for &node in &members {
            let start = graph.arms.len() as u32;
            let renumber = |&arm: &Arm| Arm {
                to: arm.node().and_then(|to| merged[to.index()]).map_or(arm.to, Target::Node),
                ..arm
            };
            graph.arms.extend(draft.arms[node.index()].iter().map(renumber));
            let (segment, called, exit) = draft.points.describe(model, point(node));
            let immediate = draft.immediate.contains(draft.points.parts(point(node)).0);
            graph.nodes.push(NodeData {
                segment,
                called,
                exit,
                immediate,
                arms: start..graph.arms.len() as u32,
            });
        }
        graph.components.push(graph.nodes.len() as u32);
    }
    let starts = draft.starts.iter().filter_map(|&(owner, start)| Some((owner, merged[start.index()]?)));
    (graph, starts.collect())
}

/// Part of the description of a component. An arm names its node only if it leaves the component: otherwise
/// its point and index say where it leads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Word {
    Point(u32),
    Arm(u32, Option<Node>),
}
