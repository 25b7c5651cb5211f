//! A processor's plain threads, for jobs that block. They start on demand and exit when idle.

use std::cell::Cell;
use std::collections::VecDeque;
use std::hint;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use slab::Slab;

use super::joiner::Completion;
use super::peer::Counter;
use super::{Processor, Refusal, TaskPtr, TaskRef};
use crate::reactor::Deadline;
use crate::support::lock;

/// How long a thread looks out for another job before it sleeps.
const ALERT_TIME: Duration = Duration::from_micros(20);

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
    /// Waiting threads that will look for a call before they sleep.
    alert: usize,
}

/// Runs a task that needs no stack of its own to its end. The caller owns it.
pub(super) fn run_on_this_thread(task: TaskPtr) -> Completion {
    loop {
        // SAFETY: the caller owns the task. It is a job or was refused, so it needs no fiber: if
        // it waits, it does so as whoever is calling.
        unsafe { (task.vtable.run)(task) };
        if let Some(completion) = task.complete() {
            return completion;
        }
    }
}

fn run_job(job: TaskPtr) -> Completion {
    job.notice_cancellation();
    JOB.set(Some(job));
    let completion = run_on_this_thread(job);
    JOB.set(None);
    completion
}

impl Processor {
    /// How many threads its blocking pool has, and how many jobs are running and queued there.
    pub(crate) fn blocking_figures(&self) -> [usize; 3] {
        let jobs = lock(&self.blocking.jobs);
        [jobs.threads, jobs.running.len(), jobs.queued.len()]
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
        if jobs.idle > 0 {
            jobs.idle -= 1;
            jobs.calls += 1;
        } else if jobs.threads < processor.config.max_blocking_threads {
            let name = format!("{}-blocking", processor.config.name);
            match processor.spawn_thread(name, |own| own.blocking.serve(&own)) {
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
        let call = jobs.calls > jobs.alert;
        drop(jobs);
        if call {
            self.changed.notify_one();
        }
        true
    }

    fn serve(&self, processor: &Processor) {
        let mut ended: Option<(usize, Completion)> = None;
        loop {
            let mut jobs = lock(&self.jobs);
            let previous = ended.take().map(|(key, completion)| {
                self.retired.increment();
                (jobs.running.remove(key), completion)
            });
            let next = jobs.queued.pop_front().map(|job| (*job, jobs.running.insert(job)));
            // Before the joiner is woken, or its next job would start a thread of its own.
            jobs.idle += usize::from(next.is_none());
            jobs.alert += usize::from(next.is_none());
            // One thread that looks out is enough, and more would take cores from the workers.
            let arrivals = (jobs.alert == 1).then(|| self.spawned.get());
            drop(jobs);

            if let Some((_job, completion)) = previous {
                completion.wake_joiners();
                processor.stop_if_drained();
            }
            match next {
                // A foreign waker may wait, so it runs before this thread counts as idle.
                Some((job, key)) => ended = Some((key, run_job(job).wake_unless_task())),
                None if self.wait_for_call(processor, arrivals) => {}
                None => return,
            }
        }
    }

    /// Says whether a call came. If not, the thread has been counted out.
    fn wait_for_call(&self, processor: &Processor, arrivals: Option<u64>) -> bool {
        // Jobs often come one after another, and a thread that has slept takes long to wake.
        let until = Deadline::after(ALERT_TIME);
        while Some(self.spawned.get()) == arrivals && !until.is_reached() {
            hint::spin_loop();
        }
        let mut jobs = lock(&self.jobs);
        jobs.alert -= 1;
        let uncalled = |jobs: &mut Jobs| jobs.calls == 0 && !processor.has_stopped();
        let (mut jobs, _) = (self.changed)
            .wait_timeout_while(jobs, processor.config.blocking_keep_alive, uncalled)
            .unwrap_or_else(PoisonError::into_inner);
        let called = jobs.calls > 0;
        if called {
            jobs.calls -= 1;
        } else {
            jobs.idle -= 1;
            jobs.threads -= 1;
        }
        called
    }

    /// Those that are running, and those that are queued.
    pub(super) fn jobs(&self) -> (Vec<TaskRef>, Vec<TaskRef>) {
        let jobs = lock(&self.jobs);
        let running = jobs.running.iter().map(|(_, job)| job.clone());
        (running.collect(), jobs.queued.iter().cloned().collect())
    }

    /// Has the idle threads see that the processor has stopped.
    pub(super) fn dismiss(&self) {
        drop(lock(&self.jobs));
        self.changed.notify_all();
    }
}
