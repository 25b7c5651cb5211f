//! The one loop by which every descriptor is waited for: try, and if that would block, wait for
//! the next edge.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use crate::reactor::{Direction, Edge, Reactor, Registrations, Source};
use crate::support::lock;
use crate::wait::{WaitList, WaitListGuard, WaitStrategy, Waiter, WakeupSource, with_reactor};

// Each direction has a word. It is Relaxed throughout: it only says whether to ask the kernel,
// and a waiter reads it under the same lock that `on_edge` takes after changing it.

/// Nothing can be done until the next edge.
const DRAINED: u32 = 1;
/// See [`Edge::irregular`]. Never cleared.
const IRREGULAR: u32 = 1 << 1;
/// The rest counts edges, so that one that comes during an attempt keeps `DRAINED` from being set.
const EDGE: u32 = 1 << 2;

/// The wakers of `poll_*` methods, which have no future to keep a place in the list in.
#[cfg(fibrant_poll_io)]
type Pollers = [Option<std::task::Waker>; 2];
#[cfg(not(fibrant_poll_io))]
type Pollers = ();

type Waiters<'a> = WaitListGuard<'a, Pollers, 2>;

/// What is known of one descriptor. The arrays and the lanes are indexed by [`Direction`].
pub(super) struct Readiness {
    fd: RawFd,
    words: [AtomicU32; 2],
    /// The id of a reactor that is known to watch. Written under both locks, so a waiter
    /// that finds its own here as it enqueues is seen by whoever would stop that reactor.
    watched_by: [AtomicU32; 2],
    registrations: Mutex<Registrations>,
    waiters: WaitList<Pollers, 2>,
}

impl Readiness {
    /// The descriptor is not registered until somebody has to wait for it.
    pub(super) fn new(fd: RawFd) -> Arc<Self> {
        Arc::new(Self {
            fd,
            words: Default::default(),
            watched_by: Default::default(),
            registrations: Mutex::default(),
            waiters: WaitList::default(),
        })
    }

    pub(super) fn deregister(&self) {
        lock(&self.registrations).clear(self.fd);
    }

    /// Has this thread's reactor watch the descriptor, so that its events need no hop between
    /// threads, and do not depend on another worker being free. Gives that reactor's id.
    #[inline]
    pub(super) fn watch(self: &Arc<Self>, direction: Direction) -> io::Result<u32> {
        with_reactor(|reactor, _| {
            if self.watched_by[direction as usize].load(Relaxed) != reactor.id() {
                self.register(direction, reactor)?;
            }
            Ok(reactor.id())
        })?
    }

    #[inline(never)]
    fn register(self: &Arc<Self>, direction: Direction, reactor: &Arc<Reactor>) -> io::Result<()> {
        let mut registrations = lock(&self.registrations);
        let is_new = registrations.add(self.fd, direction, reactor, || Arc::clone(self) as _)?;
        let waiters = self.waiters.lock().lane(direction as usize);
        self.watched_by[direction as usize].store(reactor.id(), Relaxed);
        let alone = !waiters.has_waiters();
        drop(waiters);
        // A reactor that was watching already is one of several that take turns, and all stay.
        if is_new && alone {
            registrations.remove_others(self.fd, direction, reactor);
        }
        Ok(())
    }
}

impl Source for Readiness {
    fn on_edge(&self, edge: Edge) {
        let irregular = if edge.irregular { IRREGULAR } else { 0 };
        for (direction, word) in self.words.iter().enumerate() {
            if edge.ready[direction] {
                let advance = |word: u32| Some(word.wrapping_add(EDGE) & !DRAINED | irregular);
                let _ = word.fetch_update(Relaxed, Relaxed, advance);
                notify(self.waiters.lock().lane(direction), direction);
            }
        }
    }
}

#[cfg(not(fibrant_poll_io))]
fn notify(waiters: Waiters<'_>, _: usize) {
    waiters.notify_all();
}

#[cfg(fibrant_poll_io)]
fn notify(mut waiters: Waiters<'_>, direction: usize) {
    let poller = waiters[direction].take();
    waiters.notify_all();
    poller.into_iter().for_each(std::task::Waker::wake);
}

/// A result, and whether it shows that the descriptor has nothing more for now.
pub(crate) struct Done<T> {
    pub(crate) value: T,
    pub(crate) drained: bool,
}

/// The strategy of one system call. `attempt` is told whether an edge has just woken it.
pub(super) struct Operation<'a, F> {
    pub(super) readiness: &'a Arc<Readiness>,
    pub(super) direction: Direction,
    pub(super) attempt: F,
    /// Whether an interrupted wait asks the kernel once more, since the reactor may be behind.
    /// Not for a future, whose result would be dropped.
    pub(super) last_attempt: bool,
    pub(super) woken: bool,
}

impl<'a, T, F: FnMut(bool) -> io::Result<Done<T>>> Operation<'a, F> {
    /// Not inlined: a task that migrates must not keep the address of `errno`.
    #[inline(never)]
    fn attempt(&mut self, seen: u32) -> Poll<io::Result<T>> {
        let word = &self.readiness.words[self.direction as usize];
        let mark_drained = || _ = word.compare_exchange(seen, seen | DRAINED, Relaxed, Relaxed);
        loop {
            return match (self.attempt)(self.woken) {
                Ok(done) => {
                    if done.drained && seen & IRREGULAR == 0 {
                        mark_drained();
                    }
                    Poll::Ready(Ok(done.value))
                }
                Err(e) if e.kind() == io::ErrorKind::WouldBlock => {
                    mark_drained();
                    Poll::Pending
                }
                Err(e) if e.kind() == io::ErrorKind::Interrupted => continue,
                Err(e) => Poll::Ready(Err(e)),
            };
        }
    }

    /// Finishes, or calls `enqueue` at a moment when the next edge cannot be missed.
    #[inline]
    pub(super) fn advance(&mut self, enqueue: impl FnOnce(Waiters<'a>)) -> Poll<io::Result<T>> {
        let (readiness, lane) = (self.readiness, self.direction as usize);
        loop {
            let seen = readiness.words[lane].load(Relaxed);
            if seen & DRAINED == 0
                && let Poll::Ready(result) = self.attempt(seen)
            {
                return Poll::Ready(result);
            }
            // A new registration reports what is ready already.
            let reactor = readiness.watch(self.direction)?;
            let waiters = readiness.waiters.lock().lane(lane);
            if readiness.words[lane].load(Relaxed) & DRAINED != 0
                && readiness.watched_by[lane].load(Relaxed) == reactor
            {
                enqueue(waiters);
                return Poll::Pending;
            }
        }
    }
}

impl<'a, T, F: FnMut(bool) -> io::Result<Done<T>>> WaitStrategy<'a> for Operation<'a, F> {
    type Output = io::Result<T>;

    #[inline]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<io::Result<T>> {
        self.advance(|mut waiters| waiters.enqueue(waiter))
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<io::Result<T>> {
        self.woken = source == WakeupSource::Notified;
        if self.woken || !self.last_attempt {
            return Poll::Pending;
        }
        self.attempt(self.readiness.words[self.direction as usize].load(Relaxed))
    }
}
