//! A timer that lives in its owner's frame or future.

use std::cell::Cell;
use std::marker::PhantomPinned;
use std::ops::Deref;
use std::pin::Pin;
use std::task::Waker;

use super::timer_queue::Entry;
use super::{Deadline, Reactor};

/// Wakes a waker at a deadline, or earlier if its reactor's driver stops.
///
/// `R` keeps the reactor alive: an `Arc`, or a plain reference where that is enough.
pub(crate) struct Timer<R: Deref<Target = Reactor>> {
    entry: Entry,
    /// Where the timer was last armed.
    reactor: Cell<Option<R>>,
    _pinned: PhantomPinned,
}

// SAFETY: the queue's lock lets any thread disarm the timer, and wakers are `Send`.
unsafe impl<R: Deref<Target = Reactor> + Send> Send for Timer<R> {}

impl<R: Deref<Target = Reactor>> Timer<R> {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self { entry: Entry::new(), reactor: Cell::new(None), _pinned: PhantomPinned }
    }

    /// Arms the timer afresh. If the result is `true` and the caller is not on the reactor's own
    /// thread, it has to wake the reactor.
    #[inline]
    pub(crate) fn arm(self: Pin<&Self>, reactor: R, deadline: Deadline, waker: Waker) -> bool {
        self.disarm();
        // SAFETY: the entry is disarmed and pinned, and `drop` disarms it again.
        let sooner = unsafe { reactor.timers.insert(&self.entry, deadline, waker) };
        self.reactor.set(Some(reactor));
        sooner
    }

    /// Disarms the timer and drops its waker, whose destructor may be foreign code.
    #[inline]
    pub(crate) fn reset(&self) {
        self.disarm();
        // SAFETY: we own the entry, which is not queued.
        drop(unsafe { self.entry.take_waker() });
    }

    #[inline]
    pub(crate) fn was_armed(&self) -> bool {
        // SAFETY: we own the entry, and `Timer` is not `Sync`.
        unsafe { self.entry.waker() }.is_some()
    }

    /// Whether the timer is armed and has not fired.
    #[inline]
    pub(crate) fn is_pending(&self) -> bool {
        self.entry.is_queued()
    }

    /// Whether the timer is pending, and will wake the same task as `waker`.
    #[inline]
    pub(crate) fn will_wake(&self, waker: &Waker) -> bool {
        // SAFETY: we own the entry, and `Timer` is not `Sync`.
        self.is_pending() && unsafe { self.entry.waker() }.is_some_and(|w| w.will_wake(waker))
    }

    #[inline]
    pub(crate) fn disarm(&self) {
        if let Some(reactor) = self.reactor.take()
            && self.is_pending()
        {
            // SAFETY: the entry was last inserted into this reactor's queue.
            unsafe { reactor.timers.remove(&self.entry) };
        }
    }
}

impl<R: Deref<Target = Reactor>> Drop for Timer<R> {
    #[inline]
    fn drop(&mut self) {
        self.disarm();
    }
}

impl Reactor {
    /// When the next timer is due.
    #[inline]
    pub(crate) fn next_timer(&self) -> Deadline {
        self.timers.earliest()
    }

    /// Wakes the timers that are due at `now`.
    #[inline]
    pub(crate) fn fire_timers(&self, now: Deadline) {
        if self.next_timer() <= now {
            self.timers.fire(now);
        }
    }
}
