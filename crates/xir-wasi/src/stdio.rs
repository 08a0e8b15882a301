//! The standard streams, which are the host's to supply.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::{Deserialize, Serialize};

/// A standard stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard input.
    Input,
    /// Standard output.
    Output,
    /// Standard error.
    Error,
}

/// What a blocked call waits for. It is worth making again once any of these has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// That standard input has bytes, or has ended.
    pub input: bool,
    /// That this output takes bytes.
    pub output: Option<Stream>,
    /// That this much time has passed.
    pub timeout: Option<Duration>,
}

/// A program's standard streams, and the way in which it waits.
///
/// A read or write that gives [`io::ErrorKind::WouldBlock`] makes the call wait. Any other error goes to the
/// program.
pub trait Stdio {
    /// Reads standard input, as [`io::Read::read`] does.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Writes to standard output or standard error, as [`io::Write::write`] does, without buffering.
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<usize>;

    /// Whether standard input has bytes or has ended, for a program that polls it.
    fn has_input(&mut self) -> bool {
        true
    }

    /// Whether `stream` is a terminal.
    fn is_terminal(&self, _stream: Stream) -> bool {
        false
    }

    /// Blocks the thread until `wait` may be over, and gives true. Or gives false at once, and the call ends with
    /// [`crate::Stop::Blocked`].
    fn wait(&mut self, _wait: Wait) -> bool {
        false
    }
}

impl<S: Stdio + ?Sized> Stdio for &mut S {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        S::read(self, buffer)
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<usize> {
        S::write(self, stream, bytes)
    }

    fn has_input(&mut self) -> bool {
        S::has_input(self)
    }

    fn is_terminal(&self, stream: Stream) -> bool {
        S::is_terminal(self, stream)
    }

    fn wait(&mut self, wait: Wait) -> bool {
        S::wait(self, wait)
    }
}

/// Streams in memory. A program that waits for input or sleeps is blocked, and the thread is not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pipes {
    /// What the program has yet to read.
    pub input: VecDeque<u8>,
    /// Whether the input ends after that.
    pub ended: bool,
    /// What it wrote to standard output.
    pub output: Vec<u8>,
    /// What it wrote to standard error.
    pub error: Vec<u8>,
}

impl Stdio for Pipes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_input() { self.input.read(buffer) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<usize> {
        if stream == Stream::Error { &mut self.error } else { &mut self.output }.extend(bytes);
        Ok(bytes.len())
    }

    fn has_input(&mut self) -> bool {
        self.ended || !self.input.is_empty()
    }
}

/// The streams of this process, unbuffered. A program that waits blocks the thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inherited;

impl Inherited {
    /// Waits, and tells whether a stream ended the wait. A failure counts as one, and the next transfer reports it.
    fn poll(wait: Wait) -> bool {
        let (input, output, error) = (io::stdin(), io::stdout(), io::stderr());
        let streams = [
            wait.input.then(|| PollFd::new(&input, PollFlags::IN)),
            wait.output.map(|stream| match stream {
                Stream::Error => PollFd::new(&error, PollFlags::OUT),
                _ => PollFd::new(&output, PollFlags::OUT),
            }),
        ];
        let timeout = wait.timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        poll(&mut streams.into_iter().flatten().collect::<Vec<_>>(), timeout.as_ref()) != Ok(0)
    }
}

impl Stdio for Inherited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::io::read(io::stdin(), &mut *buffer))?)
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| match stream {
            Stream::Error => rustix::io::write(io::stderr(), bytes),
            _ => rustix::io::write(io::stdout(), bytes),
        })?)
    }

    fn has_input(&mut self) -> bool {
        Self::poll(Wait { input: true, output: None, timeout: Some(Duration::ZERO) })
    }

    fn is_terminal(&self, stream: Stream) -> bool {
        match stream {
            Stream::Input => io::stdin().is_terminal(),
            Stream::Output => io::stdout().is_terminal(),
            Stream::Error => io::stderr().is_terminal(),
        }
    }

    fn wait(&mut self, wait: Wait) -> bool {
        Self::poll(wait);
        true
    }
}
