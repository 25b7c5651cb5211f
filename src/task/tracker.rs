//! Background tasks that are stopped together.

#![forbid(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use super::join::{End, wait_for_group};
use super::{CancelReason, JoinHandle};
use crate::scheduler::{Membership, RunningTask, TaskGroup};
use crate::wait::{Caller, Deadline, Limit, WaitError, pend};

/// Keeps track of tasks whose results nobody needs, such as a server's connections, so that they
/// can be stopped together. It is userver's `BackgroundTaskStorage`.
///
/// Dropping it cancels the tasks that are left and waits for them, uninterruptibly. Inside a poll
/// or [`forbid_waits`](crate::forbid_waits) it only cancels them.
///
/// ```
/// use std::time::Duration;
/// use fibrant::task::TaskTracker;
///
/// let tracker = TaskTracker::new();
/// tracker.spawn(|| fibrant::sleep(Duration::MAX));
/// assert!(!tracker.drain(Duration::from_millis(5)));
/// assert!(tracker.is_empty());
/// ```
pub struct TaskTracker(OnceLock<Arc<TaskGroup>>);

pin_project_lite::pin_project! {
    /// An `async` block around the future would hold two copies of it.
    struct Tracked<F> {
        #[pin]
        future: F,
        membership: Membership<Arc<TaskGroup>>,
    }
}

impl<F: Future> Future for Tracked<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl TaskTracker {
    /// A tracker with no tasks.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    fn group(&self) -> &Arc<TaskGroup> {
        self.0.get_or_init(|| Arc::new(TaskGroup::new()))
    }

    /// Tracks a task of any kind, on any processor. After [`cancel`](Self::cancel) it is
    /// cancelled at once.
    pub fn track<T>(&self, handle: &JoinHandle<T>) {
        let task = handle.record();
        let key = task.add_joiner(&Arc::clone(self.group()).into(), false);
        if task.is_complete() { task.remove_joiner(key) } else { self.group().add(task) }
    }

    /// Starts a task as [`spawn`](crate::spawn) does, and tracks it. The handle may be dropped.
    #[track_caller]
    pub fn spawn<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let membership = Membership(Arc::clone(self.group()));
        let handle = super::spawn(move || {
            let _membership = membership;
            f()
        });
        self.group().add(handle.record());
        handle
    }

    /// Starts a task as [`spawn_async`](crate::spawn_async) does, and tracks it.
    #[track_caller]
    pub fn spawn_async<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let membership = Membership(Arc::clone(self.group()));
        let handle = super::spawn_async(Tracked { future, membership });
        self.group().add(handle.record());
        handle
    }

    /// Waits until no task is left. A tracked task that calls this does not wait for itself.
    ///
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    ///
    /// # Errors
    /// If the caller is interrupted first. The tasks are left alone.
    pub fn wait(&self) -> Result<(), WaitError> {
        wait_for_group(self.group(), Limit::AMBIENT)
    }

    /// The twin of [`wait`](Self::wait). Dropping it leaves the tasks alone.
    pub async fn wait_async(&self) {
        loop {
            let Some(task) = self.group().newest_unfinished(RunningTask::current()) else {
                return;
            };
            pend(End::of_member(&task)).await;
        }
    }

    /// Cancels the tasks, and any that are added later.
    pub fn cancel(&self) {
        self.group().cancel(CancelReason::Requested);
    }

    /// Gives the tasks `grace` to end by themselves, and says whether they all did. If not, or if
    /// the caller is interrupted meanwhile, [cancels](Self::cancel) them and waits for them,
    /// uninterruptibly.
    pub fn drain(&self, grace: Duration) -> bool {
        let in_time = wait_for_group(self.group(), Limit::until(Deadline::after(grace))).is_ok();
        if !in_time {
            self.cancel();
            let _ = wait_for_group(self.group(), Limit::NONE);
        }
        in_time
    }

    /// How many tasks have not ended. It counts them one by one.
    pub fn len(&self) -> usize {
        self.group().unfinished()
    }

    /// Whether all tasks have ended.
    pub fn is_empty(&self) -> bool {
        self.group().newest_unfinished(None).is_none()
    }
}

impl Default for TaskTracker {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for TaskTracker {
    fn drop(&mut self) {
        let Some(group) = self.0.get() else { return };
        group.cancel(CancelReason::OwnerGone);
        if Caller::current().may_wait() {
            let _ = wait_for_group(group, Limit::NONE);
        }
    }
}

impl fmt::Debug for TaskTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskTracker").field("len", &self.len()).finish()
    }
}
