//! Exceptions that pass from one instance to another. Each module has its own numbers for tags.

use std::cell::RefCell;
use std::sync::Arc;

use xir_wasm::Tag;
use xirc::xir::host::Buf;
use xirc::xir::{Const, Trap};

/// A tag, whatever its number in a module. Two are the same if they are one allocation.
pub(super) type Identity = Arc<()>;

/// An exception between instances.
#[derive(Clone, Debug, Default)]
pub(super) struct Exception {
    /// A tag that is not exported is like no other.
    tag: Identity,
    payload: Vec<Const>,
}

/// The tags that one instance imports or exports.
#[derive(Default)]
pub(super) struct Tags {
    known: Vec<(Tag, Identity)>,
    /// The exceptions of other tags that were thrown into it. Each is thrown as its position, which is no tag's.
    foreign: RefCell<Vec<Exception>>,
}

impl Tags {
    pub(super) fn add(&mut self, tag: &Tag, identity: Identity) {
        self.known.push((tag.clone(), identity));
    }

    /// What `tag` was first added as.
    pub(super) fn identity(&self, tag: &Tag) -> Identity {
        self.known.iter().find(|known| known.0 == *tag).map(|known| known.1.clone()).unwrap_or_default()
    }

    /// The exception that has left `instance` as `thrown`.
    pub(super) fn read(&self, instance: Buf<'_>, thrown: i64) -> Exception {
        let own = |(tag, identity): &(Tag, Identity)| {
            Some(Exception { tag: identity.clone(), payload: tag.payload(instance, thrown)? })
        };
        let foreign = || self.foreign.borrow().get(usize::try_from(thrown).ok()?).cloned();
        self.known.iter().find_map(own).or_else(foreign).unwrap_or_default()
    }

    /// The value that throws `exception` into `instance`.
    pub(super) fn write(&self, instance: Buf<'_>, exception: Exception) -> Result<i64, Trap> {
        if let Some((tag, _)) = self.known.iter().find(|known| Arc::ptr_eq(&known.1, &exception.tag)) {
            return tag.exception(instance, &exception.payload);
        }
        let mut foreign = self.foreign.borrow_mut();
        foreign.push(exception);
        Ok(foreign.len() as i64 - 1)
    }
}
