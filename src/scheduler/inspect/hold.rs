//! Looking at the stacks of waiting tasks from another thread, even while their worker is stuck.
//!
//! A task that is `HELD` is not resumed. For a pinned task, the worker clears `parked_on` and later
//! reads the state word, while the inspector sets `HELD` and then reads `parked_on`. One of them
//! has to see the other, which takes a fence on both sides. The inspector pays for both, with a
//! system call that has every thread of the process execute one.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::compiler_fence;
use std::sync::{Mutex, TryLockError};

use crate::context::FiberPtr;
use crate::scheduler::{Kind, Switch, TaskPtr, TaskRef, Worker};
use crate::support::os::fence_all_threads;
use crate::support::{Backoff, lock};

/// A task that is woken meanwhile keeps its worker waiting for this many visits at most.
const BATCH: usize = 32;

/// Held by whoever sets `HELD`.
static INSPECTOR: Mutex<()> = Mutex::new(());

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
            if let Some(fiber) = held.fiber(fenced && !held.task.parked_on.load(Acquire).is_null())
            {
                visit(index, fiber);
            }
        }
    }
}

type Visitor = fn(FiberPtr<Switch>);

/// For a worker, between tasks. Gives it the right to visit stacks, unless somebody else has that.
pub(in crate::scheduler) fn try_visiting(worker: &Worker) -> Option<impl Fn(&TaskRef, Visitor)> {
    let alone = match INSPECTOR.try_lock() {
        Err(TryLockError::WouldBlock) => return None,
        locked => locked,
    };
    Some(move |task: &TaskRef, visit: Visitor| {
        let (_alone, held) = (&alone, Held::new(task));
        // It needs no fence to know what is parked on its own thread.
        held.fiber(task.is_parked_on(worker)).into_iter().for_each(visit);
    })
}

struct Held<'a> {
    task: &'a TaskRef,
    was_at_rest: bool,
}

impl<'a> Held<'a> {
    fn new(task: &'a TaskRef) -> Self {
        Self { task, was_at_rest: task.state.hold().is_at_rest() }
    }

    /// The task's fiber, if it is suspended for visits.
    fn fiber(&self, is_parked: bool) -> Option<FiberPtr<Switch>> {
        // Whoever wakes a migratable task changes the word after us.
        let suspended =
            if self.task.kind == Kind::Migratable { self.was_at_rest } else { is_parked };
        suspended.then(|| self.task.fiber.get())?
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.task.state.let_go();
    }
}

impl TaskPtr {
    /// For the worker that is about to resume the task.
    #[inline(always)]
    pub(in crate::scheduler) fn clear_for_resuming(self) {
        // This side's half of the fence.
        compiler_fence(SeqCst);
        if self.state.load().is_held_or_notified() {
            self.clear_slowly();
        }
    }

    #[inline(never)]
    fn clear_slowly(self) {
        // An async task's notification is for its next poll, and this may be the middle of one.
        if self.kind == Kind::Migratable {
            self.state.take_notification();
        }
        let mut backoff = Backoff::new();
        while self.state.load().is_held() {
            backoff.pause();
        }
    }
}
