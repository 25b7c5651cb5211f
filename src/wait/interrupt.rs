//! Ambient deadlines, shields, and checking for an interruption.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use super::caller::fresh_now;
use super::frame::with_settings;
use super::{Caller, Deadline, WaitError};
use crate::scheduler::{Ambient, Flag, Worker};

/// Runs `f` with a deadline `timeout` from now, which interrupts every interruptible wait in it.
///
/// Deadlines nest, and the earlier one wins. `f` is never stopped or unwound: its waits return
/// [`WaitError::TimedOut`], and it decides what to do. The children of a [`scope`](crate::scope)
/// inherit the deadline, and other tasks do not.
///
/// ```
/// use std::time::Duration;
/// use fibrant::{WaitError, sleep, with_timeout};
///
/// let result = with_timeout(Duration::from_millis(5), || sleep(Duration::from_secs(60)));
/// assert_eq!(result, Err(WaitError::TimedOut));
/// ```
#[inline]
pub fn with_timeout<T>(timeout: Duration, f: impl FnOnce() -> T) -> T {
    narrowed(fresh_now().plus(timeout), f)
}

/// Like [`with_timeout`], with a point in time.
#[inline]
pub fn with_deadline<T>(deadline: Instant, f: impl FnOnce() -> T) -> T {
    narrowed(deadline.into(), f)
}

/// Runs `f` with the task's cancellation and the enclosing deadlines hidden from it.
///
/// Shutdown waits for a shielded task however long it takes, so prefer [`shield_for`].
///
/// ```
/// use std::time::Duration;
///
/// let pause = || fibrant::sleep(Duration::from_millis(2));
/// fibrant::with_timeout(Duration::ZERO, || {
///     assert!(pause().is_err());
///     assert!(fibrant::shield(pause).is_ok());
/// });
/// ```
#[inline]
pub fn shield<T>(f: impl FnOnce() -> T) -> T {
    shielded(Deadline::NEVER, f)
}

/// Like [`shield`], with a new deadline `timeout` from now. For cleaning up after an interruption.
///
/// ```
/// use std::time::Duration;
/// use fibrant::{shield_for, sleep, with_timeout};
///
/// with_timeout(Duration::ZERO, || {
///     let pause = || sleep(Duration::from_millis(1));
///     assert!(pause().is_err());
///     assert!(shield_for(Duration::from_secs(60), pause).is_ok());
/// });
/// ```
#[inline]
pub fn shield_for<T>(timeout: Duration, f: impl FnOnce() -> T) -> T {
    shielded(fresh_now().plus(timeout), f)
}

/// For loops that compute: reports an interruption, and now and then lets other tasks run. Inside a
/// poll or [`forbid_waits`](crate::forbid_waits) it only reports.
///
/// # Errors
/// If the task is cancelled or the ambient deadline has come, outside a [`shield`].
///
/// ```
/// let task = fibrant::spawn(|| {
///     while fibrant::checkpoint().is_ok() {
///         // one step of the work
///     }
/// });
/// task.cancel();
/// task.wait().unwrap();
/// ```
pub fn checkpoint() -> Result<(), WaitError> {
    let caller = Caller::current();
    if caller.may_wait() && Worker::with(|worker| worker.budget().spend()) == Some(false) {
        caller.yield_if_due();
    }
    if let Some(task) = caller.record() {
        task.notice_cancellation();
    }
    caller.check_interruption()
}

#[inline(always)]
fn narrowed<T>(deadline: Deadline, f: impl FnOnce() -> T) -> T {
    let enter = |ambient: &Ambient| {
        let outer = ambient.deadline.replace(deadline.min(ambient.deadline.get()));
        move |ambient: &Ambient| {
            ambient.deadline.set(outer);
            if ambient.late_deliveries.get() != 0 {
                Caller::current().forget_late_deliveries();
            }
        }
    };
    with_settings(enter, f)
}

#[inline(always)]
fn shielded<T>(deadline: Deadline, f: impl FnOnce() -> T) -> T {
    let enter = |ambient: &Ambient| {
        let (outer, late) = (ambient.deadline.replace(deadline), ambient.late_deliveries.take());
        let was_shielded = ambient.replace(Flag::Shielded, true);
        move |ambient: &Ambient| {
            ambient.deadline.set(outer);
            ambient.late_deliveries.set(late);
            ambient.replace(Flag::Shielded, was_shielded);
        }
    };
    with_settings(enter, f)
}
