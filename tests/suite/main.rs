//! The integration tests, in one program so that they link once.

mod support;

mod allocations;
mod auto_traits;
mod bans;
mod blocking_pool;
mod bridge;
mod cancellation;
mod conformance;
mod descriptors;
mod diagnostics;
mod examples;
mod fairness;
mod faults;
mod files;
mod generators;
mod hostile_clients;
mod interruption;
mod lifecycle;
mod locals;
mod memory;
mod metrics;
mod migration;
mod models;
mod overload;
mod panic_state;
mod placement;
mod primitives;
mod processes;
mod processors;
mod scopes;
mod select;
mod signals;
mod simulation;
mod stacks;
mod strategy;
mod subjects;
mod tasks;
mod tcp;
mod timers;
mod waiting;
mod watchdog;
#[cfg(feature = "futures-io")]
mod with_futures_io;
#[cfg(feature = "hyper")]
mod with_hyper;
#[cfg(feature = "tokio")]
mod with_tokio;
#[cfg(feature = "tracing")]
mod with_tracing;
