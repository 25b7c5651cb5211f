//! What a dump says of one task.

#![forbid(unsafe_code)]

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::Frame;
use crate::scheduler::inspect::{Activity, Entry};
use crate::scheduler::{Object, WaitReason};
use crate::support::os::Peeker;

/// One task in a [`Dump`](super::Dump).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskReport {
    /// See [`Task::id`](crate::task::Task::id).
    pub id: usize,
    /// The name that it was [built](crate::task::Builder::name) with.
    pub name: Option<String>,
    /// Where it was spawned.
    pub spawn_site: &'static Location<'static>,
    /// The name of its processor.
    pub processor: Arc<str>,
    /// The worker that has it or last ran it, or `None` for a blocking job.
    pub worker: Option<usize>,
    /// What it is doing.
    pub state: TaskState,
    /// The innermost call first, if it waits on a stack. An async task between polls has none.
    pub backtrace: Option<Arc<[Frame]>>,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// It is queued, and has never run.
    Unstarted,
    /// It can go on when its worker comes to it, or is running a child that it has joined.
    Ready,
    /// It holds its worker or thread.
    Running,
    /// It has to be woken.
    Waiting(Wait),
}

/// What a task waits for. If that is several futures at once, one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// Such as `Mutex`, `timer`, or the type of a [`WaitStrategy`](crate::wait::WaitStrategy) of
    /// your own. It is `future` for another crate's. The words are for people, and may change.
    pub what: &'static str,
    /// Which one: the address of the primitive, the id of the task, or the descriptor's number.
    pub object: Option<usize>,
    /// The id of the task that it joins, or that holds the lock, if that is
    /// [known](super#the-watchdog).
    pub blocked_by: Option<usize>,
    /// How long ago the task was last resumed, to about 20 ms.
    pub duration: Duration,
    pub(super) reason: WaitReason,
}

impl Wait {
    pub(super) fn is_join(&self) -> bool {
        self.reason.object_kind() == Object::Task
    }

    pub(super) fn is_io(&self) -> bool {
        self.reason.object_kind() == Object::Descriptor
    }
}

impl TaskReport {
    pub(super) fn new(entry: &Entry, processor: &Arc<str>, peeker: &Peeker) -> Self {
        let state = match entry.activity {
            Activity::Unstarted => TaskState::Unstarted,
            Activity::Ready => TaskState::Ready,
            Activity::Running => TaskState::Running,
            Activity::Waiting(reason, duration) => TaskState::Waiting(Wait {
                what: reason.name(),
                object: reason.object(),
                blocked_by: reason.blocker(peeker),
                duration,
                reason,
            }),
        };
        Self {
            id: entry.id,
            name: entry.task.as_ref().and_then(|task| task.name()).map(String::from),
            spawn_site: entry.site,
            processor: Arc::clone(processor),
            worker: entry.worker,
            state,
            backtrace: None,
        }
    }

    /// What it waits for, if it does.
    pub fn wait(&self) -> Option<&Wait> {
        if let TaskState::Waiting(wait) = &self.state { Some(wait) } else { None }
    }
}
