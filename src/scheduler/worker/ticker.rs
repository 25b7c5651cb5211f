//! A worker's clock and reactor, and when a busy worker looks at them.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use crate::reactor::{Deadline, Driver, Reactor};
use crate::scheduler::balance::tuning::{LONGEST_STRIDE, TICK_PERIOD};

pub(crate) struct Ticker<'p> {
    reactor: &'p Arc<Reactor>,
    driver: RefCell<Driver>,
    /// See [`SharedReactor`](super::SharedReactor).
    pub(super) spare_reactor: Cell<Option<Arc<Reactor>>>,
    /// The last reading of the clock.
    now: Cell<Deadline>,
    /// How many slices there are between ticks, and how many there have been since the last.
    stride: Cell<u32>,
    slices: Cell<u32>,
    last_served: Cell<Deadline>,
    last_poll: Cell<Deadline>,
    last_steal: Cell<Deadline>,
}

impl<'p> Ticker<'p> {
    pub(super) fn new(reactor: &'p Arc<Reactor>, driver: Driver) -> Self {
        let now = Cell::new(Deadline::now());
        Self {
            reactor,
            driver: RefCell::new(driver),
            spare_reactor: Cell::new(None),
            stride: Cell::new(1),
            slices: Cell::new(0),
            last_served: now.clone(),
            last_poll: now.clone(),
            last_steal: now.clone(),
            now,
        }
    }

    #[inline]
    pub(crate) fn reactor(&self) -> &Arc<Reactor> {
        self.reactor
    }

    /// The time when the clock was last read: never ahead, and rarely far behind.
    #[inline]
    pub(crate) fn now(&self) -> Deadline {
        self.now.get()
    }

    #[inline]
    pub(crate) fn set_now(&self, reading: Deadline) {
        self.now.set(reading);
    }

    #[inline]
    pub(super) fn read_clock(&self) -> Deadline {
        self.set_now(Deadline::now());
        self.now()
    }

    /// Whether `deadline` has come. The clock is read only when the deadline is near.
    #[inline(always)]
    pub(crate) fn has_reached(&self, deadline: Deadline) -> bool {
        deadline != Deadline::NEVER
            && (deadline <= self.now() || (deadline.may_be_near() && deadline <= self.read_clock()))
    }

    /// Counts slices, and says whether a tick is due.
    #[inline(always)]
    pub(super) fn count(&self, slices: u32) -> bool {
        self.slices.update(|count| count + slices);
        self.slices.get() >= self.stride.get()
    }

    /// For a task that has used up its budget, and so may have run for long.
    pub(crate) fn tick_soon(&self) {
        self.slices.set(LONGEST_STRIDE);
    }

    /// Reads the clock, and adapts the stride.
    #[inline]
    pub(super) fn begin_tick(&self) -> Deadline {
        let elapsed = self.read_clock().since(self.last_served.get());
        if elapsed < TICK_PERIOD {
            self.stride.update(|stride| LONGEST_STRIDE.min(2 * stride));
        } else if elapsed > 4 * TICK_PERIOD {
            self.stride.set(1);
        }
        self.slices.set(0);
        self.now()
    }

    /// Whether a busy worker gets to look at a peer's queue in this tick.
    pub(super) fn takes_turn_to_steal(&self) -> bool {
        let is_due = self.now().since(self.last_steal.get()) >= TICK_PERIOD;
        is_due.then(|| self.last_steal.set(self.now())).is_some()
    }

    /// Polls for readiness if that was last done `poll_period` ago, and fires the timers that are
    /// due at the last reading of the clock.
    #[inline]
    pub(super) fn serve(&self, poll_period: Duration) {
        let now = self.now();
        self.last_served.set(now);
        if now.since(self.last_poll.get()) >= poll_period {
            self.poll_sockets();
        }
        self.reactor.fire_timers(now);
    }

    pub(super) fn poll_sockets(&self) {
        if self.reactor.has_sources() {
            self.wait_for_events(Some(Duration::ZERO));
            self.dispatch_events();
        }
    }

    pub(super) fn wait_for_events(&self, timeout: Option<Duration>) {
        self.driver.borrow_mut().poll(timeout);
    }

    pub(super) fn dispatch_events(&self) {
        self.last_poll.set(self.now());
        self.driver.borrow_mut().dispatch();
    }
}
