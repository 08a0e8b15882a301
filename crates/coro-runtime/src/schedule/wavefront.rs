//! A bounded pool of instances, stepped token by token.
//!
//! The tokens that have waiting instances take turns. A turn steps one *wave* from the token's queue, so that
//! one continuation runs many times in a row. Finished slots are refilled while instances remain; after that,
//! the frames are compacted whenever half of the slots in use have emptied.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ops::Range;

use coro_abi::Field;
use xir_core::host::Fault;
use xir_core::{Const, TrapKind};

use super::queues::Queues;
use super::{Batch, Move, Report, Supervisor, Worker};
use crate::{Engine, NoRoom, Pool, mismatch};

/// The options of [`wavefront`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waves {
    /// How many instances may be suspended at once. Each costs its frame, 8 bytes, and its arena's bytes in use.
    pub pool: NonZero<u32>,
    /// The name of an export. At the tokens that have it, a wave runs in the ascending order of its value.
    pub sort_by: Option<String>,
}

impl Default for Waves {
    fn default() -> Self {
        Self { pool: const { NonZero::new(4096).unwrap() }, sort_by: None }
    }
}

/// The most instances in one wave, which bounds the memory that sorting takes.
const WAVE: u32 = 1 << 14;

/// The queue of free slots. The others have their token's number.
const FREE: u32 = 0;

/// Runs the instances in waves. An engine for SoA storage makes a wave read its frames column by column.
pub fn wavefront<E: Engine>(engine: &E, batch: &Batch<'_>, options: &Waves, host: impl Supervisor) -> Report {
    let _span = tracing::info_span!("wavefront").entered();
    Wavefront::new(engine, batch, options, host)
        .map_or_else(|fault| Report::failed(batch, fault), Wavefront::run)
}

struct Wavefront<'a, E: Engine, H: Supervisor> {
    worker: Worker<'a, E, H>,
    pool: Pool<'a>,
    /// The instance in each slot.
    instances: Vec<u32>,
    /// What is to be sent to the instance in each slot: a word for each of the root's `takes`.
    sent: Vec<u64>,
    takes: usize,
    unstarted: Range<u32>,
    queues: Queues,
    /// The tokens whose queues are not empty, in the order of their turns.
    turns: VecDeque<u32>,
    /// The slots below this are free or hold an instance; the rest are out of use.
    extent: u32,
    /// What to sort each token's waves by, from number 1.
    keys: Vec<Option<&'a Field>>,
    wave: Vec<(i64, u32)>,
}

impl<'a, E: Engine, H: Supervisor> Wavefront<'a, E, H> {
    fn new(engine: &'a E, batch: &'a Batch<'a>, options: &Waves, host: H) -> Result<Self, Fault> {
        let sort_by = options.sort_by.as_deref();
        let keys: Vec<_> = engine.interface().tokens().iter().map(|token| token.export(sort_by?)).collect();
        if let Some(name) = sort_by.filter(|_| keys.iter().all(Option::is_none)) {
            return Err(mismatch(format_args!("no suspension has an export `{name}` to sort by")));
        }
        let extent = options.pool.get().min(batch.instances.len() as u32);
        let (worker, pool) = Worker::new(engine, batch, host, extent as usize)?;
        let no_room = || NoRoom::fault(engine.interface(), extent as usize);
        let per_slot = || zeros(extent as usize).ok_or_else(no_room);
        let takes = engine.interface().takes().len();
        let sent = zeros(takes.saturating_mul(extent as usize)).ok_or_else(no_room)?;
        let mut queues = Queues::new(1 + keys.len(), per_slot()?);
        (0..extent).for_each(|slot| queues.push(FREE, slot));
        let (instances, unstarted) = (per_slot()?, batch.instances.clone());
        let (turns, wave) =
            (VecDeque::with_capacity(keys.len()), Vec::with_capacity(extent.min(WAVE) as usize));
        Ok(Self { worker, pool, instances, sent, takes, unstarted, queues, turns, extent, keys, wave })
    }

