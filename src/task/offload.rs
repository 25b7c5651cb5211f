//! Making a system call that blocks, without blocking a worker.

#![forbid(unsafe_code)]

use std::io;

use super::{Builder, JoinHandle, deadline, worker_index};
use crate::wait::Caller;
use crate::wait::exports::shield;

/// For a call that may be given up. Its result is then dropped on the pool, or by the caller.
pub(crate) fn query<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let caller = Caller::enter(true, 1)?;
    if worker_index().is_none() && deadline().is_none() {
        return call();
    }
    // A call that is known to be in vain is not worth a thread, and must not win by being quick.
    caller.check_interruption()?;
    start(call).join()?
}

/// For a call whose effect the caller has to know of. It counts as one that does not wait.
pub(crate) fn change<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    Caller::enter(true, 1)?;
    if worker_index().is_none() { call() } else { shield(|| start(call).join())? }
}

/// Critical, so that a task can still use files as it cleans up during shutdown.
fn start<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().critical().spawn_blocking(call)
}
