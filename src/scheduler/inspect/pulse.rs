//! The words of a worker's own state that other threads may read.

use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use crate::scheduler::{Header, TaskPtr};
use crate::support::lock;

/// Relaxed: only the worker writes it, and others only compare what they read.
#[derive(Default)]
#[repr(C)]
pub(in crate::scheduler) struct Pulse {
    /// The task that is running, unless the scheduler is.
    pub(in crate::scheduler) task: TaskCell,
    /// The task on whose stack that one was started, by a join.
    pub(in crate::scheduler) host: TaskCell,
    /// Wraps. It is brought up to date after each lap.
    slices: AtomicU32,
}

/// A task that the worker itself may follow, and others may only compare.
#[derive(Default)]
#[repr(transparent)]
pub(in crate::scheduler) struct TaskCell(AtomicPtr<Header>);

impl TaskCell {
    /// For the worker itself.
    #[inline(always)]
    pub(in crate::scheduler) fn get(&self) -> Option<TaskPtr> {
        // SAFETY: null, or a task that the worker is in the middle of running.
        NonNull::new(self.0.load(Relaxed)).map(|task| unsafe { TaskPtr::from_raw(task.as_ptr()) })
    }

    #[inline(always)]
    pub(in crate::scheduler) fn set(&self, task: Option<TaskPtr>) {
        self.0.store(task.map_or(ptr::null_mut(), TaskPtr::as_raw), Relaxed);
    }

    fn id(&self) -> Option<usize> {
        NonNull::new(self.0.load(Relaxed)).map(|task| task.addr().get())
    }
}

impl Pulse {
    #[inline(always)]
    pub(in crate::scheduler) fn add_slices(&self, slices: u32) {
        self.slices.store(self.slices.load(Relaxed).wrapping_add(slices), Relaxed);
    }
}

/// One reading of a [`Pulse`], with tasks as their [ids](TaskPtr::id).
#[derive(Clone, Copy, Default)]
pub(super) struct Beat {
    pub(super) task: Option<usize>,
    pub(super) host: Option<usize>,
    slices: u32,
}

impl Beat {
    /// In all likelihood.
    pub(super) fn is_same_slice(self, other: Self) -> bool {
        (self.host.or(self.task), self.slices) == (other.host.or(other.task), other.slices)
    }
}

/// Where other threads find a worker's pulse, which lives on its thread's stack.
#[derive(Default)]
pub(in crate::scheduler) struct PulseSlot {
    /// Null unless `lend_during` is running. Relaxed: the lock orders it.
    pub(super) pulse: AtomicPtr<Pulse>,
    lock: Mutex<()>,
}

impl PulseSlot {
    /// `f` must not unwind.
    pub(in crate::scheduler) fn lend_during(&self, pulse: &Pulse, f: impl FnOnce()) {
        let set = |pulse: *const Pulse| {
            let _locked = lock(&self.lock);
            self.pulse.store(pulse.cast_mut(), Relaxed);
        };
        set(pulse);
        f();
        set(ptr::null());
    }

    pub(super) fn read(&self) -> Beat {
        let _locked = lock(&self.lock);
        // SAFETY: the pulse cannot be taken back while we hold the lock, and is all atomics.
        unsafe { self.pulse.load(Relaxed).as_ref() }.map_or_else(Beat::default, |pulse| Beat {
            task: pulse.task.id(),
            host: pulse.host.id(),
            slices: pulse.slices.load(Relaxed),
        })
    }
}
