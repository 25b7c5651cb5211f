//! What only some tasks have. It is allocated on demand, which keeps the common record small.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use slab::Slab;

use super::{Locals, OwnedTask, TaskGroup};
use crate::reactor::{Deadline, Reactor, Timer};
use crate::support::lock;

type BoxedTimer = Pin<Box<Timer<Arc<Reactor>>>>;

/// As in the header, the private fields are the owner's.
#[derive(Default)]
pub(crate) struct Extras {
    pub(super) name: Option<Box<str>>,
    pub(in crate::scheduler) stack_size: Option<usize>,
    /// When the task is cancelled.
    pub(in crate::scheduler) deadline: Option<Deadline>,
    locals: RefCell<Locals>,
    deadline_timer: Cell<Option<BoxedTimer>>,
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

    pub(super) fn listeners(&self) -> MutexGuard<'_, Listeners> {
        lock(&self.listeners)
    }
}

impl OwnedTask {
    /// `None` if the task has certainly never had a task-local.
    #[inline]
    pub(crate) fn locals_if_any(&self) -> Option<&RefCell<Locals>> {
        self.extras().map(|extras| &extras.locals)
    }

    #[inline]
    pub(crate) fn locals(&self) -> &RefCell<Locals> {
        &self.extras_or_default().locals
    }

    pub(in crate::scheduler) fn set_deadline_timer(&self, timer: Option<BoxedTimer>) {
        if let Some(extras) = self.extras() {
            extras.deadline_timer.set(timer);
        }
    }

    pub(super) fn set_stack_error(&self, cause: io::Error) {
        self.extras_or_default().stack_error.set(Some(cause));
    }

    pub(super) fn take_stack_error(&self) -> Option<io::Error> {
        self.extras()?.stack_error.take()
    }
}
