//! Checks that each value which a split coroutine uses after a resume is the one from before the suspension.
//!
//! It reads the emitted continuations and the splitter's [`Witness`], and shares no analysis with layout or
//! splitting. It knows no certificate and no target. Its API serves the splitter of its own release.
//!
//! # State
//!
//! An *item* is a scalar of the source, a slice of one of its slots, or the fact that a selector has some value. An
//! item can be in two places: in its *variable* (for a slice, on the stack) and in its *home* in the frame. The state
//! at each point of the emitted code is a pair of sets: the items that are demanded in each place.
//!
//! # Rules
//!
//! The emitted code is run on symbols, bit by bit, in step with the source. That turns it into a graph of events, in
//! which each way to wait leads to the code that the dispatch on token and selectors really reaches. Demands then flow
//! backward to a fixed point:
//!
//! | Event | Effect, read backward |
//! |---|---|
//! | a copy of a source instruction | its operands are demanded in their variables; its results must not be demanded at home |
//! | a load of exactly an item's home | a demand for the variable becomes one for the home |
//! | a store of all of an item's bits to its home | a demand for the home becomes one for the variable |
//! | the item's own pure instruction, run again | a demand for the variable becomes one for the operands |
//! | any write to the frame, also by a callee, a handler or through an array in place | no item with a home there may be demanded at home |
//! | a resume | no variable may be demanded, but for the parameters that are passed again |
//!
//! # Why that suffices
//!
//! By induction over a run, every demanded place holds the item's current value: each event either establishes that
//! from places demanded before it, or leaves the place and the value as they are. Code that several owners share has
//! paths that no run takes, so at a resume the demands for what is dead there are dropped, by a liveness analysis of
//! the checker's own. A home narrower than its type needs a proof that the value fits.
//!
//! # What it trusts
//!
//! That the source takes only the witness's paths and the emitted arms, the summaries of what callees do to memory,
//! and the marks that declare memory dead.

mod counters;
mod demands;
mod error;
mod fold;
mod footprint;
mod items;
mod liveness;
mod places;
mod set;
mod solve;
mod trace;
mod widths;
mod witness;
mod word;

use rayon::prelude::*;

pub use error::{Error, Fault};
pub use witness::{Bits, Code, Effect, Mark, Origins, Point, Routine, Slice, Vertex, Witness};

/// Checks every save and restore of the code in `witness`.
///
/// # Panics
/// If the witness names a block, value or function that does not exist.
pub fn check(witness: &Witness<'_>) -> Result<(), Error> {
    let _span = tracing::info_span!("save_check").entered();
    xir_core::parallel::prepare();
    let columns = places::Columns::of(witness.interface);
    let mut routines = xir_core::entity::SecondaryMap::new();
    witness.routines.iter().enumerate().for_each(|(index, routine)| routines[routine.func] = Some(index));
    let traced = witness.routines.par_iter().enumerate().map(|(index, routine)| {
        let items = items::Items::new(witness, routine)?;
        let trace = trace::trace(&items, index, &routines, &columns)?;
        widths::check(&items, &trace)?;
        Ok((items, trace))
    });
    let traced = first_error(traced.collect())?;
    let footprints = footprint::Footprints::of_writes(&traced)?;
    let solve = |with_liveness| {
        let held =
            traced.par_iter().map(|(items, trace)| demands::solve(items, trace, &footprints, with_liveness));
        first_error(held.collect())
    };
    // Without liveness, a callee may seem to hold more of the frame than it does.
    let Err(_) = footprints.check_callers(&traced, &solve(false)?, &columns) else { return Ok(()) };
    footprints.check_callers(&traced, &solve(true)?, &columns)
}

/// The same error whichever thread found its own first.
fn first_error<T>(results: Vec<Result<T, Error>>) -> Result<Vec<T>, Error> {
    results.into_iter().collect()
}
