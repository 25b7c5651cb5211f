//! The tokio runtime that drives tokio's own timers, sockets and tasks, if the user gives none.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::{io, panic, thread};

use once_cell::race::OnceBox;
use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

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

/// Panics if the thread is inside tokio's `block_on`. tokio tells that only by refusing to block, so
/// this asks it for a blocking call that returns at once.
#[inline(never)]
pub(crate) fn assert_outside_block_on() {
    thread_local!(static PROBE: RefCell<UnboundedReceiver<()>> = unbounded_channel().1.into());
    let probe =
        || PROBE.try_with(|probe| probe.borrow_mut().blocking_recv_many(&mut Vec::new(), 0));
    // A panic in a destructor that runs for another would abort the process.
    assert!(
        thread::panicking() || panic::catch_unwind(probe).is_ok(),
        "a task must not wait inside tokio's `block_on`, since the worker's other tasks would run \
         inside it too; await the future with `fibrant::wait`, or call `block_on` in `spawn_blocking`",
    );
}
