//! Decides, one variable at a time, where parameters go and which definition each read sees.

use cranelift_entity::EntityRef;

use super::frontier::Frontiers;
use super::tree::{Node, Tree};
use super::{Error, Var, Variables};
use crate::cfg::Lists;
use crate::{Function, Value};

/// The joins and arguments that all variables may spend, for each block and mention in the function, and what each
/// variable adds for each of its own mentions. Pruned SSA itself can be quadratic: think of a loop over a `switch`
/// whose every arm counts in a variable of its own.
pub(super) const SHARED_FUEL: usize = 32;
const OWN_FUEL: usize = 8;

/// A live range is sought over this many edges, and [`OWN_FUEL`] more for each read.
const SHORT_RANGE: usize = 32;

/// Where a variable's value comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// Nothing has assigned it.
    Unassigned,
    /// What it holds at the end of the block of this entry of [`Plan::writes`].
    Write(u32),
    /// The parameter for this entry of [`Plan::merges`].
    Merge(u32),
}

/// A variable in a block.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub(super) var: Var,
    pub(super) node: Node,
}

#[derive(Default)]
pub(super) struct Plan {
    /// The reads that no definition precedes in their block, in preorder.
    pub(super) reads: Vec<Mention>,
    /// What each of those reads sees.
    pub(super) sources: Vec<Source>,
    /// The blocks that define each variable, in preorder.
    pub(super) writes: Vec<Mention>,
    /// The new parameters.
    pub(super) merges: Vec<Mention>,
    /// For each merge in turn, what each incoming edge passes.
    pub(super) inputs: Vec<Source>,
    /// The variables that stay in memory.
    pub(super) slotted: Vec<Var>,
}

pub(super) fn plan(
    func: &Function,
    tree: &Tree,
    variables: &Variables,
    budget: fn(usize) -> usize,
) -> Result<Plan, Error> {
    let mut plan = Plan::default();
    find_mentions(func, tree, variables, &mut plan);
    plan.sources = vec![Source::Unassigned; plan.reads.len()];
    let group = |mentions: &[Mention]| -> Lists<u32> {
        let pairs = mentions.iter().zip(0..).map(|(mention, at)| (mention.var.as_u32() as usize, at));
        Lists::from_pairs(variables.values.len(), pairs)
    };
    let (reads, writes) = (group(&plan.reads), group(&plan.writes));
    let mut placer = Placer {
        tree,
        frontiers: Frontiers::new(tree),
        fuel: budget(tree.nodes().len() + plan.reads.len() + plan.writes.len()),
        plan,
        joins: vec![None; tree.nodes().len()],
        written: vec![None; tree.nodes().len()],
        live_in: vec![None; tree.nodes().len()],
        sites: Vec::new(),
        steps: Vec::new(),
        open: Vec::new(),
        pending: Vec::new(),
    };
    for (at, (var, &variable)) in variables.values.iter().enumerate() {
        if reads[at].is_empty() || writes[at].is_empty() {
            continue;
        }
        let (merges, inputs) = (placer.plan.merges.len(), placer.plan.inputs.len());
        placer.fuel += OWN_FUEL * (reads[at].len() + writes[at].len());
        let is_placed = placer.place(var, &reads[at], &writes[at], func.values.scalar(variable).is_some());
        let plan = &mut placer.plan;
        let mut blocks = plan.merges[merges..].iter().map(|merge| tree.block(merge.node));
        if func.values.scalar(variable).is_none() {
            if let Some(block) = blocks.next() {
                return Err(Error::NotScalar { variable, block });
            }
        } else if !is_placed || blocks.any(|block| func.blocks[block].resume.is_some()) {
            plan.merges.truncate(merges);
            plan.inputs.truncate(inputs);
            plan.slotted.push(var);
        }
    }
    Ok(placer.plan)
}

fn find_mentions(func: &Function, tree: &Tree, variables: &Variables, plan: &mut Plan) {
    // For each variable, the last block that mentioned it and the last that defined it.
    let mut seen = vec![(Node::MAX, Node::MAX); variables.values.len()];
    plan.reads.reserve(tree.nodes().len());
    plan.writes.reserve(tree.nodes().len());
    for node in tree.nodes() {
        let mut mention = |value: Value, defines: bool| {
            let Some(var) = variables.get(value) else { return };
            let (mentioned, defined) = &mut seen[var.index()];
            if defines && std::mem::replace(defined, node) != node {
                plan.writes.push(Mention { var, node });
            }
            if std::mem::replace(mentioned, node) != node && !defines {
                plan.reads.push(Mention { var, node });
            }
        };
        let block = &func.blocks[tree.block(node)];
        let params = if node == Tree::ROOT { &func.params } else { &block.params };
        params.iter().for_each(|&param| mention(param, true));
        for inst in &block.insts {
            inst.op.each_use(|value| mention(value, false));
            inst.op.defs().iter().for_each(|&value| mention(value, true));
        }
        block.term.each_use(|value| mention(value, false));
    }
}

/// A block in the iterated frontier of a variable's definitions.
#[derive(Clone, Copy)]
struct Join {
    var: Var,
    /// Its merge, once a read is known to need it.
    merge: Option<u32>,
}

/// What reaches the end of a block: a write, or else whatever reaches the start of a join.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Site {
    Join(Node),
    Write(u32),
}

struct Placer<'a> {
    tree: &'a Tree,
    frontiers: Frontiers<'a>,
    fuel: usize,
    plan: Plan,
    joins: Vec<Option<Join>>,
    /// For each block, the last variable that was found to be defined there, and the last found live at its start.
    written: Vec<Option<Var>>,
    live_in: Vec<Option<Var>>,
    sites: Vec<(Node, Site)>,
    /// The nearest dominating site, as a step function of the preorder number.
    steps: Vec<(Node, Option<Site>)>,
    open: Vec<(Node, Site)>,
    /// The stack of the search for a live range.
    pending: Vec<Node>,
}

