//! The program's standard streams, which are this process's.

use std::io;

use xir_wasi::{Inherited, Stdio, Stream, Wait};

/// With `--save`, the end of the input blocks the program, since another process may have more.
pub(super) struct Streams {
    saving: bool,
    ended: bool,
}

impl Streams {
    pub(super) fn new(saving: bool) -> Self {
        Self { saving, ended: false }
    }
}

impl Stdio for Streams {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = Inherited.read(buffer)?;
        self.ended = self.saving && count == 0;
        if self.ended { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(count) }
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<usize> {
        Inherited.write(stream, bytes)
    }

    fn has_input(&mut self) -> bool {
        Inherited.has_input()
    }

    fn is_terminal(&self, stream: Stream) -> bool {
        Inherited.is_terminal(stream)
    }

    fn wait(&mut self, wait: Wait) -> bool {
        !self.ended && Inherited.wait(wait)
    }
}
