//! A lock for one holder at a time.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem, ptr};

use super::guard::{Guard, guard};
use super::raw_mutex::{Hold, RawMutex};
use crate::wait::{Deadline, Limit, WaitError, fresh_now, pend, pend_then};

/// A lock whose waiters let their worker run other tasks. It may be held across a wait.
///
/// It is not poisoned by a panic, and is not re-entrant. A running task may overtake the waiters,
/// but never for long: none is starved.
///
/// ```
/// use fibrant::sync::Mutex;
///
/// let total = Mutex::new(0);
/// fibrant::scope(|s| {
///     for _ in 0..10 {
///         s.spawn(|| *total.lock() += 1);
///     }
/// });
/// assert_eq!(total.into_inner(), 10);
/// ```
#[repr(C)]
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    data: UnsafeCell<T>,
}

// SAFETY: the lock hands the data to one thread at a time.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}
impl<T: ?Sized> UnwindSafe for Mutex<T> {}
impl<T: ?Sized> RefUnwindSafe for Mutex<T> {}

guard! {
    /// Access to a [`Mutex`]'s data. It may be sent to another thread, and released there.
    exclusive MutexGuard ['a, T: ?Sized + 'a] ['a, T] (Hold<'a>, T)
        => MappedMutexGuard ['a, P] for 'a
}

guard! {
    /// A [`MutexGuard`] that has been narrowed to a part of the data.
    exclusive MappedMutexGuard ['a, T: ?Sized + 'a] ['a, T] (Hold<'a>, T)
        => MappedMutexGuard ['a, P] for 'a
}

guard! {
    /// A [`MutexGuard`] that keeps its mutex alive.
    exclusive OwnedMutexGuard [T: ?Sized] [T] (OwnedHold<T>, T) => OwnedMappedMutexGuard [T, P] for 'static
}

guard! {
    /// An [`OwnedMutexGuard`] that has been narrowed to a part `U` of the data.
    exclusive OwnedMappedMutexGuard [T: ?Sized, U: ?Sized] [T, U] (OwnedHold<T>, U)
        => OwnedMappedMutexGuard [T, P] for 'static
}

struct OwnedHold<T: ?Sized>(Arc<Mutex<T>>);

impl<T: ?Sized> Drop for OwnedHold<T> {
    fn drop(&mut self) {
        self.0.raw.unlock();
    }
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self { raw: RawMutex::new(), data: UnsafeCell::new(value) }
    }

    /// The data, without the mutex.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// It is [never interrupted](crate#interruption).
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.lock_within(Limit::NONE).expect("a wait without a limit failed")
    }

    /// Waits for the lock.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the caller is cancelled, or its ambient deadline comes, first.
    #[inline]
    pub fn lock_interruptible(&self) -> Result<MutexGuard<'_, T>, WaitError> {
        self.lock_within(Limit::AMBIENT)
    }

    /// The twin of [`lock`](Self::lock). Dropping it gives up its turn to the next waiter.
    #[inline]
    pub fn lock_async(&self) -> impl Future<Output = MutexGuard<'_, T>> {
        pend_then(self.raw.strategy(), |_, hold| self.guard(hold))
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.raw.try_lock().map(|hold| self.guard(hold))
    }

    /// Waits at most `timeout` for the lock. Nothing else interrupts it.
    pub fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.lock_within(Limit::only(fresh_now().plus(timeout))).ok()
    }

    /// Waits until `deadline` at most for the lock. Nothing else interrupts it.
    pub fn try_lock_until(&self, deadline: Instant) -> Option<MutexGuard<'_, T>> {
        self.lock_within(Limit::only(Deadline::at(deadline))).ok()
    }

    /// Like [`lock`](Self::lock), with a guard that borrows nothing.
    pub fn lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        mem::forget(self.lock());
        self.owned_guard()
    }

    /// The twin of [`lock_owned`](Self::lock_owned). Dropping it gives up its turn.
    pub async fn lock_owned_async(self: Arc<Self>) -> OwnedMutexGuard<T> {
        mem::forget(pend(self.raw.strategy()).await);
        self.owned_guard()
    }

    /// Like [`try_lock`](Self::try_lock), with a guard that borrows nothing.
    pub fn try_lock_owned(self: Arc<Self>) -> Option<OwnedMutexGuard<T>> {
        mem::forget(self.try_lock()?);
        Some(self.owned_guard())
    }

    /// The data, when nobody else can reach it.
    pub fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    #[inline]
    fn lock_within(&self, limit: Limit) -> Result<MutexGuard<'_, T>, WaitError> {
        self.raw.lock(limit).map(|hold| self.guard(hold))
    }

    /// `hold` is on this mutex.
    #[inline]
    fn guard<'a>(&'a self, hold: Hold<'a>) -> MutexGuard<'a, T> {
        let mutex = ptr::from_ref(self);
        // SAFETY: the hold is exclusive, and borrows the mutex. The pointer is derived from the
        // whole of it, for `MutexGuard::mutex`.
        MutexGuard(
            unsafe { Guard::new(hold, UnsafeCell::raw_get(&raw const (*mutex).data)) },
            PhantomData,
        )
    }

    /// The caller holds the lock, and has forgotten its guard.
    fn owned_guard(self: Arc<Self>) -> OwnedMutexGuard<T> {
        self.raw.forget_holder();
        let data = self.data.get();
        // SAFETY: the hold is exclusive, and owns the mutex.
        OwnedMutexGuard(unsafe { Guard::new(OwnedHold(self), data) }, PhantomData)
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// The mutex that `this` has locked. Not public, since a shared guard would then let a `T` that
    /// is not `Send` be reached from another thread.
    pub(super) fn mutex(this: &Self) -> &'a Mutex<T> {
        let raw = ptr::from_ref(this.0.hold.0);
        // The data pointer has the metadata of an unsized `T`, and the provenance of the mutex.
        let mutex = this.0.as_ptr().with_addr(raw.addr()) as *const Mutex<T>;
        // SAFETY: this kind of guard is made only by `Mutex::guard`, from a `&'a Mutex<T>` whose
        // first field is `raw`.
        unsafe { &*mutex }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_lock() {
            Some(data) => f.debug_tuple("Mutex").field(&data).finish(),
            None => f.write_str("Mutex(<locked>)"),
        }
    }
}
