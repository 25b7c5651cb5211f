//! Locks, events and channels. Each serves tasks, plain threads and futures at once.
//!
//! Taking a lock is never [interrupted](crate#interruption), since destructors rely on it. All other
//! waits here are. Unlocking, setting, notifying and `try_*` only queue a waiter and never switch to
//! it, so they work inside a poll too.
//!
//! As on any runtime, a pending `*_async` future has a place in its queue, and those behind it
//! wait until it is polled or dropped. So do not keep one unpolled while waiting for the same thing.
//!
//! | to | use |
//! | --- | --- |
//! | protect data | [`Mutex`], [`RwLock`], [`Rcu`] (read often, written rarely), [`OnceCell`] |
//! | limit concurrency | [`Semaphore`], [`KeyedMutex`] (one at a time for each key) |
//! | wait for something | [`Event`], [`Condvar`], [`Barrier`] |
//! | pass values | [`channel`], [`oneshot`], [`watch`] (the latest), [`broadcast`] (each to all) |

mod barrier;
pub mod broadcast;
pub mod channel;
mod condvar;
mod event;
mod guard;
mod keyed_mutex;
mod mutex;
mod once_cell;
pub mod oneshot;
mod publisher;
mod raw_mutex;
mod raw_semaphore;
mod rcu;
mod rwlock;
mod semaphore;
pub mod watch;

pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, Interrupted, WaitTimeoutResult};
pub use event::Event;
pub use keyed_mutex::{KeyGuard, KeyedMutex};
pub use mutex::{MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard};
pub use rcu::{Rcu, RcuWriteGuard, Snapshot};
pub use rwlock::{
    MappedRwLockWriteGuard, OwnedMappedRwLockWriteGuard, OwnedRwLockReadGuard,
    OwnedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};
pub use semaphore::{
    AcquireError, OwnedSemaphorePermit, Semaphore, SemaphorePermit, TryAcquireError,
};

pub use self::once_cell::OnceCell;
