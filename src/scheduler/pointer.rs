//! Pointers to a task's record, with and without a reference.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr::NonNull;

use super::Header;
use super::record_cache::free_record;
use crate::support::contain_panic;

/// A pointer to a record that counts no reference. Whoever holds one must know of something that
/// does: the task has not ended, or a [`TaskRef`] is at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TaskPtr(NonNull<Header>);

impl TaskPtr {
    /// # Safety
    /// `header` starts a record, which outlives each use of the result.
    #[inline]
    pub(crate) unsafe fn from_raw(header: *const Header) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { NonNull::new_unchecked(header.cast_mut()) })
    }

    #[inline]
    pub(crate) fn as_raw(self) -> *mut Header {
        self.0.as_ptr()
    }

    /// Differs between the tasks that exist at one time, and is not zero.
    #[inline(always)]
    pub(crate) fn id(self) -> usize {
        self.0.addr().get()
    }

    #[inline]
    pub(crate) fn to_ref(self) -> TaskRef {
        self.state.retain();
        TaskRef(self)
    }

    /// For the owner. If there is one, it is now the caller's.
    #[inline]
    pub(super) fn take_spare_reference(self) -> bool {
        let spare = &self.ambient.spare_references;
        spare.replace(spare.get().saturating_sub(1)) > 0
    }

    /// Frees the record. Its body and result are gone by then, or were forgotten with its handle.
    ///
    /// # Safety
    /// No reference is left.
    #[inline]
    pub(super) unsafe fn free(self) {
        let layout = self.vtable.layout;
        // SAFETY: nobody else can reach the record, which was allocated with this layout.
        unsafe {
            // Only these two have anything to drop, and either may hold a foreign waker.
            if self.extras().is_some() || (*self.joiner.get()).is_some() {
                self.drop_header();
            }
            free_record(self.0.cast(), layout);
        }
    }

    #[inline(never)]
    unsafe fn drop_header(self) {
        // SAFETY: as for `free`.
        contain_panic(|| unsafe { self.0.drop_in_place() });
    }
}

impl Deref for TaskPtr {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: the type's invariant.
        unsafe { self.0.as_ref() }
    }
}

/// A counted reference to a record.
pub(crate) struct TaskRef(TaskPtr);

// SAFETY: the rules in `record` say what a thread that is not the owner may do. The
// last reference frees only the header, whose contents are all `Send`.
unsafe impl Send for TaskRef {}
// SAFETY: as above.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    /// # Safety
    /// The caller owns a reference, and gives it up.
    #[inline]
    pub(crate) unsafe fn adopt(task: TaskPtr) -> Self {
        Self(task)
    }

    /// For the owner of a task that is not complete: leaves this reference with the task, which
    /// makes its next waker from it, or releases it as it ends. Neither step changes the count.
    #[inline]
    pub(super) fn leave_as_spare(self) {
        let spare = &self.ambient.spare_references;
        if let Some(more) = spare.get().checked_add(1) {
            spare.set(more);
            mem::forget(self);
        }
    }

    /// Gives up the handle's claim to the result, and this reference with it. If the task has
    /// ended, the result is the caller's instead, and the reference comes back.
    #[inline]
    pub(crate) fn detach(self) -> Option<Self> {
        let this = ManuallyDrop::new(self);
        (!this.state.try_detach()).then(|| ManuallyDrop::into_inner(this))
    }
}

impl Deref for TaskRef {
    type Target = TaskPtr;

    #[inline]
    fn deref(&self) -> &TaskPtr {
        &self.0
    }
}

impl Clone for TaskRef {
    #[inline]
    fn clone(&self) -> Self {
        self.0.to_ref()
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        if self.state.release() {
            // SAFETY: that was the last reference.
            unsafe { self.0.free() }
        }
    }
}
