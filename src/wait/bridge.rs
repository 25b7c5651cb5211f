//! Awaiting any future from blocking-looking code.

#![forbid(unsafe_code)]

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use super::frame::with_flag;
use super::{
    Caller, Effect, Limit, WaitError, WaitStrategy, Waiter, block_as, block_uninterruptibly,
};
use crate::scheduler::{Flag, WaitReason};

/// Awaits `future` from blocking-looking code. The future stays on the caller's stack, so it need
/// not be `Send` or `'static`. Its polls [must not wait](crate::allow_waits).
///
/// # Errors
/// If the caller is cancelled, or its ambient deadline comes, before the future is ready. It
/// [takes](crate#interruption): if the caller is interrupted already, the future is not polled.
/// The future is then dropped; pass a `Pin<&mut _>` to keep it.
///
/// ```
/// let (tx, rx) = futures::channel::oneshot::channel();
/// let task = fibrant::spawn(|| fibrant::wait(rx));
/// tx.send(7).unwrap();
/// assert_eq!(task.join().unwrap(), Ok(Ok(7)));
/// ```
#[inline]
pub fn wait<F: IntoFuture>(future: F) -> Result<F::Output, WaitError> {
    #[cfg(feature = "tokio")]
    let _context = tokio_context();
    wait_own(future)
}

/// Like [`wait()`], for a future that writes.
#[cfg(any(feature = "tokio", feature = "futures-io"))]
#[inline]
pub(crate) fn wait_to_deliver<F: IntoFuture>(future: F) -> Result<F::Output, WaitError> {
    #[cfg(feature = "tokio")]
    let _context = tokio_context();
    wait_own_with(Effect::Delivers, Limit::AMBIENT, future)
}

/// For the crate's own futures, which need nobody's context.
#[inline]
pub(crate) fn wait_own<F: IntoFuture>(future: F) -> Result<F::Output, WaitError> {
    wait_own_with(Effect::Takes, Limit::AMBIENT, future)
}

#[inline]
pub(crate) fn wait_own_with<F: IntoFuture>(
    effect: Effect,
    limit: Limit,
    future: F,
) -> Result<F::Output, WaitError> {
    block_as(Caller::enter(effect)?, Polling(pin!(future.into_future())), limit)
}

/// A processor's threads have one already.
#[cfg(feature = "tokio")]
#[inline]
fn tokio_context() -> Option<tokio::runtime::EnterGuard<'static>> {
    if Caller::current().is_task() { None } else { crate::support::tokio_context::enter() }
}

/// Like [`wait()`], but [never interrupted](crate#interruption).
///
/// ```
/// assert_eq!(fibrant::block_on(async { 2 + 2 }), 4);
/// ```
#[inline]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    #[cfg(feature = "tokio")]
    let _context = tokio_context();
    block_uninterruptibly(Polling(pin!(future.into_future())))
}

/// A future as a strategy whose wake-up is a waker.
struct Polling<'f, F>(Pin<&'f mut F>);

impl<'a, F: Future> WaitStrategy<'a> for Polling<'_, F> {
    type Output = F::Output;

    /// Not inlined: a task that migrates must not keep the address of a thread-local, such as
    /// `errno`, from one poll to the next.
    #[inline(never)]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<F::Output> {
        // Unless it turns out to be one of ours.
        WaitReason::clear_notes();
        let mut context = Context::from_waker(waiter.waker());
        with_flag(Flag::InPoll, true, || self.0.as_mut().poll(&mut context))
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        None
    }
}
