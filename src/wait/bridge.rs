//! Awaiting any future from blocking-looking code.

#![forbid(unsafe_code)]

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use super::exports::WaitError;
use super::{Limit, WaitStrategy, Waiter, block, block_uninterruptibly};
use crate::scheduler::Subject;

/// Awaits `future` from blocking-looking code. The future stays on the caller's stack, so it need
/// not be `Send` or `'static`.
///
/// # Errors
/// If the caller is cancelled, or its ambient deadline comes, while the future is pending. The
/// future is then dropped; pass a `Pin<&mut _>` to keep it.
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

/// For the crate's own futures, which need nobody's context.
#[inline]
pub(crate) fn wait_own<F: IntoFuture>(future: F) -> Result<F::Output, WaitError> {
    block(Polling(pin!(future.into_future())), Limit::AMBIENT)
}

/// A processor's threads have one already.
#[cfg(feature = "tokio")]
#[inline]
fn tokio_context() -> Option<tokio::runtime::EnterGuard<'static>> {
    if super::Caller::current().is_task() { None } else { crate::support::tokio_context::enter() }
}

/// Like [`wait()`], but never interrupted.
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
        Subject::clear_notes();
        self.0.as_mut().poll(&mut Context::from_waker(waiter.waker()))
    }

    #[inline]
    fn subject(&self) -> Option<Subject> {
        None
    }
}
