//! Ticks at a fixed rate.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use super::now;
use super::sleep::{sleep_to, sleep_to_async};
use crate::wait::{Deadline, WaitError};

/// Ticks at once, and then every `period`.
///
/// # Panics
/// If `period` is zero.
///
/// ```
/// use std::time::Duration;
///
/// let mut ticks = fibrant::time::interval(Duration::from_millis(2));
/// let (first, second) = (ticks.tick()?, ticks.tick()?);
/// assert!(second - first >= ticks.period());
/// # Ok::<(), fibrant::WaitError>(())
/// ```
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    interval_at(now(), period)
}

/// Like [`interval`], with the first tick at `start`.
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    assert!(!period.is_zero(), "an interval needs a period that is not zero");
    Interval { next: Some(start), period }
}

/// Ticks that do not drift. If they are taken too slowly, one comes late, and those that fell due
/// meanwhile are skipped.
#[derive(Clone, Debug)]
pub struct Interval {
    /// `None` if it is too far away to represent.
    next: Option<Instant>,
    period: Duration,
}

impl Interval {
    /// Waits for the next tick, and gives the time for which it was due.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the caller is interrupted first. The tick is then still to come.
    pub fn tick(&mut self) -> Result<Instant, WaitError> {
        sleep_to(self.deadline())?;
        Ok(self.advance())
    }

    /// The twin of [`tick`](Self::tick). Dropping it loses no tick.
    pub async fn tick_async(&mut self) -> Instant {
        sleep_to_async(self.deadline()).await;
        self.advance()
    }

    /// Puts the next tick one period from now.
    pub fn reset(&mut self) {
        self.next = now().checked_add(self.period);
    }

    /// The time between ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    fn deadline(&self) -> Deadline {
        self.next.map_or(Deadline::NEVER, Deadline::at)
    }

    fn advance(&mut self) -> Instant {
        let now = now();
        let due = self.next.unwrap_or(now);
        let into_period = (now - due).as_nanos() % self.period.as_nanos();
        self.next = now.checked_add(self.period - Duration::from_nanos(into_period as u64));
        due
    }
}
