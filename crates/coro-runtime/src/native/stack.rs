//! How much of the current thread's stack machine code may use.

use std::ops::Range;

/// Left for the host's externs, for signal handlers, and for the small leaves that do not check.
const RESERVE: usize = 128 << 10;

/// An unlimited stack must still end before the memory does.
const MOST: usize = 1 << 30;

thread_local! {
    static BOUNDS: Option<Range<usize>> = bounds();
}

/// The addresses where code may be entered and may keep its frames, if the system tells.
pub(super) fn usable() -> Option<Range<usize>> {
    let stack = BOUNDS.with(Clone::clone)?;
    let reserve = RESERVE.min(stack.len() / 2);
    Some((stack.start + reserve).max(stack.end.saturating_sub(MOST))..stack.end)
}

/// About where the stack pointer is.
#[inline(always)]
pub(super) fn here() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

#[cfg(target_os = "linux")]
fn bounds() -> Option<Range<usize>> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: The attributes are read and destroyed only after `pthread_getattr_np` has initialised them, and
    // every pointer is to a local of the right type.
    let found = unsafe {
        libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 && {
            let found = libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size) == 0;
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            found
        }
    };
    found.then(|| start.addr()..start.addr() + size)
}

#[cfg(not(target_os = "linux"))]
fn bounds() -> Option<Range<usize>> {
    None
}
