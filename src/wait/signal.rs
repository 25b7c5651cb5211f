//! The [`Waker`] of a blocking-looking wait: it raises a flag, and unparks the caller.
//!
//! Each task and thread has one, which its outermost wait uses. A wait that is nested in that
//! one, through `allow_waits`, allocates another, so that neither takes the other's wake-ups.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use super::Caller;
use crate::scheduler::{self, RunningTask, waker};
use crate::support::atomic::AtomicBool;

pub(super) struct Signal {
    caller: Caller,
    outermost: bool,
    kind: Kind,
}

enum Kind {
    /// The flag is in the task's record.
    InRecord(RunningTask, ManuallyDrop<Waker>),
    OnHeap(Arc<Flag>, Waker),
}

struct Flag {
    raised: AtomicBool,
    unparker: Waker,
}

impl Flag {
    fn new(unparker: Waker) -> Arc<Self> {
        Arc::new(Self { raised: AtomicBool::new(false), unparker })
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // A swap and not a store, so that the waiter's Acquire pairs with every waker's Release.
        self.raised.swap(true, Release);
        self.unparker.wake_by_ref();
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

#[inline(never)]
fn with_thread_flag<R>(f: impl Fn(&Arc<Flag>) -> R) -> R {
    let new = || Flag::new(Arc::new(Unparker(thread::current())).into());
    thread_local!(static FLAG: std::cell::OnceCell<Arc<Flag>> = const { std::cell::OnceCell::new() });
    // Another thread-local's destructor may wait after this one is gone.
    FLAG.try_with(|flag| f(flag.get_or_init(new))).unwrap_or_else(|_| f(&new()))
}

pub(super) fn thread_unparker() -> Waker {
    with_thread_flag(|flag| flag.unparker.clone())
}

impl Signal {
    #[inline]
    pub(super) fn new(caller: Caller) -> Self {
        let outermost = !caller.ambient().replace(scheduler::Flag::WakerInUse, true);
        let on_heap = |flag: Arc<Flag>| Kind::OnHeap(Arc::clone(&flag), flag.into());
        let kind = match caller.task() {
            // SAFETY: a signal does not outlive the task's wait.
            Some(task) if outermost => Kind::InRecord(task, unsafe { waker::borrowed(task, true) }),
            None if outermost => on_heap(with_thread_flag(Arc::clone)),
            // SAFETY: the lent waker is cloned at once.
            _ => on_heap(Flag::new(Waker::clone(&unsafe { caller.lent_unparker() }))),
        };
        Self { caller, outermost, kind }
    }

    #[inline]
    pub(super) fn waker(&self) -> &Waker {
        match &self.kind {
            Kind::InRecord(_, waker) => waker,
            Kind::OnHeap(_, waker) => waker,
        }
    }

    #[inline]
    fn flag(&self) -> &AtomicBool {
        match &self.kind {
            Kind::InRecord(task, _) => &task.signalled,
            Kind::OnHeap(flag, _) => &flag.raised,
        }
    }

    /// Relaxed: if this misses the flag, the unpark that follows it is still to come.
    #[inline]
    pub(super) fn is_raised(&self) -> bool {
        self.flag().load(Relaxed)
    }

    /// Lowers the flag, before the strategy looks at what the waker announced.
    #[inline]
    pub(super) fn lower(&self) {
        if self.is_raised() {
            self.flag().swap(false, Acquire);
        }
    }
}

impl Drop for Signal {
    #[inline]
    fn drop(&mut self) {
        if self.outermost {
            self.lower();
            self.caller.ambient().replace(scheduler::Flag::WakerInUse, false);
        }
    }
}
