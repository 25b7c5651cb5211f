//! A non-blocking descriptor with blocking-looking calls.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use once_cell::race::OnceBox;

use super::readiness::{Done, Operation, Readiness};
use crate::reactor::{self, Direction, Edge, Source};
use crate::wait::{Caller, Deadline, Effect, Limit, block_as, fresh_now, pend};

pub(crate) struct Pollable<T> {
    /// Declared first, so that the descriptor is deregistered before it is closed.
    watch: Watch,
    inner: T,
    /// Shared with clones, as the kernel shares them between duplicates.
    settings: OnceBox<Arc<Settings>>,
}

struct Watch(Arc<Readiness>);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.deregister();
    }
}

/// Relaxed: they guard no data.
#[derive(Default)]
struct Settings {
    /// In nanoseconds, with zero for none. Indexed by [`Direction`].
    timeouts: [AtomicU64; 2],
    /// The user wants `WouldBlock` instead of a wait.
    nonblocking: AtomicBool,
    /// A datagram socket's reading side is shut down, which the kernel tells only blocking reads.
    read_shut: AtomicBool,
}

impl<T: AsFd> Pollable<T> {
    /// `inner` is in non-blocking mode.
    pub(crate) fn new(inner: T) -> Self {
        let watch = Watch(Readiness::new(inner.as_fd().as_raw_fd()));
        Self { watch, inner, settings: OnceBox::new() }
    }

    /// `inner` is a duplicate of this descriptor.
    pub(crate) fn duplicate(&self, inner: T) -> Self {
        let duplicate = Self::new(inner);
        duplicate.settings.get_or_init(|| Box::new(Arc::clone(self.settings())));
        duplicate
    }

    #[inline]
    pub(crate) fn get(&self) -> &T {
        &self.inner
    }

    /// Also says whether the descriptor should go back to blocking mode. It cannot while a
    /// duplicate, which shares the mode, still relies on it.
    pub(crate) fn into_inner(self) -> (T, bool) {
        let shared = self.settings.get().is_some_and(|settings| Arc::strong_count(settings) > 1);
        let blocking = !shared && !self.is_nonblocking();
        (self.inner, blocking)
    }

    /// Makes a system call that does not wait.
    // Not inlined: a task that migrates must not keep the address of `errno`.
    #[inline(never)]
    pub(crate) fn call_once<R>(&self, call: impl FnOnce(&T) -> R) -> R {
        call(&self.inner)
    }

    fn settings(&self) -> &Arc<Settings> {
        self.settings.get_or_init(Box::default)
    }

    pub(crate) fn set_nonblocking(&self, nonblocking: bool) {
        self.settings().nonblocking.store(nonblocking, Relaxed);
    }

    #[inline]
    pub(crate) fn is_nonblocking(&self) -> bool {
        self.settings.get().is_some_and(|settings| settings.nonblocking.load(Relaxed))
    }

    pub(crate) fn set_read_shut(&self) {
        self.settings().read_shut.store(true, Relaxed);
    }

    pub(crate) fn is_read_shut(&self) -> bool {
        self.settings.get().is_some_and(|settings| settings.read_shut.load(Relaxed))
    }

