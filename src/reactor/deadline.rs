//! Points in time.

#![forbid(unsafe_code)]

use std::fmt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Deadlines count nanoseconds from here.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A point in time at which a wait ends, or [never](Self::NEVER).
///
/// Unlike an [`Instant`] it cannot overflow: a time too far away is never. Deadlines are ordered,
/// so the earlier of two is their [`min`](Ord::min).
///
/// ```
/// use std::time::Duration;
/// use fibrant::wait::Deadline;
///
/// assert!(Deadline::after(Duration::ZERO).is_reached());
/// assert_eq!(Deadline::after(Duration::MAX), Deadline::NEVER);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Deadline(u64);

impl Deadline {
    /// The deadline that is never reached.
    pub const NEVER: Self = Self(u64::MAX);

    /// A deadline that has always been reached.
    pub(crate) const PAST: Self = Self(0);

    /// The deadline `duration` from now.
    #[inline]
    pub fn after(duration: Duration) -> Self {
        Self::now().plus(duration)
    }

    /// The deadline at `instant`.
    #[inline]
    pub fn at(instant: Instant) -> Self {
        Self::PAST.plus(instant.saturating_duration_since(*ORIGIN))
    }

    /// Whether the deadline has come.
    #[inline]
    pub fn is_reached(self) -> bool {
        self != Self::NEVER && self <= Self::now()
    }

    /// The time that is left: zero once the deadline is reached, and `None` for never.
    pub fn remaining(self) -> Option<Duration> {
        (self != Self::NEVER).then(|| self.since(Self::now()))
    }

    /// The deadline as an `Instant`, or `None` for never.
    pub fn instant(self) -> Option<Instant> {
        (self != Self::NEVER).then(|| *ORIGIN + self.since(Self::PAST))
    }

    #[inline]
    pub(crate) fn now() -> Self {
        // The origin first, in case this is what sets it.
        let origin = *ORIGIN;
        Self::PAST.plus(super::clock::now().saturating_duration_since(origin))
    }

    /// Like `now`, even on a thread whose clock is virtual.
    pub(crate) fn real_now() -> Self {
        Self::PAST.plus(ORIGIN.elapsed())
    }

    #[inline]
    pub(crate) fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    #[inline]
    pub(crate) const fn as_nanos(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }
}

impl From<Instant> for Deadline {
    fn from(instant: Instant) -> Self {
        Self::at(instant)
    }
}

impl fmt::Debug for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.remaining() {
            Some(left) => write!(f, "Deadline(in {left:?})"),
            None => f.write_str("Deadline(never)"),
        }
    }
}