impl Placer<'_> {
    /// Says whether it finished. If `metered`, it gives up when the fuel runs out.
    fn place(&mut self, var: Var, reads: &[u32], writes: &[u32], metered: bool) -> bool {
        if !self.find_sites(var, reads, writes, metered) {
            return false;
        }
        self.index_sites();
        let mut next = self.plan.merges.len();
        for &read in reads {
            self.plan.sources[read as usize] = self.at_start(var, self.plan.reads[read as usize].node);
        }
        // Only a join that something reads has become a merge, so only live ones cost their edges.
        while let Some(&Mention { node, .. }) = self.plan.merges.get(next) {
            match self.fuel.checked_sub(self.tree.incoming(node).len()) {
                None if metered => return false,
                left => self.fuel = left.unwrap_or(0),
            }
            for &(from, _) in self.tree.incoming(node) {
                let input = self.tree.node(from).map_or(Source::Unassigned, |from| self.at_end(var, from));
                self.plan.inputs.push(input);
            }
            next += 1;
        }
        true
    }

    /// Finds the writes and joins that can matter. A definition that dominates every read hides all that is
    /// outside its subtree, and a join past the last read cannot be live.
    fn find_sites(&mut self, var: Var, reads: &[u32], writes: &[u32], metered: bool) -> bool {
        let tree = self.tree;
        let read_nodes = || reads.iter().map(|&read| self.plan.reads[read as usize].node);
        let (first, last) = (read_nodes().next(), read_nodes().next_back());
        let horizon = read_nodes().map(|node| tree.stage(node)).max();
        let defs = writes.iter().map(|&write| (self.plan.writes[write as usize].node, Site::Write(write)));
        let covers = |&node: &Node| Some(node) < first && last <= Some(tree.last(node));
        let scope = defs.clone().map(|(node, _)| node).rfind(covers).unwrap_or(Tree::ROOT);

        self.sites.clear();
        self.sites.extend(defs.filter(|(node, _)| (scope..=tree.last(scope)).contains(node)));
        let (mut next, mut is_range_known) = (0, None);
        while let Some(&(node, site)) = self.sites.get(next).filter(|_| self.fuel > 0 || !metered) {
            next += 1;
            // In a loop with many entries, the frontier of one dead join can hold most of the function.
            let is_dead = matches!(site, Site::Join(_))
                && *is_range_known.get_or_insert_with(|| self.mark_live_range(var, reads, writes))
                && self.live_in[node as usize] != Some(var);
            if node == scope || is_dead {
                continue;
            }
            self.frontiers.take(node, scope, |node| {
                self.fuel = self.fuel.saturating_sub(1);
                let join = &mut self.joins[node as usize];
                if Some(tree.stage(node)) <= horizon && join.is_none_or(|join| join.var != var) {
                    *join = Some(Join { var, merge: None });
                    self.sites.push((node, Site::Join(node)));
                }
            });
        }
        self.frontiers.restore();
        next == self.sites.len()
    }

    /// Marks the blocks at whose start `var` is live, by a search back from its reads. Gives up if they are many.
    fn mark_live_range(&mut self, var: Var, reads: &[u32], writes: &[u32]) -> bool {
        writes
            .iter()
            .for_each(|&write| self.written[self.plan.writes[write as usize].node as usize] = Some(var));
        let pending = &mut self.pending;
        pending.clear();
        pending.extend(reads.iter().map(|&read| self.plan.reads[read as usize].node));
        let mut budget = SHORT_RANGE + OWN_FUEL * reads.len();
        while let Some(node) = pending.pop() {
            if self.live_in[node as usize].replace(var) != Some(var) {
                let Some(left) = budget.checked_sub(self.tree.incoming(node).len()) else { return false };
                let preds = self.tree.incoming(node).iter().filter_map(|&(from, _)| self.tree.node(from));
                pending.extend(preds.filter(|&pred| self.written[pred as usize] != Some(var)));
                budget = left;
            }
        }
        true
    }

    fn index_sites(&mut self) {
        // A block's write sorts after its join, and so hides it.
        self.sites.sort_unstable();
        self.steps.clear();
        self.steps.push((Tree::ROOT, None));
        let end = (Node::MAX, Site::Join(Node::MAX));
        for &(node, site) in self.sites.iter().chain([&end]) {
            while let Some((closed, _)) = self.open.pop_if(|(open, _)| self.tree.last(*open) < node) {
                self.steps.push((self.tree.last(closed) + 1, self.open.last().map(|&(_, site)| site)));
            }
            self.open.push((node, site));
            self.steps.push((node, Some(site)));
        }
        self.open.clear();
    }

    fn at_start(&mut self, var: Var, node: Node) -> Source {
        match &mut self.joins[node as usize] {
            Some(join) if join.var == var => Source::Merge(*join.merge.get_or_insert_with(|| {
                self.plan.merges.push(Mention { var, node });
                self.plan.merges.len() as u32 - 1
            })),
            _ if node == Tree::ROOT => Source::Unassigned,
            _ => self.at_end(var, self.tree.idom(node)),
        }
    }

    fn at_end(&mut self, var: Var, node: Node) -> Source {
        match self.steps[self.steps.partition_point(|&(from, _)| from <= node) - 1].1 {
            Some(Site::Write(write)) => Source::Write(write),
            Some(Site::Join(join)) => self.at_start(var, join),
            None => Source::Unassigned,
        }
    }
}
