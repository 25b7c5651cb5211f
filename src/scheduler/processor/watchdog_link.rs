//! How workers wake their watchdog, which sleeps for good while they all do.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// All is SeqCst, with fences: the watchdog says that it is dormant and then looks at the workers,
/// while a worker says that it is busy and then looks at the flag.
#[derive(Default)]
pub(crate) struct WatchdogLink {
    dormant: AtomicBool,
    dismissed: AtomicBool,
    thread: OnceLock<Thread>,
}

impl WatchdogLink {
    /// For a worker that has just become busy.
    #[inline]
    pub(crate) fn wake(&self) {
        if self.dormant.load(SeqCst) && self.dormant.swap(false, SeqCst) {
            self.unpark();
        }
    }

    pub(crate) fn dismiss(&self) {
        self.dismissed.store(true, SeqCst);
        self.unpark();
    }

    fn unpark(&self) {
        // If the thread has not set this yet, it is still to look at the flags.
        fence(SeqCst);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    /// For the watchdog's thread, before its other calls.
    pub(crate) fn attach(&self) {
        self.thread.get_or_init(thread::current);
        fence(SeqCst);
    }

    /// Sleeps until a worker becomes busy, unless `is_active` says that one is already.
    pub(crate) fn sleep_unless(&self, is_active: impl FnOnce() -> bool) {
        self.dormant.store(true, SeqCst);
        fence(SeqCst);
        if !is_active() {
            while self.dormant.load(SeqCst) && !self.dismissed.load(SeqCst) {
                thread::park();
            }
        }
        self.dormant.store(false, SeqCst);
    }

    /// Says whether the watchdog is still wanted afterwards.
    pub(crate) fn pause(&self, duration: Duration) -> bool {
        let start = Instant::now();
        while !self.dismissed.load(SeqCst) {
            match duration.checked_sub(start.elapsed()) {
                Some(left) => thread::park_timeout(left),
                None => return true,
            }
        }
        false
    }
}
