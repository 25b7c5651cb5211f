//! A count of permits that are granted in turn. `Semaphore` and `RwLock` are both this.
//!
//! The state word holds the free permits, above two bits. Nobody takes permits past a waiter, so
//! they pile up for one that wants many, and that is what keeps a writer from starving.
//!
//! A notification carries its permits. The count may be negative after the capacity is lowered.
//!
//! Taking permits is Acquire and returning them is Release. The bits change under the list's lock.

#![forbid(unsafe_code)]

use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Poll;

use crate::support::atomic::{AtomicI64, AtomicU64};
use crate::wait::{
    Caller, Holder, Limit, WaitError, WaitKind, WaitList, WaitListGuard, WaitReason, WaitStrategy,
    Waiter, WakeupSource, block_as, switch_point,
};

/// The list may hold waiters.
const QUEUED: i64 = 1;
const CLOSED: i64 = 1 << 1;
const PERMIT: i64 = 1 << 2;

#[repr(C)]
pub(super) struct RawSemaphore {
    /// For diagnostics: the [`Holder`] of a lock that is taken for writing. Relaxed: it
    /// guards no data.
    writer: AtomicU64,
    state: AtomicI64,
    kind: &'static WaitKind,
    waiters: WaitList<Capacity>,
}

pub(super) struct Capacity {
    /// The permits that exist, free or held.
    pub(super) total: u32,
    /// A request for more than this would wait for ever, and hold up all behind it.
    pub(super) largest_request: u32,
}

impl Capacity {
    /// A capacity of zero is a pause, and requests for one permit sit it out.
    pub(super) const fn new(total: u32) -> Self {
        Self { total, largest_request: if total == 0 { 1 } else { total } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    Closed,
    TooMany,
}

/// Holds permits until it is dropped.
pub(super) struct Hold<'a> {
    pub(super) semaphore: &'a RawSemaphore,
    pub(super) permits: u32,
}

impl Drop for Hold<'_> {
    #[inline]
    fn drop(&mut self) {
        self.semaphore.release(self.permits.into());
    }
}

pub(super) type Granted<'a> = Result<Hold<'a>, Refusal>;

/// The word with `permits` fewer, if it has that many.
#[inline]
fn less(state: i64, permits: u32) -> Option<i64> {
    Some(state - i64::from(permits) * PERMIT).filter(|&left| left >= 0)
}

impl RawSemaphore {
    pub(super) const fn new(kind: &'static WaitKind, permits: u32) -> Self {
        Self {
            writer: AtomicU64::new(Holder::NONE.0),
            kind,
            state: AtomicI64::new(permits as i64 * PERMIT),
            waiters: WaitList::new(Capacity::new(permits)),
        }
    }

    #[inline]
    pub(super) fn set_writer(&self, writer: Holder) {
        self.writer.store(writer.0, Relaxed);
    }

    pub(super) fn available(&self) -> u32 {
        switch_point();
        (self.state.load(Relaxed) / PERMIT).max(0) as u32
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.load(Acquire) & CLOSED != 0
    }

    pub(super) fn capacity(&self) -> u32 {
        switch_point();
        self.waiters.lock().total
    }

