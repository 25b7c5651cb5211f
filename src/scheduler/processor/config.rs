//! A processor's settings, and their defaults.

use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::simulation::Simulation;
use crate::context::{StackGuard, StackSpec};

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) name: String,
    /// None at all is allowed here, for a processor that only runs blocking jobs.
    pub(crate) workers: usize,
    pub(crate) stack: StackSpec,
    pub(crate) on_worker_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    pub(crate) max_blocking_threads: usize,
    pub(crate) blocking_keep_alive: Duration,
    pub(crate) max_queue_length: Option<usize>,
    pub(crate) max_queue_delay: Option<Duration>,
    /// How long a task may hold a worker before the watchdog names it. `None` for no watchdog.
    pub(crate) watchdog: Option<Duration>,
    pub(crate) measure_stacks: bool,
    pub(crate) simulation: Option<Arc<Simulation>>,
    /// The runtime whose context every thread enters, if not the shared one.
    #[cfg(feature = "tokio")]
    pub(crate) tokio: Option<tokio::runtime::Handle>,
}

impl Config {
    pub(crate) const MAX_WORKERS: usize = 4096;
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "fibrant".into(),
            workers: thread::available_parallelism().map_or(1, NonZero::get).min(Self::MAX_WORKERS),
            stack: StackSpec { size: StackSpec::DEFAULT_SIZE, guard: StackGuard::Auto },
            on_worker_start: None,
            max_blocking_threads: 512,
            blocking_keep_alive: Duration::from_secs(10),
            max_queue_length: None,
            max_queue_delay: None,
            watchdog: Some(Duration::from_millis(250)),
            measure_stacks: false,
            simulation: None,
            #[cfg(feature = "tokio")]
            tokio: None,
        }
    }
}
