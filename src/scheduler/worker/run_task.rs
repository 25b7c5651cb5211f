//! Running one task: switching to it, and filing it by how it comes back.

use super::Worker;
use crate::context::Fiber;
use crate::scheduler::task::{
    Completion, Kind, OwnedTask, Resumed, RunningTask, Stage, Switch, TaskView,
};

/// For a task that is about to wait for `child`: if the child is queued on the same worker and has
/// not started, runs it until it ends or waits.
#[inline]
pub(crate) fn run_in_place(child: &TaskView) {
    let run = |worker: &Worker| {
        // The child must not see a panic that its parent is in the middle of.
        let host = worker.task().filter(|_| !std::thread::panicking())?;
        worker.run_hosted(worker.queues.claim(child)?, host)
    };
    // A foreign waker may wait, so the worker has to be given back first.
    if let Some(completion) = Worker::with(run).flatten() {
        completion.wake_joiners();
    }
}

impl Worker<'_> {
    #[inline(never)]
    pub(super) fn run_slice(&self, task: OwnedTask, budget: i32) {
        self.run_slice_inline(task, budget);
    }

    /// Runs `task`, and those that are to run straight after it, on one budget.
    #[inline(always)]
    pub(super) fn run_slice_inline(&self, mut task: OwnedTask, budget: i32) {
        self.budget.set(budget);
        loop {
            if let Some(completion) = self.run(task, None) {
                completion.wake_joiners();
            }
            match self.queues.pop_next() {
                Some(next) if self.budget.spend() => task = next,
                Some(next) => return self.queues.push_runnable(next, false),
                None => return,
            }
        }
    }

    #[inline(never)]
    fn run_hosted(&self, child: OwnedTask, host: RunningTask) -> Option<Completion> {
        let completion = self.run(child, Some(host));
        if host.listed_on().get() == 0 {
            self.peer.counters.set_unlisted_site(Some(host.site));
        }
        completion
    }

    /// Runs `task` from the scheduler's stack, or from that of `host`.
    #[inline(always)]
    fn run(&self, task: OwnedTask, host: Option<RunningTask>) -> Option<Completion> {
        let task = if task.has_stack() { task } else { self.lend_stack(task)? };
        // SAFETY: a task that is pinned to its stack goes only to this worker's home and ready list.
        match self.heartbeat.while_running(&task, host, || unsafe { task.resume() }) {
            Resumed::Yielded if task.kind == Kind::Migratable => self.file_movable(task, true),
            Resumed::Parked if task.kind == Kind::Migratable => self.file_movable(task, false),
            Resumed::Yielded => {
                self.lifecycle.after_slice(&task);
                self.queues.push_ready(task);
            }
            Resumed::Parked => self.file_parked(task),
            Resumed::Pending(stack) => self.file_pending(task, stack),
            Resumed::Ended(stack) => {
                self.take_stack_back(&task, stack);
                // If the handle went at the last moment, the task has to drop its result.
                return self.lifecycle.complete(task).map_err(|t| self.queues.push_ready(t)).ok();
            }
        }
        None
    }

    fn lend_stack(&self, task: OwnedTask) -> Option<OwnedTask> {
        let Some(stack) = self.stacks.take_for(&task) else {
            self.stacks.push_starved(task);
            return None;
        };
        if task.stage().get() == Stage::Unstarted {
            self.lifecycle.before_start(&task);
        }
        task.set_stack(stack);
        Some(task)
    }

    #[inline(always)]
    fn take_stack_back(&self, task: &OwnedTask, stack: Fiber<Switch>) {
        if task.is_pinned() {
            self.queues.unpin(task);
        }
        self.stacks.put(stack, task);
    }

    #[inline(always)]
    fn file_parked(&self, task: OwnedTask) {
        self.lifecycle.after_slice(&task);
        // Only this worker can trim the stack, so it has to be the one that lists an async task.
        if !task.is_pinned() && task.kind == Kind::Async {
            self.lifecycle.adopt(&task);
        }
        if let Some(unparked) = self.queues.home().park(task) {
            self.queues.push_ready(unparked);
        }
    }

    fn file_pending(&self, task: OwnedTask, stack: Fiber<Switch>) {
        self.take_stack_back(&task, stack);
        let woke_itself = task.repoll().replace(false);
        self.file_movable(task, woke_itself);
    }

    fn file_movable(&self, task: OwnedTask, runnable: bool) {
        self.lifecycle.after_slice(&task);
        if let Some(task) = if runnable { Some(task) } else { task.rest() } {
            self.queues.push_runnable(task, self.task().is_some());
        }
    }
}
