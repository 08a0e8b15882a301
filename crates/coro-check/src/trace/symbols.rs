//! What the temporaries of emitted code hold, and for how long that stays true.

use hashbrown::HashMap;
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap, packed_option::PackedOption};
use xir_core::{Block, Op, Switch, Value};

use super::{Position, Tracer};
use crate::demands::Event;
use crate::places::{self, Columns, Place, Root};
use crate::solve::Node;
use crate::witness::{Code, Mark, Witness};
use crate::word::{Source, Word};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Symbol {
    #[default]
    Unknown,
    Word(Word),
    Ref(Place),
    /// A token of some callee, so neither 0 nor one of this coro's. It is the one to continue at.
    InnerToken,
    /// The same, but the one at which a callee has just begun to wait.
    Status,
    /// The result with this index of the call just made.
    Result(usize),
}

/// Orders the making of symbols and the changes of what they speak of.
pub(super) struct Clock {
    now: u32,
    frame: u32,
    items: Vec<u32>,
}

/// A `switch` with no more cases than this is searched, and a larger one gets a table.
const FEW_CASES: usize = 8;

/// The time of a symbol that holds wherever its temporary is defined.
const ALWAYS: u32 = u32::MAX;

impl Clock {
    pub(super) fn new(items: u32) -> Self {
        Self { now: 0, frame: 0, items: vec![0; items as usize] }
    }

    pub(super) fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now
    }

    pub(super) fn assign(&mut self, item: u32) {
        self.items[item as usize] = self.tick();
    }

    pub(super) fn write_frame(&mut self) {
        self.frame = self.tick();
    }
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The mark with this number.
    Mark(u32, Mark),
    /// The instruction with the first index is a copy of the source's with the second.
    Copy(u32, u32),
    Glue(u32),
}

/// One emitted function, ready to run.
pub(super) struct Machine<'a> {
    pub(super) code: &'a Code<'a>,
    /// For each block, all but its references that never change: an entry block can have one for each slot.
    pub(super) steps: Lists<Step>,
    /// For each mark that starts a source block and was reached, its node.
    pub(super) started: Vec<PackedOption<Node>>,
    /// What each temporary holds and since when. Most values are not temporaries, and share the first entry.
    symbols: Vec<(Symbol, u32)>,
    entries: SecondaryMap<Value, u32>,
    /// The arm of each case, for the switches that were decided.
    cases: HashMap<Block, HashMap<u64, usize>>,
}

impl<'a> Machine<'a> {
    pub(super) fn new(witness: &Witness, code: &'a Code<'a>, columns: &Columns) -> Self {
        let func = code.func;
        let mut this = Self {
            code,
            steps: Lists::with_capacity(func.blocks.len(), func.values.len() / 2),
            started: vec![None.into(); code.origins.marks.len()],
            symbols: vec![Default::default()],
            entries: SecondaryMap::with_capacity(func.values.len()),
            cases: HashMap::new(),
        };
        let allocas = func.ops().filter_map(|op| if let Op::Alloca { dst } = *op { Some(dst) } else { None });
        for root in
            func.params.iter().copied().chain(allocas).filter(|&root| code.origins.values[root].is_none())
        {
            if func.values.ty(root).pointee().is_some() {
                let place = if Some(root) == code.tile { columns.tile() } else { Place::of(Root::Private) };
                this.set(root, Symbol::Ref(place), ALWAYS);
            }
        }
        let marks = code
            .origins
            .marks
            .iter()
            .zip(0..)
            .map(|(&(block, at, mark), number)| (block.index(), (at, Step::Mark(number, mark))));
        let marks = Lists::from_pairs(func.blocks.len(), marks);
        let copies = Lists::from_pairs(
            func.blocks.len(),
            code.origins.copies.iter().map(|&(block, at, source)| (block.index(), (at, source))),
        );
        let mut steps = Vec::new();
        for (block, data) in &func.blocks {
            let (mut marks, mut copies) =
                (marks[block.index()].iter().peekable(), copies[block.index()].iter().peekable());
            for (op, at) in data.insts.iter().map(|inst| &inst.op).zip(0..) {
                steps.extend(std::iter::from_fn(|| marks.next_if(|mark| mark.0 <= at)).map(|mark| mark.1));
                let copy = copies.next_if(|copy| copy.0 == at).filter(|_| places::base(op).is_none());
                match this.fixed_place(op, witness, columns) {
                    Some(place) => this.set(op.defs()[0], Symbol::Ref(place), ALWAYS),
                    None if matches!(op, Op::Alloca { .. }) => {}
                    None => steps.push(copy.map_or(Step::Glue(at), |copy| Step::Copy(at, copy.1))),
                }
            }
            this.steps.push(steps.drain(..).chain(marks.map(|mark| mark.1)));
        }
        this
    }

    fn get(&self, value: Value) -> &(Symbol, u32) {
        &self.symbols[self.entries[value] as usize]
    }

    fn set(&mut self, temporary: Value, symbol: Symbol, time: u32) {
        let entry = &mut self.entries[temporary];
        if *entry == 0 {
            *entry = self.symbols.len() as u32;
            self.symbols.push((symbol, time));
        } else {
            self.symbols[*entry as usize] = (symbol, time);
        }
    }

