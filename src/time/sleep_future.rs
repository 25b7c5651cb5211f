//! A deadline as a future. A blocking-looking wait has its deadline built in; a future has this.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use crate::reactor::Timer;
use crate::scheduler::SharedReactor;
use crate::wait::{
    Deadline, Object, WaitKind, coarse_now, fresh_now, poll_budget, poll_step, with_reactor,
};

pub(super) static TIMER: WaitKind = WaitKind::new("timer", Object::None);

/// The future of [`sleep_async`](crate::sleep_async) and
/// [`sleep_until_async`](crate::sleep_until_async).
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    deadline: Deadline,
    timer: Timer<SharedReactor>,
}

// SAFETY: a shared reference gives access to the deadline alone.
unsafe impl Sync for Sleep {}

impl Sleep {
    #[inline]
    pub(crate) fn until(deadline: Deadline) -> Self {
        Self { deadline, timer: Timer::new() }
    }

    /// For a timeout on a future that has just returned `Pending`. If that was only because the
    /// task's budget ran out, the future gets one more poll, as it may well be ready.
    #[inline]
    pub(crate) fn poll_timeout(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        spared: &mut bool,
    ) -> Poll<()> {
        ready!(self.poll_reached(cx.waker()));
        if mem::replace(spared, true) { Poll::Ready(()) } else { poll_budget(cx) }
    }

    #[inline]
    fn poll_reached(self: Pin<&mut Self>, waker: &Waker) -> Poll<()> {
        // SAFETY: the timer is pinned along with `self`.
        let timer = unsafe { self.as_ref().map_unchecked(|sleep| &sleep.timer) };
        if self.deadline == Deadline::NEVER || timer.will_wake(waker) {
            return Poll::Pending;
        }
        // A timer also fires when its processor stops, so only the clock can tell.
        if self.deadline <= if timer.was_armed() { fresh_now() } else { coarse_now() } {
            return Poll::Ready(());
        }
        // Both may run foreign code, which `with_reactor` must not.
        timer.reset();
        let waker = waker.clone();
        let armed = with_reactor(|reactor, own| {
            if timer.arm(SharedReactor::new(reactor), self.deadline, waker) && !own {
                reactor.wake();
            }
        });
        armed.unwrap_or_else(|e| panic!("cannot start the default processor: {e}"));
        Poll::Pending
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let poll = |sleep: &mut Pin<&mut Self>, cx: &mut Context<'_>| {
            sleep.as_mut().poll_reached(cx.waker())
        };
        poll_step(cx, self.deadline <= coarse_now(), &mut self, poll, |_| Some(TIMER.numbered(0)))
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("deadline", &self.deadline).finish()
    }
}
