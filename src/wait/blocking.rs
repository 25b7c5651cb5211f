//! The wait path of a task or a plain thread.
//!
//! It is inlined down to the switch. After a switch the processor's return predictor holds
//! another task's frames, so each frame between the switch and the caller would cost a miss.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use super::node::Node;
use super::signal::{Signal, thread_unparker};
use super::strategy::Wakee;
use super::{Caller, Deadline, Effect, WaitError, WaitStrategy, Waiter, WakeupSource, coarse_now};
use crate::reactor::{Reactor, Timer};
use crate::scheduler::{RunningTask, SpinPolicy, WaitReason, Worker, waker};

/// What may end a wait before its strategy does.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    /// Cancellation and the ambient deadline.
    pub(crate) interruptible: bool,
    pub(crate) until: Deadline,
}

impl Limit {
    pub(crate) const AMBIENT: Self = Self { interruptible: true, until: Deadline::NEVER };
    pub(crate) const NONE: Self = Self { interruptible: false, until: Deadline::NEVER };

    /// A deadline, and nothing else.
    pub(crate) const fn only(until: Deadline) -> Self {
        Self { interruptible: false, until }
    }

    /// The ambient limits, and a deadline besides.
    pub(crate) const fn until(until: Deadline) -> Self {
        Self { interruptible: true, until }
    }

    /// Of a call that takes something within this limit.
    #[inline(always)]
    pub(crate) const fn effect(self) -> Effect {
        if self.interruptible { Effect::Takes } else { Effect::Ignores }
    }
}

/// The whole of a call that takes something.
#[inline(always)]
pub(crate) fn block<'a, S: WaitStrategy<'a>>(
    strategy: S,
    limit: Limit,
) -> Result<S::Output, WaitError> {
    block_as(Caller::enter(limit.effect())?, strategy, limit)
}

#[inline(always)]
pub(crate) fn block_uninterruptibly<'a, S: WaitStrategy<'a>>(strategy: S) -> S::Output {
    block(strategy, Limit::NONE).unwrap_or_else(|_| unreachable!("a wait without a limit failed"))
}

/// For a call that has been through [`Caller::enter`].
#[inline(always)]
pub(crate) fn block_as<'a, S: WaitStrategy<'a>>(
    caller: Caller,
    mut strategy: S,
    limit: Limit,
) -> Result<S::Output, WaitError> {
    caller.assert_may_switch();
    let node = Node::new();
    let mut had_last_poll = false;
    // SAFETY: the node is not moved, and is dropped in this call, which `'a` outlasts.
    let waiter = unsafe { Waiter::new(&node, Wakee::Blocked(caller)) };
    loop {
        if let Poll::Ready(output) = strategy.setup_wakeups(&waiter) {
            return Ok(output);
        }
        let parking = Parking::new(caller, &waiter, limit);
        let woken_by = match caller.task() {
            Some(task) => {
                if let Some(reason) = strategy.reason() {
                    task.wait_reason.set(reason);
                }
                let source = parking.as_task(task);
                // This may be an async task's poll, which goes on to wait for something else.
                task.wait_reason.set(WaitReason::FUTURE);
                source
            }
            None => parking.as_thread(),
        };
        let mut source = if node.unlink() { WakeupSource::Notified } else { woken_by };
        if let Some(signal) = waiter.signal.get() {
            // A future that has been woken may be ready, so an interruption leaves it one more poll.
            if source != WakeupSource::Notified && signal.is_raised() && !had_last_poll {
                had_last_poll = true;
                source = WakeupSource::Notified;
                caller.yield_if_due();
            }
            signal.lower();
        }
        if let Poll::Ready(output) = strategy.disable_wakeups(node.consume(source)) {
            return Ok(output);
        }
        match source {
            WakeupSource::Notified => {}
            WakeupSource::Deadline => return Err(caller.fail(WaitError::TimedOut)),
            WakeupSource::Cancelled => return Err(caller.fail(WaitError::Cancelled)),
        }
    }
}

/// One sleep of a wait. Being unparked means nothing by itself: the caller looks at each source
/// again, so a wake-up that is left over from an earlier wait does no harm.
#[derive(Clone, Copy)]
struct Parking<'w> {
    caller: Caller,
    node: &'w Node,
    signal: Option<&'w Signal>,
    deadline: Deadline,
    cancellable: bool,
}

