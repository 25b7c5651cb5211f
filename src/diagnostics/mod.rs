//! Seeing inside a running program: what each task waits for, what is stuck, and how busy it is.
//!
//! | to | use |
//! | --- | --- |
//! | list every task, with a backtrace for each that waits | [`dump`], [`dump_on_signal`] |
//! | hear of a blocked worker or a deadlock | nothing: [the watchdog](#the-watchdog) is on |
//! | feed a dashboard | [`metrics`] |
//! | choose a stack size | [`stack_use`] |
//!
//! `docs/diagnostics.md` also covers GDB and `perf`.
//!
//! # The watchdog
//!
//! Each processor has a thread that looks at its workers a few times a second, and not at all while
//! they are idle. It reports, once each:
//!
//! - A task that has held its worker for longer than
//!   [the limit](crate::ProcessorBuilder::watchdog), while it is still doing so.
//! - A cycle of tasks that have waited that long for each other's locks or ends.
//!
//! A lock's holder is the task that took it. It is not known for a reader, a plain thread or an
//! owned guard, so cycles through those are not found.
//!
//! Reports are warnings through the `log` crate, or go to stderr if no logger is set.

mod backtrace;
mod dump;
mod listing;
mod metrics;
mod task_report;

pub use self::backtrace::Frame;
pub use dump::{Dump, dump, dump_on_signal};
pub use metrics::{Metrics, StackUse, metrics, stack_use};
pub use task_report::{TaskReport, TaskState, Wait};

pub use crate::scheduler::inspect::WorkerMetrics;
