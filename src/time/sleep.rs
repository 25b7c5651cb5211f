//! Waiting for time to pass.

#![forbid(unsafe_code)]

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::sleep_future::{Sleep, TIMER};
use crate::wait::{
    Deadline, Limit, WaitError, WaitReason, WaitStrategy, Waiter, WakeupSource, block, coarse_now,
    fresh_now,
};

/// Waits for at least `duration`. One that is too long to represent is for ever.
///
/// It [takes](crate#interruption), so an interrupted caller fails at once.
///
/// # Errors
/// If the caller is cancelled, or its ambient deadline comes, before the time is up.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// fibrant::sleep(Duration::from_millis(2))?;
/// assert!(start.elapsed() >= Duration::from_millis(2));
/// # Ok::<(), fibrant::WaitError>(())
/// ```
pub fn sleep(duration: Duration) -> Result<(), WaitError> {
    block_until(fresh_now().plus(duration))
}

/// Like [`sleep`], until a point in time.
pub fn sleep_until(deadline: Instant) -> Result<(), WaitError> {
    sleep_to(deadline.into())
}

pub(super) fn sleep_to(deadline: Deadline) -> Result<(), WaitError> {
    // So that the wait sees a deadline that has already passed.
    fresh_now();
    block_until(deadline)
}

fn block_until(deadline: Deadline) -> Result<(), WaitError> {
    block(Until(deadline), Limit::until(deadline))
}

/// Has no source of its own, and counts the wait path's deadline as success.
struct Until(Deadline);

impl<'a> WaitStrategy<'a> for Until {
    type Output = ();

    fn setup_wakeups(&mut self, _: &Waiter<'a>) -> Poll<()> {
        if self.0 <= coarse_now() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn disable_wakeups(&mut self, _: WakeupSource) -> Poll<()> {
        if self.0.is_reached() { Poll::Ready(()) } else { Poll::Pending }
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(TIMER.numbered(0))
    }
}

/// The twin of [`sleep`]. The time counts from this call. Dropping it disarms its timer.
#[inline]
pub fn sleep_async(duration: Duration) -> Sleep {
    Sleep::until(fresh_now().plus(duration))
}

/// The twin of [`sleep_until`]. Dropping it disarms its timer.
#[inline]
pub fn sleep_until_async(deadline: Instant) -> Sleep {
    sleep_to_async(deadline.into())
}

pub(super) fn sleep_to_async(deadline: Deadline) -> Sleep {
    // As in `sleep_to`.
    fresh_now();
    Sleep::until(deadline)
}

/// Awaits `future` until `timeout` after this call, and then drops it. A future that is ready wins
/// over a timeout that has come.
///
/// ```
/// use std::time::Duration;
///
/// let never = fibrant::timeout_async(Duration::from_millis(2), std::future::pending::<()>());
/// assert_eq!(futures::executor::block_on(never), Err(fibrant::WaitError::TimedOut));
/// ```
pub fn timeout_async<F: IntoFuture>(
    timeout: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output, WaitError>> {
    timeout_at(fresh_now().plus(timeout), future.into_future())
}

#[inline]
pub(crate) fn timeout_at<F: Future>(
    deadline: Deadline,
    future: F,
) -> impl Future<Output = Result<F::Output, WaitError>> {
    Timeout { future: Some(future), expiry: Sleep::until(deadline), spared: false }
}

pin_project_lite::pin_project! {
    struct Timeout<F> {
        // `None` once it has ended.
        #[pin]
        future: Option<F>,
        #[pin]
        expiry: Sleep,
        spared: bool,
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, WaitError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let future = this.future.as_mut().as_pin_mut().expect("a timeout was polled after its end");
        let result = match future.poll(cx) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => {
                ready!(this.expiry.as_mut().poll_timeout(cx, this.spared));
                Err(WaitError::TimedOut)
            }
        };
        this.future.set(None);
        this.expiry.set(Sleep::until(Deadline::NEVER));
        Poll::Ready(result)
    }
}
