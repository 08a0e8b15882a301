//! Symbols for scalars: where each bit comes from.

use smallvec::SmallVec;

use crate::witness::Bits;

/// What bits can come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// The bare frame as it is.
    Frame,
    /// Whether the byte of the frame that starts at a bit is not 0.
    Flag,
    /// An item's variable.
    Item(u32),
}

/// The bits `mask` of a word are those of `source` from `offset` further on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Part {
    pub(crate) source: Source,
    pub(crate) mask: u64,
    pub(crate) offset: i64,
}

/// Each bit is one, unknown, or in one part. The rest are zero.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Word {
    pub(crate) ones: u64,
    unknown: u64,
    pub(crate) parts: SmallVec<[Part; 1]>,
}

/// `SmallVec` copies a slice much faster than it clones itself.
impl Clone for Word {
    fn clone(&self) -> Self {
        Self { parts: SmallVec::from_slice(&self.parts), ..*self }
    }
}

/// The lowest `count` bits.
pub(crate) fn low(count: u32) -> u64 {
    u64::MAX.checked_shr(64u32.saturating_sub(count)).unwrap_or(0)
}

impl Word {
    pub(crate) fn constant(ones: u64) -> Self {
        Self { ones, ..Self::default() }
    }

    pub(crate) fn unknown() -> Self {
        Self { unknown: u64::MAX, ..Self::default() }
    }

    /// `count` bits of `source`, from its bit `first`.
    pub(crate) fn of(source: Source, first: u32, count: u32) -> Self {
        Self { parts: [Part { source, mask: low(count), offset: first.into() }].into(), ..Self::default() }
    }

    /// The bits that are not known.
    pub(crate) fn varying(&self) -> u64 {
        self.parts.iter().fold(self.unknown, |bits, part| bits | part.mask)
    }

    pub(crate) fn as_constant(&self) -> Option<u64> {
        (self.varying() == 0).then_some(self.ones)
    }

    /// Whether it is just `bits` of the frame, zero-extended.
    pub(crate) fn is_frame(&self, bits: &Bits) -> bool {
        *self == Self::of(Source::Frame, bits.start, bits.end - bits.start)
    }

    pub(crate) fn and(mut self, mask: u64) -> Self {
        self.parts.retain(|part| {
            part.mask &= mask;
            part.mask != 0
        });
        Self { ones: self.ones & mask, unknown: self.unknown & mask, ..self }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        let ones = self.ones | other.ones;
        let mixed = self.varying() & other.varying() & !ones;
        let (mut word, other) = (self.and(!(ones | mixed)), other.and(!(ones | mixed)));
        word.parts.extend(other.parts);
        Self { ones, unknown: word.unknown | other.unknown | mixed, ..word }
    }

    /// Moved `count` bits up, or down if that is negative. Zeros fill in.
    pub(crate) fn shifted(mut self, count: i32) -> Self {
        let shift = |bits: u64| if count < 0 { bits >> -count } else { bits << count };
        for part in &mut self.parts {
            (part.mask, part.offset) = (shift(part.mask), part.offset - i64::from(count));
        }
        Self { ones: shift(self.ones), unknown: shift(self.unknown), ..self }.and(u64::MAX)
    }

    /// Whether it is not zero, if one bit decides that.
    pub(crate) fn is_nonzero(&self) -> Option<Self> {
        let bit = self.varying();
        (self.ones == 0 && bit.is_power_of_two()).then(|| self.clone().shifted(-(bit.ilog2() as i32)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_and_unpacking_keep_track_of_each_bit() {
        let (byte, flag) = (Word::of(Source::Frame, 80, 8), Word::of(Source::Item(1), 0, 1));
        assert!(byte.clone().shifted(-2).and(7).is_frame(&(82..85)));
        assert!(byte.clone().and(16).is_nonzero().unwrap().is_frame(&(84..85)));
        assert_eq!(byte.clone().and(24).is_nonzero(), None);
        let packed = byte.clone().and(0xf7).or(flag.clone().shifted(3));
        assert_eq!(packed.shifted(-3).and(1), flag);
        // Without the mask, the old bit leaks into the new one.
        assert_eq!(byte.or(flag.shifted(3)).shifted(-3).and(1), Word::unknown().and(1));
    }
}
