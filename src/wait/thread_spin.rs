//! A plain thread's spin before it parks. Waking a thread takes tens of microseconds, and a task's
//! answer often comes sooner than that.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::hint;
use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(40);

/// The most waits that go without a spin after spins that did not pay.
const DEEPEST_DOUBT: u16 = 1024;

thread_local! {
    /// How many waits the next failure will rule out, and how many the last one still does.
    static DOUBT: Cell<(u16, u16)> = const { Cell::new((1, 0)) };
}

/// Spins until `done`, if that has been paying on this thread.
pub(super) fn spin_until(done: impl Fn() -> bool) {
    let (doubt, ruled_out) = DOUBT.get();
    if let Some(left) = ruled_out.checked_sub(1) {
        return DOUBT.set((doubt, left));
    }
    let start = Instant::now();
    while !done() {
        if start.elapsed() > LONGEST_SPIN {
            return DOUBT.set(((4 * doubt).min(DEEPEST_DOUBT), doubt));
        }
        hint::spin_loop();
    }
    DOUBT.set(((doubt / 2).max(1), 0));
}
