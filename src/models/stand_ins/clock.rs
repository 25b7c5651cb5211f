//! A clock that is the same in each execution. By default each reading takes a millisecond, which is
//! too long for a worker to start spinning, and long enough for a thief to lose its patience.

use std::cell::Cell;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static STEP: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn begin_execution() {
    NOW.set(0);
    STEP.set(1_000_000);
}

/// Makes sleeps short enough for workers to start spinning, and a spin a few looks long.
pub(crate) fn let_workers_spin() {
    STEP.set(20_000);
}

pub(crate) fn now() -> u64 {
    NOW.set(NOW.get() + STEP.get());
    NOW.get()
}

pub(crate) fn virtual_now() -> Option<u64> {
    Some(now())
}

pub(crate) fn set_virtual(time: u64) {
    NOW.set(time);
}
