//! A task as a [`Waker`]. The data pointer is the record, and the vtable says what waking means.

use std::mem::{self, ManuallyDrop};
use std::sync::atomic::Ordering::Release;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::{CancelReason, TaskPtr, TaskRef, Worker};

/// Declares a vtable whose wakers each hold a reference. Statics, so that each has one address.
macro_rules! counted_vtable {
    ($name:ident, $wake_by_ref:ident) => {
        counted_vtable!($name, $wake_by_ref, |task: TaskRef| $wake_by_ref(*task));
    };
    ($name:ident, $wake_by_ref:ident, $wake:expr) => {
        static $name: RawWakerVTable = RawWakerVTable::new(
            |data| retained(task_at(data), &$name),
            // SAFETY: the waker owned a reference.
            |data| $wake(unsafe { TaskRef::adopt(task_at(data)) }),
            |data| $wake_by_ref(task_at(data)),
            // SAFETY: as above.
            |data| released(unsafe { TaskRef::adopt(task_at(data)) }),
        );
    };
}

counted_vtable!(POLL, poll_by_ref, poll);
counted_vtable!(SIGNAL, signal_by_ref, signal);
counted_vtable!(UNPARK, unpark);
counted_vtable!(EXPIRE, expire);

/// Holds no reference, but its clones do.
static LENT_UNPARK: RawWakerVTable = RawWakerVTable::new(
    |data| retained(task_at(data), &UNPARK),
    |data| unpark(task_at(data)),
    |data| unpark(task_at(data)),
    |_| (),
);

/// Stands for a claim to mail the task, which keeps it alive. It is only ever woken, once.
static POST: RawWakerVTable = RawWakerVTable::new(
    |data| retained(task_at(data), &UNPARK),
    |data| task_at(data).post(),
    |data| unpark(task_at(data)),
    |data| task_at(data).post(),
);

#[inline]
fn task_at(data: *const ()) -> TaskPtr {
    // SAFETY: called only with the data of a live waker that was made in this file.
    unsafe { TaskPtr::from_raw(data.cast()) }
}

#[inline]
fn retained(task: TaskPtr, vtable: &'static RawWakerVTable) -> RawWaker {
    if !(is_running_here(task) && task.take_spare_reference()) {
        mem::forget(task.to_ref());
    }
    RawWaker::new(task.as_raw().cast(), vtable)
}

#[inline]
fn released(task: TaskRef) {
    if is_running_here(*task) {
        task.leave_as_spare();
    }
}

#[inline]
fn is_running_here(task: TaskPtr) -> bool {
    Worker::current().is_some_and(|worker| worker.task() == Some(task))
}

fn poll_by_ref(task: TaskPtr) {
    if is_running_here(task) { task.repoll.set(true) } else { task.schedule() }
}

fn poll(task: TaskRef) {
    ManuallyDrop::new(task).schedule_releasing(true, Worker::queue_runnable);
}

fn signal(task: TaskRef) {
    // Then this thread owns it, and still does once it is ready.
    let parked_here = Worker::current().is_some_and(|worker| task.is_parked_on(worker));
    signal_by_ref(*task);
    if parked_here {
        task.leave_as_spare();
    }
}

fn signal_by_ref(task: TaskPtr) {
    // A swap and not a store, so that the waiter's Acquire pairs with every waker's Release.
    task.signalled.swap(true, Release);
    if !is_running_here(task) {
        task.unpark();
    }
}

fn unpark(task: TaskPtr) {
    task.unpark();
}

fn expire(task: TaskPtr) {
    task.cancel(CancelReason::Deadline);
}

/// Has an async task polled again.
///
/// # Safety
/// The result is not used after the task has ended.
#[inline]
pub(crate) unsafe fn polling(task: TaskPtr) -> ManuallyDrop<Waker> {
    // SAFETY: the vtable suits the data, and the reference that is not held is never released.
    ManuallyDrop::new(unsafe { Waker::new(task.as_raw().cast(), &POLL) })
}

/// Sets the task's `signalled` flag, and unparks it.
///
/// # Safety
/// As for [`polling`].
#[inline]
pub(crate) unsafe fn signalling(task: TaskPtr) -> ManuallyDrop<Waker> {
    // SAFETY: as in `polling`.
    ManuallyDrop::new(unsafe { Waker::new(task.as_raw().cast(), &SIGNAL) })
}

/// Unparks the task, and costs no reference.
///
/// # Safety
/// As for [`polling`]. So another thread has to clone it, or pass it through [`into_owned`],
/// before it lets the task know that it may go on.
#[inline]
pub(crate) unsafe fn lent_unparking(task: TaskPtr) -> Waker {
    // SAFETY: the vtable suits the data, and holds no reference.
    unsafe { Waker::new(task.as_raw().cast(), &LENT_UNPARK) }
}

/// Cancels the task, because its deadline has come.
pub(super) fn expiring(task: TaskPtr) -> Waker {
    // SAFETY: the vtable suits the data, and a reference is held.
    unsafe { Waker::from_raw(retained(task, &EXPIRE)) }
}

/// For one who takes a waker from under a lock: if it is lent by a task that is parked on this
/// thread, wakes it, and otherwise gives it back.
#[inline]
pub(crate) fn try_wake_here(waker: Waker) -> Option<Waker> {
    if is_lent(&waker) && task_at(waker.data()).try_unpark_here() {
        mem::forget(waker);
        return None;
    }
    Some(waker)
}

/// Makes a waker that stays valid once its task has been told that it may go on.
#[inline]
pub(crate) fn into_owned(waker: Waker) -> Waker {
    if !is_lent(&waker) {
        return waker;
    }
    if !task_at(waker.data()).try_claim_mail() {
        return waker.clone();
    }
    // SAFETY: the vtable suits the data, and the claim has been made.
    unsafe { Waker::new(waker.data(), &POST) }
}

#[inline]
fn is_lent(waker: &Waker) -> bool {
    std::ptr::eq(waker.vtable(), &LENT_UNPARK)
}

/// Whether waking `waker` runs only the scheduler's code.
#[inline]
pub(crate) fn is_a_tasks(waker: &Waker) -> bool {
    [&POLL, &POST, &UNPARK, &SIGNAL].into_iter().any(|vtable| std::ptr::eq(waker.vtable(), vtable))
}

/// Wakes a joiner. If it is an async task of this processor, it runs next.
pub(super) fn wake_joiner(waker: Waker) {
    if std::ptr::eq(waker.vtable(), &POLL) {
        task_at(ManuallyDrop::new(waker).data()).schedule_releasing(true, Worker::queue_joiner);
    } else {
        crate::support::contain_panic(|| waker.wake());
    }
}
