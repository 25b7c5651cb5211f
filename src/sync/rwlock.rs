//! A lock for many readers or one writer.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::guard::{Guard, guard};
use super::raw_semaphore::{Granted, Hold, RawSemaphore};
use crate::wait::{Holder, Limit, Object, WaitError, WaitKind, fresh_now, pend, pend_then};

static WAIT: WaitKind = WaitKind::new("RwLock", Object::Lock);

// The lock is a semaphore, of whose permits a reader takes one and a writer all.
const READ: u32 = 1;
const WRITE: u32 = 1 << 30;

/// A lock for many readers or one writer, which may be held across a wait.
///
/// It is granted in turn: a reader waits behind a writer that came first, so writers are not
/// starved. For the same reason, a task that holds a read lock must not wait for another. It is
/// not poisoned by a panic.
///
/// ```
/// use fibrant::sync::RwLock;
///
/// let routes = RwLock::new(vec!["/"]);
/// routes.write().push("/health");
/// let (first, second) = (routes.read(), routes.read());
/// assert_eq!(first.len() + second.len(), 4);
/// assert!(routes.try_write().is_none());
/// ```
#[repr(C)]
pub struct RwLock<T: ?Sized> {
    raw: RawSemaphore,
    data: UnsafeCell<T>,
}

// SAFETY: the lock hands the data to one writer, or shares it between readers.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}
impl<T: ?Sized> UnwindSafe for RwLock<T> {}
impl<T: ?Sized> RefUnwindSafe for RwLock<T> {}

