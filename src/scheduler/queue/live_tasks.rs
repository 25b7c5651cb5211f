//! The live tasks of one worker, for shutdown, diagnostics and trimming stacks.
//!
//! A task is *listed* when it first waits or yields, so one that runs straight through never pays
//! for it. It moves to the back when it runs in a new second. The list is thus in the order in which
//! the tasks last ran, and finding those that have fallen idle takes no look at the others.

use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use intrusive_collections::{LinkedList, UnsafeRef};

use crate::scheduler::task::{Header, LiveAdapter, OwnedTask, TaskRef, TaskView, WorkerIndex};
use crate::support::{SpinLock, lock};

/// How many tasks are visited for each hold of the lock.
const AT_ONCE: usize = 256;

pub(crate) struct LiveTasks {
    tasks: SpinLock<Tasks>,
    /// What `listed_on` holds for these tasks.
    tag: WorkerIndex,
    /// Written under the lock. Relaxed: it only guides placement.
    len: AtomicU32,
    /// Held by whoever is using the `VISITOR` cursor.
    visiting: Mutex<()>,
}

#[derive(Default)]
#[repr(C)]
struct Tasks {
    list: LinkedList<LiveAdapter>,
    /// Each is the next task of a walk that lets go of the lock on its way.
    cursors: [Option<NonNull<Header>>; 2],
}

const VISITOR: usize = 0;
/// The tasks before this cursor have been found idle.
const TRIMMER: usize = 1;

// SAFETY: the list touches only its own link, and lends its tasks only as views.
unsafe impl Send for Tasks {}

impl Tasks {
    /// Shows `f` the task at a cursor, and moves the cursor on if `f` agrees. Says whether it did.
    fn advance_if(&mut self, cursor: usize, f: impl FnOnce(&TaskView) -> bool) -> bool {
        let Some(task) = self.cursors[cursor].map(NonNull::as_ptr) else { return false };
        // SAFETY: a cursor is moved off a task before that leaves the list, and a task cannot be
        // completed while it is in the list.
        let (view, at) = unsafe { (TaskView::from_raw(task), self.list.cursor_from_ptr(task)) };
        f(&view).then(|| self.cursors[cursor] = at.peek_next().get_ptr()).is_some()
    }
}

impl LiveTasks {
    pub(crate) fn new(worker: WorkerIndex) -> Self {
        let (tasks, len, visiting) = Default::default();
        Self { tasks: SpinLock::new(tasks), tag: worker + 1, len, visiting }
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    /// Puts at the back a task that is in this list, or in none.
    pub(crate) fn push(&self, task: &OwnedTask) {
        let (mut tasks, pointer) = (self.tasks.lock(), NonNull::new(task.as_raw()));
        let visitor_was_there = tasks.cursors[VISITOR] == pointer;
        if task.listed_on().get() != 0 {
            self.unlink(&mut tasks, task);
        }
        // SAFETY: the task is in no list, and cannot be completed until it is removed.
        tasks.list.push_back(unsafe { UnsafeRef::from_raw(task.as_raw()) });
        task.listed_on().set(self.tag);
        self.len.store(self.len() + 1, Relaxed);
        tasks.cursors[TRIMMER] = tasks.cursors[TRIMMER].or(pointer);
        tasks.cursors[VISITOR] = tasks.cursors[VISITOR].or(pointer.filter(|_| visitor_was_there));
    }

    pub(crate) fn remove(&self, task: &OwnedTask) {
        self.unlink(&mut self.tasks.lock(), task);
    }

    fn unlink(&self, tasks: &mut Tasks, task: &OwnedTask) {
        assert_eq!(task.listed_on().replace(0), self.tag);
        for cursor in [VISITOR, TRIMMER] {
            if tasks.cursors[cursor] == NonNull::new(task.as_raw()) {
                tasks.advance_if(cursor, |_| true);
            }
        }
        // SAFETY: the task had this list's tag, and meets only the lists of its own processor.
        unsafe { tasks.list.cursor_mut_from_ptr(task.as_raw()) }.remove();
        self.len.store(self.len() - 1, Relaxed);
    }

    /// Shows `f` at least every task that is here throughout, under the lock. It lets the worker
    /// in between.
    pub(crate) fn for_each(&self, f: impl FnMut(&TaskView)) {
        self.visit(AT_ONCE, f);
    }

    /// The tasks that are here at one moment.
    pub(crate) fn snapshot(&self) -> Vec<TaskRef> {
        let mut tasks = Vec::new();
        self.visit(usize::MAX, |task| tasks.push(task.to_ref()));
        tasks
    }

    fn visit(&self, at_once: usize, mut f: impl FnMut(&TaskView)) {
        let _visiting = lock(&self.visiting);
        let mut tasks = self.tasks.lock();
        tasks.cursors[VISITOR] = tasks.list.front().get_ptr();
        let mut visit = |task: &TaskView| {
            f(task);
            true
        };
        while (0..at_once).all(|_| tasks.advance_if(VISITOR, &mut visit)) {
            drop(tasks);
            thread::yield_now();
            tasks = self.tasks.lock();
        }
    }

    /// Passes the tasks that ran longest ago, for as long as they are `idle`, and gives up to
    /// `limit` of them. Each is given once, unless it runs again.
    pub(crate) fn take_idle(&self, limit: usize, idle: impl Fn(&TaskView) -> bool) -> Vec<TaskRef> {
        let (mut taken, mut tasks) = (Vec::new(), self.tasks.lock());
        let mut take = |task: &TaskView| idle(task).then(|| taken.push(task.to_ref())).is_some();
        (0..limit).all(|_| tasks.advance_if(TRIMMER, &mut take));
        taken
    }

    /// Whether `take_idle` has a task left to give, now or later.
    pub(crate) fn has_untrimmed(&self) -> bool {
        self.tasks.lock().cursors[TRIMMER].is_some()
    }

    /// The address of the list, for debuggers.
    pub(crate) fn list_address(&self) -> usize {
        self.tasks.as_ptr().addr()
    }
}
