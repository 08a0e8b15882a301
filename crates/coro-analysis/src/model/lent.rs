//! Summarises which bytes of a `ref` parameter a function may write, itself or through its calls.
//!
//! A caller's field keeps its value across a call unless the summary holds it. Whatever is not plainly a read counts
//! as a write, as does all that an extern is given.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use xir_core::cfg::Cfg;
use xir_core::{Callee, FuncKind, Module};

use super::places::{Effect, Targets};

/// A summary with more ranges than this becomes their hull.
const RANGES: usize = 16;

/// A callee, and the position of one of its parameters.
pub(super) type Param = (Callee, usize);

/// How a parameter is handed on: the bytes that can be passed, and whether they are exactly the callee's pointee.
type Passed = (Range<u32>, bool);

/// The summaries that were asked for so far, and those that they depend on.
#[derive(Default)]
pub(super) struct Writes(HashMap<Param, Vec<Range<u32>>>);

impl Writes {
    /// The bytes of the pointee of `param` that a call may write.
    pub(super) fn of(&mut self, module: &Module, param: Param) -> &[Range<u32>] {
        if !self.0.contains_key(&param) {
            self.solve(module, param.0);
        }
        &self.0[&param]
    }

    /// Summarises the parameters of `start`, and of all that they are handed on to, callees first.
    fn solve(&mut self, module: &Module, start: Callee) {
        let mut graph = DiGraph::<Param, Passed>::new();
        let mut nodes = HashMap::<Param, NodeIndex>::new();
        let (mut work, mut scanned) = (vec![start], HashSet::new());
        while let Some(callee) = work.pop() {
            if !scanned.insert(callee) {
                continue;
            }
            for (at, bytes, handed) in uses(module, callee) {
                let mut node = |param| *nodes.entry(param).or_insert_with(|| graph.add_node(param));
                let Some((to, exact)) = handed else {
                    self.0.entry((callee, at)).or_default().extend((!bytes.is_empty()).then_some(bytes));
                    node((callee, at));
                    continue;
                };
                let ends = (node((callee, at)), node(to));
                graph.add_edge(ends.0, ends.1, (bytes, exact));
                work.extend((!self.0.contains_key(&to)).then_some(to.0));
            }
        }
        for component in kosaraju_scc(&graph) {
            for &node in &component {
                let mut written = self.0[&graph[node]].clone();
                for edge in graph.edges(node) {
                    let (bytes, exact) = edge.weight();
                    let inner = &self.0[&graph[edge.target()]];
                    let outer = |range: &Range<u32>| bytes.start + range.start..bytes.start + range.end;
                    written
                        .extend(inner.iter().map(|range| if *exact { outer(range) } else { bytes.clone() }));
                }
                self.0.insert(graph[node], coalesced(written));
            }
            // A pointee never grows on the way down, so around a cycle it is handed on whole.
            if component.len() > 1 {
                let written =
                    coalesced(component.iter().flat_map(|&node| self.0[&graph[node]].clone()).collect());
                self.0.extend(component.iter().map(|&node| (graph[node], written.clone())));
            }
        }
    }
}

/// A parameter's position, some of its bytes, and to whom those are handed, exactly or not, unless they are written.
type Use = (usize, Range<u32>, Option<(Param, bool)>);

/// What `callee` does to each `ref` parameter. Every one of them has a use of no bytes.
fn uses(module: &Module, callee: Callee) -> Vec<Use> {
    let func = module.signature(callee);
    let size = |(at, ty): (usize, xir_core::Type)| Some((at, module.shapes.size(ty.pointee()?)));
    let refs = func.param_types().enumerate().filter_map(size);
    let mut uses = Vec::new();
    for (at, size) in refs {
        uses.push((at, 0..0, None));
        match callee {
            Callee::Table(_) => {
                uses.extend(
                    module.callees(callee).map(|entry| (at, 0..size, Some(((entry.into(), at), true)))),
                );
            }
            Callee::Func(_) if func.kind == FuncKind::Extern => uses.push((at, 0..size, None)),
            Callee::Func(_) => {}
        }
    }
    if matches!(callee, Callee::Func(_)) && func.kind != FuncKind::Extern {
        let positions: HashMap<_, _> = func.params.iter().copied().zip(0..).collect();
        Targets::of(func, Cfg::of(func).rpo(), &module.shapes, |target, size, effect| {
            let Some(&at) = positions.get(&target.root()) else { return };
            match effect {
                Effect::Load(_) => {}
                Effect::Store | Effect::Write => uses.push((at, target.bytes(size), None)),
                Effect::Pass(param) => uses.push((at, target.bytes(size), Some((param, target.is_exact())))),
            }
        });
    }
    uses
}

fn coalesced(mut ranges: Vec<Range<u32>>) -> Vec<Range<u32>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    if ranges.len() > RANGES {
        ranges[0].end = ranges[ranges.len() - 1].end;
        ranges.truncate(1);
    }
    ranges
}
