//! What is known of a routine before it is lowered: its nest, its variables, and its uniform values.
//!
//! A value is *uniform* if all lanes that run its block together have the same. Literals and lengths are, and so is
//! what is computed or loaded from uniform values alone. A block parameter is uniform only at the header of a loop
//! with one way in and one way round, since anywhere else lanes may arrive by different edges. Beyond its scope no
//! value is uniform, because lanes leave a loop in different turns.
//!
//! A loop is uniform if its only way out is a comparison of uniform values at its end. It needs no mask of its own.

use hashbrown::HashMap;
use xir_analysis::induction;
use xir_analysis::places::Places;
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};
use xir_core::{Block, CmpOp, Function, Op, Term, Trap, Value};
use xir_structure::{Nest, Step};

use super::scalar;

/// A variable whose life starts at some step.
#[derive(Clone, Copy)]
pub(super) enum Birth {
    /// The mask and the parameters of a block.
    Block(Block),
    /// The copy of a value that is used beyond its scope.
    Capture(Value),
}

pub(super) struct Shape {
    pub(super) cfg: Cfg,
    pub(super) nest: Nest,
    /// The step that opens the scope of each step.
    scopes: Vec<Option<usize>>,
    /// For each header, the step that opens its loop.
    pub(super) loops: HashMap<Block, usize>,
    /// The variables that start to live just before each step.
    pub(super) births: Lists<Birth>,
    definers: SecondaryMap<Value, Option<Block>>,
    pub(super) varying: EntitySet<Value>,
    /// The uniform loops, by the steps that open them.
    pub(super) uniform_loops: HashMap<usize, Latch>,
    /// The values whose copies may be set in all lanes, since no loop parts the lanes between their births and them.
    pub(super) set_whole: EntitySet<Value>,
    /// What a counter cannot exceed in any lane that runs its block.
    pub(super) bounds: SecondaryMap<Value, Option<u64>>,
}

/// The end of a uniform loop.
#[derive(Clone, Copy)]
pub(super) struct Latch {
    pub(super) block: Block,
    /// The loop ends if this holds of these.
    pub(super) exit: (CmpOp, Value, Value),
    /// Which of its branch's edges leaves.
    pub(super) leaves: usize,
}

/// The trap of a block that does nothing else. An edge to it is a check, and no part of the control flow.
pub(super) fn only_traps(func: &Function, block: Block) -> Option<Trap> {
    match func.blocks[block].term {
        Term::Trap(kind, code) if func.blocks[block].insts.is_empty() => {
            Some(Trap::new(kind, code, func.blocks[block].term_pos))
        }
        _ => None,
    }
}

impl Shape {
    pub(super) fn new(func: &Function, places: &Places) -> Self {
        let succs = func.blocks.values().map(|block| {
            block.term.edges().iter().map(|edge| edge.to).filter(|&to| only_traps(func, to).is_none())
        });
        let cfg = Cfg::new(succs.collect());
        let nest = Nest::new(&cfg);
        xir_structure::check(&cfg, nest.steps(), nest.guards()).expect("the structuriser is right");

        let (mut scopes, mut open, mut loops) = (Vec::new(), Vec::new(), HashMap::new());
        for (at, &step) in nest.steps().iter().enumerate() {
            scopes.push(open.last().copied());
            match step {
                Step::If(_) | Step::Loop(_) => open.push(at),
                Step::EndIf | Step::EndLoop(_) => drop(open.pop()),
                Step::Block(_) => {}
            }
            if let Step::Loop(guard) = step {
                loops.extend(nest.guard(guard).iter().map(|&header| (header, at)));
            }
        }
        let mut definers = SecondaryMap::new();
        func.params.iter().for_each(|&param| definers[param] = Some(Block::ENTRY));
        cfg.rpo()
            .iter()
            .for_each(|&block| func.blocks[block].each_def(|value| definers[value] = Some(block)));

        let bounds = induction::upper_bounds(func, &Cfg::of(func));
        let (births, varying, uniform_loops, set_whole) = Default::default();
        let mut shape =
            Self { cfg, nest, scopes, loops, births, definers, varying, uniform_loops, set_whole, bounds };
        shape.births = shape.find_births(func, places);
        shape.varying = shape.find_varying(func);
        let latches =
            shape.loops.iter().filter_map(|(&header, &start)| Some((start, shape.latch(func, header)?)));
        shape.uniform_loops = latches.collect();
        shape.set_whole = shape.find_set_whole();
        shape
    }

    pub(super) fn position(&self, block: Block) -> usize {
        self.nest.position(block).expect("the block is reachable")
    }

    /// Whether `block` can use the registers in which `value` was computed.
    pub(super) fn sees(&self, block: Block, value: Value) -> bool {
        self.definers[value].is_none_or(|definer| self.nest.dominates(definer, block))
    }

