//! The interpreter as a host sees it.

use xir_core::Verified;
use xir_core::host::{Arg, Fault, Host, Memory};
use xir_core::{Const, Func, FuncKind, Function, Lifetime, Module, Token, TrapKind, Type};

use crate::instance::{Instance, Phase, Places};
use crate::links::Links;
use crate::stack::Stack;
use crate::tables::Tables;

/// How far calls may nest in one instance before it traps `stack`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Calls in progress.
    pub depth: u32,
    /// Bytes in their values and slots, with those of all its children.
    pub stack_bytes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { depth: 2_000_000, stack_bytes: 512 << 20 }
    }
}

/// Where a step ended. `from` is the owner until then, or `None` for `entry`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are described above")]
#[non_exhaustive]
pub enum Event {
    /// At `suspend token`, after its `boundary` handlers, or at `yield token`.
    #[non_exhaustive]
    Suspended { from: Option<Token>, token: Token },
    /// At a branch into `resume token`. No handler runs, and a host that only runs the program steps again.
    #[non_exhaustive]
    Transferred { from: Option<Token>, token: Token },
    /// The root returned [`Instance::results`].
    Returned,
}

/// A module linked to a host. It can run any number of instances.
#[derive(Debug)]
pub struct Interpreter<'m, H> {
    pub(crate) module: &'m Module,
    pub(crate) limits: Limits,
    pub(crate) links: Links<H>,
    /// By function, made at its first call.
    pub(crate) tables: Vec<Option<Tables>>,
    /// The words on their way to a block or a callee.
    pub(crate) moving: Vec<u64>,
    /// What the last extern returned.
    pub(crate) results: Vec<Const>,
    /// The last instance of [`Self::call`], for its results and so that the next need not allocate.
    spare: Instance<'m>,
}

impl<'m, H: Host> Interpreter<'m, H> {
    /// Links `module` to `host`.
    pub fn new(module: &'m Verified, host: H) -> Self {
        Self {
            module,
            limits: Limits::default(),
            links: Links::new(module, host),
            tables: module.funcs.keys().map(|_| None).collect(),
            moving: Vec::new(),
            results: Vec::new(),
            spare: Default::default(),
        }
    }

    /// The same with other limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The host.
    pub fn host(&mut self) -> &mut H {
        &mut self.links.host
    }

    /// Runs the plain function `func` to its end. A `ref` argument needs at least the bytes of its type.
    pub fn call(&mut self, func: Func, args: &[Arg<'_>]) -> Result<&[Const], Fault> {
        self.call_with_arena(func, args, Memory::default())
    }

    /// As [`Self::call`], with the bytes that the instruction `arena` reaches.
    pub fn call_with_arena(
        &mut self,
        func: Func,
        args: &[Arg<'_>],
        arena: Memory<'_>,
    ) -> Result<&[Const], Fault> {
        if let Some(coro) = self.module.funcs.get(func).filter(|func| func.kind == FuncKind::Coro) {
            return Err(Fault::Mismatch(format!("`@{}` is a coro: start it and step it", coro.name).into()));
        }
        let mut instance = Instance { arena, ..std::mem::take(&mut self.spare) };
        let outcome = self.begin(&mut instance, func, args).and_then(|()| self.run(&mut instance));
        let Instance { args, stack: Stack { calls, words, slots, .. }, results, .. } = instance;
        let stack = Stack { calls: emptied(calls), words, slots, ..Stack::default() };
        self.spare = Instance { args: emptied(args), stack, results, ..Instance::default() };
        outcome.map(|_| &self.spare.results[..])
    }

    /// An instance of `root`, a `coro` or a `fn`, that has not run yet.
    pub fn start<'a>(&mut self, root: Func, args: &[Arg<'a>]) -> Result<Instance<'a>, Fault>
    where
        'm: 'a,
    {
        let mut instance = Instance::default();
        self.begin(&mut instance, root, args)?;
        Ok(instance)
    }

    /// Runs `instance` to its next event, first running what handlers its suspension still has.
    /// After a fault or a return it is finished, and a further step traps `frame`.
    pub fn step<'a>(&mut self, instance: &mut Instance<'a>) -> Result<Event, Fault>
    where
        'm: 'a,
    {
        self.queue(instance)?;
        match std::mem::take(&mut instance.phase) {
            Phase::Finished => return Err(TrapKind::Frame.into()),
            Phase::Run => {}
            Phase::Queue | Phase::Resume => {
                self.links.handle(instance, Lifetime::Resumed)?;
                let (mut sent, thrown) = (std::mem::take(&mut instance.sent), instance.thrown.take());
                sent.resize(instance.stack.calls[0].func.takes.len(), 0);
                instance.resume(&sent, thrown)?;
            }
        }
        self.run(instance)
    }

    /// Runs the `queued` handlers of a suspended instance now, unless they have run.
    pub fn queue(&mut self, instance: &mut Instance<'_>) -> Result<(), Fault> {
        let is_own = |(id, root): (Func, &Function)| {
            self.module.funcs.get(id).is_some_and(|own| std::ptr::eq(own, root))
        };
        if !instance.root.is_some_and(is_own) {
            return Err(Fault::Mismatch("the instance was not started in this module".into()));
        }
        if instance.phase == Phase::Queue {
            instance.phase = Phase::Finished;
            self.links.handle(instance, Lifetime::Queued)?;
            instance.phase = Phase::Resume;
        }
        Ok(())
    }

    fn begin<'a>(&mut self, instance: &mut Instance<'a>, root: Func, args: &[Arg<'a>]) -> Result<(), Fault>
    where
        'm: 'a,
    {
        self.check(root, args).map_err(|why| Fault::Mismatch(why.into()))?;
        self.moving.clear();
        self.moving.extend(args.iter().enumerate().map(|(number, &arg)| Places::word_of(number, arg)));
        instance.args.extend(args);
        instance.phase = Phase::Run;
        instance.root = Some((root, &self.module.funcs[root]));
        Ok(self.enter(&mut instance.stack, 0, root)?)
    }

    fn check(&self, root: Func, args: &[Arg<'_>]) -> Result<(), String> {
        let func = self.module.funcs.get(root).ok_or("the function is not in this module")?;
        let (name, shapes) = (&func.name, &self.module.shapes);
        if func.kind == FuncKind::Extern {
            return Err(format!("`@{name}` is an extern"));
        }
        if args.len() != func.params.len() {
            return Err(format!("`@{name}` takes {} arguments, not {}", func.params.len(), args.len()));
        }
        for (number, (ty, arg)) in (1..).zip(func.param_types().zip(args)) {
            let fits = match (ty, arg) {
                (Type::Scalar(ty), Arg::Scalar(value)) => value.ty() == ty,
                (Type::Buf(element), Arg::Buf(buf)) => buf.element() == element,
                (Type::Ref(shape), Arg::Ref(memory)) => {
                    shapes.frame_of(shape).is_none() && memory.len() >= shapes.size(shape).into()
                }
                _ => false,
            };
            if !fits {
                return Err(format!("argument {number} of `@{name}` is not a {}", shapes.show(ty)));
            }
        }
        Ok(())
    }
}

/// The memory of `old`, for the same type under another lifetime. `collect` keeps an allocation that fits.
fn emptied<T, U>(old: Vec<T>) -> Vec<U> {
    old.into_iter().map_while(|_| None).collect()
}
