//! The calls that need no file: arguments, environment, clocks, randomness and the end. Also those for sockets.

use super::{Context, Failure, Result, Stop};
use crate::clocks::Clock;
use crate::errno::Errno;

impl Context<'_> {
    pub(super) fn args_get(&mut self, pointers: u32, bytes: u32) -> Result {
        self.strings(&self.wasi.args, pointers, bytes)
    }

    pub(super) fn args_sizes_get(&mut self, count: u32, bytes: u32) -> Result {
        self.sizes(&self.wasi.args, count, bytes)
    }

    pub(super) fn environ_get(&mut self, pointers: u32, bytes: u32) -> Result {
        self.strings(&self.wasi.env, pointers, bytes)
    }

    pub(super) fn environ_sizes_get(&mut self, count: u32, bytes: u32) -> Result {
        self.sizes(&self.wasi.env, count, bytes)
    }

    fn sizes(&self, strings: &[Vec<u8>], count: u32, bytes: u32) -> Result {
        let (count, bytes) = (self.memory.span(count, 4)?, self.memory.span(bytes, 4)?);
        bytes.put_number(size(strings)?.into());
        count.put_number(strings.len() as u64);
        Ok(())
    }

    fn strings(&self, strings: &[Vec<u8>], pointers: u32, start: u32) -> Result {
        let bytes = self.memory.span(start, size(strings)?)?;
        let mut at = 0;
        for (string, pointer) in strings.iter().zip(self.memory.records(pointers, strings.len() as u32, 4)?) {
            pointer.put_number(u64::from(start) + at as u64);
            at += bytes.after(at).put(string);
            at += bytes.after(at).put(&[0]);
        }
        Ok(())
    }

    pub(super) fn clock_res_get(&mut self, id: u32, result: u32) -> Result {
        self.memory.span(result, 8)?.put_number(Clock::numbered(id)?.resolution());
        Ok(())
    }

    pub(super) fn clock_time_get(&mut self, id: u32, _precision: u64, result: u32) -> Result {
        self.memory.span(result, 8)?.put_number(self.wasi.clocks.now(Clock::numbered(id)?));
        Ok(())
    }

    pub(super) fn random_get(&mut self, buffer: u32, len: u32) -> Result {
        let (mut rest, mut chunk) = (self.memory.span(buffer, len)?, [0; 4096]);
        while rest.len() > 0 {
            let chunk = &mut chunk[..rest.len().min(4096)];
            getrandom::fill(chunk).map_err(|_| Errno::IO)?;
            rest = rest.after(rest.put(chunk));
        }
        Ok(())
    }

    pub(super) fn proc_exit(&mut self, status: u32) -> Result {
        Err(Failure::Stop(Stop::Exit(status)))
    }

    /// WASI has no signals to handle, and has withdrawn this call.
    pub(super) fn proc_raise(&mut self, _signal: u32) -> Result {
        Err(Errno::NOTSUP.into())
    }

    /// A program has one thread. A host that has others to run makes this call a suspension.
    pub(super) fn sched_yield(&mut self) -> Result {
        Ok(())
    }

    pub(super) fn sock_accept(&mut self, fd: u32, _: u32, _: u32) -> Result {
        self.socket(fd)
    }

    pub(super) fn sock_recv(&mut self, fd: u32, _: u32, _: u32, _: u32, _: u32, _: u32) -> Result {
        self.socket(fd)
    }

    pub(super) fn sock_send(&mut self, fd: u32, _: u32, _: u32, _: u32, _: u32) -> Result {
        self.socket(fd)
    }

    pub(super) fn sock_shutdown(&mut self, fd: u32, _: u32) -> Result {
        self.socket(fd)
    }

    /// No descriptor is a socket.
    fn socket(&self, fd: u32) -> Result {
        self.wasi.descriptors.get(fd)?;
        Err(Errno::NOTSOCK.into())
    }
}

/// The bytes of `strings`, each with a NUL after it.
fn size(strings: &[Vec<u8>]) -> Result<u32, Errno> {
    strings.iter().map(|string| string.len() + 1).sum::<usize>().try_into().map_err(|_| Errno::OVERFLOW)
}
