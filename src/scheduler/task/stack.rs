//! A task's stack: running on it, and visiting it while the task waits.
//!
//! An inspector can visit a stack from another thread, even while the worker is stuck, because a
//! task that is `HELD` is not resumed. For a pinned task, the worker clears `parked_at` and later
//! reads the state word, while the inspector sets `HELD` and then reads `parked_at`. One of them
//! has to see the other, which takes a fence on both sides. The inspector pays for both, with a
//! system call that has every thread of the process execute one.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::compiler_fence;
use std::sync::{Mutex, TryLockError};

use super::{Home, Kind, OwnedTask, RunningTask, Stage, Switch, TaskRef};
use crate::context::{Fiber, FiberPtr};
use crate::support::os::fence_all_threads;
use crate::support::{Backoff, lock};

/// A task that is woken during a visit keeps its worker waiting for this many visits at most.
const BATCH: usize = 32;

/// Held by whoever sets `HELD`.
static INSPECTOR: Mutex<()> = Mutex::new(());

/// How a task has come back to its worker. The last two give the stack back.
pub(crate) enum Resumed {
    Parked,
    Yielded,
    Pending(Fiber<Switch>),
    Ended(Fiber<Switch>),
}

impl OwnedTask {
    #[inline(always)]
    pub(in crate::scheduler) fn has_stack(&self) -> bool {
        self.fiber().get().is_some()
    }

    /// Gives the task a stack for its body, or for its next poll.
    #[inline]
    pub(in crate::scheduler) fn set_stack(&self, fiber: Fiber<Switch>) {
        if self.stage().get() != Stage::Unstarted {
            self.state.take_notification();
        }
        // SAFETY: the body runs only within `resume`, and the vtable is the record's own.
        let fiber = unsafe {
            let task = self.lend();
            fiber.prepare(move || (task.vtable.run)(task))
        };
        self.fiber().set(Some(fiber));
    }

    /// Runs the task until it switches back.
    ///
    /// # Safety
    /// It has a stack. Unless it is migratable, any frames on that were made on this thread.
    #[inline(always)]
    pub(in crate::scheduler) unsafe fn resume(&self) -> Resumed {
        // This side's half of the fence.
        compiler_fence(SeqCst);
        if self.state.load().is_held_or_notified() {
            self.prepare_to_resume();
        }
        // SAFETY: the caller's promise. We own the task and no inspector holds it, so its fiber is
        // new or suspended. `Pending` and `Ended` are what the fiber's body returns.
        unsafe {
            let fiber = self.fiber().get().unwrap_unchecked();
            let finish = || {
                self.fiber().set(None);
                fiber.finish()
            };
            match fiber.resume() {
                Switch::Parked => Resumed::Parked,
                Switch::Yielded => Resumed::Yielded,
                Switch::Pending => Resumed::Pending(finish()),
                Switch::Ended => Resumed::Ended(finish()),
            }
        }
    }

    #[inline(never)]
    fn prepare_to_resume(&self) {
        // An async task's notification is for its next poll, and this may be the middle of one.
        if self.kind == Kind::Migratable {
            self.state.take_notification();
        }
        let mut backoff = Backoff::new();
        while self.state.load().is_held() {
            backoff.pause();
        }
    }

    #[inline]
    pub(in crate::scheduler) fn prefetch_stack(&self) {
        self.fiber().get().into_iter().for_each(FiberPtr::prefetch);
    }

    /// The size of the task's stack, if `address` lies in its guard.
    pub(in crate::scheduler) fn overflowed_size(&self, address: usize) -> Option<usize> {
        let fiber = self.fiber().get()?;
        // SAFETY: a fiber is valid for as long as its task names it.
        unsafe { fiber.guards(address).then(|| fiber.spec().size) }
    }
}

impl RunningTask {
    /// Switches to the worker, to wait if `parks`, and otherwise to let others run.
    ///
    /// # Safety
    /// The task is running on a stack of its own, and not as a blocking job.
    #[inline(always)]
    pub(crate) unsafe fn suspend(self, parks: bool) {
        let why = if parks { Switch::Parked } else { Switch::Yielded };
        // SAFETY: the caller is on the task's fiber. Inspectors visit only tasks that are parked.
        unsafe { self.fiber().get().unwrap_unchecked().suspend(why, parks) }
    }
}

/// Calls `visit` with the index and the fiber of each of `tasks` that waits on a stack. The fiber
/// stays suspended during the call, which must not wait for any task.
pub(crate) fn visit_stacks(tasks: &[&TaskRef], mut visit: impl FnMut(usize, FiberPtr<Switch>)) {
    let _alone = lock(&INSPECTOR);
    // The first call in a process takes milliseconds, for which nothing should be held.
    fence_all_threads();
    for (first, batch) in (0..).step_by(BATCH).zip(tasks.chunks(BATCH)) {
        let held: Vec<_> = batch.iter().map(|task| Held::new(task)).collect();
        let fenced = fence_all_threads();
        for (index, held) in (first..).zip(&held) {
            // Acquire: pairs with the store that the worker makes once the task is off its stack.
            if let Some(fiber) = held.fiber(fenced && !held.task.parked_at.load(Acquire).is_null())
            {
                visit(index, fiber);
            }
        }
    }
}

/// Gives back the pages below the frames of those `tasks` that wait on a stack, and are either
/// migratable or parked at `home`. Says how many tasks there were, or `None` if it has not asked
/// for them because an inspector is at work.
pub(crate) fn trim_stacks(home: &Home, tasks: impl FnOnce() -> Vec<TaskRef>) -> Option<usize> {
    let alone = INSPECTOR.try_lock();
    if matches!(alone, Err(TryLockError::WouldBlock)) {
        return None;
    }
    let tasks = tasks();
    for task in &tasks {
        let held = Held::new(task);
        // A worker needs no fence to know what is parked on its own thread.
        if let Some(fiber) = held.fiber(home.holds(task)) {
            // SAFETY: the fiber is suspended for visits, and held.
            unsafe { fiber.trim() };
        }
    }
    Some(tasks.len())
}

struct Held<'a> {
    task: &'a TaskRef,
    was_at_rest: bool,
}

impl<'a> Held<'a> {
    fn new(task: &'a TaskRef) -> Self {
        Self { task, was_at_rest: !task.state.hold().is_active() }
    }

    /// The task's fiber, if it is suspended for visits.
    fn fiber(&self, is_parked: bool) -> Option<FiberPtr<Switch>> {
        // Whoever wakes a migratable task changes the word after us.
        let migrates = self.task.kind == Kind::Migratable;
        let suspended = if migrates { self.was_at_rest } else { is_parked };
        // SAFETY: the field is written only as a task with no stack is resumed, or within `resume`,
        // which has to wait for us. Nothing else is touched through the borrowed ownership.
        suspended.then(|| unsafe { self.task.assume_owned() }.fiber().get())?
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.task.state.release_hold();
    }
}