impl<'w> Parking<'w> {
    #[inline(always)]
    fn new(caller: Caller, waiter: &'w Waiter<'_>, limit: Limit) -> Self {
        let ambient =
            if limit.interruptible { caller.ambient().deadline.get() } else { Deadline::NEVER };
        Self {
            caller,
            node: waiter.node(),
            signal: waiter.signal.get(),
            deadline: ambient.min(limit.until),
            cancellable: limit.interruptible,
        }
    }

    #[inline(always)]
    fn is_signalled(&self) -> bool {
        self.signal.is_some_and(Signal::is_raised)
    }

    #[inline(always)]
    fn is_cancelled(&self) -> bool {
        self.cancellable && self.caller.is_cancelled()
    }

    #[inline(always)]
    fn as_task(self, task: RunningTask) -> WakeupSource {
        if Worker::with(|worker| worker.may_spin_in_wait()) == Some(true) && self.spin() {
            return WakeupSource::Notified;
        }
        #[cfg(feature = "tracing")]
        let _spans = super::SpansLeft::new();
        if self.deadline == Deadline::NEVER {
            return self.park(task, || false);
        }
        let timer = pin!(Timer::new());
        if self.deadline <= coarse_now() {
            return self.interrupted();
        }
        Worker::with(|worker| {
            // SAFETY: the timer is dropped with this frame, and its queue clones what it wakes. A
            // reactor lasts as long as its processor, and so as this task, even if that moves.
            let (unparker, reactor): (_, &Reactor) =
                unsafe { (waker::lent_unparker(task), &*Arc::as_ptr(worker.ticker().reactor())) };
            timer.as_ref().arm(reactor, self.deadline, unparker)
        });
        self.park(task, || !timer.is_pending())
    }

    #[inline(always)]
    fn park(self, task: RunningTask, timed_out: impl Fn() -> bool) -> WakeupSource {
        if self.is_cancelled() {
            return self.interrupted();
        }
        // A future that wakes itself is asking for the others to run.
        let parks = !self.is_signalled();
        while !self.node.is_notified() {
            // SAFETY: the task is the one that is running.
            unsafe { task.suspend(parks) };
            if self.node.is_notified() || self.is_signalled() {
                break;
            }
            if timed_out() || self.is_cancelled() {
                return self.interrupted();
            }
        }
        WakeupSource::Notified
    }

    /// Spins on the node for a moment instead of parking, which spares a notifier on another core
    /// most of the cache lines that a wake-up moves. Says whether the notification came.
    #[inline(never)]
    fn spin(self) -> bool {
        let is_notified = || self.node.is_notified();
        Worker::with(|worker| self.node.while_spinning(|| worker.spin_in_wait(is_notified)));
        is_notified()
    }

    #[inline(never)]
    fn as_thread(self) -> WakeupSource {
        thread_local!(static SPIN: SpinPolicy = SpinPolicy::default());
        if let Some(job) = self.caller.record().filter(|_| self.cancellable) {
            job.wake_on_cancel(&thread_unparker());
        }
        let is_woken = || self.node.is_notified() || self.is_signalled();
        // Waking a thread takes tens of microseconds, and a task's answer often comes sooner.
        let spin = |policy: &SpinPolicy| policy.spin_until(|| is_woken() || self.is_cancelled());
        let sleeps = !self.deadline.is_reached() && !SPIN.with(spin);
        let start = sleeps.then(Deadline::now);
        loop {
            let remaining = self.deadline.remaining();
            if remaining.is_some_and(|left| left.is_zero()) || self.is_cancelled() {
                return self.interrupted();
            }
            if is_woken() {
                if let Some(start) = start {
                    SPIN.with(|policy| policy.record_sleep(Deadline::now().since(start)));
                }
                return WakeupSource::Notified;
            }
            thread::park_timeout(remaining.unwrap_or(Duration::MAX));
        }
    }

    #[cold]
    #[inline(never)]
    fn interrupted(self) -> WakeupSource {
        if self.deadline.is_reached() { WakeupSource::Deadline } else { WakeupSource::Cancelled }
    }
}
