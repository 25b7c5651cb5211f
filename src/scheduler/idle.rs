//! A worker with nothing to run: it spins while that has been paying, and otherwise sleeps.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::Duration;
use std::{hint, thread};

use super::placement::SHORT_PATIENCE;
use super::watch::FIRST_NAP;
use super::{TaskPtr, Worker};
use crate::reactor::Deadline;

const LONGEST_SPIN: Duration = Duration::from_micros(50);
const SHORTEST_SPIN: Duration = Duration::from_micros(2);

/// After this much spinning the core is offered to other threads: the one that we are waiting
/// for may be among them.
const SELFISH_SPIN: Duration = Duration::from_micros(10);

/// A socket that is ready within this time has cost less CPU to spin for than to sleep for.
const PROMPT_IO: Duration = Duration::from_micros(20);

/// A sleep that ends within this time never began: its events were there already.
const NO_SLEEP: Duration = Duration::from_micros(3);

/// A sleep that another thread ends within this time suggests trying to spin again.
const SHORT_SLEEP: Duration = Duration::from_micros(200);

/// The most short sleeps that are ignored after tries that did not pay.
const DEEPEST_DOUBT: u32 = 256;

/// How many times a task that is about to park looks for its notification first: a microsecond
/// or two.
const LINGERING_LOOKS: u32 = 100;
const LINGER_PAUSE: u8 = 32;

/// The shortest sleep for a timer, so that timers which are close together cost one wake-up. Linux
/// gives a sleeping thread as much slack.
const TIMER_SLACK: Duration = Duration::from_micros(50);

const LONGEST_NAP: Duration = Duration::from_micros(400);

/// How many peers a spinning worker looks at each time.
const PEERS_PER_LOOK: usize = 4;

/// With more arrivals than this in one nap, it is cheaper to keep watch than to be called again.
const LIVELY_ARRIVALS: u32 = 4;

pub(super) struct Idler {
    spin: Cell<Duration>,
    /// How many short sleeps it takes to try spinning again, and how many there have been.
    doubt: Cell<u32>,
    short_sleeps: Cell<u32>,
    /// How many chances to linger are passed over, after one that did not pay.
    linger_pause: Cell<u8>,
    /// Events were waiting the last time that the worker ran out of tasks.
    brisk: Cell<bool>,
    nap: Cell<Duration>,
    arrivals: Cell<u32>,
}

impl Idler {
    pub(super) fn new() -> Self {
        Self {
            spin: Cell::new(Duration::ZERO),
            doubt: Cell::new(1),
            short_sleeps: Cell::new(0),
            linger_pause: Cell::new(0),
            brisk: Cell::new(false),
            nap: Cell::new(FIRST_NAP),
            arrivals: Cell::new(0),
        }
    }

    fn spin_paid(&self) {
        self.spin.set(LONGEST_SPIN);
        self.doubt.set(1);
    }

    fn spin_failed(&self) {
        let halved = self.spin.get() / 2;
        self.spin.set(if halved < SHORTEST_SPIN { Duration::ZERO } else { halved });
    }

    fn slept_briefly(&self) {
        self.short_sleeps.set(self.short_sleeps.get() + 1);
        if self.short_sleeps.get() >= self.doubt.get() {
            self.short_sleeps.set(0);
            self.doubt.set((4 * self.doubt.get()).min(DEEPEST_DOUBT));
            self.spin.set(LONGEST_SPIN);
        }
    }
}

impl Worker {
    /// Returns when there is work, or breaks when the processor has stopped.
    #[inline(never)]
    pub(super) fn idle(&self) -> ControlFlow<()> {
        // Asking for them first spares the handshakes of falling asleep and waking.
        if self.idler.brisk.get() {
            self.poll_sockets();
            if self.has_local_work() {
                return ControlFlow::Continue(());
            }
            self.idler.brisk.set(false);
        }
        let processor = &*self.processor;
        self.meter_idle();
        self.peer().set_idle();
        let mut stolen = self.spin();
        while stolen.is_none() && !self.has_work() {
            processor.stop_if_drained();
            if processor.has_stopped() {
                return ControlFlow::Break(());
            }
            self.sleep();
            if !self.has_work() && processor.watch.is_kept_by(self.index) {
                stolen = self.try_steal(usize::MAX);
            }
        }
        self.go_to_work(stolen.is_some());
        if let Some(task) = stolen {
            self.count_towards_upkeep(1);
            if self.run_stolen(task) {
                self.idler.spin_paid();
                self.idler.nap.set(FIRST_NAP);
            }
        }
        ControlFlow::Continue(())
    }

    /// Whether the worker would only spin if its task parked now.
    #[inline(always)]
    pub(crate) fn may_linger(&self) -> bool {
        self.ready.is_empty()
            && self.idler.spin.get() == LONGEST_SPIN
            && self.pulse.host.get().is_none()
            && !self.has_work()
            && self.idler.linger_pause.replace(self.idler.linger_pause.get().saturating_sub(1)) == 0
    }

