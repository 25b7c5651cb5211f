//! A stackful coroutine runtime: plain sequential code, a safe [`spawn`], and any future within
//! reach.
//!
//! ```no_run
//! use fibrant::net::TcpListener;
//!
//! fn main() -> std::io::Result<()> {
//!     fibrant::run(|| {
//!         for stream in TcpListener::bind("127.0.0.1:7000")?.incoming() {
//!             let stream = stream?;
//!             fibrant::spawn(move || std::io::copy(&mut &stream, &mut &stream));
//!         }
//!         Ok(())
//!     })
//! }
//! ```
//!
//! A **processor** owns **workers** (threads), which run **tasks**. When a task makes a
//! blocking-looking call such as [`sleep`] or a socket's `read`, it **waits**, and its worker runs
//! another. The same calls work on a plain thread, which they block, and each has a twin named
//! `*_async` that works under any executor. [`wait()`] awaits any future from sequential code.
//!
//! Crates that are written for tokio, hyper or `futures` work inside tasks: see [`compat`].
//! [`diagnostics`] looks inside a running program, and [`testing`] replays a race from a seed.
//!
//! Tasks are not pre-empted, and those of one worker share its thread-locals and OS locks.
//! [`spawn`] says what follows from that.
//!
//! # Interruption
//!
//! A wait is **interrupted** by [cancellation](JoinHandle::cancel) or by a
//! [deadline](with_timeout), and then returns a [`WaitError`]. A stack is never unwound for it, and
//! a waiter still gets what reached it in time. What a call does when its caller is already
//! interrupted depends on its kind, which its docs name:
//!
//! | a call that | such as | under an interruption |
//! | --- | --- | --- |
//! | takes or begins something | a receive, read, accept, acquire, connect, sleep or [`wait()`] | fails at once, and takes nothing |
//! | collects what is already done | a join, or receiving from a oneshot | succeeds if it need not wait |
//! | delivers | a write to a socket or pipe, or a send on a channel | succeeds if it need not wait, up to 4,096 times in a row |
//! | is never interrupted | taking a lock, or changing a file | runs to its end |
//!
//! # A poll does not wait
//!
//! Inside a future's `poll`, a blocking-looking call panics, even if it would not have had to wait.
//! Await its `*_async` twin, give the code a task of its own with
//! `spawn(..).cancel_on_drop().await`, or see [`allow_waits`]. [`forbid_waits`] sets the same ban
//! anywhere.

#![warn(missing_debug_implementations, missing_docs, unreachable_pub)]
// The stand-ins leave some of the code for sockets unused.
#![cfg_attr(fibrant_loom, allow(dead_code))]
#![debugger_visualizer(gdb_script_file = "../gdb/fibrant.py")]

mod context;
#[cfg(fibrant_loom)]
#[allow(clippy::arc_with_non_send_sync, reason = "loom has one thread")]
mod models;
mod reactor;
mod scheduler;
mod support;

pub mod compat;
pub mod diagnostics;
pub mod fs;
pub mod io;
pub mod net;
pub mod process;
#[doc(hidden)]
pub mod select;
pub mod signal;
pub mod sync;
pub mod task;
pub mod testing;
pub mod time;
pub mod wait;

#[doc(no_inline)]
pub use task::{
    CancelOnDrop, Handle, JoinError, JoinHandle, ProcessorBuilder, Scope, ScopedJoinHandle,
    ShutdownError, TaskProcessor, run, scope, spawn, spawn_async, spawn_blocking, spawn_local,
    try_scope,
};
#[doc(no_inline)]
pub use time::{sleep, sleep_async, sleep_until, sleep_until_async, timeout_async};
pub use wait::ban::{allow_waits, forbid_waits};
pub use wait::bridge::{block_on, wait};
pub use wait::caller::{yield_now, yield_now_async};
pub use wait::error::WaitError;
pub use wait::interrupt::{checkpoint, shield, shield_for, with_deadline, with_timeout};

/// The examples in the README and the docs are tests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $file:literal,)*) => {$(
            #[doc = include_str!($file)]
            struct $name;
        )*};
    }

    pages! {
        Readme "../README.md",
        Guide "../docs/guide.md",
        Cancellation "../docs/cancellation.md",
        AsyncCrates "../docs/async-crates.md",
        Primitives "../docs/primitives.md",
        Diagnostics "../docs/diagnostics.md",
        MustNotCompile "must_not_compile.md",
    }
}
