//! Work that may go on for ever, and that no shutdown waits for.

#![forbid(unsafe_code)]

use std::io;
use std::sync::Arc;

use super::{Handle, JoinHandle};
use crate::scheduler::{Config, Destination, LazyProcessor};

/// Runs `f` on a pool that has no workers behind it, so `f` must not use fibrant.
pub(crate) fn spawn_blocking<T: Send + 'static>(
    f: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    static POOL: LazyProcessor = LazyProcessor::new();
    if Destination::Current.is_simulated() {
        return Ok(super::spawn_blocking(f));
    }
    Ok(handle(&POOL, 0)?.spawn_blocking(f))
}

/// Runs `future` on a single worker.
pub(crate) fn spawn_async(future: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    static WORKER: LazyProcessor = LazyProcessor::new();
    handle(&WORKER, 1)?.spawn_async(future);
    Ok(())
}

fn handle(processor: &LazyProcessor, workers: usize) -> io::Result<Handle> {
    let config =
        || Config { name: "fibrant-aux".into(), workers, watchdog: None, ..Config::default() };
    Ok(Handle(Arc::clone(processor.get(config)?)))
}
