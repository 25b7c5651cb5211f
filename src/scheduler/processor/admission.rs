//! Letting a task in: from outside the processor, and past overload control.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Processor;
use crate::reactor::Deadline;
use crate::scheduler::task::{CancelReason, Kind, OwnedTask, Refusal, RunningTask};

/// Wraps every 71 minutes, which no queueing delay comes near.
fn micros(time: Deadline) -> u32 {
    (time.as_nanos() / 1000) as u32
}

/// Says whether the unstarted `task` is shed by this call.
fn shed(task: &OwnedTask) -> bool {
    !task.critical().get() && task.cancel_unstarted(CancelReason::Overload)
}

impl Processor {
    /// Overload control at the spawn. Says whether the task is shed.
    #[inline]
    pub(in crate::scheduler) fn shed_if_full(
        &self,
        task: &OwnedTask,
        queued: impl FnOnce() -> u32,
    ) -> bool {
        if self.config.max_queue_delay.is_some() {
            task.stamp.store(micros(self.now()), Relaxed);
        }
        self.config.max_queue_length.is_some_and(|limit| queued() as usize >= limit) && shed(task)
    }

    /// Overload control at the start. Says whether the task is shed.
    #[inline]
    pub(in crate::scheduler) fn shed_if_late(&self, task: &OwnedTask) -> bool {
        let waited = || micros(Deadline::now()).wrapping_sub(task.stamp.load(Relaxed)).into();
        self.config.max_queue_delay.is_some_and(|limit| Duration::from_micros(waited()) > limit)
            && shed(task)
    }

    /// Takes a job, or a task from a caller that is not a task on one of its workers.
    pub(in crate::scheduler) fn inject(&self, task: OwnedTask) {
        self.assert_not_inherited();
        // While one of its own tasks or jobs is calling, the processor cannot have stopped.
        let insider = RunningTask::current().is_some_and(|own| own.processor_id() == self.id());
        let admit = || insider || !self.is_closing();
        let refused = match task.kind {
            Kind::Blocking => self.blocking.push_if(self, task, admit),
            _ => self.inject_into_queue(task, admit),
        };
        if let Some(task) = refused {
            task.refuse(Refusal::Cancelled(CancelReason::Shutdown));
            task.run_without_stack().wake_joiners();
        }
    }

    fn inject_into_queue(
        &self,
        task: OwnedTask,
        admit: impl FnOnce() -> bool,
    ) -> Option<OwnedTask> {
        let index = self.worker_for_this_thread();
        let peer = self.peer(index);
        task.assign_to(index);
        let is_shed = self.shed_if_full(&task, || peer.queue.unstarted_len());
        let count = || {
            peer.counters.injected.increment();
            if is_shed {
                peer.counters.shed_on_injection.increment();
            }
        };
        let refused = peer.queue.push_if(task, !is_shed, || admit().then(count).is_some());
        if refused.is_none() {
            self.announce_task(index);
        }
        refused
    }
}
