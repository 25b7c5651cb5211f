//! A waiter's place in a wait list. It lives in the waiter's frame or future.
//!
//! While the node is `LINKED`, its link, waker, queue and value are accessed under its list's
//! lock. A notifier gives it back to its owner with one store to `state`, and does not touch it
//! after that, so the owner may return at once, while the notifier is still waking it.

use std::cell::{Cell, UnsafeCell};
use std::iter;
use std::marker::PhantomPinned;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};

use super::WakeupSource;
use crate::scheduler::waker::{into_owned, is_a_tasks, try_wake_here};
use crate::support::atomic::AtomicU8;
use crate::support::{RawSpinLock, SpinGuard, contain_panic};

const UNLINKED: u8 = 0;
const LINKED: u8 = 1;
/// Linked, and its owner is spinning on it, so a notifier need not wake anybody.
const SPINNING: u8 = 2;
/// Notified as the one that was first in its queue, so another may stand in for it.
const NOTIFIED_ALONE: u8 = 3;
const NOTIFIED_IN_BATCH: u8 = 4;
/// Woken only to make its request again. Nothing has been set aside for it.
const DISMISSED: u8 = 5;

pub(super) struct Node {
    link: LinkedListLink,
    // The next four are initialised by `Queue::push`. The waker is there only while `LINKED`.
    waker: UnsafeCell<MaybeUninit<Waker>>,
    lock: Cell<MaybeUninit<NonNull<RawSpinLock>>>,
    queue: Cell<MaybeUninit<NonNull<Queue>>>,
    value: Cell<MaybeUninit<u32>>,
    /// The state that it gets as it is unlinked. Other than `UNLINKED` once it has been chosen for
    /// a batch, and so counts as notified although it is `LINKED`.
    next_state: Cell<u8>,
    state: AtomicU8,
    /// For the future that holds the node, in what would be padding.
    pub(super) phase: Cell<Phase>,
    _pinned: PhantomPinned,
}

/// How far a future is with its wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Fresh,
    OnList,
    /// The strategy has taken the waker, so any poll may be a wake-up.
    OnWaker,
    Done,
}

intrusive_adapter!(NodeAdapter = UnsafeRef<Node>: Node { link => LinkedListLink });

impl Node {
    #[inline(always)]
    pub(super) const fn new() -> Self {
        Self {
            link: LinkedListLink::new(),
            waker: UnsafeCell::new(MaybeUninit::uninit()),
            lock: Cell::new(MaybeUninit::uninit()),
            queue: Cell::new(MaybeUninit::uninit()),
            value: Cell::new(MaybeUninit::uninit()),
            next_state: Cell::new(UNLINKED),
            state: AtomicU8::new(UNLINKED),
            phase: Cell::new(Phase::Fresh),
            _pinned: PhantomPinned,
        }
    }

    #[inline]
    fn state(&self) -> u8 {
        // Acquire: pairs with `Queue::notify_front`.
        self.state.load(Acquire)
    }

    #[inline]
    pub(super) fn is_notified(&self) -> bool {
        self.state() >= NOTIFIED_ALONE
    }

    /// For a task: runs `spin`, which polls `is_notified` and neither switches nor panics.
    pub(super) fn while_spinning(&self, spin: impl FnOnce()) {
        // Relaxed: these only tell a notifier whether to wake the task, and it has to exchange the
        // same word to skip that.
        if self.state.compare_exchange(LINKED, SPINNING, Relaxed, Relaxed).is_ok() {
            spin();
            if !self.is_notified() {
                let _ = self.state.compare_exchange(SPINNING, LINKED, Relaxed, Relaxed);
            }
        }
    }

