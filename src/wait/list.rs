//! A primitive's state and its waiters, under one lock.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::Waiter;
use super::node::Queue;
use crate::support::{RawSpinLock, SpinGuard};

/// A primitive's state `S` together with the queue of those who wait for it to change.
///
/// One lock guards both, so a strategy that checks the state and enqueues under it cannot miss a
/// notification. It is a spin lock: hold it for a few instructions, and never across a wait.
///
/// The queue is intrusive. Its nodes belong to the wait path, which unlinks them however a wait
/// ends. A primitive with several kinds of waiter, such as senders and receivers, gives each a
/// [lane](WaitListGuard::lane). See the [module](super) for an example.
#[repr(C)]
pub struct WaitList<S = (), const LANES: usize = 1> {
    lock: RawSpinLock,
    lanes: [Queue; LANES],
    state: UnsafeCell<S>,
}

// SAFETY: the queues hold only wakers, which are `Send`, and are accessed under the lock.
unsafe impl<S: Send, const LANES: usize> Send for WaitList<S, LANES> {}
// SAFETY: as above, and the lock hands the state to one thread at a time.
unsafe impl<S: Send, const LANES: usize> Sync for WaitList<S, LANES> {}

impl<S, const LANES: usize> UnwindSafe for WaitList<S, LANES> {}
impl<S, const LANES: usize> RefUnwindSafe for WaitList<S, LANES> {}

impl<S> WaitList<S> {
    /// A list with one lane.
    pub const fn new(state: S) -> Self {
        Self::with_lanes(state)
    }
}

impl<S, const LANES: usize> WaitList<S, LANES> {
    /// A list with `LANES` lanes.
    pub const fn with_lanes(state: S) -> Self {
        Self {
            lock: RawSpinLock::new(),
            lanes: [const { Queue::new() }; LANES],
            state: UnsafeCell::new(state),
        }
    }

    /// Locks the state and the queues. The guard starts in lane 0.
    #[inline]
    pub fn lock(&self) -> WaitListGuard<'_, S, LANES> {
        WaitListGuard { guard: self.lock.lock(), list: self, lane: 0, _state: PhantomData }
    }

    /// The state, when nobody else can reach it.
    pub fn get_mut(&mut self) -> &mut S {
        self.state.get_mut()
    }
}

impl<S: Default, const LANES: usize> Default for WaitList<S, LANES> {
    fn default() -> Self {
        Self::with_lanes(S::default())
    }
}

impl<S, const LANES: usize> fmt::Debug for WaitList<S, LANES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitList").finish_non_exhaustive()
    }
}

/// A locked [`WaitList`], which dereferences to its state.
///
/// Notifying consumes the guard, because wakers run after the lock is released, where they are
/// free to use the primitive again. It only queues the waiters, and never switches to them.
pub struct WaitListGuard<'a, S = (), const LANES: usize = 1> {
    guard: SpinGuard<'a>,
    list: &'a WaitList<S, LANES>,
    lane: usize,
    _state: PhantomData<&'a mut S>,
}

impl<'a, S, const LANES: usize> WaitListGuard<'a, S, LANES> {
    /// Switches the lane on which the other methods act.
    ///
    /// # Panics
    /// If there is no such lane.
    #[inline]
    #[must_use]
    pub fn lane(self, lane: usize) -> Self {
        assert!(lane < LANES, "the wait list has no such lane");
        Self { lane, ..self }
    }

    #[inline]
    fn queue(&self) -> &'a Queue {
        &self.list.lanes[self.lane]
    }

    /// Whether anybody is in the lane. A waiter leaves it as it is notified.
    #[inline]
    pub fn has_waiters(&self) -> bool {
        // SAFETY: here and below, the guard is of the lock that goes with the list's queues.
        unsafe { !self.queue().is_empty(&self.guard) }
    }

    /// The [value](Self::enqueue_with) of the first waiter in the lane, if there is one.
    #[inline]
    pub fn front_value(&self) -> Option<u32> {
        // SAFETY: see `has_waiters`.
        unsafe { self.queue().front_value(&self.guard) }
    }

    /// Puts `waiter` at the back of the lane.
    ///
    /// # Panics
    /// If it is already on a list. So do the other ways to enqueue.
    #[inline]
    pub fn enqueue(&mut self, waiter: &Waiter<'a>) {
        self.enqueue_at(waiter, 0, false);
    }

    /// Puts `waiter` at the front, as befits one that was notified and then lost a race.
    #[inline]
    pub fn enqueue_front(&mut self, waiter: &Waiter<'a>) {
        self.enqueue_at(waiter, 0, true);
    }

    /// Puts `waiter` at either end, with a value.
    #[inline(always)]
    pub(crate) fn enqueue_at(&mut self, waiter: &Waiter<'a>, value: u32, at_front: bool) {
        // SAFETY: see `has_waiters`. The list is borrowed for `'a`, which outlasts the wait.
        unsafe {
            self.queue().push(&self.guard, waiter.node(), waiter.node_waker(), value, at_front)
        }
    }

    /// Puts `waiter` at the back, with a value for [`notify_while`](Self::notify_while) to read.
    #[inline]
    pub fn enqueue_with(&mut self, waiter: &Waiter<'a>, value: u32) {
        self.enqueue_at(waiter, value, false);
    }

    /// Notifies the first waiter in the lane, and says whether there was one.
    #[inline]
    pub fn notify_one(self) -> bool {
        // SAFETY: see `has_waiters`.
        unsafe { self.queue().notify_one(self.guard) }
    }

    /// Notifies all who are in the lane now, and counts them.
    #[inline]
    pub fn notify_all(self) -> usize {
        // SAFETY: see `has_waiters`.
        unsafe { self.queue().notify_all(self.guard) }
    }

    /// Notifies waiters from the front for as long as `chosen` agrees, and counts them. It is
    /// given the state and each waiter's [value](Self::enqueue_with), and runs under the lock.
    #[inline]
    pub fn notify_while(self, mut chosen: impl FnMut(&mut S, u32) -> bool) -> usize {
        if !self.has_waiters() {
            return 0;
        }
        let state = self.list.state.get();
        // SAFETY: see `has_waiters`. The closure runs only while the lock is still held.
        unsafe { self.queue().notify_while(self.guard, |value| chosen(&mut *state, value)) }
    }

    /// Has the waiters whose values `chosen` accepts start again, and leaves the others in their
    /// order. Their strategies are told `Cancelled`, since nothing has been set aside for them.
    pub(crate) fn dismiss(self, chosen: impl FnMut(u32) -> bool) {
        // SAFETY: see `has_waiters`.
        unsafe { self.queue().dismiss(self.guard, chosen) }
    }
}

impl<S, const LANES: usize> Deref for WaitListGuard<'_, S, LANES> {
    type Target = S;

    #[inline]
    fn deref(&self) -> &S {
        // SAFETY: the lock is held.
        unsafe { &*self.list.state.get() }
    }
}

impl<S, const LANES: usize> DerefMut for WaitListGuard<'_, S, LANES> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S {
        // SAFETY: the lock is held, and `self` is borrowed exclusively.
        unsafe { &mut *self.list.state.get() }
    }
}

impl<S: fmt::Debug, const LANES: usize> fmt::Debug for WaitListGuard<'_, S, LANES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        S::fmt(self, f)
    }
}
