//! Tasks, the workers that run them, and the processors that own the workers.
//!
//! `docs/architecture.md` is the tour. The order is `task`, `queue`, `peer`, `balance`, `processor`,
//! `worker`, `inspect`, `spawn` and `start`. Each imports only those before it, but for the exception
//! that `task` describes.

mod balance;
pub(crate) mod inspect;
mod peer;
mod processor;
mod queue;
mod spawn;
mod start;
mod task;
mod worker;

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
