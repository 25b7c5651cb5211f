//! A worker's figures that are not counts.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use std::time::Duration;

use super::Peer;
use crate::reactor::Deadline;

/// How often a busy worker brings its gauges up to date.
const PERIOD: Duration = Duration::from_millis(1);

/// Written by the worker alone. Relaxed: each stands by itself, and is only reported.
#[derive(Default)]
pub(crate) struct Gauges {
    /// The lowest bit says whether the worker is busy. Above it is the sum of the times at which it
    /// has fallen idle, less the sum of those at which it has become busy.
    busy: AtomicI64,
    /// In nanoseconds, as the last probe found it.
    queue_delay: AtomicU64,
    /// When the probe that is under way began, or the next is due. Zero while the worker is idle.
    probe_start: AtomicU64,
    /// The tasks in the worker's private queues.
    pub(crate) queued: AtomicU32,
    pub(crate) pooled_stacks: AtomicU32,
    /// Stacks that the worker has mapped, less those that it has freed or pooled. A migratable task
    /// takes its stack along, so this can be negative.
    pub(crate) stacks_in_use: AtomicI64,
}

/// A time in the form in which it is added to `Gauges::busy`.
fn shifted(time: Deadline) -> i64 {
    time.as_nanos().cast_signed() << 1
}

impl Gauges {
    pub(crate) fn busy_time(&self, now: impl FnOnce() -> Deadline) -> Duration {
        let busy = self.busy.load(Relaxed);
        let nanos = busy.wrapping_add(if busy & 1 == 1 { shifted(now()) } else { 0 }) >> 1;
        Duration::from_nanos(nanos.max(0).cast_unsigned())
    }

    /// A worker that is stuck does not get to begin its probe, and has been late since it was due.
    pub(crate) fn queue_delay(&self, now: Deadline, has_queue: bool) -> Duration {
        let start = Some(self.probe_start.load(Relaxed)).filter(|&start| start != 0 && has_queue);
        let so_far = start.map_or(0, |start| now.as_nanos().saturating_sub(start));
        Duration::from_nanos(self.queue_delay.load(Relaxed).max(so_far))
    }
}

/// The worker's own side of its gauges.
///
/// Queueing delay is measured without a clock reading for each task: now and then a *probe* notes
/// what is queued, and ends when all of that has had its turn.
pub(crate) struct Meter<'p> {
    peer: &'p Peer,
    due: Cell<Deadline>,
    /// The ticket that the shared queue was about to issue when the probe began.
    probe: Cell<Option<u32>>,
}

impl<'p> Meter<'p> {
    pub(crate) fn new(peer: &'p Peer) -> Self {
        Self { peer, due: Cell::new(Deadline::PAST), probe: Cell::new(None) }
    }

    /// To be called in turn with `set_idle`.
    #[inline]
    pub(crate) fn set_busy(&self, now: Deadline) {
        let gauges = &self.peer.counters.gauges;
        gauges.busy.store(gauges.busy.load(Relaxed).wrapping_sub(shifted(now)) | 1, Relaxed);
        gauges.probe_start.store(now.as_nanos().max(1), Relaxed);
    }

    #[inline]
    pub(crate) fn set_idle(&self, now: Deadline) {
        let gauges = &self.peer.counters.gauges;
        gauges.busy.store(gauges.busy.load(Relaxed).wrapping_add(shifted(now)) & !1, Relaxed);
        self.probe.set(None);
        gauges.probe_start.store(0, Relaxed);
        gauges.queue_delay.store(0, Relaxed);
    }

    /// To be called between laps. Says whether the other gauges are due too.
    #[inline]
    pub(crate) fn tick(&self, now: Deadline) -> bool {
        if now < self.due.get() {
            return false;
        }
        let (gauges, queue) = (&self.peer.counters.gauges, &self.peer.queue);
        match self.probe.get() {
            None => {
                self.probe.set(Some(queue.next_ticket()));
                gauges.probe_start.store(now.as_nanos().max(1), Relaxed);
            }
            Some(ticket) if !queue.has_older_than(ticket) => {
                let start = gauges.probe_start.swap(now.plus(PERIOD).as_nanos(), Relaxed);
                gauges.queue_delay.store(now.as_nanos().saturating_sub(start), Relaxed);
                self.probe.set(None);
                self.due.set(now.plus(PERIOD));
            }
            Some(_) => {}
        }
        true
    }
}
