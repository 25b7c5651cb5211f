//! How a task that waits is given up by its owner, and gets a new one. Nothing here switches.
//!
//! A task that is pinned to its stack *parks* at its worker's [`Home`]. Only that worker can take it
//! from there, so other threads send the worker [`Mail`]. A task that can move *rests*, and belongs
//! to whoever wakes it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::state::Woken;
use super::{Header, Kind, OwnedTask, TaskRef, TaskView, WorkerIndex};
use crate::scheduler::worker::{RunQueues, Worker};
use crate::support::atomic::AtomicPtr;

/// A worker's identity. It is not `Sync`, so a reference to it proves which thread is calling.
pub(crate) struct Home(WorkerIndex, PhantomData<Cell<()>>);

impl Home {
    pub(crate) fn new(index: WorkerIndex) -> Self {
        Self(index, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn index(&self) -> WorkerIndex {
        self.0
    }

    #[inline]
    pub(crate) fn holds(&self, task: &TaskView) -> bool {
        ptr::eq(task.parked_at.load(Relaxed), self)
    }

    /// Parks `task`. It comes back if it was unparked before it got here.
    #[inline(always)]
    pub(crate) fn park(&self, task: OwnedTask) -> Option<OwnedTask> {
        if !task.is_pinned() && task.state.pin() {
            return Some(task);
        }
        task.parked_at.store(ptr::from_ref(self).cast_mut(), Release);
        None
    }

    /// Takes `task` if it is parked here, with no atomic read-modify-write.
    #[inline]
    pub(crate) fn take(&self, task: &TaskView) -> Option<OwnedTask> {
        self.holds(task).then(|| {
            task.parked_at.store(ptr::null_mut(), Relaxed);
            // SAFETY: `park` consumed the last owner, and only this thread can get here.
            unsafe { task.assume_owned() }
        })
    }
}

impl OwnedTask {
    /// Whether the task has parked since it got its present stack.
    #[inline(always)]
    pub(in crate::scheduler) fn is_pinned(&self) -> bool {
        self.state.load().is_pinned()
    }

    /// Fails while [`Mail`] for the task has not been received.
    pub(in crate::scheduler) fn try_unpin(&self) -> bool {
        self.state.try_unpin()
    }

    /// Lets a task that can move rest. It comes back if it has been woken since it was resumed.
    #[inline]
    pub(in crate::scheduler) fn rest(self) -> Option<Self> {
        (!self.state.try_rest()).then_some(self)
    }

    /// Sets the first worker of a task that no other thread knows yet.
    #[inline]
    pub(in crate::scheduler) fn assign_to(&self, worker: WorkerIndex) {
        self.state.assign(worker);
    }

    pub(in crate::scheduler) fn move_to(&self, worker: WorkerIndex) {
        self.state.move_to(worker);
    }
}

/// The right, and the duty, to ask a pinned task's worker to unpark it. The task cannot end until
/// the worker has received this.
#[must_use]
pub(crate) struct Mail(pub(super) TaskView);

impl Mail {
    /// # Safety
    /// `header` came from `as_raw`, on a value that was then forgotten.
    pub(crate) unsafe fn from_raw(header: *const Header) -> Self {
        // SAFETY: the task has not ended.
        Self(unsafe { TaskView::from_raw(header) })
    }

    pub(crate) fn as_raw(&self) -> *mut Header {
        self.0.as_raw()
    }

    pub(crate) fn link(&self) -> &AtomicPtr<Header> {
        &self.0.mail_next
    }

    pub(super) fn post(self) {
        // SAFETY: the task cannot end, so its processor stays, until it has been posted.
        let processor = unsafe { &*self.0.processor.load(Relaxed) };
        let _keep_alive = self.0.colleague().is_none().then(|| processor.to_arc());
        let index = self.0.worker();
        processor.peer(index).mailbox().push(self);
        processor.wake_worker(index);
    }

    /// For the task's worker. Gives the task if it is still parked.
    pub(crate) fn receive(self, home: &Home) -> Option<OwnedTask> {
        let task = home.take(&self.0);
        self.0.state.clear_mail();
        task
    }
}

impl TaskView {
    /// Ends the wait in which the task sits on its stack. If it is in none, its next wait checks
    /// its conditions before it parks, so nothing has to be remembered.
    #[inline]
    pub(super) fn unpark(&self) {
        if !self.try_unpark_here() {
            self.unpark_elsewhere();
        }
    }

    /// Does the work of `unpark` if the task is parked on this thread, where it can then neither run
    /// nor be freed before the caller switches.
    #[inline]
    pub(super) fn try_unpark_here(&self) -> bool {
        let unpark =
            |queues: &RunQueues| queues.home().take(self).map(|task| queues.push_ready(task));
        Worker::with(|worker| unpark(worker.queues())).flatten().is_some()
    }

    fn unpark_elsewhere(&self) {
        if self.kind == Kind::Migratable {
            self.schedule();
        } else if self.state.unpark(self.colleague()) {
            // SAFETY: we have set `MAILED`.
            unsafe { Mail::from_raw(self.as_raw()) }.post();
        }
    }

    /// The first half of an `unpark` from another thread, if that is what this would be.
    pub(super) fn try_claim_mail(&self) -> Option<Mail> {
        // SAFETY: we have set `MAILED`.
        self.state
            .try_claim_mail(self.colleague())
            .then(|| unsafe { Mail::from_raw(self.as_raw()) })
    }

    /// Wakes a task that can move.
    #[inline]
    pub(super) fn schedule(&self) {
        if let Woken::FromRest = self.state.wake(self.colleague(), false) {
            // SAFETY: we have set `ACTIVE`.
            queue(unsafe { self.assume_owned() }, false);
        }
    }

    /// This thread's worker, if that belongs to the task's processor.
    #[inline]
    fn colleague(&self) -> Option<WorkerIndex> {
        Worker::with(|worker| worker.serves(self).then(|| worker.index()))?
    }
}

impl TaskRef {
    /// Like `try_unpark_here`, and the task keeps the reference. Otherwise that comes back.
    #[inline]
    pub(super) fn try_unpark_here_with_spare(self) -> Option<Self> {
        Worker::with_option(|worker| {
            let Some(queues) = worker.map(Worker::queues) else { return Some(self) };
            let Some(task) = queues.home().take(&self) else { return Some(self) };
            task.keep_as_spare(self);
            queues.push_ready(task);
            None
        })
    }

    /// Like `schedule`, and gives up the reference in the same atomic step. A task that `is_joiner`
    /// of one that has just ended runs next.
    #[inline]
    pub(super) fn schedule_and_release(self, is_joiner: bool) {
        let this = ManuallyDrop::new(self);
        match this.state.wake(this.colleague(), true) {
            Woken::FromRest => {
                // SAFETY: we have set `ACTIVE`.
                let task = unsafe { this.assume_owned() };
                task.keep_as_spare(ManuallyDrop::into_inner(this));
                queue(task, is_joiner);
            }
            Woken::Complete => drop(ManuallyDrop::into_inner(this)),
            Woken::Already => {}
        }
    }
}

/// Queues a task that has been woken from rest: on the waker's own worker, if it can.
#[inline(always)]
fn queue(task: OwnedTask, is_joiner: bool) {
    #[cold]
    fn from_outside(task: OwnedTask) {
        // Once the task is queued it can end, and the processor can stop.
        let (processor, index) = (task.processor().to_arc(), task.worker());
        processor.peer(index).queue.push_runnable(task);
        processor.announce_task(index);
    }
    Worker::with_option(|worker| match worker.filter(|worker| worker.serves(&task)) {
        Some(worker) if is_joiner && worker.task().is_none() => worker.queues().run_next(task),
        Some(worker) => worker.queues().push_runnable(task, worker.task().is_some()),
        None => from_outside(task),
    });
}