    pub(crate) fn set_timeout(&self, direction: Direction, timeout: Option<Duration>) {
        let nanos = timeout.map_or(0, |t| t.as_nanos().try_into().unwrap_or(u64::MAX));
        if nanos != 0 || self.settings.get().is_some() {
            self.settings().timeouts[direction as usize].store(nanos, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn timeout(&self, direction: Direction) -> Option<Duration> {
        let nanos = self.settings.get()?.timeouts[direction as usize].load(Relaxed);
        (nanos != 0).then(|| Duration::from_nanos(nanos))
    }

    /// Makes the system call in `call`, waiting for as long as it would block.
    #[inline]
    pub(crate) fn call<R>(
        &self,
        direction: Direction,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.call_draining(direction, |inner| call(inner).map(Done::plain))
    }

    /// Like `call`, for one whose result can show that the next would block.
    #[inline]
    pub(crate) fn call_draining<R>(
        &self,
        direction: Direction,
        mut call: impl FnMut(&T) -> io::Result<Done<R>>,
    ) -> io::Result<R> {
        if self.is_nonblocking() {
            return self.call_once(call).map(|done| done.value);
        }
        self.watch.block(direction, self.timeout(direction), |_| call(&self.inner))
    }

    /// The twin of `call`. Dropping it loses nothing.
    #[inline]
    pub(crate) fn call_async<R>(
        &self,
        direction: Direction,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> impl Future<Output = io::Result<R>> {
        self.call_draining_async(direction, move |inner| call(inner).map(Done::plain))
    }

    #[inline]
    pub(crate) fn call_draining_async<R>(
        &self,
        direction: Direction,
        mut call: impl FnMut(&T) -> io::Result<Done<R>>,
    ) -> impl Future<Output = io::Result<R>> {
        pend(self.watch.operation(direction, false, move |_| call(&self.inner)))
    }

    /// Like `call`, for one that needs the value exclusively.
    pub(crate) fn call_mut<R>(
        &mut self,
        direction: Direction,
        mut call: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.watch.block(direction, None, |_| call(&mut self.inner).map(Done::plain))
    }

    pub(crate) fn call_mut_async<R>(
        &mut self,
        direction: Direction,
        mut call: impl FnMut(&mut T) -> io::Result<R>,
    ) -> impl Future<Output = io::Result<R>> {
        let inner = &mut self.inner;
        pend(self.watch.operation(direction, false, move |_| call(inner).map(Done::plain)))
    }

    /// For the `poll_*` methods of other crates' traits. Each direction remembers one waker, so
    /// this takes the descriptor exclusively, as they do.
    #[cfg(fibrant_poll_io)]
    #[inline]
    pub(crate) fn poll_call<R>(
        &mut self,
        cx: &mut std::task::Context<'_>,
        direction: Direction,
        mut call: impl FnMut(&mut T) -> io::Result<Done<R>>,
    ) -> std::task::Poll<io::Result<R>> {
        let mut operation = self.watch.operation(direction, false, |_| call(&mut self.inner));
        crate::wait::poll_step(
            cx,
            true,
            &mut operation,
            Operation::poll_with_slot,
            crate::wait::WaitStrategy::reason,
        )
    }

    /// Has the calls that are waiting try again, after a change that the kernel has no event for.
    pub(crate) fn recheck(&self) {
        self.watch.0.on_edge(Edge::RECHECK);
    }

    /// Registers the descriptor now, and so finds out whether it can be polled.
    pub(crate) fn register(&self) -> io::Result<()> {
        self.watch.0.watch(Direction::Read).map(drop)
    }

    /// Waits until a call in `direction` would not block.
    pub(crate) fn ready(&self, direction: Direction) -> io::Result<()> {
        self.watch.block(direction, self.timeout(direction), |woken| self.confirm(direction, woken))
    }

    pub(crate) fn ready_async(&self, direction: Direction) -> impl Future<Output = io::Result<()>> {
        pend(self.watch.operation(direction, false, move |woken| self.confirm(direction, woken)))
    }

    /// Readiness that is left over from before the last call may have been used up by it, so only
    /// a fresh edge is believed without asking the kernel.
    fn confirm(&self, direction: Direction, woken: bool) -> io::Result<Done<()>> {
        match woken || reactor::is_ready(self.inner.as_fd(), direction)? {
            true => Ok(Done::plain(())),
            false => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

impl Watch {
    #[inline]
    fn block<R>(
        &self,
        direction: Direction,
        timeout: Option<Duration>,
        attempt: impl FnMut(bool) -> io::Result<Done<R>>,
    ) -> io::Result<R> {
        let caller = Caller::enter(match direction {
            Direction::Read => Effect::Takes,
            Direction::Write => Effect::Delivers,
        })?;
        let until = timeout.map_or(Deadline::NEVER, |timeout| fresh_now().plus(timeout));
        block_as(caller, self.operation(direction, true, attempt), Limit::until(until))?
    }

    #[inline]
    fn operation<F>(&self, direction: Direction, blocking: bool, attempt: F) -> Operation<'_, F> {
        Operation { readiness: &self.0, direction, attempt, last_attempt: blocking, woken: false }
    }
}

impl<T> Done<T> {
    #[inline]
    pub(crate) fn plain(value: T) -> Self {
        Self { value, drained: false }
    }
}
