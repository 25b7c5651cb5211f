//! What a worker notes of a task: as it starts, once it turns out to last, and as it ends.

use std::pin::Pin;
use std::sync::Arc;

use super::{CancelReason, TaskPtr, Worker, waker};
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
        self.warmth.count(&task, &self.peer().load.warmth);
        if task.enlisted_on.get() == 0 {
            self.peer().tally.set_unlisted_site(None);
            self.enlist(task);
        }
    }

    #[inline(never)]
    fn enlist(&self, task: TaskPtr) {
        self.balancer.note_lasting(task);
        self.peer().tally.enlisted.increment();
        task.enlisted_on.set(self.index + 1);
        self.peer().load.roster.insert(task);
        // Either shutdown finds the task in the roster, or the roster's lock shows us the flag.
        if self.processor.is_closing() {
            task.cancel(CancelReason::Shutdown);
        }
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
