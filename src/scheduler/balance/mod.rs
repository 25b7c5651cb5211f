//! Which worker runs a task, and when: the policy, every tuning constant, and moving tasks by them.

#![forbid(unsafe_code)]

mod balancer;
mod light_bodies;
pub(crate) mod policy;
mod spin;
pub(crate) mod tuning;

pub(crate) use balancer::Balancer;
pub(crate) use light_bodies::{LightBodies, Sampler};
pub(crate) use spin::SpinPolicy;
