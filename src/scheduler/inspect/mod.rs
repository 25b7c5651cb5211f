//! Looking at processors from outside, without their help. `diagnostics` presents what it finds.
//!
//! The watchdog is here and not there because every processor starts one.

mod census;
mod deadlock;
mod debugger;
mod metrics;
mod registry;
mod watchdog;

pub(crate) use census::{Activity, Entry};
pub use metrics::WorkerMetrics;
pub(super) use registry::register;
pub(crate) use registry::{processors, unregister};
