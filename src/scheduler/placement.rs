//! The policy: which worker runs a task, and when. It only compares numbers.
//!
//! A task with a stack is never moved, so balance is decided as it starts. Each decision looks at
//! one peer, and successive decisions look at successive peers, so none costs more with more
//! workers. `docs/architecture.md` lists the promises and the policies that failed them.

#![forbid(unsafe_code)]

use std::time::Duration;

/// How many calls that could have waited a task makes before it yields. The children that it
/// joins in place spend from the same budget.
pub(super) const BUDGET: i32 = 128;

/// A parent's first children stay near it however many idle tasks its worker holds.
pub(super) const NEAR_CHILDREN: u8 = 16;

/// Counts of live tasks that differ by no more than this are even.
const LIVE_SLACK: u32 = 16;

/// Likewise for the warm tasks of two busy workers.
const WARM_SLACK: u32 = 4;

/// Long enough for a parent to come and join the child that it has just spawned.
pub(super) const SHORT_PATIENCE: Duration = Duration::from_micros(5);

/// After this a task is taken whatever it does to the balance.
pub(super) const LONG_PATIENCE: Duration = Duration::from_micros(700);

/// A stolen task that runs for less than this has cost its worker more than it saved.
const WORTH_STEALING: Duration = Duration::from_micros(2);

/// A task that runs for less than this between two contacts with others would spend about as long
/// again on each, if they were on another core.
const LIGHT_WORK: Duration = Duration::from_nanos(600);

/// What is known of a worker.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    /// Tasks that have waited and not ended.
    pub(super) live: u32,
    /// Those of them that ran in the last 8 to 16 ms.
    pub(super) warm: u32,
    pub(super) unstarted: u32,
    /// Woken tasks that could move.
    pub(super) runnable: u32,
    pub(super) busy: bool,
}

/// What is known of a task that is about to start.
#[derive(Clone, Copy, Default)]
pub(super) struct Newcomer {
    pub(super) near_parent: bool,
    /// The last task with this body ended without waiting, or such tasks have been light. So this
    /// one will probably not be worth a core. If it starts with a long slice, thieves take the rest.
    pub(super) slight: bool,
}

/// How consistently the timed slices of one body have been light.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Lightness(pub(super) u8);

impl Lightness {
    #[inline]
    pub(super) fn is_settled(self) -> bool {
        self.0 >= 4
    }

    /// A heavy slice counts double: tasks that are wrongly kept together lose a whole core.
    pub(super) fn after(self, light: bool) -> Self {
        Self(if light { (self.0 + 1).min(12) } else { self.0.saturating_sub(2) })
    }
}

/// `contacts` counts the slice's waits and wake-ups. A short one with none says nothing.
pub(super) fn is_light_slice(ran_for: Duration, contacts: u32) -> Option<bool> {
    let light = ran_for < LIGHT_WORK * contacts.max(1);
    (contacts > 0 || !light).then_some(light)
}

/// Whether a worker with `live` tasks has any reason to look at a peer for this task.
#[inline]
pub(super) fn may_hand_over(task: Newcomer, live: u32) -> bool {
    !task.slight || (live > LIVE_SLACK && !task.near_parent)
}

pub(super) fn should_hand_over(task: Newcomer, own: Load, peer: Load) -> bool {
    // The peer's unstarted tasks include the hand-overs in flight. Our own are still to be placed.
    let (peer_live, peer_warm) = (peer.live + peer.unstarted, peer.warm + peer.unstarted);
    if !task.near_parent && own.live.abs_diff(peer_live) > LIVE_SLACK {
        return peer_live < own.live;
    }
    !task.slight && peer_warm + if peer.busy { WARM_SLACK } else { 0 } < own.warm
}

/// How many async tasks of a `backlog` go along with one that is handed over. Tasks that were
/// spawned together lie together in memory, and if they were dealt out one by one, two cores would
/// keep fetching each other's cache lines. Thieves can still even out what is left over.
pub(super) fn companions(backlog: u32, workers: usize) -> u32 {
    (backlog / (2 * workers as u32)).min(LIVE_SLACK - 1)
}

