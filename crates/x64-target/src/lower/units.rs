//! Lowering that hands each routine on as soon as it can be numbered, so that no whole plan is ever in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use cranelift_entity::EntityRef;
use rayon::prelude::*;
use xir_core::{Seal, Verified};

use super::{LowerError, call, function, link, number_traps, take_bodies};
use crate::unit::Shared;
use crate::{Outline, Routine, RoutineId, Unit, UnitId, verify};

/// A reorder buffer. A routine's traps are numbered after those of all routines before it, so one that is lowered
/// early waits here.
#[derive(Default)]
struct InOrder {
    waiting: BTreeMap<usize, Result<Routine, LowerError>>,
    next: usize,
    traps: usize,
}

impl InOrder {
    /// Takes the routine at `at`, and gives those that no longer wait for any.
    fn admit(
        &mut self,
        at: usize,
        routine: Result<Routine, LowerError>,
    ) -> Vec<(usize, Result<Routine, LowerError>)> {
        self.waiting.insert(at, routine);
        let mut ready = Vec::new();
        while let Some(routine) = self.waiting.remove(&self.next) {
            ready.push((self.next, routine.and_then(|routine| number_traps(routine, &mut self.traps))));
            self.next += 1;
        }
        ready
    }
}

/// As [`lower_owned`](super::lower_owned), but gives each routine to `finish`, on any thread, and keeps only what
/// that returns. The results are in the plan's order.
pub fn lower_units<T: Send>(
    module: Verified,
    entries: &[&str],
    finish: impl Fn(Unit) -> T + Sync,
) -> Result<(Outline, Vec<T>), LowerError> {
    let _span = tracing::info_span!("lower_units").entered();
    let (data, links) = link(&module, entries, Seal::default())?;
    let (module, bodies) = take_bodies(module, &links);
    let head = |(at, func)| call::head(&links, RoutineId::new(at), func, at < entries.len());
    let heads = bodies.iter().enumerate().map(head).collect();
    verify::outline(&data, &heads)?;
    let outline = Outline(Arc::new(Shared { data, heads, uses_arena: links.uses_arena }));

    let unit = |id, routine: Routine| {
        verify::unit(outline.data(), &outline.0.heads, id, &routine)?;
        Ok(Unit { id: UnitId { outline: outline.clone(), routine: id }, seal: routine.seal(), routine })
    };
    let order = Mutex::new(InOrder::default());
    xir_core::parallel::prepare();
    // The bridge hands out the functions in order, which keeps the wait short.
    let ready = bodies.into_iter().enumerate().par_bridge().flat_map(|(at, func)| {
        let routine = function::lower(&module, &links, RoutineId::new(at), func, at < entries.len());
        order.lock().unwrap_or_else(PoisonError::into_inner).admit(at, routine)
    });
    let mut results: Vec<(usize, Result<T, LowerError>)> = ready
        .map(|(at, routine)| (at, routine.and_then(|it| unit(RoutineId::new(at), it)).map(&finish)))
        .collect();
    results.sort_unstable_by_key(|&(at, _)| at);
    let results = results.into_iter().map(|(_, result)| result).collect::<Result<_, _>>()?;
    Ok((outline, results))
}
