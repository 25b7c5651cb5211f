//! A lone worker whose order of tasks comes from a seed, and whose clock moves only when it says.
//!
//! It replaces the worker's loop and nothing else: tasks are run, parked, woken and timed by the
//! same code as always.

#![forbid(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::Worker;
use crate::reactor::{Deadline, clock};
use crate::scheduler::balance::tuning::BUDGET;
use crate::scheduler::processor::simulation::{Ending, Simulation};
use crate::scheduler::task::OwnedTask;

/// After this many steps without a pause, each further one takes [`STEP_TIME`]. Otherwise a task
/// that polls for what a sleeper will do would stop time.
const TIMELESS_STEPS: u64 = 10_000;
const STEP_TIME: Duration = Duration::from_micros(10);

/// How long, in real time, something outside has to wake a task when nothing inside can.
const GRACE: Duration = Duration::from_secs(1);

const STEPS_PER_POLL: u64 = 64;

/// Spares other programs the look at their worker. Relaxed: it only matters to a thread that has
/// set it itself.
static ANY_SWITCHES_EVERYWHERE: AtomicBool = AtomicBool::new(false);

/// Whether the running task has to let others run before a call that would not otherwise switch.
#[inline(always)]
pub(crate) fn switches_everywhere() -> bool {
    #[cold]
    #[inline(never)]
    fn here() -> bool {
        let is_asked =
            |worker: &Worker| Some(worker.processor.config.simulation.as_ref()?.switch_everywhere);
        Worker::with(is_asked) == Some(Some(true))
    }
    ANY_SWITCHES_EVERYWHERE.load(Relaxed) && here()
}

impl Worker<'_> {
    #[cold]
    pub(super) fn simulate(&self, simulation: &Simulation) {
        ANY_SWITCHES_EVERYWHERE.fetch_or(simulation.switch_everywhere, Relaxed);
        let ending = self.take_steps(simulation);
        (simulation.on_end)(self.processor, ending);
        if ending != Ending::Finished {
            // The stacks that are left can be neither unwound nor freed, and point at this worker.
            self.processor.watchdog.dismiss();
            loop {
                thread::park();
            }
        }
    }

    fn take_steps(&self, simulation: &Simulation) -> Ending {
        let mut choices = Rng::with_seed(simulation.seed);
        // `select!` draws from the thread's generator.
        fastrand::seed(choices.u64(..));
        // Some bugs need a switch at every chance, and others one task far ahead of the rest.
        let longest_turn = [1, 1, 2, 4, 16, BUDGET][choices.usize(..6)];
        self.set_time(simulation, Deadline::now());

        let (mut runnable, mut steps, mut busy_steps) = (Vec::new(), 0, 0);
        loop {
            self.gather(&mut runnable);
            if runnable.is_empty() {
                busy_steps = 0;
                match self.wait_for_work(simulation) {
                    Some(ending) => return ending,
                    None => continue,
                }
            }
            if steps == simulation.max_steps {
                return Ending::OutOfSteps;
            }
            (steps, busy_steps) = (steps + 1, busy_steps + 1);
            let task = runnable.swap_remove(choices.usize(..runnable.len()));
            self.run_slice(task, choices.i32(0..=longest_turn));
            self.heartbeat.add_slices(1);
            if busy_steps > TIMELESS_STEPS {
                self.set_time(simulation, self.ticker.now().plus(STEP_TIME));
            }
            if steps.is_multiple_of(STEPS_PER_POLL) {
                self.ticker.poll_sockets();
            }
        }
    }

    /// Empties every queue into `runnable`.
    fn gather(&self, runnable: &mut Vec<OwnedTask>) {
        self.queues.receive_mail();
        let queue = &self.peer.queue;
        while let Some(task) = (self.queues.pop_ready(false))
            .or_else(|| self.queues.pop_unstarted_local())
            .or_else(|| queue.pop_unstarted())
            .or_else(|| queue.pop_runnable())
        {
            runnable.push(task);
        }
    }

    /// Returns `None` when there may be some.
    fn wait_for_work(&self, simulation: &Simulation) -> Option<Ending> {
        self.ticker.poll_sockets();
        let retry = if self.stacks.has_starved() { self.stacks.due() } else { Deadline::NEVER };
        let next_timer = self.peer.reactor.next_timer().min(retry);
        if !self.queues.has_work() && next_timer != Deadline::NEVER {
            self.meter.set_idle(self.ticker.now());
            self.publish_lengths();
            self.set_time(simulation, next_timer.max(self.ticker.now()));
            self.meter.set_busy(self.ticker.now());
            return None;
        }
        let start = Instant::now();
        while !self.queues.has_work() {
            self.processor.stop_if_drained();
            if self.processor.has_stopped() {
                return Some(Ending::Finished);
            }
            if start.elapsed() >= GRACE
                && self.processor.unfinished() > 0
                && !self.queues.has_work()
            {
                return Some(Ending::Deadlock);
            }
            self.processor.begin_sleep(self.index());
            self.idler.block(&self.ticker, self.ticker.now().plus(GRACE));
            self.ticker.dispatch_events();
            self.peer.set_busy();
            self.processor.watchdog.wake();
        }
        None
    }

    fn set_time(&self, simulation: &Simulation, time: Deadline) {
        clock::set_virtual(time.as_nanos());
        simulation.now.store(self.ticker.read_clock().as_nanos(), Relaxed);
        self.serve_due(Duration::MAX);
    }
}
