//! The flow-insensitive summary of a table, of a cycle of calls, or of a function that touches many ranges: it may
//! read all that it is passed, and write some bytes of it.

use xir_core::Callee;

use crate::memory::{Effect, Memory, Summaries};
use crate::places::Places;
use crate::ranges::RangeSet;
use crate::summary::Code;

/// More ranges of one parameter than this become their hull.
const MAX_RANGES: usize = 16;

/// A cycle whose writes still grow after so many sweeps gets no summaries.
const MAX_SWEEPS: usize = 8;

/// Summarises `members`, a component of the call graph, by a fixed point that starts from no writes.
pub(crate) fn add(summaries: &mut Summaries, code: Code<'_>, members: &[Callee]) {
    summaries.0.extend(members.iter().map(|&member| (member, Vec::new())));
    for _ in 0..MAX_SWEEPS {
        let mut changed = false;
        for &member in members {
            let summary = summarise(summaries, code, member);
            changed |= summaries.of(member) != Some(&summary);
            summaries.0.insert(member, summary);
        }
        if !changed {
            return;
        }
    }
    for member in members {
        summaries.0.remove(member);
    }
}

fn summarise(summaries: &Summaries, code: Code<'_>, callee: Callee) -> Vec<(usize, Effect)> {
    let (func, shapes) = (code.signature(callee), code.shapes);
    let refs = func.param_types().enumerate().filter_map(|(at, ty)| Some((at, shapes.size(ty.pointee()?))));
    let unknown = |end| Effect { end, reads: true, reads_late: true, ..Effect::default() };
    let mut summary: Vec<_> = refs.map(|(at, size)| (at, unknown(size))).collect();
    let mut written = hashbrown::HashMap::<_, Vec<_>>::new();
    let mut note =
        |root, effect: Effect| written.entry(root).or_default().push(effect.start.into()..effect.end.into());
    if let Callee::Table(table) = callee {
        for &entry in &code.tables[table].entries {
            let known = summaries.of(entry);
            let writes =
                known.unwrap_or(&summary).iter().filter(|(_, effect)| effect.writes || known.is_none());
            writes.for_each(|&(at, effect)| note(func.params[at], effect));
        }
    } else {
        let memory = Memory { func, places: &Places::new(func, shapes), summaries, shapes };
        for op in func.ops() {
            memory.each_effect(op, |root, effect| {
                if effect.writes {
                    note(root, effect)
                }
            });
        }
    }
    for (at, param) in func.params.iter().enumerate() {
        let written: RangeSet = written.remove(param).into_iter().flatten().collect();
        summary.extend(written.coarsened(MAX_RANGES).ranges().iter().map(|bytes| {
            let (start, end) = (bytes.start as u32, bytes.end as u32);
            (at, Effect { start, end, writes: true, writes_early: true, ..Effect::default() })
        }));
    }
    summary
}
