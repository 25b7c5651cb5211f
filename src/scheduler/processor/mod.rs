//! What a processor's threads share, and how they come to stop.

#![forbid(unsafe_code)]

mod admission;
mod blocking;
mod config;
pub(crate) mod simulation;
mod sleepers;
mod watchdog_link;

use std::collections::HashMap;
use std::io;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::CachePadded;

use self::blocking::BlockingPool;
pub(crate) use self::config::Config;
use self::sleepers::Sleepers;
use self::watchdog_link::WatchdogLink;
use super::peer::{Counters, Peer};
use super::task::{CancelReason, WorkerIndex, cancel_all};
use crate::reactor::Reactor;
use crate::support::atomic::{AtomicU8, fence};
use crate::support::os::fork_depth;
use crate::support::{ThreadSet, lock};

// The phases, in order. All accesses are SeqCst: each is paired with a flag that is read in the
// opposite order (a worker's sleep, a queue's lock, a count of tasks).
const OPEN: u8 = 0;
/// Outsiders' spawns are refused, and all tasks are being cancelled.
const CLOSING: u8 = 1;
/// No outsider's spawn is in flight, so once no task is left, none will come.
const DRAINING: u8 = 2;
const STOPPED: u8 = 3;

pub(crate) struct Processor {
    pub(crate) config: Config,
    phase: AtomicU8,
    fork_depth: u32,
    own: Weak<Self>,
    pub(super) peers: Box<[Peer]>,
    sleepers: CachePadded<Sleepers>,
    pub(super) blocking: CachePadded<BlockingPool>,
    pub(super) watchdog: CachePadded<WatchdogLink>,
    pub(super) deepest_stacks: Mutex<StackDepths>,
    /// The workers, the watchdog, and the threads of the blocking pool.
    pub(crate) threads: ThreadSet,
}

/// For each spawn site, in bytes: the greatest depth, and the size of the stack that reached it.
pub(crate) type StackDepths = HashMap<&'static Location<'static>, (usize, usize)>;

impl Processor {
    /// Has a worker for each of `reactors`, and no threads yet.
    pub(super) fn new(config: Config, reactors: impl Iterator<Item = Arc<Reactor>>) -> Arc<Self> {
        Arc::new_cyclic(|own: &Weak<Self>| Self {
            config,
            phase: AtomicU8::new(OPEN),
            fork_depth: fork_depth(),
            own: own.clone(),
            peers: (0..).zip(reactors).map(|(i, r)| Peer::new(own.as_ptr().addr(), i, r)).collect(),
            sleepers: Sleepers::new().into(),
            blocking: CachePadded::default(),
            watchdog: CachePadded::default(),
            deepest_stacks: Mutex::default(),
            threads: ThreadSet::default(),
        })
    }

    /// What its tasks give as their `processor_id`.
    #[inline]
    pub(super) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(crate) fn to_arc(&self) -> Arc<Self> {
        self.own.upgrade().expect("it is borrowed")
    }

    pub(super) fn spawn_thread(
        &self,
        suffix: impl std::fmt::Display,
        body: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let own = self.to_arc();
        #[cfg(feature = "tokio")]
        let tokio =
            self.config.tokio.clone().map_or_else(crate::support::tokio_context::shared, Ok)?;
        self.threads.spawn(format!("{}-{suffix}", self.config.name), move || {
            // Once for the thread. Guards that tasks held across their waits would not nest.
            #[cfg(feature = "tokio")]
            let _context = tokio.enter();
            body(&own);
        })
    }

    /// Whether this process is a forked child of the one that has its threads.
    pub(crate) fn is_inherited(&self) -> bool {
        self.fork_depth != fork_depth()
    }

    pub(crate) fn assert_not_inherited(&self) {
        assert!(
            !self.is_inherited(),
            "processor '{}' was started before a fork, and has no threads in this process",
            self.config.name,
        );
    }

    /// The reactor through which the calling thread, which is not a worker, should wait.
    pub(crate) fn reactor_for_this_thread(&self) -> &Arc<Reactor> {
        self.assert_not_inherited();
        &self.peer(self.worker_for_this_thread()).reactor
    }

    /// A thread keeps to one worker, which keeps its sockets in place. Threads differ in which.
    #[inline(never)]
    fn worker_for_this_thread(&self) -> WorkerIndex {
        // Relaxed: only has to count.
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Relaxed));
        (NUMBER.with(|number| *number) % self.peers.len()) as WorkerIndex
    }

    #[inline]
    pub(super) fn peer(&self, index: WorkerIndex) -> &Peer {
        &self.peers[usize::from(index)]
    }

    #[cold]
    pub(super) fn record_stack_depth(
        &self,
        site: &'static Location<'static>,
        depth: (usize, usize),
    ) {
        lock(&self.deepest_stacks)
            .entry(site)
            .and_modify(|old| *old = depth.max(*old))
            .or_insert(depth);
    }

    #[inline]
    pub(super) fn is_closing(&self) -> bool {
        self.phase.load(SeqCst) != OPEN
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.phase.load(SeqCst) == STOPPED
    }

    /// Cancels every task. The threads exit when the last one has ended.
    pub(crate) fn close(&self) {
        if self.phase.compare_exchange(OPEN, CLOSING, SeqCst, SeqCst).is_err() {
            return;
        }
        // Tasks that are not listed see the phase when they start or first wait.
        for peer in &self.peers {
            peer.queue.flush();
            cancel_all(peer.live_tasks().snapshot(), CancelReason::Shutdown);
        }
        let (running, queued) = self.blocking.jobs();
        cancel_all([running, queued].concat(), CancelReason::Shutdown);
        self.phase.store(DRAINING, SeqCst);
        self.stop_if_drained();
    }

    /// To be called by a thread that has retired tasks, before it sleeps.
    pub(super) fn stop_if_drained(&self) {
        // Of two threads that retire the last two tasks, one has to see both counts.
        fence(SeqCst);
        if self.phase.load(SeqCst) == DRAINING && self.unfinished() == 0 {
            self.phase.store(STOPPED, SeqCst);
            (0..).zip(&self.peers).for_each(|(index, _)| self.wake_worker(index));
            self.blocking.dismiss();
            self.watchdog.dismiss();
        }
    }

    /// Never too low: the spawns are read last, and whoever sees a task's end sees its spawns.
    pub(crate) fn unfinished(&self) -> u64 {
        let retired = self.sum(|counts| counts.ended_listed.get() + counts.ended_unlisted.get())
            + self.blocking.retired.get();
        let spawned = self.sum(|counts| counts.spawned.get() + counts.injected.get());
        spawned + self.blocking.spawned.get() - retired
    }

    pub(crate) fn shed(&self) -> u64 {
        self.sum(|counts| counts.shed.get() + counts.shed_on_injection.get())
    }

    pub(crate) fn out_of_stacks(&self) -> u64 {
        self.sum(|counts| counts.out_of_stacks.get())
    }

    fn sum(&self, count: impl Fn(&Counters) -> u64) -> u64 {
        self.peers.iter().map(|peer| count(&peer.counters)).sum()
    }
}
