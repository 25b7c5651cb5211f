//! The tasks of one worker that any worker may run.
//!
//! A locked intrusive list and not a lock-free deque: it never allocates, a join can take a task
//! from its middle, and each operation is still one atomic read-modify-write.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{TaskList, UnstartedList};
use crate::scheduler::task::{OwnedTask, TaskRef, TaskView, WorkerIndex};
use crate::support::SpinLock;
use crate::support::atomic::AtomicU32;

pub(crate) struct SharedQueue {
    lists: SpinLock<Lists>,
    // Copies for those who look without the lock. Written under it. The lengths are Release and
    // Acquire, so that a task that has left is seen in its worker's load.
    unstarted_len: AtomicU32,
    runnable_len: AtomicU32,
    next_ticket: AtomicU32,
}

#[repr(C)]
struct Lists {
    unstarted: UnstartedList,
    /// Async and migratable tasks that have been woken, and new ones that must not wait a turn.
    runnable: TaskList,
}

impl SharedQueue {
    pub(crate) fn new(processor_id: usize, worker: WorkerIndex) -> Self {
        let unstarted = UnstartedList::new(processor_id, worker, true);
        Self {
            lists: SpinLock::new(Lists { unstarted, runnable: TaskList::default() }),
            unstarted_len: AtomicU32::new(0),
            runnable_len: AtomicU32::new(0),
            next_ticket: AtomicU32::new(0),
        }
    }

    #[inline]
    pub(crate) fn unstarted_len(&self) -> u32 {
        self.unstarted_len.load(Acquire)
    }

    #[inline]
    pub(crate) fn runnable_len(&self) -> u32 {
        self.runnable_len.load(Acquire)
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.unstarted_len() + self.runnable_len()
    }

    /// For a worker that has just said that it will sleep. If this is `false`, whoever pushes
    /// next will see what it said (see [`SpinLock::is_locked`]).
    pub(crate) fn may_have_tasks(&self) -> bool {
        self.lists.is_locked() || self.len() > 0
    }

    /// The ticket that the next arrival will get. Relaxed: a stale one only delays a theft.
    #[inline]
    pub(crate) fn next_ticket(&self) -> u32 {
        self.next_ticket.load(Relaxed)
    }

    /// Changes the lists, and updates the copies.
    #[inline]
    fn change<R>(&self, f: impl FnOnce(&mut Lists) -> R) -> R {
        let mut lists = self.lists.lock();
        let result = f(&mut lists);
        self.unstarted_len.store(lists.unstarted.len(), Release);
        self.runnable_len.store(lists.runnable.len(), Release);
        result
    }

    /// Pushes `task`, as `unstarted` or else as runnable. It comes back unless `admit` agrees, which
    /// is asked under the lock.
    #[inline]
    pub(crate) fn push_if(
        &self,
        task: OwnedTask,
        unstarted: bool,
        admit: impl FnOnce() -> bool,
    ) -> Option<OwnedTask> {
        self.change(|lists| {
            if !admit() {
                return Some(task);
            }
            task.ticket().set(self.next_ticket());
            self.next_ticket.store(task.ticket().get().wrapping_add(1), Relaxed);
            if unstarted {
                lists.unstarted.push(task)
            } else {
                lists.runnable.push(task)
            }
            None
        })
    }

    #[inline]
    pub(crate) fn push_unstarted(&self, task: OwnedTask) {
        self.push_if(task, true, || true);
    }

    #[inline]
    pub(crate) fn push_runnable(&self, task: OwnedTask) {
        self.push_if(task, false, || true);
    }

    #[inline]
    pub(crate) fn pop_unstarted(&self) -> Option<OwnedTask> {
        if self.unstarted_len() == 0 { None } else { self.change(|lists| lists.unstarted.pop()) }
    }

    pub(crate) fn pop_unstarted_if(
        &self,
        wanted: impl Fn(&OwnedTask) -> bool,
    ) -> Option<OwnedTask> {
        self.change(|lists| {
            let is_wanted = lists.unstarted.map(wanted).next()?;
            is_wanted.then(|| lists.unstarted.pop())?
        })
    }

    #[inline]
    pub(crate) fn pop_runnable(&self) -> Option<OwnedTask> {
        self.change(|lists| lists.runnable.pop())
    }

    /// Takes `task`, if it is here and has not started.
    #[inline]
    pub(crate) fn claim(&self, task: &TaskView) -> Option<OwnedTask> {
        self.change(|lists| lists.unstarted.claim(task))
    }

    /// Takes the oldest task, if it arrived before `ticket` was issued.
    pub(crate) fn steal(&self, ticket: u32) -> Option<OwnedTask> {
        self.change(|lists| match lists.ages(ticket) {
            (..=0, ..=0) => None,
            (unstarted, runnable) if unstarted <= runnable => lists.runnable.pop(),
            _ => lists.unstarted.pop(),
        })
    }

    pub(crate) fn has_older_than(&self, ticket: u32) -> bool {
        self.len() > 0 && !matches!(self.lists.lock().ages(ticket), (..=0, ..=0))
    }

    pub(crate) fn unstarted_tasks(&self) -> Vec<TaskRef> {
        self.lists.lock().unstarted.map(|task| task.to_ref()).collect()
    }

    /// The address of the list of unstarted tasks, for debuggers.
    pub(crate) fn unstarted_address(&self) -> usize {
        self.lists.as_ptr().addr()
    }

    /// Returns once every push that began earlier has ended.
    pub(crate) fn flush(&self) {
        self.change(|_| ());
    }
}

impl Lists {
    /// How many tickets before `ticket` the first unstarted task came, and the first runnable one.
    fn ages(&mut self, ticket: u32) -> (i32, i32) {
        let age = |task: &OwnedTask| ticket.wrapping_sub(task.ticket().get()).cast_signed();
        (self.unstarted.map(age).next().unwrap_or(0), self.runnable.map(age).next().unwrap_or(0))
    }
}
