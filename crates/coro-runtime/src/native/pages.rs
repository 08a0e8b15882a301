//! Executable memory, near the host's own code where there is room.
//!
//! Some processors take longer over a call to a far part of the address space. On AMD's Zen 4, code at the
//! system's usual place for mappings makes a short step take half as long again.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux maps code"))]

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Mappings take turns in a window of this many bytes, which ends as far below the host's code.
const WINDOW: usize = 1 << 30;
/// A multiple of any size of page.
const GRAIN: usize = 1 << 16;

/// Bytes that can be run and not written.
#[derive(Debug)]
pub(super) struct Pages {
    address: usize,
    len: usize,
}

/// An address to ask for. The system picks another if this one is taken, or is 0.
fn hint(len: usize) -> usize {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let offset = USED.fetch_add(len.next_multiple_of(GRAIN), Ordering::Relaxed) % WINDOW;
    let here = (hint as *const ()).addr() / GRAIN * GRAIN;
    here.checked_sub(2 * WINDOW).map_or(0, |window| window + offset)
}

impl Pages {
    pub(super) fn address(&self) -> usize {
        self.address
    }

    #[cfg(target_os = "linux")]
    pub(super) fn new(bytes: &[u8]) -> io::Result<Self> {
        use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
        let len = bytes.len().max(1);
        let wanted = std::ptr::without_provenance_mut(hint(len));
        // SAFETY: Without `MAP_FIXED`, a new mapping replaces none.
        let start =
            unsafe { libc::mmap(wanted, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
        if start == MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let pages = Self { address: start.expose_provenance(), len };
        // SAFETY: The mapping is writable, at least as long as `bytes`, and known to nobody else.
        let status = unsafe {
            start.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            libc::mprotect(start, len, PROT_READ | PROT_EXEC)
        };
        if status == 0 { Ok(pages) } else { Err(io::Error::last_os_error()) }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn new(_: &[u8]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(target_os = "linux")]
impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this range, and whatever can run it borrows `self`.
        unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(self.address), self.len) };
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The permissions of the mapping that holds `address`.
    fn permissions(address: usize) -> Option<String> {
        std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
            let (start, rest) = line.split_once('-')?;
            let (end, rest) = rest.split_once(' ')?;
            let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
            (start..end).contains(&address).then(|| rest[..3].to_owned())
        })
    }

    #[test]
    fn pages_are_near_not_writable_and_freed() {
        let [one, other] = [(); 2].map(|()| Pages::new(&[0xc3; 100_000]).unwrap());
        assert!(one.address.abs_diff(other.address) >= one.len);
        for pages in [one, other] {
            let (address, here) = (pages.address, (permissions as *const ()).addr());
            assert!(
                address.abs_diff(here) < 3 * WINDOW || here < 2 * WINDOW,
                "{address:#x} is far from {here:#x}"
            );
            assert_eq!(permissions(address).as_deref(), Some("r-x"));
            drop(pages);
            assert_eq!(permissions(address), None);
        }
    }
}
