//! Which bytes an instruction reads and writes through its `ref` operands. For a call, a summary of the callee says.

use std::ops::Range;

use hashbrown::HashMap;
use xir_core::{Callee, Function, Op, Scalar, Shapes, Value};

use crate::effects;
use crate::places::{Place, Places};

/// What one instruction does to some bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Effect {
    /// The first byte.
    pub start: u32,
    /// One past the last.
    pub end: u32,
    /// The type that they are read as, if it is always one scalar.
    pub scalar: Option<Scalar>,
    /// It may depend on what they held before.
    pub reads: bool,
    /// It may change them.
    pub writes: bool,
    /// It always overwrites them all.
    pub kills: bool,
    /// It is a call that may suspend, and then read what they held meanwhile.
    pub reads_late: bool,
    /// It is a call that may change them, and then suspend.
    pub writes_early: bool,
    /// It is a call that overwrites them all between its last suspension and its return.
    pub kills_late: bool,
}

impl Effect {
    /// Its bytes.
    pub fn range(self) -> Range<u32> {
        self.start..self.end
    }

    /// Whether it is on all of `range`.
    pub fn covers(self, range: &Range<u32>) -> bool {
        self.start <= range.start && range.end <= self.end
    }

    pub(crate) fn overwriting(range: Range<u32>) -> Self {
        Self { start: range.start, end: range.end, writes: true, kills: true, ..Self::default() }
    }

    pub(crate) fn shifted(self, by: u32) -> Self {
        Self { start: self.start + by, end: self.end + by, ..self }
    }
}

/// What each function or table does to its `ref` parameters, as effects by the parameter's position. The must-effects hold
/// when it returns. A function without a summary may read and write all that it is passed.
#[derive(Debug, Default)]
pub struct Summaries(pub(crate) HashMap<Callee, Vec<(usize, Effect)>>);

impl Summaries {
    /// The summary of `callee`, if it has one.
    pub fn of(&self, callee: impl Into<Callee>) -> Option<&[(usize, Effect)]> {
        self.0.get(&callee.into()).map(Vec::as_slice)
    }
}

/// A function in SSA form, with all that it takes to tell what its instructions do to memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory<'a> {
    /// The function.
    pub func: &'a Function,
    /// The places of its references.
    pub places: &'a Places,
    /// The summaries of its callees.
    pub summaries: &'a Summaries,
    /// The module's shapes.
    pub shapes: &'a Shapes,
}

impl Memory<'_> {
    /// Visits the effects of `op`, each with its root and counted from there. The zeros of an `alloca` are left out.
    #[inline]
    pub fn each_effect(self, op: &Op, mut visit: impl FnMut(Value, Effect)) {
        self.each_effect_on_place(op, |_, place, effect| {
            let Range { start, end } = place.extent();
            let inexact = Effect { start, end, scalar: None, kills: false, kills_late: false, ..effect };
            visit(place.root, if place.is_fixed() { effect.shifted(start) } else { inexact });
        });
    }

    /// Visits the effects of `op`, each with the reference that it is through, and counted from there.
    #[inline]
    pub fn each_effect_on_place(self, op: &Op, mut visit: impl FnMut(Value, &Place, Effect)) {
        let mut on_all = |value, effect: Effect| {
            if let Some(place) = self.places.get(value) {
                visit(value, place, Effect { end: place.size, ..effect });
            }
        };
        let (read, write) = (Effect { reads: true, ..Effect::default() }, Effect::overwriting(0..0));
        match *op {
            Op::Load { dst, ptr } => on_all(ptr, Effect { scalar: self.func.values.scalar(dst), ..read }),
            Op::Store { ptr, .. } | Op::Splat { ptr, .. } => on_all(ptr, write),
            Op::Assign { ptr, src } => {
                on_all(src, read);
                on_all(ptr, write);
            }
            _ if effects::is_computation(op) => {}
            _ if let Some(call) = op.as_call()
                && let Some(summary) = self.summaries.of(call.callee) =>
            {
                // A call under `try` may stop at any point.
                let returns = call.caught.is_none();
                for &(param, effect) in summary {
                    let effect = Effect {
                        kills: effect.kills && returns,
                        kills_late: effect.kills_late && returns,
                        ..effect
                    };
                    let arg = call.args[param];
                    self.places.get(arg).into_iter().for_each(|place| visit(arg, place, effect));
                }
            }
            _ => op.each_use(|value| {
                on_all(value, Effect { writes: true, reads_late: true, writes_early: true, ..read })
            }),
        }
    }
}
