//! The nest, run under masks.
//!
//! A block's mask is a variable that its predecessors add lanes to, and each of its parameters a variable that they
//! set in those lanes. The first edge to set them need not keep the other lanes, since none is there yet.

use hashbrown::HashMap;
use xir_core::{Block, CmpOp, Const, Edge, Scalar, Term, Trap, Value};
use xir_structure::{Guard, Step};

use super::shape::{Birth, Latch, only_traps};
use super::{Lowering, Val, parts_of};
use crate::build::{ONES, ZERO};
use crate::helper::Work;
use crate::{Class, Condition, Error, Inst, Operand, Reg, Test};

/// The lanes that wait for a block.
struct Waiting {
    mask: Reg,
    /// The loop within which the block's variables hold no lane yet, if they do not.
    empty_in: Option<Option<usize>>,
    /// The block whose edge set the parameters in all lanes, with that edge's arguments.
    whole: Option<(Block, Vec<Value>)>,
}

type Masks = HashMap<Block, Waiting>;

impl Lowering<'_, '_> {
    /// Runs the function for the lanes that entered.
    pub(super) fn body(&mut self) -> Result<(), Error> {
        let (b, shape) = (self.b, self.shape);
        let (mut masks, mut scopes) = (Masks::new(), vec![self.entered]);
        for (at, &step) in shape.nest.steps().iter().enumerate() {
            shape.births[at].iter().for_each(|&birth| self.declare(birth, at, &mut masks));
            let waiting = |guard: Guard| {
                let all = shape.nest.guard(guard).iter().map(|block| Operand::Reg(masks[block].mask));
                all.reduce(|one, other| b.either(one, other)).expect("a guard has a block")
            };
            match step {
                Step::Loop(_) if shape.uniform_loops.contains_key(&at) => {
                    b.push(Inst::Loop);
                    scopes.push(scopes[scopes.len() - 1]);
                }
                Step::If(guard) | Step::Loop(guard) => {
                    if matches!(step, Step::Loop(_)) {
                        b.push(Inst::Loop);
                    }
                    // A header's mask changes within the scope, whose own must not.
                    let changes = shape.loops.contains_key(&shape.nest.guard(guard)[0]);
                    let mask = if changes { b.copy(Class::Mask, waiting(guard)) } else { waiting(guard) };
                    if matches!(step, Step::If(_)) {
                        b.skip_unless(mask);
                    }
                    scopes.push(mask);
                }
                Step::EndIf => {
                    scopes.pop();
                    b.push(Inst::EndIf);
                }
                Step::EndLoop(guard) => {
                    scopes.pop();
                    b.push(Inst::EndLoop(Test {
                        condition: Condition::Any,
                        args: [waiting(guard), self.alive()],
                    }));
                }
                Step::Block(block) => {
                    (self.block, self.mask) = (block, scopes[scopes.len() - 1]);
                    self.run_block(&mut masks)?;
                }
            }
        }
        Ok(())
    }

    /// Starts the life of variables just before the step `at`.
    fn declare(&mut self, birth: Birth, at: usize, masks: &mut Masks) {
        let (b, shape) = (self.b, self.shape);
        let variables = |(count, class), starts: bool| {
            let new = || if starts { b.undefined(class) } else { b.variable(class) };
            let first = new();
            [first, if count == 2 { new() } else { first }]
        };
        match birth {
            Birth::Capture(value) => {
                self.captures.extend([(value, variables(parts_of(self.ty(value)), true))])
            }
            Birth::Block(block) => {
                let is_plain = shape.loops.get(&block).is_none_or(|&start| shape.has_one_header(start));
                // If this very step is the first predecessor, it sets them whole.
                let starts = !(is_plain && matches!(shape.nest.steps()[at], Step::Block(_)));
                for &param in &self.func.blocks[block].params {
                    let varies = shape.varying.contains(param);
                    let parts = if varies { parts_of(self.ty(param)) } else { (1, Class::Scalar) };
                    self.params.insert(param, variables(parts, starts));
                }
                let mask = if starts { b.variable_of(Class::Mask, ZERO) } else { b.variable(Class::Mask) };
                masks.insert(
                    block,
                    Waiting { mask, whole: None, empty_in: is_plain.then(|| shape.loop_of(at)) },
                );
            }
        }
    }

