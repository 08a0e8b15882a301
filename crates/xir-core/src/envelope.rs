//! The wrapping that every stored binary format shares: magic, version, length, payload, checksum.
//!
//! The magic has 8 bytes; the version 4 and the length 8, little-endian. The checksum is the BLAKE3
//! hash of everything before it.

/// Why stored bytes cannot be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// The magic is another format's.
    #[error("it does not start with this format's signature")]
    Magic,
    /// A later release wrote it.
    #[error("its format version is {found}, and this release reads up to {newest}")]
    #[non_exhaustive]
    Version {
        /// The version in the file.
        found: u32,
        /// The newest that can be read.
        newest: u32,
    },
    /// It ends early.
    #[error("it is truncated")]
    Truncated,
    /// It goes on after its end.
    #[error("it has trailing bytes")]
    Trailing,
    /// Its content changed after it was written.
    #[error("it is damaged: the checksum does not match")]
    Checksum,
}

/// One stored format.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    magic: [u8; 8],
    version: u32,
}

impl Envelope {
    /// The format that starts with `magic`, written at `version` and read from version 1 up to it.
    pub const fn new(magic: [u8; 8], version: u32) -> Self {
        Self { magic, version }
    }

    /// Whether `bytes` start as this format does, as far as they go.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        !bytes.is_empty() && bytes.iter().zip(self.magic).all(|(&byte, magic)| byte == magic)
    }

    /// The file that holds `payload`.
    pub fn wrap(&self, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u64).to_le_bytes();
        let mut file = Vec::with_capacity(payload.len() + 52);
        [&self.magic[..], &self.version.to_le_bytes(), &length, payload]
            .iter()
            .for_each(|part| file.extend(*part));
        file.extend(*blake3::hash(&file).as_bytes());
        file
    }

    /// The version and payload of an intact file.
    pub fn open<'a>(&self, file: &'a [u8]) -> Result<(u32, &'a [u8]), EnvelopeError> {
        use EnvelopeError::{Checksum, Magic, Trailing, Truncated, Version};
        if !file.is_empty() && !self.matches(file) {
            return Err(Magic);
        }
        let (version, rest) = file.get(8..).and_then(<[u8]>::split_first_chunk).ok_or(Truncated)?;
        let found = u32::from_le_bytes(*version);
        if !(1..=self.version).contains(&found) {
            return Err(Version { found, newest: self.version });
        }
        let (length, rest) = rest.split_first_chunk().ok_or(Truncated)?;
        let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| Truncated)?;
        let (payload, rest) = rest.split_at_checked(length).ok_or(Truncated)?;
        let (checksum, rest) = rest.split_first_chunk::<32>().ok_or(Truncated)?;
        if !rest.is_empty() {
            return Err(Trailing);
        }
        if blake3::hash(&file[..file.len() - 32]) != *checksum {
            return Err(Checksum);
        }
        Ok((found, payload))
    }
}
