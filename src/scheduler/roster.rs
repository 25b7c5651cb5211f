//! The live tasks of one worker, for shutdown, diagnostics and trimming stacks.
//!
//! A task is enlisted when it first waits or yields, so one that runs straight through never
//! pays for it. It moves to the back when it runs in a new second. The list is thus in the order in
//! which the tasks last ran, and finding those that have fallen idle takes no look at the others.

use std::iter;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};

use super::{Header, TaskPtr, TaskRef};
use crate::support::{SpinLock, lock};

intrusive_adapter!(RosterAdapter = UnsafeRef<Header>: Header { roster_link => LinkedListLink });

/// How many tasks are visited for each hold of the lock.
const AT_ONCE: usize = 256;

pub(super) struct Roster {
    tasks: SpinLock<Tasks>,
    /// Written under the lock. Relaxed: it only guides placement.
    len: AtomicU32,
    /// Held by whoever is using the `VISITOR` cursor.
    visiting: Mutex<()>,
}

#[repr(C)]
struct Tasks {
    list: LinkedList<RosterAdapter>,
    /// Each is the next task of a walk that lets go of the lock on its way.
    cursors: [Option<TaskPtr>; 2],
}

const VISITOR: usize = 0;
/// The tasks before it have been found idle.
const TRIMMER: usize = 1;

// SAFETY: only `roster_link` (record rule 3), atomics and plain fields are touched through the list.
unsafe impl Send for Tasks {}

impl Tasks {
    /// Moves a cursor on, and gives the task that it was at.
    fn advance(&mut self, cursor: usize) -> Option<TaskPtr> {
        let task = self.cursors[cursor]?;
        // SAFETY: a cursor is moved off a task before that leaves the list, and a task cannot end
        // while it is in the list.
        self.cursors[cursor] = unsafe {
            let next = self.list.cursor_from_ptr(task.as_raw()).peek_next().get_ptr();
            next.map(|next| TaskPtr::from_raw(next.as_ptr()))
        };
        Some(task)
    }

    fn push(&mut self, task: TaskPtr) {
        // SAFETY: a task is removed before it ends.
        self.list.push_back(unsafe { UnsafeRef::from_raw(task.as_raw()) });
        self.cursors[TRIMMER].get_or_insert(task);
    }

    /// # Safety
    /// `task` is in the list.
    unsafe fn unlink(&mut self, task: TaskPtr) {
        for cursor in [VISITOR, TRIMMER] {
            if self.cursors[cursor] == Some(task) {
                self.advance(cursor);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.list.cursor_mut_from_ptr(task.as_raw()) }.remove();
    }
}

impl Roster {
    pub(super) fn new() -> Self {
        let tasks = Tasks { list: LinkedList::new(RosterAdapter::new()), cursors: [None; 2] };
        Self { tasks: SpinLock::new(tasks), len: AtomicU32::new(0), visiting: Mutex::new(()) }
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    pub(super) fn insert(&self, task: TaskPtr) {
        let mut tasks = self.tasks.lock();
        tasks.push(task);
        self.len.store(self.len() + 1, Relaxed);
    }

    /// # Safety
    /// `task` is in this roster.
    pub(super) unsafe fn remove(&self, task: TaskPtr) {
        let mut tasks = self.tasks.lock();
        // SAFETY: the caller's promise.
        unsafe { tasks.unlink(task) };
        self.len.store(self.len() - 1, Relaxed);
    }

    /// # Safety
    /// `task` is in this roster.
    pub(super) unsafe fn move_to_back(&self, task: TaskPtr) {
        let mut tasks = self.tasks.lock();
        let visitor_was_there = tasks.cursors[VISITOR] == Some(task);
        // SAFETY: the caller's promise.
        unsafe { tasks.unlink(task) };
        tasks.push(task);
        if visitor_was_there {
            tasks.cursors[VISITOR].get_or_insert(task);
        }
    }

    /// Shows `f` at least every task that is here throughout, under the lock. It lets the worker
    /// in between.
    pub(super) fn for_each_slowly(&self, mut f: impl FnMut(TaskPtr)) {
        let _visiting = lock(&self.visiting);
        let mut tasks = self.tasks.lock();
        // SAFETY: as in `advance`.
        tasks.cursors[VISITOR] =
            tasks.list.front().get_ptr().map(|task| unsafe { TaskPtr::from_raw(task.as_ptr()) });
        loop {
            iter::from_fn(|| tasks.advance(VISITOR)).take(AT_ONCE).for_each(&mut f);
            if tasks.cursors[VISITOR].is_none() {
                return;
            }
            drop(tasks);
            std::thread::yield_now();
            tasks = self.tasks.lock();
        }
    }

    /// Passes the tasks that ran longest ago, for as long as they are `idle`, and gives up to
    /// `limit` that are `wanted`. Each is passed once, unless it runs again. Also says whether it
    /// stopped early.
    pub(super) fn take_idle(
        &self,
        limit: usize,
        idle: impl Fn(TaskPtr) -> bool,
        wanted: impl Fn(TaskPtr) -> bool,
    ) -> (Vec<TaskRef>, bool) {
        let (mut taken, mut tasks) = (Vec::new(), self.tasks.lock());
        for _ in 0..AT_ONCE {
            if !tasks.cursors[TRIMMER].is_some_and(&idle) {
                return (taken, false);
            }
            taken.extend(tasks.advance(TRIMMER).filter(|&task| wanted(task)).map(TaskPtr::to_ref));
            if taken.len() == limit {
                break;
            }
        }
        (taken, true)
    }

    /// Whether `take_idle` has a task left to give, now or later.
    pub(super) fn has_untrimmed(&self) -> bool {
        self.tasks.lock().cursors[TRIMMER].is_some()
    }

    /// For debuggers.
    pub(super) fn list_address(&self) -> usize {
        self.tasks.as_ptr().addr()
    }

    pub(super) fn tasks(&self) -> Vec<TaskRef> {
        let tasks = self.tasks.lock();
        let mut cursor = tasks.list.cursor();
        let next = || {
            cursor.move_next();
            // SAFETY: as in `advance`.
            cursor.get_ptr().map(|task| unsafe { TaskPtr::from_raw(task.as_ptr()) }.to_ref())
        };
        iter::from_fn(next).collect()
    }
}
