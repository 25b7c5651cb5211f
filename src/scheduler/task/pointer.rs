//! The four kinds of pointer to a task's record. The [module](super) compares them.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::Header;

/// A pointer that is only ever borrowed, from something that keeps the record alive. Unlike a
/// `&Header`, it may be used for the whole record.
#[derive(PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct TaskView(NonNull<Header>);

impl TaskView {
    /// # Safety
    /// `header` starts a record, which outlives each use of the result.
    #[inline]
    pub(crate) unsafe fn from_raw(header: *const Header) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { NonNull::new_unchecked(header.cast_mut()) })
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut Header {
        self.0.as_ptr()
    }

    /// Differs between the tasks that exist at one time, and is not zero.
    #[inline(always)]
    pub(crate) fn id(&self) -> usize {
        self.0.addr().get()
    }

    #[inline]
    pub(crate) fn to_ref(&self) -> TaskRef {
        self.state.retain();
        TaskRef(Self(self.0))
    }

    /// # Safety
    /// The caller holds a reference that no value stands for, and gives it up.
    #[inline]
    pub(crate) unsafe fn assume_ref(&self) -> TaskRef {
        TaskRef(Self(self.0))
    }

    /// # Safety
    /// Ownership of the task has just passed to the caller.
    #[inline]
    pub(crate) unsafe fn assume_owned(&self) -> OwnedTask {
        OwnedTask(Self(self.0))
    }
}

/// The right to run a task that has not ended. It stands for the scheduler's reference.
#[must_use = "a task that is dropped never runs again"]
#[repr(transparent)]
pub(crate) struct OwnedTask(TaskView);

impl OwnedTask {
    /// # Safety
    /// The result is used only while the task's own code, which it is for, is running.
    #[inline(always)]
    pub(super) unsafe fn lend(&self) -> RunningTask {
        RunningTask(self.0.0)
    }

    /// Keeps a reference to this task for its next waker, or to be released as it ends. Neither
    /// step changes the count, which saves an async task a tenth of the cost of a wait.
    #[inline]
    pub(in crate::scheduler) fn keep_as_spare(&self, reference: TaskRef) {
        let spares = &self.ambient().spare_references;
        if let Some(more) = spares.get().checked_add(1).filter(|_| *reference == self.0) {
            spares.set(more);
            mem::forget(reference);
        }
    }

    /// Like `to_ref`, but uses a spare reference if there is one.
    #[inline]
    pub(super) fn take_ref(&self) -> TaskRef {
        let spares = &self.ambient().spare_references;
        let had_one = spares.replace(spares.get().saturating_sub(1)) > 0;
        if had_one { TaskRef(TaskView(self.0.0)) } else { self.to_ref() }
    }
}

/// The task whose code is making this call. Its owner is waiting for that code to switch, and the
/// task cannot end beneath it. The value is not `Send`, and is not to be stored beyond the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct RunningTask(NonNull<Header>);

impl RunningTask {
    /// # Safety
    /// `header` is null, or that of the task whose code is running.
    #[inline(always)]
    pub(in crate::scheduler) unsafe fn from_raw(header: *mut Header) -> Option<Self> {
        NonNull::new(header).map(Self)
    }
}

/// A counted reference to a record.
pub(crate) struct TaskRef(TaskView);

// SAFETY: it reaches only atomics, what never changes, and what is under a lock. The last reference
// frees only the header, whose contents are all `Send`.
unsafe impl Send for TaskRef {}
// SAFETY: as above.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    /// Gives up the handle's claim to the result, and this reference with it. If the task has
    /// ended, the result is the caller's instead, and the reference comes back.
    #[inline]
    pub(crate) fn detach(self) -> Option<Self> {
        let this = ManuallyDrop::new(self);
        (!this.state.try_detach()).then(|| ManuallyDrop::into_inner(this))
    }
}

impl Clone for TaskRef {
    #[inline]
    fn clone(&self) -> Self {
        self.to_ref()
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        if self.state.release() {
            // SAFETY: that was the last reference.
            unsafe { self.free() }
        }
    }
}

macro_rules! deref {
    ($($from:ty => $to:ty, |$this:ident| $target:expr;)*) => {$(
        impl Deref for $from {
            type Target = $to;

            #[inline(always)]
            fn deref(&self) -> &$to {
                let $this = self;
                $target
            }
        }
    )*};
}

deref! {
    // SAFETY: a view is borrowed from something that keeps the record alive.
    TaskView => Header, |view| unsafe { view.0.as_ref() };
    TaskRef => TaskView, |reference| &reference.0;
    OwnedTask => TaskView, |owned| &owned.0;
    // SAFETY: both are one pointer, and the owner has lent the task.
    RunningTask => OwnedTask, |running| unsafe { &*ptr::from_ref(running).cast() };
}
