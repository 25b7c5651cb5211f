//! Sleeping, intervals, and timeouts for futures. A timer never fires early, and on an idle worker
//! is at most about a millisecond late.

mod interval;
mod sleep;
mod sleep_future;

use std::time::Instant;

pub use interval::{Interval, interval, interval_at};
pub use sleep::{sleep, sleep_async, sleep_until, sleep_until_async, timeout_async};

pub use sleep_future::Sleep;

pub(crate) use sleep::timeout_at;

/// The time by which fibrant's timers go. It is `Instant::now`, except under
/// [`testing`](crate::testing).
#[inline]
pub fn now() -> Instant {
    use crate::reactor::{Deadline, clock};
    let simulated = clock::virtual_now().and_then(|now| Deadline::from_nanos(now).instant());
    simulated.unwrap_or_else(std::time::Instant::now)
}
