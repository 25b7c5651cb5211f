//! The two words of a worker's own state that other threads may read.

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
    task: AtomicPtr<Header>,
    /// Wraps. It is brought up to date after each lap.
    slices: AtomicU32,
}

impl Pulse {
    /// For the worker itself.
    #[inline(always)]
    pub(in crate::scheduler) fn task(&self) -> Option<TaskPtr> {
        // SAFETY: null, or a task that is running.
        NonNull::new(self.task.load(Relaxed))
            .map(|task| unsafe { TaskPtr::from_raw(task.as_ptr()) })
    }

    #[inline(always)]
    pub(in crate::scheduler) fn set_task(&self, task: Option<TaskPtr>) {
        self.task.store(task.map_or(ptr::null_mut(), TaskPtr::as_raw), Relaxed);
    }

    #[inline(always)]
    pub(in crate::scheduler) fn add_slices(&self, slices: u32) {
        self.slices.store(self.slices.load(Relaxed).wrapping_add(slices), Relaxed);
    }
}

/// One reading of a [`Pulse`]. Two that are equal are, in all likelihood, of the same slice.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Beat {
    /// An [id](TaskPtr::id).
    pub(super) task: Option<usize>,
    slices: u32,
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
            task: NonNull::new(pulse.task.load(Relaxed)).map(|task| task.addr().get()),
            slices: pulse.slices.load(Relaxed),
        })
    }
}
