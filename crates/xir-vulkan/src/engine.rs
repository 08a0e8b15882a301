//! One frame at a time, for a [`Session`](coro_runtime::Session). Each step is a submission, so this is for hosts
//! that stop, save and restore; [`Program::run`] is for speed.

use std::fmt;

use coro_abi::Interface;
use coro_runtime::{Engine, Runner};
use xir_core::host::{Buf, Fault, Host};
use xir_core::{Const, TrapKind};

use crate::log::Externs;
use crate::plan::Plan;
use crate::pool::{Pool, Turn};
use crate::{Program, RunOptions};

/// A [`Program`] that is bound to buffers and a host. An [`Error`](crate::Error) comes as a [`Fault::Host`].
pub struct Stepper<'a, H> {
    program: &'a Program<'a>,
    pool: Pool<'a>,
    externs: Externs<'a>,
    host: H,
    out: Vec<u64>,
    /// A bare frame, on its way between the host's lane and the device's.
    bare: Vec<u8>,
}

impl Engine for Program<'_> {
    type Runner<'a, H: Host + 'a>
        = Stepper<'a, H>
    where
        Self: 'a;

    fn interface(&self) -> &Interface {
        self.kernels.interface()
    }

    fn bind<'a, H: Host + 'a>(&'a self, buffers: &[Buf<'a>], mut host: H) -> Result<Stepper<'a, H>, Fault> {
        self.check_buffers(buffers)?;
        let plan = Plan {
            slots: 1,
            rows: 1,
            log_bytes: RunOptions::default().log_bytes,
            is_watched: &|_| true,
            sort_by: None,
        };
        let (pool, externs) = (
            Pool::new(self, buffers, &plan).map_err(Fault::host)?,
            Externs::link(self.kernels.externs(), &mut host),
        );
        let (out, bare) = (vec![0; self.interface().out_words()], vec![0; self.interface().frame_bytes()]);
        Ok(Stepper { program: self, pool, externs, host, out, bare })
    }
}

impl<H: Host> Stepper<'_, H> {
    /// One step, on the device's copies of the buffers.
    fn advance(&mut self, tile: &mut [u8], lane: usize, scalars: Option<&[Const]>) -> Result<u32, Fault> {
        let (interface, pool) = (self.program.kernels.interface(), &mut self.pool);
        if tile.len() != interface.tile_bytes() || lane >= interface.lanes() {
            return Err(Fault::Mismatch("the frame belongs to another program or layout".into()));
        }
        if let Some(scalars) = scalars {
            self.program.check_scalars(scalars)?;
            pool.set_arguments(0, scalars);
            pool.plant(0);
        } else {
            let token = interface.waiting_at(tile, lane);
            interface.token(token).ok_or(TrapKind::Frame)?;
            interface.extract(tile, lane, &mut self.bare);
            interface.insert(pool.frame(0).0, 0, &self.bare);
            pool.reply(0, &self.out);
            pool.plant(token);
        }
        pool.turn(&Turn { first: 0, fresh: scalars.is_some().into(), is_final: false, stop: 1, steps: 1 })
            .map_err(Fault::host)?;

        let (report, out) = pool.reports().next().expect("every token is watched");
        let jumped = interface.counter().map(|at| (at, self.out[at].wrapping_add(out[at])));
        self.out.copy_from_slice(out);
        jumped.into_iter().for_each(|(at, count)| self.out[at] = count);
        self.externs
            .calls(pool.log())
            .into_iter()
            .try_for_each(|call| self.externs.make(call, &mut self.host))?;
        if report.token == 0 {
            interface.finish(tile, lane);
        } else {
            interface.extract(pool.frame(0).0, 0, &mut self.bare);
            interface.insert(tile, lane, &self.bare);
        }
        self.program.fault(&report).map_or(Ok(report.token), Err)
    }
}

impl<H: Host> Runner for Stepper<'_, H> {
    type Host = H;

    fn start(&mut self, tile: &mut [u8], lane: usize, scalars: &[Const]) -> Result<u32, Fault> {
        self.run(tile, lane, Some(scalars), |_, _, _| Ok(false))
    }

    fn step(&mut self, tile: &mut [u8], lane: usize) -> Result<u32, Fault> {
        self.run(tile, lane, None, |_, _, _| Ok(false))
    }

    fn run(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        mut scalars: Option<&[Const]>,
        mut go_on: impl FnMut(&mut H, &mut [u8], u32) -> Result<bool, Fault>,
    ) -> Result<u32, Fault> {
        self.pool.buffers.upload().map_err(Fault::host)?;
        let mut steps = || loop {
            let token = self.advance(tile, lane, scalars.take())?;
            if token == 0 || !go_on(&mut self.host, tile, token)? {
                return Ok(token);
            }
        };
        let outcome = steps();
        self.pool.buffers.download().map_err(Fault::host)?;
        outcome
    }

    fn out(&self) -> &[u64] {
        &self.out
    }

    fn host(&mut self) -> &mut H {
        &mut self.host
    }

    fn host_and_out(&mut self) -> (&mut H, &mut [u64]) {
        (&mut self.host, &mut self.out)
    }
}

impl<H> fmt::Debug for Stepper<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stepper").field("program", self.program).finish_non_exhaustive()
    }
}
