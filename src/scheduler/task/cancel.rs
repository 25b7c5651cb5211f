//! Cancelling a task, and everything that is cancelled with it.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use super::{Kind, OwnedTask, TaskGroup, TaskRef, TaskView};

/// Why a task was cancelled. The first reason is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CancelReason {
    /// Somebody asked for it, through a handle, a token, a scope or a set of tasks.
    Requested = 1,
    /// The deadline that the task was built with has come.
    Deadline,
    /// The processor was over a limit on queue length or delay, and shed the task unstarted.
    Overload,
    /// The task's owner was dropped, or stopped waiting for it.
    OwnerGone,
    /// The processor is shutting down.
    Shutdown,
}

impl CancelReason {
    #[inline]
    pub(super) fn from_code(code: u64) -> Option<Self> {
        use CancelReason::*;
        let reasons = [Requested, Deadline, Overload, OwnerGone, Shutdown];
        reasons.into_iter().find(|&reason| reason as u64 == code)
    }
}

impl fmt::Display for CancelReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Requested => "on request",
            Self::Deadline => "its deadline has passed",
            Self::Overload => "the processor is overloaded",
            Self::OwnerGone => "its owner is gone",
            Self::Shutdown => "the processor is shutting down",
        })
    }
}

/// Cancels `tasks` and their scoped descendants. A loop, since scopes may nest to any depth.
pub(crate) fn cancel_all(mut tasks: Vec<TaskRef>, reason: CancelReason) {
    while let Some(task) = tasks.pop() {
        task.cancel_alone(reason, &mut tasks);
    }
}

impl TaskView {
    pub(crate) fn cancel(&self, reason: CancelReason) {
        let mut dependents = Vec::new();
        self.cancel_alone(reason, &mut dependents);
        cancel_all(dependents, reason);
    }

    fn cancel_alone(&self, reason: CancelReason, dependents: &mut Vec<TaskRef>) {
        if !self.state.cancel(reason) {
            return;
        }
        if self.kind != Kind::Blocking {
            self.unpark();
        }
        if self.kind == Kind::Async {
            self.schedule();
        }
        if let Some(extras) = self.extras() {
            let listeners = extras.listeners();
            listeners.groups.iter().for_each(|group| group.close(reason, dependents));
            listeners.thread.iter().for_each(Waker::wake_by_ref);
        }
    }

    pub(crate) fn cancel_reason(&self) -> Option<CancelReason> {
        self.state.load().cancel_reason()
    }
}

impl OwnedTask {
    /// Cancels a task that has nothing to wake yet. Says whether this is its first cancellation.
    pub(crate) fn cancel_unstarted(&self, reason: CancelReason) -> bool {
        self.state.cancel(reason)
    }

    /// Applies the cancellations that reach a task only when it waits, which a task that computes
    /// might never do.
    pub(crate) fn notice_cancellation(&self) -> Option<CancelReason> {
        let deadline = self.extras().and_then(|extras| extras.deadline);
        if self.processor().is_closing() {
            self.cancel(CancelReason::Shutdown);
        } else if deadline.is_some_and(|deadline| deadline.is_reached()) {
            self.cancel(CancelReason::Deadline);
        }
        self.cancel_reason()
    }

    /// Has `group` cancelled with this task, until `release_group`.
    pub(crate) fn adopt_group(&self, group: &Arc<TaskGroup>) {
        self.extras_or_default().listeners().groups.push(Arc::clone(group));
        // Either a canceller sees the group, or we see its reason.
        if let Some(reason) = self.state.synchronise().cancel_reason() {
            group.cancel(reason);
        }
    }

    /// Undoes the latest `adopt_group`.
    pub(crate) fn release_group(&self) {
        self.extras_or_default().listeners().groups.pop();
    }

    /// For a blocking job that is about to park its thread, and will then check for cancellation.
    pub(crate) fn wake_on_cancel(&self, thread: &Waker) {
        self.extras_or_default().listeners().thread.get_or_insert_with(|| thread.clone());
        // As in `adopt_group`.
        self.state.synchronise();
    }
}
