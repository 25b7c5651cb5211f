//! What only some tasks have. It is allocated on demand, which keeps the common record small.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use slab::Slab;

use super::{Locals, TaskGroup};
use crate::reactor::{Deadline, Reactor, Timer};
use crate::support::lock;

type BoxedTimer = Pin<Box<Timer<Arc<Reactor>>>>;

/// The access rules are those of the header.
#[derive(Default)]
pub(crate) struct Extras {
    pub(super) name: Option<Box<str>>,
    pub(super) stack_size: Option<usize>,
    /// When the task is cancelled.
    pub(super) deadline: Option<Deadline>,
    pub(crate) locals: RefCell<Locals>,
    pub(super) deadline_timer: Cell<Option<BoxedTimer>>,
    stack_error: Cell<Option<io::Error>>,
    pub(super) listeners: Mutex<Listeners>,
}

/// Those who have to hear of what happens to the task.
#[derive(Default)]
pub(super) struct Listeners {
    /// Cancelled with it.
    pub(super) groups: Vec<Arc<TaskGroup>>,
    /// The thread that runs a blocking job, to be woken when the job is cancelled.
    pub(super) thread: Option<Waker>,
    /// Joiners that found the header's slot taken.
    pub(super) joiners: Slab<Waker>,
}

impl Extras {
    pub(crate) fn new(
        name: Option<String>,
        stack_size: Option<usize>,
        deadline: Option<Deadline>,
    ) -> Self {
        Self { name: name.map(Into::into), stack_size, deadline, ..Self::default() }
    }

    pub(super) fn set_stack_error(&self, cause: io::Error) {
        self.stack_error.set(Some(cause));
    }

    pub(super) fn take_stack_error(&self) -> Option<io::Error> {
        self.stack_error.take()
    }

    pub(super) fn listeners(&self) -> std::sync::MutexGuard<'_, Listeners> {
        lock(&self.listeners)
    }
}
