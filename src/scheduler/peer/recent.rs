//! Counts a worker's *recent* tasks: the live ones that ran in this epoch or the one before.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Peer;
use crate::reactor::Deadline;
use crate::scheduler::task::{OwnedTask, TaskView, WorkerIndex};

/// The number of a span of 2²³ ns, which is about 8 ms. It wraps.
#[derive(Clone, Copy)]
pub(crate) struct Epoch(u32);

impl Epoch {
    const SHIFT: u32 = 23;

    /// How much too short [`age`](Self::age) can be.
    pub(crate) const PRECISION: Duration = Duration::from_nanos(2 << Self::SHIFT);

    fn at(time: Deadline) -> Self {
        Self((time.as_nanos() >> Self::SHIFT) as u32)
    }

    /// The epoch in which a listed task last ran.
    pub(crate) fn of(task: &TaskView) -> Self {
        Self(task.stamp.load(Relaxed))
    }

    /// Whether both lie in one run of 128 epochs, which is about a second.
    pub(crate) fn is_same_second(self, other: Self) -> bool {
        self.0 / 128 == other.0 / 128
    }

    /// The time since this epoch ended, in whole epochs.
    pub(crate) fn age(self, now: Deadline) -> Duration {
        let epochs = Self::at(now).0.wrapping_sub(self.0).cast_signed().saturating_sub(1).max(0);
        Duration::from_nanos((epochs as u64) << Self::SHIFT)
    }
}

/// The count, below its epoch. Relaxed: it only guides placement.
#[derive(Default)]
pub(super) struct Published(AtomicU64);

impl Published {
    /// A worker that sleeps does not age its count, so the reader does.
    pub(super) fn get(&self, now: Deadline, busy: bool) -> u32 {
        let word = self.0.load(Relaxed);
        if busy || Epoch((word >> 32) as u32).age(now).is_zero() { word as u32 } else { 0 }
    }
}

/// The worker's own side of the count.
pub(crate) struct RecentTasks<'p> {
    published: &'p Published,
    epoch: Cell<Epoch>,
    /// The `recent_mark` of a task that is counted in `current`: the low half of a count of epochs,
    /// above one more than the worker's index.
    mark: Cell<u32>,
    current: Cell<u32>,
    previous: Cell<u32>,
}

const ONE_EPOCH: u32 = 1 << 16;

impl<'p> RecentTasks<'p> {
    pub(crate) fn new(peer: &'p Peer, worker: WorkerIndex) -> Self {
        let (epoch, mark) = (Epoch::at(Deadline::now()).into(), (u32::from(worker) + 1).into());
        Self { published: &peer.live.1, epoch, mark, current: 0.into(), previous: 0.into() }
    }

    #[inline]
    pub(crate) fn is_counted(&self, task: &OwnedTask) -> bool {
        task.recent_mark().get() == self.mark.get()
    }

    /// Notes in `task` that it has run in this epoch.
    pub(crate) fn stamp(&self, task: &OwnedTask) {
        task.stamp.store(self.epoch.get().0, Relaxed);
    }

    /// Counts `task` in this epoch if it `is_live`, and in no earlier one.
    pub(crate) fn recount(&self, task: &OwnedTask, is_live: bool) {
        // An ended task may run once more, and must not then pass for one that is listed.
        let mark = if is_live { self.mark.get() } else { 0 };
        // A task that last ran on another worker stays in that worker's count until it ages out.
        // Marks wrap every nine minutes, so an old one can pass for a new one.
        match self.mark.get().wrapping_sub(task.recent_mark().replace(mark)) {
            0 => self.current.update(|count| count.saturating_sub(1)),
            ONE_EPOCH => self.previous.update(|count| count.saturating_sub(1)),
            _ => {}
        }
        self.current.update(|count| count + u32::from(is_live));
        self.publish();
    }

    #[inline]
    pub(crate) fn advance_to(&self, now: Deadline) {
        let passed = Epoch::at(now).0.wrapping_sub(self.epoch.replace(Epoch::at(now)).0);
        if passed != 0 {
            self.mark.set(self.mark.get().wrapping_add(passed.wrapping_mul(ONE_EPOCH)));
            let ended = self.current.replace(0);
            self.previous.set(if passed == 1 { ended } else { 0 });
            self.publish();
        }
    }

    fn publish(&self) {
        let count = self.current.get() + self.previous.get();
        self.published.0.store(u64::from(self.epoch.get().0) << 32 | u64::from(count), Relaxed);
    }
}
