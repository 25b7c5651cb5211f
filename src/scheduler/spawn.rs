//! Getting a new task into a queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::placement::NEAR_CHILDREN;
use super::record::Placing;
use super::{CancelReason, Kind, Processor, Refusal, TaskPtr, Worker, blocking, current_task};
use crate::reactor::Deadline;

/// The processor on which a task is to run.
#[derive(Clone, Copy)]
pub(crate) enum Destination<'a> {
    /// The caller's, or the default one.
    Current,
    Processor(&'a Arc<Processor>),
}

impl Destination<'_> {
    pub(crate) fn is_simulated(self) -> bool {
        match self {
            Self::Current => Worker::current().is_some_and(|worker| worker.simulation().is_some()),
            Self::Processor(processor) => processor.config.simulation.is_some(),
        }
    }

    pub(crate) fn stack_size(self) -> usize {
        match self {
            Self::Current => Processor::current().config.stack.size,
            Self::Processor(processor) => processor.config.stack.size,
        }
    }
}

impl TaskPtr {
    /// Hands a new task, with the scheduler's reference, to its processor.
    #[inline]
    pub(crate) fn submit(self, destination: Destination<'_>) {
        if let Some(worker) = Worker::current()
            && let Some(parent) = worker.task()
            && self.kind != Kind::Blocking
            && match destination {
                Destination::Current => true,
                Destination::Processor(processor) => Arc::ptr_eq(processor, &worker.processor),
            }
        {
            return worker.spawn(self, parent);
        }
        match destination {
            Destination::Current => Processor::current().inject(self),
            Destination::Processor(processor) => processor.inject(self),
        }
    }
}

/// Wraps every 71 minutes, which no queueing delay comes near.
fn micros(time: Deadline) -> u32 {
    (time.as_nanos() / 1000) as u32
}

impl Worker {
    fn spawn(&self, task: TaskPtr, parent: TaskPtr) {
        let peer = self.peer();
        task.processor.set(Arc::as_ptr(&self.processor));
        task.state.assign(self.index);
        peer.tally.spawned.increment();
        if self
            .processor
            .stamp_and_shed(task, || peer.queue.unstarted_len() + self.unstarted_local.len())
        {
            // All that is left to do is to drop its body, which must not wait its turn.
            peer.tally.shed.increment();
            return self.ready.push(task);
        }
        if task.kind == Kind::Local {
            task.placing.set(Placing::Done);
            task.unstarted_on.store(self.index + 1, Relaxed);
            return self.unstarted_local.push(task);
        }
        if parent.children.get() < NEAR_CHILDREN {
            parent.children.set(parent.children.get() + 1);
            task.placing.set(Placing::NearParent);
        }
        peer.queue.push_unstarted(task);
        self.processor.ensure_watcher();
    }

    pub(super) fn pop_unstarted_local(&self) -> Option<TaskPtr> {
        self.unstarted_local.pop().inspect(|task| task.unstarted_on.store(0, Relaxed))
    }

    /// Takes a local task of this processor, if it is on this worker and has not started.
    pub(super) fn claim_local(&self, task: TaskPtr) -> bool {
        let here = task.unstarted_on.load(Relaxed) == self.index + 1;
        if here {
            task.unstarted_on.store(0, Relaxed);
            // SAFETY: only this worker writes its own number, as it pushes the task there.
            unsafe { self.unstarted_local.remove(task) };
        }
        here
    }

    #[cold]
    pub(super) fn shed_if_late(&self, task: TaskPtr) {
        let waited = micros(self.read_clock()).wrapping_sub(task.stamp.load(Relaxed));
        let limit = self.processor.config.max_queue_delay;
        if limit.is_some_and(|limit| Duration::from_micros(waited.into()) > limit) && shed(task) {
            self.peer().tally.shed.increment();
        }
    }
}

/// For the owner of an unstarted task. Says whether the task is shed by this call.
fn shed(task: TaskPtr) -> bool {
    !task.critical.get() && task.state.cancel(CancelReason::Overload)
}

impl Processor {
    /// The part of overload control that is done at the spawn. Says whether the task is shed.
    #[inline]
    fn stamp_and_shed(&self, task: TaskPtr, queue_length: impl FnOnce() -> u32) -> bool {
        if self.config.max_queue_delay.is_some() {
            task.stamp.store(micros(self.now()), Relaxed);
        }
        self.config.max_queue_length.is_some_and(|limit| queue_length() as usize >= limit)
            && shed(task)
    }

    /// Takes a task from a caller that is not a task on one of its workers.
    fn inject(self: &Arc<Self>, task: TaskPtr) {
        self.assert_not_inherited();
        task.processor.set(Arc::as_ptr(self));
        // While one of its own tasks or jobs is calling, the processor cannot have stopped.
        let insider = current_task().is_some_and(|own| own.processor.get() == Arc::as_ptr(self));
        let admit = || insider || !self.is_closing();
        let admitted = match task.kind {
            Kind::Blocking => self.blocking.push_if(self, task, admit),
            _ => self.inject_into_queue(task, admit),
        };
        if !admitted {
            task.refuse(Refusal::Cancelled(CancelReason::Shutdown));
            blocking::run_on_this_thread(task).wake_joiners();
        }
    }

    fn inject_into_queue(&self, task: TaskPtr, admit: impl FnOnce() -> bool) -> bool {
        let index = self.worker_for_this_thread();
        let peer = self.peer(index);
        task.state.assign(index);
        let is_shed = self.stamp_and_shed(task, || peer.queue.unstarted_len());
        let admitted = peer.queue.push_if(task, !is_shed, || {
            let admitted = admit();
            if admitted {
                peer.tally.injected.increment();
                if is_shed {
                    peer.tally.shed_on_injection.increment();
                }
            }
            admitted
        });
        if admitted {
            self.announce_task(index);
        }
        admitted
    }
}
