//! Seals: domain-separated BLAKE3 digests that bind an artifact to its content and its predecessors.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The digest of an artifact. It prints as 64 hexadecimal digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Seal([u8; 32]);

impl Seal {
    /// The seal of `bytes`. `domain` names the kind of artifact and its version.
    pub fn of_bytes(domain: &'static str, bytes: &[u8]) -> Self {
        Self(blake3::Hasher::new_derive_key(domain).update(bytes).finalize().into())
    }

    /// The seal of `content` in its `postcard` encoding.
    ///
    /// # Panics
    /// If `content` cannot be serialized, which a derived `Serialize` always can.
    pub fn of(domain: &'static str, content: &impl Serialize) -> Self {
        let bytes = postcard::to_extend(content, Vec::with_capacity(1024)).expect("plain data serializes");
        Self::of_bytes(domain, &bytes)
    }

    /// The digest itself.
    pub const fn bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Seal({self})")
    }
}
