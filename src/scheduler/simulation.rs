//! A lone worker whose order of tasks comes from a seed, and whose clock moves only when it says.
//!
//! It replaces the worker's loop and nothing else: tasks are run, parked, woken and timed by the
//! same code as always.

#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::inspect::unregister;
use super::placement::BUDGET;
use super::{Processor, TaskPtr, Worker};
use crate::reactor::{Deadline, clock};
use crate::support::lock;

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

pub(crate) struct Simulation {
    pub(crate) seed: u64,
    pub(crate) max_steps: u64,
    pub(crate) switch_everywhere: bool,
    /// Called on the worker's thread. Unless the run has finished, no task will ever run again.
    pub(crate) on_end: Box<OnEnd>,
    pub(crate) panics: Mutex<Panics>,
    /// The virtual time, for other threads. Relaxed: it is only reported.
    pub(crate) now: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Panics {
    /// The ids of the tasks that panicked before the processor was closed.
    early: HashSet<usize>,
    /// The first of those whose result nobody took.
    pub(crate) first_lost: Option<String>,
}

type OnEnd = dyn Fn(&Arc<Processor>, Ending) + Send + Sync;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    Deadlock,
    OutOfSteps,
}

/// Whether the running task has to let others run before a call that would not otherwise switch.
#[inline(always)]
pub(crate) fn switches_everywhere() -> bool {
    #[cold]
    #[inline(never)]
    fn here() -> bool {
        Worker::current().and_then(Worker::simulation).is_some_and(|s| s.switch_everywhere)
    }
    ANY_SWITCHES_EVERYWHERE.load(Relaxed) && here()
}

impl Processor {
    /// The time by which its tasks go.
    pub(crate) fn now(&self) -> Deadline {
        let simulation = self.config.simulation.as_ref();
        simulation.map_or_else(Deadline::real_now, |s| Deadline::from_nanos(s.now.load(Relaxed)))
    }
}

impl Worker {
    pub(crate) fn simulation(&self) -> Option<&Simulation> {
        self.processor.config.simulation.as_deref()
    }

    /// For a task that has just panicked. Panics that the final cancellation causes are fine.
    pub(crate) fn note_panic(&self, task: TaskPtr) {
        if let Some(simulation) = self.simulation() {
            let early = &mut lock(&simulation.panics).early;
            _ = if self.processor.is_closing() {
                early.remove(&task.id())
            } else {
                early.insert(task.id())
            };
        }
    }

    /// For a task whose panic nobody will see.
    pub(crate) fn note_lost_panic(&self, task: TaskPtr, describe: impl FnOnce() -> String) {
        if let Some(mut panics) = self.simulation().map(|simulation| lock(&simulation.panics))
            && panics.early.contains(&task.id())
        {
            panics.first_lost.get_or_insert_with(describe);
        }
    }

    #[cold]
    pub(super) fn simulate(&self, simulation: &Simulation) {
        ANY_SWITCHES_EVERYWHERE.fetch_or(simulation.switch_everywhere, Relaxed);
        let ending = self.take_steps(simulation);
        (simulation.on_end)(&self.processor, ending);
        if ending != Ending::Finished {
            // The stacks that are left can be neither unwound nor freed, and point at this worker.
            self.processor.watchdog.dismiss();
            unregister(&self.processor);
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
            self.run_slice_with(task, choices.i32(0..=longest_turn));
            self.pulse.add_slices(1);
            if busy_steps > TIMELESS_STEPS {
                self.set_time(simulation, self.now().plus(STEP_TIME));
            }
            if steps.is_multiple_of(STEPS_PER_POLL) && self.reactor().has_sources() {
                self.poll_sockets();
            }
        }
    }

    /// Empties every queue into `runnable`.
    fn gather(&self, runnable: &mut Vec<TaskPtr>) {
        self.receive_mail();
        let queue = &self.peer().queue;
        while let Some(task) = (self.ready.pop())
            .or_else(|| self.pop_unstarted_local())
            .or_else(|| queue.pop_unstarted())
            .or_else(|| queue.pop_runnable())
        {
            runnable.push(task);
        }
    }

    /// Returns `None` when there may be some.
    fn wait_for_work(&self, simulation: &Simulation) -> Option<Ending> {
        if self.reactor().has_sources() {
            self.poll_sockets();
        }
        let next_timer =
            if self.starved.is_empty() { self.reactor().next_timer() } else { self.next_duty() };
        if !self.has_work() && next_timer != Deadline::NEVER {
            self.meter_idle();
            self.set_time(simulation, next_timer.max(self.now()));
            self.meter_busy();
            return None;
        }
        let start = Instant::now();
        while !self.has_work() {
            self.processor.stop_if_drained();
            if self.processor.has_stopped() {
                return Some(Ending::Finished);
            }
            if start.elapsed() >= GRACE && self.processor.unfinished() > 0 && !self.has_work() {
                return Some(Ending::Deadlock);
            }
            self.processor.begin_sleep(self.index);
            self.block_in_poll(self.now().plus(GRACE));
            self.dispatch_events();
            self.peer().set_busy();
            self.processor.watchdog.rouse();
        }
        None
    }

    fn set_time(&self, simulation: &Simulation, time: Deadline) {
        clock::set_virtual(time.as_nanos());
        simulation.now.store(self.read_clock().as_nanos(), Relaxed);
        self.serve_reactor(Duration::MAX);
    }
}
