//! A buffer without its zeros.

use serde::{Deserialize, Serialize};
use xir_core::Scalar;
use xir_core::host::{Buf, Buffer};

use super::SaveError;

const PAGE: usize = 4096;

/// A buffer as those of its pages that hold anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pages {
    element: Scalar,
    len: u64,
    /// Each page's offset and bytes, up to the last that is not zero.
    pages: Vec<(u64, Vec<u8>)>,
}

impl Pages {
    /// The first `used` elements of `buffer`.
    pub(super) fn new(buffer: Buf<'_>, used: u64) -> Self {
        let memory = buffer.slice(0, used).unwrap_or(buffer).memory();
        let (mut page, mut pages) = ([0; PAGE], Vec::new());
        for at in (0..memory.len()).step_by(PAGE) {
            let page = &mut page[..(memory.len() - at).min(PAGE as u64) as usize];
            memory.read(at, page).expect("the page lies within the buffer");
            if let Some(last) = page.iter().rposition(|&byte| byte != 0) {
                pages.push((at, page[..=last].to_vec()));
            }
        }
        Self { element: buffer.element(), len: buffer.len(), pages }
    }

    /// Whether every page lies within the buffer.
    pub(super) fn is_valid(&self) -> bool {
        let size = u128::from(self.len) * u128::from(self.element.size());
        self.pages.iter().all(|(at, bytes)| u128::from(*at) + bytes.len() as u128 <= size)
    }

    pub(super) fn to_buffer(&self) -> Result<Buffer, SaveError> {
        let mut buffer = Buffer::zeroed(self.element, self.len)?;
        for (at, bytes) in &self.pages {
            buffer.bytes_mut()[*at as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_used_pages_that_hold_something_are_kept() {
        let mut values = vec![0_i32; 5000];
        (values[1], values[3000], values[4999]) = (7, -1, 9);
        let pages = Pages::new(Buf::new(&mut values), 4000);
        assert_eq!(pages.pages.iter().map(|page| page.0).collect::<Vec<_>>(), [0, 8192]);
        values[4999] = 0;
        assert!(pages.to_buffer().unwrap().share().iter().eq(Buf::new(&mut values).iter()));
    }

    #[test]
    fn a_page_past_the_end_is_invalid() {
        let pages = |at| Pages { element: Scalar::I16, len: 2, pages: vec![(at, vec![1, 1])] };
        assert_eq!([2, 3, u64::MAX].map(|at| pages(at).is_valid()), [true, false, false]);
    }
}
