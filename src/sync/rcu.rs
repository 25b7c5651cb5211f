//! Read-copy-update: data that is read all the time and changed now and then.

#![forbid(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{Mutex, MutexGuard};
use crate::wait::switch_point;

/// A value whose readers never wait. A writer changes a copy and commits it, and each reader
/// keeps the version that it took for as long as it likes, across waits too.
///
/// Writers take turns. That is taking a lock, and so is never interrupted.
///
/// ```
/// use fibrant::sync::Rcu;
///
/// let hosts = Rcu::new(vec!["a"]);
/// let before = hosts.read();
/// let mut writer = hosts.write();
/// writer.push("b");
/// writer.commit();
/// assert_eq!((before.len(), hosts.read().len()), (1, 2));
/// ```
pub struct Rcu<T> {
    current: Current<T>,
    turn: Mutex<()>,
}

// `ArcSwap` uses a thread-local, whose address a migrating task must not keep. So the functions
// that call or drop it are not inlined, and do not wait before they do.
impl<T> Rcu<T> {
    /// An `Rcu` whose first version is `value`.
    pub fn new(value: T) -> Self {
        Self { current: Current(Some(ArcSwap::from_pointee(value))), turn: Mutex::new(()) }
    }

    /// The latest version that has been committed.
    #[inline(never)]
    pub fn read(&self) -> Snapshot<T> {
        switch_point();
        Snapshot(self.current.get().load())
    }

    /// Waits for the other writers, and gives a copy of the latest version to change.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn write(&self) -> RcuWriteGuard<'_, T>
    where
        T: Clone,
    {
        self.copy(self.turn.lock())
    }

    /// The twin of [`write`](Self::write). Dropping it gives up its turn.
    pub async fn write_async(&self) -> RcuWriteGuard<'_, T>
    where
        T: Clone,
    {
        self.copy(self.turn.lock_async().await)
    }

    /// Waits for the other writers, and commits `value` without a copy.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn store(&self, value: T) {
        RcuWriteGuard { rcu: self, turn: self.turn.lock(), value }.commit();
    }

    /// The twin of [`store`](Self::store). Dropping it drops `value`.
    pub async fn store_async(&self, value: T) {
        RcuWriteGuard { rcu: self, turn: self.turn.lock_async().await, value }.commit();
    }

    fn copy<'a>(&'a self, turn: MutexGuard<'a, ()>) -> RcuWriteGuard<'a, T>
    where
        T: Clone,
    {
        RcuWriteGuard { rcu: self, turn, value: T::clone(&self.read()) }
    }

    #[inline(never)]
    fn swap(&self, value: T) -> Arc<T> {
        self.current.get().swap(Arc::new(value))
    }
}

/// It is `None` only during its drop.
struct Current<T>(Option<ArcSwap<T>>);

impl<T> Current<T> {
    #[inline]
    fn get(&self) -> &ArcSwap<T> {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl<T> Drop for Current<T> {
    #[inline(never)]
    fn drop(&mut self) {
        self.0.take();
    }
}

impl<T: Default> Default for Rcu<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: fmt::Debug> fmt::Debug for Rcu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rcu").field(&*self.read()).finish()
    }
}

/// One version of an [`Rcu`]'s value. A version is dropped with its last snapshot.
#[derive(Debug)]
pub struct Snapshot<T>(arc_swap::Guard<Arc<T>>);

impl<T> Snapshot<T> {
    /// The version as an `Arc`, which can be cloned.
    pub fn into_arc(this: Self) -> Arc<T> {
        arc_swap::Guard::into_inner(this.0)
    }
}

impl<T> Deref for Snapshot<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// A writer's copy. Dropping it without [`commit`](Self::commit) discards the changes.
#[must_use = "the changes are discarded unless they are committed"]
pub struct RcuWriteGuard<'a, T> {
    rcu: &'a Rcu<T>,
    turn: MutexGuard<'a, ()>,
    value: T,
}

impl<T> RcuWriteGuard<'_, T> {
    /// Makes the copy the latest version, and lets the next writer in.
    pub fn commit(self) {
        switch_point();
        let old = self.rcu.swap(self.value);
        drop(self.turn);
        drop(old);
    }
}

impl<T> Deref for RcuWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for RcuWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for RcuWriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
