//! The instructions that hand over control: calls, and those on children.

use smallvec::SmallVec;
use xir_core::entity::EntityRef;
use xir_core::host::{Arg, Fault, Host};
use xir_core::{Block, Callee, Const, Func, FuncKind, Op, Step, StepKind, TrapKind, Type, Value};

use crate::Interpreter;
use crate::control::unsupported;
use crate::instance::Instance;
use crate::stack::{Activation, Stack};
use crate::tables::Tables;

impl<'m, H: Host> Interpreter<'m, H> {
    /// Runs `op` of the innermost call, `caller`.
    pub(crate) fn hand_over<'a>(
        &mut self,
        instance: &mut Instance<'a>,
        caller: &Activation<'_>,
        op: &Op,
    ) -> Result<(), Fault>
    where
        'm: 'a,
    {
        if let Some(site) = op.as_call() {
            let callee = self.choose(instance, caller, site.callee, site.index)?;
            instance.read(caller, site.args, &mut self.moving);
            return match self.module.funcs[callee].kind {
                FuncKind::Extern => self.call_extern(instance, callee),
                _ => Ok(self.enter(&mut instance.stack, instance.children.bytes, callee)?),
            };
        }
        match op {
            Op::New(new) => {
                let (index, args) = new.callee.split(&new.operands);
                let stack = self.instantiate(
                    instance,
                    caller,
                    self.choose(instance, caller, new.callee, index)?,
                    args,
                )?;
                let child = instance.children.add(stack, true);
                instance.set(caller, new.dst, instance.children.handle(child));
            }
            Op::Start(start) => {
                let coro = self.module.child_in(caller.func, start.slot).ok_or(TrapKind::Frame)?;
                let stack = self.instantiate(instance, caller, coro, &start.args)?;
                let (offset, child) =
                    (instance.word(caller, start.slot) as usize, instance.children.add(stack, false));
                instance.children.remove(instance.stack.nested.insert(offset, child));
            }
            Op::Free { handle } => {
                instance.children.remove([instance.children.find(instance.word(caller, *handle))?])
            }
            Op::Step(step) => self.step_child(instance, caller, step)?,
            _ => return Err(unsupported(op.name())),
        }
        Ok(())
    }

    fn choose(
        &self,
        instance: &Instance<'_>,
        caller: &Activation<'_>,
        callee: Callee,
        index: Option<Value>,
    ) -> Result<Func, TrapKind> {
        let index = index.map_or(0, |index| instance.word(caller, index));
        usize::try_from(index)
            .ok()
            .and_then(|index| self.module.callees(callee).nth(index))
            .ok_or(TrapKind::Bounds)
    }

    /// The stack of an instance of `coro` that has not run yet.
    fn instantiate<'a>(
        &mut self,
        instance: &Instance<'_>,
        caller: &Activation<'_>,
        coro: Func,
        args: &[Value],
    ) -> Result<Stack<'a>, TrapKind>
    where
        'm: 'a,
    {
        let mut stack = Stack::default();
        instance.read(caller, args, &mut self.moving);
        self.enter(&mut stack, instance.children.bytes + instance.stack.bytes(), coro).map(|()| stack)
    }

    fn step_child(
        &mut self,
        instance: &mut Instance<'_>,
        caller: &Activation<'_>,
        step: &Step,
    ) -> Result<(), Fault> {
        let word = instance.word(caller, step.child);
        let child = match caller.func.values.ty(step.child) {
            Type::Ref(_) => *instance.stack.nested.get(&(word as usize)).ok_or(TrapKind::Frame)?,
            _ => instance.children.find(word)?,
        };
        let (coro, wanted) = (&self.module.funcs[instance.children.coro(child)?], &step.protocol);
        if (&coro.yields, &coro.takes, &coro.results) != (&wanted.yields, &wanted.takes, &wanted.results) {
            return Err(TrapKind::Frame.into());
        }
        instance.read(caller, &step.args, &mut self.moving);
        instance.children.enter(child, &mut instance.stack);
        let thrown = (step.kind == StepKind::Raise).then(|| self.moving[0] as i64);
        match thrown {
            // A child has an owner once it has yielded.
            _ if instance.stack.owner.is_some() => instance.resume(&self.moving, thrown),
            Some(thrown) => {
                instance.pop_call();
                instance.unwind(thrown)
            }
            None => Ok(()),
        }
    }

    /// Calls the host with the words in `moving`.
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
        self.links.host.call(link, &args, &mut self.results)?;
        drop(args);
        self.moving.clear();
        self.moving
            .extend(self.results.iter().zip(&func.results).map(|(result, ty)| result.bits() & ty.mask()));
        instance.complete(&self.moving);
        Ok(())
    }

    /// Starts a call of `id` on `stack` with the words in `moving`. Other stacks hold `elsewhere` bytes.
    pub(crate) fn enter<'a>(
        &mut self,
        stack: &mut Stack<'a>,
        elsewhere: usize,
        id: Func,
    ) -> Result<(), TrapKind>
    where
        'm: 'a,
    {
        let func = &self.module.funcs[id];
        let (words, slots) = match stack.calls.last() {
            Some(caller) => {
                (caller.words + caller.func.values.len(), caller.slots + self.tables(caller.id).slot_bytes)
            }
            None => (0, 0),
        };
        let (words_end, slots_end) = (words + func.values.len(), slots + self.tables(id).slot_bytes);
        if stack.calls.len() >= self.limits.depth as usize
            || elsewhere + words_end * size_of::<u64>() + slots_end > self.limits.stack_bytes as usize
        {
            return Err(TrapKind::Stack);
        }
        // What earlier calls left behind is harmless: a definition or an `alloca` comes before every use.
        stack.words.resize(stack.words.len().max(words_end), 0);
        stack.slots.resize(stack.slots.len().max(slots_end), 0);
        func.params
            .iter()
            .zip(&self.moving)
            .for_each(|(param, &word)| stack.words[words + param.index()] = word);
        stack.calls.push(Activation { id, func, block: Block::ENTRY, next: 0, words, slots });
        Ok(())
    }

    fn tables(&mut self, id: Func) -> &Tables {
        self.tables[id.index()]
            .get_or_insert_with(|| Tables::new(&self.module.funcs[id], &self.module.shapes))
    }
}
