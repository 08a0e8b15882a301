//! The memory of one run, as `xir_spirv::abi` lays it out, and the turns in which kernels work on it.
//!
//! Kernels trust the slots, the queues and the control block to stay within that memory. Only this module and the
//! plan write them, and it keeps the counts that they rest on. Frames, arguments and replies may hold anything.

use coro_abi::Interface;
use xir_core::Const;
use xir_core::host::Buf;
use xir_spirv::Scheduler;
use xir_spirv::abi::{self, Bucket, Control, Launch, Queue, Report, Slot};
use zerocopy::{FromBytes, IntoBytes};

use crate::buffers::Buffers;
use crate::driver::{Allocation, Commands, Mapped};
use crate::plan::{MOST_SLOTS, Plan, queues};
use crate::{Error, Program, Result};

/// What one turn may do.
pub(crate) struct Turn {
    /// The number of the next instance, and how many may start. Their arguments must be set.
    pub(crate) first: u32,
    pub(crate) fresh: u32,
    /// Whether those are the last, so that the pool may shrink once none is left.
    pub(crate) is_final: bool,
    /// Instances from this number on are dropped.
    pub(crate) stop: u32,
    /// The most steps of an instance.
    pub(crate) steps: u32,
}

/// The device's memory, with a copy through which the host reads and writes it.
struct Mirrored<'a> {
    device: Allocation<'a>,
    host: Mapped<'a>,
}

pub(crate) struct Pool<'a> {
    program: &'a Program<'a>,
    interface: &'a Interface,
    pub(crate) buffers: Buffers<'a>,
    launch: Launch,
    /// As the last turn left it.
    control: Control,
    rows: u32,
    /// How many slots hold an instance.
    live: u32,
    /// Whether the frames cross to the host and back around each turn.
    shows_frames: bool,
    /// Whether the host has made the first slot's record, to be written before the next turn.
    planted: bool,
    control_block: Mirrored<'a>,
    frames: Mirrored<'a>,
    slots: Mirrored<'a>,
    queues: Allocation<'a>,
    arguments: Mapped<'a>,
    replies: Mapped<'a>,
    reports: Mapped<'a>,
    log: Mapped<'a>,
    /// What only kernels use.
    _held: [Allocation<'a>; 5],
}

