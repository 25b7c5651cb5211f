//! The one loop by which every descriptor is waited for: try, and if that would block, wait for
//! the next edge.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use crate::reactor::{Direction, Edge, Reactor, Registrations, Source};
use crate::support::atomic::AtomicU32;
use crate::support::lock;
use crate::wait::{
    Object, WaitKind, WaitList, WaitListGuard, WaitReason, WaitStrategy, Waiter, WakeupSource,
    spin_on_descriptor, with_reactor,
};

/// What is known of one direction of a descriptor.
#[derive(Default)]
struct Edges {
    /// How many have come, in steps of `EDGE`, with the `IRREGULAR` bit. Written under the waiters'
    /// lock. Release and Acquire: an attempt that has seen an edge comes after its cause.
    count: AtomicU32,
    /// The count before the last read that took all there was, with the `DRAINED` bit. Relaxed: a
    /// stale one costs another attempt. `WouldBlock` is not kept, since another kind of call, such
    /// as a flush, may not block.
    drained_at: AtomicU32,
}

const DRAINED: u32 = 1;
/// See [`Edge::irregular`]. Never cleared.
const IRREGULAR: u32 = 1 << 1;
const EDGE: u32 = 1 << 2;

impl Edges {
    #[inline]
    fn count(&self) -> u32 {
        self.count.load(Acquire)
    }

    /// Whether nothing can be done until the count has moved on from `count`.
    #[inline]
    fn is_drained(&self, count: u32) -> bool {
        self.drained_at.load(Relaxed) == count | DRAINED
    }

    #[inline]
    fn mark_drained(&self, count: u32) {
        self.drained_at.store(count | DRAINED, Relaxed);
    }

    #[inline]
    fn add(&self, irregular: bool) {
        let count = self.count().wrapping_add(EDGE) | if irregular { IRREGULAR } else { 0 };
        // The count may have gone all the way round since the last attempt.
        self.count
            .store(count.wrapping_add(if self.is_drained(count) { EDGE } else { 0 }), Release);
    }
}

/// The wakers of `poll_*` methods, which have no future to keep a place in the list in.
#[cfg(fibrant_poll_io)]
type Pollers = [Option<std::task::Waker>; 2];
#[cfg(not(fibrant_poll_io))]
type Pollers = ();

type Waiters<'a> = WaitListGuard<'a, Pollers, 2>;

/// What is known of one descriptor. The arrays and the lanes are indexed by [`Direction`].
pub(crate) struct Readiness {
    fd: RawFd,
    edges: [Edges; 2],
    /// The id of a reactor that is known to watch. Written under both locks, so a waiter
    /// that finds its own here as it enqueues is seen by whoever would stop that reactor.
    watched_by: [AtomicU32; 2],
    registrations: Mutex<Registrations>,
    waiters: WaitList<Pollers, 2>,
}

impl Readiness {
    /// The descriptor is not registered until somebody has to wait for it.
    pub(crate) fn new(fd: RawFd) -> Arc<Self> {
        Arc::new(Self {
            fd,
            edges: Default::default(),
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
        for (direction, edges) in self.edges.iter().enumerate() {
            if edge.ready[direction] {
                let waiters = self.waiters.lock().lane(direction);
                edges.add(edge.irregular);
                notify(waiters, direction);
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
pub(crate) struct Operation<'a, F> {
    pub(crate) readiness: &'a Arc<Readiness>,
    pub(crate) direction: Direction,
    pub(crate) attempt: F,
    /// Whether an interrupted wait asks the kernel once more, since the reactor may be behind.
    /// Not for a future, whose result would be dropped.
    pub(crate) last_attempt: bool,
    pub(crate) woken: bool,
}

impl<'a, T, F: FnMut(bool) -> io::Result<Done<T>>> Operation<'a, F> {
    /// Not inlined: a task that migrates must not keep the address of `errno`.
    #[inline(never)]
    fn attempt(&mut self, seen: u32) -> Poll<io::Result<T>> {
        loop {
            return match (self.attempt)(self.woken) {
                Ok(done) => {
                    if done.drained && seen & IRREGULAR == 0 {
                        self.readiness.edges[self.direction as usize].mark_drained(seen);
                    }
                    Poll::Ready(Ok(done.value))
                }
                Err(e) if e.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
                Err(e) if e.kind() == io::ErrorKind::Interrupted => continue,
                Err(e) => Poll::Ready(Err(e)),
            };
        }
    }

    /// Finishes, or calls `enqueue` at a moment when the next edge cannot be missed.
    #[inline]
    pub(super) fn advance(&mut self, enqueue: impl FnOnce(Waiters<'a>)) -> Poll<io::Result<T>> {
        let (readiness, lane) = (self.readiness, self.direction as usize);
        let edges = &readiness.edges[lane];
        loop {
            let seen = edges.count();
            if !edges.is_drained(seen)
                && let Poll::Ready(result) = self.attempt(seen)
            {
                return Poll::Ready(result);
            }
            self.woken = false;
            // A new registration reports what is ready already.
            let reactor = readiness.watch(self.direction)?;
            if let Poll::Ready(result) = spin_on_descriptor(|| self.attempt(seen)) {
                return Poll::Ready(result);
            }
            let waiters = readiness.waiters.lock().lane(lane);
            if edges.count() == seen && readiness.watched_by[lane].load(Relaxed) == reactor {
                enqueue(waiters);
                return Poll::Pending;
            }
        }
    }

    /// Polls the operation without a node, through the one waker that each direction remembers.
    #[cfg(fibrant_poll_io)]
    #[inline]
    pub(super) fn poll_with_slot(
        &mut self,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<io::Result<T>> {
        let lane = self.direction as usize;
        self.advance(|mut waiters| {
            let is_current =
                waiters[lane].as_ref().is_some_and(|waker| waker.will_wake(cx.waker()));
            let _stale = (!is_current).then(|| waiters[lane].replace(cx.waker().clone()));
            drop(waiters);
        })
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
        self.attempt(self.readiness.edges[self.direction as usize].count())
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        static KINDS: [WaitKind; 2] = [
            WaitKind::new("input on descriptor", Object::Descriptor),
            WaitKind::new("room on descriptor", Object::Descriptor),
        ];
        Some(KINDS[self.direction as usize].numbered(self.readiness.fd as usize))
    }
}
