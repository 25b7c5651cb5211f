//! Running one task: switching to it, and filing it by how it came back.

use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::placement::BUDGET;
use super::{Kind, Subject, Switch, TaskPtr, TaskRef, Worker};
use crate::context::FiberPtr;

/// A task that runs straight after the current one, on what is left of its budget. This is what
/// makes async fork-join depth first.
pub(super) enum Follower {
    /// An unstarted task that the current one awaits. It stays in the queue, where thieves can
    /// take it, until its turn has really come.
    Child(TaskRef),
    /// An async task that awaited the one that has just ended.
    Parent(TaskPtr),
}

impl Worker {
    pub(super) fn run_slice(&self, task: TaskPtr) {
        self.run_slice_with(task, BUDGET);
    }

    #[inline(never)]
    pub(super) fn run_slice_with(&self, task: TaskPtr, budget: i32) {
        self.run_slice_inline(task, budget);
    }

    /// Runs `task` and its followers on a fresh budget.
    #[inline(always)]
    pub(super) fn run_slice_inline(&self, mut task: TaskPtr, budget: i32) {
        self.budget.set(budget);
        loop {
            self.run(task, None);
            let Some(follower) = self.follower.take() else { return };
            let Some(next) = self.admit_follower(follower) else { return };
            task = next;
        }
    }

    fn admit_follower(&self, follower: Follower) -> Option<TaskPtr> {
        let affordable = self.spend_budget(1);
        let task = match follower {
            Follower::Child(child) => {
                let task = self.claim(*child).then_some(*child)?;
                child.leave_as_spare();
                task
            }
            Follower::Parent(parent) => parent,
        };
        if affordable {
            return Some(task);
        }
        self.requeue(task);
        None
    }

    /// Takes `task` out of this worker's queues, if it is there and has not started.
    #[inline(always)]
    fn claim(&self, task: TaskPtr) -> bool {
        self.serves(task)
            && match task.kind {
                Kind::Local => self.claim_local(task),
                _ => self.peer().queue.claim(task),
            }
    }

    /// For a task that is about to wait for `child`: if the child is queued here and has not
    /// started, runs it until it ends or waits. The caller may have moved when this returns.
    #[inline]
    pub(crate) fn run_in_place(&self, child: TaskPtr) {
        // The child must not see a panic that its parent is in the middle of.
        if let Some(host) = self.task()
            && !std::thread::panicking()
            && self.claim(child)
        {
            self.run_hosted(child, host);
        }
    }

    #[inline(never)]
    fn run_hosted(&self, child: TaskPtr, host: TaskPtr) {
        self.run(child, Some(host));
        // The host may have moved, if it can, but then it has been enlisted.
        if host.enlisted_on.get() == 0 {
            self.peer().tally.set_unlisted_site(Some(host.site));
        }
    }

    /// For a future that awaits `child`. A poll may hold locks, so the child cannot run in it,
    /// but it can run next.
    #[inline(never)]
    pub(crate) fn await_child(&self, child: TaskPtr) {
        let Some(parent) = self.task() else { return };
        Subject::task(child).note_for(parent);
        if child.unstarted_on.load(Relaxed) == self.index + 1 {
            let first = self.follower.take();
            self.follower.set(first.or_else(|| Some(Follower::Child(child.to_ref()))));
        }
    }

    /// Runs `task`, which the caller owns, from the scheduler's stack or from that of `host`.
    #[inline(always)]
    fn run(&self, task: TaskPtr, host: Option<TaskPtr>) {
        let fiber = match task.fiber.get() {
            Some(fiber) => {
                task.clear_for_resuming();
                fiber
            }
            None => match self.lend_fiber(task) {
                Some(fiber) => fiber,
                None => return,
            },
        };
        let outer_host = host.map(|_| self.pulse.host.get());
        host.inspect(|&host| self.pulse.host.set(Some(host)));
        self.pulse.task.set(Some(task));
        // SAFETY: we own the task, and no inspector holds it, so its fiber is suspended or new.
        // Unless the task is migratable, whose spawner vouches for it, a suspended one was last
        // run by this worker.
        let switch = unsafe { fiber.resume() };
        self.pulse.task.set(host);
        if let Some(outer_host) = outer_host {
            self.pulse.host.set(outer_host);
        }
        match switch {
            Switch::Parked | Switch::Yielded => self.file_suspended(task, switch),
            Switch::Pending => self.file_pending(task, fiber),
            Switch::Ended => self.file_ended(task, fiber),
        }
    }

    #[inline(always)]
    fn file_suspended(&self, task: TaskPtr, switch: Switch) {
        if task.kind == Kind::Migratable {
            return self.file_movable(task, switch == Switch::Yielded);
        }
        match switch {
            Switch::Yielded => self.ready.push(task),
            _ => {
                task.parked_on.store(ptr::from_ref(self).cast_mut(), Release);
                if !task.state.load().is_pinned() {
                    self.pin(task);
                }
            }
        }
        // Last, because enlisting may cancel the task, and so wake it.
        self.keep_warm(task);
    }

    fn file_pending(&self, task: TaskPtr, fiber: FiberPtr<Switch>) {
        // SAFETY: `Pending` is what the body returned.
        unsafe { self.take_fiber_back(task, fiber) };
        self.file_movable(task, task.repoll.replace(false));
    }

    fn file_movable(&self, task: TaskPtr, runnable: bool) {
        self.keep_warm(task);
        if runnable || !task.state.try_rest() {
            self.queue_runnable(task);
        }
    }

    #[inline(always)]
    fn file_ended(&self, task: TaskPtr, fiber: FiberPtr<Switch>) {
        // SAFETY: `Ended` is what the body returned.
        unsafe { self.take_fiber_back(task, fiber) };
        let tally = &self.peer().tally;
        let ended = if task.enlisted_on.get() == 0 {
            tally.set_unlisted_site(None);
            self.balancer.note_brief(task);
            &tally.ended_unlisted
        } else {
            self.delist(task);
            &tally.ended_listed
        };
        match task.complete() {
            // The handle went at the last moment. Dropping the result may wait, so needs a stack.
            None => self.ready.push(task),
            Some(completion) => {
                if completion.cancelled {
                    tally.cancelled.increment();
                }
                ended.increment();
                completion.wake_joiners();
            }
        }
    }

    /// Puts a task that the caller owns at the back of the queue that suits it.
    fn requeue(&self, task: TaskPtr) {
        match task.kind {
            Kind::Local => self.ready.push(task),
            _ => self.queue_runnable(task),
        }
    }
}
