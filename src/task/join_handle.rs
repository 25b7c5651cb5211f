//! The owner's view of a task.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::body::{Outcome, discard_result, result_slot};
use super::join::{END, End, wait_for_end};
use super::{CancelOnDrop, CancelReason, CancelToken, JoinError, Task};
use crate::scheduler::{TaskRef, TaskView, Worker};
use crate::wait::{Limit, WaitError, pend, poll_step};

/// The right to a task's result. Dropping it detaches the task, which runs on.
///
/// It is also a future of that result, under any executor. Dropping that detaches too, so await
/// `&mut handle` where the wait may be given up.
///
/// ```
/// let first = fibrant::spawn(|| 1);
/// let second = fibrant::spawn(|| 2);
/// assert_eq!(first.join().unwrap(), 1);
/// assert_eq!(futures::executor::block_on(second).unwrap(), 2);
/// ```
pub struct JoinHandle<T> {
    task: ManuallyDrop<TaskRef>,
    _result: PhantomData<T>,
}

// SAFETY: a shared reference gives no access to the result.
unsafe impl<T: Send> Sync for JoinHandle<T> {}
impl<T> Unpin for JoinHandle<T> {}
impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    /// # Safety
    /// `task` is new, and its result is a `T`. No other handle is made for it.
    #[inline]
    pub(super) unsafe fn new(task: TaskRef) -> Self {
        Self { task: ManuallyDrop::new(task), _result: PhantomData }
    }

    #[inline]
    pub(super) fn record(&self) -> &TaskRef {
        &self.task
    }

    /// Waits for the task to end, and gives its result.
    ///
    /// A task that has not started yet runs at once on the caller's worker, if it is queued there.
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    ///
    /// # Errors
    /// If the task panicked or never ran. Also if the caller is interrupted first: the task is
    /// then cancelled and detached, and [`JoinError::interruption`] says what happened.
    #[inline]
    pub fn join(mut self) -> Result<T, JoinError> {
        if let Err(error) = wait_for_end(End::of(&self.task), Limit::AMBIENT) {
            self.task.cancel(CancelReason::OwnerGone);
            return Err(JoinError::interrupted(error));
        }
        self.take_result()
    }

    /// Waits for the task to end, and leaves the result for [`join`](Self::join).
    ///
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    ///
    /// # Errors
    /// If the caller is interrupted first. The task is left alone.
    pub fn wait(&self) -> Result<(), WaitError> {
        wait_for_end(End::of(&self.task), Limit::AMBIENT)
    }

    /// The twin of [`wait`](Self::wait). Dropping it leaves the task alone.
    pub fn wait_async(&self) -> impl Future<Output = ()> + Send {
        pend(End::of(&self.task))
    }

    /// Cancels the task, and does not wait for it.
    ///
    /// A task that has not started is dropped unrun, unless it is critical. In one that has, all
    /// interruptible waits fail from now on, and it ends by returning. An async task is dropped
    /// when it is next pending.
    pub fn cancel(&self) {
        self.task.cancel(CancelReason::Requested);
    }

    /// Whether the task has ended, so that `join` would not wait.
    pub fn is_finished(&self) -> bool {
        self.task.is_complete()
    }

    /// Makes a handle whose drop cancels the task and waits for it.
    pub fn cancel_on_drop(self) -> CancelOnDrop<T> {
        CancelOnDrop::new(self)
    }

    /// A token that can cancel the task without owning it.
    pub fn cancel_token(&self) -> CancelToken {
        CancelToken(TaskRef::clone(&self.task))
    }

    /// The task's name and spawn site.
    pub fn task(&self) -> Task {
        Task(TaskRef::clone(&self.task))
    }

    /// # Panics
    /// If the task has not ended, or the result has been taken.
    #[inline]
    pub(super) fn take_result(&mut self) -> Outcome<T> {
        // SAFETY: we have the handle to ourselves, and read the result only if it is there.
        unsafe {
            assert!(
                self.task.claim_result(),
                "a JoinHandle was used after it had given its result"
            );
            result_slot(&self.task).read()
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let has_ended = self.task.is_complete();
        let poll = |task: &mut &TaskView, cx: &mut Context<'_>| {
            if has_ended || task.set_joiner(cx.waker()) {
                return Poll::Ready(());
            }
            Worker::with(|worker| worker.await_child(task));
            Poll::Pending
        };
        ready!(poll_step(cx, has_ended, &mut &**self.task, poll, |task| Some(
            END.numbered(task.id())
        )));
        Poll::Ready(self.take_result())
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again, and we have the handle to ourselves.
        unsafe {
            if let Some(task) = ManuallyDrop::take(&mut self.task).detach()
                && task.claim_result()
            {
                discard_result::<T>(&task);
            }
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinHandle").field(&self.task()).finish()
    }
}
