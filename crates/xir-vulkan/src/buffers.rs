//! The device's copies of the root's buffers. Buffers that overlap on the host share one copy.

use xir_core::host::Buf;

use crate::driver::{Allocation, Mapped};
use crate::{Device, Error, Result};

/// The most bytes that cross in one submission.
const STAGING_BYTES: u64 = 16 << 20;

pub(crate) struct Buffers<'a> {
    device: &'a Device,
    copies: Vec<Allocation<'a>>,
    /// Each buffer, with its copy and its offset in that.
    places: Vec<(Buf<'a>, usize, u64)>,
    staging: Mapped<'a>,
}

impl<'a> Buffers<'a> {
    pub(crate) fn new(device: &'a Device, buffers: &[Buf<'a>]) -> Result<Self> {
        let start = |at: usize| buffers[at].memory().cells().as_ptr().addr() as u64;
        let mut order: Vec<usize> = (0..buffers.len()).collect();
        order.sort_by_key(|&at| start(at));
        let (mut copies, mut places) =
            (Vec::new(), buffers.iter().map(|&buf| (buf, 0, 0)).collect::<Vec<_>>());
        let mut rest = &order[..];
        while let Some(&first) = rest.first() {
            let mut end = start(first);
            let overlaps = |&&at: &&usize| {
                let joins = at == first || start(at) < end;
                end = if joins { end.max(start(at) + buffers[at].memory().len()) } else { end };
                joins
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(overlaps).count());
            let offset = |at, padding| padding + start(at) - start(first);
            let aligns = |&padding: &u64| {
                let is_aligned =
                    |at: usize| offset(at, padding) % u64::from(buffers[at].element().size()) == 0;
                group.iter().all(|&at| buffers[at].is_empty() || is_aligned(at))
            };
            let padding = (0..8).find(aligns).ok_or(Error::Misaligned)?;
            group.iter().for_each(|&at| places[at] = (buffers[at], copies.len(), offset(at, padding)));
            copies.push(Allocation::new(device, padding + end - start(first), "a buffer")?);
        }
        let largest = buffers.iter().map(|buf| buf.memory().len()).max().unwrap_or(0);
        Ok(Self {
            device,
            copies,
            places,
            staging: Mapped::new(device, largest.min(STAGING_BYTES), "a buffer")?,
        })
    }

    /// The address and the length of each.
    pub(crate) fn words(&self) -> Vec<u64> {
        self.places
            .iter()
            .flat_map(|&(buf, copy, offset)| [self.copies[copy].address() + offset, buf.len()])
            .collect()
    }

    pub(crate) fn upload(&mut self) -> Result {
        for (buf, copy, offset, at, bytes) in pieces(&self.places) {
            buf.memory()
                .read(at, &mut self.staging.bytes_mut()[..bytes as usize])
                .expect("the piece is in the buffer");
            self.device.submit(|commands| {
                commands.copy((&self.copies[copy], offset + at), (&self.staging, 0), bytes)
            })?;
        }
        Ok(())
    }

    pub(crate) fn download(&mut self) -> Result {
        for (buf, copy, offset, at, bytes) in pieces(&self.places) {
            self.device.submit(|commands| {
                commands.copy((&self.staging, 0), (&self.copies[copy], offset + at), bytes)
            })?;
            buf.memory()
                .write(at, &self.staging.bytes()[..bytes as usize])
                .expect("the piece is in the buffer");
        }
        Ok(())
    }
}

/// Each place, once for each piece that crosses at a time, with the piece's start and size.
fn pieces<'a>(places: &[(Buf<'a>, usize, u64)]) -> impl Iterator<Item = (Buf<'a>, usize, u64, u64, u64)> {
    places.iter().flat_map(|&(buf, copy, offset)| {
        let bytes = buf.memory().len();
        (0..bytes)
            .step_by(STAGING_BYTES as usize)
            .map(move |at| (buf, copy, offset, at, STAGING_BYTES.min(bytes - at)))
    })
}
