//! Why a join gave no result.

#![forbid(unsafe_code)]

use std::any::Any;
use std::error::Error;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use super::CancelReason;
use crate::reactor::Deadline;
use crate::scheduler::{Refusal, TaskView, Worker};
use crate::support::{lock, warn};
use crate::wait::WaitError;

/// Why a join gave no result.
///
/// A task that is cancelled after it has started still ends by returning, and its join is `Ok`.
///
/// ```
/// let error = fibrant::spawn(|| std::panic::panic_any(7)).join().unwrap_err();
/// assert!(error.is_panic());
/// assert_eq!(error.into_panic().downcast_ref(), Some(&7));
/// ```
pub struct JoinError(Cause);

enum Cause {
    /// Boxed to keep results small, and in a mutex to be `Sync`.
    Panic(Box<Mutex<Box<dyn Any + Send>>>),
    Cancelled(CancelReason),
    OutOfStacks(io::Error),
    Interrupted(WaitError),
    /// A child of `try_scope` returned an error, which went to the scope.
    Failed,
}

impl JoinError {
    pub(super) fn panic(payload: Box<dyn Any + Send>) -> Self {
        // tokio's own advice is to use its runtime.
        if cfg!(not(feature = "tokio"))
            && message_of(&*payload).is_some_and(|text| text.contains("context of a Tokio"))
        {
            warn(format_args!("a crate that is written for tokio needs fibrant's `tokio` feature"));
        }
        Self(Cause::Panic(Box::new(Mutex::new(payload))))
    }

    pub(super) fn interrupted(error: WaitError) -> Self {
        Self(Cause::Interrupted(error))
    }

    pub(super) fn failed() -> Self {
        Self(Cause::Failed)
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Cause::Panic(_))
    }

    /// Whether the task was cancelled and its body dropped: before it started, or between two
    /// polls if it is async.
    pub fn is_cancelled(&self) -> bool {
        self.cancel_reason().is_some()
    }

    /// The reason, if the task [`is_cancelled`](Self::is_cancelled).
    pub fn cancel_reason(&self) -> Option<CancelReason> {
        match self.0 {
            Cause::Cancelled(reason) => Some(reason),
            _ => None,
        }
    }

    /// Whether the task did not start because no stack could be had, or no thread for a blocking
    /// job. The message names the limit to raise.
    pub fn is_out_of_stacks(&self) -> bool {
        matches!(self.0, Cause::OutOfStacks(_))
    }

    /// What interrupted the caller of `join`, if that is why there is no result.
    pub fn interruption(&self) -> Option<WaitError> {
        match self.0 {
            Cause::Interrupted(error) => Some(error),
            _ => None,
        }
    }

    /// The panic's payload, for [`std::panic::resume_unwind`].
    ///
    /// # Panics
    /// If the task did not panic.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        match self.try_into_panic() {
            Ok(payload) => payload,
            Err(error) => panic!("the task did not panic: {error}"),
        }
    }

    /// The panic's payload, or the error back if the task did not panic.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match self.0 {
            Cause::Panic(payload) => {
                Ok(payload.into_inner().unwrap_or_else(PoisonError::into_inner))
            }
            cause => Err(Self(cause)),
        }
    }

    /// Continues the task's panic in the caller, or panics with this error.
    #[track_caller]
    pub(crate) fn raise(self) -> ! {
        match self.try_into_panic() {
            Ok(payload) => std::panic::resume_unwind(payload),
            Err(error) => panic!("{error}"),
        }
    }

    /// For an error that nobody will see. A task that the runtime itself gave up on must not
    /// vanish silently, but an overloaded program must not spend its time on logging either.
    #[cold]
    pub(super) fn report_if_lost(&self, task: &TaskView) {
        // Relaxed: they guard no data, and a race costs one extra line.
        static LOST: AtomicU64 = AtomicU64::new(0);
        static QUIET_UNTIL: AtomicU64 = AtomicU64::new(0);

        if self.is_panic() {
            let describe = || format!("nobody joined {}, and {self}", task.label());
            Worker::with(|worker| worker.processor().note_lost_panic(task.id(), describe));
        }
        if !matches!(self.0, Cause::OutOfStacks(_) | Cause::Cancelled(CancelReason::Overload)) {
            return;
        }
        let lost = LOST.fetch_add(1, Relaxed) + 1;
        let now = Deadline::real_now();
        if now.as_nanos() >= QUIET_UNTIL.load(Relaxed) {
            QUIET_UNTIL.store(now.plus(Duration::from_secs(1)).as_nanos(), Relaxed);
            let task = task.label();
            warn(format_args!("detached {task} is lost, number {lost} so far: {self}"));
        }
    }
}

fn message_of(payload: &dyn Any) -> Option<&str> {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref::<&str>().copied())
}

impl From<Refusal> for JoinError {
    fn from(refusal: Refusal) -> Self {
        Self(match refusal {
            Refusal::Cancelled(reason) => Cause::Cancelled(reason),
            Refusal::NoStack(cause) => Cause::OutOfStacks(cause),
        })
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Panic(payload) => {
                // Copied out, since the writer may wait, and must not hold the lock if it does.
                let message = message_of(&**lock(payload)).map(str::to_owned);
                f.write_str("the task panicked")?;
                message.map_or(Ok(()), |message| write!(f, ": {message}"))
            }
            Cause::Cancelled(reason) => write!(f, "the task was cancelled: {reason}"),
            Cause::OutOfStacks(cause) => write!(f, "the task got no stack: {cause}"),
            Cause::Interrupted(error) => write!(f, "the join was interrupted: {error}"),
            Cause::Failed => f.write_str("the task returned an error, which went to its scope"),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl Error for JoinError {}

/// An interruption converts as [`WaitError`] does.
impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        match error.0 {
            Cause::Interrupted(interruption) => interruption.into(),
            Cause::OutOfStacks(_) => Self::new(io::ErrorKind::OutOfMemory, error),
            Cause::Cancelled(CancelReason::Deadline) => Self::new(io::ErrorKind::TimedOut, error),
            _ => Self::other(error),
        }
    }
}
