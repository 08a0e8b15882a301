//! The table of calls. Each is a method of [`Context`] with the specification's name and parameters.

mod descriptor;
mod folder;
mod path;
mod poll;
mod process;
mod transfer;

use std::{fmt, io};

use xir_core::Scalar;
use xir_core::host::{Fault, Memory};

use crate::errno::Errno;
use crate::guest::Span;
use crate::{Stdio, Wait, Wasi};

/// Why a call gives the program no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// The program called `proc_exit` with this status, and must not go on.
    #[error("the program exited with status {0}")]
    Exit(u32),
    /// The call has had no effect, and is to be made again. Only a call that is a suspension can wait for that.
    #[error("a WASI call would block")]
    Blocked(Wait),
}

impl Stop {
    /// The stop that a [`crate::Process`] reported as `fault`, if it is one.
    pub fn of(fault: &Fault) -> Option<Self> {
        if let Fault::Host(error) = fault { error.downcast_ref().copied() } else { None }
    }
}

/// Why a call does not succeed.
enum Failure {
    Errno(Errno),
    Stop(Stop),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Errno(error.into())
    }
}

impl From<rustix::io::Errno> for Failure {
    fn from(error: rustix::io::Errno) -> Self {
        Self::Errno(error.into())
    }
}

type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// All that a call can reach.
struct Context<'a> {
    wasi: &'a mut Wasi,
    memory: Span<'a>,
    stdio: &'a mut dyn Stdio,
}

struct Row {
    name: &'static str,
    params: &'static [Scalar],
    run: fn(&mut Context<'_>, &[u64]) -> Result,
}

macro_rules! calls {
    (@scalar u32) => { Scalar::I32 };
    (@scalar u64) => { Scalar::I64 };
    ($($name:ident($($param:ident: $ty:ident),*);)*) => {
        const ROWS: &[Row] = &[$(Row {
            name: stringify!($name),
            params: &[$(calls!(@scalar $ty)),*],
            run: |cx, args| match *args {
                [$($param),*] => cx.$name($($param as $ty),*),
                _ => Err(Errno::INVAL.into()),
            },
        }),*];
    };
}

calls! {
    args_get(pointers: u32, bytes: u32);
    args_sizes_get(count: u32, bytes: u32);
    environ_get(pointers: u32, bytes: u32);
    environ_sizes_get(count: u32, bytes: u32);
    clock_res_get(id: u32, result: u32);
    clock_time_get(id: u32, precision: u64, result: u32);
    fd_advise(fd: u32, offset: u64, len: u64, advice: u32);
    fd_allocate(fd: u32, offset: u64, len: u64);
    fd_close(fd: u32);
    fd_datasync(fd: u32);
    fd_fdstat_get(fd: u32, result: u32);
    fd_fdstat_set_flags(fd: u32, flags: u32);
    fd_fdstat_set_rights(fd: u32, base: u64, inheriting: u64);
    fd_filestat_get(fd: u32, result: u32);
    fd_filestat_set_size(fd: u32, size: u64);
    fd_filestat_set_times(fd: u32, accessed: u64, modified: u64, which: u32);
    fd_pread(fd: u32, vectors: u32, count: u32, offset: u64, result: u32);
    fd_prestat_get(fd: u32, result: u32);
    fd_prestat_dir_name(fd: u32, name: u32, len: u32);
    fd_pwrite(fd: u32, vectors: u32, count: u32, offset: u64, result: u32);
    fd_read(fd: u32, vectors: u32, count: u32, result: u32);
    fd_readdir(fd: u32, buffer: u32, len: u32, cookie: u64, result: u32);
    fd_renumber(fd: u32, to: u32);
    fd_seek(fd: u32, offset: u64, whence: u32, result: u32);
    fd_sync(fd: u32);
    fd_tell(fd: u32, result: u32);
    fd_write(fd: u32, vectors: u32, count: u32, result: u32);
    path_create_directory(fd: u32, path: u32, len: u32);
    path_filestat_get(fd: u32, lookup: u32, path: u32, len: u32, result: u32);
    path_filestat_set_times(fd: u32, lookup: u32, path: u32, len: u32, accessed: u64, modified: u64, which: u32);
    path_link(fd: u32, lookup: u32, path: u32, len: u32, new_fd: u32, new_path: u32, new_len: u32);
    path_open(
        fd: u32, lookup: u32, path: u32, len: u32, how: u32, base: u64, inheriting: u64, flags: u32, result: u32
    );
    path_readlink(fd: u32, path: u32, len: u32, buffer: u32, room: u32, result: u32);
    path_remove_directory(fd: u32, path: u32, len: u32);
    path_rename(fd: u32, path: u32, len: u32, new_fd: u32, new_path: u32, new_len: u32);
    path_symlink(target: u32, target_len: u32, fd: u32, path: u32, len: u32);
    path_unlink_file(fd: u32, path: u32, len: u32);
    poll_oneoff(subscriptions: u32, events: u32, count: u32, result: u32);
    proc_exit(status: u32);
    proc_raise(signal: u32);
    sched_yield();
    random_get(buffer: u32, len: u32);
    sock_accept(fd: u32, flags: u32, result: u32);
    sock_recv(fd: u32, vectors: u32, count: u32, flags: u32, result: u32, result_flags: u32);
    sock_send(fd: u32, vectors: u32, count: u32, flags: u32, result: u32);
    sock_shutdown(fd: u32, how: u32);
}

/// One of the functions of [`crate::MODULE`].
#[derive(Clone, Copy)]
pub struct Call(&'static Row);

impl Call {
    /// Every call, in the specification's order.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        ROWS.iter().map(Self)
    }

    /// The call that is imported as `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|call| call.name() == name)
    }

    /// The name that it is imported as.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Its parameters.
    pub fn params(self) -> &'static [Scalar] {
        self.0.params
    }

    /// Its results: the error number, but none for `proc_exit`.
    pub fn results(self) -> &'static [Scalar] {
        if self.name() == "proc_exit" { &[] } else { &[Scalar::I32] }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Wasi {
    /// Serves `call` on the program's linear `memory`, and gives the error number, which is 0 for success.
    ///
    /// `args` are the bits of its arguments. A wrong number of them is `EINVAL`.
    pub fn call(
        &mut self,
        call: Call,
        args: &[u64],
        memory: Memory<'_>,
        stdio: &mut dyn Stdio,
    ) -> Result<u16, Stop> {
        let mut cx = Context { wasi: self, memory: Span(memory), stdio };
        loop {
            let errno = match (call.0.run)(&mut cx, args) {
                Ok(()) => 0,
                Err(Failure::Errno(errno)) => errno.0,
                Err(Failure::Stop(Stop::Blocked(wait))) if cx.stdio.wait(wait) => continue,
                Err(Failure::Stop(stop)) => return Err(stop),
            };
            cx.wasi.polling_since = None;
            return Ok(errno);
        }
    }
}
