//! A processor's plain threads, for jobs that block. They start on demand and exit when idle.
//!
//! The limit on jobs that run at once applies to each *lane* by itself. System calls have one, and
//! a job that another job spawns goes in the lane after its spawner's. So whatever a job waits for
//! in this pool, it is not behind jobs that are waiting for the same.

use std::cell::Cell;
use std::collections::VecDeque;
use std::hint;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use super::joiner::Completion;
use super::peer::Counter;
use super::{Processor, Refusal, TaskPtr, TaskRef};
use crate::reactor::Deadline;
use crate::support::{Shrink, Slots, lock};

/// How long a thread looks out for another job before it sleeps.
const ALERT_TIME: Duration = Duration::from_micros(20);

/// The lane of jobs that tasks and plain threads spawn. It is what a new record's `ticket` holds.
const FIRST_LANE: u32 = 0;
const SYSTEM_CALL_LANE: u32 = 1;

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
    /// A thread is spinning for a job. Relaxed: it only saves CPU time.
    has_spinner: AtomicBool,
    // Both are written under the lock.
    pub(super) spawned: Counter,
    pub(super) retired: Counter,
}

#[derive(Default)]
struct Jobs {
    lanes: Vec<Lane>,
    /// Jobs that are within their lanes' limits, and only need a thread.
    ready: VecDeque<TaskRef>,
    running: Slots<TaskRef>,
    threads: usize,
    /// The last to fall idle is called first, so that the threads which are not needed time out.
    idle: Vec<Arc<Idler>>,
}

#[derive(Default)]
struct Lane {
    /// How many of its jobs are ready or running.
    admitted: usize,
    held_back: VecDeque<TaskRef>,
}

struct Idler {
    thread: Thread,
    /// It has been taken off the idle list. Relaxed: it goes on to take the lock.
    called: AtomicBool,
}

impl Idler {
    fn call(&self) {
        self.called.store(true, Relaxed);
        self.thread.unpark();
    }
}

impl Jobs {
    fn lane(&mut self, lane: u32) -> &mut Lane {
        self.lanes.resize_with(self.lanes.len().max(lane as usize + 1), Lane::default);
        &mut self.lanes[lane as usize]
    }

    fn queued(&self) -> impl Iterator<Item = &TaskRef> {
        self.ready.iter().chain(self.lanes.iter().flat_map(|lane| &lane.held_back))
    }

    /// Gives the place of a job that has ended to the next in its lane.
    fn release(&mut self, lane: u32) {
        let lane = self.lane(lane);
        let next = lane.held_back.pop_front();
        lane.held_back.shrink_if_sparse(0);
        lane.admitted -= usize::from(next.is_none());
        self.ready.extend(next);
    }
}

impl TaskPtr {
    /// For the spawner of a blocking job that waits for nothing but the kernel.
    pub(crate) fn make_system_call(self) {
        self.make_critical();
        self.ticket.set(SYSTEM_CALL_LANE);
    }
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
        let held_back: usize = jobs.lanes.iter().map(|lane| lane.held_back.len()).sum();
        [jobs.threads, jobs.running.len(), jobs.ready.len() + held_back]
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
        if job.ticket.get() == FIRST_LANE
            && let Some(spawner) = current_job()
        {
            job.ticket.set(spawner.ticket.get().max(SYSTEM_CALL_LANE) + 1);
        }
        let mut jobs = lock(&self.jobs);
        if !admit() {
            return false;
        }
        let lane = jobs.lane(job.ticket.get());
        if lane.admitted == processor.config.max_blocking_threads {
            lane.held_back.push_back(job.to_ref());
            self.spawned.increment();
            return true;
        }
        let idler = jobs.idle.pop();
        if idler.is_none() {
            let name = format!("{}-blocking", processor.config.name);
            match processor.spawn_thread(name, |own| own.blocking.serve(&own)) {
                Ok(()) => jobs.threads += 1,
                // The threads that exist will come to it, unless they are waiting for it.
                Err(_) if jobs.threads > 0 && current_job().is_none() => {}
                Err(cause) => {
                    job.refuse(Refusal::NoStack(cause));
                    return false;
                }
            }
        }
        jobs.lane(job.ticket.get()).admitted += 1;
        jobs.ready.push_back(job.to_ref());
        self.spawned.increment();
        drop(jobs);
        if let Some(idler) = idler {
            idler.call();
        }
        true
    }

    fn serve(&self, processor: &Processor) {
        let me = Arc::new(Idler { thread: thread::current(), called: AtomicBool::new(false) });
        let mut ended: Option<(usize, u32, Completion)> = None;
        loop {
            let mut jobs = lock(&self.jobs);
            let previous = ended.take().map(|(key, lane, completion)| {
                self.retired.increment();
                jobs.release(lane);
                (jobs.running.remove(key), completion)
            });
            let next = jobs.ready.pop_front().map(|job| (*job, jobs.running.insert(job)));
            jobs.ready.shrink_if_sparse(0);
            // Before the joiner is woken, or its next job would start a thread of its own.
            if next.is_none() {
                me.called.store(false, Relaxed);
                jobs.idle.push(Arc::clone(&me));
            }
            drop(jobs);

            if let Some((_job, completion)) = previous {
                completion.wake_joiners();
                processor.stop_if_drained();
            }
            match next {
                // A foreign waker may wait, so it runs before this thread counts as idle.
                Some((job, key)) => {
                    let lane = job.ticket.get();
                    ended = Some((key, lane, run_job(job).wake_unless_task()));
                }
                None if self.wait_for_call(processor, &me) => {}
                None => return,
            }
        }
    }

    /// Says whether a call came. If not, the thread has been counted out.
    fn wait_for_call(&self, processor: &Processor, me: &Arc<Idler>) -> bool {
        let is_called = || me.called.load(Relaxed);
        // Jobs often come one after another, and a thread that has slept takes long to wake. One
        // thread that looks out is enough, and more would take cores from the workers.
        if !self.has_spinner.swap(true, Relaxed) {
            let until = Deadline::after(ALERT_TIME);
            while !is_called() && !until.is_reached() {
                hint::spin_loop();
            }
            self.has_spinner.store(false, Relaxed);
        }
        let until = Deadline::after(processor.config.blocking_keep_alive);
        loop {
            if is_called() {
                return true;
            }
            if until.is_reached() || processor.has_stopped() {
                let mut jobs = lock(&self.jobs);
                if let Some(index) = jobs.idle.iter().position(|idler| Arc::ptr_eq(idler, me)) {
                    jobs.idle.remove(index);
                    jobs.threads -= 1;
                    return false;
                }
                // It is off the list, so its call is on the way, and must not meet its next wait.
                drop(jobs);
                thread::park();
            } else {
                thread::park_timeout(until.remaining().unwrap_or(Duration::MAX));
            }
        }
    }

    /// Those that are running, and those that are queued.
    pub(super) fn jobs(&self) -> (Vec<TaskRef>, Vec<TaskRef>) {
        let jobs = lock(&self.jobs);
        (jobs.running.values().cloned().collect(), jobs.queued().cloned().collect())
    }

    /// Has the idle threads see that the processor has stopped.
    pub(super) fn dismiss(&self) {
        lock(&self.jobs).idle.iter().for_each(|idler| idler.thread.unpark());
    }
}
