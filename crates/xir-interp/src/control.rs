//! Control flow within a function, and the loop that carries out what leaves it.

use xir_core::entity::EntityRef;
use xir_core::host::{Fault, Host};
use xir_core::{Edge, Inst, Lifetime, Pos, Term, Trap, TrapKind, Value};

use crate::instance::{Instance, Phase};
use crate::stack::Activation;
use crate::tables::Tables;
use crate::{Event, Interpreter};

/// Why [`Interpreter::run_call`] stopped.
enum Exit<'a> {
    /// At an instruction that hands over control.
    Inst(&'a Inst),
    Return(&'a [Value]),
    Yield(&'a [Value]),
    Throw(Value),
    Event(Event),
}

impl<'m, H: Host> Interpreter<'m, H> {
    /// Runs until the next event of the root's instance.
    pub(crate) fn run<'a>(&mut self, instance: &mut Instance<'a>) -> Result<Event, Fault>
    where
        'm: 'a,
    {
        loop {
            let mut call = *instance.stack.calls.last().ok_or(TrapKind::Frame)?;
            let exit = self.run_call(instance, &mut call)?;
            let depth = instance.stack.calls.len();
            instance.stack.calls[depth - 1] = call;
            match exit {
                Exit::Inst(inst) => {
                    self.hand_over(instance, &call, &inst.op).map_err(|fault| at(inst.pos, fault))?
                }
                Exit::Return(values) if depth == 1 && !instance.children.any_running() => {
                    instance.results.clear();
                    for &value in values {
                        instance.results.push(instance.scalar(&call, value));
                    }
                    return Ok(Event::Returned);
                }
                Exit::Return(values) => {
                    instance.read(&call, values, &mut self.moving);
                    instance.return_with(&mut self.moving);
                }
                Exit::Yield(values) => {
                    instance.read(&call, values, &mut self.moving);
                    instance.yield_to_parent(&mut self.moving);
                }
                Exit::Throw(value) => {
                    let thrown = instance.scalar(&call, value);
                    instance.pop_call();
                    instance.unwind(thrown.signed())?;
                }
                Exit::Event(event @ Event::Suspended { .. }) => {
                    self.links.handle(instance, Lifetime::Boundary)?;
                    instance.phase = Phase::Queue;
                    return Ok(event);
                }
                Exit::Event(event) => {
                    instance.phase = Phase::Run;
                    return Ok(event);
                }
            }
        }
    }

    /// Runs the innermost call for as long as control stays in it.
    fn run_call<'a>(
        &mut self,
        instance: &mut Instance<'a>,
        call: &mut Activation<'a>,
    ) -> Result<Exit<'a>, Fault> {
        let (module, func) = (self.module, call.func);
        let tables = self.tables[call.id.index()].get_or_insert_with(|| Tables::new(func, &module.shapes));
        let is_child = instance.children.any_running();
        loop {
            let block = call.data();
            for inst in &block.insts[call.next..] {
                call.next += 1;
                if !instance
                    .execute(module, tables, call, &inst.op)
                    .map_err(|trap| at(inst.pos, trap.into()))?
                {
                    return Ok(Exit::Inst(inst));
                }
            }
            let edge = match &block.term {
                Term::Jump(edge) => edge,
                Term::Br(cond, edges) => &edges[usize::from(instance.word(call, *cond) == 0)],
                Term::Switch(switch) => {
                    &switch.edges()[tables.arm(call.block, instance.word(call, switch.value))]
                }
                Term::Ret(values) => return Ok(Exit::Return(values)),
                Term::Trap(kind, code) => return Err(Trap::new(*kind, *code, block.term_pos).into()),
                Term::Throw(value) => return Ok(Exit::Throw(*value)),
                Term::Yield(yielding) if is_child => return Ok(Exit::Yield(&yielding.values)),
                term => {
                    let token = term.token().ok_or_else(|| unsupported("a terminator"))?;
                    return Ok(Exit::Event(Event::Suspended { from: instance.stack.owner, token }));
                }
            };
            follow(instance, call, edge, &mut self.moving);
            if let Some(token) = call.data().resume
                && instance.stack.owner != Some(token)
            {
                return Ok(Exit::Event(Event::Transferred {
                    from: instance.stack.owner.replace(token),
                    token,
                }));
            }
        }
    }
}

/// Takes `edge`, assigning its arguments all at once.
#[inline]
fn follow(instance: &mut Instance<'_>, call: &mut Activation<'_>, edge: &Edge, moving: &mut Vec<u64>) {
    instance.read(call, &edge.args, moving);
    for (&param, &word) in call.func.blocks[edge.to].params.iter().zip(&*moving) {
        instance.set(call, param, word);
    }
    (call.block, call.next) = (edge.to, 0);
}

/// `fault`, placed at `pos` if it is a trap that has no position yet.
#[cold]
fn at(pos: Option<Pos>, fault: Fault) -> Fault {
    fault.trap().map_or(fault, |trap| Trap::new(trap.kind, trap.code, trap.pos.or(pos)).into())
}

#[cold]
pub(crate) fn unsupported(what: &str) -> Fault {
    Fault::Mismatch(format!("{what} is newer than this interpreter").into())
}
