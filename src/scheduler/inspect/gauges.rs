//! A worker's figures that are not counts.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::reactor::Deadline;
use crate::scheduler::Worker;

/// How often a busy worker brings its gauges up to date.
const PERIOD: Duration = Duration::from_millis(1);

/// Written by the worker alone. Relaxed: each stands by itself, and is only reported.
#[derive(Default)]
pub(in crate::scheduler) struct Gauges {
    /// Twice the nanoseconds that it has been busy. While it is, that less twice the time at which
    /// it became so, plus one.
    busy: AtomicI64,
    /// In nanoseconds, of the last probe.
    queue_delay: AtomicU64,
    /// When the probe that is under way began, or the next one is due. Zero while it is idle.
    probe_start: AtomicU64,
    /// The tasks in its private queues.
    queued: AtomicU32,
    pooled_stacks: AtomicU32,
    /// Those that it has mapped, less those that it has freed. A task may take one elsewhere.
    stacks: AtomicI64,
}

/// The worker's own side of its gauges.
///
/// Queueing delay is measured without a clock reading for each task: now and then a *probe* notes
/// what is queued, and ends when all of that has had its turn.
pub(in crate::scheduler) struct Meter {
    due: Cell<Deadline>,
    /// The ticket that the shared queue was about to issue when the probe began.
    probe: Cell<Option<u32>>,
}

impl Meter {
    pub(in crate::scheduler) fn new() -> Self {
        Self { due: Cell::new(Deadline::PAST), probe: Cell::new(None) }
    }
}

fn doubled(time: Deadline) -> i64 {
    time.as_nanos().cast_signed().wrapping_mul(2)
}

impl Worker {
    fn gauges(&self) -> &Gauges {
        &self.peer().tally.gauges
    }

    /// To be called in turn with `meter_idle`.
    #[inline]
    pub(in crate::scheduler) fn meter_busy(&self) {
        let busy = &self.gauges().busy;
        busy.store(busy.load(Relaxed).wrapping_sub(doubled(self.now())) | 1, Relaxed);
        self.gauges().probe_start.store(self.now().as_nanos().max(1), Relaxed);
    }

    #[inline]
    pub(in crate::scheduler) fn meter_idle(&self) {
        let (gauges, now) = (self.gauges(), self.read_clock());
        gauges.busy.store(gauges.busy.load(Relaxed).wrapping_add(doubled(now)) & !1, Relaxed);
        self.meter.probe.set(None);
        gauges.probe_start.store(0, Relaxed);
        gauges.queue_delay.store(0, Relaxed);
        self.publish_lengths();
    }

    /// To be called between laps.
    #[inline]
    pub(in crate::scheduler) fn meter(&self, now: Deadline) {
        if now >= self.meter.due.get() {
            self.probe(now);
        }
    }

    #[cold]
    fn probe(&self, now: Deadline) {
        let (gauges, queue) = (self.gauges(), &self.peer().queue);
        match self.meter.probe.get() {
            None => {
                self.meter.probe.set(Some(queue.next_ticket()));
                gauges.probe_start.store(now.as_nanos().max(1), Relaxed);
                self.publish_lengths();
            }
            Some(ticket) if !queue.has_older_than(ticket) => {
                let start = gauges.probe_start.swap(now.plus(PERIOD).as_nanos(), Relaxed);
                gauges.queue_delay.store(now.as_nanos().saturating_sub(start), Relaxed);
                self.meter.probe.set(None);
                self.meter.due.set(now.plus(PERIOD));
            }
            Some(_) => self.publish_lengths(),
        }
    }

    #[inline]
    pub(in crate::scheduler) fn publish_lengths(&self) {
        let (gauges, fibers) = (self.gauges(), self.fibers.borrow());
        gauges.queued.store(self.ready.len() + self.unstarted_local.len(), Relaxed);
        let reserve = self.reserve.take();
        gauges.pooled_stacks.store(fibers.len() as u32 + u32::from(reserve.is_some()), Relaxed);
        self.reserve.set(reserve);
        // The reserve that it was given counts as its own.
        gauges.stacks.store(fibers.balance() + 1, Relaxed);
    }
}

impl Gauges {
    pub(super) fn busy_time(&self, now: impl FnOnce() -> Deadline) -> Duration {
        let busy = self.busy.load(Relaxed);
        let nanos = busy.wrapping_add(if busy & 1 == 1 { doubled(now()) } else { 0 }) / 2;
        Duration::from_nanos(nanos.max(0).cast_unsigned())
    }

    /// A worker that is stuck does not get to begin its probe, and has been late since it was due.
    pub(super) fn queue_delay(&self, now: Deadline, has_queue: bool) -> Duration {
        let start = self.probe_start.load(Relaxed);
        let so_far =
            if start == 0 || !has_queue { 0 } else { now.as_nanos().saturating_sub(start) };
        Duration::from_nanos(self.queue_delay.load(Relaxed).max(so_far))
    }

    pub(super) fn queued(&self) -> u32 {
        self.queued.load(Relaxed)
    }

    /// Those in use, which is negative if more have come with tasks than have left, and the pooled.
    pub(super) fn stacks(&self) -> (i64, u32) {
        let pooled = self.pooled_stacks.load(Relaxed);
        (self.stacks.load(Relaxed) - i64::from(pooled), pooled)
    }
}
