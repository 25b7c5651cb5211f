//! The tokio runtime that drives tokio's own timers, sockets and tasks, if the user gives none.

#![forbid(unsafe_code)]

use std::io;

use once_cell::race::OnceBox;
use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};

use super::lock;

/// It never stops, since clients and pools that use it may outlive any processor.
fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceBox<Runtime> = OnceBox::new();
    // A runtime that lost a race could not be dropped in async code.
    static STARTING: std::sync::Mutex<()> = std::sync::Mutex::new(());

    let _starting = RUNTIME.get().is_none().then(|| lock(&STARTING));
    RUNTIME.get_or_try_init(|| {
        Builder::new_multi_thread()
            .thread_name("tokio-for-fibrant")
            .enable_all()
            .build()
            .map(Box::new)
    })
}

pub(crate) fn shared() -> io::Result<Handle> {
    runtime().map(|runtime| runtime.handle().clone())
}

/// Enters the shared runtime, unless the thread is in one already. If it cannot start, a future
/// that needs it says so, and others are not affected.
#[inline(never)]
pub(crate) fn enter() -> Option<EnterGuard<'static>> {
    let is_missing = Handle::try_current().is_err_and(|error| error.is_missing_context());
    is_missing.then(runtime)?.ok().map(Runtime::enter)
}
