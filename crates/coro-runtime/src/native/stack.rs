//! How much of the current thread's stack machine code may use.

use std::cell::Cell;
use std::ops::Range;

/// Left for the host's externs, for signal handlers, and for the small leaves that do not check.
const RESERVE: Range<usize> = 8 << 10..128 << 10;

/// An unlimited stack must still end before the memory does.
const MOST: usize = 1 << 30;

/// The addresses where code may be entered and may keep its frames: `len` bytes from `limit` up.
#[derive(Clone, Copy)]
struct Usable {
    limit: usize,
    len: usize,
}

impl Usable {
    const NONE: Self = Self { limit: 0, len: 0 };

    fn of(stack: Range<usize>) -> Self {
        let reserve = (stack.len() / 2).clamp(RESERVE.start, RESERVE.end);
        let limit = stack.start.saturating_add(reserve).max(stack.end.saturating_sub(MOST));
        Self { limit, len: stack.end.saturating_sub(limit) }
    }

    #[inline(always)]
    fn limit_at(self, address: usize) -> Option<usize> {
        (address.wrapping_sub(self.limit) < self.len).then_some(self.limit)
    }
}

thread_local! {
    /// The stack that the host has stated, or else the system's once it has been asked.
    static CURRENT: Cell<Usable> = const { Cell::new(Usable::NONE) };
    static STATED: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
    static SYSTEM: Usable = bounds().map_or(Usable::NONE, Usable::of);
}

/// States the addresses of the stack on which this thread will step machine code, or with `None` forgets them.
///
/// The code traps `stack` rather than run on a stack whose bounds it does not know. So a host calls this when it
/// switches to a fiber, and where the system reports less than there is, as musl does for the main thread. Outside
/// `bounds`, the system's word on the thread's own stack still holds.
///
/// # Safety
/// Until the next call on this thread, whenever the stack pointer is within `bounds`, all of `bounds` below it
/// must be free for use as stack.
pub unsafe fn set_stack(bounds: Option<Range<usize>>) {
    STATED.set(bounds.clone().map(|it| (it.start, it.end)));
    CURRENT.set(bounds.map_or(Usable::NONE, Usable::of));
}

/// The lowest address that code may use, unless the stack in use is nearly full or unknown.
#[inline(always)]
pub(super) fn limit() -> Option<usize> {
    CURRENT.get().limit_at(here()).or_else(system_limit)
}

#[cold]
fn system_limit() -> Option<usize> {
    let system = SYSTEM.with(|system| *system);
    match STATED.get() {
        // A fiber's stack may be carved from the thread's.
        Some((start, end)) if (start..end).contains(&here()) => return None,
        Some(_) => {}
        None => CURRENT.set(system),
    }
    system.limit_at(here())
}

/// About where the stack pointer is.
#[inline(always)]
fn here() -> usize {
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
