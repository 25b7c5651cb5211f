//! A worker as other threads see it. Parts with different writers have a cache line each.

mod counters;
mod gauges;
mod heartbeat;
mod recent;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam_utils::CachePadded;

pub(crate) use self::counters::{Counter, Counters};
pub(crate) use self::gauges::Meter;
pub(crate) use self::heartbeat::{Beat, Heartbeat};
pub(crate) use self::recent::{Epoch, RecentTasks};
use super::queue::{LiveTasks, Mailbox, SharedQueue};
use super::task::WorkerIndex;
use crate::reactor::{Deadline, Reactor};
use crate::support::atomic::{AtomicU8, fence};

const BUSY: u8 = 0;
/// Spinning, or on its way into or out of sleep.
const IDLE: u8 = 1;
const ASLEEP: u8 = 2;

pub(crate) struct Peer {
    /// With the status, it is all that a thread touches to wake one of the worker's tasks.
    mailbox_and_status: CachePadded<(Mailbox, AtomicU8)>,
    pub(crate) queue: CachePadded<SharedQueue>,
    live: CachePadded<(LiveTasks, recent::Published)>,
    pub(crate) counters: CachePadded<Counters>,
    pub(crate) reactor: Arc<Reactor>,
    pub(crate) heartbeat: heartbeat::Slot,
}

impl Peer {
    pub(crate) fn new(processor_id: usize, index: WorkerIndex, reactor: Arc<Reactor>) -> Self {
        Self {
            mailbox_and_status: (Mailbox::default(), AtomicU8::new(IDLE)).into(),
            queue: SharedQueue::new(processor_id, index).into(),
            live: (LiveTasks::new(index), Default::default()).into(),
            counters: CachePadded::default(),
            reactor,
            heartbeat: Default::default(),
        }
    }

    #[inline]
    pub(crate) fn mailbox(&self) -> &Mailbox {
        &self.mailbox_and_status.0
    }

    #[inline]
    fn status(&self) -> &AtomicU8 {
        &self.mailbox_and_status.1
    }

    #[inline]
    pub(crate) fn live_tasks(&self) -> &LiveTasks {
        &self.live.0
    }

    /// How many of its live tasks ran in this epoch or the one before.
    pub(crate) fn recent_tasks(&self, now: Deadline) -> u32 {
        self.live.1.get(now, self.is_busy())
    }

    /// For the worker itself. Release: whoever sees this also sees the tasks that it has listed.
    #[inline]
    pub(crate) fn set_idle(&self) {
        self.status().store(IDLE, Release);
    }

    /// For the worker itself, which then looks at its queue. Whoever pushes there looks at the
    /// status after a fence too, so one of the two sees the other.
    #[inline]
    pub(crate) fn set_busy(&self) {
        self.status().store(BUSY, Relaxed);
        fence(SeqCst);
    }

    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.status().load(Acquire) == BUSY
    }

    // The three below are SeqCst: a worker says that it sleeps and then looks for work, while
    // others leave work and then look whether it sleeps.

    pub(crate) fn set_asleep(&self) {
        self.status().store(ASLEEP, SeqCst);
    }

    #[inline]
    pub(crate) fn is_asleep(&self) -> bool {
        self.status().load(SeqCst) == ASLEEP
    }

    /// Says whether the caller is the one that ended the sleep.
    pub(crate) fn end_sleep(&self) -> bool {
        self.status().compare_exchange(ASLEEP, IDLE, SeqCst, SeqCst).is_ok()
    }
}
