//! Tasks that are cancelled and waited for together.
//!
//! Members do nothing when they end. The group lets go of them as it grows or is waited for.

#![forbid(unsafe_code)]

use super::cancel::cancel_all;
use super::{CancelReason, TaskPtr, TaskRef};
use crate::support::SpinLock;

pub(crate) struct TaskGroup(SpinLock<Members>);

struct Members {
    tasks: Vec<TaskRef>,
    cancelled: Option<CancelReason>,
}

impl TaskGroup {
    pub(crate) const fn new() -> Self {
        Self(SpinLock::new(Members { tasks: Vec::new(), cancelled: None }))
    }

    pub(crate) fn cancel_reason(&self) -> Option<CancelReason> {
        self.0.lock().cancelled
    }

    /// Adds a task that has been submitted, and cancels it if the group is cancelled.
    pub(crate) fn add(&self, task: &TaskRef) {
        let mut members = self.0.lock();
        let tasks = &mut members.tasks;
        let mut ended = Vec::new();
        if tasks.len() == tasks.capacity() {
            ended.extend(tasks.extract_if(.., |task| task.is_complete()));
            // Room for as many again keeps the sweeps at a constant cost for each task.
            tasks.reserve(tasks.len().max(16));
        }
        tasks.push(task.clone());
        let cancelled = members.cancelled;
        // Freeing a record may drop a foreign waker, so `ended` has to outlive the lock.
        drop(members);
        cancelled.inspect(|&reason| task.cancel(reason));
    }

    /// Cancels the present and future members.
    pub(crate) fn cancel(&self, reason: CancelReason) {
        let mut tasks = Vec::new();
        self.close(reason, &mut tasks);
        cancel_all(tasks, reason);
    }

    /// Marks the group cancelled, and leaves its members to the caller.
    pub(super) fn close(&self, reason: CancelReason, to_cancel: &mut Vec<TaskRef>) {
        let mut members = self.0.lock();
        if members.cancelled.is_none() {
            members.cancelled = Some(reason);
            to_cancel.extend(members.tasks.iter().filter(|task| !task.is_complete()).cloned());
        }
    }

    /// The newest member that has not ended, other than the `caller`, who cannot wait for itself.
    pub(crate) fn newest_unfinished(&self, caller: Option<TaskPtr>) -> Option<TaskRef> {
        loop {
            let mut members = self.0.lock();
            let index = members.tasks.iter().rposition(|task| Some(**task) != caller)?;
            if !members.tasks[index].is_complete() {
                return Some(members.tasks[index].clone());
            }
            let _ended = members.tasks.remove(index);
            drop(members);
        }
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.0.lock().tasks.iter().filter(|task| !task.is_complete()).count()
    }
}
