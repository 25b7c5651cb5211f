//! Waiting for a condition on a mutex's data.

#![forbid(unsafe_code)]

use std::error::Error;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, io, mem};

use super::MutexGuard;
use crate::wait::{
    Caller, Deadline, Effect, Limit, Object, WaitError, WaitKind, WaitList, WaitReason,
    WaitStrategy, Waiter, block_as, fresh_now, pend, switch_point,
};

static WAIT: WaitKind = WaitKind::new("Condvar", Object::Address);

/// A condition variable for [`Mutex`](super::Mutex), like [`std::sync::Condvar`].
///
/// ```
/// use fibrant::sync::{Condvar, Mutex};
///
/// let (ready, changed) = (Mutex::new(false), Condvar::new());
/// fibrant::scope(|s| {
///     s.spawn(|| {
///         *ready.lock() = true;
///         changed.notify_one();
///     });
///     assert!(*changed.wait_while(ready.lock(), |ready| !*ready).unwrap());
/// });
/// ```
#[derive(Debug, Default)]
pub struct Condvar(WaitList);

type Waited<'a, T, R = MutexGuard<'a, T>> = Result<R, Interrupted<MutexGuard<'a, T>>>;

impl Condvar {
    /// A condition variable with no waiters.
    pub const fn new() -> Self {
        Self(WaitList::new(()))
    }

    /// Wakes the waiter that has waited longest, if there is one.
    #[inline]
    pub fn notify_one(&self) {
        switch_point();
        self.0.lock().notify_one();
    }

    /// Wakes all who are waiting now.
    #[inline]
    pub fn notify_all(&self) {
        switch_point();
        self.0.lock().notify_all();
    }

    /// Releases the lock, waits for a notification, and takes the lock again.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the caller is interrupted first. It has then consumed no notification, and the error
    /// holds the guard.
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> Waited<'a, T> {
        self.wait_until(guard, Deadline::NEVER).map(|(guard, _)| guard)
    }

    /// Waits for as long as `condition` holds. It fails as [`wait`](Self::wait) does.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> Waited<'a, T> {
        self.wait_while_until(guard, Deadline::NEVER, condition).map(|(guard, _)| guard)
    }

    /// Like [`wait`](Self::wait), for at most `timeout`. That running out is not an error.
    pub fn wait_timeout<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> Waited<'a, T, (MutexGuard<'a, T>, WaitTimeoutResult)> {
        self.wait_until(guard, fresh_now().plus(timeout))
    }

    /// Like [`wait_while`](Self::wait_while), for at most `timeout` in all.
    pub fn wait_timeout_while<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) -> Waited<'a, T, (MutexGuard<'a, T>, WaitTimeoutResult)> {
        self.wait_while_until(guard, fresh_now().plus(timeout), condition)
    }

    /// The twin of [`wait`](Self::wait). Dropping it releases the lock, and passes on a
    /// notification that it had received.
    pub async fn wait_async<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        struct PassOn<'c>(&'c Condvar);

        impl Drop for PassOn<'_> {
            fn drop(&mut self) {
                self.0.notify_one();
            }
        }

        let mutex = MutexGuard::mutex(&guard);
        pend(Notification { condvar: self, guard: Some(guard) }).await;
        let pass_on = PassOn(self);
        let guard = mutex.lock_async().await;
        mem::forget(pass_on);
        guard
    }

    /// The twin of [`wait_while`](Self::wait_while). It is dropped as
    /// [`wait_async`](Self::wait_async) is.
    pub async fn wait_while_async<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        while condition(&mut guard) {
            guard = self.wait_async(guard).await;
        }
        guard
    }

    fn wait_until<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Deadline,
    ) -> Waited<'a, T, (MutexGuard<'a, T>, WaitTimeoutResult)> {
        let mutex = MutexGuard::mutex(&guard);
        let caller = match Caller::enter(Effect::Takes) {
            Ok(caller) => caller,
            Err(cause) => return Err(Interrupted { guard, cause }),
        };
        let notification = Notification { condvar: self, guard: Some(guard) };
        let waited = block_as(caller, notification, Limit::until(deadline));
        let timed_out = waited.is_err() && deadline.is_reached();
        let guard = mutex.lock();
        match waited {
            Err(cause) if !timed_out => Err(Interrupted { guard, cause }),
            _ => Ok((guard, WaitTimeoutResult(timed_out))),
        }
    }

    fn wait_while_until<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        deadline: Deadline,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Waited<'a, T, (MutexGuard<'a, T>, WaitTimeoutResult)> {
        Caller::current().assert_may_wait();
        let mut last = WaitTimeoutResult(false);
        while condition(&mut guard) {
            if last.timed_out() {
                return Ok((guard, last));
            }
            (guard, last) = self.wait_until(guard, deadline)?;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }
}

/// It ends in its second `setup_wakeups`, and not in `disable_wakeups`, so that the wait path
/// passes on the notification of a future that is dropped.
struct Notification<'c, G> {
    condvar: &'c Condvar,
    guard: Option<G>,
}

impl<'c, G> WaitStrategy<'c> for Notification<'c, G> {
    type Output = ();

    fn setup_wakeups(&mut self, waiter: &Waiter<'c>) -> Poll<()> {
        // The mutex is released after the waiter is on the list, so no notification falls between.
        let Some(_guard) = self.guard.take() else { return Poll::Ready(()) };
        self.condvar.0.lock().enqueue(waiter);
        Poll::Pending
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.condvar))
    }
}

/// Whether a timed wait on a [`Condvar`] ended by its own timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

/// A wait on a [`Condvar`] was interrupted. This holds the lock again.
pub struct Interrupted<G> {
    guard: G,
    cause: WaitError,
}

impl<G> Interrupted<G> {
    /// What interrupted the wait.
    pub fn interruption(&self) -> WaitError {
        self.cause
    }

    /// The guard.
    pub fn into_inner(self) -> G {
        self.guard
    }
}

impl<G> fmt::Debug for Interrupted<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Interrupted").field(&self.cause).finish()
    }
}

impl<G> fmt::Display for Interrupted<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.cause, f)
    }
}

impl<G> Error for Interrupted<G> {}

impl<G> From<Interrupted<G>> for WaitError {
    fn from(error: Interrupted<G>) -> Self {
        error.cause
    }
}

impl<G> From<Interrupted<G>> for io::Error {
    fn from(error: Interrupted<G>) -> Self {
        error.cause.into()
    }
}
