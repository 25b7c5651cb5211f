//! Locks, events and channels. Each serves tasks, plain threads and futures at once.
//!
//! Taking a lock is never interrupted, since destructors rely on it. All other waits here are.
//! Unlocking, setting, notifying and `try_*` only queue a waiter, and never switch to it.

pub mod channel;
mod event;
mod guard;
mod mutex;
mod raw_mutex;

pub use event::Event;
pub use mutex::{MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard};
