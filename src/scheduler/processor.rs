//! What a processor's workers share: starting them, and stopping them.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_utils::CachePadded;

use super::blocking::BlockingPool;
use super::cancel::cancel_all;
use super::inspect::{self, StackUse, Watchdog};
use super::peer::{Peer, Tally};
use super::state::WorkerIndex;
use super::temper::Tempers;
use super::watch::Watch;
use super::worker::Equipment;
use super::{CancelReason, Config, Worker, current_job};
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
    pub(super) peers: Box<[Peer]>,
    pub(super) watch: CachePadded<Watch>,
    pub(super) tempers: CachePadded<Tempers>,
    pub(super) blocking: CachePadded<BlockingPool>,
    pub(super) watchdog: CachePadded<Watchdog>,
    pub(super) stack_use: StackUse,
    /// The workers, the watchdog, and the threads of the blocking pool.
    pub(crate) threads: ThreadSet,
}

/// A processor that starts on first use, and never stops.
pub(crate) struct LazyProcessor {
    started: OnceLock<Arc<Processor>>,
    /// Unlike `get_or_init`, lets a later call succeed where an earlier one failed.
    starting: Mutex<()>,
}

impl LazyProcessor {
    pub(crate) const fn new() -> Self {
        Self { started: OnceLock::new(), starting: Mutex::new(()) }
    }

    pub(crate) fn get(&self, config: impl FnOnce() -> Config) -> io::Result<&Arc<Processor>> {
        let _starting = self.started.get().is_none().then(|| lock(&self.starting));
        match self.started.get() {
            Some(processor) => Ok(processor),
            None => Processor::start(config()).map(|new| self.started.get_or_init(|| new)),
        }
    }
}

impl Processor {
    pub(crate) fn start(config: Config) -> io::Result<Arc<Self>> {
        let equipment: Vec<_> =
            (0..config.workers).map(|_| Equipment::new(config.stack)).collect::<Result<_, _>>()?;
        let peers = (0..).zip(&equipment);
        let processor = Arc::new(Self {
            config,
            phase: AtomicU8::new(OPEN),
            fork_depth: fork_depth(),
            peers: peers.map(|(i, e)| Peer::new(i, Arc::clone(e.driver.reactor()))).collect(),
            watch: Watch::new().into(),
            tempers: Tempers::new().into(),
            blocking: CachePadded::default(),
            watchdog: CachePadded::default(),
            stack_use: StackUse::default(),
            threads: ThreadSet::default(),
        });
        inspect::register(&processor);
        for (index, equipment) in (0..).zip(equipment) {
            let name = format!("{}-{index}", processor.config.name);
            processor
                .spawn_thread(name, move |own| Worker::main(own, index, equipment))
                .inspect_err(|_| processor.close())?;
        }
        if let Some(limit) = processor.config.watchdog {
            let name = format!("{}-watchdog", processor.config.name);
            processor
                .spawn_thread(name, move |own| own.keep_watch(limit))
                .inspect_err(|_| processor.close())?;
        }
        Ok(processor)
    }

    pub(super) fn spawn_thread(
        self: &Arc<Self>,
        name: String,
        body: impl FnOnce(Arc<Self>) + Send + 'static,
    ) -> io::Result<()> {
        let own = Arc::clone(self);
        #[cfg(feature = "tokio")]
        let tokio =
            self.config.tokio.clone().map_or_else(crate::support::tokio_context::shared, Ok)?;
        self.threads.spawn(name, move || {
            // Once for the thread. Guards that tasks held across their waits would not nest.
            #[cfg(feature = "tokio")]
            let _context = tokio.enter();
            body(own);
        })
    }

    /// The processor to which the calling thread belongs.
    pub(crate) fn own() -> Option<Arc<Self>> {
        match Worker::current() {
            Some(worker) => Some(Arc::clone(&worker.processor)),
            // SAFETY: the job is running.
            None => current_job().map(|job| unsafe { job.processor() }),
        }
    }

    /// The caller's own processor, or else the default one.
    pub(crate) fn try_current() -> io::Result<Arc<Self>> {
        static DEFAULT: LazyProcessor = LazyProcessor::new();
        Self::own().map_or_else(|| DEFAULT.get(Config::default).cloned(), Ok)
    }

    pub(crate) fn current() -> Arc<Self> {
        Self::try_current().unwrap_or_else(|e| panic!("cannot start the default processor: {e}"))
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
    pub(super) fn worker_for_this_thread(&self) -> WorkerIndex {
        // Relaxed: only has to count.
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Relaxed));
        (NUMBER.with(|number| *number) % self.peers.len()) as WorkerIndex
    }

    #[inline]
    pub(super) fn peer(&self, index: WorkerIndex) -> &Peer {
        &self.peers[usize::from(index)]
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
        // Tasks that are in no roster see the phase when they start or first wait.
        for peer in &self.peers {
            peer.queue.flush();
            cancel_all(peer.load.roster.tasks(), CancelReason::Shutdown);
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
            (0..).zip(&self.peers).for_each(|(index, _)| self.rouse(index));
            self.blocking.dismiss();
            self.watchdog.dismiss();
            inspect::unregister(self);
        }
    }

    /// Never too low: the spawns are read last, and whoever sees a task's end sees its spawns.
    pub(crate) fn unfinished(&self) -> u64 {
        let retired = self.sum(|tally| tally.ended_listed.get() + tally.ended_unlisted.get())
            + self.blocking.retired.get();
        let spawned = self.sum(|tally| tally.spawned.get() + tally.injected.get());
        spawned + self.blocking.spawned.get() - retired
    }

    pub(crate) fn shed(&self) -> u64 {
        self.sum(|tally| tally.shed.get() + tally.shed_on_injection.get())
    }

    pub(crate) fn out_of_stacks(&self) -> u64 {
        self.sum(|tally| tally.out_of_stacks.get())
    }

    fn sum(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.peers.iter().map(|peer| count(&peer.tally)).sum()
    }
}
