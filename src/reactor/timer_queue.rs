//! A reactor's armed timers, ordered by deadline. Intrusive, so arming allocates nothing.
//!
//! Most timers are timeouts of one length, and so are armed in the order of their deadlines.
//! Those go on a list, in constant time. The rest go in a tree. A timing wheel would do its
//! sorting when they are due, and with entries on cold stacks that makes them milliseconds late.

use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use intrusive_collections::{
    KeyAdapter, LinkedList, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter,
};

use super::Deadline;
use crate::support::atomic::{AtomicBool, AtomicU64};
use crate::support::{SpinLock, contain_panic};

/// While `queued` is set, the other fields are accessed only under the queue's lock. Otherwise
/// they belong to the entry's owner.
pub(super) struct Entry {
    link: RBTreeLink,
    deadline: Cell<Deadline>,
    waker: UnsafeCell<Option<Waker>>,
    in_tree: Cell<bool>,
    queued: AtomicBool,
}

impl Entry {
    #[inline]
    pub(super) const fn new() -> Self {
        Self {
            link: RBTreeLink::new(),
            deadline: Cell::new(Deadline::NEVER),
            waker: UnsafeCell::new(None),
            in_tree: Cell::new(false),
            queued: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn is_queued(&self) -> bool {
        // Acquire: pairs with the store in `fire`, after which the entry may be freed.
        self.queued.load(Acquire)
    }

    /// # Safety
    /// The caller owns the entry. Nobody else writes the waker, so it may read it at any time.
    #[inline]
    pub(super) unsafe fn waker(&self) -> Option<&Waker> {
        // SAFETY: the caller's promise.
        unsafe { (*self.waker.get()).as_ref() }
    }

    /// # Safety
    /// The caller owns the entry, which is not queued.
    #[inline]
    pub(super) unsafe fn take_waker(&self) -> Option<Waker> {
        // SAFETY: the caller's promise.
        unsafe { (*self.waker.get()).take() }
    }
}

intrusive_adapter!(ByDeadline = UnsafeRef<Entry>: Entry { link => RBTreeLink });

impl KeyAdapter<'_> for ByDeadline {
    type Key = Deadline;

    fn get_key(&self, entry: &Entry) -> Deadline {
        entry.deadline.get()
    }
}

pub(super) struct TimerQueue {
    entries: SpinLock<Entries>,
    /// No later than the earliest deadline. Written under the lock. Relaxed: a thread other than
    /// the driver's that lowers it also wakes the driver, with a system call.
    earliest: AtomicU64,
}

struct Entries {
    in_order: LinkedList<ByDeadline>,
    tree: RBTree<ByDeadline>,
}

// SAFETY: queued entries are accessed only under the lock, and wakers are `Send`.
unsafe impl Send for Entries {}

impl TimerQueue {
    pub(super) fn new() -> Self {
        Self {
            entries: SpinLock::new(Entries {
                in_order: LinkedList::new(ByDeadline::new()),
                tree: RBTree::new(ByDeadline::new()),
            }),
            earliest: AtomicU64::new(Deadline::NEVER.as_nanos()),
        }
    }

    #[inline]
    pub(super) fn earliest(&self) -> Deadline {
        Deadline::from_nanos(self.earliest.load(Relaxed))
    }

    /// Queues `entry`, and says whether the driver now has to wake earlier.
    ///
    /// # Safety
    /// The caller owns `entry`, which is not queued, and neither moves nor frees it while it is.
    pub(super) unsafe fn insert(&self, entry: &Entry, deadline: Deadline, waker: Waker) -> bool {
        entry.deadline.set(deadline);
        // SAFETY: the entry is not queued, so it is the caller's.
        unsafe { *entry.waker.get() = Some(waker) };
        // Relaxed: the lock publishes the entry.
        entry.queued.store(true, Relaxed);
        let mut entries = self.entries.lock();
        // SAFETY: the caller keeps the entry in place.
        entries.insert(unsafe { UnsafeRef::from_raw(entry) });
        let sooner = deadline < self.earliest();
        if sooner {
            self.earliest.store(deadline.as_nanos(), Relaxed);
        }
        sooner
    }

    /// # Safety
    /// The caller owns `entry`, and last inserted it into this queue.
    pub(super) unsafe fn remove(&self, entry: &Entry) {
        let mut entries = self.entries.lock();
        // Relaxed: it is cleared only under the lock.
        if entry.queued.load(Relaxed) {
            // SAFETY: the entry is queued here.
            unsafe { entries.remove(entry) };
            entry.queued.store(false, Relaxed);
            self.earliest.store(entries.first_deadline().as_nanos(), Relaxed);
        }
    }

    /// Wakes every entry that is due at `now`, earliest first.
    pub(super) fn fire(&self, now: Deadline) {
        loop {
            let mut entries = self.entries.lock();
            let Some(entry) = entries.first().filter(|entry| entry.deadline.get() <= now) else {
                self.earliest.store(entries.first_deadline().as_nanos(), Relaxed);
                return;
            };
            let entry = std::ptr::from_ref(entry);
            // SAFETY: the entry is queued here, and so stays until `queued` is cleared. Its
            // waker is cloned and not taken, because the owner reads it without the lock.
            let waker = unsafe {
                let waker = (*(*entry).waker.get()).clone();
                entries.remove(&*entry);
                // Release: gives the entry back to its owner.
                (*entry).queued.store(false, Release);
                waker
            };
            drop(entries);
            contain_panic(|| waker.into_iter().for_each(Waker::wake));
        }
    }
}

impl Entries {
    fn insert(&mut self, entry: UnsafeRef<Entry>) {
        let fits = |list: &LinkedList<ByDeadline>| {
            list.back().get().is_none_or(|last| last.deadline.get() <= entry.deadline.get())
        };
        // One distant deadline at the back must not keep all others off the list.
        if !fits(&self.in_order)
            && let Some(last) = self.in_order.pop_back()
        {
            last.in_tree.set(true);
            self.tree.insert(last);
        }
        let in_order = fits(&self.in_order);
        entry.in_tree.set(!in_order);
        if in_order {
            self.in_order.push_back(entry);
        } else {
            self.tree.insert(entry);
        }
    }

    /// # Safety
    /// `entry` is one of these entries.
    unsafe fn remove(&mut self, entry: &Entry) {
        // SAFETY: `in_tree` says which of the two holds it.
        unsafe {
            if entry.in_tree.get() {
                self.tree.cursor_mut_from_ptr(entry).remove();
            } else {
                self.in_order.cursor_mut_from_ptr(entry).remove();
            }
        }
    }

    fn first(&self) -> Option<&Entry> {
        match (self.tree.front().get(), self.in_order.front().get()) {
            (Some(a), Some(b)) => Some(if a.deadline.get() <= b.deadline.get() { a } else { b }),
            (a, b) => a.or(b),
        }
    }

    fn first_deadline(&self) -> Deadline {
        self.first().map_or(Deadline::NEVER, |entry| entry.deadline.get())
    }
}