    /// Locks the list that the node was last pushed on.
    ///
    /// # Safety
    /// There is one, and the wait that borrows it has not ended.
    unsafe fn lock_list(&self) -> SpinGuard<'_> {
        // SAFETY: the caller's promise. Only the owner writes the field.
        unsafe { self.lock.get().assume_init().as_ref() }.lock()
    }

    /// Takes the node off its list, and says whether it was notified first. A notification
    /// stays with the node until `consume` or `pass_on`.
    #[inline]
    pub(super) fn unlink(&self) -> bool {
        match self.state() {
            LINKED => self.unlink_locked(),
            state => state != UNLINKED,
        }
    }

    #[inline(never)]
    fn unlink_locked(&self) -> bool {
        // SAFETY: the node was seen `LINKED`.
        let guard = unsafe { self.lock_list() };
        if self.state() != LINKED {
            return true;
        }
        // SAFETY: it is `LINKED` under the lock, so it is in that queue and holds a waker. If
        // the queue is a notifier's batch, that stays until it has been emptied under this lock.
        let waker = unsafe {
            self.queue
                .get()
                .assume_init()
                .as_ref()
                .nodes(&guard)
                .cursor_mut_from_ptr(self)
                .remove();
            (*self.waker.get()).assume_init_read()
        };
        // Relaxed: nobody else can reach the node any more.
        self.state.store(self.next_state.get(), Relaxed);
        drop(guard);
        drop(waker);
        self.next_state.get() != UNLINKED
    }

    #[inline]
    pub(super) fn is_dismissed(&self) -> bool {
        self.state() == DISMISSED
    }

    /// For an unlinked node whose owner is acting on its notification, if it has one. Gives what
    /// the strategy is to be told of a sleep that `source` has ended.
    #[inline]
    pub(super) fn consume(&self, source: WakeupSource) -> WakeupSource {
        let source = if self.is_dismissed() { WakeupSource::Cancelled } else { source };
        self.state.store(UNLINKED, Relaxed);
        source
    }

    /// Gives a node that is still linked a new waker. Says whether it is.
    pub(super) fn refresh_waker(&self, waker: &Waker) -> bool {
        if self.state() != LINKED {
            return false;
        }
        // SAFETY: the node was seen `LINKED`.
        let guard = unsafe { self.lock_list() };
        if self.state() != LINKED {
            return false;
        }
        // SAFETY: it is `LINKED` under the lock, so it holds a waker.
        let held = unsafe { (*self.waker.get()).assume_init_mut() };
        let stale = (!held.will_wake(waker)).then(|| std::mem::replace(held, waker.clone()));
        drop(guard);
        drop(stale);
        true
    }

    /// Unlinks the node, and hands on a notification that its owner did not act on.
    #[cold]
    fn pass_on(&self) {
        if self.unlink() && self.state() == NOTIFIED_ALONE {
            // SAFETY: the node was pushed, and only a batch would have changed its queue.
            unsafe { self.queue.get().assume_init().as_ref().notify_one(self.lock_list()) };
        }
    }
}

impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        if self.state() != UNLINKED {
            self.pass_on();
        }
    }
}

/// A queue of nodes under a lock that is kept elsewhere. Each `unsafe` method requires that its
/// guard is of that lock, and that a queue is always used with the same one.
pub(super) struct Queue(UnsafeCell<LinkedList<NodeAdapter>>);

impl Queue {
    pub(super) const fn new() -> Self {
        Self(UnsafeCell::new(LinkedList::new(NodeAdapter::NEW)))
    }

    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the guard stands for exclusive access")]
    unsafe fn nodes(&self, _: &SpinGuard<'_>) -> &mut LinkedList<NodeAdapter> {
        // SAFETY: the lock is held, and no caller keeps the result across another call.
        unsafe { &mut *self.0.get() }
    }

    /// Not through `nodes`, since several threads may share one guard.
    #[inline]
    unsafe fn peek(&self, _: &SpinGuard<'_>) -> &LinkedList<NodeAdapter> {
        // SAFETY: the lock is held, and whoever changes the queue has its guard exclusively.
        unsafe { &*self.0.get() }
    }

    #[inline]
    pub(super) unsafe fn is_empty(&self, guard: &SpinGuard<'_>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.peek(guard) }.is_empty()
    }

    #[inline]
    pub(super) unsafe fn front_value(&self, guard: &SpinGuard<'_>) -> Option<u32> {
        // SAFETY: the caller's promise. Linked nodes have their values.
        unsafe { self.peek(guard).front().get().map(|node| node.value.get().assume_init()) }
    }

    /// Also requires that `node` stays in place until it is dropped, and that the lock outlives
    /// its owner's use of it. Nobody else follows `lock` or `queue`, so a leak does no harm.
    #[inline]
    pub(super) unsafe fn push(
        &self,
        guard: &SpinGuard<'_>,
        node: &Node,
        waker: Waker,
        value: u32,
        at_front: bool,
    ) {
        assert!(node.state() == UNLINKED, "a waiter can be on one wait list at a time");
        node.lock.set(MaybeUninit::new(guard.lock().into()));
        node.queue.set(MaybeUninit::new(self.into()));
        node.value.set(MaybeUninit::new(value));
        node.next_state.set(UNLINKED);
        // Relaxed: the lock publishes the node.
        node.state.store(LINKED, Relaxed);
        // SAFETY: the node was unlinked, and so is the caller's; the rest is the caller's promise.
        unsafe {
            (*node.waker.get()).write(waker);
            let (nodes, node) = (self.nodes(guard), UnsafeRef::from_raw(node));
            if at_front { nodes.push_front(node) } else { nodes.push_back(node) }
        }
    }

    /// Marks the first node notified, if there is one. Gives the waker that is left to be woken
    /// once the lock has been released.
    #[inline(always)]
    unsafe fn notify_front(&self, guard: &SpinGuard<'_>, state: u8) -> Option<Option<Waker>> {
        // SAFETY: the caller's promise. A node in a queue is `LINKED` or `SPINNING`, and so holds
        // a waker.
        unsafe {
            let node = UnsafeRef::into_raw(self.nodes(guard).pop_front()?);
            let waker = try_wake_here((*(*node).waker.get()).assume_init_read());
            // Release, both: they give the node back, along with all that the notifier has written.
            let word = &raw const (*node).state;
            if (*word).load(Relaxed) == SPINNING
                && (*word).compare_exchange(SPINNING, state, Release, Relaxed).is_ok()
            {
                // A task's waker is only lent.
                std::mem::forget(waker);
                return Some(None);
            }
            let waker = waker.map(into_owned);
            (*word).store(state, Release);
            Some(waker)
        }
    }