    #[inline]
    fn take_unqueued(&self, permits: u32) -> Option<Hold<'_>> {
        let take = |state| less(state, permits).filter(|_| state & (QUEUED | CLOSED) == 0);
        self.state
            .fetch_update(Acquire, Relaxed, take)
            .ok()
            .map(|_| Hold { semaphore: self, permits })
    }

    /// `Pending` if the caller would have to wait. It then has to enqueue, if it said it `will`.
    fn take_locked<'a>(
        &'a self,
        waiters: &WaitListGuard<'_, Capacity>,
        permits: u32,
        will_enqueue: bool,
    ) -> Poll<Granted<'a>> {
        if self.is_closed() {
            return Poll::Ready(Err(Refusal::Closed));
        }
        if permits > waiters.largest_request {
            return Poll::Ready(Err(Refusal::TooMany));
        }
        let take = |state| less(state & !QUEUED, permits).filter(|_| !waiters.has_waiters());
        let change = |state| take(state).or(will_enqueue.then_some(state | QUEUED));
        match self.state.fetch_update(Acquire, Relaxed, change).ok().and_then(take) {
            Some(_) => Poll::Ready(Ok(Hold { semaphore: self, permits })),
            None => Poll::Pending,
        }
    }

    #[inline]
    pub(super) fn try_acquire(&self, permits: u32) -> Poll<Granted<'_>> {
        switch_point();
        match self.take_unqueued(permits) {
            Some(hold) => Poll::Ready(Ok(hold)),
            None => self.take_locked(&self.waiters.lock(), permits, false),
        }
    }

    #[inline(always)]
    pub(super) fn acquire(&self, permits: u32, limit: Limit) -> Result<Granted<'_>, WaitError> {
        let caller = Caller::enter(limit.effect())?;
        match self.take_unqueued(permits) {
            Some(hold) => Ok(Ok(hold)),
            None => self.acquire_contended(caller, permits, limit),
        }
    }

    #[cold]
    fn acquire_contended(
        &self,
        caller: Caller,
        permits: u32,
        limit: Limit,
    ) -> Result<Granted<'_>, WaitError> {
        block_as(caller, self.strategy(permits), limit)
    }

    #[inline]
    pub(super) fn strategy(&self, permits: u32) -> Request<'_> {
        Request { semaphore: self, permits }
    }

    /// Adds to the free permits, or takes from them.
    #[inline]
    pub(super) fn release(&self, permits: i64) {
        switch_point();
        self.set_writer(Holder::NONE);
        if self.state.fetch_add(permits * PERMIT, Release) & QUEUED != 0 {
            self.grant();
        }
    }

    #[cold]
    fn grant(&self) {
        let waiters = self.waiters.lock();
        if !waiters.has_waiters() {
            self.state.fetch_and(!QUEUED, Relaxed);
        }
        waiters.notify_while(|_, permits| {
            self.state.fetch_update(Acquire, Relaxed, |state| less(state, permits)).is_ok()
        });
    }

    /// `change` edits the capacity, and gives the change in the free permits.
    pub(super) fn resize(&self, change: impl FnOnce(&mut Capacity) -> i64) {
        switch_point();
        let mut waiters = self.waiters.lock();
        let largest_before = waiters.largest_request;
        self.state.fetch_add(change(&mut waiters) * PERMIT, Release);
        let largest = waiters.largest_request;
        if largest < largest_before {
            waiters.dismiss(|permits| permits > largest);
        } else {
            drop(waiters);
        }
        self.grant();
    }

    pub(super) fn close(&self) {
        switch_point();
        let waiters = self.waiters.lock();
        self.state.fetch_or(CLOSED, Release);
        waiters.dismiss(|_| true);
    }
}

pub(super) struct Request<'a> {
    semaphore: &'a RawSemaphore,
    permits: u32,
}

impl<'a> Request<'a> {
    fn enqueue(&mut self, waiter: &Waiter<'a>) -> Poll<Granted<'a>> {
        let mut waiters = self.semaphore.waiters.lock();
        let poll = self.semaphore.take_locked(&waiters, self.permits, true);
        if poll.is_pending() {
            waiters.enqueue_with(waiter, self.permits);
        }
        poll
    }
}

impl<'a> WaitStrategy<'a> for Request<'a> {
    type Output = Granted<'a>;

    #[inline]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Granted<'a>> {
        match self.semaphore.take_unqueued(self.permits) {
            Some(hold) => Poll::Ready(Ok(hold)),
            None => self.enqueue(waiter),
        }
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Granted<'a>> {
        let Self { semaphore, permits } = *self;
        if source != WakeupSource::Notified {
            // Those behind it may want fewer permits than it did.
            semaphore.grant();
            return Poll::Pending;
        }
        Poll::Ready(Ok(Hold { semaphore, permits }))
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(self.semaphore.kind.of(&self.semaphore.writer))
    }
}

impl Hold<'_> {
    /// Gives the permits to a caller who will release them.
    pub(super) fn into_permits(self) -> u32 {
        mem::ManuallyDrop::new(self).permits
    }
}
