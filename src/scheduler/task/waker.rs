//! A task as a [`Waker`]. The data pointer is the record, and the vtable says what waking means.

use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::sync::atomic::Ordering::Release;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::{CancelReason, Mail, RunningTask, TaskRef, TaskView};

/// Declares a vtable, as a static so that it has one address. A clone has the vtable `$cloned`. The
/// waker holds whatever `$own` makes of its data, which goes to `$wake` or to `$drop`.
macro_rules! vtable {
    ($name:ident, $cloned:ident, $own:expr, $wake:expr, $wake_by_ref:expr, $drop:expr) => {
        // SAFETY: these are called only with the data of a live waker that was made in this file.
        static $name: RawWakerVTable = unsafe {
            RawWakerVTable::new(
                |data| counted(&TaskView::from_raw(data.cast()), &$cloned),
                |data| $wake($own(TaskView::from_raw(data.cast()))),
                |data| $wake_by_ref(&TaskView::from_raw(data.cast())),
                |data| $drop($own(TaskView::from_raw(data.cast()))),
            )
        };
    };
    ($name:ident, $wake:expr, $wake_by_ref:expr) => {
        vtable!($name, $name, |task: TaskView| task.assume_ref(), $wake, $wake_by_ref, release);
    };
}

// These hold a reference.
vtable!(POLL, |task: TaskRef| task.schedule_and_release(false), poll_again);
vtable!(SIGNAL, signal_and_release, signal);
vtable!(UNPARK, |task: TaskRef| task.unpark(), TaskView::unpark);
vtable!(EXPIRE, |task: TaskRef| expire(&task), expire);
// This holds nothing.
vtable!(LENT, UNPARK, |task| task, |task: TaskView| task.unpark(), TaskView::unpark, |_| ());
// This holds the task's mail, which has to be posted whatever happens.
vtable!(POST, UNPARK, Mail, Mail::post, TaskView::unpark, Mail::post);

#[inline]
fn counted(task: &TaskView, vtable: &'static RawWakerVTable) -> RawWaker {
    mem::forget(if_running(task).map_or_else(|| task.to_ref(), |running| running.take_ref()));
    RawWaker::new(task.as_raw().cast(), vtable)
}

#[inline]
fn release(task: TaskRef) {
    if let Some(running) = if_running(&task) {
        running.keep_as_spare(task);
    }
}

#[inline]
fn if_running(task: &TaskView) -> Option<RunningTask> {
    RunningTask::on_worker().filter(|running| running.id() == task.id())
}

fn poll_again(task: &TaskView) {
    match if_running(task) {
        Some(running) => running.repoll().set(true),
        None => task.schedule(),
    }
}

fn signal(task: &TaskView) {
    // A swap and not a store, so that the waiter's Acquire pairs with every waker's Release.
    task.signalled.swap(true, Release);
    if if_running(task).is_none() {
        task.unpark();
    }
}

fn signal_and_release(task: TaskRef) {
    task.signalled.swap(true, Release);
    if let Some(task) = task.try_unpark_here_with_spare().filter(|task| if_running(task).is_none())
    {
        task.unpark();
    }
}

fn expire(task: &TaskView) {
    task.cancel(CancelReason::Deadline);
}

/// A waker that has an async task polled again, or if it `signals`, sets the task's `signalled` flag
/// and unparks it. It holds no reference, although its clones do.
///
/// # Safety
/// The result is not used after the task has ended, nor taken out of its wrapper.
#[inline]
pub(crate) unsafe fn borrowed(task: RunningTask, signals: bool) -> ManuallyDrop<Waker> {
    let vtable = if signals { &SIGNAL } else { &POLL };
    // SAFETY: the vtable suits the data, and the reference that is not held is never released.
    ManuallyDrop::new(unsafe { Waker::new(task.as_raw().cast(), vtable) })
}

/// A waker that unparks the task, and costs no reference.
///
/// # Safety
/// The result is not used after the task has ended. So another thread has to clone it, or pass it
/// through [`into_owned`], before it lets the task know that it may go on.
#[inline]
pub(crate) unsafe fn lent_unparker(task: RunningTask) -> Waker {
    // SAFETY: the vtable suits the data, and holds no reference.
    unsafe { Waker::new(task.as_raw().cast(), &LENT) }
}

/// A waker that cancels the task, because its deadline has come.
pub(in crate::scheduler) fn expiring(task: &TaskView) -> Waker {
    // SAFETY: the vtable suits the data, and a reference is held.
    unsafe { Waker::from_raw(counted(task, &EXPIRE)) }
}

/// Calls `f` with the task of `waker`, if that has this `vtable`.
#[inline(always)]
fn with_task<R>(
    waker: &Waker,
    vtable: &RawWakerVTable,
    f: impl FnOnce(&TaskView) -> R,
) -> Option<R> {
    // SAFETY: the data of each of our vtables is a record, which is valid while the waker is.
    ptr::eq(waker.vtable(), vtable).then(|| f(&unsafe { TaskView::from_raw(waker.data().cast()) }))
}

/// For a notifier that holds a lock: wakes a lent waker whose task is parked on this thread, and
/// gives any other back.
#[inline]
pub(crate) fn try_wake_here(waker: Waker) -> Option<Waker> {
    if with_task(&waker, &LENT, TaskView::try_unpark_here) == Some(true) {
        mem::forget(waker);
        return None;
    }
    Some(waker)
}

/// Makes a waker that stays valid once its task has been told that it may go on.
#[inline]
pub(crate) fn into_owned(waker: Waker) -> Waker {
    match with_task(&waker, &LENT, TaskView::try_claim_mail) {
        // SAFETY: the vtable suits the data, and takes over the mail.
        Some(Some(mail)) => unsafe { Waker::new(mail.as_raw().cast(), &POST) },
        Some(None) => waker.clone(),
        None => waker,
    }
}

/// Whether waking `waker` runs only the scheduler's code.
#[inline]
pub(crate) fn is_a_tasks(waker: &Waker) -> bool {
    [&POLL, &POST, &UNPARK, &SIGNAL].into_iter().any(|vtable| ptr::eq(waker.vtable(), vtable))
}

/// Wakes a joiner. If it is an async task of this processor, it runs next.
pub(super) fn wake_joiner(waker: Waker) {
    // SAFETY: the waker's reference is taken over, and the waker forgotten.
    match with_task(&waker, &POLL, |task| unsafe { task.assume_ref() }) {
        Some(task) => {
            mem::forget(waker);
            task.schedule_and_release(true);
        }
        None => crate::support::contain_panic(|| waker.wake()),
    }
}
