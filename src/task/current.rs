//! What a task can learn about itself, and references to tasks that own nothing.

#![forbid(unsafe_code)]

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::time::Instant;

use super::CancelReason;
use crate::scheduler::{RunningTask, TaskRef, Worker};
use crate::wait::Caller;

/// The task or blocking job that is calling, or `None` on a plain thread.
///
/// ```
/// use fibrant::task;
///
/// let task = task::Builder::new().name("greeter").spawn(|| task::current().unwrap());
/// assert_eq!(task.join().unwrap().name(), Some("greeter"));
/// assert!(task::current().is_none());
/// ```
pub fn current() -> Option<Task> {
    RunningTask::current().map(|task| Task(task.to_ref()))
}

/// Why the calling task is cancelled, if it is. A [`shield`](crate::shield) does not hide this.
pub fn cancel_reason() -> Option<CancelReason> {
    RunningTask::current()?.notice_cancellation()
}

/// The caller's ambient deadline, for passing on to a service that it calls.
pub fn deadline() -> Option<Instant> {
    Caller::current().ambient().deadline.get().instant()
}

/// Which of its processor's workers is calling, from zero, or `None` on a plain thread.
#[inline]
pub fn worker_index() -> Option<usize> {
    Worker::with(|worker| worker.index().into())
}

/// Identifies a task. Two are equal if they refer to the same task.
#[derive(Clone)]
pub struct Task(pub(super) TaskRef);

impl Task {
    /// The number by which [dumps](crate::diagnostics::dump) and GDB know the task. Once the task
    /// and all references to it are gone, another may get it.
    pub fn id(&self) -> usize {
        self.0.id()
    }

    /// The name that the task was [built](super::Builder::name) with.
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// Where the task was spawned.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        self.0.site
    }

    /// Whether the task has ended.
    pub fn is_finished(&self) -> bool {
        self.0.is_complete()
    }

    /// A token that can cancel the task.
    pub fn cancel_token(&self) -> CancelToken {
        CancelToken(self.0.clone())
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl Eq for Task {}

impl Hash for Task {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_raw().hash(state);
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.label(), f)
    }
}

/// Cancels a task without owning it. It may outlive the task and its processor.
///
/// ```
/// use std::time::Duration;
///
/// let task = fibrant::spawn(|| fibrant::sleep(Duration::MAX));
/// let token = task.cancel_token();
/// std::thread::spawn(move || token.cancel());
/// task.wait().unwrap();
/// ```
#[derive(Clone)]
pub struct CancelToken(pub(super) TaskRef);

impl CancelToken {
    /// Does what [`JoinHandle::cancel`](super::JoinHandle::cancel) does.
    pub fn cancel(&self) {
        self.0.cancel(CancelReason::Requested);
    }

    /// Why the task was cancelled, if it was before it ended.
    pub fn reason(&self) -> Option<CancelReason> {
        self.0.cancel_reason()
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CancelToken({})", self.0.label())
    }
}
