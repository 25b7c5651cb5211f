//! Small tools that every layer may use.

#[cfg_attr(fibrant_loom, path = "../models/stand_ins/atomic.rs")]
pub(crate) mod atomic;
pub(crate) mod os;
mod report;
mod shrink;
mod spin;
#[cfg_attr(fibrant_loom, path = "../models/stand_ins/threads.rs")]
mod threads;
#[cfg(feature = "tokio")]
pub(crate) mod tokio_context;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use atomic::Backoff;
pub(crate) use report::{RawStderr, abort, warn, warn_even_if_stuck};
pub(crate) use shrink::{Shrink, ShrinkingMap, Slots};
pub(crate) use spin::{RawSpinLock, SpinGuard, SpinLock};
pub(crate) use threads::ThreadSet;

/// Locks `mutex`, ignoring poison: no critical section of ours leaves its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs foreign code whose panic has nowhere to go. The panic hook has already reported it.
pub(crate) fn contain_panic(f: impl FnOnce()) {
    let mut outcome = panic::catch_unwind(AssertUnwindSafe(f));
    // A payload's destructor may panic in its turn.
    while let Err(payload) = outcome {
        outcome = panic::catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}

/// Runs `f`, and aborts if it unwinds. For what soundness depends on having finished.
pub(crate) extern "C" fn without_unwinding<F: FnOnce()>(f: F) {
    f();
}
