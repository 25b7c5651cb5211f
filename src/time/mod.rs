//! Sleeping, intervals, and timeouts for futures. A timer never fires early, and on an idle worker is at most
//! about a millisecond late.

#![forbid(unsafe_code)]

mod interval;
mod sleep;

use std::time::Instant;

pub use interval::{Interval, interval, interval_at};
pub use sleep::{sleep, sleep_async, sleep_until, sleep_until_async, timeout_async};

pub use crate::wait::exports::Sleep;

/// The time by which fibrant's timers go. It is `Instant::now`, except under
/// [`testing`](crate::testing).
#[inline]
pub fn now() -> Instant {
    crate::reactor::clock::now()
}
