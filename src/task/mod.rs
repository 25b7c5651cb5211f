//! Tasks and what holds them: processors, handles, scopes, sets and task-locals.

pub(crate) mod background;
mod body;
mod builder;
mod cancel_on_drop;
mod combinators;
mod current;
mod join;
mod join_error;
mod join_handle;
mod local;
pub(crate) mod offload;
mod processor;
mod processor_builder;
mod scope;
mod set;
mod spawn;
mod tracker;
mod try_scope;

pub use builder::Builder;
pub use cancel_on_drop::CancelOnDrop;
pub use combinators::{Joinable, join_all, parallel_map, wait_any, wait_any_async};
pub use current::{CancelToken, Task, cancel_reason, current, deadline, worker_index};
pub use join_error::JoinError;
pub use join_handle::JoinHandle;
pub use local::{InheritedKey, LocalKey};
pub use processor::{Handle, ShutdownError, TaskProcessor, run};
pub use processor_builder::ProcessorBuilder;
pub use scope::{Scope, ScopedJoinHandle, scope};
pub use set::TaskSet;
pub use spawn::{spawn, spawn_async, spawn_blocking, spawn_local};
pub use tracker::TaskTracker;
pub use try_scope::{TryScope, try_scope};

pub use crate::context::StackGuard;
pub use crate::scheduler::CancelReason;
