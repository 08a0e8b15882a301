//! Reading, writing and seeking.
//!
//! Bytes pass through a buffer of the host's, a chunk at a time, because the program's memory may be shared.

use std::io::{self, Read, Seek, SeekFrom, Write};

use cap_std::fs::FileExt;

use super::{Context, Failure, Result, Stop};
use crate::abi::{fdflags, rights};
use crate::descriptors::Object;
use crate::errno::Errno;
use crate::guest::Span;
use crate::{Stream, Wait};

const CHUNK_BYTES: usize = 256 << 10;

/// The buffers of one read or write, as one sequence of bytes that is used up from the front.
struct Buffers<'a> {
    /// In reverse.
    spans: Vec<Span<'a>>,
    /// The bytes left. A count must fit 32 bits, and the buffers may overlap, so this can be less than their sum.
    left: usize,
    done: u64,
    /// Where the count goes.
    result: Span<'a>,
}

impl<'a> Buffers<'a> {
    fn new(memory: Span<'a>, vectors: u32, count: u32, result: u32) -> Result<Self, Errno> {
        let mut spans = memory.vectors(vectors, count)?;
        spans.reverse();
        let left = spans.iter().map(|span| span.len() as u64).sum::<u64>().min(i32::MAX as u64) as usize;
        Ok(Self { spans, left, done: 0, result: memory.span(result, 4)? })
    }

    /// Fills them with what `read` gives, which is told how much it gave before. It is asked once unless `repeat`.
    fn read(
        mut self,
        repeat: bool,
        mut read: impl FnMut(&mut [u8], u64) -> io::Result<usize>,
    ) -> io::Result<()> {
        let mut chunk = vec![0; self.left.min(CHUNK_BYTES)];
        while self.left > 0 {
            let wanted = self.left.min(CHUNK_BYTES);
            let count = self.moved(read(&mut chunk[..wanted], self.done))?.min(wanted);
            self.spans.iter().rev().fold(0, |at, span| at + span.put(&chunk[at..count]));
            self.advance(count);
            if count < wanted || !repeat {
                break;
            }
        }
        self.result.put_number(self.done);
        Ok(())
    }

    /// Hands them to `write`, which is told how much it took before, until it takes no more.
    fn write(mut self, mut write: impl FnMut(&[u8], u64) -> io::Result<usize>) -> io::Result<()> {
        let mut chunk = vec![0; self.left.min(CHUNK_BYTES)];
        while self.left > 0 {
            let chunk = &mut chunk[..self.left.min(CHUNK_BYTES)];
            self.spans.iter().rev().fold(0, |at, span| at + span.get(&mut chunk[at..]));
            match self.moved(write(chunk, self.done))? {
                0 => break,
                count => self.advance(count.min(chunk.len())),
            }
        }
        self.result.put_number(self.done);
        Ok(())
    }

    /// As in POSIX, an error after some bytes have moved only makes the transfer short.
    fn moved(&self, outcome: io::Result<usize>) -> io::Result<usize> {
        if self.done > 0 { outcome.or(Ok(0)) } else { outcome }
    }

    fn advance(&mut self, mut count: usize) {
        (self.left, self.done) = (self.left - count, self.done + count as u64);
        while let Some(span) = self.spans.pop() {
            if span.len() > count {
                return self.spans.push(span.after(count));
            }
            count -= span.len();
        }
    }
}

/// A stream that would block makes the call wait for `wait`.
fn waiting(outcome: io::Result<()>, wait: Wait) -> Result {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Failure::Stop(Stop::Blocked(wait))),
        other => Ok(other?),
    }
}

impl Context<'_> {
    pub(super) fn fd_read(&mut self, fd: u32, vectors: u32, count: u32, result: u32) -> Result {
        let descriptor = self.wasi.descriptors.get(fd)?;
        descriptor.require(rights::FD_READ)?;
        let buffers = Buffers::new(self.memory, vectors, count, result)?;
        if let Object::Stream(Stream::Input) = descriptor.object {
            if descriptor.flags & fdflags::NONBLOCK != 0 && !self.stdio.has_input() {
                return Err(Errno::AGAIN.into());
            }
            let outcome = buffers.read(false, |chunk, _| self.stdio.read(chunk));
            return waiting(outcome, Wait { input: true, ..Wait::default() });
        }
        let mut file = descriptor.file(0)?;
        Ok(buffers.read(true, |chunk, _| file.read(chunk))?)
    }

    pub(super) fn fd_write(&mut self, fd: u32, vectors: u32, count: u32, result: u32) -> Result {
        let descriptor = self.wasi.descriptors.get(fd)?;
        descriptor.require(rights::FD_WRITE)?;
        let buffers = Buffers::new(self.memory, vectors, count, result)?;
        if let Object::Stream(stream @ (Stream::Output | Stream::Error)) = descriptor.object {
            let outcome = buffers.write(|chunk, _| self.stdio.write(stream, chunk));
            return waiting(outcome, Wait { output: Some(stream), ..Wait::default() });
        }
        let mut file = descriptor.file(0)?;
        Ok(buffers.write(|chunk, _| file.write(chunk))?)
    }

    pub(super) fn fd_pread(&mut self, fd: u32, vectors: u32, count: u32, offset: u64, result: u32) -> Result {
        let file = self.wasi.descriptors.get(fd)?.file(rights::FD_READ | rights::FD_SEEK)?;
        let buffers = Buffers::new(self.memory, vectors, count, result)?;
        Ok(buffers.read(true, |chunk, done| file.read_at(chunk, offset.saturating_add(done)))?)
    }

    pub(super) fn fd_pwrite(
        &mut self,
        fd: u32,
        vectors: u32,
        count: u32,
        offset: u64,
        result: u32,
    ) -> Result {
        let file = self.wasi.descriptors.get(fd)?.file(rights::FD_WRITE | rights::FD_SEEK)?;
        let buffers = Buffers::new(self.memory, vectors, count, result)?;
        Ok(buffers.write(|chunk, done| file.write_at(chunk, offset.saturating_add(done)))?)
    }

    pub(super) fn fd_seek(&mut self, fd: u32, offset: u64, whence: u32, result: u32) -> Result {
        let (to, needed) = match whence {
            0 => (SeekFrom::Start(offset), rights::FD_SEEK),
            1 if offset == 0 => (SeekFrom::Current(0), rights::FD_TELL),
            1 => (SeekFrom::Current(offset as i64), rights::FD_SEEK),
            2 => (SeekFrom::End(offset as i64), rights::FD_SEEK),
            _ => return Err(Errno::INVAL.into()),
        };
        let (mut file, result) = (self.wasi.descriptors.get(fd)?.file(needed)?, self.memory.span(result, 8)?);
        result.put_number(file.seek(to)?);
        Ok(())
    }

    pub(super) fn fd_tell(&mut self, fd: u32, result: u32) -> Result {
        self.fd_seek(fd, 0, 1, result)
    }
}
