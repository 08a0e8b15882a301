//! `poll_oneoff`. Only standard input and the clocks can keep a program waiting.

use std::io::Seek;
use std::time::Duration;

use super::{Context, Failure, Result, Stop};
use crate::abi::rights;
use crate::clocks::Clock;
use crate::descriptors::Object;
use crate::errno::Errno;
use crate::{Stream, Wait};

const SUBSCRIPTION_BYTES: u32 = 48;
const EVENT_BYTES: u32 = 32;

/// The kinds of event.
const CLOCK: u8 = 0;
const FD_READ: u8 = 1;
const FD_WRITE: u8 = 2;

/// The flag of a timeout that is a time on its clock, and not a duration.
const ABSOLUTE: u64 = 1;

/// How a subscription stands.
enum Status {
    /// With the number of bytes that can be read, as far as it is known.
    Ready(u64),
    AwaitsInput,
    /// With the nanoseconds that remain.
    AwaitsTime(u64),
}

impl Context<'_> {
    pub(super) fn poll_oneoff(&mut self, subscriptions: u32, events: u32, count: u32, result: u32) -> Result {
        let subscriptions = self.memory.records(subscriptions, count, SUBSCRIPTION_BYTES)?;
        let (events, result) =
            (self.memory.records(events, count, EVENT_BYTES)?, self.memory.span(result, 4)?);
        if count == 0 {
            return Err(Errno::INVAL.into());
        }
        let now = self.wasi.clocks.now(Clock::Monotonic);
        let waited = now.saturating_sub(*self.wasi.polling_since.get_or_insert(now));

        // The two arrays may be one, so no event is written before all subscriptions are read.
        let (mut ready, mut wait) = (Vec::new(), Wait::default());
        for subscription in subscriptions {
            let [userdata, kind, subject, timeout, _precision, flags] = subscription.words();
            let status = match kind as u8 {
                CLOCK => self.timer(subject as u32, timeout, flags & ABSOLUTE != 0, waited),
                FD_READ => self.readiness(subject as u32, rights::FD_READ),
                FD_WRITE => self.readiness(subject as u32, rights::FD_WRITE),
                _ => return Err(Errno::INVAL.into()),
            };
            let event =
                |errno: u16, bytes| [userdata, u64::from(errno) | u64::from(kind as u8) << 16, bytes, 0];
            match status {
                Ok(Status::Ready(bytes)) => ready.push(event(0, bytes)),
                Ok(Status::AwaitsInput) => wait.input = true,
                Ok(Status::AwaitsTime(nanos)) => {
                    wait.timeout = wait.timeout.into_iter().chain([Duration::from_nanos(nanos)]).min();
                }
                Err(errno) => ready.push(event(errno.0, 0)),
            }
        }
        if ready.is_empty() {
            return Err(Failure::Stop(Stop::Blocked(wait)));
        }
        events.zip(&ready).for_each(|(record, &event)| record.put_words(event));
        result.put_number(ready.len() as u64);
        Ok(())
    }

    fn timer(&self, clock: u32, timeout: u64, absolute: bool, waited: u64) -> Result<Status, Errno> {
        let passed = match Clock::numbered(clock)? {
            // It does not advance while the program waits.
            Clock::Processor => return Err(Errno::NOTSUP),
            clock if absolute => self.wasi.clocks.now(clock),
            _ => waited,
        };
        Ok(if passed < timeout { Status::AwaitsTime(timeout - passed) } else { Status::Ready(0) })
    }

    fn readiness(&mut self, fd: u32, transfer: u64) -> Result<Status, Errno> {
        let descriptor = self.wasi.descriptors.get(fd)?;
        descriptor.require(transfer | rights::POLL_FD_READWRITE)?;
        Ok(match &descriptor.object {
            Object::Stream(Stream::Input) if !self.stdio.has_input() => Status::AwaitsInput,
            Object::File(file, _) if transfer == rights::FD_READ => {
                let position = { file }.stream_position().unwrap_or(u64::MAX);
                Status::Ready(file.metadata()?.len().saturating_sub(position))
            }
            _ => Status::Ready(1),
        })
    }
}
