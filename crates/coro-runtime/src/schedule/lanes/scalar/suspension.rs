//! Suspensions that the host attends: a frame leaves its rows, is shown and handled, and goes back.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use coro_abi::TokenInfo;
use xir_core::host::Fault;

use super::{Scalar, long};
use crate::native::Position;
use crate::schedule::Supervisor;
use crate::visit::visit;
use crate::{Frame, Port, Runner};

/// An instance outside the pool.
#[derive(Clone)]
pub(super) struct Outside {
    pub(super) frame: Vec<u8>,
    pub(super) out: Vec<u64>,
}

/// The rows that hold what the handlers of `token` are bound to.
pub(super) fn bound_rows(token: &TokenInfo) -> Vec<u32> {
    let fields = token.extensions().iter().flat_map(|ext| ext.bindings()).map(|binding| binding.field());
    let bytes =
        fields.filter_map(|field| field.offset(0).map(|at| at as u32..at as u32 + field.bits().div_ceil(8)));
    bytes.flatten().map(|byte| byte / 4).collect::<BTreeSet<_>>().into_iter().collect()
}

impl<H: Supervisor> Scalar<'_, H> {
    /// Shows the host the instances that wait at `token`, and runs their handlers, if there is any need.
    #[inline]
    pub(crate) fn attend(&mut self, token: u32) {
        if self.shown[token as usize - 1].is_some() {
            self.attend_all(token);
        }
    }

    #[inline(never)]
    fn attend_all(&mut self, token: u32) {
        for at in self.pool.waiting(token) {
            let instance = self.pool.instance(at);
            if instance < self.limit
                && let Err(fault) = self.attend_one(token, at, instance)
            {
                self.report.suspensions += 1;
                self.blame(instance, fault);
            }
        }
    }

    fn attend_one(&mut self, token: u32, at: Position, instance: u32) -> Result<(), Fault> {
        let (pool, interface, rows) =
            (self.pool, self.interface, self.shown[token as usize - 1].as_deref().unwrap_or_default());
        let Outside { frame: bytes, out } = &mut self.outside;
        let out_rows = || pool.columns().out.clone().step_by(2).filter(|_| interface.port().is_some());
        rows.iter()
            .for_each(|&row| bytes.as_chunks_mut().0[row as usize] = pool.word(at, row).get().to_le_bytes());
        out.iter_mut()
            .zip(out_rows())
            .for_each(|(word, row)| *word = long(pool.word(at, row), pool.word(at, row + 1)));
        out[interface.sent_words()].fill(0);
        let mut frame = Frame::of(interface, &mut bytes[..interface.frame_bytes()], 0);
        interface.token_field().write(frame.tile, 0, (token as i32).into());
        if interface.has_arena() {
            frame = frame.with_arena(&mut self.arenas, self.arena_of[&instance]);
        }

        self.counts[self.sites.len()] += 1;
        let (runner, handlers) = self.session.parts();
        let host = &mut runner.host().host;
        host.enter(instance);
        visit::<true, H>(
            handlers,
            host,
            frame.reborrow(),
            Port::new(interface, token, out),
            &mut |host, frame, port| {
                if host.watches() {
                    if port.is_yield() {
                        host.yielded(instance, port)?;
                    }
                    host.suspended(instance, frame)?;
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;

        if frame.waiting_at() != token {
            runner.host_and_out().1.copy_from_slice(out);
            let state = match frame.arena {
                Some((arenas, index)) => runner.with_arena(frame.tile, 0, None, arenas.resident(index)?),
                None => runner.step(frame.tile, 0),
            }?;
            out.copy_from_slice(runner.out());
            self.report.suspensions += 1;
            self.strays.push((instance, state, self.outside.clone()));
            pool.remove(at);
        } else {
            self.put_back(at, rows.iter().copied(), &self.outside, interface.port().is_some());
        }
        Ok(())
    }

    fn put_back(&self, at: Position, rows: impl Iterator<Item = u32>, from: &Outside, with_out: bool) {
        rows.for_each(|row| {
            self.pool.word(at, row).set(u32::from_le_bytes(from.frame.as_chunks().0[row as usize]))
        });
        let out_rows = self.pool.columns().out.clone().step_by(2).filter(|_| with_out);
        from.out.iter().zip(out_rows).for_each(|(&word, row)| self.set_long(at, row, word));
    }

    /// Returns the strays to the pool.
    #[inline]
    pub(crate) fn readmit(&mut self) {
        while let Some((instance, state, outside)) = self.strays.pop() {
            self.put_back(self.pool.push(instance, state), self.pool.columns().frame.clone(), &outside, true);
        }
    }
}
