//! What a certificate records, and which model it is taken from.

use serde::Serialize;
use xir_core::Module;

use crate::model::Model;
use crate::{Error, Graph, Node, Owner, Segment, Transition, flow, merge, transitions};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Findings {
    pub(crate) widened: bool,
    pub(crate) graph: Graph,
    pub(crate) starts: Vec<(Owner, Node)>,
    pub(crate) transitions: Vec<Transition>,
    pub(crate) finishers: Vec<Owner>,
}

impl Findings {
    /// Ranges and words can make owners disagree on a tail that they would share. That is worth its copies only
    /// if it rules out a way to end a step.
    pub(crate) fn of(model: &Model, module: &Module, budget: usize) -> Result<Self, Error> {
        let found = Self::solve(model, module, budget)?;
        let source = instructions(model.segs.values().map(|seg| seg.segment));
        if found.widened || !model.is_refined() || found.instructions() <= source {
            return Ok(found);
        }
        let coarse = Self::solve(&model.coarser(module), module, budget)?;
        let as_good =
            !coarse.widened && coarse.transitions == found.transitions && coarse.finishers == found.finishers;
        Ok(if as_good && coarse.instructions() < found.instructions() { coarse } else { found })
    }

    fn solve(model: &Model, module: &Module, budget: usize) -> Result<Self, Error> {
        let (draft, widened) = flow::solve(model, module, budget)?;
        let (graph, starts) = merge::merge(model, &draft);
        let (transitions, finishers) = transitions::transitions(&graph, &starts, usize::MAX);
        Ok(Self { widened, graph, starts, transitions, finishers })
    }

    fn instructions(&self) -> usize {
        instructions(self.graph.nodes().map(|node| self.graph.segment(node)))
    }
}

/// Each segment counts with the call or terminator that ends it.
fn instructions(segments: impl Iterator<Item = Segment>) -> usize {
    segments.map(|segment| segment.insts().len() + 1).sum()
}
