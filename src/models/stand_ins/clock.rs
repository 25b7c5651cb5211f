//! A clock that is the same in each execution. Each reading takes a millisecond, which is too long
//! for a worker to start spinning, and long enough for a thief to lose its patience.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::Deadline;

thread_local!(static NOW: Cell<Option<Instant>> = const { Cell::new(None) });

pub(crate) fn begin_execution() {
    NOW.set(Deadline::PAST.instant());
}

pub(crate) fn now() -> Instant {
    set_virtual(NOW.get().expect("only the models run") + Duration::from_millis(1));
    NOW.get().expect("just set")
}

pub(crate) fn set_virtual(time: Instant) {
    NOW.set(Some(time));
}
