//! A flag that can be waited for.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Poll;
use std::{fmt, mem};

use crate::support::atomic::AtomicBool;
use crate::wait::{
    Limit, Object, WaitError, WaitKind, WaitList, WaitReason, WaitStrategy, Waiter, WakeupSource,
    block, pend_then, switch_point,
};

static WAIT: WaitKind = WaitKind::new("Event", Object::Address);

/// A flag that can be waited for. What is written before [`set`](Self::set) is visible after the
/// [`wait`](Self::wait) that it ends.
///
/// ```
/// use fibrant::sync::Event;
///
/// let ready = Event::new();
/// fibrant::scope(|s| {
///     s.spawn(|| ready.wait());
///     ready.set();
/// });
/// ```
pub struct Event {
    /// Raised only under the list's lock, with Release for those who look without it.
    flag: AtomicBool,
    auto_reset: bool,
    waiters: WaitList,
}

impl Event {
    /// An event that is not set. Once set, it lets all waiters through until it is reset.
    pub const fn new() -> Self {
        Self { flag: AtomicBool::new(false), auto_reset: false, waiters: WaitList::new(()) }
    }

    /// An event that is not set. Each `set` lets one waiter through: the one that has waited
    /// longest, or else the next to come. Sets that find no waiter do not add up.
    pub const fn auto_reset() -> Self {
        Self { flag: AtomicBool::new(false), auto_reset: true, waiters: WaitList::new(()) }
    }

    /// Sets the event. A waiter that this lets through goes on even if a reset follows at once.
    #[inline]
    pub fn set(&self) {
        switch_point();
        let waiters = self.waiters.lock();
        if self.auto_reset && waiters.has_waiters() {
            waiters.notify_one();
        } else {
            self.flag.store(true, Release);
            waiters.notify_all();
        }
    }

    /// Clears the event.
    #[inline]
    pub fn reset(&self) {
        switch_point();
        self.take();
    }

    /// Whether the event is set. This does not clear an auto-reset event.
    #[inline]
    pub fn is_set(&self) -> bool {
        switch_point();
        self.flag.load(Acquire)
    }

    /// Waits until the event is set.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the caller is interrupted first. It has then consumed no `set`.
    #[inline]
    pub fn wait(&self) -> Result<(), WaitError> {
        block(Passage(self), Limit::AMBIENT).map(mem::forget)
    }

    /// The twin of [`wait`](Self::wait). Dropping it consumes no `set`.
    #[inline]
    pub fn wait_async(&self) -> impl Future<Output = ()> + Send + Sync {
        pend_then(Passage(self), |_, pass| mem::forget(pass))
    }

    /// Clears the flag, and sees what was written before any `set` that this undoes.
    #[inline]
    fn take(&self) -> bool {
        self.flag.load(Relaxed) && self.flag.swap(false, Acquire)
    }

    #[inline]
    fn try_pass(&self) -> bool {
        if self.auto_reset { self.take() } else { self.flag.load(Acquire) }
    }

    #[inline(never)]
    fn pass_or_enqueue<'a>(&'a self, waiter: &Waiter<'a>) -> bool {
        let mut waiters = self.waiters.lock();
        let passed = self.try_pass();
        if !passed {
            waiters.enqueue(waiter);
        }
        passed
    }
}

struct Passage<'a>(&'a Event);

/// One waiter's share of a `set`. If it is dropped unused, it goes to the next.
struct Pass<'a>(&'a Event);

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.0.auto_reset {
            self.0.set();
        }
    }
}

impl<'a> WaitStrategy<'a> for Passage<'a> {
    type Output = Pass<'a>;

    #[inline(always)]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Pass<'a>> {
        let passed = self.0.try_pass() || self.0.pass_or_enqueue(waiter);
        if passed { Poll::Ready(Pass(self.0)) } else { Poll::Pending }
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Pass<'a>> {
        if source == WakeupSource::Notified { Poll::Ready(Pass(self.0)) } else { Poll::Pending }
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.0))
    }
}

impl Default for Event {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("is_set", &self.is_set())
            .field("auto_reset", &self.auto_reset)
            .finish()
    }
}
