//! Making a system call that blocks, without blocking a worker.

#![forbid(unsafe_code)]

use std::io;

use super::spawn::spawn_system_call;
use super::{deadline, worker_index};
use crate::wait::{Caller, Effect, shield};

/// For a call that may be given up. Its result is then dropped on the pool, or by the caller.
pub(crate) fn query<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    Caller::enter(Effect::Takes)?;
    if worker_index().is_none() && deadline().is_none() {
        call()
    } else {
        spawn_system_call(call).join()?
    }
}

/// For a call whose effect the caller has to know of. It is never interrupted.
pub(crate) fn change<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    Caller::enter_uninterruptibly();
    if worker_index().is_none() { call() } else { shield(|| spawn_system_call(call).join())? }
}
