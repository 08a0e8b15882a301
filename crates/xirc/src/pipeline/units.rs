//! The back end for callers that want only the code. Each routine passes through every stage while it is in the
//! cache, and only its bytes are kept. The code and the verdict are those of the whole-module stages.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use x64_decode_check::{Checked, CheckedUnit};
use x64_image::Site;
use x64_target::{Routine, Unit};
use x64_template_proof::{UnitVerdict, Verdict};
use xir_core::Verified;

use super::Pipeline;
use crate::{Error, Stage};

/// The steps of a unit, as [`Pipeline::times`] names them.
const STEPS: [&str; 6] = ["target", "logical", "alloc", "proof", "encode", "decode_check"];

thread_local! {
    /// When this thread last ended a step.
    static LAST_LAP: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The nanoseconds that all threads have spent in each of [`STEPS`] since `start`.
struct Stopwatch {
    start: Instant,
    spent: [AtomicU64; STEPS.len()],
}

impl Stopwatch {
    /// Ends a step of this thread.
    fn lap(&self, step: usize) {
        let now = Instant::now();
        let since = LAST_LAP.replace(Some(now)).map_or(self.start, |last| last.max(self.start));
        self.spent[step].fetch_add((now - since).as_nanos() as u64, Relaxed);
    }

    /// The steps overlap, so each is given its share of the wall time.
    fn times(self) -> impl Iterator<Item = (&'static str, Duration)> {
        let (wall, spent) = (self.start.elapsed(), self.spent.map(AtomicU64::into_inner));
        let total = spent.iter().sum::<u64>().max(1) as f64;
        STEPS.into_iter().zip(spent.map(|spent| wall.mul_f64(spent as f64 / total)))
    }
}

/// All the stages that follow lowering.
fn finish(unit: &Unit, watch: &Stopwatch) -> Result<(UnitVerdict, CheckedUnit), Error> {
    watch.lap(0);
    let logical = x64_alloc::plan_unit(unit).map_err(Error::of(Stage::Logical))?;
    watch.lap(1);
    let allocation = x64_alloc::allocate_unit(unit, logical).map_err(Error::of(Stage::Alloc))?;
    watch.lap(2);
    // The proof can veto what follows, but feeds none of it.
    let verdict = x64_template_proof::prove_unit(unit, &allocation).map_err(Error::of(Stage::Proof))?;
    watch.lap(3);
    let piece = x64_encoder::encode_unit(unit, &allocation).map_err(Error::of(Stage::Encode))?;
    watch.lap(4);
    let checked = x64_decode_check::check_unit(unit, &allocation, piece).map_err(Error::of(Stage::Encode))?;
    watch.lap(5);
    Ok((verdict, checked))
}

impl Pipeline {
    /// Compiles the `entries` of an optimised `module`, and keeps what `keep` makes of each routine and its sites.
    pub(super) fn by_units<T: Send>(
        &mut self,
        module: Verified,
        entries: &[&str],
        keep: impl Fn(&Routine, &[Site]) -> T + Sync,
    ) -> Result<(Verdict, Checked, Vec<T>), Error> {
        let watch = Stopwatch { start: Instant::now(), spent: Default::default() };
        let finish = |unit: Unit| {
            let (verdict, checked) = finish(&unit, &watch)?;
            Ok((verdict, keep(unit.routine(), &checked.piece().sites), checked))
        };
        let (outline, units) =
            x64_target::lower_units(module, entries, finish).map_err(Error::of(Stage::Target))?;
        let (verdicts, kept, units): (Vec<_>, Vec<_>, Vec<_>) =
            units.into_iter().collect::<Result<_, Error>>()?;
        let verdict = Verdict::of_units(&outline, verdicts).map_err(Error::of(Stage::Proof))?;
        let pieces: Vec<_> = units.iter().map(CheckedUnit::piece).collect();
        let image = x64_encoder::link(&outline, &pieces).map_err(Error::of(Stage::Encode))?;
        let checked =
            x64_decode_check::check_linked(&outline, units, image).map_err(Error::of(Stage::Encode))?;
        self.times.extend(watch.times());
        Ok((verdict, checked, kept))
    }
}
