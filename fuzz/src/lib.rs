//! What the fuzz targets share. A panic is a finding.

mod engines;
mod module;
mod sandbox;

pub use engines::{compare, compare_damaged, continue_briefly};
pub use module::{exercise, is_loop_free};
pub use sandbox::Sandbox;

use xir_core::Envelope;

/// Keeps all stages on this thread, so that an input's coverage is the same each time.
pub fn init() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

/// `file` with the length and checksum that its payload now has, which no mutation would hit upon.
pub fn mend(file: &[u8]) -> Option<Vec<u8>> {
    let (magic, rest) = file.split_first_chunk()?;
    let (version, rest) = rest.split_first_chunk()?;
    let (_length, rest) = rest.split_first_chunk::<8>()?;
    let (payload, _checksum) = rest.split_last_chunk::<32>()?;
    Some(Envelope::new(*magic, u32::from_le_bytes(*version)).wrap(payload))
}
