//! What a primitive tells the wait path, and what it is given.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::task::{Poll, Waker};

use super::Caller;
use super::node::Node;
use super::signal::Signal;
use crate::scheduler::WaitReason;

/// One wait for one primitive. `'a` is how long the [`WaitList`](super::WaitList)s that it uses
/// are borrowed.
///
/// The wait path repeats these steps:
///
/// 1. It calls [`setup_wakeups`](Self::setup_wakeups), and ends if that is `Ready`.
/// 2. The caller sleeps until it is notified or interrupted. A notification that comes before it
///    has fallen asleep is kept.
/// 3. It takes the waiter off its list, and only then decides the [`WakeupSource`].
/// 4. It calls [`disable_wakeups`](Self::disable_wakeups), and ends if that is `Ready`.
/// 5. Unless the source was `Notified`, it ends with an error.
///
/// A notification can thus mean one of two things, and the primitive chooses:
///
/// - **Try again.** Leave `disable_wakeups` as it is. If a future is dropped after it was
///   notified, the next waiter on its list is notified instead.
/// - **It is yours.** The notifier has set something aside, and `disable_wakeups` returns it as a
///   guard. If a future is dropped after it was notified, so is that guard, which has to pass
///   the thing on.
///
/// Both methods run on the caller's stack, with no lock held. They must not wait, and
/// blocking-looking calls panic inside them. They may notify.
pub trait WaitStrategy<'a> {
    /// What the wait produces.
    type Output;

    /// Finishes at once, or registers `waiter` with whatever will wake it.
    ///
    /// So that no notification is missed, check the condition and enqueue under one
    /// [`WaitList::lock`](super::WaitList::lock), or check it again after storing the
    /// [`waker`](Waiter::waker).
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output>;

    /// Runs exactly once after each `Pending` from `setup_wakeups`, to undo any registration
    /// other than that on a `WaitList`. `Ready` ends the wait successfully, whatever the source.
    ///
    /// It also runs when a future is dropped, and then its result is dropped too. So it should
    /// not take what cannot be put back.
    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Self::Output> {
        let _ = source;
        Poll::Pending
    }

    /// What diagnostics show while it waits: the strategy's name, unless it is one of the crate's
    /// own. `None` if `setup_wakeups` sees to that.
    #[doc(hidden)]
    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WaitReason::strategy::<Self>())
    }
}

impl<'a, S: WaitStrategy<'a> + ?Sized> WaitStrategy<'a> for &mut S {
    type Output = S::Output;

    #[inline]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<S::Output> {
        (**self).setup_wakeups(waiter)
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<S::Output> {
        (**self).disable_wakeups(source)
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        (**self).reason()
    }
}

/// What ended a sleep. If several did, the first in this order is reported, so that what was
/// handed to a waiter is never lost to an interruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeupSource {
    /// The waiter's list has notified it. For a strategy that uses [`Waiter::waker`], it means
    /// only that the waker may have been woken.
    Notified,
    /// The deadline has come.
    Deadline,
    /// The task is cancelled, or the future is being dropped.
    Cancelled,
}

/// The task, thread or future that is about to wait.
pub struct Waiter<'a> {
    node: NonNull<Node>,
    wakee: Wakee,
    /// Made when a blocking-looking wait is first asked for a waker.
    pub(super) signal: OnceCell<Signal>,
    pub(super) gave_waker: Cell<bool>,
    /// Invariant, so that the waiter joins no list that lives for less than the wait.
    _lists: PhantomData<Cell<&'a ()>>,
}

#[derive(Clone, Copy)]
pub(super) enum Wakee {
    Blocked(Caller),
    Future(NonNull<Waker>),
}

impl Waiter<'_> {
    /// # Safety
    /// `node`, and the waker in `wakee`, outlive the result. The node stays in place until it is
    /// dropped, and is dropped or leaked before the end of the result's lifetime parameter.
    #[inline(always)]
    pub(super) unsafe fn new(node: &Node, wakee: Wakee) -> Self {
        let (signal, gave_waker) = (OnceCell::new(), Cell::new(false));
        Self { node: node.into(), wakee, signal, gave_waker, _lists: PhantomData }
    }

    /// A waker that ends this wait's sleep, for a source that is not a `WaitList`. It is harmless
    /// to keep or to wake after the wait.
    pub fn waker(&self) -> &Waker {
        match self.wakee {
            Wakee::Blocked(caller) => self.signal.get_or_init(|| Signal::new(caller)).waker(),
            Wakee::Future(waker) => {
                self.gave_waker.set(true);
                // SAFETY: promised to `new`.
                unsafe { waker.as_ref() }
            }
        }
    }

    /// The waker for the node to hold.
    #[inline]
    pub(super) fn node_waker(&self) -> Waker {
        match self.wakee {
            // SAFETY: the node is dropped before the caller's wait returns, and before they let
            // go of it notifiers use its waker, forget it, or pass it through `into_owned`.
            Wakee::Blocked(caller) => unsafe { caller.lent_unparker() },
            // SAFETY: promised to `new`.
            Wakee::Future(waker) => unsafe { waker.as_ref() }.clone(),
        }
    }

    #[inline]
    pub(super) fn node(&self) -> &Node {
        // SAFETY: promised to `new`.
        unsafe { self.node.as_ref() }
    }
}

impl fmt::Debug for Waiter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").finish_non_exhaustive()
    }
}
