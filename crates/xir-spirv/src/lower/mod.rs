//! The body of one function, along its [`Nest`].
//!
//! A block's mask is a Boolean variable, and its parameters are variables. A value is used as it is where its
//! definition still dominates, and otherwise goes through a variable. Nothing jumps out on a trap or a throw: the
//! status is set, and what follows is under a *guard*, a selection on that status. A block that fails sets no mask,
//! so every loop ends.

mod arithmetic;
mod control;
mod floats;
mod memory;
mod token;

use hashbrown::HashMap;
use rspirv::spirv::Op as Spv;
use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Func, Function, Op, Pos, Scalar, Trap, TrapKind, Type, Value};
use xir_structure::{Guard, Nest, Step};

use crate::asm::{Site, Val, Var};
use crate::unit::Unit;
use crate::{Error, Result, abi};

/// Past this many constructs, counting those of all callers, code is laid flat. Drivers inline every call, and
/// lavapipe computes wrong results past 80.
const NESTING: usize = 40;

/// The most of those that one function's branches take, so that some are left for its guards and callees.
const BRANCH_NESTING: usize = 16;

#[derive(Clone, Copy)]
struct Definition {
    value: Val,
    site: Site,
    spilled: Option<Var>,
}

/// A scope of the nest that is open.
#[derive(Default)]
struct Scope {
    /// The guards that are open within it.
    guards: usize,
    /// Whether anything within it can fail.
    can_fail: bool,
    /// Whether something may have failed since the last guard.
    needs_guard: bool,
}

struct Lower<'u, 'a> {
    unit: &'u mut Unit<'a>,
    func: &'u Function,
    /// Its id, unless it belongs to the library.
    id: Option<Func>,
    nest: &'u Nest,
    definitions: SecondaryMap<Value, Option<Definition>>,
    lengths: HashMap<Value, Val>,
    params: HashMap<Value, Var>,
    masks: SecondaryMap<Block, Option<Var>>,
    scopes: Vec<Scope>,
    pos: Option<Pos>,
    /// In `step`, the value that is loaded from the token's field.
    token_load: Option<Value>,
}

/// Writes the body of `func`, which is the module's function `id` or else one of the library's.
pub(crate) fn function(unit: &mut Unit<'_>, func: &Function, id: Option<Func>) -> Result {
    let depth = (NESTING.saturating_sub(unit.asm.depth()) / 2).min(BRANCH_NESTING);
    let nest = &Nest::with_depth(&Cfg::of(func), depth);
    let token_load = (id == Some(unit.admitted.step)).then(|| token::find_load(unit, func)).flatten();
    let (definitions, lengths, params, masks, pos) = Default::default();
    let scopes = vec![Scope::default()];
    let mut lower =
        Lower { unit, func, id, nest, definitions, lengths, params, masks, scopes, pos, token_load };
    lower.enter();
    nest.steps().iter().try_for_each(|&step| lower.step(step))?;
    lower.close_scope();
    Ok(())
}

impl Lower<'_, '_> {
    fn enter(&mut self) {
        let scalars = || self.func.param_types().filter_map(Type::scalar).collect();
        let types = self.id.map_or_else(scalars, |id| self.unit.passed(id));
        let mut args = self.unit.asm.take(types).into_iter();
        for &param in &self.func.params {
            self.define(param, args.next().expect("each parameter is passed"));
            if self.func.values.ty(param).element().is_some() {
                self.lengths.extend(args.next().map(|length| (param, length)));
            }
        }
        for (block, data) in self.func.blocks.iter().filter(|&(block, _)| self.nest.position(block).is_some())
        {
            for &param in &data.params {
                self.params
                    .insert(param, self.unit.asm.local(self.func.values.scalar(param).expect("a scalar")));
            }
            if self.nest.is_tested(block) {
                let mask = *self.masks[block].insert(self.unit.asm.local(Scalar::Bool));
                self.unit.asm.set(mask, u64::from(block == Block::ENTRY));
            }
        }
    }

