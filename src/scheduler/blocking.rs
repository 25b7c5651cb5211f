//! A processor's plain threads, for jobs that block. They start on demand and exit when idle.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use slab::Slab;

use super::joiner::Completion;
use super::peer::Counter;
use super::{Processor, Refusal, TaskPtr, TaskRef};
use crate::support::lock;

thread_local!(static JOB: Cell<Option<TaskPtr>> = const { Cell::new(None) });

/// The job that this thread is running.
// Not inlined: a task that migrates must not keep the thread-local's address.
#[inline(never)]
pub(crate) fn current_job() -> Option<TaskPtr> {
    JOB.get()
}

#[derive(Default)]
pub(super) struct BlockingPool {
    jobs: Mutex<Jobs>,
    changed: Condvar,
    // Both are written under the lock.
    pub(super) spawned: Counter,
    pub(super) retired: Counter,
}

#[derive(Default)]
struct Jobs {
    queued: VecDeque<TaskRef>,
    running: Slab<TaskRef>,
    threads: usize,
    /// Threads that wait, and have not been called yet.
    idle: usize,
    /// Calls that no waiting thread has answered yet.
    calls: usize,
}

/// Runs a task that needs no stack of its own to its end. The caller owns it.
pub(super) fn run_on_this_thread(task: TaskPtr) -> Completion {
    loop {
        // SAFETY: the caller owns the task. It is a job or was refused, so it does not switch.
        unsafe { (task.vtable.run)(task) };
        if let Some(completion) = task.complete() {
            return completion;
        }
    }
}

impl BlockingPool {
    /// Queues `job` if `admit` agrees under the lock.
    pub(super) fn push_if(
        &self,
        processor: &Arc<Processor>,
        job: TaskPtr,
        admit: impl FnOnce() -> bool,
    ) -> bool {
        let mut jobs = lock(&self.jobs);
        if !admit() {
            return false;
        }
        let call = jobs.idle > 0;
        if call {
            jobs.idle -= 1;
            jobs.calls += 1;
        } else if jobs.threads < processor.config.max_blocking_threads {
            let name = format!("{}-blocking", processor.config.name);
            let own = Arc::clone(processor);
            match processor.threads.spawn(name, move || own.blocking.serve(&own)) {
                Ok(()) => jobs.threads += 1,
                // The threads that exist will come to it.
                Err(_) if jobs.threads > 0 => {}
                Err(cause) => {
                    job.refuse(Refusal::NoStack(cause));
                    return false;
                }
            }
        }
        self.spawned.increment();
        jobs.queued.push_back(job.to_ref());
        drop(jobs);
        if call {
            self.changed.notify_one();
        }
        true
    }

    fn serve(&self, processor: &Processor) {
        let mut jobs = lock(&self.jobs);
        loop {
            while let Some(job) = jobs.queued.pop_front() {
                let task = *job;
                let key = jobs.running.insert(job);
                drop(jobs);
                task.notice_cancellation();
                JOB.set(Some(task));
                let completion = run_on_this_thread(task);
                JOB.set(None);
                completion.wake_joiners();

                jobs = lock(&self.jobs);
                self.retired.increment();
                let job = jobs.running.remove(key);
                // Both may take this lock: freeing a record can drop a foreign waker.
                drop(jobs);
                drop(job);
                processor.stop_if_drained();
                jobs = lock(&self.jobs);
            }
            jobs.idle += 1;
            let uncalled = |jobs: &mut Jobs| jobs.calls == 0 && !processor.has_stopped();
            (jobs, _) = (self.changed)
                .wait_timeout_while(jobs, processor.config.blocking_keep_alive, uncalled)
                .unwrap_or_else(PoisonError::into_inner);
            if jobs.calls == 0 {
                jobs.idle -= 1;
                jobs.threads -= 1;
                return;
            }
            jobs.calls -= 1;
        }
    }

    pub(super) fn jobs(&self) -> Vec<TaskRef> {
        let jobs = lock(&self.jobs);
        jobs.running.iter().map(|(_, job)| job).chain(&jobs.queued).cloned().collect()
    }

    /// Has the idle threads see that the processor has stopped.
    pub(super) fn dismiss(&self) {
        drop(lock(&self.jobs));
        self.changed.notify_all();
    }
}
