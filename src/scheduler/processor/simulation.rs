//! The settings and the findings of a simulated run. `worker/simulation.rs` has its loop.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Processor;
use crate::reactor::Deadline;
use crate::support::lock;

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

type OnEnd = dyn Fn(&Processor, Ending) + Send + Sync;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    Deadlock,
    OutOfSteps,
}

impl Processor {
    /// The time by which its tasks go.
    pub(crate) fn now(&self) -> Deadline {
        let simulation = self.config.simulation.as_ref();
        simulation.map_or_else(Deadline::real_now, |s| Deadline::from_nanos(s.now.load(Relaxed)))
    }

    /// For a task that has just panicked. Panics that the final cancellation causes are fine.
    pub(crate) fn note_panic(&self, task_id: usize) {
        if let Some(simulation) = &self.config.simulation {
            let early = &mut lock(&simulation.panics).early;
            _ = if self.is_closing() { early.remove(&task_id) } else { early.insert(task_id) };
        }
    }

    /// For a task whose panic nobody will see.
    pub(crate) fn note_lost_panic(&self, task_id: usize, describe: impl FnOnce() -> String) {
        if let Some(mut panics) = self.config.simulation.as_ref().map(|run| lock(&run.panics))
            && panics.early.contains(&task_id)
        {
            panics.first_lost.get_or_insert_with(describe);
        }
    }
}
