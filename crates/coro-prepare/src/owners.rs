//! Which owners reach each node of the certificate, and where shared code must ask who the owner is.

use std::collections::BTreeMap;

use coro_analysis::{Exit, Node};
use xir_analysis::Set;
use xir_analysis::dataflow::{self, Problem, Sets};
use xir_core::Func;
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::facts::{Arms, Version};
use crate::numbers::Numbers;
use crate::segments::{Seg, Segments};

pub(crate) struct Owners<'a> {
    segments: &'a Segments<'a>,
    /// The owners at each node, by number. All are empty if nothing depends on them.
    at: Sets<Node>,
}

impl<'a> Owners<'a> {
    /// `shares_coros` says whether any callee is left after inlining.
    pub(crate) fn new(segments: &'a Segments<'a>, numbers: &Numbers, shares_coros: bool) -> Self {
        let (graph, mut owners) = (segments.graph, Self { segments, at: Sets::new() });
        if shares_coros || segments.all.keys().any(|seg| owners.disagree_at(seg)) {
            let succs: Lists<Node> = graph.nodes().map(|node| graph.successors(node)).collect();
            let edges =
                graph.nodes().flat_map(|from| succs[from.index()].iter().map(move |to| (to.index(), from)));
            let preds = Lists::from_pairs(succs.len(), edges.collect::<Vec<_>>().into_iter());
            let start = |owner| Some((segments.certificate.start(owner)?, numbers.owner(owner)));
            let mut reach = Reach { preds, starts: Sets::new() };
            for (node, owner) in segments.certificate.owners().filter_map(start) {
                reach.starts[node].insert(owner);
            }
            owners.at = dataflow::solve(&succs, &reach);
        }
        owners
    }

    fn disagree_at(&self, seg: Seg) -> bool {
        let arms = |node| self.segments.graph.arms(node).iter().map(|arm| arm.index);
        let differ = |pair: &[Node]| !arms(pair[0]).eq(arms(pair[1]));
        self.segments.exit(seg) == Exit::Branch && self.segments.nodes(seg).windows(2).any(differ)
    }

    fn at_any(&self, nodes: impl IntoIterator<Item = Node>) -> Set {
        let mut all = Set::default();
        for node in nodes {
            all.unite(&self.at[node]);
        }
        all
    }

    /// The owners' choices at the end of `seg`, if they differ, and whether one owner chooses in two ways. That
    /// happens where it runs a function both as resumed and as called afresh.
    pub(crate) fn versions(&self, seg: Seg) -> (Vec<Version>, bool) {
        if !self.disagree_at(seg) {
            return (Vec::new(), false);
        }
        let (nodes, mut seen, mut twice) = (self.segments.nodes(seg), Set::default(), Set::default());
        for &node in nodes {
            twice.unite(&self.at[node].common(&seen));
            seen.unite(&self.at[node]);
        }
        let (mut by_arms, mut pairs, mut is_mixed) = (BTreeMap::<Arms, Set>::new(), Vec::new(), false);
        for &node in nodes {
            by_arms.entry(self.segments.arms([node])).or_default().unite(&self.at[node].without(&twice));
            pairs.extend(self.at[node].common(&twice).iter().map(|owner| (owner, node)));
        }
        pairs.sort_unstable();
        for same in pairs.chunk_by(|a, b| a.0 == b.0) {
            let arms = self.segments.arms(same.iter().map(|pair| pair.1));
            is_mixed |= same.iter().any(|pair| self.segments.graph.arms(pair.1).len() != arms.len());
            by_arms.entry(arms).or_default().insert(same[0].0);
        }
        let versions = by_arms.into_iter().map(|(arms, owners)| Version { arms, owners });
        let mut versions: Vec<_> = versions.filter(|version| !version.owners.is_empty()).collect();
        versions.sort_by_key(|version| version.owners.len());
        (versions, is_mixed)
    }

    /// The owners that can leave any of `funcs` by `exit`.
    fn leaving(&self, funcs: &[Func], exit: Exit) -> Set {
        let segs = funcs.iter().flat_map(|&func| self.segments.of(func));
        let nodes = segs.flat_map(|seg| self.segments.nodes(seg)).copied();
        self.at_any(nodes.filter(|&node| self.segments.graph.exit(node) == exit))
    }

    /// The segments after calls to which shared code could return with an owner that the certificate does not have
    /// there, each with the owners that it does have. `is_ready` says which sites call a plain copy of their callee.
    pub(crate) fn admitted(&self, is_ready: impl Fn(Seg) -> bool) -> SecondaryMap<Seg, Option<Set>> {
        let (segments, mut found) = (self.segments, SecondaryMap::new());
        let unwinders = self.leaving(segments.certificate.coros(), Exit::Unwind);
        for &func in segments.certificate.coros() {
            let [returning, mut unwinding] =
                [Exit::Return, Exit::Unwind].map(|exit| self.leaving(&[func], exit));
            // After a call, the code cannot tell an owner that made it from the same one resumed within it.
            if segments.of(func).any(|seg| segments.callee(seg).is_some()) {
                unwinding.unite(&returning.common(&unwinders));
            }
            for &site in segments.sites(func) {
                let Some(after) = segments.after(site) else { continue };
                let [callers, admitted] =
                    [site, after].map(|seg| self.at_any(segments.nodes(seg).iter().copied()));
                let is_exact = match is_ready(site) {
                    true => callers.is_subset(&admitted),
                    false => {
                        callers.common(&returning).is_subset(&admitted) && unwinding.is_subset(&admitted)
                    }
                };
                found[after] = (!is_exact).then_some(admitted);
            }
        }
        found
    }
}

/// Carries each owner forward from its start.
struct Reach {
    preds: Lists<Node>,
    starts: Sets<Node>,
}

impl Problem<Node> for Reach {
    const BACKWARD: bool = false;

    fn transfer(&self, node: Node, owners: &Sets<Node>) -> Set {
        let mut set = self.starts[node].clone();
        for &pred in &self.preds[node.index()] {
            set.unite(&owners[pred]);
        }
        set
    }

    fn kills(&self, _: Node, _: &mut Set) {}
}
