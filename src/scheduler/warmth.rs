//! Counts a worker's *warm* tasks: the live ones that ran in this period or the one before.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Header;
use super::state::WorkerIndex;
use crate::reactor::Deadline;

/// A period is 2²³ ns, about 8 ms.
const PERIOD_SHIFT: u32 = 23;

fn period(now: Deadline) -> u32 {
    (now.as_nanos() >> PERIOD_SHIFT) as u32
}

/// The roster is ordered by spans of this many bits' worth of periods, about a second each.
const SECOND_SHIFT: u32 = 7;

/// Whether two periods lie in the same one of those.
pub(super) fn is_same_second(a: u32, b: u32) -> bool {
    a >> SECOND_SHIFT == b >> SECOND_SHIFT
}

/// How much too short [`since_period`] can be.
pub(super) const VAGUENESS: Duration = Duration::from_nanos(2 << PERIOD_SHIFT);

/// The time since `earlier` ended, in whole periods.
pub(super) fn since_period(earlier: u32, now: Deadline) -> Duration {
    let periods = period(now).wrapping_sub(earlier).cast_signed().saturating_sub(1).max(0);
    Duration::from_nanos((periods as u64) << PERIOD_SHIFT)
}

/// The count and its period. Relaxed: it only guides placement.
#[derive(Default)]
pub(super) struct PublishedWarmth(AtomicU64);

impl PublishedWarmth {
    /// A worker that sleeps does not age its count, so the reader does.
    pub(super) fn get(&self, now: Deadline, busy: bool) -> u32 {
        let word = self.0.load(Relaxed);
        let age = period(now).wrapping_sub((word >> 32) as u32).cast_signed();
        if busy || age < 2 { word as u32 } else { 0 }
    }
}

pub(super) struct Warmth {
    period: Cell<u32>,
    /// What `Header::warm_mark` holds for a task that is counted in `current`: the low half of
    /// the period, and the worker. Never zero.
    mark: Cell<u32>,
    current: Cell<u32>,
    previous: Cell<u32>,
}

const ONE_PERIOD: u32 = 1 << 16;

impl Warmth {
    pub(super) fn new(worker: WorkerIndex) -> Self {
        let mark = Cell::new(u32::from(worker) + 1);
        Self {
            period: Cell::new(period(Deadline::now())),
            mark,
            current: Cell::new(0),
            previous: Cell::new(0),
        }
    }

    pub(super) fn period(&self) -> u32 {
        self.period.get()
    }

    #[inline]
    pub(super) fn is_counted(&self, task: &Header) -> bool {
        task.warm_mark.get() == self.mark.get()
    }

    pub(super) fn count(&self, task: &Header, published: &PublishedWarmth) {
        self.uncount(task);
        task.warm_mark.set(self.mark.get());
        task.stamp.store(self.period.get(), Relaxed);
        self.current.set(self.current.get() + 1);
        self.publish(published);
    }

    pub(super) fn forget(&self, task: &Header, published: &PublishedWarmth) {
        self.uncount(task);
        self.publish(published);
    }

    /// A task that last ran on another worker stays in that one's count until it ages out.
    fn uncount(&self, task: &Header) {
        let count = match self.mark.get().wrapping_sub(task.warm_mark.replace(0)) {
            0 => &self.current,
            ONE_PERIOD => &self.previous,
            _ => return,
        };
        // Marks wrap every nine minutes, so an old one can pass for a new one.
        count.set(count.get().saturating_sub(1));
    }

    #[inline]
    pub(super) fn age(&self, now: Deadline, published: &PublishedWarmth) {
        let passed = period(now).wrapping_sub(self.period.get());
        if passed != 0 {
            self.period.set(period(now));
            self.mark.set(self.mark.get().wrapping_add(passed.wrapping_mul(ONE_PERIOD)));
            let ended = self.current.replace(0);
            self.previous.set(if passed == 1 { ended } else { 0 });
            self.publish(published);
        }
    }

    fn publish(&self, published: &PublishedWarmth) {
        let count = self.current.get() + self.previous.get();
        published.0.store(u64::from(self.period.get()) << 32 | u64::from(count), Relaxed);
    }
}
