//! Tasks, the workers that run them, and the processors that own the workers.
//!
//! `docs/architecture.md` is the tour. Each module imports only those declared before it, but for
//! the exception that `task` describes.

// The record of a task, who owns it, and what can be done to it.
mod task;

// The collections that hold tasks.
mod queue;

// The half of a worker that other threads can reach.
mod peer;

// Which worker runs a task, and every tuning constant.
mod balance;

// What a processor's threads share.
mod processor;

// A worker's own state, and its loop.
mod worker;

// Looking at all of the above from outside.
pub(crate) mod inspect;

// Starting a processor, and giving it a task.
mod spawn;
mod start;

#[cfg(fibrant_mistakes)]
#[path = "../../tests/ownership/mistakes.rs"]
mod mistakes;

pub(crate) use balance::SpinPolicy;
pub(crate) use processor::{Config, Processor, simulation};
pub(crate) use spawn::Destination;
pub(crate) use start::LazyProcessor;
pub use task::CancelReason;
pub(crate) use task::{
    Ambient, Extras, Flag, Header, Holder, JoinerKey, Kind, Locals, Membership, Object, OwnedTask,
    Refusal, RunningTask, Stage, Switch, TaskGroup, TaskRef, TaskView, Vtable, WaitKind,
    WaitReason, allocate_record, visit_stacks, waker,
};
pub(crate) use worker::{SharedReactor, Worker, run_in_place, switches_everywhere};
