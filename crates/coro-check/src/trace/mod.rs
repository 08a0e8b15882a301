//! Runs the emitted functions of one coro on symbols, in step with the source, and records their [`Event`]s.
//!
//! A run starts at the coro's entry, or at the function that continues it with the token and selector of one point.
//! It forks at a branch that it cannot decide, and ends where it meets the start of a source block that another has
//! passed. So each copy of a source block is run once, and the code around it once for each way in or out.

mod calls;
mod control;
mod copies;
mod glue;
mod symbols;
mod waits;

use std::ops::Range;

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap, packed_option::PackedOption};
use xir_core::{Block, Func, Value};

use crate::demands::Event;
use crate::error::{Error, Fault};
use crate::footprint::Callee;
use crate::items::Items;
use crate::places::Columns;
use crate::solve::Node;
use crate::witness::{Bits, Mark};
use symbols::{Machine, Step};

type Result<T = ()> = std::result::Result<T, Error>;

/// The events of a coro's code, as a graph that starts at its first node.
#[derive(Default)]
pub(crate) struct Trace {
    /// For each node, the source block that it belongs to and its events.
    pub(crate) nodes: Vec<(Block, Range<usize>)>,
    pub(crate) succs: Lists<Node>,
    pub(crate) events: Vec<Event>,
    /// For each point that is reached, its block, and the nodes before and after the host's turn.
    pub(crate) waits: Vec<(Block, [Node; 2])>,
    pub(crate) writes: Vec<Write>,
    pub(crate) calls: Vec<(Block, Callee)>,
    /// What is written while the callee of a block waits, and what that callee may write in place for its caller.
    pub(crate) relayed: Vec<(Block, Callee, Bits)>,
    pub(crate) lent: Vec<(Block, Callee, Bits)>,
}

/// A write to the frame.
pub(crate) struct Write {
    pub(crate) block: Block,
    pub(crate) bits: Bits,
    /// It happens only in a step that ends by waiting.
    pub(crate) is_exit: bool,
}

/// Where the source is, for the emitted code being run.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Before its entry block.
    Called,
    /// At the point that ends the run's block, and on the way to continue there.
    Resuming,
    /// Before the instruction with this index.
    Before(usize),
    /// The callee that ends the run's block has just begun to wait.
    Waiting,
}

/// One path through the emitted code.
#[derive(Clone)]
struct Run {
    /// The next step: a position in [`Tracer::machines`], a block, and an index among that block's steps.
    machine: usize,
    at: (Block, usize),
    node: Node,
    /// The source block that it is in.
    block: Block,
    position: Position,
    /// The arm of the source's terminator that it takes.
    arm: u32,
    /// The point that it continues, until it reaches a source block.
    resumed: Option<usize>,
    /// The source's block parameters that the last jump assigned, with the emitted arguments.
    assigned: SmallVec<[(Value, Value); 4]>,
    /// Symbols older than this are of another path.
    since: u32,
    /// When it entered its emitted block, and how many it has entered since the last source block started.
    entered: (u32, usize),
}

/// How a run that is forked off begins.
enum Fork {
    /// With the arm of this index, of the terminator that it is at.
    Arm(usize),
    /// With the callee waiting, where it is just after the call at this position in [`Trace::calls`]. The value is
    /// the status.
    Waiting(u32, Value),
}

struct Tracer<'a> {
    items: &'a Items<'a>,
    routine: usize,
    /// The position of each coro among the routines.
    routines: &'a SecondaryMap<Func, Option<usize>>,
    columns: &'a Columns,
    trace: Trace,
    edges: Vec<(usize, Node)>,
    run: Run,
    forks: Vec<(Run, Fork)>,
    /// The functions that were entered, and the position here of each of the witness's.
    machines: Vec<Machine<'a>>,
    machine_of: HashMap<usize, usize>,
    /// For a source block, the position of the point that ends it.
    points: SecondaryMap<Block, Option<usize>>,
    /// For each point that was reached, its position in [`Trace::waits`].
    waits: Vec<Option<usize>>,
    /// For a `switch` of the source, the arm of each case.
    arm_of: HashMap<Block, HashMap<u64, u32>>,
    clock: symbols::Clock,
    /// For each item, the node in which its variable was last assigned, unless it has changed since.
    at_hand: Vec<PackedOption<Node>>,
}