guard! {
    /// Shared access to an [`RwLock`]'s data, or to a part of it. The part cannot outlive what it
    /// borrows:
    ///
    /// ```compile_fail
    /// use fibrant::sync::RwLockReadGuard as Guard;
    ///
    /// fn dangle<'s>(guard: Guard<'static, &'static ()>, text: &'s str) -> Guard<'static, str> {
    ///     Guard::<&'s ()>::map(guard, |_| text)
    /// }
    /// ```
    shared RwLockReadGuard ['a, T: ?Sized + 'a] ['a, T] (Hold<'a>, T)
        => RwLockReadGuard ['a, P] for 'a
}

guard! {
    /// Exclusive access to an [`RwLock`]'s data.
    exclusive RwLockWriteGuard ['a, T: ?Sized + 'a] ['a, T] (Hold<'a>, T)
        => MappedRwLockWriteGuard ['a, P] for 'a
}

guard! {
    /// An [`RwLockWriteGuard`] that has been narrowed to a part of the data.
    exclusive MappedRwLockWriteGuard ['a, T: ?Sized + 'a] ['a, T] (Hold<'a>, T)
        => MappedRwLockWriteGuard ['a, P] for 'a
}

guard! {
    /// An [`RwLockReadGuard`] that keeps its lock alive. It gives access to a part `U` of the data.
    shared OwnedRwLockReadGuard [T: ?Sized, U: ?Sized] [T, U] (OwnedHold<T>, U) default [= T]
        => OwnedRwLockReadGuard [T, P] for 'static
}

guard! {
    /// An [`RwLockWriteGuard`] that keeps its lock alive.
    exclusive OwnedRwLockWriteGuard [T: ?Sized] [T] (OwnedHold<T>, T)
        => OwnedMappedRwLockWriteGuard [T, P] for 'static
}

guard! {
    /// An [`OwnedRwLockWriteGuard`] that has been narrowed to a part `U` of the data.
    exclusive OwnedMappedRwLockWriteGuard [T: ?Sized, U: ?Sized] [T, U] (OwnedHold<T>, U)
        => OwnedMappedRwLockWriteGuard [T, P] for 'static
}

struct OwnedHold<T: ?Sized> {
    lock: Arc<RwLock<T>>,
    permits: u32,
}

impl<T: ?Sized> Drop for OwnedHold<T> {
    fn drop(&mut self) {
        self.lock.raw.release(self.permits.into());
    }
}

/// Declares the ways to take one side of the lock.
macro_rules! side {
    (
        $what:literal, $permits:ident, $guard:ident, $owned_guard:ident,
        $lock:ident $interruptible:ident $twin:ident $try:ident $try_for:ident $try_until:ident,
        $owned:ident $owned_twin:ident $try_owned:ident
    ) => {
        #[doc = concat!("Waits for ", $what, " access.")]
        ///
        /// It is [never interrupted](crate#interruption).
        #[inline]
        pub fn $lock(&self) -> $guard<'_, T> {
            let guard = self.take($permits, Limit::NONE).expect("a wait without a limit failed");
            $guard(guard, PhantomData)
        }

        #[doc = concat!("Waits for ", $what, " access.")]
        ///
        /// It [takes](crate#interruption), so an interrupted caller fails at once.
        ///
        /// # Errors
        /// If the caller is cancelled, or its ambient deadline comes, first.
        pub fn $interruptible(&self) -> Result<$guard<'_, T>, WaitError> {
            Ok($guard(self.take($permits, Limit::AMBIENT)?, PhantomData))
        }

        #[doc = concat!("The twin of [`Self::", stringify!($lock), "`].")]
        /// Dropping it gives up its turn to the next waiter.
        #[inline]
        pub fn $twin(&self) -> impl Future<Output = $guard<'_, T>> {
            pend_then(self.raw.strategy($permits), |_, hold| $guard(self.guard(hold), PhantomData))
        }

        #[doc = concat!("Takes ", $what, " access if that needs no wait.")]
        #[inline]
        pub fn $try(&self) -> Option<$guard<'_, T>> {
            let Poll::Ready(hold) = self.raw.try_acquire($permits) else { return None };
            Some($guard(self.guard(hold), PhantomData))
        }

        #[doc = concat!("Waits at most `timeout` for ", $what, " access.")]
        /// Nothing else interrupts it.
        pub fn $try_for(&self, timeout: Duration) -> Option<$guard<'_, T>> {
            let guard = self.take($permits, Limit::only(fresh_now().plus(timeout))).ok()?;
            Some($guard(guard, PhantomData))
        }

        #[doc = concat!("Waits until `deadline` at most for ", $what, " access.")]
        /// Nothing else interrupts it.
        pub fn $try_until(&self, deadline: Instant) -> Option<$guard<'_, T>> {
            Some($guard(self.take($permits, Limit::only(deadline.into())).ok()?, PhantomData))
        }

        #[doc = concat!("Like [`Self::", stringify!($lock), "`], with a guard that borrows nothing.")]
        pub fn $owned(self: Arc<Self>) -> $owned_guard<T> {
            std::mem::forget(self.$lock());
            $owned_guard(self.owned_guard($permits), PhantomData)
        }

        #[doc = concat!("The twin of [`Self::", stringify!($owned), "`].")]
        /// Dropping it gives up its turn to the next waiter.
        pub async fn $owned_twin(self: Arc<Self>) -> $owned_guard<T> {
            std::mem::forget(pend(self.raw.strategy($permits)).await);
            $owned_guard(self.owned_guard($permits), PhantomData)
        }

        #[doc = concat!("Like [`Self::", stringify!($try), "`], with a guard that borrows nothing.")]
        pub fn $try_owned(self: Arc<Self>) -> Option<$owned_guard<T>> {
            std::mem::forget(self.$try()?);
            Some($owned_guard(self.owned_guard($permits), PhantomData))
        }
    };
}

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self { raw: RawSemaphore::new(&WAIT, WRITE), data: UnsafeCell::new(value) }
    }

    /// The data, without the lock.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    side! {
        "shared", READ, RwLockReadGuard, OwnedRwLockReadGuard,
        read read_interruptible read_async try_read try_read_for try_read_until,
        read_owned read_owned_async try_read_owned
    }

    side! {
        "exclusive", WRITE, RwLockWriteGuard, OwnedRwLockWriteGuard,
        write write_interruptible write_async try_write try_write_for try_write_until,
        write_owned write_owned_async try_write_owned
    }

    /// The data, when nobody else can reach it.
    pub fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    #[inline(always)]
    fn take(&self, permits: u32, limit: Limit) -> Result<Guard<Hold<'_>, T>, WaitError> {
        self.raw.acquire(permits, limit).map(|hold| self.guard(hold))
    }

    /// `hold` is on this lock.
    #[inline]
    fn guard<'a>(&'a self, hold: Granted<'a>) -> Guard<Hold<'a>, T> {
        let hold = hold.expect("a lock's semaphore is never closed or resized");
        if hold.permits == WRITE {
            self.raw.set_writer(Holder::current());
        }
        // SAFETY: the hold keeps writers out, and borrows the lock.
        unsafe { Guard::new(hold, self.data.get()) }
    }

    /// The caller holds `permits`, and has forgotten their guard.
    fn owned_guard(self: Arc<Self>, permits: u32) -> Guard<OwnedHold<T>, T> {
        // The guard is likely to be sent to another task.
        self.raw.set_writer(Holder::NONE);
        let data = self.data.get();
        // SAFETY: the hold keeps writers out, and owns the lock.
        unsafe { Guard::new(OwnedHold { lock: self, permits }, data) }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns exclusive access into shared access, with no writer in between.
    ///
    /// The guard may have come from another thread, which can then read too. So `T` must be `Sync`:
    ///
    /// ```compile_fail,E0277
    /// let lock = fibrant::sync::RwLock::new(std::cell::Cell::new(0));
    /// fibrant::sync::RwLockWriteGuard::downgrade(lock.write());
    /// ```
    pub fn downgrade(this: Self) -> RwLockReadGuard<'a, T>
    where
        T: Sync,
    {
        let mut guard = this.0;
        guard.hold.permits = READ;
        guard.hold.semaphore.release((WRITE - READ).into());
        RwLockReadGuard(guard, PhantomData)
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_read() {
            Some(data) => f.debug_tuple("RwLock").field(&data).finish(),
            None => f.write_str("RwLock(<locked>)"),
        }
    }
}
