//! The live tasks of one worker, for shutdown and diagnostics.
//!
//! A task is enlisted when it first waits or yields, so one that runs straight through never
//! pays for it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};

use super::{Header, TaskPtr, TaskRef};
use crate::support::{SpinLock, lock};

intrusive_adapter!(RosterAdapter = UnsafeRef<Header>: Header { roster_link => LinkedListLink });

pub(super) struct Roster {
    tasks: SpinLock<Tasks>,
    /// Written under the lock. Relaxed: it only guides placement.
    len: AtomicU32,
    /// Held by whoever is turning the list round.
    turning: Mutex<()>,
}

#[repr(transparent)]
struct Tasks(LinkedList<RosterAdapter>);

// SAFETY: only `roster_link` (record rule 3), atomics and plain fields are touched through the list.
unsafe impl Send for Tasks {}

impl Roster {
    pub(super) fn new() -> Self {
        let tasks = SpinLock::new(Tasks(LinkedList::new(RosterAdapter::new())));
        Self { tasks, len: AtomicU32::new(0), turning: Mutex::new(()) }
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

    /// Shows `f` at least every task that is here throughout, under the lock. It takes them from
    /// the front and puts them at the back, so that it can let the worker in between.
    pub(super) fn for_each_slowly(&self, mut f: impl FnMut(TaskPtr)) {
        const AT_ONCE: u32 = 256;
        let _turning = lock(&self.turning);
        let mut left = self.len();
        while left > 0 {
            let mut tasks = self.tasks.lock();
            for _ in 0..left.min(AT_ONCE) {
                let Some(task) = tasks.0.pop_front() else { return };
                let task = UnsafeRef::into_raw(task);
                // SAFETY: it was in the list, and cannot leave it, and so end, while that is locked.
                f(unsafe {
                    tasks.0.push_back(UnsafeRef::from_raw(task));
                    TaskPtr::from_raw(task)
                });
            }
            drop(tasks);
            left = left.saturating_sub(AT_ONCE);
            if left > 0 {
                std::thread::yield_now();
            }
        }
    }

    /// For debuggers.
    pub(super) fn list_address(&self) -> usize {
        self.tasks.as_ptr().addr()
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
