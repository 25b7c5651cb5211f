//! Makes sure that a task behind a busy worker is noticed, without waking anybody for each spawn.
//!
//! While a queue holds tasks and a worker sleeps, one sleeper is the *watcher*: it only dozes,
//! and looks at every queue between naps. Whoever queues a task just reads whether there is one.
//!
//! All orderings are SeqCst. One side queues a task and then reads these fields; the other
//! changes them and then reads the queues; and one of the two has to see the other.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::Processor;
use super::state::WorkerIndex;
use crate::support::atomic::{AtomicU32, fence};

/// How long after being called the watcher takes its first look, and its first nap.
pub(super) const FIRST_NAP: Duration = Duration::from_micros(50);

const NOBODY: u32 = u32::MAX;

/// Written only when a worker goes to sleep, wakes, or is called to watch.
pub(super) struct Watch {
    sleepers: AtomicU32,
    watcher: AtomicU32,
}

impl Watch {
    pub(super) fn new() -> Self {
        Self { sleepers: AtomicU32::new(0), watcher: AtomicU32::new(NOBODY) }
    }

    #[inline]
    pub(super) fn is_kept_by(&self, worker: WorkerIndex) -> bool {
        self.watcher.load(SeqCst) == u32::from(worker)
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.watcher.load(SeqCst) == NOBODY
    }

    fn try_assign(&self, worker: WorkerIndex) -> bool {
        self.watcher.compare_exchange(NOBODY, worker.into(), SeqCst, SeqCst).is_ok()
    }

    fn relieve(&self, worker: WorkerIndex) {
        let _ = self.watcher.compare_exchange(worker.into(), NOBODY, SeqCst, SeqCst);
    }
}

impl Processor {
    /// To be called after queueing a task that its worker may not get to soon.
    #[inline]
    pub(super) fn ensure_watcher(&self) {
        if self.watch.is_vacant() && self.watch.sleepers.load(SeqCst) > 0 {
            self.call_watcher(FIRST_NAP);
        }
    }

    #[cold]
    fn call_watcher(&self, delay: Duration) {
        for (index, peer) in (0..).zip(&self.peers) {
            if !peer.is_asleep() {
                continue;
            }
            if !self.watch.try_assign(index) {
                return;
            }
            if peer.is_asleep() {
                return peer.reactor.wake_within(delay);
            }
            // It woke in between, and may have gone to work without noticing. Whoever saw the
            // watch taken meanwhile relies on us, as does a worker that fell asleep behind us.
            self.watch.relieve(index);
            return self.call_watcher(delay);
        }
    }

    /// To be called after queueing a task on a worker other than the caller.
    pub(super) fn announce_task(&self, worker: WorkerIndex) {
        self.rouse(worker);
        // An idle worker will come to it at once, and sees to the watch as it does.
        fence(SeqCst);
        if self.peer(worker).is_busy() {
            self.ensure_watcher();
        }
    }

    /// Wakes `worker` if it sleeps.
    #[inline]
    pub(super) fn rouse(&self, worker: WorkerIndex) {
        if self.peer(worker).is_asleep() && self.end_sleep(worker) {
            self.peer(worker).reactor.wake();
        }
    }

    pub(super) fn begin_sleep(&self, worker: WorkerIndex) {
        // Counted first, so that whoever ends the sleep does not take the count below zero.
        self.watch.sleepers.fetch_add(1, SeqCst);
        self.peer(worker).set_asleep();
    }

    pub(super) fn end_sleep(&self, worker: WorkerIndex) -> bool {
        let ended = self.peer(worker).end_sleep();
        if ended {
            self.watch.sleepers.fetch_sub(1, SeqCst);
        }
        ended
    }

    /// For a worker between `begin_sleep` and its sleep: whether it has to watch.
    pub(super) fn must_watch(&self, worker: WorkerIndex) -> bool {
        self.watch.relieve(worker);
        self.watch.is_vacant() && self.may_have_tasks() && self.watch.try_assign(worker)
    }

    /// For the watcher, when it goes back to work.
    pub(super) fn pass_watch_on(&self, worker: WorkerIndex) {
        self.watch.relieve(worker);
        let others_queue =
            |(index, peer): (_, &super::peer::Peer)| index != worker && peer.queue.may_have_tasks();
        if self.watch.sleepers.load(SeqCst) > 0 && (0..).zip(&self.peers).any(others_queue) {
            self.call_watcher(Duration::ZERO);
        }
    }

    fn may_have_tasks(&self) -> bool {
        self.peers.iter().any(|peer| peer.queue.may_have_tasks())
    }

    /// Changes whenever a task is queued.
    pub(super) fn arrivals(&self) -> u32 {
        self.peers.iter().fold(0, |sum, peer| sum.wrapping_add(peer.queue.next_ticket()))
    }
}