pub(crate) fn trace<'a>(
    items: &'a Items<'a>,
    routine: usize,
    routines: &'a SecondaryMap<Func, Option<usize>>,
    columns: &'a Columns,
) -> Result<Trace> {
    let mut points = SecondaryMap::new();
    items.routine.points.iter().enumerate().for_each(|(at, point)| points[point.block] = Some(at));
    let mut tracer = Tracer {
        items,
        routine,
        routines,
        columns,
        trace: Trace { events: Vec::with_capacity(2 * items.func.values.len()), ..Trace::default() },
        edges: Vec::new(),
        run: Run::new(Node::new(0), Block::ENTRY, Position::Called),
        forks: Vec::new(),
        machines: Vec::new(),
        machine_of: HashMap::new(),
        points,
        waits: vec![None; items.routine.points.len()],
        arm_of: HashMap::new(),
        clock: symbols::Clock::new(items.count()),
        at_hand: vec![None.into(); items.count() as usize],
    };
    tracer.start()?;
    tracer.finish_runs()?;
    let mut next = 0;
    while let Some(&(block, nodes)) = tracer.trace.waits.get(next) {
        tracer.resume(block, nodes)?;
        tracer.finish_runs()?;
        next += 1;
    }
    let Tracer { mut trace, edges, .. } = tracer;
    trace.succs = Lists::from_pairs(trace.nodes.len(), edges.into_iter());
    Ok(trace)
}

impl Run {
    fn new(node: Node, block: Block, position: Position) -> Self {
        let (at, assigned) = ((Block::ENTRY, 0), SmallVec::new());
        Self {
            machine: 0,
            at,
            node,
            block,
            position,
            arm: 0,
            resumed: None,
            assigned,
            since: 0,
            entered: (0, 0),
        }
    }
}

impl Tracer<'_> {
    /// Follows the current run to its end, and then all that were forked off.
    fn finish_runs(&mut self) -> Result {
        self.follow()?;
        while let Some((run, fork)) = self.forks.pop() {
            self.run = run;
            self.continue_in_new_node();
            match fork {
                Fork::Arm(arm) => self.jump(arm)?,
                Fork::Waiting(call, status) => self.callee_waits(call, status)?,
            }
            self.follow()?;
        }
        Ok(())
    }

    fn follow(&mut self) -> Result {
        loop {
            let (code, (block, at)) = (self.code(), self.run.at);
            let insts = &code.func.blocks[block].insts;
            self.run.at.1 += 1;
            let goes_on = match self.machine().steps[block.index()].get(at).copied() {
                Some(Step::Mark(number, Mark::Start(source))) => self.start_block(number, source)?,
                Some(Step::Mark(_, Mark::Arm(arm))) => {
                    self.run.arm = arm;
                    true
                }
                Some(Step::Copy(inst, source)) => {
                    self.copy(&insts[inst as usize].op, source as usize).map(|()| true)?
                }
                Some(Step::Glue(inst)) => self.glue(&insts[inst as usize].op).map(|()| true)?,
                None => self.terminator(&code.func.blocks[block].term)?,
            };
            if !goes_on {
                return Ok(());
            }
        }
    }

    /// A node with no events yet.
    fn new_node(&mut self, block: Block) -> Node {
        self.trace.nodes.push((block, 0..0));
        Node::new(self.trace.nodes.len() - 1)
    }

    /// Makes `node` the one that gets events.
    fn open(&mut self, node: Node) {
        self.run.node = node;
        self.trace.nodes[node.index()].1 = self.trace.events.len()..self.trace.events.len();
    }

    fn link(&mut self, to: Node) {
        self.edges.push((self.run.node.index(), to));
    }

    fn continue_in_new_node(&mut self) -> Node {
        let node = self.new_node(self.run.block);
        self.link(node);
        self.open(node);
        node
    }

    #[inline]
    fn emit(&mut self, event: Event) {
        let here = self.run.node.into();
        match event {
            // Most values are used only in the block that defines them, and so never enter a set.
            Event::Use(item) if self.at_hand[item as usize] == here => return,
            // Each event that demands a value at home is made only for one that has a home.
            Event::Change(item) if self.items.is_homeless_value(item) => return,
            Event::Assign(item) | Event::Load(item, _) | Event::Miss(item) => {
                self.at_hand[item as usize] = None.into();
                self.clock.assign(item);
            }
            Event::Write(ref bits, _) => {
                let (block, position) = (self.run.block, self.run.position);
                let suspends =
                    self.items.func.blocks[block].term.token().is_some() && self.points[block].is_some();
                let is_exit = suspends && position != Position::Resuming || position == Position::Waiting;
                self.trace.writes.push(Write { block, bits: bits.clone(), is_exit });
                self.clock.write_frame();
            }
            _ => {}
        }
        self.trace.events.push(event);
        self.trace.nodes[self.run.node.index()].1.end += 1;
    }

    /// The variable of `item` has its value from here on, whatever came before.
    fn assign(&mut self, item: u32) {
        self.emit(Event::Assign(item));
        self.at_hand[item as usize] = self.run.node.into();
    }

    fn differs<T>(&self, subject: &str) -> Result<T> {
        Err(self.items.error_in(self.run.block, subject, Fault::Differs))
    }
}
