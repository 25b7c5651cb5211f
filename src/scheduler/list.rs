//! An intrusive queue of tasks. A task is in at most one at a time.

use std::cell::{Cell, UnsafeCell};

use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};

use super::{Header, TaskPtr};

intrusive_adapter!(QueueAdapter = UnsafeRef<Header>: Header { queue_link => LinkedListLink });

/// Takes `&self` throughout, like a `Cell`: no method lends the list out or runs foreign code.
#[repr(C)]
pub(super) struct TaskList {
    tasks: UnsafeCell<LinkedList<QueueAdapter>>,
    len: Cell<u32>,
}

// SAFETY: whoever holds the list owns its tasks (record rule 2). Tasks that may not leave their
// thread are put only in the lists of a `Worker`, which is not `Send`.
unsafe impl Send for TaskList {}

impl TaskList {
    pub(super) fn new() -> Self {
        Self { tasks: UnsafeCell::new(LinkedList::new(QueueAdapter::new())), len: Cell::new(0) }
    }

    #[inline]
    fn with<R>(&self, f: impl FnOnce(&mut LinkedList<QueueAdapter>) -> R) -> R {
        // SAFETY: the list is not `Sync`, and no `f` in this file re-enters it.
        f(unsafe { &mut *self.tasks.get() })
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len.get()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(super) fn push(&self, task: TaskPtr) {
        // SAFETY: a queued task has not ended, so its record stays.
        self.with(|tasks| tasks.push_back(unsafe { UnsafeRef::from_raw(task.as_raw()) }));
        self.len.set(self.len() + 1);
    }

    #[inline]
    pub(super) fn pop(&self) -> Option<TaskPtr> {
        let task = self.with(LinkedList::pop_front)?;
        self.len.set(self.len() - 1);
        // SAFETY: it was a `TaskPtr` when it was pushed.
        Some(unsafe { TaskPtr::from_raw(UnsafeRef::into_raw(task)) })
    }

    #[inline]
    pub(super) fn front(&self) -> Option<TaskPtr> {
        let task = self.with(|tasks| tasks.front().get_ptr())?;
        // SAFETY: it was a `TaskPtr` when it was pushed.
        Some(unsafe { TaskPtr::from_raw(task.as_ptr()) })
    }

    /// # Safety
    /// `task` is in this list.
    #[inline]
    pub(super) unsafe fn remove(&self, task: TaskPtr) {
        // SAFETY: the caller's promise.
        self.with(|tasks| unsafe { tasks.cursor_mut_from_ptr(task.as_raw()) }.remove());
        self.len.set(self.len() - 1);
    }

    pub(super) fn to_vec(&self) -> Vec<TaskPtr> {
        self.with(|tasks| {
            let mut cursor = tasks.cursor();
            let next = || {
                cursor.move_next();
                // SAFETY: it was a `TaskPtr` when it was pushed.
                cursor.get_ptr().map(|task| unsafe { TaskPtr::from_raw(task.as_ptr()) })
            };
            std::iter::from_fn(next).collect()
        })
    }
}
