//! The part of a task's record that the scheduler knows. The task layer appends the body.

use std::alloc::Layout;
use std::cell::{Cell, UnsafeCell};
use std::mem::offset_of;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::{fmt, io, ptr};

use intrusive_collections::{LinkedListLink, UnsafeRef, intrusive_adapter};
use once_cell::race::OnceBox;

use super::state::State;
use super::wait_reason::WaitReasonCell;
use super::{Ambient, CancelReason, Extras, Home, OwnedTask, RunningTask, WorkerIndex};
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
    /// Advances the task by one stage or poll. Never unwinds.
    pub(crate) run: unsafe fn(RunningTask) -> Switch,
    /// Of the whole record.
    pub(crate) layout: Layout,
    /// Where in the record the body, and later the result, is.
    pub(crate) slot_offset: usize,
}

/// The start of every record. Its private fields are the owner's, and only an [`OwnedTask`] has
/// methods that reach them.
///
/// The first 48 bytes can share a cache line with the body of the record before, which another
/// worker may be polling, so they hold what is seldom touched. Aligning records instead would cost
/// memory and a slower allocation. Next comes what each switch and wake-up touches.
#[repr(C)]
pub(crate) struct Header {
    /// Under `joiner_lock`.
    joiner: UnsafeCell<Option<Waker>>,
    /// Under the lock of the list of live tasks that `listed_on` names.
    live_link: LinkedListLink,
    pub(crate) site: &'static Location<'static>,
    /// The link in a mailbox. It belongs to whoever holds the task's [`Mail`](super::Mail).
    pub(super) mail_next: AtomicPtr<Header>,

    pub(super) state: State,
    queue_link: LinkedListLink,
    fiber: Cell<Option<FiberPtr<Switch>>>,
    /// The worker on whose thread the task is parked with a pinned stack, or null. Written only
    /// by that worker, so Relaxed: a worker that reads its own address wrote it. Setting it is
    /// Release, for inspectors.
    pub(super) parked_at: AtomicPtr<Home>,
    recent_mark: Cell<u32>,
    pub(crate) kind: Kind,
    stage: Cell<Stage>,
    repoll: Cell<bool>,
    /// The waker of a blocking-looking wait has fired.
    pub(crate) signalled: AtomicBool,
    ambient: Ambient,
    pub(crate) wait_reason: WaitReasonCell,

    pub(crate) vtable: &'static Vtable,
    /// Set once, before the task is queued, so Relaxed.
    pub(super) processor: std::sync::atomic::AtomicPtr<crate::scheduler::Processor>,
    extras_box: OnceBox<Extras>,
    ticket: Cell<u32>,
    /// Until the task starts, the wrapping microsecond of its spawn, under a limit on queueing
    /// delay. Then the epoch in which it last ran. Relaxed: others than the owner only report it.
    pub(in crate::scheduler) stamp: AtomicU32,
    /// The tag of the list of unstarted tasks that holds the task, or zero. Written only by whoever
    /// has that list to themselves, so Relaxed: whoever has a list and reads its tag can trust it.
    pub(in crate::scheduler) unstarted_in: AtomicU16,
    listed_on: Cell<WorkerIndex>,
    children: Cell<u8>,
    placing: Cell<Placing>,
    critical: Cell<bool>,
    joiner_lock: RawSpinLock,
}

intrusive_adapter!(pub(crate) QueueAdapter = UnsafeRef<Header>: Header { queue_link => LinkedListLink });
intrusive_adapter!(pub(crate) LiveAdapter = UnsafeRef<Header>: Header { live_link => LinkedListLink });

