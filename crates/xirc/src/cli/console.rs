//! Standard output and standard error, shared among threads.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Stream<'a> = &'a mut (dyn Write + Send);

/// Standard output, which can outlive its reader.
pub(super) struct Output<'a> {
    stream: Stream<'a>,
    /// Whether a closed pipe discards what is written, in place of failing.
    outlives_reader: bool,
}

impl Output<'_> {
    fn tolerate<T>(&self, result: io::Result<T>, discarded: T) -> io::Result<T> {
        match result {
            Err(error) if self.outlives_reader && error.kind() == io::ErrorKind::BrokenPipe => Ok(discarded),
            result => result,
        }
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.stream.write(bytes);
        self.tolerate(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.stream.flush();
        self.tolerate(flushed, ())
    }
}

/// Where a command writes. Nothing here panics if a stream is closed.
pub(super) struct Console<'a> {
    out: Mutex<BufWriter<Output<'a>>>,
    err: Mutex<Stream<'a>>,
}

impl<'a> Console<'a> {
    pub(super) fn new(out: Stream<'a>, err: Stream<'a>) -> Self {
        let out = BufWriter::new(Output { stream: out, outlives_reader: false });
        Self { out: Mutex::new(out), err: Mutex::new(err) }
    }

    /// Goes on when the reader of standard output has closed the pipe. A command that owes a file calls this.
    pub(super) fn outlive_reader(&self) {
        self.out().get_mut().outlives_reader = true;
    }

    /// Standard output, for this thread alone.
    pub(super) fn out(&self) -> MutexGuard<'_, BufWriter<Output<'a>>> {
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
        let _ = self.write_to_err(format!("{text}\n").as_bytes());
    }

    /// Writes to standard error, after all output so far.
    pub(super) fn write_to_err(&self, bytes: &[u8]) -> io::Result<()> {
        let _ = self.flush();
        self.err.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)
    }
}
