//! What a worker notes of a task: as it starts, once it turns out to last, and as it ends.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{CancelReason, TaskPtr, Worker, waker, warmth};
use crate::reactor::Timer;

impl Worker {
    /// The checks before a task's start.
    #[inline]
    pub(super) fn admit(&self, task: TaskPtr) {
        if self.processor.config.max_queue_delay.is_some() {
            self.shed_if_late(task);
        }
        if task.extras().is_some() || self.processor.is_closing() {
            // A name has to be found, and a deadline to be kept, even if the task never waits.
            self.enlist(task);
        } else {
            self.peer().tally.set_unlisted_site(Some(task.site));
        }
    }

    #[inline(always)]
    pub(super) fn keep_warm(&self, task: TaskPtr) {
        if !self.warmth.is_counted(&task) {
            self.warm_up(task);
        }
    }

    #[cold]
    fn warm_up(&self, task: TaskPtr) {
        let last_ran = task.stamp.load(Relaxed);
        self.warmth.count(&task, &self.peer().load.warmth);
        if task.enlisted_on.get() == 0 {
            self.peer().tally.set_unlisted_site(None);
            self.enlist(task);
        } else if !warmth::is_same_second(last_ran, self.warmth.period()) {
            self.relist(task);
        }
    }

    /// Moves an enlisted task to the back of this worker's roster.
    pub(super) fn relist(&self, task: TaskPtr) {
        let old = task.enlisted_on.replace(self.index + 1) - 1;
        let roster = &self.processor.peer(old).load.roster;
        // SAFETY: `enlisted_on` named this roster.
        unsafe {
            if old == self.index {
                return roster.move_to_back(task);
            }
            roster.remove(task);
        }
        self.join_roster(task);
    }

    fn join_roster(&self, task: TaskPtr) {
        task.stamp.store(self.warmth.period(), Relaxed);
        self.peer().load.roster.insert(task);
        // Either shutdown finds the task in the roster, or the roster's lock shows us the flag.
        if self.processor.is_closing() {
            task.cancel(CancelReason::Shutdown);
        }
    }

    #[inline(never)]
    fn enlist(&self, task: TaskPtr) {
        self.balancer.note_lasting(task);
        self.peer().tally.enlisted.increment();
        task.enlisted_on.set(self.index + 1);
        self.join_roster(task);
        if let Some(extras) = task.extras()
            && let Some(deadline) = extras.deadline
        {
            if deadline <= self.read_clock() {
                return task.cancel(CancelReason::Deadline);
            }
            let timer = Box::pin(Timer::new());
            Pin::as_ref(&timer).arm(Arc::clone(self.reactor()), deadline, waker::expiring(task));
            extras.deadline_timer.set(Some(timer));
        }
    }

    #[inline(never)]
    pub(super) fn delist(&self, task: TaskPtr) {
        self.warmth.forget(&task, &self.peer().load.warmth);
        let roster = &self.processor.peer(task.enlisted_on.replace(0) - 1).load.roster;
        // SAFETY: `enlisted_on` named this roster.
        unsafe { roster.remove(task) };
        if let Some(extras) = task.extras() {
            extras.deadline_timer.take();
        }
    }
}