macro_rules! owners_fields {
    ($($(#[$doc:meta])* $visibility:vis $field:ident: $type:ty,)*) => {
        impl OwnedTask {$(
            $(#[$doc])*
            #[inline(always)]
            $visibility fn $field(&self) -> &$type {
                &self.$field
            }
        )*}
    };
}

owners_fields! {
    pub(crate) ambient: Ambient,
    /// Once the task is complete this belongs to its handle, as the result does.
    pub(crate) stage: Cell<Stage>,
    /// The task starts even if it has been cancelled.
    pub(crate) critical: Cell<bool>,
    pub(super) fiber: Cell<Option<FiberPtr<Switch>>>,
    /// An async task has woken itself during this poll.
    pub(in crate::scheduler) repoll: Cell<bool>,
    /// Which worker has counted the task as recent, and when.
    pub(in crate::scheduler) recent_mark: Cell<u32>,
    /// The task's place in the order of its queue's arrivals. For a job, its lane in the pool.
    pub(in crate::scheduler) ticket: Cell<u32>,
    /// One more than the index of the worker whose list of live tasks holds the task, or zero.
    pub(in crate::scheduler) listed_on: Cell<WorkerIndex>,
    /// How many tasks it has spawned, as far as placement cares.
    pub(in crate::scheduler) children: Cell<u8>,
    pub(in crate::scheduler) placing: Cell<Placing>,
}

/// How far an unstarted task is with being placed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placing {
    Open,
    /// One of its parent's first children.
    NearParent,
    Done,
}

impl Header {
    /// For debuggers, in the order in which `gdb/fibrant.py` names them.
    pub(in crate::scheduler) const OFFSETS: [usize; 9] = [
        offset_of!(Self, state),
        offset_of!(Self, queue_link),
        offset_of!(Self, live_link),
        offset_of!(Self, fiber),
        offset_of!(Self, parked_at),
        offset_of!(Self, wait_reason),
        offset_of!(Self, site),
        offset_of!(Self, extras_box),
        offset_of!(Extras, name),
    ];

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
            parked_at: AtomicPtr::new(ptr::null_mut()),
            recent_mark: Cell::new(0),
            kind,
            stage: Cell::new(Stage::Unstarted),
            repoll: Cell::new(false),
            signalled: AtomicBool::new(false),
            ambient: Ambient::new(),
            wait_reason: WaitReasonCell::default(),
            vtable,
            processor: Default::default(),
            extras_box: OnceBox::new(),
            ticket: Cell::new(0),
            stamp: AtomicU32::new(0),
            unstarted_in: AtomicU16::new(0),
            listed_on: Cell::new(0),
            children: Cell::new(0),
            placing: Cell::new(Placing::Open),
            critical: Cell::new(false),
            joiner_lock: RawSpinLock::new(),
            joiner: UnsafeCell::new(None),
            live_link: LinkedListLink::new(),
            mail_next: AtomicPtr::new(ptr::null_mut()),
            site,
        }
    }

    #[inline]
    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.extras_box.get()
    }

    #[inline]
    pub(super) fn extras_or_default(&self) -> &Extras {
        self.extras_box.get_or_init(Box::default)
    }

    pub(super) fn with_joiner<R>(&self, f: impl FnOnce(&mut Option<Waker>) -> R) -> R {
        let _guard = self.joiner_lock.lock();
        // SAFETY: the lock is held.
        f(unsafe { &mut *self.joiner.get() })
    }

    /// Only these two fields have anything to drop.
    #[inline]
    pub(super) fn needs_drop(&mut self) -> bool {
        self.extras().is_some() || self.joiner.get_mut().is_some()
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

    /// The worker that queues, runs or last ran the task.
    pub(in crate::scheduler) fn worker(&self) -> WorkerIndex {
        self.state.load().worker()
    }

    /// Whether the task has to be woken to go on. Relaxed: the answer is only reported.
    pub(in crate::scheduler) fn is_waiting(&self) -> bool {
        let (parked, state) = (!self.parked_at.load(Relaxed).is_null(), self.state.load());
        (parked && !state.is_mailed()) || !state.is_active()
    }

    /// Says whether the record holds a result, which is now the caller's.
    ///
    /// # Safety
    /// The caller has the task's handle to itself.
    #[inline]
    pub(crate) unsafe fn claim_result(&self) -> bool {
        self.is_complete() && self.stage.replace(Stage::Empty) == Stage::Result
    }
}

impl OwnedTask {
    /// For the spawner.
    pub(crate) fn set_extras(&self, extras: Extras) {
        assert!(self.extras_box.set(Box::new(extras)).is_ok());
    }

    /// Why the body is not to be run, if it is not.
    #[inline]
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        let reason = self.state.load().cancel_reason()?;
        if self.critical.get() && self.stage.get() == Stage::Unstarted {
            return None;
        }
        Some(self.take_stack_error().map_or(Refusal::Cancelled(reason), Refusal::NoStack))
    }

    /// Keeps the body of an unstarted task from running, even if the task is critical.
    pub(in crate::scheduler) fn refuse(&self, refusal: Refusal) {
        self.critical.set(false);
        self.cancel_unstarted(match refusal {
            Refusal::Cancelled(reason) => reason,
            Refusal::NoStack(cause) => {
                self.set_stack_error(cause);
                CancelReason::Overload
            }
        });
    }
}

/// Names a task in messages, without allocating.
pub(crate) struct Label<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) site: &'static Location<'static>,
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task '{}' (spawned at {})", self.name.unwrap_or("<unnamed>"), self.site)
    }
}