    /// Where the result of `op` points, if that depends on nothing but the lane.
    fn fixed_place(&self, op: &Op, witness: &Witness, columns: &Columns) -> Option<Place> {
        let (values, base) = (&self.code.func.values, places::base(op)?);
        let place = match self.get(base) {
            (Symbol::Ref(place), ALWAYS) => place.clone(),
            _ => self.root(base)?,
        };
        match *op {
            Op::Gep { dst, index, .. } if place.root == Root::Tile && Some(index) == self.code.lane => {
                let stride = witness.shapes.size(values.ty(dst).pointee()?) as usize;
                Some(Place {
                    offset: columns.frame_offset(place.offset as usize, stride)?,
                    ..Place::of(Root::Frame)
                })
            }
            _ => place.after(op, values, witness.shapes, |_| None),
        }
    }

    /// `value`, if it stands for a reference of the source.
    fn root(&self, value: Value) -> Option<Place> {
        let source =
            self.code.origins.values[value].filter(|_| self.code.func.values.ty(value).pointee().is_some());
        source.map(|source| Place::of(Root::Source(source)))
    }

    /// The arm that `switch`, which ends `block`, takes for `bits`.
    pub(super) fn arm(&mut self, block: Block, switch: &Switch, bits: u64) -> usize {
        if switch.cases().len() <= FEW_CASES {
            return switch.arm(bits);
        }
        let cases =
            self.cases.entry(block).or_insert_with(|| switch.cases().iter().copied().zip(1..).collect());
        cases.get(&bits).copied().unwrap_or(0)
    }
}

impl<'a> Tracer<'a> {
    #[inline]
    pub(super) fn code(&self) -> &'a Code<'a> {
        self.machines[self.run.machine].code
    }

    #[inline]
    pub(super) fn machine(&mut self) -> &mut Machine<'a> {
        &mut self.machines[self.run.machine]
    }

    pub(super) fn set(&mut self, temporary: Value, symbol: Symbol) {
        let now = self.clock.tick();
        self.machine().set(temporary, symbol, now);
    }

    /// What the emitted `value` holds now.
    pub(super) fn symbol(&self, value: Value) -> Symbol {
        let (items, code) = (self.items, self.code());
        if let Some(literal) = code.func.values.constant(value) {
            return Symbol::Word(Word::constant(literal.bits()));
        }
        if let Some((source, ty)) = code.origins.values[value].zip(code.func.values.scalar(value)) {
            // If it is saved, the check of widths shows that the bits past its home are zero.
            let item = items.of(source);
            let bits = items.home(item).map_or(ty.bits(), |home| ty.bits().min(home.len() as u32));
            return Symbol::Word(Word::of(Source::Item(item), 0, bits));
        }
        let machine = &self.machines[self.run.machine];
        let &(ref symbol, made) = machine.get(value);
        let is_intact = |source| match source {
            Source::Frame | Source::Flag => self.clock.frame < made,
            Source::Item(item) => self.clock.items[item as usize] < made,
        };
        let holds = match symbol {
            Symbol::Unknown => return machine.root(value).map_or(Symbol::Unknown, Symbol::Ref),
            Symbol::Word(word) => word.parts.iter().all(|part| is_intact(part.source)),
            Symbol::Ref(place) => {
                place.indices.iter().all(|index| is_intact(Source::Item(items.of(index.0))))
            }
            Symbol::InnerToken | Symbol::Status | Symbol::Result(_) => true,
        };
        if holds && made > self.run.since { symbol.clone() } else { Symbol::Unknown }
    }

    /// [`Self::symbol`], but where a run continues a point, the token and the selector in the frame are that point's.
    pub(super) fn resolved(&mut self, value: Value) -> Symbol {
        let (symbol, items) = (self.symbol(value), self.items);
        let (Symbol::Word(word), Some(point)) = (&symbol, self.run.resumed) else { return symbol };
        let point = &items.routine.points[point];
        let is_call = items.func.blocks[point.block].term.token().is_none();
        if self.run.position == Position::Resuming && word.is_frame(&self.columns.token) {
            return self.token();
        }
        let selector = items.routine.selector.as_ref().filter(|home| is_call && word.is_frame(home));
        let Some(item) = selector.and_then(|_| items.selector(point.number.into())) else { return symbol };
        self.emit(Event::UseHome(item));
        Symbol::Word(Word::constant(point.number.into()))
    }

    /// The token that the run began with.
    pub(super) fn token(&self) -> Symbol {
        match self.run.resumed.map(|point| &self.items.routine.points[point]) {
            Some(point) if self.items.func.blocks[point.block].term.token().is_none() => Symbol::InnerToken,
            point => Symbol::Word(Word::constant(point.map_or(0, |point| point.number.into()))),
        }
    }

    pub(super) fn word(&self, value: Value) -> Word {
        if let Symbol::Word(word) = self.symbol(value) { word } else { Word::unknown() }
    }

    pub(super) fn constant(&mut self, value: Value) -> Option<u64> {
        if let Symbol::Word(word) = self.resolved(value) { word.as_constant() } else { None }
    }

    pub(super) fn place(&self, value: Value) -> Option<Place> {
        if let Symbol::Ref(place) = self.symbol(value) { Some(place) } else { None }
    }
}
