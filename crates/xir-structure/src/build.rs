//! The steps of a nest: each level's dominator tree in preorder.
//!
//! With siblings in topological order, that preorder is topological too. A node gets a scope that holds all it
//! dominates, since no lane can wait there unless one ran the node. It needs none if it shares its dominator's mask.

use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::EntityRef;

use crate::level::{Level, Node, ROOT};
use crate::{Guard, MAX_DEPTH, Step};

/// Loops nest at most this deep. Each level looks at all the edges within it, so this bounds time and recursion.
const LOOP_DEPTH: usize = 12;

/// Below this many scopes, a node's scope does not hold what it dominates. The rest of [`MAX_DEPTH`] is for
/// loops, each within an `If`, and for the `If` of a single block.
const TREE_DEPTH: usize = MAX_DEPTH - 2 * LOOP_DEPTH - 1;

pub(crate) fn structure<N: EntityRef>(cfg: &Cfg<N>, tree_depth: usize) -> (Vec<Step<N>>, Lists<N>) {
    let local = vec![None; cfg.node_count()];
    let mut builder = Builder {
        cfg,
        steps: Vec::new(),
        guards: Lists::default(),
        local,
        depth: 0,
        loops: 0,
        tree_depth: tree_depth.min(TREE_DEPTH),
    };
    if let Some(&entry) = cfg.rpo().first() {
        if cfg.preds(entry).is_empty() {
            builder.level(cfg.rpo(), &[entry]);
        } else {
            builder.repeat(cfg.rpo(), &[entry]);
        }
    }
    (builder.steps, builder.guards)
}

struct Builder<'a, N> {
    cfg: &'a Cfg<N>,
    steps: Vec<Step<N>>,
    guards: Lists<N>,
    local: Vec<Option<Node>>,
    /// How many scopes are open, and how many of them are loops.
    depth: usize,
    loops: usize,
    tree_depth: usize,
}

enum Task {
    /// Emit a node, whose dominator's scope is still open if the flag is set.
    Visit(Node, bool),
    Close,
}

impl<N: EntityRef> Builder<'_, N> {
    fn level(&mut self, body: &[N], headers: &[N]) {
        let level = Level::new(self.cfg, body, headers, &mut self.local);
        let children = |node: Node, nested| {
            level.children[node.index()].iter().rev().map(move |&child| Task::Visit(child, nested))
        };
        let mut tasks: Vec<_> = children(ROOT, true).collect();
        while let Some(task) = tasks.pop() {
            let Task::Visit(node, nested) = task else {
                self.close(Step::EndIf);
                continue;
            };
            let (blocks, entries) = (&level.blocks[node.index()], &level.entries[node.index()]);
            let guarded = !(nested && level.shares_mask[node.index()]);
            let holds_children = !guarded || nested && self.depth < self.tree_depth;
            if guarded {
                self.open(Step::If, entries);
            }
            if level.is_loop[node.index()] {
                self.repeat(blocks, entries);
            } else {
                self.steps.push(Step::Block(blocks[0]));
            }
            match (guarded, holds_children) {
                (true, true) => tasks.push(Task::Close),
                (true, false) => self.close(Step::EndIf),
                (false, _) => {}
            }
            tasks.extend(children(node, holds_children));
        }
    }

    fn repeat(&mut self, body: &[N], entries: &[N]) {
        self.loops += 1;
        let mut headers = entries.to_vec();
        if self.loops == LOOP_DEPTH {
            // Every cycle has a retreating edge. With their targets as headers, no inner loop is left.
            let rank = |block| self.cfg.rank(block);
            let retreats = |&to: &N| self.cfg.preds(to).iter().any(|&from| rank(from) >= rank(to));
            headers.extend(body.iter().copied().filter(retreats));
            headers.sort_by_key(|&header| rank(header));
            headers.dedup();
        }
        let guard = self.open(Step::Loop, &headers);
        self.level(body, &headers);
        self.close(Step::EndLoop(guard));
        self.loops -= 1;
    }

    fn open(&mut self, step: fn(Guard) -> Step<N>, blocks: &[N]) -> Guard {
        let guard = Guard::new(self.guards.len());
        self.guards.push(blocks.iter().copied());
        self.steps.push(step(guard));
        self.depth += 1;
        guard
    }

    fn close(&mut self, step: Step<N>) {
        self.steps.push(step);
        self.depth -= 1;
    }
}
