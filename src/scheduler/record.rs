//! The part of a task's record that the scheduler knows. The task layer appends the body.
//!
//! # Who may touch what
//!
//! A task's *owner* is whoever has it to run: its spawner until it is queued, the holder of a
//! queue's lock while it is in that queue, and otherwise the thread that took it from there or on
//! which it is parked. A resting task has none. Ownership passes through a lock or the state word.
//!
//! 1. Plain fields never change once the task is queued, and anybody may read them. So it is
//!    with `processor`, too.
//! 2. `Cell` fields, `queue_link` and the body belong to the owner. When the task is complete,
//!    `stage` and the result belong to its handle.
//! 3. `roster_link` is accessed under the lock of the roster that `enlisted_on` names.
//! 4. `joiner` is accessed under `joiner_lock`.
//! 5. `mail_next` belongs to whoever set `MAILED`, and then to the mailbox's worker.
//! 6. `processor` may be followed only while the task cannot end (see `state`).
//! 7. An inspector may read `fiber` and visit the stack on the terms of `inspect/hold.rs`.

use std::alloc::Layout;
use std::cell::{Cell, UnsafeCell};
use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::{fmt, io};

use intrusive_collections::LinkedListLink;
use once_cell::race::OnceBox;

use super::state::{State, WorkerIndex};
use super::subject::SubjectCell;
use super::{Ambient, CancelReason, Extras, Processor, TaskPtr, Worker};
use crate::context::FiberPtr;
use crate::support::RawSpinLock;
use crate::support::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Pinned to a worker from its start to its end.
    Closure,
    /// Pinned to a worker from its spawn.
    Local,
    /// Has a stack, but moves at any wait.
    Migratable,
    /// Pinned during each poll.
    Async,
    /// Runs on a thread of the blocking pool.
    Blocking,
}

/// Why a task has switched back to its worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Switch {
    /// It waits, on its stack.
    Parked,
    /// It can go on, on its stack.
    Yielded,
    /// Its poll has returned `Pending`, and the stack is free.
    Pending,
    /// It has ended, and the stack is free.
    Ended,
}

/// What the record holds after the header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Unstarted,
    Started,
    Result,
    Empty,
}

/// Why a task's body is dropped instead of being run.
pub(crate) enum Refusal {
    Cancelled(CancelReason),
    NoStack(io::Error),
}

pub(crate) struct Vtable {
    /// Advances the task by one stage or poll. Called by the owner. Never unwinds.
    pub(crate) run: unsafe fn(TaskPtr) -> Switch,
    /// Of the whole record.
    pub(crate) layout: Layout,
    /// Where in the record the body, and later the result, is.
    pub(crate) slot_offset: usize,
}

/// The start of every record.
///
/// Its first 48 bytes can share a cache line with the body of the record before it, which another
/// worker may be polling, so they hold what is seldom touched. Aligning records instead would cost
/// memory and a slower allocation. Next comes what each switch and wake-up touches.
#[repr(C)]
pub(crate) struct Header {
    pub(super) joiner: UnsafeCell<Option<Waker>>,
    pub(super) roster_link: LinkedListLink,
    pub(crate) site: &'static Location<'static>,
    pub(super) mail_next: AtomicPtr<Header>,

    pub(super) state: State,
    pub(super) queue_link: LinkedListLink,
    pub(super) fiber: Cell<Option<FiberPtr<Switch>>>,
    /// The worker on whose thread the task is parked with a pinned stack, or null. Written only
    /// by that worker, so Relaxed: a worker that reads its own address wrote it. Setting it is
    /// Release, for inspectors.
    pub(super) parked_on: AtomicPtr<Worker>,
    pub(super) warm_mark: Cell<u32>,
    pub(super) kind: Kind,
    pub(crate) stage: Cell<Stage>,
    /// An async task has woken itself during this poll.
    pub(super) repoll: Cell<bool>,
    /// The waker of a blocking-looking wait has fired.
    pub(crate) signalled: AtomicBool,
    pub(crate) ambient: Ambient,
    pub(crate) subject: SubjectCell,

