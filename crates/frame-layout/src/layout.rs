//! The stage itself.

use coro_abi::FRAME_BYTES;
use coro_analysis::Certificate;
use coro_prepare::{CoroId, Prepared};
use xir_core::{Seal, Verified};

use crate::coro::CoroLayout;
use crate::frame::Frame;
use crate::homes::Slot;
use crate::pack::Demands;
use crate::{contexts, saves};

/// How to lay out a frame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Refuse a frame of more bytes than this. It is [`FRAME_BYTES`] by default, and at most.
    pub limit: u32,
    /// Accept a root that takes `ref`s. Like a buffer, each is passed again at every step and takes no room.
    /// The [`Interface`](crate::Interface) does not list them, so only generated code can call such a root.
    pub ref_params: bool,
    /// Make everything that is stored [resident](CoroLayout), and not only what would take too much code to save
    /// and restore at each suspension point.
    pub all_resident: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { limit: FRAME_BYTES, ref_params: false, all_resident: false }
    }
}

/// Why there is no layout.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The certificate was made for another module.
    #[error("the certificate is for another module")]
    OtherModule,
    /// The frame is past [`Options::limit`].
    #[error("the frame of @{root} needs {bytes} bytes, which is over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The root's name.
        root: String,
        /// The frame's size.
        bytes: u64,
        /// The limit.
        limit: u32,
    },
    /// The root takes a `ref`, which a host cannot pass. See [`Options::ref_params`].
    #[error("@{0} cannot be the root: it takes a `ref`")]
    RootTakesRef(String),
    /// This coro holds or calls something of version 2 of XIR.
    #[error("coro @{0} needs version 2 of XIR, which must be lowered before layout")]
    NotLowered(String),
    /// A fault of this crate.
    #[error("internal error in frame layout: {0}")]
    Internal(String),
}

/// What is live across each suspension of one root, and where it is kept. It is sealed to its module and certificate.
#[derive(Debug)]
pub struct Layout {
    pub(crate) demands: Demands,
    pub(crate) frame: Frame,
    pub(crate) certificate: Certificate,
    pub(crate) fingerprint: Seal,
}

/// Lays out the frame for the root of `certificate`.
pub fn layout(module: &Verified, certificate: &Certificate, options: &Options) -> Result<Layout, Error> {
    let _span = tracing::info_span!("layout").entered();
    xir_core::parallel::prepare();
    if !certificate.is_for(module) {
        return Err(Error::OtherModule);
    }
    let root = &module.funcs[certificate.root()];
    if !options.ref_params && root.param_types().any(|ty| ty.pointee().is_some()) {
        return Err(Error::RootTakesRef(root.name.clone()));
    }
    let prepared = coro_prepare::prepare(certificate).map_err(|error| match error {
        coro_prepare::Error::NotLowered(name) => Error::NotLowered(name),
        other => Error::Internal(other.to_string()),
    })?;
    let (saves, contexts) = (saves::find(&prepared, options.all_resident), contexts::find(&prepared));
    let demands = Demands { prepared, saves, contexts };
    let frame = Frame::new(&demands);
    let limit = options.limit.min(FRAME_BYTES);
    if frame.bytes > limit.into() {
        return Err(Error::TooLarge { root: root.name.clone(), bytes: frame.bytes, limit });
    }
    let fingerprint = fingerprint(certificate, &demands, &frame);
    Ok(Layout { demands, frame, certificate: certificate.clone(), fingerprint })
}

/// Seals the certificate, which is sealed to the module and root, with the place of every item at every point.
fn fingerprint(certificate: &Certificate, demands: &Demands, frame: &Frame) -> Seal {
    let mut words = vec![frame.bytes, frame.token.range.start, frame.token.range.end];
    for (homes, saves) in frame.homes.values().zip(demands.saves.values()) {
        words.push(homes.slots.len() as u64);
        words.extend(homes.slots.values().flat_map(|slot| [slot.range.start, slot.range.end]));
        for (point, delta) in saves.deltas() {
            let placed = delta.added.iter().filter_map(|item| Some([item, homes.slot_id(item)?.as_u32()]));
            words.extend([point.as_u32().into(), delta.removed.len() as u64, delta.added.len() as u64]);
            words.extend(delta.removed.iter().chain(placed.flatten()).map(u64::from));
        }
    }
    Seal::of("frame-layout 1 layout", &(certificate.seal(), words))
}

impl Layout {
    /// The size of one suspended instance, token and padding included.
    pub fn frame_bytes(&self) -> u32 {
        self.frame.bytes as u32
    }

    /// The alignment of a frame.
    pub fn frame_align(&self) -> u32 {
        self.frame.align
    }

    /// The most bytes that are live at any one token, the token included. No placement takes fewer.
    pub fn lower_bound(&self) -> u32 {
        self.frame.lower_bound as u32
    }

    /// The code that it is a layout of.
    #[doc(hidden)]
    pub fn prepared(&self) -> &Prepared {
        &self.demands.prepared
    }

    /// The slots of one of the [prepared](Self::prepared) coros.
    #[doc(hidden)]
    pub fn coro(&self, id: CoroId) -> CoroLayout<'_> {
        CoroLayout::new(&self.demands, &self.frame, id)
    }

    /// The slots of each coro, callers first.
    #[doc(hidden)]
    pub fn coros(&self) -> impl DoubleEndedIterator<Item = CoroLayout<'_>> + ExactSizeIterator {
        self.demands.saves.keys().map(|id| self.coro(id))
    }

    /// The slot of the token's number.
    #[doc(hidden)]
    pub fn token_slot(&self) -> &Slot {
        &self.frame.token
    }

    /// Its seal, which is also the fingerprint of its frames.
    pub fn seal(&self) -> Seal {
        self.fingerprint
    }

    /// Whether it was made from `module` and `certificate`.
    pub fn is_for(&self, module: &Verified, certificate: &Certificate) -> bool {
        certificate.is_for(module) && certificate.seal() == self.certificate.seal()
    }
}
