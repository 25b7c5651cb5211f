//! The wait path of a future, under any executor.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::node::{Node, Phase};
use super::strategy::Wakee;
use super::{WaitStrategy, Waiter, WakeupSource};
use crate::scheduler::{WaitReason, Worker};

/// Runs a strategy as a future. It knows nothing of cancellation or deadlines: it is stopped by
/// being dropped.
#[must_use = "futures do nothing unless they are awaited"]
pub(crate) struct Wait<'a, S: WaitStrategy<'a>, F> {
    // Dropped before the strategy, and after `Drop::drop` has had its say.
    node: SendNode,
    strategy: S,
    finish: F,
    _lists: PhantomData<fn(&'a ()) -> &'a ()>,
}

/// Makes `Wait` `Send` and `Sync` by its fields. An impl of its own would have to repeat the bound
/// on `S`, which the compiler cannot prove for a future that is held in an `async` block.
struct SendNode(Node);

// SAFETY: the node holds a waker, and pointers that are followed only under their list's lock.
// It never touches the list's state, which need not be `Send`.
unsafe impl Send for SendNode {}
// SAFETY: a `Wait` does nothing through a shared reference.
unsafe impl Sync for SendNode {}

/// The last step of a `Wait`.
pub(crate) trait Finish<S, O> {
    type Output;

    fn finish(&mut self, strategy: &mut S, output: O) -> Self::Output;
}

impl<S, O, T, F: FnMut(&mut S, O) -> T> Finish<S, O> for F {
    type Output = T;

    #[inline]
    fn finish(&mut self, strategy: &mut S, output: O) -> T {
        self(strategy, output)
    }
}

/// Not a closure, whose type would bring in the bound that `SendNode` avoids.
pub(crate) struct Unchanged;

impl<S, O> Finish<S, O> for Unchanged {
    type Output = O;

    #[inline]
    fn finish(&mut self, _: &mut S, output: O) -> O {
        output
    }
}

/// `strategy` as a future.
#[inline]
pub(crate) fn pend<'a, S: WaitStrategy<'a>>(strategy: S) -> Wait<'a, S, Unchanged> {
    Wait { node: SendNode(Node::new()), strategy, finish: Unchanged, _lists: PhantomData }
}

/// Like `pend`, with a last step that is taken only if the future is not dropped first. It keeps
/// the future smaller than an `async` block around it would.
#[inline]
pub(crate) fn pend_then<'a, S: WaitStrategy<'a>, F: FnMut(&mut S, S::Output) -> T, T>(
    strategy: S,
    finish: F,
) -> Wait<'a, S, F> {
    Wait { node: SendNode(Node::new()), strategy, finish, _lists: PhantomData }
}

impl<'a, S: WaitStrategy<'a>, F: Finish<S, S::Output>> Future for Wait<'a, S, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the node is not moved, and the other fields are never pinned.
        let this = unsafe { self.get_unchecked_mut() };
        let is_fresh = this.node.0.phase.get() == Phase::Fresh;
        let output =
            ready!(poll_step(cx, is_fresh, this, Self::advance, |this| this.strategy.reason()));
        Poll::Ready(this.finish.finish(&mut this.strategy, output))
    }
}

impl<'a, S: WaitStrategy<'a>, F> Wait<'a, S, F> {
    /// `self` is pinned.
    #[inline(always)]
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<S::Output> {
        let (node, strategy) = (&self.node.0, &mut self.strategy);
        match node.phase.get() {
            Phase::Fresh => {}
            Phase::OnList if node.refresh_waker(cx.waker()) => return Poll::Pending,
            Phase::OnList | Phase::OnWaker => {
                node.phase.set(Phase::Done);
                node.unlink();
                let source = node.consume(WakeupSource::Notified);
                if let Poll::Ready(output) = strategy.disable_wakeups(source) {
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
        if matches!(self.node.0.phase.get(), Phase::OnList | Phase::OnWaker) {
            WaitReason::clear_notes();
            let notified = self.node.0.unlink() && !self.node.0.is_dismissed();
            let source = if notified { WakeupSource::Notified } else { WakeupSource::Cancelled };
            // An output passes the notification on as it is dropped. Without one, the node does.
            if let Poll::Ready(_output) = self.strategy.disable_wakeups(source) {
                self.node.0.consume(source);
            }
        }
    }
}

/// Makes one `poll` of a future of ours. If that `begins_call`, it first spends from the task's
/// budget. If it is pending, the task's record gets its `reason`.
#[inline(always)]
pub(crate) fn poll_step<F: ?Sized, T>(
    cx: &mut Context<'_>,
    begins_call: bool,
    future: &mut F,
    poll: impl FnOnce(&mut F, &mut Context<'_>) -> Poll<T>,
    reason: impl FnOnce(&F) -> Option<WaitReason>,
) -> Poll<T> {
    let poll =
        if begins_call && poll_budget(cx).is_pending() { Poll::Pending } else { poll(future, cx) };
    if poll.is_pending()
        && let Some(reason) = reason(future)
    {
        reason.note();
    }
    poll
}

/// Makes a task whose futures are always ready yield now and then. Off a worker it is `Ready`.
#[inline]
pub(crate) fn poll_budget(cx: &mut Context<'_>) -> Poll<()> {
    #[cold]
    fn ask_to_yield(cx: &mut Context<'_>) -> Poll<()> {
        Worker::with(|worker| {
            worker.ticker().tick_soon();
            worker.budget().renew_if_ignored();
        });
        cx.waker().wake_by_ref();
        Poll::Pending
    }
    let is_due = Worker::with(|worker| !worker.budget().spend() && worker.task().is_some());
    if is_due == Some(true) { ask_to_yield(cx) } else { Poll::Ready(()) }
}