    #[inline]
    pub(super) unsafe fn notify_one(&self, guard: SpinGuard<'_>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { !self.is_empty(&guard) && self.notify_first(guard, NOTIFIED_ALONE) }
    }

    #[inline]
    pub(super) unsafe fn notify_all(&self, guard: SpinGuard<'_>) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            let front = self.nodes(&guard).front();
            match (front.is_null(), front.peek_next().is_null()) {
                (true, _) => 0,
                // A socket usually has one waiter, which needs no batch.
                (false, true) => self.notify_first(guard, NOTIFIED_IN_BATCH).into(),
                (false, false) => self.notify_while(guard, |_| true),
            }
        }
    }

    #[inline(never)]
    unsafe fn notify_first(&self, guard: SpinGuard<'_>, state: u8) -> bool {
        // SAFETY: the caller's promise.
        let waker = unsafe { self.notify_front(&guard, state) };
        drop(guard);
        // Its panic is not the notifier's, who may be in the middle of its own work.
        waker.flatten().into_iter().for_each(|waker| contain_panic(|| waker.wake()));
        true
    }

    /// Notifies nodes from the front for as long as `chosen` accepts their values.
    pub(super) unsafe fn notify_while(
        &self,
        guard: SpinGuard<'_>,
        mut chosen: impl FnMut(u32) -> bool,
    ) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.wake_batch(guard, NOTIFIED_IN_BATCH, |value| chosen(value).then_some(true)) }
    }

    /// Dismisses the nodes whose values `chosen` accepts, wherever they are in the queue.
    pub(super) unsafe fn dismiss(&self, guard: SpinGuard<'_>, mut chosen: impl FnMut(u32) -> bool) {
        // SAFETY: the caller's promise.
        unsafe { self.wake_batch(guard, DISMISSED, |value| Some(chosen(value))) };
    }

    /// Wakes, and counts, the nodes for whose values `chosen` gives true, until it gives `None`.
    ///
    /// They are all chosen under one hold of the lock, but their wakers must run outside it. So
    /// they move to a queue on this stack, from which their owners can still unlink them.
    unsafe fn wake_batch(
        &self,
        guard: SpinGuard<'_>,
        state: u8,
        mut chosen: impl FnMut(u32) -> Option<bool>,
    ) -> usize {
        let queue = Queue::new();
        let mut batch = Batch { queue: &queue, guard: Some(guard), state };
        let guard = batch.guard.as_mut().expect("just set");
        let mut count = 0;
        // SAFETY: the caller's promise, and `batch` empties its queue under the same lock before
        // that goes out of scope. Linked nodes have their values.
        unsafe {
            let mut cursor = self.nodes(guard).front_mut();
            while let Some(take) =
                cursor.get().and_then(|node| chosen(node.value.get().assume_init()))
            {
                if take && let Some(node) = cursor.remove() {
                    node.next_state.set(state);
                    node.queue.set(MaybeUninit::new((&queue).into()));
                    queue.nodes(guard).push_back(node);
                    count += 1;
                } else {
                    cursor.move_next();
                }
            }
        }
        count
    }
}

/// Wakes the nodes in `queue` when it is dropped, even by a panic.
struct Batch<'a> {
    queue: &'a Queue,
    guard: Option<SpinGuard<'a>>,
    state: u8,
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        let Some(mut guard) = self.guard.take() else { return };
        let lock = guard.lock();
        // Foreign wakers run last, since they may wait, even for a task that is in this batch.
        let mut foreign = Vec::new();
        loop {
            // Several for each hold of the lock, for which those already woken will be competing.
            let mut wakers = [const { None }; 16];
            // SAFETY: the nodes in the queue name this lock.
            let notify = || unsafe { self.queue.notify_front(&guard, self.state) };
            let mut count = 0;
            for waker in iter::from_fn(notify).flatten().take(wakers.len()) {
                wakers[count] = Some(waker);
                count += 1;
            }
            drop(guard);
            if count == 0 && foreign.is_empty() {
                return;
            }
            for slot in &mut wakers[..count] {
                if let Some(waker) = slot.take_if(|waker| is_a_tasks(waker)) {
                    waker.wake();
                }
            }
            let is_last = count < wakers.len();
            let left = wakers[..count].iter_mut().filter_map(Option::take);
            if is_last {
                return foreign.into_iter().chain(left).for_each(|w| contain_panic(|| w.wake()));
            }
            foreign.extend(left);
            guard = lock.lock();
        }
    }
}
