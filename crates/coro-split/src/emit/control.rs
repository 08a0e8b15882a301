//! Blocks and branches.

use coro_check::Mark;
use coro_prepare::{CoroId, Version};
use xir_analysis::liveness::Vertex;
use xir_core::{BinOp, Block, Edge, Scalar, Switch, Term, Value};

use super::Emitter;
use crate::driver;

impl Emitter<'_> {
    /// Emits `vertex` into the current block, and with it whatever only it leads to.
    pub(super) fn vertex(&mut self, first: Vertex) {
        let mut next = Some(first);
        while let Some((vertex, block)) =
            next.and_then(|vertex| Some((vertex, self.plan.flow[vertex].block?)))
        {
            self.mark(Mark::Start(block));
            self.owner_at_start(block);
            self.instructions(vertex, block);
            self.store_at_end(vertex);
            self.w.pos = self.coro.func.blocks[block].term_pos;
            next = self.terminator(vertex, block);
        }
    }

    fn mark(&mut self, mark: Mark) {
        self.origins.marks.push((self.w.block, self.w.next_index(), mark));
    }

    fn owner_at_start(&mut self, block: Block) {
        if let Some((owner, slot)) = self.abi.new_owner(self.coro.coro, block).zip(self.roles.owner) {
            let owner = self.w.literal(Scalar::I32, owner.into());
            self.w.store(slot, owner);
        }
        if let Some(admitted) = &self.coro.coro.blocks[block].admits {
            let (owner, rest, refusal) = (self.owner(), self.w.func.add_block(), self.w.refusal());
            self.w.switch(owner, refusal.into(), admitted.iter().map(|owner| (owner, rest)));
            self.w.block = rest;
        }
    }

    fn owner(&mut self) -> Value {
        self.w.load(Scalar::I32, self.roles.owner.expect("a coro that asks for the owner has its slot"))
    }

    /// Ends `block`, unless the vertex that it returns follows at once.
    fn terminator(&mut self, vertex: Vertex, block: Block) -> Option<Vertex> {
        let exit = self.abi.fusion.exit(self.coro.coro, block);
        if self.coro.blocks[block].callee.is_some() && !self.call(vertex, block) {
            return None;
        }
        match (&self.coro.body.func.blocks[block].term, exit) {
            (Term::Suspend(suspend), Some(point)) => self.suspend(vertex, point, suspend),
            (Term::Ret(values), _) => self.ret(values),
            (trap @ Term::Trap(..), _) => self.w.end(trap.clone()),
            (term, _) => {
                if let Some(field) = self.abi.interface.counter().filter(|_| matches!(term, Term::Suspend(_)))
                {
                    let counter = driver::out_field(&mut self.w, self.roles, field);
                    let count = self.w.load(Scalar::I64, counter);
                    let count = self.w.with(BinOp::Add, count, 1);
                    self.w.store(counter, count);
                }
                let (facts, owner) = (&self.coro.coro.blocks[block], self.plan.owners[vertex]);
                match owner.map_or(&facts.arms[..], |owner| facts.arms_of(owner)) {
                    _ if owner.is_none() && !facts.versions.is_empty() => {
                        self.by_owner(vertex, term, &facts.versions)
                    }
                    &[arm] => return self.jump(vertex, term, arm),
                    arms => self.branch(vertex, term, arms),
                }
            }
        }
        None
    }

    fn ret(&mut self, values: &[Value]) {
        let values: Vec<_> = values.iter().map(|&value| self.value(value)).collect();
        match &mut self.tile {
            Some(tile) if self.coro.id == CoroId::ROOT => {
                driver::finish(self.abi, &mut self.w, self.roles, tile, &values);
            }
            _ => {
                let status = self.roles.status.then(|| self.w.literal(Scalar::I32, 0));
                self.w.ret(status.into_iter().chain(values));
            }
        }
    }

    fn target(&self, vertex: Vertex, arm: u32) -> Vertex {
        // Only a link that is not an arm can follow the arms.
        let links = &self.plan.flow[vertex].links;
        links[links.partition_point(|link| link.arm.is_some_and(|other| other < arm))].to
    }

    fn jump(&mut self, vertex: Vertex, term: &Term, arm: u32) -> Option<Vertex> {
        let (to, edge) = (self.target(vertex, arm), &term.edges()[arm as usize]);
        self.mark(Mark::Arm(arm));
        if self.pred_counts[to] == 1 && self.passed(to, edge).next().is_none() {
            return Some(to);
        }
        let edge = self.edge(vertex, term, arm);
        self.w.end(Term::Jump(edge));
        None
    }

    /// Goes on at `to`, which takes no arguments.
    pub(super) fn go_to(&mut self, to: Vertex) {
        if self.pred_counts[to] == 1 {
            self.vertex(to);
        } else {
            let to = self.block_of(to);
            self.w.end(Term::Jump(to.into()));
        }
    }

    fn branch(&mut self, vertex: Vertex, term: &Term, arms: &[u32]) {
        arms.iter().take(1).for_each(|&arm| self.mark(Mark::Arm(arm)));
        let term = match (term, arms) {
            (_, &[arm]) => Term::Jump(self.edge(vertex, term, arm)),
            (&Term::Br(cond, _), [_, _]) => {
                Term::Br(self.value(cond), [0, 1].map(|arm| self.edge(vertex, term, arm)))
            }
            // If the default cannot run, the first case that can takes its place.
            (Term::Switch(switch), [default, cases @ ..]) => {
                let (value, default) = (self.value(switch.value), self.edge(vertex, term, *default));
                let case = |&arm: &u32| (switch.cases()[arm as usize - 1], self.edge(vertex, term, arm));
                Term::Switch(Switch::new(value, default, cases.iter().map(case)))
            }
            _ => Term::Jump(self.w.refusal().into()),
        };
        self.w.end(term);
    }

    /// Where owners that share this block choose differently, asks who the owner is.
    fn by_owner(&mut self, vertex: Vertex, term: &Term, versions: &[Version]) {
        let blocks: Vec<_> = versions.iter().map(|_| self.w.func.add_block()).collect();
        let (owner, others) = (self.owner(), versions.len() - 1);
        let cases = versions[..others].iter().zip(&blocks);
        let cases =
            cases.flat_map(|(version, &block)| version.owners.iter().map(move |owner| (owner, block)));
        self.w.switch(owner, blocks[others].into(), cases);
        for (version, block) in versions.iter().zip(blocks) {
            self.w.block = block;
            self.branch(vertex, term, &version.arms);
        }
    }

    /// The arguments of `edge` whose parameters `to` needs.
    fn passed(&self, to: Vertex, edge: &Edge) -> impl Iterator<Item = Value> {
        let pairs = self.coro.func.blocks[edge.to].params.iter().zip(&edge.args);
        pairs.filter(move |&(&param, _)| self.needs(to, param)).map(|(_, &arg)| arg)
    }

    fn needs(&self, vertex: Vertex, param: Value) -> bool {
        self.plan.live[vertex].contains(self.coro.items.of(param))
    }

    pub(super) fn edge(&mut self, vertex: Vertex, term: &Term, arm: u32) -> Edge {
        let to = self.target(vertex, arm);
        let mut edge = Edge::new(self.block_of(to), None);
        edge.args.extend(self.passed(to, &term.edges()[arm as usize]));
        edge.args.iter_mut().for_each(|arg| *arg = self.value(*arg));
        edge
    }

    /// The block that starts with `vertex`. Asking for it has it emitted.
    pub(super) fn block_of(&mut self, vertex: Vertex) -> Block {
        if let Some(block) = self.blocks[vertex] {
            return block;
        }
        let (block, coro) = (self.w.func.add_block(), self.coro);
        if let Some(source) = self.plan.flow[vertex].block {
            for &param in &coro.func.blocks[source].params {
                if self.needs(vertex, param) {
                    let param = self.value(param);
                    self.w.func.blocks[block].params.push(param);
                }
            }
            if let Some(label) = coro.func.labels.get(source) {
                self.w.func.labels.set(block, label);
            }
        }
        self.pending.push((vertex, block));
        *self.blocks[vertex].insert(block)
    }
}
