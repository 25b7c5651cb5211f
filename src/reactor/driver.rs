//! One epoll instance: the half that its worker polls, and the half that everybody shares.

#![forbid(unsafe_code)]

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token};

use super::alarm::Alarm;
use super::timer_queue::TimerQueue;
use super::{Deadline, Edge, Source};
use crate::support::{Slots, contain_panic, lock};

/// For events that only have to end a poll. Other tokens are keys of `Reactor::sources`.
const INTERRUPT: Token = Token(usize::MAX);

const EVENTS_PER_POLL: usize = 1024;

/// What any thread may do to a [`Driver`]. It can outlive the driver, and then holds no
/// descriptor.
pub(crate) struct Reactor {
    id: u32,
    /// `None` once the driver is gone.
    kernel: RwLock<Option<KernelObjects>>,
    sources: Mutex<Slots<Arc<dyn Source>>>,
    /// The length of `sources`. Relaxed: whoever adds one from another thread wakes nobody, so
    /// the count only has to arrive eventually.
    source_count: AtomicUsize,
    pub(super) timers: TimerQueue,
}

struct KernelObjects {
    registry: Registry,
    waker: mio::Waker,
    alarm: Alarm,
}

impl Reactor {
    /// Differs between reactors, and is never zero.
    #[inline]
    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// Ends the driver's current or next poll.
    // Not inlined: a task that migrates must not keep the address of `errno`.
    #[inline(never)]
    pub(crate) fn wake(&self) {
        self.with_kernel(|kernel| kernel.waker.wake().expect("cannot wake a worker"));
    }

    /// Ends the driver's poll within `delay`, which is under a second.
    pub(crate) fn wake_within(&self, delay: Duration) {
        if !self.set_alarm(delay) {
            self.wake();
        }
    }

    #[inline]
    pub(crate) fn source_count(&self) -> usize {
        self.source_count.load(Relaxed)
    }

    fn set_alarm(&self, delay: Duration) -> bool {
        self.with_kernel(|kernel| kernel.alarm.set(delay)) == Some(true)
    }

    fn with_kernel<R>(&self, f: impl FnOnce(&KernelObjects) -> R) -> Option<R> {
        self.kernel.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(f)
    }

    /// Does nothing once the driver is gone.
    pub(super) fn with_registry(
        &self,
        f: impl FnOnce(&Registry) -> io::Result<()>,
    ) -> io::Result<()> {
        self.with_kernel(|kernel| f(&kernel.registry)).unwrap_or(Ok(()))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.with_kernel(|_| ()).is_none()
    }

    pub(super) fn add_source(&self, source: Arc<dyn Source>) -> Token {
        let mut sources = lock(&self.sources);
        self.source_count.store(sources.len() + 1, Relaxed);
        Token(sources.insert(source))
    }

    pub(super) fn remove_source(&self, token: Token) {
        let mut sources = lock(&self.sources);
        sources.remove(token.0);
        self.source_count.store(sources.len(), Relaxed);
    }
}

/// Polls for one worker. Dropping it wakes whoever still relies on it, to register elsewhere.
pub(crate) struct Driver {
    poll: Poll,
    events: Events,
    /// Sources are told of their events outside the lock, since they run foreign wakers.
    batch: Vec<(Arc<dyn Source>, Edge)>,
    reactor: Arc<Reactor>,
}

impl Driver {
    pub(crate) fn new() -> io::Result<Self> {
        // Relaxed: only has to count.
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);

        let poll = Poll::new()?;
        let kernel = KernelObjects {
            registry: poll.registry().try_clone()?,
            waker: mio::Waker::new(poll.registry(), INTERRUPT)?,
            alarm: Alarm::new(poll.registry(), INTERRUPT)?,
        };
        let reactor = Arc::new(Reactor {
            id: NEXT_ID.fetch_add(2, Relaxed) | 1,
            kernel: RwLock::new(Some(kernel)),
            sources: Mutex::default(),
            source_count: AtomicUsize::new(0),
            timers: TimerQueue::new(),
        });
        Ok(Self {
            poll,
            events: Events::with_capacity(EVENTS_PER_POLL),
            batch: Vec::with_capacity(EVENTS_PER_POLL),
            reactor,
        })
    }

    pub(crate) fn reactor(&self) -> &Arc<Reactor> {
        &self.reactor
    }

    /// Waits for events, at most for `timeout`. [`dispatch`](Self::dispatch) must follow.
    pub(crate) fn poll(&mut self, timeout: Option<Duration>) {
        // mio rounds the timeout up to a millisecond.
        if let Some(short) = timeout.filter(|t| !t.is_zero() && *t < Duration::from_millis(1)) {
            self.reactor.set_alarm(short);
        }
        match self.poll.poll(&mut self.events, timeout) {
            Err(e) if e.kind() != io::ErrorKind::Interrupted => panic!("cannot poll: {e}"),
            _ => {}
        }
    }

    /// Tells the sources of the events that the last poll found.
    pub(crate) fn dispatch(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let sources = lock(&self.reactor.sources);
        self.batch.extend(self.events.iter().filter_map(|event| {
            Some((Arc::clone(sources.get(event.token().0)?), Edge::from(event)))
        }));
        drop(sources);
        for (source, edge) in self.batch.drain(..) {
            contain_panic(move || source.on_edge(edge));
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        *self.reactor.kernel.write().unwrap_or_else(PoisonError::into_inner) = None;
        self.reactor.timers.fire(Deadline::NEVER);
        let sources = std::mem::take(&mut *lock(&self.reactor.sources));
        for source in sources.values() {
            contain_panic(|| source.on_edge(Edge::RECHECK));
        }
    }
}
