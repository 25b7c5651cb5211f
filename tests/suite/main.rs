//! The integration tests, in one program so that they link once.

mod support;

mod blocking_pool;
mod bridge;
mod cancellation;
mod fairness;
mod lifecycle;
mod locals;
mod migration;
mod overload;
mod panic_state;
mod placement;
mod processors;
mod scopes;
mod stacks;
mod strategy;
mod tasks;
mod tcp;
mod timers;
