//! Looking at the stacks of waiting tasks from another thread, even while their worker is stuck.
//!
//! A task that is `HELD` is not resumed. For a pinned task, the worker clears `parked_on` and later
//! reads the state word, while the inspector sets `HELD` and then reads `parked_on`. One of them
//! has to see the other, which takes a fence on both sides. The inspector pays for both, with a
//! system call that has every thread of the process execute one.

#![forbid(unsafe_code)]

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::compiler_fence;

use crate::context::FiberPtr;
use crate::scheduler::{Kind, Switch, TaskPtr, TaskRef};
use crate::support::os::fence_all_threads;
use crate::support::{Backoff, lock};

/// A task that is woken meanwhile keeps its worker waiting for this many visits at most.
const BATCH: usize = 32;

/// Calls `visit` with the index and the fiber of each of `tasks` that waits on a stack. The fiber
/// stays suspended during the call, which must not wait for any task.
pub(crate) fn visit_stacks(tasks: &[&TaskRef], mut visit: impl FnMut(usize, FiberPtr<Switch>)) {
    struct Held<'a>(&'a [&'a TaskRef]);

    impl Drop for Held<'_> {
        fn drop(&mut self) {
            self.0.iter().for_each(|task| task.state.let_go());
        }
    }

    static INSPECTOR: Mutex<()> = Mutex::new(());
    let _alone = lock(&INSPECTOR);
    // The first call in a process takes milliseconds, for which nothing should be held.
    fence_all_threads();
    for (first, batch) in (0..).step_by(BATCH).zip(tasks.chunks(BATCH)) {
        let _held = Held(batch);
        let states: Vec<_> = batch.iter().map(|task| task.state.hold()).collect();
        let fenced = fence_all_threads();
        for (index, (task, state)) in (first..).zip(batch.iter().zip(states)) {
            let suspended = match task.kind {
                // Whoever wakes it changes the word after us.
                Kind::Migratable => state.is_at_rest(),
                // Acquire: pairs with the store that the worker makes once the task is off its stack.
                _ => fenced && !task.parked_on.load(Acquire).is_null(),
            };
            if suspended && let Some(fiber) = task.fiber.get() {
                visit(index, fiber);
            }
        }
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
