//! The settings under which a task, or a plain thread, waits. The wait layer gives them meaning.

#![forbid(unsafe_code)]

use std::cell::Cell;

use crate::reactor::Deadline;

pub(crate) struct Ambient {
    /// The earliest of the enclosing deadlines.
    pub(crate) deadline: Cell<Deadline>,
    /// How many calls on the stack have lent the task's state to the user's code, and have not
    /// returned. See `wait/frame.rs`.
    pub(crate) open_frames: Cell<u32>,
    /// How many deliveries in a row have been let through under an interruption.
    pub(crate) late_deliveries: Cell<u16>,
    flags: Cell<u8>,
    /// For the scheduler, in what would be padding: see `OwnedTask::keep_as_spare`.
    pub(super) spare_references: Cell<u8>,
}

/// One bit of the settings. Those that start with `In` ban waits.
#[derive(Clone, Copy)]
pub(crate) enum Flag {
    /// A future is being polled. The only ban that `allow_waits` lifts.
    InPoll = 1,
    InForbidWaits = 1 << 1,
    /// A method of a user's strategy is running.
    InStrategy = 1 << 2,
    /// The runtime is calling the user's code in the middle of its own work.
    InCallback = 1 << 3,
    /// Cancellation is hidden.
    Shielded = 1 << 4,
    /// A wait is using the caller's own waker, so a nested one needs another.
    WakerInUse = 1 << 5,
}

const BANS: u8 = Flag::Shielded as u8 - 1;

impl Ambient {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self {
            deadline: Cell::new(Deadline::NEVER),
            open_frames: Cell::new(0),
            late_deliveries: Cell::new(0),
            flags: Cell::new(0),
            spare_references: Cell::new(0),
        }
    }

    #[inline(always)]
    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.flags.get() & flag as u8 != 0
    }

    /// Sets or clears `flag`, and says whether it was set.
    #[inline(always)]
    pub(crate) fn replace(&self, flag: Flag, set: bool) -> bool {
        let (old, bit) = (self.flags.get(), flag as u8);
        self.flags.set(if set { old | bit } else { old & !bit });
        old & bit != 0
    }

    #[inline(always)]
    pub(crate) fn bans_waits(&self) -> bool {
        self.flags.get() & BANS != 0
    }
}