    fn step(&mut self, step: Step) -> Result {
        match step {
            Step::Block(block) => {
                self.guard_if_needed();
                return self.block(block);
            }
            Step::If(guard) => {
                let waits = self.waits(guard);
                self.unit.asm.open_if(waits);
                self.scopes.push(Scope::default());
            }
            Step::EndIf => {
                self.close_scope();
                self.unit.asm.close_if();
            }
            Step::Loop(_) => {
                self.guard_if_needed();
                self.unit.asm.open_loop();
                self.scopes.push(Scope::default());
            }
            Step::EndLoop(guard) => {
                self.close_scope();
                let again = self.waits(guard);
                self.unit.asm.close_loop(again);
            }
        }
        Ok(())
    }

    fn waits(&mut self, guard: Guard) -> Val {
        let asm = &mut self.unit.asm;
        let masks: Vec<_> =
            self.nest.guard(guard).iter().filter_map(|&block| Some(asm.get(self.masks[block]?))).collect();
        masks.into_iter().reduce(|a, b| asm.or(a, b)).expect("a guard has a block")
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function is a scope")
    }

    fn close_scope(&mut self) {
        let inner = self.scopes.pop().expect("a scope is open");
        (0..inner.guards).for_each(|_| self.unit.asm.close_if());
        if let Some(outer) = self.scopes.last_mut() {
            outer.can_fail |= inner.can_fail;
            outer.needs_guard |= inner.can_fail;
        }
    }

    fn guard_if_needed(&mut self) {
        if self.scope().needs_guard {
            self.guard();
        }
    }

    /// Puts the rest of the scope under a test of the status.
    fn guard(&mut self) {
        if self.scope().guards > 0 && self.unit.asm.depth() >= NESTING {
            self.unit.asm.close_if();
            self.scope().guards -= 1;
        }
        let status = self.unit.asm.get(self.unit.state.status);
        let ok = self.unit.asm.compare(Spv::IEqual, status, u64::from(abi::OK));
        self.unit.asm.open_if(ok);
        *self.scope() = Scope { guards: self.scope().guards + 1, can_fail: true, needs_guard: false };
    }

    fn trap_if(&mut self, cond: Val, kind: TrapKind) {
        let (trap, ok) = (
            self.unit.status(Trap::new(kind, 0, self.pos)),
            self.unit.asm.constant(Scalar::I32, abi::OK.into()),
        );
        let status = self.unit.asm.select(cond, trap, ok);
        self.unit.asm.set(self.unit.state.status, status);
        self.guard();
    }

    fn define(&mut self, value: Value, to: Val) {
        self.definitions[value] = Some(Definition { value: to, site: self.unit.asm.here(), spilled: None });
    }

    /// A scalar, or the address of a `ref` or a buffer. It is good until the next guard.
    fn value(&mut self, value: Value) -> Val {
        let asm = &mut self.unit.asm;
        if let Some(literal) = self.func.values.constant(value) {
            return asm.constant(literal.ty(), literal.bits());
        }
        let definition = self.definitions[value].as_mut().expect("a definition comes before its uses");
        if asm.dominates(definition.site) {
            return definition.value;
        }
        let var = *definition.spilled.get_or_insert_with(|| asm.spill(definition.site, definition.value));
        asm.get(var)
    }

    fn block(&mut self, block: Block) -> Result {
        let data = &self.func.blocks[block];
        if let Some(mask) = self.masks[block] {
            self.unit.asm.set(mask, 0);
        }
        for &param in &data.params {
            let value = self.unit.asm.get(self.params[&param]);
            self.define(param, value);
        }
        for inst in &data.insts {
            self.pos = inst.pos;
            match (&inst.op, inst.op.as_call()) {
                (_, Some(call)) => self.call(call),
                (
                    op @ (Op::Unary { .. }
                    | Op::Binary { .. }
                    | Op::Compare { .. }
                    | Op::Select { .. }
                    | Op::Cast { .. }),
                    _,
                ) => {
                    let result = self.arithmetic(op).ok_or(Error::Unsupported(op.name()))?;
                    self.define(op.defs()[0], result);
                }
                (op, _) => self.memory(op)?,
            }
        }
        self.pos = data.term_pos;
        self.term(&data.term)
    }
}
