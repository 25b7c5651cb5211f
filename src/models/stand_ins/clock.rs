//! A clock that is the same in each execution. Each reading takes a millisecond, which is too long
//! for a worker to start spinning, and long enough for a thief to lose its patience.

use std::cell::Cell;

thread_local!(static NOW: Cell<u64> = const { Cell::new(0) });

pub(crate) fn begin_execution() {
    NOW.set(0);
}

pub(crate) fn now() -> u64 {
    NOW.set(NOW.get() + 1_000_000);
    NOW.get()
}

pub(crate) fn virtual_now() -> Option<u64> {
    Some(now())
}

pub(crate) fn set_virtual(time: u64) {
    NOW.set(time);
}
