//! Every constant of the scheduling policy, with its reason.

use std::time::Duration;

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// How many calls that could have waited a task makes before it yields. The children that it
/// joins in place spend from the same budget.
pub(crate) const BUDGET: i32 = 128;

/// How many new tasks a lap starts before those that were woken meanwhile get their turn.
pub(crate) const LEAST_STARTS: u32 = 128;

/// A parent's first children stay near it however many idle tasks its worker holds.
pub(crate) const NEAR_CHILDREN: u8 = 16;

/// Counts of live tasks that differ by no more than this are even.
pub(super) const LIVE_SLACK: u32 = 16;

/// Likewise for the recent tasks of two busy workers.
pub(super) const RECENT_SLACK: u32 = 4;

/// How long a thief leaves a task alone, so that a parent can join the child it has just spawned.
pub(crate) const SHORT_PATIENCE: Duration = micros(5);

/// After this a task is stolen whatever that does to the balance.
pub(super) const LONG_PATIENCE: Duration = micros(700);

/// A stolen task that runs for less than this has cost its worker more than it saved.
pub(super) const WORTH_STEALING: Duration = micros(2);

/// How many peers a spinning worker looks at each time.
pub(crate) const PEERS_PER_LOOK: usize = 4;

/// The most siblings that are handed to a peer at once. Moving them takes about 50 µs.
pub(super) const LONGEST_RUN: u32 = 1024;

/// Reading the clock costs as much as three switches, so it is read once in a *stride* of slices,
/// which adapts to keep the ticks about this far apart.
pub(crate) const TICK_PERIOD: Duration = micros(10);

/// Also how many slices late a timer can be, once, when short slices suddenly turn long.
pub(crate) const LONGEST_STRIDE: u32 = 16;

/// How often a busy worker asks the kernel about its sockets.
pub(crate) const POLL_PERIOD: Duration = micros(50);

/// How long an idle thread spins at most. Waking one that sleeps takes about as long.
pub(crate) const IDLE_SPIN: Duration = micros(50);

/// How long a task spins in its wait before it parks. A peer's answer takes less than this.
pub(crate) const WAIT_SPIN: Duration = micros(2);

/// After this much spinning the core is offered to other threads, which may have the answer.
pub(super) const SPIN_BEFORE_YIELD: Duration = micros(10);

/// A socket that is ready within this time has cost less CPU to spin for than to sleep for.
pub(crate) const PROMPT_IO: Duration = micros(20);

/// A sleep that another thread ends within this time suggests that spinning would pay.
pub(crate) const SHORT_SLEEP: Duration = micros(200);

/// Spinning stops after this many spins in a row have been wasted.
pub(super) const WASTED_SPINS: u32 = 5;

/// The most short sleeps that are ignored before spinning is tried again.
pub(super) const LONGEST_SPIN_BACKOFF: u32 = 256;

/// A sleep that ends within this time never began: its events were there already.
pub(crate) const NO_SLEEP: Duration = micros(3);

/// The shortest sleep for a timer, so that timers which are close together cost one wake-up. Linux
/// gives a sleeping thread as much slack.
pub(crate) const TIMER_SLACK: Duration = micros(50);

/// How long the searcher sleeps before its first look at the queues, and at most between looks.
pub(crate) const FIRST_NAP: Duration = micros(50);
pub(crate) const LONGEST_NAP: Duration = micros(400);

/// With more arrivals than this in one nap, it is cheaper to go on searching than to be called again.
pub(crate) const FREQUENT_ARRIVALS: u32 = 4;

/// How often unused memory is given back. A pooled stack goes after one or two of these.
pub(crate) const TIDY_PERIOD: Duration = Duration::from_secs(1);

/// A task that has waited for this long gives back the pages below its frames.
pub(crate) const TRIM_AGE: Duration = Duration::from_secs(2);

/// Stacks are freed and trimmed this many at a time, with a pause, since each takes microseconds.
pub(crate) const STACK_BATCH: usize = 64;
pub(crate) const STACK_PAUSE: Duration = micros(500);
