//! Removes the instructions and block parameters that nothing needs, cycles of them too.

use xir_analysis::effects;
use xir_core::entity::{EntityRef, EntitySet};
use xir_core::{Block, Function, Op, Value};

use crate::edit::Incoming;
use crate::pipeline::Context;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unneeded,
    Needed,
    /// Passed over as unneeded: the parameter or instruction at this place of this block.
    Param(Block, u32),
    Result(Block, u32),
}

/// `checked` holds results of instructions that cannot trap where they stand, although their kind can.
pub(crate) fn remove(func: &mut Function, cx: Context, checked: &EntitySet<Value>) {
    let stays = |op: &Op, func: &Function| {
        effects::writes(op)
            || (effects::traps(op, &func.values, cx.shapes)
                && !op.defs().iter().any(|&dst| checked.contains(dst)))
    };
    let mut marks = Marks { states: vec![State::Unneeded; func.values.len()], revived: Vec::new() };
    // One backward sweep meets uses before definitions, except round a cycle.
    for (id, block) in func.blocks.iter().rev() {
        block.term.each_operand(|value| marks.need(value));
        for edge in block.term.edges().iter().filter(|edge| !edge.args.is_empty()) {
            for (&param, &arg) in func.blocks[edge.to].params.iter().zip(&edge.args) {
                if edge.to > id && marks.is_needed(param) {
                    marks.need(arg);
                }
            }
        }
        for (at, inst) in block.insts.iter().enumerate().rev() {
            match *inst.op.defs() {
                [dst] if !marks.is_needed(dst) && !stays(&inst.op, func) => {
                    marks.states[dst.index()] = State::Result(id, at as u32);
                }
                _ => inst.op.each_use(|value| marks.need(value)),
            }
        }
        for (&param, at) in block.params.iter().zip(0..) {
            if !marks.is_needed(param) {
                marks.states[param.index()] = State::Param(id, at);
            }
        }
    }
    marks.follow_cycles(func);
    sweep(func, &marks);
}

struct Marks {
    states: Vec<State>,
    /// Definitions that turned out to be needed after they were passed over.
    revived: Vec<State>,
}

impl Marks {
    #[inline]
    fn is_needed(&self, value: Value) -> bool {
        self.states[value.index()] == State::Needed
    }

    #[inline]
    fn need(&mut self, value: Value) {
        if let old @ (State::Param(..) | State::Result(..)) =
            std::mem::replace(&mut self.states[value.index()], State::Needed)
        {
            self.revived.push(old);
        }
    }

    fn follow_cycles(&mut self, func: &Function) {
        for (id, block) in &func.blocks {
            for edge in block.term.edges().iter().filter(|edge| edge.to <= id) {
                for (&param, &arg) in func.blocks[edge.to].params.iter().zip(&edge.args) {
                    if self.is_needed(param) {
                        self.need(arg);
                    }
                }
            }
        }
        let mut incoming = None;
        while let Some(definition) = self.revived.pop() {
            match definition {
                State::Result(id, at) => {
                    func.blocks[id].insts[at as usize].op.each_use(|value| self.need(value))
                }
                State::Param(id, at) => {
                    let arms = &incoming.get_or_insert_with(|| Incoming::new(func))[id];
                    arms.iter().for_each(|arm| self.need(arm.edge(func).args[at as usize]));
                }
                State::Unneeded | State::Needed => {}
            }
        }
    }
}

fn sweep(func: &mut Function, marks: &Marks) {
    let is_dead = |value: &Value| matches!(marks.states[value.index()], State::Param(..) | State::Result(..));
    for id in func.blocks.keys() {
        func.blocks[id].insts.retain(|inst| !inst.op.defs().first().is_some_and(is_dead));
        for arm in 0..func.blocks[id].term.edges().len() {
            let edge = &func.blocks[id].term.edges()[arm];
            let params = &func.blocks[edge.to].params;
            if !edge.args.is_empty() && params.iter().any(is_dead) {
                let args = params.iter().zip(&edge.args).filter(|(param, _)| !is_dead(param));
                func.blocks[id].term.edges_mut()[arm].args = args.map(|(_, &arg)| arg).collect();
            }
        }
    }
    func.blocks.values_mut().for_each(|block| block.params.retain(|param| !is_dead(param)));
}
