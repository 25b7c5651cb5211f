//! Background tasks that are stopped together.

#![forbid(unsafe_code)]

use std::fmt;
use std::time::Duration;

use super::join::{End, wait_for_group};
use super::{CancelReason, JoinHandle};
use crate::scheduler::{TaskGroup, current_task};
use crate::wait::exports::WaitError;
use crate::wait::{Deadline, Limit, pend};

/// Keeps track of tasks whose results nobody needs, such as a server's connections, so that they
/// can be stopped together. It is userver's `BackgroundTaskStorage`.
///
/// Dropping it cancels the tasks that are left and waits for them, uninterruptibly.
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
pub struct TaskTracker(TaskGroup);

impl TaskTracker {
    /// A tracker with no tasks.
    pub const fn new() -> Self {
        Self(TaskGroup::new())
    }

    /// Tracks a task of any kind, on any processor. After [`cancel`](Self::cancel) it is
    /// cancelled at once.
    pub fn track<T>(&self, handle: &JoinHandle<T>) {
        self.0.add(handle.record());
    }

    /// Starts a task as [`spawn`](crate::spawn) does, and tracks it. The handle may be dropped.
    #[track_caller]
    pub fn spawn<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let handle = super::spawn(f);
        self.track(&handle);
        handle
    }

    /// Starts a task as [`spawn_async`](crate::spawn_async) does, and tracks it.
    #[track_caller]
    pub fn spawn_async<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let handle = super::spawn_async(future);
        self.track(&handle);
        handle
    }

    /// Waits until no task is left. A tracked task that calls this does not wait for itself.
    ///
    /// # Errors
    /// If the caller is interrupted first. The tasks are left alone.
    pub fn wait(&self) -> Result<(), WaitError> {
        wait_for_group(&self.0, Limit::AMBIENT)
    }

    /// The twin of [`wait`](Self::wait). Dropping it leaves the tasks alone.
    pub async fn wait_async(&self) {
        loop {
            let Some(task) = self.0.newest_unfinished(current_task()) else {
                return;
            };
            pend(End::of_member(&task)).await;
        }
    }

    /// Cancels the tasks, and any that are added later.
    pub fn cancel(&self) {
        self.0.cancel(CancelReason::Requested);
    }

    /// Gives the tasks `grace` to end by themselves, and says whether they all did. If not, or if
    /// the caller is interrupted meanwhile, [cancels](Self::cancel) them and waits for them,
    /// uninterruptibly.
    pub fn drain(&self, grace: Duration) -> bool {
        let in_time = wait_for_group(&self.0, Limit::until(Deadline::after(grace))).is_ok();
        if !in_time {
            self.stop(CancelReason::Requested);
        }
        in_time
    }

    /// How many tasks have not ended. It counts them one by one.
    pub fn len(&self) -> usize {
        self.0.unfinished()
    }

    /// Whether all tasks have ended.
    pub fn is_empty(&self) -> bool {
        self.0.newest_unfinished(None).is_none()
    }

    fn stop(&self, reason: CancelReason) {
        self.0.cancel(reason);
        let _ = wait_for_group(&self.0, Limit::NONE);
    }
}

impl Default for TaskTracker {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for TaskTracker {
    fn drop(&mut self) {
        self.stop(CancelReason::OwnerGone);
    }
}

impl fmt::Debug for TaskTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskTracker").field("len", &self.len()).finish()
    }
}
