//! Suspended instances as files.
//!
//! A [`Saved`] instance carries its own split module, so it continues under any later release. A frame saved
//! alone is much smaller, and is bound by its fingerprint to the very layout that it was made under.

mod pages;

use coro_abi::{Interface, Parts};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xir_core::host::{Buf, Buffer, OutOfMemory};
use xir_core::{Envelope, EnvelopeError, ReadError, Seal, Verified};

use crate::Frame;
use pages::Pages;

const INSTANCE: Envelope = Envelope::new(*b"\x89XIRSAVE", 2);
const BARE: Envelope = Envelope::new(*b"\x89XIRFRAM", 2);

/// Why an instance cannot be saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// Only a suspended instance can be saved.
    #[error("the instance is not suspended")]
    NotSuspended,
    /// The file is no saved instance, or not intact.
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    /// The checksum holds, but the content is not what saving writes.
    #[error("it is damaged: its content is malformed")]
    Malformed,
    /// The split module that it carries is not valid.
    #[error("it is damaged: {0}")]
    Module(#[from] ReadError),
    /// It was saved from another module.
    #[error("it belongs to another program")]
    OtherProgram,
    /// It was saved from another root of the module.
    #[error("it belongs to another root, `@{0}`")]
    OtherRoot(String),
    /// The fingerprint of module, root and layout differs.
    #[error("the frame belongs to another program, root or layout")]
    OtherLayout,
    /// The frame has no arena, or too small a one.
    #[error("{0}")]
    Arena(Box<str>),
    /// A buffer that it carries cannot be allocated.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Content<I = Interface> {
    source: Seal,
    interface: I,
    frame: Vec<u8>,
    buffers: Vec<Pages>,
    note: Vec<u8>,
}

/// A suspended instance with all that continuing it takes.
#[derive(Clone, Debug)]
pub struct Saved {
    module: Verified,
    content: Content,
    /// The bytes in use.
    arena: Vec<u8>,
}

impl Saved {
    /// Saves `frame`, which belongs to the `split` of the module whose seal is `source`.
    pub fn new(source: Seal, split: &Verified, frame: &Frame<'_>) -> Result<Self, SaveError> {
        let arena = frame.arena_bytes().to_vec();
        let (interface, frame) = (frame.interface().clone(), frame.live_bytes()?);
        let content = Content { source, interface, frame, buffers: Vec::new(), note: Vec::new() };
        Ok(Self { module: split.clone(), content, arena })
    }

    /// Carries one more buffer, as its pages that are not zero. The elements from `used` on are not even read,
    /// and come back as zeros, so a huge reservation costs only the part that is in use.
    pub fn add_buffer(&mut self, buffer: Buf<'_>, used: u64) {
        self.content.buffers.push(Pages::new(buffer, used));
    }

    /// Carries whatever else the host needs to go on.
    pub fn set_note(&mut self, note: Vec<u8>) {
        self.content.note = note;
    }

    /// The file.
    pub fn to_bytes(&self) -> Vec<u8> {
        wrap(INSTANCE, &(self.module.capture(), &self.content, &self.arena))
    }

    /// Reads a file, and verifies the module that it carries.
    pub fn from_bytes(file: &[u8]) -> Result<Self, SaveError> {
        let (capture, content, arena): (Vec<u8>, Content, _) = match INSTANCE.open(file)? {
            (1, payload) => {
                let (capture, old): (_, Content<Parts>) = decode(payload)?;
                let Content { source, interface, frame, buffers, note } = old;
                let interface = interface.try_into().map_err(|_| SaveError::Malformed)?;
                (capture, Content { source, interface, frame, buffers, note }, Vec::new())
            }
            (_, payload) => decode(payload)?,
        };
        if content.frame.len() != content.interface.frame_bytes()
            || !content.buffers.iter().all(Pages::is_valid)
        {
            return Err(SaveError::Malformed);
        }
        Ok(Self { module: xir_core::read(&capture)?, content, arena })
    }

    /// Refuses it unless it is an instance of `root` in the module whose seal is `source`.
    pub fn check(&self, source: Seal, root: &str) -> Result<(), SaveError> {
        if source != self.source() {
            return Err(SaveError::OtherProgram);
        }
        let own = self.interface().root();
        if own == root { Ok(()) } else { Err(SaveError::OtherRoot(own.into())) }
    }

    /// The seal of the source module.
    pub fn source(&self) -> Seal {
        self.content.source
    }

    /// The split module, to make an engine from.
    pub fn module(&self) -> &Verified {
        &self.module
    }

    /// That module's interface.
    pub fn interface(&self) -> &Interface {
        &self.content.interface
    }

    /// The buffers that it carries, in the order that they were added.
    pub fn buffers(&self) -> impl ExactSizeIterator<Item = Result<Buffer, SaveError>> {
        self.content.buffers.iter().map(Pages::to_buffer)
    }

    /// The host's note.
    pub fn note(&self) -> &[u8] {
        &self.content.note
    }

    /// Puts the instance into `frame`, which has its layout in any storage.
    pub fn restore(&self, frame: &mut Frame<'_>) -> Result<(), SaveError> {
        frame.load(self.interface().fingerprint(), &self.content.frame, &self.arena)
    }
}

impl Frame<'_> {
    /// The frame and its arena alone, with a fingerprint, a version and a checksum.
    pub fn save(&self) -> Result<Vec<u8>, SaveError> {
        Ok(wrap(BARE, &(self.interface.fingerprint(), self.live_bytes()?, self.arena_bytes())))
    }

    /// Overwrites it with what [`Self::save`] gave for the same module, root and layout, in any storage.
    pub fn restore(&mut self, file: &[u8]) -> Result<(), SaveError> {
        let ((fingerprint, bytes), arena): ((Seal, Vec<u8>), Vec<u8>) = match BARE.open(file)? {
            (1, payload) => (decode(payload)?, Vec::new()),
            (_, payload) => decode(payload)?,
        };
        self.load(fingerprint, &bytes, &arena)
    }

    fn load(&mut self, fingerprint: Seal, bytes: &[u8], arena: &[u8]) -> Result<(), SaveError> {
        if fingerprint != self.interface.fingerprint() {
            return Err(SaveError::OtherLayout);
        }
        if bytes.len() != self.interface.frame_bytes() {
            return Err(SaveError::Malformed);
        }
        self.set_arena_bytes(arena).map_err(|why| SaveError::Arena(why.to_string().into()))?;
        self.set_bytes(bytes).map_err(|_| SaveError::Malformed)
    }

    /// Its bytes with the dead bits cleared, so that a file keeps nothing of earlier values or instances.
    fn live_bytes(&self) -> Result<Vec<u8>, SaveError> {
        let (all, mut live) = (self.bytes(), vec![0; self.interface.frame_bytes()]);
        for bits in self.token().ok_or(SaveError::NotSuspended)?.live_bits() {
            for byte in bits.start / 8..bits.end.div_ceil(8) {
                let below = |bit: u32| ((1_u16 << bit.saturating_sub(byte * 8).min(8)) - 1) as u8;
                live[byte as usize] |= all[byte as usize] & below(bits.end) & !below(bits.start);
            }
        }
        Ok(live)
    }
}

fn wrap(format: Envelope, content: &impl Serialize) -> Vec<u8> {
    format.wrap(&postcard::to_stdvec(content).expect("plain data serializes"))
}

fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, SaveError> {
    match postcard::take_from_bytes(payload) {
        Ok((content, [])) => Ok(content),
        _ => Err(SaveError::Malformed),
    }
}
