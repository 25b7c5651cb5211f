//! In place of epoll, a bell. A wake-up that is lost leaves a worker asleep, which loom reports.
//! A model that needs events gives them to its source itself.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use loom::sync::{Condvar, Mutex};
use mio::{Registry, Token};

use super::timer_queue::TimerQueue;
use super::{Deadline, Source};

pub(crate) struct Reactor {
    rung: Mutex<bool>,
    ringing: Condvar,
    pub(super) timers: TimerQueue,
}

impl Reactor {
    pub(crate) fn id(&self) -> u32 {
        1
    }

    pub(crate) fn wake(&self) {
        *self.rung.lock().unwrap() = true;
        self.ringing.notify_one();
    }

    pub(crate) fn wake_within(&self, _: Duration) {
        self.wake();
    }

    pub(crate) fn source_count(&self) -> usize {
        0
    }

    pub(super) fn with_registry(
        &self,
        _: impl FnOnce(&Registry) -> io::Result<()>,
    ) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn is_closed(&self) -> bool {
        false
    }

    pub(super) fn add_source(&self, _: Arc<dyn Source>) -> Token {
        Token(0)
    }

    pub(super) fn remove_source(&self, _: Token) {}
}

pub(crate) struct Driver(Arc<Reactor>);

impl Driver {
    pub(crate) fn new() -> io::Result<Self> {
        let (rung, ringing) = (Mutex::new(false), Condvar::new());
        Ok(Self(Arc::new(Reactor { rung, ringing, timers: TimerQueue::new() })))
    }

    pub(crate) fn reactor(&self) -> &Arc<Reactor> {
        &self.0
    }

    /// A timeout runs out as soon as the other threads have had a turn. That of a worker's
    /// tidying does not, or it would make up for a wake-up that was lost.
    pub(crate) fn poll(&mut self, timeout: Option<Duration>) {
        let timeout = timeout.filter(|timeout| *timeout < Duration::from_millis(100));
        if let Some(timeout) = timeout {
            loom::thread::yield_now();
            super::clock::set_virtual(Deadline::after(timeout).as_nanos());
        }
        let mut rung = self.0.rung.lock().unwrap();
        while !*rung && timeout.is_none() {
            rung = self.0.ringing.wait(rung).unwrap();
        }
        *rung = false;
    }

    pub(crate) fn dispatch(&mut self) {}
}
