//! Getting a woken task into a queue, from any thread. Nothing here switches.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::execute::Follower;
use super::state::{Woken, WorkerIndex};
use super::{Kind, Processor, TaskPtr, TaskRef, Worker};
use crate::support::Backoff;

impl TaskPtr {
    /// Ends the wait in which the task sits on its stack. If it is in none, its next wait checks
    /// its conditions before it parks, so nothing has to be remembered.
    #[inline]
    pub(crate) fn unpark(self) {
        if !self.try_unpark_here() {
            self.unpark_elsewhere();
        }
    }

    /// Does the work of `unpark` if the task is parked on this thread, which takes no atomic
    /// read-modify-write, and cannot run the task or free it before the caller switches.
    #[inline]
    pub(crate) fn try_unpark_here(self) -> bool {
        let Some(worker) = Worker::current().filter(|worker| self.is_parked_on(worker)) else {
            return false;
        };
        self.parked_on.store(ptr::null_mut(), Relaxed);
        worker.ready.push(self);
        true
    }

    fn unpark_elsewhere(self) {
        if self.kind == Kind::Migratable {
            return self.schedule();
        }
        if self.state.unpark(self.colleague().map(|worker| worker.index)) {
            self.post();
        }
    }

    /// The first half of an `unpark` from another thread, if it is one. The task cannot end until
    /// the caller has done the second, `post`.
    pub(super) fn try_claim_mail(self) -> bool {
        self.state.try_claim_mail(self.colleague().map(|worker| worker.index))
    }

    /// For the one who has set `MAILED`.
    pub(super) fn post(self) {
        let index = self.state.load().worker();
        let here = self.colleague().inspect(|worker| worker.sampler.count_crossing());
        self.with_processor(here, |processor| {
            processor.peer(index).mailbox().post(self);
            processor.rouse(index);
        });
    }

    /// Wakes a task that can move.
    #[inline]
    pub(super) fn schedule(self) {
        self.schedule_releasing(false, Worker::queue_runnable);
    }

    /// With `release`, gives up one of the caller's references. `queue` is used if the task comes
    /// to the caller's worker.
    #[inline]
    pub(super) fn schedule_releasing(self, release: bool, queue: impl FnOnce(&Worker, Self)) {
        let here = self.colleague();
        let woken = self.state.wake(here.map(|worker| worker.index), release);
        if release && let Woken::QueueOn(_) = woken {
            // SAFETY: the caller gave the reference up, and `wake` did not take it.
            unsafe { TaskRef::adopt(self) }.leave_as_spare();
        }
        match (woken, here) {
            (Woken::QueueOn(_), Some(worker)) => queue(worker, self),
            (Woken::QueueOn(index), None) => self.queue_from_outside(index),
            // SAFETY: the caller gave the reference up, and `wake` did not take it.
            (Woken::Complete, _) if release => drop(unsafe { TaskRef::adopt(self) }),
            (Woken::Complete | Woken::Already, _) => {}
        }
    }

    #[cold]
    fn queue_from_outside(self, index: WorkerIndex) {
        self.with_processor(None, |processor| {
            processor.peer(index).queue.push_runnable(self);
            processor.announce_task(index);
        });
    }

    /// This thread's worker, if it belongs to the task's processor.
    #[inline]
    fn colleague<'a>(self) -> Option<&'a Worker> {
        Worker::current().filter(|worker| worker.serves(self))
    }

    /// For a caller that has just won `ACTIVE` or `MAILED`. Once it has queued the task the
    /// processor may stop, so an outsider has to hold on to it.
    fn with_processor(self, here: Option<&Worker>, f: impl FnOnce(&Processor)) {
        match here {
            Some(worker) => f(&worker.processor),
            // SAFETY: record rule 6.
            None => f(&*unsafe { self.processor() }),
        }
    }

    /// # Safety
    /// The task cannot end during this call.
    pub(super) unsafe fn processor(self) -> Arc<Processor> {
        // SAFETY: the pointer came from an `Arc`, which is alive by the caller's promise.
        unsafe {
            Arc::increment_strong_count(self.processor.get());
            Arc::from_raw(self.processor.get())
        }
    }
}

impl Worker {
    /// Queues a task that the caller owns, and that any worker may run.
    #[inline]
    pub(super) fn queue_runnable(&self, task: TaskPtr) {
        if self.alone {
            return self.ready.push(task);
        }
        self.peer().queue.push_runnable(task);
        // If the scheduler queues a worker's only task, that task is the next to run.
        let queued = self.ready.len() + self.unstarted_local.len() + self.peer().queue.len();
        if self.task().is_some() || queued > 1 {
            self.processor.ensure_watcher();
        }
    }

    /// Like `queue_runnable`, for the joiner of a task that has just ended.
    pub(super) fn queue_joiner(&self, task: TaskPtr) {
        if self.task().is_some() {
            return self.queue_runnable(task);
        }
        if let Some(Follower::Parent(other)) = self.follower.replace(Some(Follower::Parent(task))) {
            self.queue_runnable(other);
        }
    }

    #[inline(never)]
    pub(super) fn receive_mail(&self) {
        for task in self.peer().mailbox().take() {
            task.state.clear_mail();
            task.try_unpark_here();
        }
        // A task that was going to be the next to run may now have to wait.
        if self.peer().queue.len() > 0 {
            self.processor.ensure_watcher();
        }
    }

    /// For a task that has just parked for the first time on its present stack.
    #[cold]
    pub(super) fn pin(&self, task: TaskPtr) {
        if task.state.pin() {
            task.try_unpark_here();
        }
        // Only this worker can trim the stack, so its roster has to hold an async task now.
        if task.kind == Kind::Async && task.enlisted_on.get() != 0 {
            self.relist(task);
        }
    }

    /// Waits, if need be, for a sender that has claimed the mail and not yet posted it.
    #[cold]
    pub(super) fn unpin(&self, task: TaskPtr) {
        let mut backoff = Backoff::new();
        while !task.state.try_unpin() {
            backoff.pause();
            self.receive_mail();
        }
    }
}
