//! The stage itself.

use coro_abi::FRAME_BYTES;
use coro_analysis::Certificate;
use xir_core::{Seal, Verified};

use crate::frame::Frame;
use crate::program::Program;

/// How to lay out a frame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Refuse a frame of more bytes than this. It is [`FRAME_BYTES`] by default, and at most.
    pub limit: u32,
    /// Accept a root that takes `ref`s. Like a buffer, each is passed again at every step and takes no room.
    /// The [`Interface`](crate::Interface) does not list them, so only generated code can call such a root.
    pub ref_params: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { limit: FRAME_BYTES, ref_params: false }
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
    /// A fault of this crate.
    #[error("internal error in frame layout: {0}")]
    Internal(String),
}

/// What waits at each suspension of one root, and where. It is sealed to its module and certificate.
#[derive(Debug)]
pub struct Layout {
    pub(crate) program: Program,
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
    let program = Program::new(module, certificate)?;
    let frame = Frame::new(&program);
    let limit = options.limit.min(FRAME_BYTES);
    if frame.bytes > limit.into() {
        return Err(Error::TooLarge { root: root.name.clone(), bytes: frame.bytes, limit });
    }
    let fingerprint = fingerprint(certificate, &program, &frame);
    Ok(Layout { program, frame, certificate: certificate.clone(), fingerprint })
}

/// Seals the certificate, which is sealed to the module and root, with the place of every item at every point.
pub(crate) fn fingerprint(certificate: &Certificate, program: &Program, frame: &Frame) -> Seal {
    let mut words = vec![frame.bytes, frame.token.range.start, frame.token.range.end];
    for (homes, waits) in frame.homes.values().zip(program.waits.values()) {
        words.push(homes.slots.len() as u64);
        words.extend(homes.slots.values().flat_map(|slot| [slot.range.start, slot.range.end]));
        for (point, change) in waits.changes() {
            let placed = change.joined.iter().filter_map(|item| Some([item, homes.slot(item)?.as_u32()]));
            words.extend([point.as_u32().into(), change.left.len() as u64, change.joined.len() as u64]);
            words.extend(change.left.iter().chain(placed.flatten()).map(u64::from));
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

    /// Its seal, which is also the fingerprint of its frames.
    pub fn seal(&self) -> Seal {
        self.fingerprint
    }

    /// Whether it was made from `module` and `certificate`.
    pub fn is_for(&self, module: &Verified, certificate: &Certificate) -> bool {
        certificate.is_for(module) && certificate.seal() == self.certificate.seal()
    }
}