impl<'a> Pool<'a> {
    pub(crate) fn new(program: &'a Program<'a>, buffers: &[Buf<'a>], plan: &Plan<'_>) -> Result<Self> {
        assert!(
            (1..=MOST_SLOTS).contains(&plan.slots) && plan.rows > 0 && program.check_buffers(buffers).is_ok()
        );
        let (device, kernels, interface) = (program.device, &program.kernels, program.kernels.interface());
        let (slots, rows, buffers) =
            (u64::from(plan.slots), u64::from(plan.rows), Buffers::new(device, buffers)?);
        let (queues, buckets) = queues(interface, plan);
        let shows_frames = queues.iter().any(|queue| queue.is_watched != 0);
        let own = |count: u64, bytes: usize, what| {
            Allocation::new(device, count.saturating_mul(bytes as u64), what)
        };
        let shared =
            |count: u64, bytes: usize, what| Mapped::new(device, count.saturating_mul(bytes as u64), what);
        let mirrored = |count, shown, bytes, what| {
            Ok::<_, Error>(Mirrored { device: own(count, bytes, what)?, host: shared(shown, bytes, what)? })
        };
        let filled = |bytes: &[u8], what| {
            let mut it = mirrored(1, 1, bytes.len(), what)?;
            it.host.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
            device
                .submit(|commands| commands.copy((&it.device, 0), (&it.host, 0), bytes.len() as u64))
                .map(|()| it.device)
        };

        let tiles = slots.div_ceil(interface.lanes() as u64);
        let frames = mirrored(
            tiles,
            if shows_frames { tiles } else { 0 },
            interface.tile_bytes(),
            "the pool of frames",
        )?;
        let (control_block, records) = (
            mirrored(1, 1, size_of::<Control>(), "a block")?,
            mirrored(slots, 1, size_of::<Slot>(), "the pool")?,
        );
        let (queues, constants) =
            (filled(queues.as_bytes(), "the queues")?, filled(kernels.constants(), "the tables")?);
        let (list, scratch) = (
            filled(buffers.words().as_bytes(), "the buffers")?,
            own(slots, kernels.scratch_bytes() as usize, "the slots' memory")?,
        );
        let (entries, buckets) =
            (own(slots, 4, "the queues")?, own(buckets, size_of::<Bucket>(), "the queues")?);
        let arguments = shared(rows, 8 * scalars(interface), "the arguments")?;
        let replies = shared(slots, 8 * abi::port(interface).len(), "the sent values")?;
        let reports = shared(slots + rows, size_of::<Report>() + 8 * interface.out_words(), "the results")?;
        let log =
            shared(if kernels.externs().is_empty() { 0 } else { plan.log_bytes.min(1 << 30) }, 1, "the log")?;
        device.submit(|commands| [&records.device, &buckets].into_iter().for_each(|it| commands.zero(it)))?;

        let mut launch = Launch::default();
        [
            launch.control,
            launch.slots,
            launch.frames,
            launch.scratch,
            launch.constants,
            launch.buffers,
            launch.queues,
            launch.entries,
            launch.buckets,
        ] = [
            &control_block.device,
            &records.device,
            &frames.device,
            &scratch,
            &constants,
            &list,
            &queues,
            &entries,
            &buckets,
        ]
        .map(Allocation::address);
        [launch.arguments, launch.replies, launch.reports, launch.log] =
            [&*arguments, &replies, &reports, &log].map(Allocation::address);
        launch.extent = plan.slots;
        Ok(Self {
            program,
            interface,
            buffers,
            launch,
            control: Control::default(),
            rows: plan.rows,
            live: 0,
            shows_frames,
            planted: false,
            control_block,
            frames,
            slots: records,
            queues,
            arguments,
            replies,
            reports,
            log,
            _held: [constants, list, scratch, entries, buckets],
        })
    }

    /// How many instances have started and not ended.
    pub(crate) fn live(&self) -> u32 {
        self.live
    }

    pub(crate) fn set_arguments(&mut self, instance: u32, scalars: &[Const]) {
        let row =
            words_mut(&mut self.arguments)[(instance % self.rows) as usize * scalars.len()..].iter_mut();
        row.zip(scalars).for_each(|(word, value)| *word = value.bits());
    }

    /// Sets the port with which the instance that was reported in `slot` goes on, from all of its `out`.
    pub(crate) fn reply(&mut self, slot: u32, out: &[u64]) {
        let port = &out[abi::port(self.interface)];
        words_mut(&mut self.replies)[slot as usize * port.len()..][..port.len()].copy_from_slice(port);
    }

    /// The tile and the lane of `slot`, if any token is watched.
    pub(crate) fn frame(&mut self, slot: u32) -> (&mut [u8], usize) {
        let (slot, lanes, bytes) = (slot as usize, self.interface.lanes(), self.interface.tile_bytes());
        (&mut self.frames.host.bytes_mut()[slot / lanes * bytes..][..bytes], slot % lanes)
    }

    /// In a pool of one slot, replaces what is there by instance 0 waiting at `token`, or for 0 by nothing.
    pub(crate) fn plant(&mut self, token: u32) {
        assert!(self.launch.extent == 1 && token as usize <= self.interface.tokens().len());
        let mut record = Slot::default();
        (record.token, record.held) = (token, self.next_turn().wrapping_add(1).max(1));
        self.slots.host.bytes_mut()[..size_of::<Slot>()].copy_from_slice(record.as_bytes());
        (self.planted, self.live) = (true, u32::from(token != 0));
    }

    /// Runs a turn, and says how many instances started.
    pub(crate) fn turn(&mut self, turn: &Turn) -> Result<u32> {
        assert!(turn.fresh <= self.rows);
        let is_wavefront = self.program.kernels.options().scheduler == Scheduler::Wavefront;
        let compacts = is_wavefront
            && turn.is_final
            && turn.fresh == 0
            && (1..=self.launch.extent / 2).contains(&self.live);
        let mut control = Control::default();
        (control.first, control.fresh, control.stop, control.rows) =
            (turn.first, turn.fresh, turn.stop, self.rows);
        (control.live, control.log_capacity) = (self.live, (self.log.len() / 8) as u32);
        self.control_block.host.bytes_mut()[..size_of::<Control>()].copy_from_slice(control.as_bytes());
        (self.launch.turn, self.launch.steps) = (self.next_turn(), turn.steps);

        let before = self.launch;
        if compacts {
            self.launch.extent = self.live;
        }
        let tiles = u64::from(before.extent).div_ceil(self.interface.lanes() as u64);
        let frame_bytes = if self.shows_frames { tiles * self.interface.tile_bytes() as u64 } else { 0 };
        let crossing = [(&self.control_block, size_of::<Control>() as u64), (&self.frames, frame_bytes)];
        self.program.device.submit(|commands| {
            let planted = (&self.slots, if self.planted { size_of::<Slot>() as u64 } else { 0 });
            crossing
                .iter()
                .chain([&planted])
                .for_each(|&(it, bytes)| commands.copy((&it.device, 0), (&it.host, 0), bytes));
            self.dispatch(commands, compacts.then_some(&before), is_wavefront);
            commands.barrier();
            crossing.iter().for_each(|&(it, bytes)| commands.copy((&it.host, 0), (&it.device, 0), bytes));
        })?;

        self.control =
            Control::read_from_prefix(self.control_block.host.bytes()).expect("the block has its size").0;
        let started = self.control.taken.min(turn.fresh);
        self.live =
            self.live + started - self.reports().filter(|(report, _)| report.token == 0).count() as u32;
        self.planted = false;
        match self.control.log_words > self.control.log_capacity {
            true => Err(Error::LogOverflow(self.log.len())),
            false => Ok(started),
        }
    }

    /// The last turn's reports, each with its `out`.
    pub(crate) fn reports(&self) -> impl Iterator<Item = (Report, &[u64])> {
        let records = words(&self.reports).chunks_exact(size_of::<Report>() / 8 + self.interface.out_words());
        records.take(self.control.reports as usize).map(|record| {
            let (report, out) = record.split_at(size_of::<Report>() / 8);
            (Report::read_from_bytes(report.as_bytes()).expect("a report has its size"), out)
        })
    }

    /// The last turn's log.
    pub(crate) fn log(&self) -> &[u64] {
        &words(&self.log)[..self.control.log_words as usize]
    }

    fn next_turn(&self) -> u32 {
        self.launch.turn.wrapping_add(1).max(1)
    }

    /// Records a turn's kernels, after compaction if the launch from before that is given.
    #[allow(unsafe_code, reason = "kernels follow addresses")]
    fn dispatch<'c>(&'c self, commands: &Commands<'c>, uncompacted: Option<&Launch>, is_wavefront: bool) {
        let (pipelines, launch, kernels) =
            (&self.program.pipelines, &self.launch, self.program.kernels.queue_kernels());
        let run = |kernel, launch: &Launch, invocations| {
            commands.barrier();
            // SAFETY: `new` made the memory that the launch names, in the sizes of the ABI, and `self` keeps it.
            // The extent never grows, `live` counts the slots in use, and each turn begins with a fresh control
            // block. The kernels run in the ABI's order.
            unsafe { commands.dispatch(pipelines, kernel, launch, invocations) }
        };
        if !is_wavefront {
            return run(abi::RUN, launch, launch.extent);
        }
        if let Some(launch) = uncompacted {
            run(abi::HOLES, launch, self.live);
            run(abi::COMPACT, launch, launch.extent);
        }
        for _ in 0..launch.steps {
            run(abi::COUNT, launch, launch.extent);
            run(abi::PLAN, launch, kernels.len() as u32);
            run(abi::SCATTER, launch, launch.extent);
            commands.barrier();
            for (queue, kernel) in (0..).zip(kernels) {
                let (mut launch, arguments) =
                    (*launch, (&self.queues, u64::from(queue) * size_of::<Queue>() as u64));
                launch.queue = queue;
                // SAFETY: as above, and the plan has written the arguments, which begin the queue's record.
                unsafe { commands.dispatch_indirect(pipelines, kernel, &launch, arguments) }
            }
        }
    }
}

fn scalars(interface: &Interface) -> usize {
    interface.params().iter().filter(|param| param.ty().scalar().is_some()).count()
}

fn words<'m>(memory: &'m Mapped<'_>) -> &'m [u64] {
    <[u64]>::ref_from_bytes(memory.bytes()).expect("a mapping is aligned, and holds whole words")
}

fn words_mut<'m>(memory: &'m mut Mapped<'_>) -> &'m mut [u64] {
    <[u64]>::mut_from_bytes(memory.bytes_mut()).expect("a mapping is aligned, and holds whole words")
}
