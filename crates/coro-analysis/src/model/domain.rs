//! The values that a predicate can hold, and the *code* by which its variables stand for each.

use smallvec::SmallVec;

use super::Bounds;

/// Codes wider than this have their bits interleaved, or a copy would take a node for each code.
pub(crate) const NARROW: u32 = 3;
/// The most constants that an operand may have to be taken bit by bit.
const LISTED_BITS: usize = 1 << 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Coding {
    /// A code is a position among the constants. An open domain has one more, the last, for any value at all.
    #[default]
    Listed,
    /// A code stands for the values from its constant up to the next, or through `last`.
    Ranges { last: u64 },
    /// A code is the bits that are `varying`. The others are as in `ones`.
    Word { varying: u64, ones: u64 },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Domain {
    coding: Coding,
    /// Sorted.
    pub(super) constants: SmallVec<[u64; 2]>,
    pub(super) computed: u8,
    /// Some definition is beyond the analysis.
    pub(super) unknown: bool,
    /// Arithmetic makes more constants than are kept.
    pub(super) overflowed: bool,
}

impl Domain {
    /// A list with no constants yet.
    pub(super) fn listed(unknown: bool) -> Self {
        Self { unknown, ..Self::default() }
    }

    /// `starts` rise from 0 to at most `last`.
    pub(super) fn ranges(starts: Vec<u64>, last: u64) -> Self {
        Self { coding: Coding::Ranges { last }, constants: starts.into(), ..Self::listed(true) }
    }

    pub(super) fn word(varying: u64, ones: u64) -> Self {
        Self { coding: Coding::Word { varying, ones }, ..Self::default() }
    }

    /// For a word, the bits that vary, and a value that gives the others.
    pub(crate) fn as_word(&self) -> Option<(u64, u64)> {
        if let Coding::Word { varying, ones } = self.coding { Some((varying, ones)) } else { None }
    }

    /// Whether it is ranges or a word.
    pub(crate) fn is_refined(&self) -> bool {
        self.coding != Coding::Listed
    }

    /// Whether it is a list that lacks some of its values.
    pub(super) fn is_incomplete(&self) -> bool {
        !self.is_refined() && (self.unknown || self.overflowed)
    }

    /// Whether it has the code for any value at all.
    pub(crate) fn is_open(&self) -> bool {
        self.is_incomplete() || (!self.is_refined() && self.constants.is_empty())
    }

    /// Whether each code gives every bit of its value, at little cost.
    pub(super) fn has_bits(&self) -> bool {
        let short = !self.is_refined() && !self.is_open() && self.constants.len() <= LISTED_BITS;
        short || self.as_word().is_some()
    }

    pub(crate) fn codes(&self) -> u32 {
        match self.coding {
            Coding::Word { varying, .. } => 1 << varying.count_ones(),
            _ => self.constants.len() as u32 + u32::from(self.is_open()),
        }
    }

    /// How many bits a code needs.
    pub(crate) fn width(&self) -> u32 {
        self.codes().next_power_of_two().ilog2()
    }

    /// The code of `value`, unless that is the open one or there is none.
    pub(crate) fn code(&self, value: u64) -> Option<u32> {
        match self.coding {
            Coding::Listed => self.constants.binary_search(&value).ok().map(|code| code as u32),
            Coding::Ranges { .. } => Some(self.constants.partition_point(|&start| start <= value) as u32 - 1),
            Coding::Word { varying, ones } => ((value ^ ones) & !varying == 0).then(|| {
                let positions = (0..u64::BITS).rev().filter(|at| varying >> at & 1 == 1);
                positions.fold(0, |code, at| code << 1 | (value >> at & 1) as u32)
            }),
        }
    }

    /// The values of `code`, or `None` if they can be any.
    pub(crate) fn bounds(&self, code: u32) -> Option<Bounds> {
        let low = *self.constants.get(code as usize)?;
        let Coding::Ranges { last } = self.coding else { return Some((low, low)) };
        Some((low, self.constants.get(code as usize + 1).map_or(last, |next| next - 1)))
    }
}
