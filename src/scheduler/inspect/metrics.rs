//! Reading a worker's counts and gauges, and how deep tasks have gone into their stacks.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::scheduler::peer::Peer;
use crate::scheduler::processor::{Processor, StackDepths};
use crate::scheduler::task::visit_stacks;
use crate::scheduler::worker::Worker;
use crate::support::lock;

/// A snapshot of one worker. The counts are since it started. It brings the figures about its queue
/// and its stacks up to date about every millisecond, between tasks, and as it falls idle.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkerMetrics {
    /// Tasks that have waited and not ended. One that moves counts where it ran a moment ago.
    pub tasks_alive: u64,
    /// Tasks that have had their first run here, up to a wait or their end, or been dropped unrun.
    pub tasks_started: u64,
    /// Tasks that had been cancelled when they ended, for any reason. The next two are among them.
    pub tasks_cancelled: u64,
    /// Tasks that overload control has shed.
    pub tasks_shed: u64,
    /// Tasks that did not start because no stack could be had.
    pub tasks_out_of_stacks: u64,
    /// Tasks that it has taken from other workers.
    pub steals: u64,
    /// Tasks that could run, and wait for their turn.
    pub queue_length: u64,
    /// How long it last took to come to all that it had queued, or has been taking so far if that
    /// is longer. Zero while it is idle.
    pub queue_delay: Duration,
    /// The time that it has not spent spinning or asleep.
    pub busy_time: Duration,
    /// Stacks that it has lent to tasks. Only the total is exact if tasks are migratable.
    pub stacks_in_use: u64,
    /// Stacks that it keeps for the next tasks.
    pub stacks_pooled: u64,
}

impl Processor {
    /// The total, and each worker's.
    pub(crate) fn worker_metrics(&self) -> (WorkerMetrics, Vec<WorkerMetrics>) {
        Worker::with(|worker| worker.publish_lengths());
        let workers: Vec<_> = self.peers.iter().map(|peer| self.metrics_of(peer)).collect();
        let sum = |figure: fn(&WorkerMetrics) -> u64| workers.iter().map(figure).sum();
        let in_use = |peer: &Peer| peer.counters.gauges.stacks_in_use.load(Relaxed);
        let total = WorkerMetrics {
            tasks_alive: sum(|worker| worker.tasks_alive),
            tasks_started: sum(|worker| worker.tasks_started),
            tasks_cancelled: sum(|worker| worker.tasks_cancelled),
            tasks_shed: sum(|worker| worker.tasks_shed),
            tasks_out_of_stacks: sum(|worker| worker.tasks_out_of_stacks),
            steals: sum(|worker| worker.steals),
            queue_length: sum(|worker| worker.queue_length),
            queue_delay: workers.iter().map(|worker| worker.queue_delay).max().unwrap_or_default(),
            busy_time: workers.iter().map(|worker| worker.busy_time).sum(),
            stacks_in_use: self.peers.iter().map(in_use).sum::<i64>().try_into().unwrap_or(0),
            stacks_pooled: sum(|worker| worker.stacks_pooled),
        };
        (total, workers)
    }

    /// Of the tasks that have ended and those that are waiting, if stacks are being measured.
    pub(crate) fn stack_use(&self) -> StackDepths {
        if self.config.measure_stacks {
            let entries = self.census();
            let tasks: Vec<_> = entries.iter().filter_map(|entry| entry.task.as_ref()).collect();
            visit_stacks(&tasks, |index, fiber| {
                // SAFETY: the fiber is valid during the visit.
                let depth = unsafe { (fiber.depth(), fiber.spec().size) };
                self.record_stack_depth(tasks[index].site, depth);
            });
        }
        lock(&self.deepest_stacks).clone()
    }

    fn metrics_of(&self, peer: &Peer) -> WorkerMetrics {
        let (counters, gauges) = (&peer.counters, &peer.counters.gauges);
        let queue_length = peer.queue.len() + gauges.queued.load(Relaxed);
        WorkerMetrics {
            tasks_alive: peer.live_tasks().len().into(),
            tasks_started: counters.listed.get() + counters.ended_unlisted.get(),
            tasks_cancelled: counters.cancelled.get(),
            tasks_shed: counters.shed.get() + counters.shed_on_injection.get(),
            tasks_out_of_stacks: counters.out_of_stacks.get(),
            steals: counters.steals.get(),
            queue_length: queue_length.into(),
            queue_delay: gauges.queue_delay(self.now(), queue_length > 0),
            busy_time: gauges.busy_time(|| self.now()),
            stacks_in_use: gauges.stacks_in_use.load(Relaxed).try_into().unwrap_or(0),
            stacks_pooled: gauges.pooled_stacks.load(Relaxed).into(),
        }
    }
}
