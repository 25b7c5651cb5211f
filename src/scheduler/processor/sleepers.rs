//! Workers that sleep, and how a task behind a busy worker is noticed without a wake-up for each.
//!
//! While a queue holds tasks and a worker sleeps, one sleeper is the *searcher*: it takes only short
//! naps, and looks at every queue in between. Whoever queues a task just reads whether there is one.
//!
//! All orderings are SeqCst. One side queues a task and then reads these fields; the other
//! changes them and then reads the queues; and one of the two has to see the other.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::Processor;
use crate::scheduler::balance::tuning::FIRST_NAP;
use crate::scheduler::peer::Peer;
use crate::scheduler::task::WorkerIndex;
use crate::support::atomic::{AtomicU32, fence};

const NOBODY: u32 = u32::MAX;

/// Written only when a worker goes to sleep, wakes, or is called to search.
pub(super) struct Sleepers {
    count: AtomicU32,
    searcher: AtomicU32,
}

impl Sleepers {
    pub(super) fn new() -> Self {
        Self { count: AtomicU32::new(0), searcher: AtomicU32::new(NOBODY) }
    }

    fn try_appoint(&self, worker: WorkerIndex) -> bool {
        self.searcher.compare_exchange(NOBODY, worker.into(), SeqCst, SeqCst).is_ok()
    }

    fn relieve(&self, worker: WorkerIndex) {
        let _ = self.searcher.compare_exchange(worker.into(), NOBODY, SeqCst, SeqCst);
    }
}

impl Processor {
    #[inline]
    pub(in crate::scheduler) fn is_searcher(&self, worker: WorkerIndex) -> bool {
        self.sleepers.searcher.load(SeqCst) == u32::from(worker)
    }

    /// To be called after queueing a task that its worker may not get to soon.
    #[inline]
    pub(in crate::scheduler) fn ensure_searcher(&self) {
        if self.sleepers.searcher.load(SeqCst) == NOBODY && self.sleepers.count.load(SeqCst) > 0 {
            self.call_searcher(FIRST_NAP);
        }
    }

    #[cold]
    fn call_searcher(&self, delay: Duration) {
        while let Some((index, peer)) = (0..).zip(&self.peers).find(|(_, peer)| peer.is_asleep())
            && self.sleepers.try_appoint(index)
        {
            if peer.is_asleep() {
                return peer.reactor.wake_within(delay);
            }
            // It woke in between, and may have gone to work without noticing. Whoever saw that there
            // was a searcher meanwhile relies on us, as does a worker that fell asleep behind us.
            self.sleepers.relieve(index);
        }
    }

    /// To be called after queueing a task on a worker other than the caller.
    pub(in crate::scheduler) fn announce_task(&self, worker: WorkerIndex) {
        self.wake_worker(worker);
        // An idle worker will come to the task at once, and calls a searcher if it has to.
        fence(SeqCst);
        if self.peer(worker).is_busy() {
            self.ensure_searcher();
        }
    }

    #[inline]
    pub(in crate::scheduler) fn wake_worker(&self, worker: WorkerIndex) {
        if self.peer(worker).is_asleep() && self.end_sleep(worker) {
            self.peer(worker).reactor.wake();
        }
    }

    pub(in crate::scheduler) fn begin_sleep(&self, worker: WorkerIndex) {
        // Counted first, so that whoever ends the sleep does not take the count below zero.
        self.sleepers.count.fetch_add(1, SeqCst);
        self.peer(worker).set_asleep();
    }

    /// Says whether the caller is the one that ended the sleep.
    pub(in crate::scheduler) fn end_sleep(&self, worker: WorkerIndex) -> bool {
        self.peer(worker).end_sleep().then(|| self.sleepers.count.fetch_sub(1, SeqCst)).is_some()
    }

    /// For a worker between `begin_sleep` and its sleep: whether it has to be the searcher.
    pub(in crate::scheduler) fn must_search(&self, worker: WorkerIndex) -> bool {
        self.sleepers.relieve(worker);
        self.sleepers.searcher.load(SeqCst) == NOBODY
            && self.peers.iter().any(|peer| peer.queue.may_have_tasks())
            && self.sleepers.try_appoint(worker)
    }

    /// For the searcher, when it goes back to work.
    pub(in crate::scheduler) fn pass_search_on(&self, worker: WorkerIndex) {
        self.sleepers.relieve(worker);
        let has_tasks = |(index, peer): (_, &Peer)| index != worker && peer.queue.may_have_tasks();
        if self.sleepers.count.load(SeqCst) > 0 && (0..).zip(&self.peers).any(has_tasks) {
            self.call_searcher(Duration::ZERO);
        }
    }

    /// Grows by one, and wraps, whenever a task is queued.
    pub(in crate::scheduler) fn arrivals(&self) -> u32 {
        self.peers.iter().fold(0, |sum, peer| sum.wrapping_add(peer.queue.next_ticket()))
    }
}
