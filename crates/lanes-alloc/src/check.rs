//! The allocation's checker. It knows nothing of intervals: it is a backward dataflow analysis of the routine.
//!
//! Its state says, for each home, which virtual register some later step will read from it. Where paths part, their
//! states are united. Two registers that claim one home are an error, and so is a write to a home that another has
//! claimed, and a claim that reaches the routine's start. At the fixed point, then, the last write to a home before
//! any read of it, on every path, is one of the register that is read.

use std::collections::BTreeMap;

use lanes_target::{Class, Inst, Isa, Plan, Reg, Routine};

use crate::{Allocation, Home, Homes, allocatable};

/// Why homes do not serve a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    #[error("the homes are not those of this plan")]
    Shape,
    #[error("in routine {routine}, {reg} has a home that it may not have")]
    Reserved { routine: usize, reg: Reg },
    #[error("in routine {routine}, {reg} and {other} need one home at once")]
    Shared { routine: usize, reg: Reg, other: Reg },
    #[error("in routine {routine}, {reg} may be read before it is set")]
    Unset { routine: usize, reg: Reg },
}

/// More slots than this would take offsets past 32 bits.
const SLOTS: u32 = 1 << 20;

/// Checks that every read of a register in `plan` finds its value in its home.
pub fn check(plan: Plan, homes: Vec<Homes>) -> Result<Allocation, Error> {
    let _span = tracing::info_span!("lanes_alloc_check").entered();
    let sizes = plan.routines().iter().map(|routine| routine.banks.len());
    if !sizes.eq(homes.iter().map(Homes::len)) {
        return Err(Error::Shape);
    }
    for (number, (routine, homes)) in plan.routines().iter().zip(&homes).enumerate() {
        Checker { isa: plan.isa(), number, routine, homes }.run()?;
    }
    let slot = |home: &Home| if let Home::Slot(slot) = *home { slot + 1 } else { 0 };
    let slots = homes.iter().flat_map(Homes::values).map(slot).max().unwrap_or(0);
    Ok(Allocation { plan, homes, slots })
}

/// A register's bank, or none for a slot, and the home.
type Place = (Option<u8>, Home);
type Claims = BTreeMap<Place, Reg>;

struct Checker<'a> {
    isa: Isa,
    number: usize,
    routine: &'a Routine,
    homes: &'a Homes,
}

impl Checker<'_> {
    fn place(&self, reg: Reg) -> Place {
        let (home, bank): (_, Class) = (self.homes[reg], self.routine.banks[reg]);
        (matches!(home, Home::Register(_)).then_some(bank as u8), home)
    }

    fn claim(&self, claims: &mut Claims, reg: Reg) -> Result<(), Error> {
        match claims.insert(self.place(reg), reg) {
            Some(other) if other != reg => Err(Error::Shared { routine: self.number, reg, other }),
            _ => Ok(()),
        }
    }

    fn run(&self) -> Result<(), Error> {
        for (reg, &home) in self.homes {
            let is_allowed = match home {
                Home::Register(number) => {
                    allocatable(self.isa, self.routine.banks[reg]).any(|it| it == number)
                }
                Home::Slot(slot) => slot < SLOTS,
            };
            if !is_allowed {
                return Err(Error::Reserved { routine: self.number, reg });
            }
        }
        // The claims at the top of each loop, by its last step. They only grow, by one level of nesting a pass.
        let mut tops = BTreeMap::<usize, Claims>::new();
        loop {
            let (mut claims, mut behind, mut loops, mut grew) =
                (Claims::new(), Vec::new(), Vec::new(), false);
            for (at, inst) in self.routine.insts.iter().enumerate().rev() {
                let other_path = match inst {
                    Inst::EndIf => {
                        behind.push(claims.clone());
                        None
                    }
                    Inst::If(_) => behind.pop(),
                    Inst::EndLoop(_) => {
                        loops.push(at);
                        tops.get(&at).cloned()
                    }
                    Inst::Loop => {
                        let before = tops.insert(loops.pop().ok_or(Error::Shape)?, claims.clone());
                        grew |= before.as_ref() != Some(&claims);
                        None
                    }
                    _ => None,
                };
                for reg in other_path.into_iter().flat_map(Claims::into_values) {
                    self.claim(&mut claims, reg)?;
                }
                if let Some(reg) = inst.def() {
                    self.claim(&mut claims, reg)?;
                    claims.remove(&self.place(reg));
                }
                inst.uses().try_for_each(|reg| self.claim(&mut claims, reg))?;
            }
            if let Some(&reg) = claims.values().next() {
                return Err(Error::Unset { routine: self.number, reg });
            }
            if !grew {
                return Ok(());
            }
        }
    }
}
