//! Who is making a blocking-looking call, and what every such call does first.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::{future, io, mem, ptr, thread};

use super::exports::WaitError;
use super::{Deadline, signal};
use crate::reactor::Reactor;
use crate::scheduler::{
    Ambient, Processor, Switch, TaskPtr, Worker, current_job, simulation, waker,
};
use crate::support::spans::SpansLeft;

/// How many calls in a row may finish without waiting under an interruption.
const GRACE: u8 = 128;

/// A task on its stack, or else a plain thread. It is not `Send`, and is used only within the
/// call that made it.
#[derive(Clone, Copy)]
pub(crate) struct Caller(Option<TaskPtr>);

impl Caller {
    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self(Worker::current().and_then(Worker::task))
    }

    /// Begins a call that may wait. Yields if the task's budget does not cover `cost`, and fails
    /// if the call is `interruptible` and the caller's grace is used up.
    #[inline(always)]
    pub(crate) fn enter(interruptible: bool, cost: i32) -> Result<Self, WaitError> {
        if let Some(worker) = Worker::current()
            && let Some(task) = worker.task()
            && worker.spend_budget(cost)
            && !task.ambient.in_strategy.get()
            && !(interruptible
                && (task.is_cancelled() || task.ambient.deadline.get() <= worker.now()))
        {
            return Ok(Self(Some(task)));
        }
        Self::enter_slowly(interruptible)
    }

    /// Like `enter`, for a call that is never interrupted.
    #[inline(always)]
    pub(crate) fn enter_uninterruptibly() -> Self {
        Self::enter(false, 1).unwrap_or_else(|_| Self::current())
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(interruptible: bool) -> Result<Self, WaitError> {
        let caller = Self::current();
        caller.assert_may_wait();
        if let Some(worker) = Worker::current().filter(|w| caller.0.is_some() && !w.spend_budget(0))
        {
            worker.bring_upkeep_forward();
            caller.yield_now();
        }
        match caller.interruption(coarse_now) {
            Some(error) if interruptible && !caller.take_grace() => Err(caller.fail(error)),
            _ => Ok(caller),
        }
    }

    #[inline(always)]
    fn assert_may_wait(self) {
        assert!(!self.ambient().in_strategy.get(), "a WaitStrategy's method must not wait");
    }

    #[inline(always)]
    pub(crate) fn task(self) -> Option<TaskPtr> {
        self.0
    }

    #[inline(always)]
    pub(crate) fn is_task(self) -> bool {
        self.0.is_some()
    }

    /// The task, or the blocking job that the thread is running.
    #[inline]
    pub(crate) fn record(self) -> Option<TaskPtr> {
        self.0.or_else(current_job)
    }

    #[inline(always)]
    pub(crate) fn ambient(&self) -> &Ambient {
        #[inline(never)]
        fn of_thread() -> *const Ambient {
            thread_local!(static AMBIENT: Ambient = const { Ambient::new() });
            current_job().map_or_else(|| AMBIENT.with(ptr::from_ref), |job| &raw const job.ambient)
        }
        match &self.0 {
            Some(task) => &task.ambient,
            // SAFETY: a job outlasts the calls that it makes, and the thread-local has no
            // destructor. A caller that is not a task stays on its thread.
            None => unsafe { &*of_thread() },
        }
    }

    /// Whether the caller is cancelled, and not shielded.
    #[inline(always)]
    pub(super) fn is_cancelled(self) -> bool {
        self.record().is_some_and(|task| task.is_cancelled() && !task.ambient.shielded.get())
    }

    /// Fails if the caller is interrupted now, whatever grace it has left.
    pub(crate) fn check_interruption(self) -> Result<(), WaitError> {
        self.interruption(fresh_now).map_or(Ok(()), |error| Err(self.fail(error)))
    }

    fn interruption(self, now: impl FnOnce() -> Deadline) -> Option<WaitError> {
        let deadline = self.ambient().deadline.get();
        if deadline != Deadline::NEVER && deadline <= now() {
            return Some(WaitError::TimedOut);
        }
        self.is_cancelled().then_some(WaitError::Cancelled)
    }

    /// Says whether an interrupted caller may go on once more.
    pub(super) fn take_grace(self) -> bool {
        let used = &self.ambient().grace_used;
        used.set(used.get().saturating_add(1));
        used.get() <= GRACE
    }

    /// A caller that has been told of its interruption gets new grace, to send its error reply.
    #[cold]
    pub(super) fn fail(self, error: WaitError) -> WaitError {
        self.ambient().grace_used.set(0);
        error
    }

    #[inline(always)]
    pub(super) fn yield_now(self) {
        match self.0 {
            Some(task) => {
                let _spans = SpansLeft::new();
                // SAFETY: the task is the one that is running.
                unsafe { task.suspend(Switch::Yielded) }
            }
            None => thread::yield_now(),
        }
    }

    /// A waker that only unparks the caller.
    ///
    /// # Safety
    /// As for [`waker::lent_unparking`].
    #[inline]
    pub(super) unsafe fn lent_unparker(self) -> Waker {
        match self.0 {
            // SAFETY: the caller's promise.
            Some(task) => unsafe { waker::lent_unparking(task) },
            None => signal::thread_unparker(),
        }
    }
}

