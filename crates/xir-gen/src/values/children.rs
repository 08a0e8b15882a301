//! The statements on children.

use xir_core::CmpOp;
use xir_core::Scalar::{Bool, I64};
use xir_core::build::{Operand, Result, Val, Var};

use super::body::Body;
use super::{LENGTH, Member, PROTOCOLS, protocol};

/// One in how many statements on a child ignores whether it is finished, and may trap.
const RECKLESS: u8 = 40;

/// A child in scope.
#[derive(Clone, Copy)]
pub(super) struct Child {
    place: Place,
    protocol: usize,
    /// Whether it can be stepped.
    alive: Var,
}

#[derive(Clone, Copy)]
enum Place {
    Slot(Val, Member),
    Handle(Var),
}

impl Body<'_, '_> {
    /// A handle for a callee or a child to use, which may then find it running or freed. Mostly it is 0.
    pub(super) fn lent_handle(&mut self) -> Operand {
        let own = self.children.iter().rev().find_map(|child| match child.place {
            Place::Handle(handle) if child.protocol == 1 => Some(handle.into()),
            _ => None,
        });
        if self.cx.rng.u8(..4) == 0 { own.unwrap_or(self.given.into()) } else { 0_i64.into() }
    }

    pub(super) fn add_child(&mut self) -> Result {
        let (own, boxed) = (self.own, self.cx.boxes && self.cx.rng.bool());
        let Some(coro) = self.cx.pick(|it| if boxed { it.can_be_child() } else { own.can_hold(it) }) else {
            return Ok(());
        };
        let (alive, lent) = (self.b.var_from(false)?, self.lent_handle());
        let args = self.arguments(coro, lent)?;
        let place = if boxed {
            let (handle, table) = (
                self.b.var_from(0_i64)?,
                self.table(coro, |it| it.can_be_child() && it.protocol == coro.protocol)?,
            );
            self.begin_spending()?;
            let made = match table {
                Some((table, index)) => self.b.new_from_table(table, index, &args)?,
                None => self.b.new_child(coro.func, &args)?,
            };
            self.b.write(handle, made).map(|()| Place::Handle(handle))?
        } else {
            let frame = self.cx.module.frame(coro.func)?;
            let slot = if self.cx.rng.u8(..4) == 0 {
                let (all, index) =
                    (self.b.alloca(self.cx.module.array(LENGTH as u64, frame)?)?, self.index(0)?);
                self.b.gep(all, index)?
            } else {
                self.b.alloca(frame)?
            };
            self.begin_spending()?;
            self.b.start(slot, &args).map(|()| Place::Slot(slot, coro))?
        };
        self.b.write(alive, true)?;
        self.children.push(Child { place, protocol: coro.protocol, alive });
        self.b.end_if()
    }

    pub(super) fn use_child(&mut self) -> Result {
        if self.cx.boxes && self.cx.rng.u8(..8) == 0 {
            let (handle, alive) = (self.b.var_from(self.given)?, self.b.compare(CmpOp::Ne, self.given, 0)?);
            let alive = self.b.var_from(alive)?;
            self.children.push(Child { place: Place::Handle(handle), protocol: 1, alive });
        } else if self.children.is_empty() {
            self.add_child()?;
        }
        let Some(child) = self.cx.rng.choice(&self.children).copied() else { return Ok(()) };
        (0..self.cx.rng.u8(1..3)).try_for_each(|_| self.continue_child(child))
    }

    fn continue_child(&mut self, child: Child) -> Result {
        let cond = if self.cx.rng.u8(..RECKLESS) == 0 { self.value(Bool)? } else { child.alive.into() };
        self.b.begin_if(cond)?;
        // A throw that leaves the child finishes it.
        self.b.write(child.alive, false)?;
        let target = match child.place {
            Place::Slot(slot, _) => Operand::from(slot),
            Place::Handle(handle) => handle.into(),
        };
        let stepped = match (self.cx.rng.u8(..10), child.place) {
            (0, Place::Handle(handle)) => self.b.free(handle).map(|()| None)?,
            (0, Place::Slot(slot, coro)) => {
                let args = self.arguments(coro, 0_i64.into())?;
                self.begin_spending()?;
                self.b.start(slot, &args)?;
                self.b.write(child.alive, true)?;
                self.b.end_if().map(|()| None)?
            }
            (1, _) if self.cx.throws => {
                let value = self.value(I64)?;
                Some(self.b.raise(target, &protocol(child.protocol), value)?)
            }
            _ => {
                let sent = self.values(PROTOCOLS[child.protocol].1)?;
                Some(self.b.step(target, &protocol(child.protocol), &sent)?)
            }
        };
        if let Some(stepped) = stepped {
            self.b.write(child.alive, stepped.more)?;
            self.absorb(stepped.yielded.into_iter().chain(stepped.results))?;
        }
        self.b.end_if()
    }
}
