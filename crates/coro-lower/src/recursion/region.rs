//! Which coros unwind into the arena, and what they can do.

use xir_core::cfg::CalleeSet;
use xir_core::{Callee, Func, FuncKind, Function, Module, Op, Term};

use crate::program::Program;
use crate::unit::suspensions;

/// Code of at most this many instructions is worth the treatment that suspends fastest, though it adds more code and
/// compile time: a region is copied whole, and the callers above it get fixed frames. Generators and their drivers stay
/// far below it, and a compiled C library is far above.
pub(super) const SMALL: usize = 4096;

pub(crate) struct Region {
    /// What a cycle of coros, or one of [`Self::large_callers`], reaches.
    pub(super) members: CalleeSet,
    pub(super) coros: Vec<Func>,
    /// What reaches a `suspend` or a `yield`.
    pub(super) waits: CalleeSet,
    /// What reaches a `suspend`.
    pub(super) suspends: CalleeSet,
}

impl Region {
    /// The region of the cycles of `module` and of `callers`.
    pub(crate) fn new(module: &Module, callers: &[Func]) -> Self {
        let calls = module.coro_calls();
        let cycles = calls.cycles();
        let members =
            calls.reached_from(cycles.items().iter().copied().chain(callers.iter().map(|&it| it.into())));
        let coros: Vec<Func> =
            members.funcs().filter(|&func| module.funcs[func].kind == FuncKind::Coro).collect();
        let reaching = |is: fn(&Term) -> bool| {
            calls.reaching(
                coros.iter().copied().filter(|&coro| suspensions(&module.funcs[coro]).any(|it| is(it.0))),
            )
        };
        let (waits, suspends) = (reaching(|_| true), reaching(|term| matches!(term, Term::Suspend(_))));
        Self { members, coros, waits, suspends }
    }

    /// The coros between the root and a `suspend` in or below a cycle, if they are not [`SMALL`]. They can unwind too,
    /// since the arena is there anyway. None does if one has an aggregate slot, which each suspension would copy.
    pub(crate) fn large_callers(program: &Program) -> Vec<Func> {
        let (module, region) = (&program.module, Self::new(&program.module, &[]));
        let mut callers = program.coros_from([program.root]);
        callers.retain(|&coro| {
            coro != program.root && region.suspends.contains(coro) && !region.members.contains(coro)
        });
        let has_aggregate = |func: &Function| {
            let slot =
                |op: &Op| if let Op::Alloca { dst } = *op { func.values.ty(dst).pointee() } else { None };
            func.ops().filter_map(slot).any(|shape| shape.scalar().is_none())
        };
        let funcs = callers.iter().map(|&coro| &module.funcs[coro]);
        if funcs.clone().map(Function::inst_count).sum::<usize>() <= SMALL || funcs.clone().any(has_aggregate)
        {
            callers.clear();
        }
        callers
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.coros.is_empty()
    }

    /// The coros whose activations can wait in the arena.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = Func> {
        self.coros.iter().copied().filter(|&coro| self.waits.contains(coro))
    }

    pub(super) fn can_wait(&self, callee: Callee) -> bool {
        self.members.contains(callee) && self.waits.contains(callee)
    }
}