    fn run_block(&mut self, masks: &mut Masks) -> Result<(), Error> {
        let (b, data) = (self.b, &self.func.blocks[self.block]);
        if let (Some(&start), Some(waiting)) = (self.shape.loops.get(&self.block), masks.get_mut(&self.block))
        {
            // A sole way round that runs in every turn sets the mask anew.
            let preds = self.shape.cfg.preds(self.block).iter().map(|&pred| self.shape.position(pred));
            let first = preds.filter(|&pred| pred > start).min();
            let is_plain = self.shape.has_one_header(start);
            if !(is_plain && first.is_some_and(|first| self.shape.same_scope(first, start + 1))) {
                b.assign(waiting.mask, ZERO);
            }
            waiting.empty_in = is_plain.then_some(Some(start));
        }
        for &param in &data.params {
            let (ty, parts) = (self.ty(param), self.params[&param].map(Operand::Reg));
            let val = match self.shape.varying.contains(param) {
                true => Val { may_ascend: true, ..self.of_parts(ty, parts) },
                false => self.of_scalar(ty, parts[0]),
            };
            self.define(param, val);
        }
        for inst in &data.insts {
            self.pos = inst.pos;
            self.inst(&inst.op)?;
        }
        self.pos = data.term_pos;
        let latch = self
            .shape
            .loop_of(self.shape.position(self.block))
            .and_then(|it| self.shape.uniform_loops.get(&it));
        if let Some(&latch) = latch.filter(|latch| latch.block == self.block) {
            self.end_turn(latch, masks);
            return Ok(());
        }

        // For each edge, the lanes that would take it if all ran the block.
        let takers = match data.term {
            Term::Jump(_) => vec![ONES],
            Term::Br(cond, _) => vec![self.get(cond).low(); 2],
            Term::Switch(ref switch) => {
                let (ty, selector) = (self.ty(switch.value), self.get(switch.value));
                let equal = |&case| self.compare(CmpOp::Eq, ty, selector, self.literal(Const::new(ty, case)));
                let cases: Vec<_> = switch.cases().iter().map(equal).collect();
                [cases.iter().fold(ZERO, |any, &case| b.either(any, case))].into_iter().chain(cases).collect()
            }
            Term::Ret(ref values) => {
                self.merge(Scalar::I32, [self.next; 2], self.mask, self.get(values[0]));
                return Ok(());
            }
            Term::Trap(kind, code) => {
                self.trap_lanes(self.mask, Trap::new(kind, code, self.pos));
                return Ok(());
            }
            Term::Throw(value) => return self.lane_by_lane(Work::Throw(value), self.mask).map(drop),
            _ => return Err(Error::Input),
        };
        let negated = usize::from(matches!(data.term, Term::Br(..)));
        let lanes = |(arm, takers)| match data.term {
            Term::Br(..) | Term::Switch(_) if arm == negated => b.without(self.mask, takers),
            _ => b.both(self.mask, takers),
        };
        let lanes: Vec<_> = takers.into_iter().enumerate().map(lanes).collect();

        // All arguments are read before any parameter is set. Only a header's can be both.
        let mut jumps = Vec::new();
        for (edge, lanes) in data.term.edges().iter().zip(lanes) {
            match only_traps(self.func, edge.to) {
                Some(trap) => self.trap_lanes(lanes, trap),
                None => jumps.push((edge, lanes, self.arguments(edge))),
            }
        }
        jumps.sort_by_key(|(edge, ..)| self.shape.position(edge.to) <= self.shape.position(self.block));
        jumps.into_iter().for_each(|(edge, lanes, args)| self.jump(edge, lanes, &args, masks));
        Ok(())
    }

