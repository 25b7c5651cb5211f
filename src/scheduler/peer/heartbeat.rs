//! Which task a worker is running, in words of its own state that other threads may read.

use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use crate::scheduler::task::{Header, OwnedTask, RunningTask};
use crate::support::lock;

/// Relaxed: only the worker writes these, and others only compare what they read.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Heartbeat {
    /// The task that is running, unless the scheduler is.
    task: AtomicPtr<Header>,
    /// The task whose join is running that task in place.
    host: AtomicPtr<Header>,
    /// Wraps. It is brought up to date after each lap.
    slices: AtomicU32,
}

impl Heartbeat {
    /// The running task and its host.
    #[inline(always)]
    pub(crate) fn tasks(&self) -> [Option<RunningTask>; 2] {
        // SAFETY: only the worker's thread can get here, and only from within these tasks.
        [&self.task, &self.host].map(|task| unsafe { RunningTask::from_raw(task.load(Relaxed)) })
    }

    /// Names `task` as the running one while `resume` runs it.
    #[inline(always)]
    pub(crate) fn while_running<R>(
        &self,
        task: &OwnedTask,
        host: Option<RunningTask>,
        resume: impl FnOnce() -> R,
    ) -> R {
        let (host, outer_host) = (host.map(|host| host.as_raw()), self.host.load(Relaxed));
        if let Some(host) = host {
            self.host.store(host, Relaxed);
        }
        self.task.store(task.as_raw(), Relaxed);
        let result = resume();
        self.task.store(host.unwrap_or(ptr::null_mut()), Relaxed);
        if host.is_some() {
            self.host.store(outer_host, Relaxed);
        }
        result
    }

    #[inline(always)]
    pub(crate) fn add_slices(&self, slices: u32) {
        self.slices.store(self.slices.load(Relaxed).wrapping_add(slices), Relaxed);
    }
}

/// One reading of a [`Heartbeat`], with tasks as their ids.
#[derive(Clone, Copy, Default)]
pub(crate) struct Beat {
    pub(crate) task: Option<usize>,
    pub(crate) host: Option<usize>,
    slices: u32,
}

impl Beat {
    /// Whether both readings are, in all likelihood, of one slice.
    pub(crate) fn is_same_slice(self, other: Self) -> bool {
        (self.host.or(self.task), self.slices) == (other.host.or(other.task), other.slices)
    }
}

/// Where other threads find a worker's heartbeat, which lives on its thread's stack.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Slot {
    /// Null unless `lend_during` is running. Relaxed: the lock orders it.
    heartbeat: AtomicPtr<Heartbeat>,
    lock: Mutex<()>,
}

impl Slot {
    /// `f` must not unwind.
    pub(crate) fn lend_during(&self, heartbeat: &Heartbeat, f: impl FnOnce()) {
        let set = |heartbeat: *const Heartbeat| {
            let _locked = lock(&self.lock);
            self.heartbeat.store(heartbeat.cast_mut(), Relaxed);
        };
        set(heartbeat);
        f();
        set(ptr::null());
    }

    pub(crate) fn read(&self) -> Beat {
        let id = |task: &AtomicPtr<_>| NonNull::new(task.load(Relaxed)).map(|at| at.addr().get());
        let _locked = lock(&self.lock);
        // SAFETY: the heartbeat cannot be taken back while we hold the lock, and is all atomics.
        unsafe { self.heartbeat.load(Relaxed).as_ref() }.map_or_else(Beat::default, |now| Beat {
            task: id(&now.task),
            host: id(&now.host),
            slices: now.slices.load(Relaxed),
        })
    }
}
