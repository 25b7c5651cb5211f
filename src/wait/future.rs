//! The wait path of a future, under any executor.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::node::{Node, Phase};
use super::strategy::Wakee;
use super::{WaitStrategy, Waiter, WakeupSource};
use crate::scheduler::Worker;

/// Runs a strategy as a future. It knows nothing of cancellation or deadlines: it is stopped by
/// being dropped.
#[must_use = "futures do nothing unless they are awaited"]
pub(crate) struct Wait<'a, S: WaitStrategy<'a>, F> {
    // Dropped before the strategy, and after `Drop::drop` has had its say.
    node: Node,
    strategy: S,
    finish: F,
    _lists: PhantomData<fn(&'a ()) -> &'a ()>,
}

// SAFETY: the node holds a waker, and pointers that are followed only under their list's lock.
unsafe impl<'a, S: WaitStrategy<'a> + Send, F: Send> Send for Wait<'a, S, F> {}
// SAFETY: nothing can be done through a shared reference.
unsafe impl<'a, S: WaitStrategy<'a>, F> Sync for Wait<'a, S, F> {}

/// `strategy` as a future.
#[inline]
pub(crate) fn pend<'a, S: WaitStrategy<'a>>(
    strategy: S,
) -> Wait<'a, S, impl FnMut(&mut S, S::Output) -> S::Output> {
    pend_then(strategy, |_, output| output)
}

/// Like `pend`, with a last step that is taken only if the future is not dropped first. It keeps
/// the future smaller than an `async` block around it would.
#[inline]
pub(crate) fn pend_then<'a, S: WaitStrategy<'a>, F: FnMut(&mut S, S::Output) -> T, T>(
    strategy: S,
    finish: F,
) -> Wait<'a, S, F> {
    Wait { node: Node::new(), strategy, finish, _lists: PhantomData }
}

impl<'a, S: WaitStrategy<'a>, F: FnMut(&mut S, S::Output) -> T, T> Future for Wait<'a, S, F> {
    type Output = T;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // SAFETY: the node is not moved, and the other fields are never pinned.
        let this = unsafe { self.get_unchecked_mut() };
        this.advance(cx).map(|output| (this.finish)(&mut this.strategy, output))
    }
}

impl<'a, S: WaitStrategy<'a>, F> Wait<'a, S, F> {
    /// `self` is pinned.
    #[inline]
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<S::Output> {
        let (node, strategy) = (&self.node, &mut self.strategy);
        match node.phase.get() {
            Phase::Fresh => ready!(poll_budget(cx)),
            Phase::OnList if node.refresh_waker(cx.waker()) => return Poll::Pending,
            Phase::OnList | Phase::OnWaker => {
                node.phase.set(Phase::Done);
                node.unlink();
                node.consume();
                if let Poll::Ready(output) = strategy.disable_wakeups(WakeupSource::Notified) {
                    return Poll::Ready(output);
                }
            }
            Phase::Done => panic!("a wait was polled after it had ended"),
        }
        // Stays so if the strategy panics.
        node.phase.set(Phase::Done);
        // SAFETY: the node is pinned, and `Drop` keeps `'a` alive until it is gone.
        let waiter = unsafe { Waiter::new(node, Wakee::Future(cx.waker().into())) };
        let poll = strategy.setup_wakeups(&waiter);
        if poll.is_pending() {
            node.phase.set(if waiter.gave_waker.get() { Phase::OnWaker } else { Phase::OnList });
        }
        poll
    }
}

impl<'a, S: WaitStrategy<'a>, F> Drop for Wait<'a, S, F> {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.node.phase.get(), Phase::OnList | Phase::OnWaker) {
            let notified = self.node.unlink();
            let source = if notified { WakeupSource::Notified } else { WakeupSource::Cancelled };
            // An output passes the notification on as it is dropped. Without one, the node does.
            if let Poll::Ready(_output) = self.strategy.disable_wakeups(source) {
                self.node.consume();
            }
        }
    }
}

/// Makes a task whose futures are always ready yield now and then. Off a worker it is `Ready`.
#[inline]
pub(crate) fn poll_budget(cx: &mut Context<'_>) -> Poll<()> {
    match Worker::current() {
        Some(worker) if !worker.spend_budget(1) && worker.task().is_some() => {
            worker.forgive_long_overdraft();
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        _ => Poll::Ready(()),
    }
}
