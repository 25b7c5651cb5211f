//! Which task is calling, and to which processor a task belongs.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::{Completion, OwnedTask, RunningTask, TaskView};
use crate::scheduler::processor::Processor;
use crate::scheduler::worker::Worker;

thread_local!(static JOB: Cell<Option<RunningTask>> = const { Cell::new(None) });

impl RunningTask {
    /// The task or blocking job that is making this call.
    #[inline]
    pub(crate) fn current() -> Option<Self> {
        Worker::with(|worker| worker.task()).unwrap_or_else(Self::job)
    }

    /// The task that this thread's worker is running.
    #[inline(always)]
    pub(crate) fn on_worker() -> Option<Self> {
        Worker::with(|worker| worker.task())?
    }

    /// The job that this thread of the blocking pool is running.
    // Not inlined: a task that migrates must not keep the thread-local's address.
    #[inline(never)]
    pub(crate) fn job() -> Option<Self> {
        JOB.get()
    }
}

impl TaskView {
    /// The address of the task's processor, for comparing.
    #[inline]
    pub(in crate::scheduler) fn processor_id(&self) -> usize {
        self.processor.load(Relaxed).addr()
    }
}

impl OwnedTask {
    /// # Safety
    /// `processor` stays until the task has ended. It does, once it has counted the task's spawn.
    #[inline]
    pub(in crate::scheduler) unsafe fn set_processor(&self, processor: &Processor) {
        self.processor.store(ptr::from_ref(processor).cast_mut(), Relaxed);
    }

    #[inline]
    pub(crate) fn processor(&self) -> &Processor {
        // SAFETY: the promise to `set_processor`. An owned task has not ended.
        unsafe { self.processor.load(Relaxed).as_ref() }.expect("the task has been submitted")
    }

    /// Runs a blocking job to its end, on a thread of the pool.
    pub(in crate::scheduler) fn run_as_job(self) -> Completion {
        self.notice_cancellation();
        // SAFETY: only the job's own code runs on this thread until the slot is cleared. The pool
        // holds a reference until then.
        JOB.set(Some(unsafe { self.lend() }));
        let completion = self.run_without_stack();
        JOB.set(None);
        completion
    }

    /// Runs a job, or drops the body of a task that was refused. If that waits, the caller does.
    pub(in crate::scheduler) fn run_without_stack(mut self) -> Completion {
        loop {
            // SAFETY: the vtable is the record's own, and the loan ends with the call.
            unsafe { (self.vtable.run)(self.lend()) };
            match self.complete() {
                Ok(completion) => return completion,
                Err(task) => self = task,
            }
        }
    }
}
