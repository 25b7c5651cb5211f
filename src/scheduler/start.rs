//! Starting a processor's threads, and finding the processor that a caller means.

#![forbid(unsafe_code)]

use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use super::inspect;
use super::processor::{Config, Processor};
use super::task::RunningTask;
use super::worker::{Resources, Worker};
use crate::support::lock;

/// A processor that starts on first use, and never stops.
pub(crate) struct LazyProcessor {
    started: OnceLock<Arc<Processor>>,
    /// Unlike `get_or_init`, lets a later call succeed where an earlier one failed.
    starting: Mutex<()>,
}

impl LazyProcessor {
    pub(crate) const fn new() -> Self {
        Self { started: OnceLock::new(), starting: Mutex::new(()) }
    }

    pub(crate) fn get(&self, config: impl FnOnce() -> Config) -> io::Result<&Arc<Processor>> {
        let _starting = self.started.get().is_none().then(|| lock(&self.starting));
        match self.started.get() {
            Some(processor) => Ok(processor),
            None => Processor::start(config()).map(|new| self.started.get_or_init(|| new)),
        }
    }
}

impl Processor {
    pub(crate) fn start(config: Config) -> io::Result<Arc<Self>> {
        let resources = (0..config.workers).map(|_| Resources::new(config.stack));
        let resources = resources.collect::<io::Result<Vec<_>>>()?;
        let processor = Self::new(config, resources.iter().map(Resources::reactor));
        inspect::register(&processor);
        processor.start_threads(resources).inspect_err(|_| {
            processor.close();
            inspect::unregister(&processor);
        })?;
        Ok(processor)
    }

    fn start_threads(&self, resources: Vec<Resources>) -> io::Result<()> {
        for (index, resources) in (0..).zip(resources) {
            self.spawn_thread(index, move |own| {
                Worker::main(own, index, resources);
                inspect::unregister(own);
            })?;
        }
        let start_watchdog =
            |limit| self.spawn_thread("watchdog", move |own| own.run_watchdog(limit));
        self.config.watchdog.map_or(Ok(()), start_watchdog)
    }

    /// The processor to which the calling thread belongs.
    pub(crate) fn own() -> Option<Arc<Self>> {
        Worker::with(|worker| worker.processor().to_arc())
            .or_else(|| RunningTask::job().map(|job| job.processor().to_arc()))
    }

    /// The caller's own processor, or else the default one.
    pub(crate) fn try_current() -> io::Result<Arc<Self>> {
        static DEFAULT: LazyProcessor = LazyProcessor::new();
        Self::own().map_or_else(|| DEFAULT.get(Config::default).cloned(), Ok)
    }

    pub(crate) fn current() -> Arc<Self> {
        Self::try_current().unwrap_or_else(|e| panic!("cannot start the default processor: {e}"))
    }
}