    pub(crate) vtable: &'static Vtable,
    pub(super) processor: Cell<*const Processor>,
    pub(super) extras: OnceBox<Extras>,
    /// Its place in the order of its queue's arrivals. For a blocking job, its lane in the pool.
    pub(super) ticket: Cell<u32>,
    /// Until it starts, the wrapping microsecond of its spawn, under a limit on queueing delay.
    /// Then the period of warmth in which it last ran. Relaxed: others than the owner only report it.
    pub(super) stamp: AtomicU32,
    /// One more than the index of the worker whose list of unstarted tasks holds it, or zero.
    /// Written only with that list locked, so Relaxed: whoever locks a list and reads its number
    /// here can trust it.
    pub(super) unstarted_on: AtomicU16,
    /// One more than the index of the worker whose roster holds it, or zero.
    pub(super) enlisted_on: Cell<WorkerIndex>,
    /// How many tasks it has spawned, up to `u8::MAX`.
    pub(super) children: Cell<u8>,
    pub(super) placing: Cell<Placing>,
    /// Starts even if it has been cancelled.
    pub(super) critical: Cell<bool>,
    pub(super) joiner_lock: RawSpinLock,
}

/// How far an unstarted task is with being placed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placing {
    Open,
    /// One of its parent's first children.
    NearParent,
    Done,
}

impl Header {
    #[inline]
    pub(crate) fn new(
        vtable: &'static Vtable,
        kind: Kind,
        site: &'static Location<'static>,
    ) -> Self {
        Self {
            state: State::new(),
            queue_link: LinkedListLink::new(),
            fiber: Cell::new(None),
            parked_on: AtomicPtr::new(ptr::null_mut()),
            warm_mark: Cell::new(0),
            kind,
            stage: Cell::new(Stage::Unstarted),
            repoll: Cell::new(false),
            signalled: AtomicBool::new(false),
            ambient: Ambient::new(),
            subject: SubjectCell::default(),
            vtable,
            processor: Cell::new(ptr::null()),
            extras: OnceBox::new(),
            ticket: Cell::new(0),
            stamp: AtomicU32::new(0),
            unstarted_on: AtomicU16::new(0),
            enlisted_on: Cell::new(0),
            children: Cell::new(0),
            placing: Cell::new(Placing::Open),
            critical: Cell::new(false),
            joiner_lock: RawSpinLock::new(),
            joiner: UnsafeCell::new(None),
            roster_link: LinkedListLink::new(),
            mail_next: AtomicPtr::new(ptr::null_mut()),
            site,
        }
    }

    /// For the spawner.
    pub(crate) fn set_extras(&self, extras: Extras) {
        assert!(self.extras.set(Box::new(extras)).is_ok());
    }

    /// For the spawner.
    pub(crate) fn make_critical(&self) {
        self.critical.set(true);
    }

    #[inline]
    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.extras.get()
    }

    #[inline]
    pub(crate) fn extras_or_default(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.extras()?.name.as_deref()
    }

    pub(crate) fn label(&self) -> Label<'_> {
        Label { name: self.name(), site: self.site }
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.state.load().is_complete()
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.state.load().is_cancelled()
    }

    #[inline]
    pub(crate) fn has_handle(&self) -> bool {
        self.state.load().has_handle()
    }

    /// For the owner, before it runs the body.
    #[inline]
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        let reason = self.state.load().cancel_reason()?;
        if self.critical.get() && self.stage.get() == Stage::Unstarted {
            return None;
        }
        let no_stack = self.extras().and_then(Extras::take_stack_error);
        Some(no_stack.map_or(Refusal::Cancelled(reason), Refusal::NoStack))
    }

    /// For the owner of an unstarted task: its body will not run, critical or not.
    pub(super) fn refuse(&self, refusal: Refusal) {
        self.critical.set(false);
        self.state.cancel(match refusal {
            Refusal::Cancelled(reason) => reason,
            Refusal::NoStack(cause) => {
                self.extras_or_default().set_stack_error(cause);
                CancelReason::Overload
            }
        });
    }

    /// Switches to the worker.
    ///
    /// # Safety
    /// This is the task that is running on this worker, and `why` leaves it its stack.
    #[inline(always)]
    pub(crate) unsafe fn suspend(&self, why: Switch) {
        // Inspectors leave alone a task that can run.
        let for_visits = why == Switch::Parked;
        // SAFETY: a running task has a fiber, and the caller is on it.
        unsafe { self.fiber.get().unwrap_unchecked().suspend(why, for_visits) }
    }

    #[inline]
    pub(super) fn is_parked_on(&self, worker: &Worker) -> bool {
        ptr::eq(self.parked_on.load(Relaxed), worker)
    }
}

/// Names a task in messages, without allocating.
pub(crate) struct Label<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) site: &'static Location<'static>,
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task '{}' (spawned at {})", self.name.unwrap_or("<unnamed>"), self.site)
    }
}
