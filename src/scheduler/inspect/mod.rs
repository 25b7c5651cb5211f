//! Looking at processors from outside, without their help. `diagnostics` presents what it finds.
//!
//! The watchdog is here and not there because every processor starts one.

mod census;
mod deadlock;
mod debugger;
mod gauges;
mod hold;
mod metrics;
mod pulse;
mod registry;
mod stack_use;
mod watchdog;

pub(crate) use census::{Activity, Entry};
pub(super) use gauges::{Gauges, Meter};
pub(super) use hold::try_visiting;
pub(crate) use hold::visit_stacks;
pub use metrics::WorkerMetrics;
pub(super) use pulse::{Pulse, PulseSlot};
pub(super) use registry::register;
pub(crate) use registry::{processors, unregister};
pub(super) use stack_use::StackUse;
pub(super) use watchdog::Watchdog;
