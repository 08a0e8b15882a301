//! An exception as words, and a host's view of one.
//!
//! WebAssembly cannot compare exceptions or change one, so an exception is a value: nothing is allocated, nothing
//! leaks, and one that waits is in the frame like any number.
//!
//! | Word | Holds |
//! |---|---|
//! | the first, which XIR throws | the tag's number, from 1, in its high half; a first value of 32 bits in its low half |
//! | each further one | another value of the payload |
//!
//! While it is thrown, the further words are in the instance's transfer area. No other code runs before a handler
//! reads them. An `exnref` has all the words, the first with [`NOT_NULL`] flipped, so that zeros are null.

use serde::{Deserialize, Serialize};
use xir_core::host::Buf;
use xir_core::{Const, Scalar, Trap, TrapKind};

/// Flipped between a thrown value and an `exnref`. So a host may throw 0, and any other value but this.
pub(crate) const NOT_NULL: i64 = i64::MIN;

/// The place of the tag's number in the first word.
pub(crate) const TAG_SHIFT: u32 = 32;

/// The value of `payload` that lies in the first word, if any, and those in the further words.
pub(crate) fn split(payload: &[Scalar]) -> (Option<Scalar>, &[Scalar]) {
    match payload {
        [first, rest @ ..] if first.bits() == TAG_SHIFT => (Some(*first), rest),
        _ => (None, payload),
    }
}

/// The words of an exception with this `payload`.
pub(crate) fn words(payload: &[Scalar]) -> usize {
    1 + split(payload).1.len()
}

/// An imported or exported tag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub(crate) number: u32,
    pub(crate) params: Vec<Scalar>,
    /// The offset of the transfer area.
    pub(crate) transfer: u32,
}

impl Tag {
    /// The types of its payload.
    pub fn params(&self) -> &[Scalar] {
        &self.params
    }

    /// The payload of the exception that has just left `instance` as the value `thrown`, if it has this tag.
    pub fn payload(&self, instance: Buf<'_>, thrown: i64) -> Option<Vec<Const>> {
        if thrown as u64 >> TAG_SHIFT != self.number.into() {
            return None;
        }
        let (first, further) = split(&self.params);
        let further = further.iter().zip(self.places()).map(|(&ty, at)| instance.memory().load(at, ty).ok());
        first.map(|ty| Some(Const::new(ty, thrown as u64))).into_iter().chain(further).collect()
    }

    /// Prepares an exception with this `payload`, and gives the value to throw into the very next step of
    /// `instance`. It is a `user` trap if the payload has other types than [`Self::params`].
    pub fn exception(&self, instance: Buf<'_>, payload: &[Const]) -> Result<i64, Trap> {
        if !payload.iter().map(|value| value.ty()).eq(self.params.iter().copied()) {
            return Err(TrapKind::User.into());
        }
        let (first, further) = payload.split_at(split(&self.params).0.map_or(0, |_| 1));
        further.iter().zip(self.places()).try_for_each(|(&value, at)| instance.memory().store(at, value))?;
        Ok((u64::from(self.number) << TAG_SHIFT | first.first().map_or(0, |value| value.bits())) as i64)
    }

    fn places(&self) -> impl Iterator<Item = u64> {
        (self.transfer.into()..).step_by(8)
    }
}
