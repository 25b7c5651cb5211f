//! Where a call that could wait panics instead.

#![forbid(unsafe_code)]

use std::thread;

use super::Caller;
use super::frame::with_flag;
use crate::scheduler::{Flag, Worker};

/// Lets `f` make blocking-looking calls although it runs inside a future's poll, where they would
/// otherwise panic. It changes nothing elsewhere, and does not lift [`forbid_waits`].
///
/// While `f` waits, the poll stands still. So use it only where you know what lies beneath:
///
/// - Nothing else that this poll drives makes progress: not the other arms of a `join!` or
///   `select!`, a timeout around it, or the connection that feeds an HTTP body.
/// - Whatever the callers have put in thread-locals, such as a `tokio::task_local!`, is seen by
///   the worker's other tasks.
///
/// The top of an async task's own loop is such a place. Elsewhere, give the code a task of its own
/// with `spawn(..).cancel_on_drop().await`.
///
/// ```
/// use std::time::Duration;
///
/// let task = fibrant::spawn_async(async {
///     fibrant::sleep_async(Duration::from_millis(1)).await;
///     fibrant::allow_waits(|| fibrant::sleep(Duration::from_millis(1)))
/// });
/// assert!(task.join().unwrap().is_ok());
/// ```
#[inline]
pub fn allow_waits<T>(f: impl FnOnce() -> T) -> T {
    with_flag(Flag::InPoll, false, f)
}

/// Runs `f` so that no other task can run on this worker before it returns. Use it under
/// `scoped-tls`, a lock of std's or a `LazyLock`. Nothing lifts it.
///
/// A call in `f` that could wait panics as it is entered, even if it would not have had to, and so
/// does [`yield_now`](crate::yield_now). Calls that can never wait still work: `try_*`, `set`,
/// `notify_*`, an unbounded send, a spawn, and [`checkpoint`](crate::checkpoint), which then does
/// not yield. An owner of tasks that is dropped in `f` cancels them, and leaves them to end.
///
/// ```
/// use fibrant::sync::Mutex;
///
/// let counter = Mutex::new(0);
/// fibrant::forbid_waits(|| *counter.try_lock().unwrap() += 1);
/// assert!(std::panic::catch_unwind(|| fibrant::forbid_waits(|| *counter.lock() += 1)).is_err());
/// ```
#[inline]
pub fn forbid_waits<T>(f: impl FnOnce() -> T) -> T {
    with_flag(Flag::InForbidWaits, true, f)
}

/// Runs the user's code in the middle of the runtime's own work, which a wait would hold up.
#[inline(always)]
pub(crate) fn in_callback<T>(f: impl FnOnce() -> T) -> T {
    with_flag(Flag::InCallback, true, f)
}

const IN_POLL: &str = "a blocking-looking call was made inside a future's poll, where a wait would \
    freeze everything else that the poll drives; await the call's `*_async` twin, or move the code \
    into `spawn(..).cancel_on_drop().await`, or wrap it in `allow_waits`";
const IN_FORBID_WAITS: &str = "a call that could wait was made inside `forbid_waits`";
const IN_STRATEGY: &str = "a WaitStrategy's method must not wait";
const IN_CALLBACK: &str = "a call that could wait was made from a callback that must not: a waker, \
    a tracing subscriber's hook for entering or leaving a span, the closure of a call on an `Fd`, or \
    the `Hash` or `Eq` of a `KeyedMutex`'s key; use a `try_*` call or an unbounded channel";

impl Caller {
    /// Why the caller may not wait, if it may not.
    fn ban(self) -> Option<&'static str> {
        let ambient = self.ambient();
        // Between tasks, the only foreign code that a worker runs is wakers.
        let between_tasks = !self.is_task() && Worker::with(|_| ()).is_some();
        if ambient.has(Flag::InCallback) || between_tasks {
            Some(IN_CALLBACK)
        } else if ambient.has(Flag::InStrategy) {
            Some(IN_STRATEGY)
        } else if ambient.has(Flag::InForbidWaits) {
            Some(IN_FORBID_WAITS)
        } else {
            // A second panic, from a destructor that waits, would abort the process.
            (ambient.has(Flag::InPoll) && !thread::panicking()).then_some(IN_POLL)
        }
    }

    /// Whether no ban is in force, not even one that unwinding has suspended.
    #[inline]
    pub(crate) fn may_wait(self) -> bool {
        !self.ambient().bans_waits() && (self.is_task() || Worker::with(|_| ()).is_none())
    }

    #[inline(always)]
    pub(crate) fn assert_may_wait(self) {
        #[cold]
        #[inline(never)]
        fn explain(caller: Caller) {
            if let Some(reason) = caller.ban() {
                panic!("{reason}");
            }
        }
        if !self.may_wait() {
            explain(self);
        }
    }
}
