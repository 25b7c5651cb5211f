//! The settings under which a task, or a plain thread, waits. The wait layer gives them meaning.

#![forbid(unsafe_code)]

use std::cell::Cell;

use crate::reactor::Deadline;

pub(crate) struct Ambient {
    /// The earliest of the enclosing deadlines.
    pub(crate) deadline: Cell<Deadline>,
    /// Cancellation is hidden.
    pub(crate) shielded: Cell<bool>,
    /// How many calls in a row have been let through under an interruption.
    pub(crate) grace_used: Cell<u8>,
    /// A method of a user's strategy is running.
    pub(crate) in_strategy: Cell<bool>,
    /// A wait is using the caller's own waker, so a nested one needs another.
    pub(crate) waker_in_use: Cell<bool>,
    /// For the scheduler, in what would be padding: see `TaskRef::leave_as_spare`.
    pub(super) spare_references: Cell<u8>,
}

impl Ambient {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self {
            deadline: Cell::new(Deadline::NEVER),
            shielded: Cell::new(false),
            grace_used: Cell::new(0),
            in_strategy: Cell::new(false),
            waker_in_use: Cell::new(false),
            spare_references: Cell::new(0),
        }
    }
}
