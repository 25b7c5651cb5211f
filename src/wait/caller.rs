//! Who is making a blocking-looking call, and what every such call does first.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::{future, io, mem, ptr, thread};

use super::{Deadline, WaitError, signal};
use crate::reactor::Reactor;
use crate::scheduler::{Ambient, Flag, Processor, RunningTask, Worker, switches_everywhere, waker};

/// How many deliveries in a row succeed under an interruption. It is far more than a reply takes,
/// and only there to stop a stream that never has to wait.
const LATE_DELIVERIES: u16 = 4096;

/// What a call does if its caller is already interrupted. `docs/cancellation.md` has the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It takes or begins something, and fails at once.
    Takes,
    /// It delivers something, and goes on unless it has to wait.
    Delivers,
    /// It is not interrupted, or not before it has looked for what is already done.
    Ignores,
}

/// A task on its stack, or else a plain thread. It is not `Send`, and is used only within the
/// call that made it.
#[derive(Clone, Copy)]
pub(crate) struct Caller(Option<RunningTask>);

impl Caller {
    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self(RunningTask::on_worker())
    }

    /// Begins a call that could wait. Panics under a ban, yields if the task's budget is used up,
    /// and fails if the caller's interruption stops a call with this `effect`.
    #[inline(always)]
    pub(crate) fn enter(effect: Effect) -> Result<Self, WaitError> {
        let goes_on = |worker: &Worker| {
            let task = worker.task().filter(|_| worker.budget().spend())?;
            (!task.ambient().bans_waits() && !is_interrupted(worker, task, effect)).then_some(task)
        };
        match Worker::with(goes_on).flatten() {
            None => Self::enter_slowly(effect),
            task => Ok(Self(task)),
        }
    }

    /// Like `enter`, for a call that is never interrupted.
    #[inline(always)]
    pub(crate) fn enter_uninterruptibly() -> Self {
        Self::enter(Effect::Ignores).unwrap_or_else(|_| Self::current())
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(effect: Effect) -> Result<Self, WaitError> {
        let caller = Self::current();
        caller.assert_may_wait();
        caller.yield_if_due();
        match effect {
            Effect::Takes => caller.check_interruption()?,
            Effect::Delivers => caller.check_delivery()?,
            Effect::Ignores => {}
        }
        Ok(caller)
    }

    /// Yields if the task's budget is used up.
    pub(super) fn yield_if_due(self) {
        if self.is_task() && Worker::with(|worker| worker.budget().is_overdrawn()) == Some(true) {
            Worker::with(|worker| worker.ticker().tick_soon());
            self.yield_now();
        }
    }

    #[inline(always)]
    pub(crate) fn task(self) -> Option<RunningTask> {
        self.0
    }

    #[inline(always)]
    pub(crate) fn is_task(self) -> bool {
        self.0.is_some()
    }

    /// The task, or the blocking job that the thread is running.
    #[inline]
    pub(crate) fn record(self) -> Option<RunningTask> {
        self.0.or_else(RunningTask::job)
    }

    #[inline(always)]
    pub(crate) fn ambient(&self) -> &Ambient {
        #[inline(never)]
        fn of_thread() -> *const Ambient {
            thread_local!(static AMBIENT: Ambient = const { Ambient::new() });
            RunningTask::job()
                .map_or_else(|| AMBIENT.with(ptr::from_ref), |job| ptr::from_ref(job.ambient()))
        }
        match &self.0 {
            Some(task) => task.ambient(),
            // SAFETY: a job outlasts the calls that it makes, and the thread-local has no
            // destructor. A caller that is not a task stays on its thread.
            None => unsafe { &*of_thread() },
        }
    }

    /// Whether the caller is cancelled, and not shielded.
    #[inline(always)]
    pub(super) fn is_cancelled(self) -> bool {
        self.record().is_some_and(|task| task.is_cancelled() && !task.ambient().has(Flag::Shielded))
    }

    /// Fails if the caller is interrupted now.
    pub(crate) fn check_interruption(self) -> Result<(), WaitError> {
        self.interruption().map_or(Ok(()), |error| Err(self.fail(error)))
    }

    /// Fails if the caller is interrupted, and has been delivering for too long since.
    #[inline(never)]
    fn check_delivery(self) -> Result<(), WaitError> {
        let Some(error) = self.interruption() else { return Ok(()) };
        let count = &self.ambient().late_deliveries;
        if count.replace(count.get() + 1) < LATE_DELIVERIES {
            Ok(())
        } else {
            Err(self.fail(error))
        }
    }

    /// For the end of a deadline: deliveries count only for as long as an interruption lasts.
    #[cold]
    pub(super) fn forget_late_deliveries(self) {
        if self.interruption().is_none() {
            self.ambient().late_deliveries.set(0);
        }
    }

    fn interruption(self) -> Option<WaitError> {
        let deadline = self.ambient().deadline.get();
        if deadline != Deadline::NEVER && deadline <= fresh_now() {
            return Some(WaitError::TimedOut);
        }
        self.is_cancelled().then_some(WaitError::Cancelled)
    }

    /// For a call that is about to report `error`.
    #[cold]
    pub(super) fn fail(self, error: WaitError) -> WaitError {
        // The caller gets to send its error reply, however much it has sent before.
        self.ambient().late_deliveries.set(0);
        // If it was the task's own deadline, the task's reason has to say so from now on.
        if let Some(task) = self.record() {
            task.notice_cancellation();
        }
        error
    }

    /// Panics if a task is about to switch while its thread is inside another runtime, whose state
    /// the worker's other tasks would then inherit.
    #[inline(always)]
    pub(crate) fn assert_may_switch(self) {
        #[cfg(feature = "tokio")]
        if self.is_task() {
            crate::support::tokio_context::assert_outside_block_on();
        }
    }

    #[inline(always)]
    pub(super) fn yield_now(self) {
        match self.0 {
            Some(task) => {
                self.assert_may_switch();
                #[cfg(feature = "tracing")]
                let _spans = super::SpansLeft::new();
                // SAFETY: the task is the one that is running.
                unsafe { task.suspend(false) }
            }
            None => thread::yield_now(),
        }
    }

    /// A waker that only unparks the caller.
    ///
    /// # Safety
    /// As for [`waker::lent_unparker`].
    #[inline]
    pub(super) unsafe fn lent_unparker(self) -> Waker {
        match self.0 {
            // SAFETY: the caller's promise.
            Some(task) => unsafe { waker::lent_unparker(task) },
            None => signal::thread_unparker(),
        }
    }
}

