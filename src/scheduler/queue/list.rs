//! First-in, first-out lists that own their tasks.

use std::cell::{Cell, UnsafeCell};
use std::iter;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use intrusive_collections::{LinkedList, UnsafeRef};

use crate::scheduler::task::{Header, OwnedTask, QueueAdapter, TaskView, WorkerIndex};

/// Pushes and pops through `&self`, like a `Cell`. So only `&mut self` can look inside.
#[derive(Default)]
#[repr(C)]
pub(crate) struct TaskList {
    tasks: UnsafeCell<LinkedList<QueueAdapter>>,
    len: Cell<u32>,
}

// SAFETY: the list owns its tasks. Those that may not leave their thread are put only in the lists
// of a `Worker`, which is not `Send`.
unsafe impl Send for TaskList {}

impl TaskList {
    #[inline]
    fn with<R>(&self, f: impl FnOnce(&mut LinkedList<QueueAdapter>) -> R) -> R {
        // SAFETY: the list is not `Sync`, and no `f` in this file re-enters it.
        f(unsafe { &mut *self.tasks.get() })
    }

    /// For a task of this list, which the result either takes out or only lends.
    #[inline]
    fn owned(task: NonNull<Header>) -> OwnedTask {
        // SAFETY: `push` consumed its owner.
        unsafe { TaskView::from_raw(task.as_ptr()).assume_owned() }
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.len.get()
    }

    #[inline]
    pub(crate) fn push(&self, task: OwnedTask) {
        // SAFETY: an owned task cannot end, and is in no other list.
        self.with(|tasks| tasks.push_back(unsafe { UnsafeRef::from_raw(task.as_raw()) }));
        self.len.set(self.len() + 1);
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<OwnedTask> {
        let task = NonNull::new(UnsafeRef::into_raw(self.with(LinkedList::pop_front)?))?;
        self.len.set(self.len() - 1);
        Some(Self::owned(task))
    }

    #[inline]
    pub(crate) fn prefetch_front_stack(&self) {
        if let Some(task) = self.with(|tasks| tasks.front().get_ptr()) {
            Self::owned(task).prefetch_stack();
        }
    }

    /// What `f` makes of each task, from the front.
    #[inline]
    pub(crate) fn map<R>(&mut self, f: impl Fn(&OwnedTask) -> R) -> impl Iterator<Item = R> {
        let mut cursor = self.tasks.get_mut().cursor();
        iter::from_fn(move || {
            cursor.move_next();
            cursor.get_ptr().map(|task| f(&Self::owned(task)))
        })
    }
}

/// Tasks that have not started. Each is tagged with its list, so that a join can take it out.
#[repr(C)]
pub(crate) struct UnstartedList {
    tasks: TaskList,
    /// With the tag, this tells the list from all others.
    processor_id: usize,
    tag: u16,
}

impl UnstartedList {
    /// Each worker has one list that is `shared`, and one that is not.
    pub(crate) fn new(processor_id: usize, worker: WorkerIndex, shared: bool) -> Self {
        Self { tasks: TaskList::default(), processor_id, tag: Self::tag(worker, shared) }
    }

    #[inline]
    fn tag(worker: WorkerIndex, shared: bool) -> u16 {
        (worker + 1) << 1 | u16::from(shared)
    }

    /// Whether `task` was in either list of `worker` just now, if both have one processor.
    #[inline]
    pub(crate) fn is_on(worker: WorkerIndex, task: &TaskView) -> bool {
        task.unstarted_in.load(Relaxed) | 1 == Self::tag(worker, true)
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.tasks.len()
    }

    #[inline]
    pub(crate) fn push(&self, task: OwnedTask) {
        task.unstarted_in.store(self.tag, Relaxed);
        self.tasks.push(task);
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<OwnedTask> {
        self.tasks.pop().inspect(|task| task.unstarted_in.store(0, Relaxed))
    }

    /// Takes `task` out, if it is here.
    #[inline]
    pub(crate) fn claim(&self, task: &TaskView) -> Option<OwnedTask> {
        if task.unstarted_in.load(Relaxed) != self.tag || task.processor_id() != self.processor_id {
            return None;
        }
        task.unstarted_in.store(0, Relaxed);
        self.tasks.len.set(self.len() - 1);
        // SAFETY: only this list writes its tag, and only while it holds the task.
        self.tasks.with(|tasks| unsafe { tasks.cursor_mut_from_ptr(task.as_raw()) }.remove());
        NonNull::new(task.as_raw()).map(TaskList::owned)
    }

    #[inline]
    pub(crate) fn map<R>(&mut self, f: impl Fn(&OwnedTask) -> R) -> impl Iterator<Item = R> {
        self.tasks.map(f)
    }
}
