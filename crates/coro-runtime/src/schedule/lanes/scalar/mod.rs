//! All that is done for one instance at a time: arguments and results, faults, the host, and scalar code.

mod suspension;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use coro_abi::{Interface, TokenInfo};
use lanes_target::HELPER_BYTES;
use lanes_target::memory::Site;
use xir_core::Const;
use xir_core::host::Fault;

use self::suspension::{Outside, bound_rows};
use crate::native::{Position, RowPool};
use crate::schedule::{Batch, Report, Supervisor};
use crate::{Arenas, Lanes, Native, Session};

/// The most words in a frame that is copied out at each suspension, for a host that watches.
pub(super) const WATCHED_WORDS: usize = 1024;

pub(super) struct Scalar<'a, H: Supervisor> {
    program: &'a Lanes,
    interface: &'a Interface,
    sites: &'a [Site],
    pool: &'a RowPool<'a>,
    session: Session<'a, Native, H>,
    batch: &'a Batch<'a>,
    /// The first instance that a fault has ended, on any thread.
    end: &'a AtomicU32,
    /// The same as the routines know it, and as the pool was last purged by.
    limit: u32,
    purged: u32,
    report: Report,
    values: Vec<Const>,
    memory: Box<[u8; HELPER_BYTES]>,
    outside: Outside,
    /// For each token, the rows of the frame that the host may touch there, if it attends that token at all.
    shown: Vec<Option<Vec<u32>>>,
    /// Instances whose frames the host has replaced, each with its state after a scalar step.
    strays: Vec<(u32, u32, Outside)>,
    arenas: Arenas,
    arena_of: HashMap<u32, usize>,
    free_arenas: Vec<usize>,
    /// How many lanes each site has served, and then how many suspensions the host has attended.
    counts: Vec<u64>,
}

#[inline]
fn long(low: &Cell<u32>, high: &Cell<u32>) -> u64 {
    u64::from(low.get()) | u64::from(high.get()) << 32
}

impl<'a, H: Supervisor> Scalar<'a, H> {
    pub(super) fn new(
        program: &'a Lanes,
        pool: &'a RowPool<'a>,
        mut session: Session<'a, Native, H>,
        batch: &'a Batch<'a>,
        end: &'a AtomicU32,
    ) -> Self {
        let (interface, sites, frame) = (session.interface(), pool.sites(), &pool.columns().frame);
        let watches = session.host().watches();
        let shown = |token: &TokenInfo| match watches {
            true => Some(frame.clone().collect()),
            false => (!token.extensions().is_empty()).then(|| bound_rows(token)),
        };
        pool.limit(u32::MAX);
        Self {
            program,
            interface,
            sites,
            pool,
            session,
            batch,
            end,
            limit: u32::MAX,
            purged: u32::MAX,
            report: Report::default(),
            values: Vec::new(),
            memory: Box::new([0; HELPER_BYTES]),
            outside: Outside { frame: vec![0; 4 * frame.len()], out: vec![0; interface.out_words()] },
            shown: interface.tokens().iter().map(shown).collect(),
            strays: Vec::new(),
            arenas: Arenas::new(batch.arena_bytes),
            arena_of: HashMap::new(),
            free_arenas: Vec::new(),
            counts: vec![0; sites.len() + 1],
        }
    }

    /// Ends `instance` and all above it.
    #[cold]
    fn blame(&mut self, instance: u32, fault: Fault) {
        self.report.blame(instance, fault);
        self.end.fetch_min(instance, Relaxed);
        self.limit = self.limit.min(instance);
        self.pool.limit(self.limit);
    }

    /// Takes out the instances that faults have ended since the last time.
    pub(super) fn catch_up(&mut self) {
        let end = self.end.load(Relaxed);
        if end < self.purged {
            (self.limit, self.purged) = (end, end);
            self.pool.limit(end);
            self.pool.purge(end);
        }
    }

    #[inline]
    fn set_long(&self, at: Position, row: u32, bits: u64) {
        self.pool.word(at, row).set(bits as u32);
        self.pool.word(at, row + 1).set((bits >> 32) as u32);
    }

