//! Standard output and standard error, shared among threads.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Stream<'a> = &'a mut (dyn Write + Send);

/// Where a command writes. Nothing here panics if a stream is closed.
pub(super) struct Console<'a> {
    out: Mutex<BufWriter<Stream<'a>>>,
    err: Mutex<Stream<'a>>,
}

impl<'a> Console<'a> {
    pub(super) fn new(out: Stream<'a>, err: Stream<'a>) -> Self {
        Self { out: Mutex::new(BufWriter::new(out)), err: Mutex::new(err) }
    }

    /// Standard output, for this thread alone.
    pub(super) fn out(&self) -> MutexGuard<'_, BufWriter<Stream<'a>>> {
        self.out.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn print(&self, text: impl Display) -> io::Result<()> {
        write!(self.out(), "{text}")
    }

    /// Prints `head` and then each of `words` after a space, as one line.
    pub(super) fn line(
        &self,
        head: impl Display,
        words: impl IntoIterator<Item = impl Display>,
    ) -> io::Result<()> {
        let mut out = self.out();
        write!(out, "{head}")?;
        words.into_iter().try_for_each(|word| write!(out, " {word}"))?;
        writeln!(out)
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        self.out().flush()
    }

    /// Writes a line to standard error, after all output so far. There is nowhere to report a failure of that.
    pub(super) fn note(&self, text: impl Display) {
        let _ = self.flush();
        let _ = writeln!(self.err.lock().unwrap_or_else(PoisonError::into_inner), "{text}");
    }
}
