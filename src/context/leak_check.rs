//! Shows LeakSanitizer the stacks that are in use. On its own it looks only at the one on which each
//! thread runs just then, and reports all that the others own.

use std::ffi::c_void;
use std::{mem, ptr};

use super::stack::Stack;

unsafe extern "C" {
    // These only keep a list. The check reads those parts of a region that are mapped.
    safe fn __lsan_register_root_region(start: *const c_void, len: usize);
    safe fn __lsan_unregister_root_region(start: *const c_void, len: usize);
}

pub(super) fn show(stack: &Stack) {
    __lsan_register_root_region(stack.bottom().as_ptr().cast(), stack.usable_len());
}

/// Stale pointers on an idle stack would cover up true leaks.
pub(super) fn hide(stack: &Stack) {
    __lsan_unregister_root_region(stack.bottom().as_ptr().cast(), stack.usable_len());
}

/// Not inlined, so that a task that has migrated cannot reuse the address of the thread-local.
#[inline(never)]
pub(super) fn show_this_threads_stack() {
    thread_local!(static SHOWN: ThreadStack = ThreadStack::show());
    let _ = SHOWN.try_with(|_| ());
}

struct ThreadStack(*const c_void, usize);

impl ThreadStack {
    fn show() -> Self {
        let (mut start, mut len) = (ptr::null_mut(), 0);
        // SAFETY: the calls get pointers to locals, and the first sets up what the others use.
        unsafe {
            let mut attributes = mem::zeroed();
            assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
            libc::pthread_attr_getstack(&attributes, &mut start, &mut len);
            libc::pthread_attr_destroy(&mut attributes);
        }
        __lsan_register_root_region(start, len);
        Self(start, len)
    }
}

impl Drop for ThreadStack {
    fn drop(&mut self) {
        __lsan_unregister_root_region(self.0, self.1);
    }
}
