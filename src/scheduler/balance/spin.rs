//! Whether to spin before sleeping. Workers, waiting tasks, plain threads and the blocking pool all
//! follow this one policy.
//!
//! Spinning starts after a sleep that turned out short. Each spin that is wasted halves the next,
//! and after a few it stops. It then takes ever more short sleeps to start it again, until it pays.

use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};
use std::thread;
use std::time::Duration;

use super::tuning::{
    IDLE_SPIN, LONGEST_SPIN_BACKOFF, SHORT_SLEEP, SPIN_BEFORE_YIELD, WASTED_SPINS,
};
use crate::reactor::Deadline;
use crate::support::atomic::{LOOKS_PER_CLOCK_READING, spin_hint};

pub(crate) struct SpinPolicy {
    /// How many spins in a row have been wasted.
    wasted: Cell<u32>,
    /// How many short sleeps it takes to start spinning again, and how many there have been.
    backoff: Cell<u32>,
    short_sleeps: Cell<u32>,
}

impl Default for SpinPolicy {
    fn default() -> Self {
        Self { wasted: WASTED_SPINS.into(), backoff: 1.into(), short_sleeps: 0.into() }
    }
}

impl SpinPolicy {
    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        self.wasted.get() < WASTED_SPINS
    }

    /// Whether the next spin will have its full length.
    #[inline(always)]
    pub(crate) fn is_paying(&self) -> bool {
        self.wasted.get() == 0
    }

    pub(crate) fn record(&self, paid: bool) {
        self.wasted.update(|wasted| if paid { 0 } else { WASTED_SPINS.min(wasted + 1) });
        self.backoff.update(|backoff| if paid { 1 } else { backoff });
    }

    /// For a sleep that ended with what a spin would have looked for.
    #[inline]
    pub(crate) fn record_sleep(&self, length: Duration) {
        self.short_sleeps.update(|count| count + u32::from(length < SHORT_SLEEP));
        if self.short_sleeps.get() >= self.backoff.get() {
            self.short_sleeps.set(0);
            self.backoff.update(|backoff| LONGEST_SPIN_BACKOFF.min(4 * backoff));
            self.wasted.set(0);
        }
    }

    /// Spins for up to `longest`, unless spinning is off. `look` is called all the time, and
    /// `look_further` now and then, with the time and how long the spin has lasted. Either can end
    /// it, by saying whether it has paid. So does the result.
    #[inline]
    pub(crate) fn spin(
        &self,
        longest: Duration,
        mut look: impl FnMut() -> ControlFlow<bool>,
        mut look_further: impl FnMut(Deadline, Duration) -> ControlFlow<bool>,
    ) -> bool {
        let (limit, mut start) = (longest.as_nanos() >> self.wasted.get(), None);
        let mut next_yield = SPIN_BEFORE_YIELD;
        let mut round = || {
            for _ in 0..LOOKS_PER_CLOCK_READING {
                look()?;
                spin_hint();
            }
            let now = Deadline::now();
            let spun = now.since(*start.get_or_insert(now));
            look_further(now, spun)?;
            if spun >= next_yield {
                next_yield += SPIN_BEFORE_YIELD;
                thread::yield_now();
                // Another thread kept the core. A sleeper would have got it back when it was woken.
                if Deadline::now().since(now) > SHORT_SLEEP {
                    self.wasted.set(WASTED_SPINS);
                    self.backoff.set(LONGEST_SPIN_BACKOFF);
                }
            }
            if spun.as_nanos() >= limit { Break(false) } else { Continue(()) }
        };
        while self.is_on() {
            if let Break(paid) = round() {
                self.record(paid);
                return paid;
            }
        }
        false
    }

    /// For a thread with nothing else to do. Says whether `done` came true.
    pub(crate) fn spin_until(&self, done: impl Fn() -> bool) -> bool {
        self.spin(
            IDLE_SPIN,
            || if done() { Break(true) } else { Continue(()) },
            |_, _| Continue(()),
        )
    }
}