    /// The branch at the end of a uniform loop. The header keeps its mask until all lanes leave.
    fn end_turn(&mut self, Latch { exit: (op, x, y), leaves, .. }: Latch, masks: &mut Masks) {
        let (b, edges) = (self.b, self.func.blocks[self.block].term.edges());
        let (exit, back) = (&edges[leaves], &edges[1 - leaves]);
        let [left, right] = [x, y].map(|it| self.get(it).scalar.expect("a uniform integer is a scalar"));
        b.push(Inst::If(self.uniform_test(op, self.ty(x), left, right)));
        match only_traps(self.func, exit.to) {
            Some(trap) => self.trap_lanes(self.mask, trap),
            None => self.jump(exit, self.mask, &self.arguments(exit), masks),
        }
        b.assign(masks[&back.to].mask, ZERO);
        b.push(Inst::EndIf);
        self.jump(back, Operand::Reg(masks[&back.to].mask), &self.arguments(back), masks);
    }

    fn trap_lanes(&mut self, lanes: Operand, trap: Trap) {
        self.trap_when(Test { condition: Condition::Any, args: [lanes; 2] }, lanes, trap);
    }

    /// The arguments of `edge`, in registers that no edge of this block sets.
    fn arguments(&self, edge: &Edge) -> Vec<Val> {
        let is_set = |operand: Operand| matches!(operand, Operand::Reg(reg) if self.b.is_variable(reg));
        let is_header = self.shape.loops.contains_key(&edge.to);
        let argument = |(&arg, param)| {
            let (mut val, own) = (self.get(arg), self.params[param].map(Operand::Reg));
            let keep = |class, operand, own| match is_header && operand != own && is_set(operand) {
                true => self.b.copy(class, operand),
                false => operand,
            };
            val.scalar = val.scalar.map(|scalar| keep(Class::Scalar, scalar, own[0]));
            val.parts = [0, 1].map(|at| keep(parts_of(self.ty(arg)).1, val.parts[at], own[at]));
            val
        };
        edge.args.iter().zip(&self.func.blocks[edge.to].params).map(argument).collect()
    }

    fn jump(&mut self, edge: &Edge, lanes: Operand, args: &[Val], masks: &mut Masks) {
        let (b, shape, here) = (self.b, self.shape, self.shape.position(self.block));
        let to = edge.to;
        let waiting = masks.get_mut(&to).expect("a block is born before its predecessors run");
        let is_first = waiting.empty_in.take() == Some(shape.loop_of(here));
        if is_first {
            b.assign(waiting.mask, lanes);
        } else {
            b.update(waiting.mask, |old| b.either(old, lanes));
        }
        // Within a loop, other lanes still need a header's parameters, unless this is the only way round.
        let is_back = shape.position(to) <= here;
        let is_only = || {
            shape.cfg.preds(to).iter().filter(|&&pred| shape.position(pred) >= shape.position(to)).count()
                == 1
        };
        let is_whole = is_first && (!is_back || is_only());
        if is_whole {
            waiting.whole = (!is_back).then(|| (self.block, edge.args.to_vec()));
        }
        // What an edge that has surely run put in all lanes is still in those that have not come yet.
        let preset = waiting
            .whole
            .as_ref()
            .filter(|(from, _)| !is_whole && !is_back && shape.nest.dominates(*from, self.block));
        let literal = |value| self.func.values.constant(value);
        let same = |a, b| a == b || literal(a).is_some() && literal(a) == literal(b);
        for (at, (&param, &arg)) in self.func.blocks[to].params.iter().zip(args).enumerate() {
            if preset.is_some_and(|(_, values)| same(values[at], edge.args[at])) {
                continue;
            }
            let (ty, variables) = (self.ty(param), self.params[&param]);
            match arg.scalar.filter(|_| !shape.varying.contains(param)) {
                Some(scalar) => b.assign(variables[0], scalar),
                None if is_whole => (0..parts_of(ty).0).for_each(|at| b.assign(variables[at], arg.parts[at])),
                None => self.merge(ty, variables, lanes, arg),
            }
        }
    }
}
