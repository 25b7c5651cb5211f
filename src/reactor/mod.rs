//! Readiness, the clock and timers. Knows wakers, not tasks.
//!
//! Each worker has a [`Driver`], which only it polls, and a [`Reactor`], through which any
//! thread can register a descriptor or a timer with that driver.

#[cfg(not(fibrant_loom))]
mod alarm;
#[cfg_attr(fibrant_loom, path = "../models/stand_ins/clock.rs")]
pub(crate) mod clock;
mod deadline;
#[cfg_attr(fibrant_loom, path = "../models/stand_ins/driver.rs")]
mod driver;
mod sources;
mod timer;
mod timer_queue;

pub use deadline::Deadline;
pub(crate) use driver::{Driver, Reactor};
pub(crate) use sources::{Direction, Edge, Registrations, Source, is_ready};
pub(crate) use timer::Timer;
