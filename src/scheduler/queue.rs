//! The tasks of one worker that any worker may run.
//!
//! A locked intrusive list and not a lock-free deque: it never allocates, a join can take a task
//! from its middle, and each operation is still one atomic read-modify-write.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::list::TaskList;
use super::state::WorkerIndex;
use super::{TaskPtr, TaskRef};
use crate::support::SpinLock;
use crate::support::atomic::AtomicU32;

pub(super) struct SharedQueue {
    lists: SpinLock<Lists>,
    /// What `Header::unstarted_on` holds for a task in `Lists::unstarted`.
    tag: u16,
    // Copies for those who look without the lock. Written under it. The lengths are Release and
    // Acquire, so that a task that has left is seen in its worker's load.
    unstarted_len: AtomicU32,
    runnable_len: AtomicU32,
    next_ticket: AtomicU32,
}

struct Lists {
    unstarted: TaskList,
    /// Async and migratable tasks that have been woken, and new ones that must not wait a turn.
    runnable: TaskList,
}

pub(super) enum Theft {
    Taken(TaskPtr),
    Spared,
    NothingSoOld,
}

impl SharedQueue {
    pub(super) fn new(worker: WorkerIndex) -> Self {
        Self {
            lists: SpinLock::new(Lists { unstarted: TaskList::new(), runnable: TaskList::new() }),
            tag: worker + 1,
            unstarted_len: AtomicU32::new(0),
            runnable_len: AtomicU32::new(0),
            next_ticket: AtomicU32::new(0),
        }
    }

    #[inline]
    pub(super) fn unstarted_len(&self) -> u32 {
        self.unstarted_len.load(Acquire)
    }

    #[inline]
    pub(super) fn runnable_len(&self) -> u32 {
        self.runnable_len.load(Acquire)
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.unstarted_len() + self.runnable_len()
    }

    /// For a worker that has just said that it will sleep. If this is `false`, whoever pushes
    /// next will see what it said (see [`SpinLock::is_locked`]).
    pub(super) fn may_have_tasks(&self) -> bool {
        self.lists.is_locked() || self.len() > 0
    }

    /// The ticket that the next arrival will get. Relaxed: a stale one only delays a theft.
    #[inline]
    pub(super) fn next_ticket(&self) -> u32 {
        self.next_ticket.load(Relaxed)
    }

    /// Changes the lists, and updates the copies.
    #[inline]
    fn change<R>(&self, f: impl FnOnce(&Lists) -> R) -> R {
        let lists = self.lists.lock();
        let result = f(&lists);
        self.unstarted_len.store(lists.unstarted.len(), Release);
        self.runnable_len.store(lists.runnable.len(), Release);
        result
    }

    /// Pushes `task`, as `unstarted` or else as runnable, if `admit` agrees under the lock.
    #[inline]
    pub(super) fn push_if(
        &self,
        task: TaskPtr,
        unstarted: bool,
        admit: impl FnOnce() -> bool,
    ) -> bool {
        self.change(|lists| {
            if !admit() {
                return false;
            }
            task.ticket.set(self.next_ticket());
            self.next_ticket.store(task.ticket.get().wrapping_add(1), Relaxed);
            if unstarted {
                task.unstarted_on.store(self.tag, Relaxed);
                lists.unstarted.push(task);
            } else {
                lists.runnable.push(task);
            }
            true
        })
    }

    #[inline]
    pub(super) fn push_unstarted(&self, task: TaskPtr) {
        self.push_if(task, true, || true);
    }

    #[inline]
    pub(super) fn push_runnable(&self, task: TaskPtr) {
        self.push_if(task, false, || true);
    }

    #[inline]
    pub(super) fn pop_unstarted(&self) -> Option<TaskPtr> {
        if self.unstarted_len() == 0 { None } else { self.change(Lists::pop_unstarted) }
    }

    pub(super) fn pop_unstarted_if(&self, wanted: impl FnOnce(TaskPtr) -> bool) -> Option<TaskPtr> {
        self.change(|lists| {
            lists.unstarted.front().is_some_and(wanted).then(|| lists.pop_unstarted())?
        })
    }

    #[inline]
    pub(super) fn pop_runnable(&self) -> Option<TaskPtr> {
        self.change(|lists| lists.runnable.pop())
    }

    /// Whether `task`, which belongs to this queue's processor, was in it unstarted just now.
    #[inline]
    fn holds_unstarted(&self, task: TaskPtr) -> bool {
        task.unstarted_on.load(Relaxed) == self.tag
    }

    /// Takes `task`, which belongs to this queue's processor, if it is here and unstarted.
    #[inline]
    pub(super) fn claim(&self, task: TaskPtr) -> bool {
        self.holds_unstarted(task)
            && self.change(|lists| {
                let here = self.holds_unstarted(task);
                if here {
                    task.unstarted_on.store(0, Relaxed);
                    // SAFETY: the tag, read under the lock, says that it is in this list.
                    unsafe { lists.unstarted.remove(task) };
                }
                here
            })
    }

    /// Takes the oldest task, if it arrived before `ticket` was issued, and is not an unstarted one
    /// that the thief would rather `spare`.
    pub(super) fn steal(&self, ticket: u32, spare: impl FnOnce(TaskPtr) -> bool) -> Theft {
        self.change(|lists| {
            let task = match lists.ages(ticket) {
                (..=0, ..=0) => None,
                (unstarted, runnable) if unstarted <= runnable => lists.runnable.pop(),
                _ if lists.unstarted.front().is_some_and(spare) => return Theft::Spared,
                _ => lists.pop_unstarted(),
            };
            task.map_or(Theft::NothingSoOld, Theft::Taken)
        })
    }

    pub(super) fn has_older_than(&self, ticket: u32) -> bool {
        self.len() > 0 && !matches!(self.lists.lock().ages(ticket), (..=0, ..=0))
    }

    pub(super) fn unstarted_tasks(&self) -> Vec<TaskRef> {
        self.change(|lists| lists.unstarted.to_vec().into_iter().map(TaskPtr::to_ref).collect())
    }

    /// For debuggers.
    pub(super) fn unstarted_address(&self) -> usize {
        self.lists.as_ptr().addr() + std::mem::offset_of!(Lists, unstarted)
    }

    /// Returns once every push that began earlier has ended.
    pub(super) fn flush(&self) {
        self.change(|_| ());
    }
}

impl Lists {
    /// How many tickets before `ticket` the first unstarted task came, and the first runnable one.
    fn ages(&self, ticket: u32) -> (i32, i32) {
        let age = |list: &TaskList| {
            list.front().map_or(0, |task| ticket.wrapping_sub(task.ticket.get()).cast_signed())
        };
        (age(&self.unstarted), age(&self.runnable))
    }

    #[inline]
    fn pop_unstarted(&self) -> Option<TaskPtr> {
        self.unstarted.pop().inspect(|task| task.unstarted_on.store(0, Relaxed))
    }
}
