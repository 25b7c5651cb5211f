//! Points in time.

#![forbid(unsafe_code)]

use std::fmt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::support::os::{monotonic_nanos, monotonic_nanos_at_most};

/// One moment, in both forms. Deadlines count the kernel's nanoseconds, which is cheaper than
/// arithmetic on an `Instant`. The count is read last, so that converting an `Instant` errs on the
/// late side, and the closest of several pairs is kept, in case the thread was pre-empted.
static ANCHOR: LazyLock<(Instant, Deadline)> = LazyLock::new(|| {
    let pairs = [(); 4].map(|()| (Deadline::real_now(), Instant::now(), Deadline::real_now()));
    let closest = pairs.into_iter().min_by_key(|&(before, _, after)| after.since(before));
    closest.map(|(_, instant, after)| (instant, after)).expect("there are four")
});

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
        let (anchor_instant, anchor) = *ANCHOR;
        match instant.checked_duration_since(anchor_instant) {
            Some(later) => anchor.plus(later),
            None => Self(anchor.0.saturating_sub(nanos(anchor_instant - instant))),
        }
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
        let (anchor_instant, anchor) = *ANCHOR;
        (self != Self::NEVER).then(|| anchor_instant + self.since(anchor) - anchor.since(self))
    }

    #[inline]
    pub(crate) fn now() -> Self {
        Self(super::clock::now())
    }

    /// False only if the deadline has not come. It costs a fraction of `now`.
    #[inline]
    pub(crate) fn may_be_near(self) -> bool {
        self.0 <= monotonic_nanos_at_most()
    }

    /// Like `now`, even on a thread whose clock is virtual.
    pub(crate) fn real_now() -> Self {
        Self(monotonic_nanos())
    }

    #[inline]
    pub(crate) fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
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

#[inline]
fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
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
