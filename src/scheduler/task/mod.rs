//! The record of a task, who owns it, and what can be done to it.
//!
//! | type | is | reaches |
//! | --- | --- | --- |
//! | [`OwnedTask`] | the right to run the task. There is at most one | every field |
//! | [`RunningTask`] | a loan of that to the task's own code | every field |
//! | [`TaskRef`] | a counted reference | atomics, and what never changes |
//! | `&`[`TaskView`] | a borrow of any of these | the same |
//!
//! A queue's push consumes the `OwnedTask`, and its pop, steal or claim gives it back. Parking the
//! task, or letting it rest, consumes it too, and the one thread that wakes the task gets it back.
//!
//! Any thread may wake or free a task. So `current`, `wake` and `allocation` look up the calling
//! worker and the task's processor, and theirs are the scheduler's only imports that point upwards.

mod allocation;
mod ambient;
mod cancel;
mod current;
mod extras;
mod group;
mod join;
mod locals;
mod pointer;
mod record;
mod stack;
mod state;
mod wait_reason;
mod wake;
pub(crate) mod waker;

pub(crate) use allocation::{RecordCache, allocate_record};
pub(crate) use ambient::{Ambient, Flag};
pub use cancel::CancelReason;
pub(crate) use cancel::cancel_all;
pub(crate) use extras::Extras;
pub(crate) use group::{Membership, TaskGroup};
pub(crate) use join::{Completion, JoinerKey};
pub(crate) use locals::Locals;
pub(crate) use pointer::{OwnedTask, RunningTask, TaskRef, TaskView};
pub(crate) use record::{
    Header, Kind, Label, LiveAdapter, Placing, QueueAdapter, Refusal, Stage, Switch, Vtable,
};
pub(crate) use stack::{Resumed, trim_stacks, visit_stacks};
pub(crate) use state::WorkerIndex;
pub(crate) use wait_reason::{Holder, KINDS, Object, WaitKind, WaitReason};
pub(crate) use wake::{Home, Mail};
