//! What instructions do to memory, with a summary for each callee that is handed a reference.

mod promote;
mod summary;

use std::ops::Range;

use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Func, FuncKind, Function, Op, Scalar, Shapes, Value};

use crate::code::Code;
use crate::place::{Place, Places};

/// What one instruction does to some bytes of a root.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Effect {
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// The type that the bytes are read as, if it is always one scalar.
    pub(crate) scalar: Option<Scalar>,
    /// It may depend on what they held before.
    pub(crate) reads: bool,
    /// It may change them.
    pub(crate) writes: bool,
    /// It always sets them all.
    pub(crate) kills: bool,
    /// It is a call that may suspend, then read what they held while it waited.
    pub(crate) late: bool,
    /// It is a call that may change them, then suspend.
    pub(crate) early: bool,
    /// It is a call that sets them all between its last suspension and its return.
    pub(crate) settles: bool,
}

impl Effect {
    pub(crate) fn range(self) -> Range<u32> {
        self.start..self.end
    }

    /// Counts from `start`, where a place of `size` bytes is. An empty range stands for all of that.
    pub(crate) fn within(self, start: u32, size: u32) -> Self {
        Self { start: start + self.start, end: start + if self.end == 0 { size } else { self.end }, ..self }
    }

    pub(crate) fn covers(self, range: &Range<u32>) -> bool {
        self.start <= range.start && range.end <= self.end
    }
}

/// The effects on each parameter, by its position, ascending.
type Summary = Vec<(usize, Effect)>;

/// The summaries. A callee without one may read and write all that it is handed.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    summaries: SecondaryMap<Func, Option<Summary>>,
}

impl Effects {
    /// Summarises the functions to which executable `coro`s can hand a reference.
    pub(crate) fn new(code: &Code<'_>) -> Self {
        let funcs = &code.module.funcs;
        let takes_ref = |func: &Function| func.param_types().any(|ty| ty.pointee().is_some());
        let takes_ref: Vec<_> = funcs.values().map(takes_ref).collect();
        let (mut seen, mut calls) = (vec![false; funcs.len()], Vec::new());
        let mut pending = code.certificate.coros().to_vec();
        pending.iter().for_each(|func| seen[func.index()] = true);
        while let Some(func) = pending.pop() {
            for inst in funcs[func].blocks.values().flat_map(|block| &block.insts) {
                let Op::Call(call) = &inst.op else { continue };
                if takes_ref[call.callee.index()] {
                    calls.push((func.index(), call.callee));
                    if !std::mem::replace(&mut seen[call.callee.index()], true) {
                        pending.push(call.callee);
                    }
                }
            }
        }
        let mut effects = Self::default();
        for &func in sccs(&Lists::from_pairs(funcs.len(), calls.into_iter())).items() {
            if seen[func.index()] && takes_ref[func.index()] && funcs[func].kind != FuncKind::Extern {
                effects.summaries[func] = summary::summarise(&effects, code, func);
            }
        }
        effects
    }

    /// Visits the effects of `op` on each root that `places` follows.
    #[inline]
    pub(crate) fn each(
        &self,
        op: &Op,
        places: &Places,
        shapes: &Shapes,
        mut visit: impl FnMut(Value, Effect),
    ) {
        self.each_on_place(op, places, |place, mut effect| {
            let extent = place.extent(shapes).0;
            if !place.steps.is_empty() {
                effect = Effect { start: 0, end: 0, scalar: None, kills: false, settles: false, ..effect };
            }
            visit(place.root, effect.within(extent.start, extent.len() as u32));
        });
    }

    /// Visits the effects of `op`, each within the place that it is on.
    #[inline]
    pub(crate) fn each_on_place(&self, op: &Op, places: &Places, mut visit: impl FnMut(&Place, Effect)) {
        let mut on = |value, effect| places.get(value).into_iter().for_each(|place| visit(place, effect));
        let read = Effect { reads: true, ..Effect::default() };
        let write = Effect { writes: true, kills: true, ..Effect::default() };
        let opaque = Effect { writes: true, late: true, early: true, ..read };
        match *op {
            Op::Load { ptr, .. } => {
                on(ptr, Effect { scalar: places.get(ptr).and_then(|place| place.shape.scalar()), ..read });
            }
            Op::Store { ptr, .. } | Op::Splat { ptr, .. } => on(ptr, write),
            Op::Assign { ptr, src } => {
                on(src, read);
                on(ptr, write);
            }
            Op::Call(ref call) => match &self.summaries[call.callee] {
                Some(summary) => summary.iter().for_each(|&(param, effect)| on(call.args[param], effect)),
                None => call.args.iter().for_each(|&arg| on(arg, opaque)),
            },
            Op::Alloca { dst } => {
                if let Some((root, Range { start, end })) = places.span(dst) {
                    visit(root, Effect { start, end, ..write });
                }
            }
            Op::Gep { .. } | Op::RefCast { .. } | Op::View { .. } => {}
            _ => op.each_use(|value| on(value, opaque)),
        }
    }
}
