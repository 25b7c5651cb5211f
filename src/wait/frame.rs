//! Calls that lend a task's state to the user's code, such as `with_timeout` or `LocalKey::with`.
//!
//! Such a *frame* normally returns before its task ends. A stackful generator from another crate
//! can suspend it, though, and be resumed by another task after the first is gone. So frames are
//! counted, and the process aborts if one returns in another task, or if a task gives up its stack
//! with one still open.

#![forbid(unsafe_code)]

use std::ptr;

use super::Caller;
use crate::scheduler::{Ambient, Flag};
use crate::support::abort;

/// Runs `f` as a frame. `enter` changes the caller's settings for it, and returns the step that
/// puts them back.
#[inline(always)]
pub(super) fn with_settings<T, L: Fn(&Ambient)>(
    enter: impl FnOnce(&Ambient) -> L,
    f: impl FnOnce() -> T,
) -> T {
    struct Frame<L: Fn(&Ambient)> {
        /// The address of the opener's settings, which is only compared.
        opener: usize,
        leave: L,
    }

    impl<L: Fn(&Ambient)> Drop for Frame<L> {
        #[inline(always)]
        fn drop(&mut self) {
            let caller = Caller::current();
            let ambient = caller.ambient();
            if ptr::from_ref(ambient).addr() != self.opener {
                escaped();
            }
            ambient.open_frames.set(ambient.open_frames.get() - 1);
            (self.leave)(ambient);
        }
    }

    let caller = Caller::current();
    let ambient = caller.ambient();
    ambient.open_frames.set(ambient.open_frames.get() + 1);
    let _frame = Frame { opener: ptr::from_ref(ambient).addr(), leave: enter(ambient) };
    f()
}

/// Runs `f` as a frame that changes no setting.
#[inline(always)]
pub(crate) fn in_frame<T>(f: impl FnOnce() -> T) -> T {
    with_settings(|_| |_: &Ambient| (), f)
}

/// Runs `f` as a frame, with `flag` set or cleared.
#[inline(always)]
pub(super) fn with_flag<T>(flag: Flag, set: bool, f: impl FnOnce() -> T) -> T {
    let enter = |ambient: &Ambient| {
        let was_set = ambient.replace(flag, set);
        move |ambient: &Ambient| _ = ambient.replace(flag, was_set)
    };
    with_settings(enter, f)
}

/// For a task that is about to give up its stack.
#[inline(always)]
pub(crate) fn check_no_frame_is_open(ambient: &Ambient) {
    if ambient.open_frames.get() != 0 {
        escaped();
    }
}

#[cold]
fn escaped() -> ! {
    abort(
        "a generator was suspended inside a deadline, a task-local, a scope or a wait, and has left \
         the task that began that call; resuming it would use that task's freed state",
    )
}
