//! The mutex's protocol, without its data.
//!
//! A running task may take a free lock ahead of the queue, which saves a switch for each lock and
//! unlock. A waiter that keeps losing to such tasks reserves the lock.
//!
//! | bit | meaning |
//! | --- | --- |
//! | `LOCKED` | Somebody holds the lock. |
//! | `QUEUED` | The list may hold waiters. Changed only under its lock. |
//! | `WOKEN` | A waiter is on its way to try, so an unlock need not wake another. |
//! | `RESERVED` | Only a waiter that has been woken may take the lock. Implies `QUEUED`. |
//! | above the low byte | The task that last took the lock, for diagnostics. |
//!
//! Taking `LOCKED` is Acquire and clearing it is Release. The rest is Relaxed: the other bits
//! guard no data, and the word's own order of changes is all that they need.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Poll;

use crate::support::atomic::AtomicU64;
use crate::wait::{
    Caller, Holder, Limit, Object, WaitError, WaitKind, WaitList, WaitReason, WaitStrategy, Waiter,
    WakeupSource, block_as, switch_point,
};

static WAIT: WaitKind = WaitKind::new("Mutex", Object::Lock);

const LOCKED: u64 = 1;
const QUEUED: u64 = 1 << 1;
const WOKEN: u64 = 1 << 2;
const RESERVED: u64 = 1 << 3;

/// How often a waiter is woken in vain before it reserves the lock.
const PATIENCE: u8 = 4;

/// `state` once `holder` has taken the lock. A holder has the `LOCKED` bit.
#[inline(always)]
fn taken(state: u64, holder: Holder) -> u64 {
    u64::from(state as u8) | holder.0
}

#[repr(C)]
pub(super) struct RawMutex {
    state: AtomicU64,
    waiters: WaitList,
}

/// Holds the lock until it is dropped.
pub(super) struct Hold<'a>(pub(super) &'a RawMutex);

impl Drop for Hold<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.unlock();
    }
}

impl RawMutex {
    pub(super) const fn new() -> Self {
        Self { state: AtomicU64::new(0), waiters: WaitList::new(()) }
    }

    #[inline]
    pub(super) fn try_lock(&self) -> Option<Hold<'_>> {
        switch_point();
        self.try_lock_as(Holder::current())
    }

    #[inline]
    fn try_lock_as(&self, holder: Holder) -> Option<Hold<'_>> {
        let take = |state| (state & (LOCKED | RESERVED) == 0).then(|| taken(state, holder));
        self.state.fetch_update(Acquire, Relaxed, take).ok().map(|_| Hold(self))
    }

    #[inline]
    pub(super) fn lock(&self, limit: Limit) -> Result<Hold<'_>, WaitError> {
        let caller = Caller::enter(limit.effect())?;
        self.try_lock_as(Holder::new(caller.task()))
            .map_or_else(|| self.lock_contended(caller, limit), Ok)
    }

    #[cold]
    fn lock_contended(&self, caller: Caller, limit: Limit) -> Result<Hold<'_>, WaitError> {
        block_as(caller, self.strategy(), limit)
    }

    #[inline]
    pub(super) fn strategy(&self) -> Lock<'_> {
        Lock { mutex: self, losses: 0 }
    }

    /// For a guard that is likely to be sent to another task.
    pub(super) fn forget_holder(&self) {
        self.state.fetch_and(u8::MAX.into(), Relaxed);
    }

    /// For whoever holds the lock without a `Hold`.
    #[inline]
    pub(super) fn unlock(&self) {
        switch_point();
        if self.state.fetch_sub(LOCKED, Release) & (QUEUED | WOKEN) == QUEUED {
            self.wake_next();
        }
    }

    #[cold]
    fn wake_next(&self) {
        let waiters = self.waiters.lock();
        if !waiters.has_waiters() {
            self.state.fetch_and(!(QUEUED | RESERVED), Relaxed);
            return;
        }
        // If the lock has been taken again, its next unlock comes here.
        let claim = |state| (state & (LOCKED | WOKEN) == 0).then_some(state | WOKEN);
        if self.state.fetch_update(Relaxed, Relaxed, claim).is_ok() {
            waiters.notify_one();
        }
    }
}

pub(super) struct Lock<'a> {
    mutex: &'a RawMutex,
    losses: u8,
}

impl<'a> WaitStrategy<'a> for Lock<'a> {
    type Output = Hold<'a>;

    #[inline]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Hold<'a>> {
        self.mutex.try_lock_as(Holder::current()).map_or_else(|| self.enqueue(waiter), Poll::Ready)
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Hold<'a>> {
        // A reservation that is left behind goes to the next waiter, or is cleared if there is none.
        if source != WakeupSource::Notified {
            return Poll::Pending;
        }
        let take = |state| match state & LOCKED {
            0 => Some(taken(state & !(WOKEN | RESERVED), Holder::current())),
            _ => Some(state & !WOKEN),
        };
        let (Ok(before) | Err(before)) = self.mutex.state.fetch_update(Acquire, Relaxed, take);
        self.losses = self.losses.saturating_add(1);
        if before & LOCKED == 0 { Poll::Ready(Hold(self.mutex)) } else { Poll::Pending }
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(&self.mutex.state))
    }
}

impl<'a> Lock<'a> {
    fn enqueue(&self, waiter: &Waiter<'a>) -> Poll<Hold<'a>> {
        let mut waiters = self.mutex.waiters.lock();
        let is_free = |state| state & (LOCKED | RESERVED) == 0;
        let marks = if self.losses >= PATIENCE { QUEUED | RESERVED } else { QUEUED };
        let change = |state| {
            Some(if is_free(state) { taken(state, Holder::current()) } else { state | marks })
        };
        if self.mutex.state.fetch_update(Acquire, Relaxed, change).is_ok_and(is_free) {
            return Poll::Ready(Hold(self.mutex));
        }
        if self.losses == 0 {
            waiters.enqueue(waiter)
        } else {
            waiters.enqueue_front(waiter)
        }
        Poll::Pending
    }
}
