//! A worker as other threads see it. Parts with different writers have a cache line each.

use std::panic::Location;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam_utils::CachePadded;

use super::inspect::{Gauges, PulseSlot};
use super::mailbox::Mailbox;
use super::placement::Load;
use super::queue::SharedQueue;
use super::roster::Roster;
use super::state::WorkerIndex;
use super::warmth::PublishedWarmth;
use crate::reactor::{Deadline, Reactor};
use crate::support::atomic::{AtomicPtr, AtomicU8, AtomicU64, fence};

const BUSY: u8 = 0;
/// Spinning, or on its way into or out of sleep.
const IDLE: u8 = 1;
const ASLEEP: u8 = 2;

pub(super) struct Peer {
    door: CachePadded<Door>,
    pub(super) queue: CachePadded<SharedQueue>,
    pub(super) load: CachePadded<LiveLoad>,
    pub(super) tally: CachePadded<Tally>,
    pub(super) reactor: Arc<Reactor>,
    pub(super) pulse: PulseSlot,
}

/// What a thread that wakes one of the worker's tasks touches.
struct Door {
    mailbox: Mailbox,
    status: AtomicU8,
}

pub(super) struct LiveLoad {
    pub(super) roster: Roster,
    pub(super) warmth: PublishedWarmth,
}

/// A count with one writer at a time, which therefore needs no read-modify-write.
#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(super) fn increment(&self) {
        // Release: whoever sees that a task has ended also sees the spawns that it made.
        self.0.store(self.0.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// Tasks spawned by this worker's tasks.
    pub(super) spawned: Counter,
    /// Tasks spawned into this worker's queue from outside. Written under the queue's lock.
    pub(super) injected: Counter,
    /// Those of them that found the queue too long. Written under its lock.
    pub(super) shed_on_injection: Counter,
    /// A task that runs straight through changes only `ended_unlisted`.
    pub(super) enlisted: Counter,
    pub(super) ended_listed: Counter,
    pub(super) ended_unlisted: Counter,
    /// Those that had been cancelled when they ended.
    pub(super) cancelled: Counter,
    pub(super) steals: Counter,
    pub(super) shed: Counter,
    pub(super) out_of_stacks: Counter,
    /// The spawn site of the running task, if it is in no roster. Relaxed: points to a static.
    unlisted_site: AtomicPtr<Location<'static>>,
    pub(super) gauges: Gauges,
}

impl Tally {
    #[inline]
    pub(super) fn set_unlisted_site(&self, site: Option<&'static Location<'static>>) {
        self.unlisted_site.store(site.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    pub(super) fn unlisted_site(&self) -> Option<&'static Location<'static>> {
        // SAFETY: null, or a `&'static`.
        unsafe { self.unlisted_site.load(Relaxed).as_ref() }
    }
}

impl Peer {
    pub(super) fn new(index: WorkerIndex, reactor: Arc<Reactor>) -> Self {
        let door = Door { mailbox: Mailbox::default(), status: AtomicU8::new(IDLE) };
        let load = LiveLoad { roster: Roster::new(), warmth: PublishedWarmth::default() };
        Self {
            door: door.into(),
            queue: SharedQueue::new(index).into(),
            load: load.into(),
            tally: CachePadded::default(),
            reactor,
            pulse: PulseSlot::default(),
        }
    }

    #[inline]
    pub(super) fn mailbox(&self) -> &Mailbox {
        &self.door.mailbox
    }

    /// For the worker itself. Release: see `load`.
    #[inline]
    pub(super) fn set_idle(&self) {
        self.door.status.store(IDLE, Release);
    }

    /// For the worker itself, which then looks at its queue. Whoever pushes there looks at the
    /// status after a fence too, so one of the two sees the other.
    #[inline]
    pub(super) fn set_busy(&self) {
        self.door.status.store(BUSY, Relaxed);
        fence(SeqCst);
    }

    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        self.door.status.load(Acquire) == BUSY
    }

    // The three below are SeqCst: a worker says that it sleeps and then looks for work, while
    // others leave work and then look whether it sleeps.

    pub(super) fn set_asleep(&self) {
        self.door.status.store(ASLEEP, SeqCst);
    }

    #[inline]
    pub(super) fn is_asleep(&self) -> bool {
        self.door.status.load(SeqCst) == ASLEEP
    }

    /// Says whether the caller is the one that ended the sleep.
    pub(super) fn end_sleep(&self) -> bool {
        self.door.status.compare_exchange(ASLEEP, IDLE, SeqCst, SeqCst).is_ok()
    }

    /// Read in the order in which a starting task passes through them, so that it is missed in
    /// all of them only if the worker is seen to be busy.
    pub(super) fn load(&self, now: Deadline) -> Load {
        let unstarted = self.queue.unstarted_len();
        let runnable = self.queue.runnable_len();
        let busy = self.is_busy();
        let warm = self.load.warmth.get(now, busy);
        Load { unstarted, runnable, busy, warm, live: self.load.roster.len() }
    }
}
