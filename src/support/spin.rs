//! The lock for critical sections of a few instructions.
//!
//! A lock that parks has to find out at each unlock whether anybody is parked, which is a second
//! atomic read-modify-write. This one is released with a plain store, and so costs half as much
//! on paths where such operations are most of the time. Its holder never waits, so only
//! pre-emption can hold it for long; then contenders yield, and at last sleep, which lets even
//! a holder of lower priority finish.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::atomic::{AtomicBool, Backoff};

/// A spin lock that does not own the data that it guards.
pub(crate) struct RawSpinLock(AtomicBool);

/// Holds a [`RawSpinLock`] until it is dropped.
pub(crate) struct SpinGuard<'a>(&'a RawSpinLock);

impl RawSpinLock {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub(crate) fn lock(&self) -> SpinGuard<'_> {
        // Acquire would do for exclusion; SeqCst is for `is_locked`.
        if self.0.swap(true, SeqCst) {
            self.lock_contended();
        }
        SpinGuard(self)
    }

    /// SeqCst, like `lock`. So if one thread writes a flag and then finds the lock free, either
    /// it sees what another did under the lock, or the other sees the flag.
    #[inline]
    pub(crate) fn is_locked(&self) -> bool {
        self.0.load(SeqCst)
    }

    #[cold]
    fn lock_contended(&self) {
        let mut backoff = Backoff::new();
        // Relaxed: only a hint, which keeps the cache line shared while the lock is held.
        while self.0.load(Relaxed) || self.0.swap(true, SeqCst) {
            backoff.pause();
        }
    }
}

impl<'a> SpinGuard<'a> {
    /// The lock that is held.
    #[inline]
    pub(crate) fn lock(&self) -> &'a RawSpinLock {
        self.0
    }
}

impl Drop for SpinGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release: publishes the critical section to the next holder.
        self.0.0.store(false, Release);
    }
}

/// A [`RawSpinLock`] with its data.
pub(crate) struct SpinLock<T> {
    raw: RawSpinLock,
    data: UnsafeCell<T>,
}

// SAFETY: the lock hands the data to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) const fn new(data: T) -> Self {
        Self { raw: RawSpinLock::new(), data: UnsafeCell::new(data) }
    }

    #[inline]
    pub(crate) fn lock(&self) -> impl DerefMut<Target = T> {
        Locked { _guard: self.raw.lock(), data: &self.data, _exclusive: PhantomData }
    }

    /// The data, for taking addresses within it.
    pub(crate) fn as_ptr(&self) -> *const T {
        self.data.get()
    }

    /// See [`RawSpinLock::is_locked`].
    #[inline]
    pub(crate) fn is_locked(&self) -> bool {
        self.raw.is_locked()
    }
}

struct Locked<'a, T> {
    _guard: SpinGuard<'a>,
    data: &'a UnsafeCell<T>,
    _exclusive: PhantomData<&'a mut T>,
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.data.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held, and `self` is borrowed exclusively.
        unsafe { &mut *self.data.get() }
    }
}
