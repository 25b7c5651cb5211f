//! Ambient deadlines, shields, and checking for an interruption.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use super::caller::fresh_now;
use super::exports::WaitError;
use super::{Caller, Deadline};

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
    let _restore = Restore::narrow(fresh_now().plus(timeout));
    f()
}

/// Like [`with_timeout`], with a point in time.
#[inline]
pub fn with_deadline<T>(deadline: Instant, f: impl FnOnce() -> T) -> T {
    // So that the first wait sees a deadline that has already passed.
    fresh_now();
    let _restore = Restore::narrow(deadline.into());
    f()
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
    let _restore = Restore::shield(Deadline::NEVER);
    f()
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
    let _restore = Restore::shield(fresh_now().plus(timeout));
    f()
}

/// For loops that compute: reports an interruption, and now and then lets other tasks run.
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
    let caller = Caller::enter_uninterruptibly();
    if let Some(task) = caller.record() {
        task.notice_cancellation();
    }
    caller.check_interruption()
}

/// Puts the caller's ambient settings back.
struct Restore {
    caller: Caller,
    deadline: Deadline,
    shielded: bool,
    grace_used: u8,
}

impl Restore {
    #[inline]
    fn save() -> Self {
        let caller = Caller::current();
        let ambient = caller.ambient();
        let (deadline, shielded) = (ambient.deadline.get(), ambient.shielded.get());
        Self { deadline, shielded, grace_used: ambient.grace_used.get(), caller }
    }

    #[inline]
    fn narrow(deadline: Deadline) -> Self {
        let saved = Self::save();
        saved.caller.ambient().deadline.set(deadline.min(saved.deadline));
        saved
    }

    #[inline]
    fn shield(deadline: Deadline) -> Self {
        let saved = Self::save();
        let ambient = saved.caller.ambient();
        ambient.deadline.set(deadline);
        ambient.shielded.set(true);
        ambient.grace_used.set(0);
        saved
    }
}

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        let ambient = self.caller.ambient();
        // Grace that was used up under an interruption that ends here does not count outside.
        let interruption_ends = ambient.shielded.get() != self.shielded
            || (ambient.deadline.get() != self.deadline && !self.caller.is_cancelled());
        if interruption_ends {
            ambient.grace_used.set(self.grace_used);
        }
        ambient.deadline.set(self.deadline);
        ambient.shielded.set(self.shielded);
    }
}