    /// Puts `instance` in the pool, in the `state` of one that has not started, unless it has been ended.
    #[inline]
    pub(super) fn admit(&mut self, instance: u32, state: u32) -> Option<()> {
        if instance >= self.limit {
            return None;
        }
        self.values.clear();
        self.values.extend(self.batch.scalars);
        self.session.host().enter(instance);
        self.session.host().arguments(instance, &mut self.values);
        self.session.check(&self.values).map_err(|fault| self.blame(instance, fault)).ok()?;
        let (at, columns) = (self.pool.push(instance, state), self.pool.columns());
        self.values
            .iter()
            .zip(columns.args.clone().step_by(2))
            .for_each(|(value, row)| self.set_long(at, row, value.bits()));
        if self.interface.port().is_some() {
            columns.out.clone().for_each(|row| self.pool.word(at, row).set(0));
        }
        if self.interface.has_arena() {
            let index = self.free_arenas.pop().unwrap_or(self.arena_of.len());
            self.arena_of.insert(instance, index);
        }
        Some(())
    }

    /// Tells the host of the instance at `at`, which has returned.
    #[inline]
    pub(super) fn retire(&mut self, at: Position) {
        let (pool, instance) = (self.pool, self.pool.instance(at));
        if instance >= self.limit {
            return;
        }
        let result = |(&ty, row)| Const::new(ty, long(pool.word(at, row), pool.word(at, row + 1)));
        self.values.clear();
        self.values
            .extend(self.interface.results().iter().zip(pool.columns().out.clone().step_by(2)).map(result));
        if self.interface.has_arena()
            && let Some(index) = self.arena_of.remove(&instance)
        {
            self.arenas.clear(index);
            self.free_arenas.push(index);
        }
        self.session.host().enter(instance);
        if let Err(fault) = self.session.host().returned(instance, &self.values) {
            self.blame(instance, fault);
        }
    }

    /// Does what a routine has called for, in each lane that is alive.
    pub(super) fn serve(&mut self) {
        let (site, lanes) = self.pool.request();
        for (lane, at) in lanes {
            let instance = self.pool.instance(at);
            if instance < self.limit
                && let Err(fault) = self.serve_lane(site, lane, at, instance)
            {
                self.blame(instance, fault);
            }
        }
    }

    fn serve_lane(&mut self, site: usize, lane: usize, at: Position, instance: u32) -> Result<(), Fault> {
        let transfers = match &self.sites[site] {
            Site::Trap(trap) => return Err((*trap).into()),
            Site::Scalar { transfers, .. } => transfers,
        };
        let pool = self.pool;
        let each_word = |memory: &mut [u8], copy: fn(&mut [u8; 4], &Cell<u32>)| {
            for transfer in transfers {
                let words =
                    &mut memory.as_chunks_mut().0[transfer.words.start as usize..transfer.words.end as usize];
                words
                    .iter_mut()
                    .zip(pool.column(transfer.rows, lane, at))
                    .for_each(|(bytes, cell)| copy(bytes, cell));
            }
        };
        self.counts[site] += 1;
        self.session.host().enter(instance);
        each_word(&mut *self.memory, |bytes, cell| *bytes = cell.get().to_le_bytes());
        let index = self.interface.has_arena().then(|| self.arena_of[&instance]);
        let arena = index.map(|index| self.arenas.resident(index)).transpose()?;
        self.program.help(self.session.parts().0, site, &mut self.memory, arena)?;
        each_word(&mut *self.memory, |bytes, cell| cell.set(u32::from_le_bytes(*bytes)));
        Ok(())
    }

    /// The report, and what was done lane by lane.
    pub(super) fn finish(self) -> (Report, BTreeMap<String, u64>) {
        let name =
            |site: &Site| if let Site::Scalar { what, .. } = site { what.clone() } else { String::new() };
        let mut done = BTreeMap::new();
        for (what, count) in self.sites.iter().map(name).chain(["suspension".into()]).zip(self.counts) {
            if count != 0 {
                *done.entry(what).or_default() += count;
            }
        }
        (self.report, done)
    }
}
