//! Control flow: blocks, calls and returns.

use smallvec::SmallVec;
use xir_core::entity::EntityRef;
use xir_core::host::{Arg, Fault, Host};
use xir_core::{
    Block, Call, Const, Edge, Func, FuncKind, Lifetime, Op, Pos, Term, Trap, TrapKind, Type, Value,
};

use crate::instance::{Activation, Instance, Phase};
use crate::tables::Tables;
use crate::{Event, Interpreter};

/// Why [`Interpreter::run_call`] stopped.
enum Exit<'a> {
    Call(&'a Call, Option<Pos>),
    Return(&'a [Value]),
    Event(Event),
}

impl<'m, H: Host> Interpreter<'m, H> {
    /// Runs until the next event.
    pub(crate) fn run<'a>(&mut self, instance: &mut Instance<'a>) -> Result<Event, Fault>
    where
        'm: 'a,
    {
        loop {
            let mut call = *instance.calls.last().ok_or(TrapKind::Frame)?;
            let exit = self.run_call(instance, &mut call)?;
            let depth = instance.calls.len();
            instance.calls[depth - 1] = call;
            match exit {
                Exit::Call(site, pos) => {
                    self.call_site(instance, &call, site).map_err(|fault| at(pos, fault))?
                }
                Exit::Return(values) if depth == 1 => {
                    instance.results.clear();
                    for &value in values {
                        instance.results.push(instance.scalar(&call, value));
                    }
                    return Ok(Event::Returned);
                }
                Exit::Return(values) => Self::leave(instance, &call, values),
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
        loop {
            let block = &func.blocks[call.block];
            for inst in &block.insts[call.next..] {
                call.next += 1;
                match (instance.execute(module, tables, call, &inst.op), &inst.op) {
                    (Ok(true), _) => {}
                    (Ok(false), Op::Call(site)) => return Ok(Exit::Call(site, inst.pos)),
                    (Ok(false), op) => return Err(unsupported(op.name())),
                    (Err(trap), _) => return Err(at(inst.pos, trap.into())),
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
                Term::Suspend(suspend) => {
                    return Ok(Exit::Event(Event::Suspended { from: instance.owner, token: suspend.token }));
                }
                _ => return Err(unsupported("a terminator")),
            };
            follow(instance, call, edge, &mut self.moving);
            if let Some(token) = func.blocks[call.block].resume
                && instance.owner != Some(token)
            {
                return Ok(Exit::Event(Event::Transferred { from: instance.owner.replace(token), token }));
            }
        }
    }

    fn call_site<'a>(
        &mut self,
        instance: &mut Instance<'a>,
        caller: &Activation<'_>,
        site: &Call,
    ) -> Result<(), Fault>
    where
        'm: 'a,
    {
        self.moving.clear();
        self.moving.extend(site.args.iter().map(|&arg| instance.word(caller, arg)));
        if self.module.funcs[site.callee].kind != FuncKind::Extern {
            return self.enter(instance, site.callee);
        }
        self.call_extern(instance, site.callee)?;
        for (&dst, result) in site.results.iter().zip(&self.results) {
            instance.set(caller, dst, result.bits() & caller.scalar_type(dst).mask());
        }
        Ok(())
    }

    /// Calls the host with the words in `moving`, and leaves its answer in `results`.
    fn call_extern(&mut self, instance: &mut Instance<'_>, id: Func) -> Result<(), Fault> {
        let func = &self.module.funcs[id];
        let link = self.links.of_extern(id, func)?;
        let places = instance.places();
        let mut args = SmallVec::<[Arg<'_>; 8]>::new();
        for (ty, &word) in func.param_types().zip(&self.moving) {
            args.push(match ty {
                Type::Scalar(ty) => Arg::Scalar(Const::new(ty, word)),
                Type::Ref(shape) => {
                    Arg::Ref(places.at(word).slice(0, self.module.shapes.size(shape).into())?)
                }
                _ => places.args[word as usize],
            });
        }
        self.results.clear();
        self.results.extend(func.results.iter().map(|&ty| Const::new(ty, 0)));
        self.links.host.call(link, &args, &mut self.results)
    }

    /// Starts a call of `id` with the words in `moving`.
    pub(crate) fn enter<'a>(&mut self, instance: &mut Instance<'a>, id: Func) -> Result<(), Fault>
    where
        'm: 'a,
    {
        let func = &self.module.funcs[id];
        let (words, slots) = match instance.calls.last() {
            Some(caller) => {
                (caller.words + caller.func.values.len(), caller.slots + self.tables(caller.id).slot_bytes)
            }
            None => (0, 0),
        };
        let (words_end, slots_end) = (words + func.values.len(), slots + self.tables(id).slot_bytes);
        if instance.calls.len() >= self.limits.depth as usize
            || words_end * size_of::<u64>() + slots_end > self.limits.stack_bytes as usize
        {
            return Err(TrapKind::Stack.into());
        }
        // What earlier calls left behind is harmless: a definition or an `alloca` comes before every use.
        instance.words.resize(instance.words.len().max(words_end), 0);
        instance.slots.resize(instance.slots.len().max(slots_end), 0);
        let call = Activation { id, func, block: Block::ENTRY, next: 0, words, slots };
        func.params.iter().zip(&self.moving).for_each(|(&param, &word)| instance.set(&call, param, word));
        instance.calls.push(call);
        Ok(())
    }

    fn leave(instance: &mut Instance<'_>, callee: &Activation<'_>, values: &[Value]) {
        instance.calls.pop();
        if let Some(&caller) = instance.calls.last()
            && let Op::Call(site) = &caller.func.blocks[caller.block].insts[caller.next - 1].op
        {
            for (&dst, &value) in site.results.iter().zip(values) {
                instance.set(&caller, dst, instance.word(callee, value));
            }
        }
    }

    fn tables(&mut self, id: Func) -> &Tables {
        self.tables[id.index()]
            .get_or_insert_with(|| Tables::new(&self.module.funcs[id], &self.module.shapes))
    }
}

/// Takes `edge`, assigning its arguments all at once.
#[inline]
fn follow(instance: &mut Instance<'_>, call: &mut Activation<'_>, edge: &Edge, moving: &mut Vec<u64>) {
    moving.clear();
    moving.extend(edge.args.iter().map(|&arg| instance.word(call, arg)));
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
fn unsupported(what: &str) -> Fault {
    Fault::Mismatch(format!("{what} is newer than this interpreter").into())
}
