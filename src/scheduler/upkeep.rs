//! What a worker does between laps when it is due: timers, sockets, helping peers, and stacks.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Kind, TaskPtr, Worker, inspect, warmth};
use crate::reactor::Deadline;

/// Reading the clock costs as much as three switches, so it is read once in a *stride* of
/// slices, which adapts to keep the readings about this far apart.
const CLOCK_PERIOD: Duration = Duration::from_micros(10);
/// Also how many slices late a timer can be, once, when short slices suddenly turn long.
const LONGEST_STRIDE: u32 = 16;

/// How often a busy worker asks the kernel about its sockets.
const POLL_PERIOD: Duration = Duration::from_micros(50);

/// How often a busy worker looks at a peer.
const HELP_PERIOD: Duration = Duration::from_micros(10);

/// How often unused memory is given back. A pooled stack goes after one or two of these.
const TIDY_PERIOD: Duration = Duration::from_secs(1);

/// A task that has waited for this long gives back the pages below its frames.
const TRIM_AGE: Duration = Duration::from_secs(2);

/// Stacks are freed and trimmed this many at a time, with a pause, since each takes microseconds.
const STACK_BATCH: usize = 64;
const STACK_PAUSE: Duration = Duration::from_micros(500);

pub(super) struct Upkeep {
    /// The last reading of the clock.
    now: Cell<Deadline>,
    last_round: Cell<Deadline>,
    stride: Cell<u32>,
    slices: Cell<u32>,
    last_poll: Cell<Deadline>,
    last_help: Cell<Deadline>,
    last_ageing: Cell<Deadline>,
    /// When `tend_stacks` is next due.
    stacks_due: Cell<Deadline>,
}

impl Upkeep {
    pub(super) fn new() -> Self {
        let now = Cell::new(Deadline::now());
        Self {
            last_round: now.clone(),
            stride: Cell::new(1),
            slices: Cell::new(0),
            last_poll: now.clone(),
            last_help: now.clone(),
            last_ageing: now.clone(),
            stacks_due: Cell::new(Deadline::NEVER),
            now,
        }
    }
}

impl Worker {
    /// The time when the clock was last read: never ahead, and rarely far behind.
    #[inline]
    pub(crate) fn now(&self) -> Deadline {
        self.upkeep.now.get()
    }

    #[inline]
    pub(crate) fn read_clock(&self) -> Deadline {
        self.set_now(Deadline::now());
        self.now()
    }

    /// Whether `deadline` has come. The clock is read only when the deadline is near.
    #[inline(always)]
    pub(crate) fn has_reached(&self, deadline: Deadline) -> bool {
        deadline != Deadline::NEVER
            && (deadline <= self.now() || (deadline.may_be_near() && deadline <= self.read_clock()))
    }

    #[inline]
    pub(crate) fn set_now(&self, reading: Deadline) {
        self.upkeep.now.set(reading);
    }

    #[inline(always)]
    pub(super) fn count_towards_upkeep(&self, slices: u32) {
        self.pulse.add_slices(slices);
        self.upkeep.slices.set(self.upkeep.slices.get() + slices);
        if self.upkeep.slices.get() >= self.upkeep.stride.get() {
            self.do_upkeep();
        }
    }

    /// For a task that has used up its budget, and so may have run for long.
    pub(crate) fn bring_upkeep_forward(&self) {
        self.upkeep.slices.set(LONGEST_STRIDE);
    }

    pub(super) fn since_upkeep(&self) -> Duration {
        self.read_clock().since(self.upkeep.last_round.get())
    }

    #[inline(never)]
    fn do_upkeep(&self) {
        let upkeep = &self.upkeep;
        let now = self.read_clock();
        let elapsed = now.since(upkeep.last_round.get());
        if elapsed < CLOCK_PERIOD {
            upkeep.stride.set((2 * upkeep.stride.get()).min(LONGEST_STRIDE));
        } else if elapsed > 4 * CLOCK_PERIOD {
            upkeep.stride.set(1);
        }
        upkeep.slices.set(0);
        self.sampler.plan(now);
        self.meter(now);
        self.serve_reactor(POLL_PERIOD);
        if now.since(upkeep.last_help.get()) >= HELP_PERIOD
            && self.has_local_work()
            && self.peer().queue.unstarted_len() == 0
        {
            upkeep.last_help.set(now);
            if let Some(task) = self.try_steal(1) {
                self.run_stolen(task);
            }
        }
    }

    /// Does what is due at the last reading of the clock, and polls for readiness if that was
    /// last done `poll_period` ago.
    pub(super) fn serve_reactor(&self, poll_period: Duration) {
        let now = self.now();
        self.upkeep.last_round.set(now);
        self.warmth.age(now, &self.peer().load.warmth);
        if now.since(self.upkeep.last_poll.get()) >= poll_period && self.reactor().has_sources() {
            self.poll_sockets();
        }
        self.reactor().fire_timers(now);
        if now >= self.upkeep.stacks_due.get() {
            self.tend_stacks(now);
        }
    }

    pub(super) fn poll_sockets(&self) {
        self.driver.borrow_mut().poll(Some(Duration::ZERO));
        self.dispatch_events();
    }

    pub(super) fn dispatch_events(&self) {
        self.upkeep.last_poll.set(self.now());
        self.driver.borrow_mut().dispatch();
    }

    /// When a worker that is going to sleep has to be up again.
    pub(super) fn next_duty(&self) -> Deadline {
        self.reactor().next_timer().min(self.upkeep.stacks_due.get())
    }

    pub(super) fn plan_retry_of_starved(&self) {
        let due = &self.upkeep.stacks_due;
        due.set(due.get().min(self.now().plus(STACK_PAUSE)));
    }

    /// For a worker that is going to work, and so may come to have memory to give back.
    #[inline]
    pub(super) fn plan_tidying(&self) {
        if self.upkeep.stacks_due.get() == Deadline::NEVER {
            self.upkeep.stacks_due.set(self.now().plus(TIDY_PERIOD));
        }
    }

    #[cold]
    fn tend_stacks(&self, now: Deadline) {
        while let Some(task) = self.starved.pop() {
            self.ready.push(task);
        }
        let mut fibers = self.fibers.borrow_mut();
        if now.since(self.upkeep.last_ageing.get()) >= TIDY_PERIOD {
            self.upkeep.last_ageing.set(now);
            fibers.age();
            self.records.clear();
        }
        let more_now = fibers.free_expired(STACK_BATCH) | self.trim_stacks(now);
        let more_later =
            self.peer().is_busy() || !fibers.is_empty() || self.peer().load.roster.has_untrimmed();
        self.upkeep.stacks_due.set(match (more_now, more_later) {
            (true, _) => self.read_clock().plus(STACK_PAUSE),
            (false, true) => self.upkeep.last_ageing.get().plus(TIDY_PERIOD),
            (false, false) => Deadline::NEVER,
        });
        drop(fibers);
        self.publish_lengths();
    }

    /// Trims a batch, and says whether more may be due.
    fn trim_stacks(&self, now: Deadline) -> bool {
        let roster = &self.peer().load.roster;
        let Some(visit) = inspect::try_visiting(self) else { return true };
        let is_idle =
            |task: TaskPtr| warmth::since_period(task.stamp.load(Relaxed), now) >= TRIM_AGE;
        let (tasks, more) = roster.take_idle(STACK_BATCH, is_idle, |task| {
            task.kind == Kind::Migratable || task.is_parked_on(self)
        });
        for task in &tasks {
            // SAFETY: the fiber is suspended for visits, and held.
            visit(task, |fiber| unsafe { fiber.trim() });
        }
        more
    }
}
