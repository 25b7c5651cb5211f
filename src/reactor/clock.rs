//! The clock: the system's, unless this thread has been given a virtual one.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Spares other programs the look at the thread-local. Relaxed: it only matters to a thread that
/// has set it itself.
static ANY_VIRTUAL: AtomicBool = AtomicBool::new(false);

thread_local!(static VIRTUAL: Cell<Option<Instant>> = const { Cell::new(None) });

#[inline]
pub(crate) fn now() -> Instant {
    // Not inlined: a task that migrates must not keep the thread-local's address.
    #[cold]
    #[inline(never)]
    fn virtual_or_real() -> Instant {
        VIRTUAL.get().unwrap_or_else(Instant::now)
    }
    if ANY_VIRTUAL.load(Relaxed) { virtual_or_real() } else { Instant::now() }
}

/// Stops this thread's clock at `time`, until the next call.
pub(crate) fn set_virtual(time: Instant) {
    ANY_VIRTUAL.store(true, Relaxed);
    VIRTUAL.set(Some(time));
}
