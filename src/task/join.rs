//! Waiting for tasks to end.

#![forbid(unsafe_code)]

use std::task::Poll;

use crate::scheduler::{self, JoinerKey, RunningTask, TaskGroup, TaskRef, TaskView};
use crate::wait::{
    Caller, Limit, Object, WaitError, WaitKind, WaitReason, WaitStrategy, Waiter, WakeupSource,
    block_as,
};

pub(super) static END: WaitKind = WaitKind::new("task", Object::Task);
pub(super) static ANY_END: WaitKind = WaitKind::new("one of several tasks", Object::None);

/// Waits for a task to end. If it has not started and is queued here, it runs at once.
#[inline]
pub(super) fn wait_for_end(end: End<'_>, limit: Limit) -> Result<(), WaitError> {
    // A result that is there is never lost to an interruption.
    let caller = match Caller::enter(limit.effect()) {
        _ if end.task.is_complete() => return Ok(()),
        entered => entered?,
    };
    run_in_place(end.task);
    if end.task.is_complete() { Ok(()) } else { sleep_until_end(caller, end, limit) }
}

#[inline(always)]
pub(super) fn run_in_place(task: &TaskView) {
    let caller = Caller::current();
    caller.assert_may_switch();
    #[cfg(feature = "tracing")]
    let _spans = caller.is_task().then(crate::wait::SpansLeft::new);
    scheduler::run_in_place(task);
}

#[inline(never)]
fn sleep_until_end(caller: Caller, end: End<'_>, limit: Limit) -> Result<(), WaitError> {
    block_as(caller, end, limit)
}

/// For an owner that is being dropped: waits whatever happens, but not for the caller itself, and
/// not under a ban.
pub(super) fn outwait(task: &TaskRef) {
    if RunningTask::current().is_none_or(|own| own.id() != task.id())
        && Caller::current().may_wait()
    {
        let _ = wait_for_end(End::of(task), Limit::NONE);
    }
}

/// Waits until no member of `group` is left but the caller, the newest first.
pub(super) fn wait_for_group(group: &TaskGroup, limit: Limit) -> Result<(), WaitError> {
    Caller::current().assert_may_wait();
    while let Some(task) = group.newest_unfinished(RunningTask::current()) {
        wait_for_end(End::of_member(&task), limit)?;
    }
    Ok(())
}

/// The strategy of a join.
pub(super) struct End<'t> {
    task: &'t TaskRef,
    through_handle: bool,
    key: Option<JoinerKey>,
}

impl<'t> End<'t> {
    /// For a caller that has borrowed the task's handle.
    #[inline]
    pub(super) fn of(task: &'t TaskRef) -> Self {
        Self { task, through_handle: true, key: None }
    }

    /// For a group, while the handle may be in use elsewhere.
    pub(super) fn of_member(task: &'t TaskRef) -> Self {
        Self { task, through_handle: false, key: None }
    }

    fn poll(&self) -> Poll<()> {
        if self.task.is_complete() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl<'a> WaitStrategy<'a> for End<'_> {
    type Output = ();

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<()> {
        if !self.task.is_complete() {
            self.key = Some(self.task.add_joiner(waiter.waker(), self.through_handle));
        }
        self.poll()
    }

    fn disable_wakeups(&mut self, _: WakeupSource) -> Poll<()> {
        // A task that has ended has let go of its joiners.
        if let Some(key) = self.key.take()
            && !self.task.is_complete()
        {
            self.task.remove_joiner(key);
        }
        self.poll()
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(END.numbered(self.task.id()))
    }
}