/// Begins a call that never switches, except in a simulation that has been asked to.
#[inline(always)]
pub(crate) fn switch_point() {
    #[cold]
    #[inline(never)]
    fn switch() {
        let caller = Caller::current();
        if caller.is_task() && !caller.ambient().in_strategy.get() {
            caller.yield_now();
        }
    }
    if simulation::switches_everywhere() {
        switch();
    }
}

/// Takes the cost of `calls` further calls from the running task's budget, as far as that goes.
#[inline]
pub(crate) fn charge(calls: usize) {
    if let Some(worker) = Worker::current() {
        worker.shrink_budget(calls);
    }
}

/// For a call that is about to wait for a descriptor. If the worker would only spin on epoll for
/// it, repeats `attempt` for a few microseconds instead, which takes one system call off the way
/// from sender to receiver.
#[inline]
pub(crate) fn linger_on_descriptor<T>(mut attempt: impl FnMut() -> Poll<T>) -> Poll<T> {
    const ATTEMPTS: u32 = 16;
    // An attempt may be the user's code, so the worker is looked up afresh after each.
    for attempts in 1..=ATTEMPTS {
        if !Worker::current().is_some_and(Worker::may_linger_on_descriptor) {
            break;
        }
        if let Poll::Ready(output) = attempt() {
            return Poll::Ready(output);
        }
        Worker::current().filter(|_| attempts == ATTEMPTS).inspect(|w| w.pause_lingering());
    }
    Poll::Pending
}

/// Reads the clock, and lets this thread's worker have the reading.
#[inline]
pub(crate) fn fresh_now() -> Deadline {
    let now = Deadline::now();
    Worker::current().inspect(|worker| worker.set_now(now));
    now
}

/// A time that is not ahead, and on a worker costs no reading of the clock.
#[inline]
pub(crate) fn coarse_now() -> Deadline {
    Worker::current().map_or_else(Deadline::now, Worker::now)
}

/// Calls `f`, which must not switch, with the reactor through which this thread waits, and with
/// whether that is the thread's own. Fails if the default processor is needed and cannot start.
#[inline]
pub(crate) fn with_reactor<R>(f: impl FnOnce(&Arc<Reactor>, bool) -> R) -> io::Result<R> {
    Ok(match Worker::current() {
        Some(worker) => f(worker.reactor(), true),
        None => f(Processor::try_current()?.reactor_for_this_thread(), false),
    })
}

/// Lets the other tasks of this worker run. On a plain thread, lets other threads run.
///
/// It is not interrupted, and does not report cancellation; [`checkpoint`](crate::checkpoint)
/// does.
#[inline(always)]
pub fn yield_now() {
    let caller = Caller::current();
    caller.assert_may_wait();
    caller.yield_now();
}

/// Returns `Pending` once, so that the executor can run other tasks.
pub fn yield_now_async() -> impl Future<Output = ()> + Send + Sync + Unpin {
    let mut yielded = false;
    future::poll_fn(move |cx| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
