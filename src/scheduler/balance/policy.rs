//! The policy: which worker runs a task, and when. It only compares numbers.
//!
//! A task with a stack is never moved, so balance is decided as it starts. Each decision looks at
//! one peer, and successive decisions look at successive peers, so none costs more with more
//! workers. `docs/architecture.md` lists the promises and the policies that failed them.

use std::time::Duration;

use super::tuning::{LIVE_SLACK, LONG_PATIENCE, LONGEST_RUN, RECENT_SLACK, SHORT_PATIENCE};
use crate::reactor::Deadline;
use crate::scheduler::peer::Peer;

/// What is known of a worker.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    /// Tasks that have waited and not ended.
    live: u32,
    /// Those of them that ran in the last 8 to 16 ms.
    recent: u32,
    unstarted: u32,
    /// Woken tasks that could move.
    runnable: u32,
    busy: bool,
}

impl Load {
    /// Read in the order in which a starting task passes through the fields, so that it is missed in
    /// all of them only if the worker is seen to be busy.
    pub(super) fn of(peer: &Peer, now: Deadline) -> Self {
        let (unstarted, runnable) = (peer.queue.unstarted_len(), peer.queue.runnable_len());
        let (busy, recent) = (peer.is_busy(), peer.recent_tasks(now));
        Self { unstarted, runnable, busy, recent, live: peer.live_tasks().len() }
    }
}

/// What is known of a task that is about to start.
#[derive(Clone, Copy, Default)]
pub(super) struct NewTask {
    pub(super) near_parent: bool,
    /// The last task with this body ended without waiting, so this one will probably not be worth
    /// a core. If it starts with a long slice, thieves take the rest.
    pub(super) brief: bool,
}

/// Whether a worker with `live` tasks has any reason to look at a peer for this task.
#[inline]
pub(super) fn may_hand_over(task: NewTask, live: u32) -> bool {
    !task.brief || (live > LIVE_SLACK && !task.near_parent)
}

pub(super) fn should_hand_over(task: NewTask, own: Load, peer: Load) -> bool {
    // The peer's unstarted tasks include the hand-overs in flight. Our own are still to be placed.
    let (peer_live, peer_recent) = (peer.live + peer.unstarted, peer.recent + peer.unstarted);
    if !task.near_parent && own.live.abs_diff(peer_live) > LIVE_SLACK {
        return peer_live < own.live;
    }
    let slack = if peer.busy { RECENT_SLACK } else { 0 };
    // One recent task more says nothing, since the spawner is one.
    let is_close = own.recent.abs_diff(peer_recent) <= 1 && !peer.busy;
    !task.brief && if is_close { peer_live < own.live } else { peer_recent + slack < own.recent }
}

/// How many tasks of a `backlog` go along with one that is handed over. Siblings tend to talk to
/// their neighbours, and lie next to them in memory, so each worker gets its share in one run.
pub(super) fn companions(backlog: u32, workers: usize) -> u32 {
    (backlog / workers as u32).min(LONGEST_RUN - 1)
}

/// How long `thief` has to have seen a task wait at `victim` before it takes it. It is `cautious`
/// when its last theft did not pay.
pub(super) fn patience(thief: Load, cautious: bool, victim: Load) -> Duration {
    let has_room = thief.live <= victim.live + LIVE_SLACK;
    let eager = if thief.busy {
        // Taking one for each lap gives more to the worker whose laps are shorter. A lone task
        // is left, since its worker may be about to fall idle.
        (has_room && victim.unstarted > 1) || victim.runnable > thief.runnable + 1
    } else {
        has_room || victim.runnable > 0
    };
    if eager && !cautious { SHORT_PATIENCE } else { LONG_PATIENCE }
}

/// How many tasks a thief takes to even out two queues.
pub(super) fn half(victim: u32, thief: u32) -> u32 {
    LONGEST_RUN.min(victim.saturating_sub(thief) / 2)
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
                    let task = NewTask { near_parent: handler < 16, brief: false };
                    let to = if should_hand_over(task, loads[0], loads[peer]) { peer } else { 0 };
                    loads[to].live += 1;
                    loads[to].recent += 1;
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
                let (to, count) = match should_hand_over(NewTask::default(), loads[0], loads[peer])
                {
                    true => (peer, 1 + companions(backlog - 1, workers)),
                    false => (0, 1),
                };
                loads[to].live += count;
                loads[to].recent += count;
                backlog -= count;
            }
            assert!(loads.iter().all(|load| load.live.abs_diff(each) <= LIVE_SLACK.min(each / 2)));
        }
    }

    #[test]
    fn idle_tasks_do_not_keep_two_busy_ones_together_until_they_are_many() {
        // The spawner, and the first of the two.
        let own = Load { live: 2, recent: 2, ..Load::default() };
        let holding = |live| Load { live, ..Load::default() };
        assert!(should_hand_over(NewTask::default(), own, holding(10)));
        assert!(!should_hand_over(NewTask::default(), own, holding(1000)));
    }

    #[test]
    fn handlers_that_have_gone_quiet_spread_evenly_from_the_first() {
        let load = |live, recent| Load { live, recent, ..Load::default() };
        let goes = |own, peer| should_hand_over(NewTask::default(), load(own, 1), load(peer, 0));
        assert_eq!([goes(1, 0), goes(1, 1), goes(2, 1), goes(2, 2)], [true, false, true, false]);
    }

    #[test]
    fn a_crowded_worker_steals_only_what_is_overdue() {
        let victim = Load { unstarted: 5, busy: true, ..Load::default() };
        assert_eq!(patience(Load::default(), false, victim), SHORT_PATIENCE);
        assert_eq!(patience(Load { live: 100, ..Load::default() }, false, victim), LONG_PATIENCE);
    }
}
