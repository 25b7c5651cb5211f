//! Tasks that are cancelled and waited for together.
//!
//! A member that ends only counts itself. Whoever brings that count to a quarter of the group lets
//! go of all that have ended, which keeps the cost constant for each task.

#![forbid(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;

use super::{CancelReason, RunningTask, TaskRef, cancel_all};
use crate::support::{Shrink, SpinLock};

/// A group of this size is not worth sweeping, and its members do not count their ends.
const SMALL: usize = 16;

pub(crate) struct TaskGroup {
    members: SpinLock<Members>,
    // Relaxed: these two only decide when to sweep.
    /// The length of `members.tasks`. Written under the lock.
    len: AtomicUsize,
    ends_since_sweep: AtomicUsize,
}

struct Members {
    tasks: Vec<TaskRef>,
    cancelled: Option<CancelReason>,
}

/// Carried by a member's body. Its drop tells the group that the member is about to end.
pub(crate) struct Membership<G: Deref<Target = TaskGroup>>(pub(crate) G);

impl<G: Deref<Target = TaskGroup>> Drop for Membership<G> {
    #[inline]
    fn drop(&mut self) {
        self.0.count_end();
    }
}

/// For a member whose body was made elsewhere, the group is one of its joiners.
impl Wake for TaskGroup {
    fn wake(self: Arc<Self>) {
        self.count_end();
    }
}

impl TaskGroup {
    pub(crate) const fn new() -> Self {
        Self {
            members: SpinLock::new(Members { tasks: Vec::new(), cancelled: None }),
            len: AtomicUsize::new(0),
            ends_since_sweep: AtomicUsize::new(0),
        }
    }

    pub(crate) fn cancel_reason(&self) -> Option<CancelReason> {
        self.members.lock().cancelled
    }

    /// Adds a task that has been submitted, and cancels it if the group is cancelled.
    pub(crate) fn add(&self, task: &TaskRef) {
        let mut members = self.members.lock();
        members.tasks.push(task.clone());
        self.len.store(members.tasks.len(), Relaxed);
        let cancelled = members.cancelled;
        drop(members);
        if let Some(reason) = cancelled {
            task.cancel(reason);
        }
        // It may have counted its end while the group was still small.
        if task.is_complete() {
            self.count_end();
        }
    }

    #[inline]
    fn count_end(&self) {
        let len = self.len.load(Relaxed);
        if len > SMALL && self.ends_since_sweep.fetch_add(1, Relaxed) >= len / 4 {
            self.sweep();
        }
    }

    #[cold]
    fn sweep(&self) {
        // Of several who get here together, one is enough.
        if self.ends_since_sweep.swap(0, Relaxed) < self.len.load(Relaxed) / 4 {
            return;
        }
        let mut members = self.members.lock();
        let ended: Vec<_> = members.tasks.extract_if(.., |task| task.is_complete()).collect();
        self.note_removal(&mut members);
        // Freeing a record may drop a foreign waker, so `ended` has to outlive the lock.
        drop(members);
        drop(ended);
    }

    fn note_removal(&self, members: &mut Members) {
        members.tasks.shrink_if_sparse(0);
        self.len.store(members.tasks.len(), Relaxed);
    }

    /// Cancels the present and future members.
    pub(crate) fn cancel(&self, reason: CancelReason) {
        let mut tasks = Vec::new();
        self.close(reason, &mut tasks);
        cancel_all(tasks, reason);
    }

    /// Marks the group cancelled, and leaves its members to the caller.
    pub(super) fn close(&self, reason: CancelReason, to_cancel: &mut Vec<TaskRef>) {
        let mut members = self.members.lock();
        if members.cancelled.is_none() {
            members.cancelled = Some(reason);
            to_cancel.extend(members.tasks.iter().filter(|task| !task.is_complete()).cloned());
        }
    }

    /// The newest member that has not ended, other than the `caller`, who cannot wait for itself.
    pub(crate) fn newest_unfinished(&self, caller: Option<RunningTask>) -> Option<TaskRef> {
        let caller = caller.map(|task| task.id());
        loop {
            let mut members = self.members.lock();
            let index = members.tasks.iter().rposition(|task| Some(task.id()) != caller)?;
            if !members.tasks[index].is_complete() {
                return Some(members.tasks[index].clone());
            }
            let _ended = members.tasks.remove(index);
            self.note_removal(&mut members);
            drop(members);
        }
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.members.lock().tasks.iter().filter(|task| !task.is_complete()).count()
    }
}