    /// Spins briefly, until `done` or until there is other work.
    #[inline]
    pub(crate) fn linger(&self, done: impl Fn() -> bool) {
        self.off_the_clock(|| {
            for _ in 0..LINGERING_LOOKS {
                if done() {
                    return self.sampler.count_crossing();
                }
                if self.has_work() {
                    break;
                }
                hint::spin_loop();
            }
            self.pause_lingering();
        });
    }

    /// Whether the worker would only spin on epoll, for its one descriptor.
    #[inline]
    pub(crate) fn may_linger_on_descriptor(&self) -> bool {
        !self.alone && self.reactor().source_count() == 1 && self.may_linger()
    }

    /// After lingering that did not pay.
    #[inline]
    pub(crate) fn pause_lingering(&self) {
        self.idler.linger_pause.set(LINGER_PAUSE);
    }

    /// With `before_queue`, something else is about to run ahead of the worker's queue.
    pub(super) fn go_to_work(&self, before_queue: bool) {
        self.peer().set_busy();
        self.processor.watchdog.rouse();
        self.meter_busy();
        self.plan_tidying();
        if self.processor.watch.is_kept_by(self.index) {
            self.processor.pass_watch_on(self.index);
        }
        // Those who queued tasks while this worker was idle left the watch to it.
        let queued = self.peer().queue.len();
        if queued > 0 && queued + self.ready.len() + u32::from(before_queue) > 1 {
            self.processor.ensure_watcher();
        }
    }

    /// Ends when there is work, which may be the stolen task that it returns, or in time.
    fn spin(&self) -> Option<TaskPtr> {
        let limit = self.idler.spin.get();
        if limit.is_zero() {
            return None;
        }
        let mut start = None;
        let mut next_look = Deadline::PAST;
        loop {
            for _ in 0..16 {
                if self.peer().mailbox().has_mail() || self.peer().queue.len() > 0 {
                    self.idler.spin_paid();
                    return None;
                }
                hint::spin_loop();
            }
            let now = self.read_clock();
            let spun = now.since(*start.get_or_insert(now));
            self.serve_reactor(Duration::ZERO);
            if self.has_local_work() {
                if self.spins_for_io() && spun < PROMPT_IO {
                    self.idler.spin_paid();
                    return None;
                }
                break;
            }
            if now >= next_look {
                next_look = now.plus(SHORT_PATIENCE);
                if let Some(task) = self.try_steal(PEERS_PER_LOOK) {
                    return Some(task);
                }
                if spun >= SELFISH_SPIN {
                    thread::yield_now();
                    // Somebody kept the core. A sleeper would have got it back when it was woken.
                    if self.read_clock().since(now) > SHORT_SLEEP {
                        self.idler.spin.set(Duration::ZERO);
                        self.idler.doubt.set(DEEPEST_DOUBT);
                        return None;
                    }
                }
            }
            if spun >= limit {
                break;
            }
        }
        self.idler.spin_failed();
        None
    }

    /// Tasks on different workers may be talking through a socket. A lone worker's sockets are fed
    /// from outside, and sleeping lets their events gather into batches.
    fn spins_for_io(&self) -> bool {
        !self.alone && self.reactor().has_sources()
    }

    fn sleep(&self) {
        let processor = &*self.processor;
        let start = self.now();
        processor.begin_sleep(self.index);
        let mut until = self.next_duty();
        if until > start {
            until = until.max(start.plus(TIMER_SLACK));
        }
        if !self.alone && self.takes_watch() {
            let nap = self.idler.nap.get();
            self.idler.nap.set((2 * nap).min(LONGEST_NAP));
            until = until.min(self.read_clock().plus(nap));
        }
        let roused = self.block_in_poll(until);
        let slept = self.read_clock().since(start);
        self.dispatch_events();
        self.idler.brisk.set(slept < NO_SLEEP && self.reactor().has_sources());
        if slept < SHORT_SLEEP && (roused || (self.spins_for_io() && self.has_local_work())) {
            self.idler.slept_briefly();
        }
        self.serve_reactor(Duration::MAX);
    }

    /// Follows `begin_sleep`, and precedes `dispatch_events`. Says whether another thread ended it.
    pub(super) fn block_in_poll(&self, mut until: Deadline) -> bool {
        let (processor, peer) = (&*self.processor, self.peer());
        // Whoever brings work or stops the processor after this check sees that we sleep.
        if peer.mailbox().has_mail() || peer.queue.may_have_tasks() || processor.has_stopped() {
            until = Deadline::PAST;
        }
        let timeout = (until != Deadline::NEVER).then(|| until.since(self.read_clock()));
        self.driver.borrow_mut().poll(timeout);
        !processor.end_sleep(self.index)
    }

    fn takes_watch(&self) -> bool {
        if self.processor.watch.is_kept_by(self.index) {
            let arrivals = self.processor.arrivals();
            if arrivals.wrapping_sub(self.idler.arrivals.replace(arrivals)) > LIVELY_ARRIVALS {
                return true;
            }
        }
        let watching = self.processor.must_watch(self.index);
        if !watching {
            self.idler.nap.set(FIRST_NAP);
        }
        watching
    }
}