    fn run(mut self) -> Report {
        loop {
            self.refill();
            self.compact();
            let Some(token) = self.turns.pop_front() else { return self.worker.finish() };
            self.gather(token);
            for at in 0..self.wave.len() {
                self.advance(self.wave[at].1, Move::Resume);
            }
        }
    }

    fn refill(&mut self) {
        while self.worker.report.fault.is_none()
            && !self.unstarted.is_empty()
            && let Some(slot) = self.queues.pop(FREE)
        {
            self.instances[slot as usize] = self.unstarted.start;
            self.unstarted.start += 1;
            self.advance(slot, Move::Start);
        }
    }

    /// Takes the next wave from the queue of `token`.
    fn gather(&mut self, token: u32) {
        let key = self.keys[token as usize - 1];
        self.wave.clear();
        for slot in (0..WAVE).map_while(|_| self.queues.pop(token)) {
            let rank = key.map_or(0, |field| {
                let frame = self.pool.frame(slot as usize);
                rank(field.read(frame.tile, frame.lane))
            });
            self.wave.push((rank, slot));
        }
        if key.is_some() {
            self.wave.sort_unstable();
        }
        if self.queues.len(token) != 0 {
            self.turns.push_back(token);
        }
    }

    /// Steps the instance in `slot` once, and queues the slot where it then belongs.
    #[inline]
    fn advance(&mut self, slot: u32, how: Move) {
        let instance = self.instances[slot as usize];
        let mut queue = FREE;
        if self.worker.report.spares(instance) {
            self.swap_sent(slot);
            queue = self
                .worker
                .advance(instance, &mut self.pool.frame(slot as usize), how, || false)
                .unwrap_or(FREE);
            self.swap_sent(slot);
        }
        if queue as usize > self.keys.len() {
            self.worker.report.blame(instance, TrapKind::Frame.into());
            queue = FREE;
        }
        if queue != FREE && self.queues.len(queue) == 0 {
            self.turns.push_back(queue);
        }
        self.queues.push(queue, slot);
    }

    /// Exchanges what waits to be sent to `slot` with the port's words, which are zero between instances.
    #[inline]
    fn swap_sent(&mut self, slot: u32) {
        if self.takes != 0 {
            let own = &mut self.sent[slot as usize * self.takes..][..self.takes];
            self.worker.session.port().sent().swap_with_slice(own);
        }
    }

    /// Moves the instances into the lowest slots, if that at least halves the slots in use.
    fn compact(&mut self) {
        let live = self.extent - self.queues.len(FREE);
        if live > self.extent / 2 {
            return;
        }
        for &token in &self.turns {
            for _ in 0..self.queues.len(token) {
                let Some(old) = self.queues.pop(token) else { break };
                let mut slot = old;
                while slot >= live {
                    slot = self
                        .queues
                        .pop(FREE)
                        .expect("each instance above `live` leaves a free slot below it");
                }
                if slot != old {
                    self.pool.relocate(old as usize, slot as usize);
                    self.instances[slot as usize] = self.instances[old as usize];
                    let [from, to] = [old, slot].map(|slot| slot as usize * self.takes);
                    self.sent.copy_within(from..from + self.takes, to);
                }
                self.queues.push(token, slot);
            }
        }
        while self.queues.pop(FREE).is_some() {}
        self.extent = live;
    }
}

fn zeros<T: Clone + Default>(count: usize) -> Option<Vec<T>> {
    let mut table = Vec::new();
    table.try_reserve_exact(count).ok()?;
    table.resize(count, T::default());
    Some(table)
}

/// An integer that sorts as `value` does; floats go by their total order.
fn rank(value: Const) -> i64 {
    match (value.ty(), value.signed()) {
        (ty, bits) if ty.is_float() && bits < 0 => bits ^ i64::MAX,
        (ty, bits) if ty.is_int() || ty.is_float() => bits,
        _ => value.bits() as i64,
    }
}
