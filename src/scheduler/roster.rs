//! The live tasks of one worker, for shutdown to cancel and name.
//!
//! A task is enlisted when it first waits or yields, so one that runs straight through never
//! pays for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};

use super::{Header, TaskPtr, TaskRef};
use crate::support::SpinLock;

intrusive_adapter!(RosterAdapter = UnsafeRef<Header>: Header { roster_link => LinkedListLink });

pub(super) struct Roster {
    tasks: SpinLock<Tasks>,
    /// Written under the lock. Relaxed: it only guides placement.
    len: AtomicU32,
}

struct Tasks(LinkedList<RosterAdapter>);

// SAFETY: only `roster_link` (record rule 3) and the state word are touched through the list.
unsafe impl Send for Tasks {}

impl Roster {
    pub(super) fn new() -> Self {
        let tasks = SpinLock::new(Tasks(LinkedList::new(RosterAdapter::new())));
        Self { tasks, len: AtomicU32::new(0) }
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    pub(super) fn insert(&self, task: TaskPtr) {
        let mut tasks = self.tasks.lock();
        // SAFETY: a task is removed before it ends.
        tasks.0.push_back(unsafe { UnsafeRef::from_raw(task.as_raw()) });
        self.len.store(self.len() + 1, Relaxed);
    }

    /// # Safety
    /// `task` is in this roster.
    pub(super) unsafe fn remove(&self, task: TaskPtr) {
        let mut tasks = self.tasks.lock();
        // SAFETY: the caller's promise.
        unsafe { tasks.0.cursor_mut_from_ptr(task.as_raw()) }.remove();
        self.len.store(self.len() - 1, Relaxed);
    }

    pub(super) fn tasks(&self) -> Vec<TaskRef> {
        let tasks = self.tasks.lock();
        let mut cursor = tasks.0.cursor();
        let next = || {
            cursor.move_next();
            // SAFETY: the task cannot leave the roster, and so cannot end, while it is locked.
            cursor.get_ptr().map(|task| unsafe { TaskPtr::from_raw(task.as_ptr()) }.to_ref())
        };
        std::iter::from_fn(next).collect()
    }
}