/// Whether a call with this `effect` has to take the slow way in. A shield is looked at there.
#[inline(always)]
fn is_interrupted(worker: &Worker, task: RunningTask, effect: Effect) -> bool {
    let deadline = task.ambient().deadline.get();
    match effect {
        Effect::Takes => task.is_cancelled() || worker.ticker().has_reached(deadline),
        // Seeing the deadline a little late only lets a few more through.
        Effect::Delivers => task.is_cancelled() || deadline <= worker.ticker().now(),
        Effect::Ignores => false,
    }
}

/// Begins a delivery that can never wait, and so works under a ban and does not yield.
#[inline(always)]
pub(crate) fn deliver_without_waiting() -> Result<(), WaitError> {
    switch_point();
    let goes_on = |worker: &Worker| {
        // The task's next call that could wait yields for it.
        worker.budget().shrink(1);
        worker.task().is_some_and(|task| !is_interrupted(worker, task, Effect::Takes))
    };
    if Worker::with(goes_on) == Some(true) { Ok(()) } else { Caller::current().check_delivery() }
}

/// Begins a call that never switches, except in a simulation that has been asked to.
#[inline(always)]
pub(crate) fn switch_point() {
    #[cold]
    #[inline(never)]
    fn switch() {
        let caller = Caller::current();
        if caller.is_task() && caller.may_wait() {
            caller.yield_now();
        }
    }
    if switches_everywhere() {
        switch();
    }
}

/// Takes the cost of `calls` further calls from the running task's budget, as far as that goes.
#[inline]
pub(crate) fn charge(calls: usize) {
    Worker::with(|worker| worker.budget().shrink(calls));
}

/// For a call that is about to wait for a descriptor. If the worker would only spin on epoll for
/// it, repeats `attempt` for a few microseconds instead, which takes one system call off the way
/// from sender to receiver. `attempt` must not switch.
#[inline]
pub(crate) fn spin_on_descriptor<T>(mut attempt: impl FnMut() -> Poll<T>) -> Poll<T> {
    let mut poll = Poll::Pending;
    Worker::with(|worker| {
        if worker.may_spin_on_descriptor() {
            worker.spin_in_wait(|| {
                poll = attempt();
                poll.is_ready()
            });
        }
    });
    poll
}

/// Reads the clock, and lets this thread's worker have the reading.
#[inline]
pub(crate) fn fresh_now() -> Deadline {
    let now = Deadline::now();
    Worker::with(|worker| worker.ticker().set_now(now));
    now
}

/// A time that is not ahead, and on a worker costs no reading of the clock.
#[inline]
pub(crate) fn coarse_now() -> Deadline {
    Worker::with(|worker| worker.ticker().now()).unwrap_or_else(Deadline::now)
}

/// Calls `f`, which must not switch, with the reactor through which this thread waits, and with
/// whether that is the thread's own. Fails if the default processor is needed and cannot start.
#[inline]
pub(crate) fn with_reactor<R>(f: impl FnOnce(&Arc<Reactor>, bool) -> R) -> io::Result<R> {
    Worker::with_option(|worker| match worker {
        Some(worker) => Ok(f(worker.ticker().reactor(), true)),
        None => Ok(f(Processor::try_current()?.reactor_for_this_thread(), false)),
    })
}

/// Lets the other tasks of this worker run. On a plain thread, lets other threads run.
///
/// It is not interrupted, and does not report cancellation; [`checkpoint`](crate::checkpoint)
/// does.
///
/// # Panics
/// Inside a poll or [`forbid_waits`](crate::forbid_waits), like any call that could wait.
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
