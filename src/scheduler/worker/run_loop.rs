//! A worker's loop: laps of tasks, ticks between them, and idling when there is nothing to run.

#![forbid(unsafe_code)]

use std::iter;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Worker;
use crate::context::CACHED_STACKS;
use crate::reactor::Deadline;
use crate::scheduler::balance::tuning::{BUDGET, LEAST_STARTS, PEERS_PER_LOOK, POLL_PERIOD};
use crate::scheduler::task::{OwnedTask, Stage};

impl Worker<'_> {
    #[inline(never)]
    pub(super) fn run_laps(&self) {
        loop {
            let slices = self.run_lap();
            self.count_slices(slices);
            if !self.queues.has_work() && self.idle().is_break() {
                return;
            }
        }
    }

    /// Starts the new tasks, and then runs once each task that could already run.
    #[inline(always)]
    fn run_lap(&self) -> u32 {
        let (queues, shared) = (&self.queues, &self.peer.queue);
        if self.peer.mailbox().has_mail() {
            queues.receive_mail();
        }
        // Counted first, so that a new task that yields comes after those that it has spawned.
        let (mut movable, mut pinned) = (shared.runnable_len(), queues.ready_len());
        let (local, new, lap) =
            (queues.unstarted_local_len(), shared.unstarted_len(), movable + pinned);
        if local + new > 0
            && (self.start_batch(local, lap, || queues.pop_unstarted_local())
                | self.start_batch(new, lap, || shared.pop_unstarted()))
        {
            queues.receive_mail();
            (movable, pinned) = (shared.runnable_len(), queues.ready_len());
        }
        // Those that can move go first, since nobody was called to steal a worker's only task.
        for turn in 0..movable + pinned {
            let prefetch = pinned > CACHED_STACKS;
            let task =
                if turn < movable { shared.pop_runnable() } else { queues.pop_ready(prefetch) };
            if let Some(task) = task {
                self.run_slice_inline(task, BUDGET);
            }
        }
        movable + pinned
    }

    /// Starts the `backlog` that was there as the lap began, with ticks in between. Once a task has
    /// been woken meanwhile, it stops at as many starts as the `lap` has tasks, and says so.
    #[inline(never)]
    fn start_batch(&self, backlog: u32, lap: u32, next: impl Fn() -> Option<OwnedTask>) -> bool {
        let (spawned, mut woken) = (|| self.peer.counters.spawned.get(), false);
        for (started, task) in (1..=backlog).zip(iter::from_fn(next)) {
            let (before, brief) = (spawned(), self.lifecycle.is_brief(&task));
            match self.balancer.try_hand_over(task, brief, self.ticker.now()) {
                Ok(peer) => self.processor.announce_task(peer),
                Err(task) => self.run_slice(task, BUDGET),
            }
            // A task that has spent its budget on children is the root of a tree of joins. Opening
            // only one of those in each lap keeps fork-join depth first, and its stacks few.
            let (is_root, queued) =
                (spawned() > before && self.budget.is_overdrawn(), self.queues.len());
            self.count_slices(1);
            woken |= self.queues.len() > queued || self.peer.mailbox().has_mail();
            if is_root || (woken && started >= lap.max(LEAST_STARTS)) {
                return !is_root;
            }
        }
        false
    }

    #[inline(always)]
    fn count_slices(&self, slices: u32) {
        self.heartbeat.add_slices(slices);
        if self.ticker.count(slices) {
            self.tick();
        }
    }

    /// What a busy worker does every few microseconds.
    #[inline(never)]
    fn tick(&self) {
        let now = self.ticker.begin_tick();
        if self.meter.tick(now) {
            self.publish_lengths();
        }
        self.serve_due(POLL_PERIOD);
        if self.queues.len() > 0
            && self.peer.queue.unstarted_len() == 0
            && self.ticker.takes_turn_to_steal()
            && let Some(task) = self.balancer.try_steal(1, now)
        {
            self.run_stolen(task);
        }
    }

    /// Does what is due at the last reading of the clock.
    pub(super) fn serve_due(&self, poll_period: Duration) {
        let now = self.ticker.now();
        self.lifecycle.advance_to(now);
        self.ticker.serve(poll_period);
        if now >= self.stacks.due() {
            self.tidy(now);
        }
    }

    #[cold]
    fn tidy(&self, now: Deadline) {
        while let Some(task) = self.stacks.pop_starved() {
            self.queues.push_ready(task);
        }
        if self.stacks.tidy(self.queues.home(), now) {
            self.records.clear();
        }
        self.publish_lengths();
    }

    pub(in crate::scheduler) fn publish_lengths(&self) {
        let queued = self.queues.ready_len() + self.queues.unstarted_local_len();
        self.peer.counters.gauges.queued.store(queued, Relaxed);
        self.stacks.publish();
    }

    /// Says whether the theft paid.
    fn run_stolen(&self, task: OwnedTask) -> bool {
        let (is_new, live) = (task.stage().get() == Stage::Unstarted, self.peer.live_tasks().len());
        let start = self.ticker.read_clock();
        self.run_slice(task, BUDGET);
        let end = self.ticker.read_clock();
        let only_waited = is_new && self.peer.live_tasks().len() > live && self.queues.len() == 0;
        let paid = self.balancer.record_theft(end.since(start), only_waited, end);
        if self.peer.queue.len() > 0 {
            self.processor.ensure_searcher();
        }
        paid
    }

    /// Returns when there is work, or breaks when the processor has stopped.
    #[inline(never)]
    fn idle(&self) -> ControlFlow<()> {
        let Self { processor, queues, ticker, idler, .. } = self;
        if idler.poll_before_idling(ticker, queues) {
            return ControlFlow::Continue(());
        }
        self.meter.set_idle(ticker.read_clock());
        self.publish_lengths();
        self.peer.set_idle();
        let serve = |now| {
            ticker.set_now(now);
            self.serve_due(Duration::ZERO);
        };
        let steal = |peers| self.balancer.try_steal(peers, ticker.now());
        let mut stolen = idler.spin(queues, serve, || steal(PEERS_PER_LOOK));
        while stolen.is_none() && !queues.has_work() {
            processor.stop_if_drained();
            if processor.has_stopped() {
                return ControlFlow::Break(());
            }
            idler.sleep(ticker, queues, ticker.reactor().next_timer().min(self.stacks.due()));
            self.serve_due(Duration::MAX);
            if !queues.has_work() && processor.is_searcher(self.index()) {
                stolen = idler.search(ticker, queues, || steal(usize::MAX));
            }
        }
        self.go_to_work(stolen.is_some());
        if let Some(task) = stolen {
            self.count_slices(1);
            if self.run_stolen(task) {
                idler.record_paying_theft();
            }
        }
        ControlFlow::Continue(())
    }

    /// With `before_queue`, something else is about to run ahead of the worker's queue.
    pub(super) fn go_to_work(&self, before_queue: bool) {
        self.peer.set_busy();
        self.processor.watchdog.wake();
        self.meter.set_busy(self.ticker.now());
        self.stacks.plan_tidying(self.ticker.now());
        if self.processor.is_searcher(self.index()) {
            self.processor.pass_search_on(self.index());
        }
        // Those who queued tasks while this worker was idle left it to call a searcher.
        let queued = self.peer.queue.len();
        if queued > 0 && queued + self.queues.ready_len() + u32::from(before_queue) > 1 {
            self.processor.ensure_searcher();
        }
    }
}