/// How long `thief` has to have seen a task wait at `victim` before it takes it. It is `wary`
/// when its last theft did not pay.
pub(super) fn patience(thief: Load, wary: bool, victim: Load) -> Duration {
    let has_room = thief.live <= victim.live + LIVE_SLACK;
    let eager = if thief.busy {
        // Taking one for each lap gives more to the worker whose laps are shorter. A lone task
        // is left, since its worker may be about to fall idle.
        (has_room && victim.unstarted > 1) || victim.runnable > thief.runnable + 1
    } else {
        has_room || victim.runnable > 0
    };
    if eager && !wary { SHORT_PATIENCE } else { LONG_PATIENCE }
}

/// Whether a theft was worth repeating at once. A task that only went to wait was not: more of
/// those would pile up here, when their own worker is about to place them evenly.
pub(super) fn theft_paid(ran_for: Duration, started_by_waiting: bool) -> bool {
    ran_for >= WORTH_STEALING && !started_by_waiting
}

/// How long a batch of new tasks may keep the others waiting. Like the allowance below, it grows
/// with the backlog, but only so far.
pub(super) fn longest_batch(backlog: u32) -> Duration {
    Duration::from_micros(500) * (1 + backlog / 128).min(20)
}

/// How many tasks a worker starts after one lap of its ready tasks.
pub(super) struct StartAllowance {
    starts: u32,
    still_runnable: u32,
}

impl StartAllowance {
    /// It grows with the backlog, so that spawners cannot outrun it.
    #[inline]
    pub(super) fn new(backlog: u32) -> Self {
        Self { starts: 128 + backlog / 4, still_runnable: 1 + backlog / 32 }
    }

    /// Records a start, and says whether another may follow.
    ///
    /// A task that uses up its budget is typically the root of a tree of joins. Opening only one
    /// of those for each lap is what keeps the number of stacks small.
    #[inline]
    pub(super) fn spend(&mut self, left_runnable: bool, used_budget: bool) -> bool {
        self.starts -= 1;
        self.still_runnable -= u32::from(left_runnable);
        self.starts > 0 && self.still_runnable > 0 && !used_budget
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_waiting_handlers_spreads_evenly_over_any_number_of_workers() {
        for workers in [2, 3, 8, 64] {
            for busy in [false, true] {
                let mut loads = vec![Load { busy, ..Load::default() }; workers];
                for handler in 0..500 * workers {
                    let peer = 1 + handler % (workers - 1);
                    let task = Newcomer { near_parent: handler < 16, slight: false };
                    let to = if should_hand_over(task, loads[0], loads[peer]) { peer } else { 0 };
                    loads[to].live += 1;
                    loads[to].warm += 1;
                }
                assert!(loads.iter().all(|load| load.live.abs_diff(500) <= 2 * LIVE_SLACK));
            }
        }
    }

    #[test]
    fn tasks_that_go_in_company_still_spread_evenly() {
        for (workers, each) in [(2, 10), (2, 500), (3, 50), (64, 50)] {
            let (mut loads, mut backlog) = (vec![Load::default(); workers], each * workers as u32);
            let mut peers = (1..workers).cycle();
            while backlog > 0 {
                let peer = peers.next().unwrap();
                let (to, count) = match should_hand_over(Newcomer::default(), loads[0], loads[peer])
                {
                    true => (peer, 1 + companions(backlog - 1, workers)),
                    false => (0, 1),
                };
                loads[to].live += count;
                loads[to].warm += count;
                backlog -= count;
            }
            assert!(loads.iter().all(|load| load.live.abs_diff(each) <= LIVE_SLACK.min(each / 2)));
        }
    }

    #[test]
    fn idle_tasks_do_not_keep_two_busy_ones_together_until_they_are_many() {
        let own = Load { live: 1, warm: 1, ..Load::default() };
        let holding = |live| Load { live, ..Load::default() };
        assert!(should_hand_over(Newcomer::default(), own, holding(10)));
        assert!(!should_hand_over(Newcomer::default(), own, holding(1000)));
    }

    #[test]
    fn a_crowded_worker_steals_only_what_is_overdue() {
        let victim = Load { unstarted: 5, busy: true, ..Load::default() };
        assert_eq!(patience(Load::default(), false, victim), SHORT_PATIENCE);
        assert_eq!(patience(Load { live: 100, ..Load::default() }, false, victim), LONG_PATIENCE);
    }
}
