//! A handle that does not let its task outlive it.

#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::join::outwait;
use super::{CancelReason, JoinError, JoinHandle};

/// A [`JoinHandle`] whose drop cancels the task and waits for it, like userver's `Task`.
///
/// That wait is never interrupted, and on a foreign executor it blocks the thread. Inside a poll or
/// [`forbid_waits`](crate::forbid_waits) the drop only cancels the task, and leaves it to end. A
/// task that drops its own handle is cancelled, and does not wait for itself.
///
/// ```
/// use std::time::Duration;
///
/// let ticker = fibrant::spawn(|| while fibrant::sleep(Duration::from_secs(1)).is_ok() {});
/// let ticker = ticker.cancel_on_drop();
/// let task = ticker.task();
/// drop(ticker);
/// assert!(task.is_finished());
/// ```
#[must_use = "dropping it cancels the task"]
pub struct CancelOnDrop<T>(Option<JoinHandle<T>>);

const PRESENT: &str = "the handle is taken only by methods that consume `self`";

impl<T> CancelOnDrop<T> {
    pub(super) fn new(handle: JoinHandle<T>) -> Self {
        Self(Some(handle))
    }

    /// Like [`JoinHandle::join`]. If the caller is interrupted, this cancels the task and waits
    /// for it before it reports that.
    pub fn join(self) -> Result<T, JoinError> {
        self.wait().map_err(JoinError::interrupted)?;
        self.into_inner().take_result()
    }

    /// Gives back the plain handle, whose drop detaches.
    pub fn into_inner(mut self) -> JoinHandle<T> {
        self.0.take().expect(PRESENT)
    }
}

impl<T> Deref for CancelOnDrop<T> {
    type Target = JoinHandle<T>;

    fn deref(&self) -> &JoinHandle<T> {
        self.0.as_ref().expect(PRESENT)
    }
}

impl<T> Future for CancelOnDrop<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(self.0.as_mut().expect(PRESENT)).poll(cx)
    }
}

impl<T> Drop for CancelOnDrop<T> {
    fn drop(&mut self) {
        if let Some(handle) = self.0.as_ref().filter(|handle| !handle.is_finished()) {
            handle.record().cancel(CancelReason::OwnerGone);
            outwait(handle.record());
        }
    }
}

impl<T> fmt::Debug for CancelOnDrop<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelOnDrop").field(&self.task()).finish()
    }
}