    /// The step `at`, and the steps that open the scopes around it, from the inside out.
    fn outward(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| self.scopes[at])
    }

    /// The step that opens the innermost loop around the step `at`.
    pub(super) fn loop_of(&self, at: usize) -> Option<usize> {
        self.outward(at).skip(1).find(|&at| matches!(self.nest.steps()[at], Step::Loop(_)))
    }

    pub(super) fn same_scope(&self, a: usize, b: usize) -> bool {
        self.scopes[a] == self.scopes[b]
    }

    pub(super) fn has_one_header(&self, start: usize) -> bool {
        matches!(self.nest.steps()[start], Step::Loop(guard) if self.nest.guard(guard).len() == 1)
    }

    /// In the innermost scope that holds both steps, the item that holds `first`.
    fn before_both(&self, first: usize, last: usize) -> usize {
        let around_last: Vec<_> = self.outward(last).map(|at| self.scopes[at]).collect();
        self.outward(first)
            .find(|&at| around_last.contains(&self.scopes[at]))
            .expect("all share the outermost scope")
    }

    fn find_births(&self, func: &Function, places: &Places) -> Lists<Birth> {
        let (mut births, mut last_use) = (Vec::new(), SecondaryMap::<Value, usize>::new());
        for &block in self.cfg.rpo() {
            let at = self.position(block);
            if let Some(first) = self.cfg.preds(block).iter().map(|&pred| self.position(pred)).min() {
                // A header's variables live through the turns of its loop.
                let reader = self.loops.get(&block).map_or(at, |&start| start);
                births.push((self.before_both(first.min(reader), reader), Birth::Block(block)));
            }
            // A reference is computed where it is used, from its indices.
            func.blocks[block].each_use(|value| {
                for value in places.path(value).map(|step| step.index).chain([value]) {
                    if func.values.scalar(value).is_some() && !self.sees(block, value) {
                        last_use[value] = last_use[value].max(at + 1);
                    }
                }
            });
        }
        for (value, &end) in last_use.iter().filter(|(_, end)| **end != 0) {
            let defined = self.position(self.definers[value].expect("only a variable can be out of sight"));
            let mut birth = self.before_both(defined.min(end - 1), defined.max(end - 1));
            // In a loop with several headers, a lane may use the value in a later turn.
            while let Some(start) = self.loop_of(birth).filter(|&start| !self.has_one_header(start)) {
                birth = start;
            }
            births.push((birth, Birth::Capture(value)));
        }
        Lists::from_pairs(self.nest.steps().len(), births.into_iter())
    }

    /// Whether all lanes come to `block` by one edge, and then go round its loop by one edge, each taken at once.
    fn is_simple_header(&self, block: Block) -> bool {
        let Some(&start) = self.loops.get(&block).filter(|&&start| self.has_one_header(start)) else {
            return false;
        };
        let loops: Vec<_> =
            self.cfg.preds(block).iter().map(|&pred| self.loop_of(self.position(pred))).collect();
        loops == [self.loop_of(start), Some(start)]
    }

    /// The end of the loop at `header`, if that is uniform.
    fn latch(&self, func: &Function, header: Block) -> Option<Latch> {
        let (start, block) = (self.loops[&header], *self.cfg.preds(header).last()?);
        let (data, end) = (&func.blocks[block], self.position(block));
        let Term::Br(cond, ref edges) = data.term else { return None };
        let (op, a, b) = data.insts.iter().rev().find_map(|inst| match inst.op {
            Op::Compare { op, dst, a, b } if dst == cond => Some((op, a, b)),
            _ => None,
        })?;
        let is_uniform = |value| {
            scalar::fits(value, &func.values) && !self.varying.contains(value) && self.sees(block, value)
        };
        let stays = |step: &Step| match *step {
            Step::Block(from) => {
                self.cfg.succs(from).iter().all(|&to| (start..=end).contains(&self.position(to)))
            }
            _ => true,
        };
        let leaves = edges.iter().position(|edge| edge.to != header)?;
        let is_latch =
            self.is_simple_header(header) && matches!(self.nest.steps().get(end + 1), Some(Step::EndLoop(_)));
        (is_latch && is_uniform(a) && is_uniform(b) && self.nest.steps()[start..end].iter().all(stays))
            .then_some(Latch { block, exit: (if leaves == 0 { op } else { op.negated()? }, a, b), leaves })
    }

    fn find_set_whole(&self) -> EntitySet<Value> {
        let mut whole = EntitySet::new();
        let parts =
            |at| matches!(self.nest.steps()[at], Step::Loop(_)) && !self.uniform_loops.contains_key(&at);
        for born in 0..self.nest.steps().len() {
            for &birth in &self.births[born] {
                if let Birth::Capture(value) = birth
                    && let Some(definer) = self.definers[value]
                    && !self.outward(self.position(definer)).take_while(|&at| at >= born).any(parts)
                {
                    whole.insert(value);
                }
            }
        }
        whole
    }

    /// The least set that holds all that is not uniform.
    fn find_varying(&self, func: &Function) -> EntitySet<Value> {
        let (mut work, mut edges) = (func.params.clone(), Vec::new());
        for &block in self.cfg.rpo() {
            let data = &func.blocks[block];
            let mut depend = |value: Value, on: Value| match func.values.scalar(on) {
                Some(_) if self.sees(block, on) => edges.push((on.index(), value)),
                Some(_) => work.push(value),
                None => {}
            };
            for edge in data.term.edges() {
                func.blocks[edge.to]
                    .params
                    .iter()
                    .zip(&edge.args)
                    .for_each(|(&param, &arg)| depend(param, arg));
            }
            let (uniform, others): (Vec<&Op>, _) = data
                .insts
                .iter()
                .map(|inst| &inst.op)
                .partition(|op| scalar::has_scalar_form(op, &func.values));
            uniform.iter().for_each(|op| op.each_use(|operand| depend(op.defs()[0], operand)));
            work.extend(others.iter().flat_map(|op| op.defs()));
            let is_simple = self.is_simple_header(block);
            work.extend(
                data.params.iter().filter(|&&param| !(is_simple && scalar::fits(param, &func.values))),
            );
        }
        let (users, mut varying) =
            (Lists::from_pairs(func.values.len(), edges.into_iter()), EntitySet::new());
        while let Some(value) = work.pop() {
            if varying.insert(value) {
                work.extend(&users[value.index()]);
            }
        }
        varying
    }
}
