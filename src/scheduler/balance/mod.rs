//! Which worker runs a task, and when: the policy, every tuning constant, and moving tasks by them.

#![forbid(unsafe_code)]

mod balancer;
pub(crate) mod policy;
mod spin;
pub(crate) mod tuning;

pub(crate) use balancer::Balancer;
pub(crate) use spin::SpinPolicy;
