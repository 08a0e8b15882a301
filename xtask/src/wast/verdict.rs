//! Verdicts, and the report.

use std::fmt;
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Passed,
    Failed(String),
    Skipped(String),
}

impl Verdict {
    pub(super) fn of_both((interpreted, native): (Self, Self)) -> Self {
        match (interpreted, native) {
            (interpreted, native) if interpreted == native => native,
            (Self::Failed(why), _) => Self::Failed(format!("interpreted: {why}")),
            (_, Self::Failed(why)) => Self::Failed(format!("native: {why}")),
            (interpreted, native) => {
                Self::Failed(format!("{interpreted:?} interpreted, but {native:?} natively"))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    passed: usize,
    pub(super) failed: usize,
    skipped: usize,
}

impl Tally {
    pub(super) fn extend(&mut self, verdicts: &[(usize, Verdict)]) {
        for (_, verdict) in verdicts {
            *match verdict {
                Verdict::Passed => &mut self.passed,
                Verdict::Failed(_) => &mut self.failed,
                Verdict::Skipped(_) => &mut self.skipped,
            } += 1;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

/// A line for the script, then one for each run of commands that did not pass for the same reason.
pub(super) fn report(file: &Path, verdicts: &[(usize, Verdict)]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut tally = Tally::default();
        tally.extend(verdicts);
        let Tally { passed, failed, skipped } = tally;
        writeln!(f, "{}: passed {passed}, failed {failed}, skipped {skipped}", file.display())?;
        for run in verdicts.chunk_by(|(_, a), (_, b)| a == b) {
            let (word, why) = match &run[0].1 {
                Verdict::Passed => continue,
                Verdict::Failed(why) => ("FAILED", why),
                Verdict::Skipped(why) => ("skipped", why),
            };
            match run {
                [(first, _), .., (last, _)] => writeln!(f, "  lines {first}-{last} {word}: {why}")?,
                _ => writeln!(f, "  line {} {word}: {why}", run[0].0)?,
            }
        }
        Ok(())
    })
}
