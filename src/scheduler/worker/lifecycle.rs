//! What a worker notes of a task: as it starts, once it turns out to last, and as it ends.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::pin::Pin;
use std::ptr;
use std::sync::Arc;

use crate::reactor::{Deadline, Timer};
use crate::scheduler::peer::{Epoch, Peer, RecentTasks};
use crate::scheduler::processor::Processor;
use crate::scheduler::task::{CancelReason, Completion, OwnedTask, Vtable, WorkerIndex, waker};

pub(super) struct Lifecycle<'p> {
    processor: &'p Processor,
    peer: &'p Peer,
    recent: RecentTasks<'p>,
    /// The body of the last task that ended here without having waited.
    brief_body: Cell<*const Vtable>,
}

impl<'p> Lifecycle<'p> {
    pub(super) fn new(processor: &'p Processor, index: WorkerIndex) -> Self {
        let peer = processor.peer(index);
        Self { processor, peer, recent: RecentTasks::new(peer, index), brief_body: Cell::default() }
    }

    #[inline]
    pub(super) fn advance_to(&self, now: Deadline) {
        self.recent.advance_to(now);
    }

    /// Whether the last task with this body ended without waiting.
    #[inline]
    pub(super) fn is_brief(&self, task: &OwnedTask) -> bool {
        ptr::eq(self.brief_body.get(), task.vtable)
    }

    #[inline]
    pub(super) fn before_start(&self, task: &OwnedTask) {
        if self.processor.shed_if_late(task) {
            self.peer.counters.shed.increment();
        }
        if task.extras().is_some() || self.processor.is_closing() {
            // A name has to be found, and a deadline to be kept, even if the task never waits.
            self.list(task);
        } else {
            self.peer.counters.set_unlisted_site(Some(task.site));
        }
    }

    /// For a task that waits or yields. This may cancel it, but not once it is pinned, when it would
    /// miss the wake-up: by then it is in this worker's list.
    #[inline(always)]
    pub(super) fn after_slice(&self, task: &OwnedTask) {
        if !self.recent.is_counted(task) {
            self.count_as_recent(task);
        }
    }

    #[cold]
    fn count_as_recent(&self, task: &OwnedTask) {
        let last_ran = Epoch::of(task);
        self.recent.recount(task, true);
        self.recent.stamp(task);
        if task.listed_on().get() == 0 {
            self.peer.counters.set_unlisted_site(None);
            self.list(task);
        } else if !last_ran.is_same_second(Epoch::of(task)) {
            self.move_to_back(task);
        }
    }

    /// Puts `task` at the back of this worker's list of live tasks, from wherever it is.
    fn move_to_back(&self, task: &OwnedTask) {
        if self.lister(task).is_some_and(|lister| ptr::eq(lister, self.peer)) {
            self.peer.live_tasks().push(task);
        } else {
            self.adopt(task);
        }
    }

    /// Has this worker list `task`, if it does not yet. This may cancel the task.
    pub(super) fn adopt(&self, task: &OwnedTask) {
        match self.lister(task) {
            Some(lister) if ptr::eq(lister, self.peer) => return,
            Some(other) => other.live_tasks().remove(task),
            None => {}
        }
        self.recent.stamp(task);
        self.peer.live_tasks().push(task);
        // Either shutdown finds the task in the list, or the list's lock shows us the flag.
        if self.processor.is_closing() {
            task.cancel(CancelReason::Shutdown);
        }
    }

    fn lister(&self, task: &OwnedTask) -> Option<&Peer> {
        Some(self.processor.peer(task.listed_on().get().checked_sub(1)?))
    }

    #[inline(never)]
    fn list(&self, task: &OwnedTask) {
        if self.is_brief(task) {
            self.brief_body.set(ptr::null());
        }
        self.peer.counters.listed.increment();
        self.adopt(task);
        let Some(deadline) = task.extras().and_then(|extras| extras.deadline) else { return };
        if deadline.is_reached() {
            return task.cancel(CancelReason::Deadline);
        }
        let timer = Box::pin(Timer::new());
        Pin::as_ref(&timer).arm(Arc::clone(&self.peer.reactor), deadline, waker::expiring(task));
        task.set_deadline_timer(Some(timer));
    }

    /// For a task that has ended. It comes back if it has to run once more, to drop its result.
    #[inline(always)]
    pub(super) fn complete(&self, task: OwnedTask) -> Result<Completion, OwnedTask> {
        let counters = &self.peer.counters;
        let ended = if task.listed_on().get() == 0 {
            counters.set_unlisted_site(None);
            self.brief_body.set(task.vtable);
            &counters.ended_unlisted
        } else {
            self.unlist(&task);
            &counters.ended_listed
        };
        let completion = task.complete()?;
        if completion.cancelled {
            counters.cancelled.increment();
        }
        ended.increment();
        Ok(completion)
    }

    #[inline(never)]
    fn unlist(&self, task: &OwnedTask) {
        self.recent.recount(task, false);
        self.lister(task).expect("the task is listed").live_tasks().remove(task);
        task.set_deadline_timer(None);
    }
}
