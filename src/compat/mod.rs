//! Other crates' traits, so that those crates work unchanged. Each part is a Cargo feature.
//!
//! | feature | what it gives |
//! | --- | --- |
//! | `tokio` | tokio's futures work in any task, and streams and pipes have its I/O traits |
//! | `futures-io` | the `futures` family's I/O traits and `Stream`s, in both directions |
//! | `hyper` | hyper's executor, timer and I/O traits, so that hyper and axum serve on fibrant |
//! | `tracing` | a task's entered spans follow it across waits and between workers |
//!
//! Crates that take any `Read + Write`, such as rustls and tungstenite, need no feature. Nor does a
//! future that depends on no runtime.
//!
//! The `poll_*` methods are like the `*_async` twins: they know nothing of deadlines or of a
//! socket's timeouts.
//!
//! With `tracing`, a task exits its spans when it waits and enters them again when it goes on, as
//! an instrumented future does. Use a global subscriber: one that is set with `with_default` is
//! the thread's, and so is shared with the worker's other tasks.

#[cfg(feature = "futures-io")]
pub mod futures;
#[cfg(feature = "hyper")]
pub mod hyper;
#[cfg(fibrant_poll_io)]
mod shared;
#[cfg(feature = "tokio")]
pub mod tokio;
