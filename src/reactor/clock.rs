//! The clock, in nanoseconds: the system's, unless this thread has been given a virtual one.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::os::monotonic_nanos;

/// Spares other programs the look at the thread-local. Relaxed: it only matters to a thread that
/// has set it itself.
static ANY_VIRTUAL: AtomicBool = AtomicBool::new(false);

thread_local!(static VIRTUAL: Cell<Option<u64>> = const { Cell::new(None) });

#[inline]
pub(crate) fn now() -> u64 {
    virtual_now().unwrap_or_else(monotonic_nanos)
}

#[inline]
pub(crate) fn virtual_now() -> Option<u64> {
    // Not inlined: a task that migrates must not keep the thread-local's address.
    #[cold]
    #[inline(never)]
    fn of_thread() -> Option<u64> {
        VIRTUAL.get()
    }
    ANY_VIRTUAL.load(Relaxed).then(of_thread)?
}

/// Stops this thread's clock at `time`, until the next call.
pub(crate) fn set_virtual(time: u64) {
    ANY_VIRTUAL.store(true, Relaxed);
    VIRTUAL.set(Some(time));
}
