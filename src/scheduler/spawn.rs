//! Giving a new task to its processor.

use std::sync::Arc;

use super::processor::Processor;
use super::task::{Kind, OwnedTask};
use super::worker::Worker;

/// The processor on which a task is to run.
#[derive(Clone, Copy)]
pub(crate) enum Destination<'a> {
    /// The caller's, or the default one.
    Current,
    Processor(&'a Arc<Processor>),
}

impl Destination<'_> {
    pub(crate) fn is_simulated(self) -> bool {
        let is_simulated = |processor: &Processor| processor.config.simulation.is_some();
        match self {
            Self::Current => Worker::with(|worker| is_simulated(worker.processor())) == Some(true),
            Self::Processor(processor) => is_simulated(processor),
        }
    }

    pub(crate) fn resolve(self) -> Arc<Processor> {
        match self {
            Self::Current => Processor::current(),
            Self::Processor(processor) => Arc::clone(processor),
        }
    }

    #[inline]
    pub(crate) fn submit(self, task: OwnedTask) {
        let is_own = |worker: &&Worker| match self {
            Self::Current => true,
            Self::Processor(processor) => processor.id() == worker.processor().id(),
        };
        let left = Worker::with_option(|worker| {
            let worker = worker.filter(is_own).filter(|_| task.kind != Kind::Blocking);
            let Some((worker, parent)) = worker.zip(worker.and_then(Worker::task)) else {
                return Some(task);
            };
            // SAFETY: the spawn is counted.
            unsafe { task.set_processor(worker.processor()) };
            worker.queues().spawn(task, parent);
            None
        });
        if let Some(task) = left {
            self.inject(task);
        }
    }

    #[inline(never)]
    fn inject(self, task: OwnedTask) {
        let processor = self.resolve();
        // SAFETY: the processor either counts the spawn, or ends the task within the call.
        unsafe { task.set_processor(&processor) };
        processor.inject(task);
    }
}
