//! What a certificate records, and which model it is taken from.

use serde::Serialize;

use crate::model::{Model, Routines};
use crate::transitions::Relation;
use crate::{Error, Graph, Node, Owner, Segment, flow, merge};

/// The scopes may have so many times the instructions of the source, and so many more, for arms that do not change
/// the relation.
const COPIES: usize = 8;
const FREE_COPIES: usize = 1 << 10;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Findings {
    pub(crate) widened: bool,
    pub(crate) graph: Graph,
    pub(crate) starts: Vec<(Owner, Node)>,
    /// It follows from the others.
    #[serde(skip)]
    pub(crate) relation: Relation,
}

impl Findings {
    /// Owners that disagree on a tail each get a copy of it. Ranges and words are worth any copies only if they rule
    /// out a way to end a step, and other predicates that do not are worth a bounded number.
    pub(crate) fn of(model: &Model, routines: &Routines, budget: usize) -> Result<Self, Error> {
        let mut found = Self::solve(model, routines, budget)?;
        let source = instructions(model.segs.values().map(|seg| seg.segment));
        if !model.calls_are_static {
            return Ok(found);
        }
        if !found.widened && model.is_refined() && found.instructions() > source {
            let coarse = Self::solve(&model.coarser(routines), routines, budget)?;
            let is_smaller = !coarse.widened && coarse.instructions() < found.instructions();
            if is_smaller && coarse.relation.is_same(&found.relation, budget) {
                found = coarse;
            }
        }
        if found.instructions() > COPIES * source + FREE_COPIES
            && let Some(essential) = model.essential()
        {
            let shared = Self::solve(&essential, routines, budget)?;
            if (found.widened || !shared.widened) && shared.instructions() < found.instructions() {
                found = shared;
            }
        }
        Ok(found)
    }

    pub(crate) fn solve(model: &Model, routines: &Routines, budget: usize) -> Result<Self, Error> {
        let (draft, widened) = flow::solve(model, routines, budget)?;
        let (graph, starts) = merge::merge(model, &draft);
        Ok(Self { widened, relation: Relation::new(&graph, &starts), graph, starts })
    }

    fn instructions(&self) -> usize {
        instructions(self.graph.nodes().map(|node| self.graph.segment(node)))
    }
}

/// Each segment counts with the call or terminator that ends it.
fn instructions(segments: impl Iterator<Item = Segment>) -> usize {
    segments.map(|segment| segment.insts().len() + 1).sum()
}
