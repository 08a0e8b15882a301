//! The trace of a waiting instance: which functions wait in it, and where.
//!
//! The tables are flat, so that a C header can hold them too. An instance's token selects a [`Stop`], which names the
//! coro that suspended. From the root's coro, each selector then leads to the next callee until that coro is reached.
//! Activations in the arena are found by their chain, and each names its [`Record`].

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xir_core::Pos;

/// One function of a waiting instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Level<'a> {
    /// The function's name.
    pub function: &'a str,
    /// The position of its suspension, or of its call of the level before.
    pub pos: Option<Pos>,
    /// How many slots it lies within. A child's levels follow the level that has its slot.
    pub depth: usize,
    /// The number of its place in the tables.
    #[doc(hidden)]
    pub place: u32,
}

/// What a trace is read with. The stages that fill it are of this very release, so its fields are no part of the API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TraceTables {
    /// For each kind of instance, its token and then its coros, callers first. A child comes before its parents.
    #[doc(hidden)]
    pub selectors: Vec<Selector>,
    /// The selector of the root's token.
    #[doc(hidden)]
    pub root: u32,
    #[doc(hidden)]
    pub stops: Vec<Stop>,
    #[doc(hidden)]
    pub places: Vec<Place>,
    #[doc(hidden)]
    pub slots: Vec<Slots>,
    /// By the number that a record holds, from 1.
    #[doc(hidden)]
    pub records: Vec<Record>,
    #[doc(hidden)]
    pub names: Vec<String>,
}

/// A number in a frame that chooses among stops: a token, from 1, or the call at which a coro waits, from 0.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector {
    pub bit: u32,
    pub width: u32,
    pub stops: Range<u32>,
}

/// A suspension or a call.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The selector of the coro that suspends, or that is called.
    pub coro: u32,
    /// Innermost first. There are several where functions were inlined, and none in generated code.
    pub places: Range<u32>,
}

/// A function of the source at one position.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub name: u32,
    pub pos: Option<Pos>,
    pub slots: Range<u32>,
}

/// An array of children that is live at a place.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slots {
    /// The selector of their tokens.
    pub child: u32,
    /// Where the first lies in the frame or the record.
    pub offset: u32,
    pub stride: u32,
    pub count: u32,
}

/// A kind of activation record.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub place: u32,
    /// Whether the next record in the chain is its callee's, and not its caller's.
    pub precedes_callee: bool,
}

/// The offset in an arena of the 32-bit offset of the root's first record. A record starts with the offset of the next,
/// or 0, and then its number.
#[doc(hidden)]
pub const CHAIN_OFFSET: u32 = 8;

/// Damaged bytes or tables could describe an endless trace, so one ends after this many levels.
const MOST_LEVELS: usize = 1 << 24;

/// The number of a place, with the bytes that the offsets of its slots count from.
type Located<'b> = (u32, &'b [u8]);

impl TraceTables {
    /// The levels of the instance that has the bare `frame` and the `arena`, innermost first. A finished instance has none,
    /// and a damaged one some or none. Children that `new` made are not among them.
    pub fn read(&self, frame: &[u8], arena: &[u8]) -> Vec<Level<'_>> {
        let own = self.frame_places(self.root, frame).map(|own| [self.chain_places(arena), own].concat());
        let mut work: Vec<_> = own.into_iter().flatten().rev().map(|located| (located, 0)).collect();
        let mut levels = Vec::new();
        while let Some(((number, bytes), depth)) = work.pop().filter(|_| levels.len() < MOST_LEVELS) {
            let Some(place) = self.places.get(number as usize) else { break };
            let function = self.names.get(place.name as usize).map_or("?", String::as_str);
            levels.push(Level { function, pos: place.pos, depth, place: number });
            for slots in part(&self.slots, &place.slots).iter().rev() {
                let frames = bytes
                    .get(slots.offset as usize..)
                    .unwrap_or_default()
                    .chunks(slots.stride.max(1) as usize);
                let children = frames
                    .take(slots.count as usize)
                    .filter_map(|frame| self.frame_places(slots.child, frame));
                let places: Vec<_> =
                    children.flatten().take(MOST_LEVELS.saturating_sub(work.len())).collect();
                work.extend(places.into_iter().rev().map(|located| (located, depth + 1)));
            }
        }
        levels
    }

    /// The places of the instance in `frame`, whose token has the selector `token`, if it waits.
    fn frame_places<'b>(&self, token: u32, frame: &'b [u8]) -> Option<Vec<Located<'b>>> {
        let select = |selector: u32, first: usize| {
            let selector = self.selectors.get(selector as usize)?;
            let bit = |at: u32| {
                let bit = selector.bit as usize + at as usize;
                Some(usize::from(frame.get(bit / 8)? >> (bit % 8) & 1) << at)
            };
            let number: usize = (0..selector.width.min(32)).map(bit).sum::<Option<_>>()?;
            part(&self.stops, &selector.stops).get(number.checked_sub(first)?)
        };
        let (last, mut coro, mut stops) = (select(token, 1)?, token.checked_add(1)?, Vec::new());
        while coro != last.coro {
            let call = select(coro, 0).filter(|call| call.coro > coro)?;
            coro = call.coro;
            stops.push(call);
        }
        stops.push(last);
        Some(
            stops
                .iter()
                .rev()
                .flat_map(|stop| stop.places.clone().take(self.places.len()))
                .map(|place| (place, frame))
                .collect(),
        )
    }

    fn chain_places<'b>(&self, arena: &'b [u8]) -> Vec<Located<'b>> {
        let word = |at: usize| Some(u32::from_le_bytes(*arena.get(at..)?.first_chunk()?) as usize);
        let offsets = std::iter::successors(word(CHAIN_OFFSET as usize), |&offset| word(offset));
        let record =
            |offset: usize| Some((self.records.get(word(offset + 4)?.checked_sub(1)?)?, &arena[offset..]));
        let (mut places, mut callers) = (Vec::new(), Vec::new());
        for (record, bytes) in
            offsets.take(arena.len() / 8).take_while(|&offset| offset != 0).map_while(record)
        {
            callers.push((record.place, bytes));
            if !record.precedes_callee {
                places.extend(callers.drain(..).rev());
            }
        }
        places
    }
}

fn part<'a, T>(all: &'a [T], range: &Range<u32>) -> &'a [T] {
    all.get(range.start as usize..range.end as usize).unwrap_or_default()
}
