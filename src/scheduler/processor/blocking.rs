//! A processor's plain threads, for jobs that block. They start on demand and exit when idle.
//!
//! The limit on jobs that run at once applies to each *lane* by itself. System calls have one, and
//! a job that another job spawns goes in the lane after its spawner's. So whatever a job waits for
//! in this pool, it is not behind jobs that are waiting for the same.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use super::Processor;
use crate::reactor::Deadline;
use crate::scheduler::balance::SpinPolicy;
use crate::scheduler::peer::Counter;
use crate::scheduler::queue::TaskList;
use crate::scheduler::task::{Completion, OwnedTask, Refusal, RunningTask, TaskRef};
use crate::support::{Slots, lock};

/// The lane of jobs that tasks and plain threads spawn. It is what a new record's `ticket` holds.
const FIRST_LANE: u32 = 0;
const SYSTEM_CALL_LANE: u32 = 1;

#[derive(Default)]
pub(crate) struct BlockingPool {
    jobs: Mutex<Jobs>,
    /// Held by the one thread that may spin for a job. More would take cores from the workers.
    spin: Mutex<SpinPolicy>,
    // Both are written under the lock.
    pub(super) spawned: Counter,
    pub(super) retired: Counter,
}

#[derive(Default)]
struct Jobs {
    lanes: Vec<Lane>,
    /// Jobs that are within their lanes' limits, and only need a thread.
    ready: TaskList,
    running: Slots<TaskRef>,
    threads: usize,
    /// The last to fall idle is called first, so that the threads which are not needed time out.
    idle: Vec<Arc<IdleThread>>,
}

#[derive(Default)]
struct Lane {
    /// How many of its jobs are ready or running.
    admitted: usize,
    held_back: TaskList,
}

struct IdleThread {
    thread: Thread,
    /// It has been taken off the idle list. Relaxed: it goes on to take the lock.
    called: AtomicBool,
}

impl IdleThread {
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

    /// Gives the place of a job that has ended to the next in its lane.
    fn release(&mut self, lane: u32) {
        let lane = self.lane(lane);
        match lane.held_back.pop() {
            Some(next) => self.ready.push(next),
            None => lane.admitted -= 1,
        }
    }
}

impl OwnedTask {
    /// For the spawner of a blocking job that waits for nothing but the kernel.
    pub(crate) fn make_system_call(&self) {
        self.critical().set(true);
        self.ticket().set(SYSTEM_CALL_LANE);
    }
}

impl Processor {
    /// How many threads its blocking pool has, and how many jobs are running and queued there.
    pub(crate) fn blocking_figures(&self) -> [usize; 3] {
        let jobs = lock(&self.blocking.jobs);
        let held_back: u32 = jobs.lanes.iter().map(|lane| lane.held_back.len()).sum();
        [jobs.threads, jobs.running.len(), (jobs.ready.len() + held_back) as usize]
    }
}

impl BlockingPool {
    /// Queues `job`. It comes back unless `admit` agrees under the lock, and a thread can be had.
    pub(super) fn push_if(
        &self,
        processor: &Processor,
        job: OwnedTask,
        admit: impl FnOnce() -> bool,
    ) -> Option<OwnedTask> {
        let spawner = RunningTask::job();
        if let Some(spawner) = spawner.filter(|_| job.ticket().get() == FIRST_LANE) {
            job.ticket().set(spawner.ticket().get().max(SYSTEM_CALL_LANE) + 1);
        }
        let mut jobs = lock(&self.jobs);
        if !admit() {
            return Some(job);
        }
        let lane = jobs.lane(job.ticket().get());
        if lane.admitted == processor.config.max_blocking_threads {
            lane.held_back.push(job);
            self.spawned.increment();
            return None;
        }
        let idle = jobs.idle.pop();
        if idle.is_none() {
            match processor.spawn_thread("blocking", |own| own.blocking.serve(own)) {
                Ok(()) => jobs.threads += 1,
                // The threads that exist will come to it, unless they are waiting for it.
                Err(_) if jobs.threads > 0 && spawner.is_none() => {}
                Err(cause) => {
                    job.refuse(Refusal::NoStack(cause));
                    return Some(job);
                }
            }
        }
        jobs.lane(job.ticket().get()).admitted += 1;
        jobs.ready.push(job);
        self.spawned.increment();
        drop(jobs);
        if let Some(idle) = idle {
            idle.call();
        }
        None
    }

    fn serve(&self, processor: &Processor) {
        let me = Arc::new(IdleThread { thread: thread::current(), called: AtomicBool::new(false) });
        let mut ended: Option<(usize, u32, Completion)> = None;
        loop {
            let mut jobs = lock(&self.jobs);
            let previous = ended.take().map(|(key, lane, completion)| {
                self.retired.increment();
                jobs.release(lane);
                (jobs.running.remove(key), completion)
            });
            let next = jobs.ready.pop().map(|job| (jobs.running.insert(job.to_ref()), job));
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
                Some((key, job)) => {
                    let lane = job.ticket().get();
                    ended = Some((key, lane, job.run_as_job().wake_unless_task()));
                }
                None if self.wait_for_call(processor, &me) => {}
                None => return,
            }
        }
    }

    /// Says whether a call came. If not, the thread has been counted out.
    fn wait_for_call(&self, processor: &Processor, me: &Arc<IdleThread>) -> bool {
        let is_called = || me.called.load(Relaxed);
        let until = Deadline::after(processor.config.blocking_keep_alive);
        // Jobs often come one after another, and a thread that has slept takes long to wake.
        if self.spin.try_lock().is_ok_and(|policy| policy.spin_until(is_called)) {
            return true;
        }
        let start = Deadline::now();
        while !is_called() {
            let mut left = until.remaining().unwrap_or(Duration::MAX);
            if left.is_zero() || processor.has_stopped() {
                let mut jobs = lock(&self.jobs);
                if let Some(index) = jobs.idle.iter().position(|idle| Arc::ptr_eq(idle, me)) {
                    jobs.idle.remove(index);
                    jobs.threads -= 1;
                    return false;
                }
                // It is off the list, so its call is on the way, and must not meet its next wait.
                left = Duration::MAX;
            }
            thread::park_timeout(left);
        }
        if let Ok(policy) = self.spin.try_lock() {
            policy.record_sleep(Deadline::now().since(start));
        }
        true
    }

    /// Those that are running, and those that are queued.
    pub(crate) fn jobs(&self) -> (Vec<TaskRef>, Vec<TaskRef>) {
        let Jobs { lanes, ready, running, .. } = &mut *lock(&self.jobs);
        let queues = lanes.iter_mut().map(|lane| &mut lane.held_back).chain([ready]);
        let queued = queues.flat_map(|queue| queue.map(|job| job.to_ref()));
        (running.values().cloned().collect(), queued.collect())
    }

    /// Has the idle threads see that the processor has stopped.
    pub(super) fn dismiss(&self) {
        lock(&self.jobs).idle.iter().for_each(|idle| idle.thread.unpark());
    }
}
