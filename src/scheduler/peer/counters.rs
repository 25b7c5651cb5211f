//! What a worker counts, for shutdown and for metrics.

use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::gauges::Gauges;
use crate::support::atomic::{AtomicPtr, AtomicU64};

/// A count with one writer at a time, which therefore needs no read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn increment(&self) {
        // Release: whoever sees that a task has ended also sees the spawns that it made.
        self.0.store(self.0.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    /// Tasks spawned by this worker's tasks.
    pub(crate) spawned: Counter,
    /// Tasks spawned into this worker's queue from outside. Written under the queue's lock.
    pub(crate) injected: Counter,
    /// Those of them that found the queue too long. Written under its lock.
    pub(crate) shed_on_injection: Counter,
    /// A task that runs straight through changes only `ended_unlisted`.
    pub(crate) listed: Counter,
    pub(crate) ended_listed: Counter,
    pub(crate) ended_unlisted: Counter,
    /// Those that had been cancelled when they ended.
    pub(crate) cancelled: Counter,
    pub(crate) steals: Counter,
    pub(crate) shed: Counter,
    pub(crate) out_of_stacks: Counter,
    /// The spawn site of the running task, if it is not listed. Relaxed: points to a static.
    unlisted_site: AtomicPtr<Location<'static>>,
    pub(crate) gauges: Gauges,
}

impl Counters {
    #[inline]
    pub(crate) fn set_unlisted_site(&self, site: Option<&'static Location<'static>>) {
        self.unlisted_site.store(site.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
    }

    pub(crate) fn unlisted_site(&self) -> Option<&'static Location<'static>> {
        // SAFETY: null, or a `&'static`.
        unsafe { self.unlisted_site.load(Relaxed).as_ref() }
    }
}
