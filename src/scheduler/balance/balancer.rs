//! Moving tasks between workers as the policy says: handing them over, and stealing them.

use std::cell::Cell;
use std::time::Duration;
use std::{iter, ptr};

use super::policy::{self, Load, NewTask};
use super::tuning::{LONG_PATIENCE, WORTH_STEALING};
use crate::reactor::Deadline;
use crate::scheduler::peer::Peer;
use crate::scheduler::task::{OwnedTask, Placing, Stage, WorkerIndex};

/// One worker's view of its peers.
pub(crate) struct Balancer<'p> {
    index: WorkerIndex,
    own: &'p Peer,
    peers: &'p [Peer],
    /// The peer to which the last task was offered.
    offered: Cell<WorkerIndex>,
    /// The peer that was last looked at for something to steal.
    searched: Cell<WorkerIndex>,
    sightings: Box<[Cell<Option<Sighting>>]>,
    /// After a theft that did not pay, only overdue tasks are stolen until this time.
    cautious_until: Cell<Deadline>,
}

/// A peer's tasks with earlier tickets were already queued at this time. Thieves keep these
/// notes so that spawning need not read the clock.
#[derive(Clone, Copy)]
struct Sighting {
    ticket: u32,
    at: Deadline,
}

impl<'p> Balancer<'p> {
    pub(crate) fn new(index: WorkerIndex, peers: &'p [Peer]) -> Self {
        Self {
            index,
            own: &peers[usize::from(index)],
            peers,
            offered: Cell::new(index),
            searched: Cell::new(index),
            sightings: vec![Cell::new(None); peers.len()].into(),
            cautious_until: Cell::new(Deadline::PAST),
        }
    }

    /// Moves `cursor` on to the next worker but this one. There must be one.
    fn next_peer(&self, cursor: &Cell<WorkerIndex>) -> (WorkerIndex, &Peer) {
        loop {
            let next = cursor.get() + 1;
            cursor.set(if usize::from(next) == self.peers.len() { 0 } else { next });
            if cursor.get() != self.index {
                return (cursor.get(), &self.peers[usize::from(cursor.get())]);
            }
        }
    }

    /// Queues an unstarted task on a peer, and says on which, if it is better off there. It is
    /// `brief` if the last task with its body ended without waiting.
    #[inline]
    pub(crate) fn try_hand_over(
        &self,
        task: OwnedTask,
        brief: bool,
        now: Deadline,
    ) -> Result<WorkerIndex, OwnedTask> {
        let placing = task.placing().replace(Placing::Done);
        if self.peers.len() == 1 || placing == Placing::Done {
            return Err(task);
        }
        let new = NewTask { near_parent: placing == Placing::NearParent, brief };
        let worth_a_look = policy::may_hand_over(new, self.own.live_tasks().len());
        if worth_a_look { self.offer(task, new, now) } else { Err(task) }
    }

    fn offer(
        &self,
        task: OwnedTask,
        new: NewTask,
        now: Deadline,
    ) -> Result<WorkerIndex, OwnedTask> {
        let (index, peer) = self.next_peer(&self.offered);
        if !policy::should_hand_over(new, Load::of(self.own, now), Load::of(peer, now)) {
            return Err(task);
        }
        let companions = policy::companions(self.own.queue.unstarted_len(), self.peers.len());
        let body = task.vtable;
        let alike = |next: &OwnedTask| {
            let placing = next.placing().get();
            ptr::eq(next.vtable, body)
                && (placing == Placing::Open || (placing == Placing::NearParent && new.near_parent))
        };
        let companions = (0..companions).map_while(|_| self.own.queue.pop_unstarted_if(alike));
        for task in iter::once(task).chain(companions) {
            task.placing().set(Placing::Done);
            task.move_to(index);
            peer.queue.push_unstarted(task);
        }
        Ok(index)
    }

    /// Looks at up to `peers` peers for a task that has waited long enough.
    pub(crate) fn try_steal(&self, peers: usize, now: Deadline) -> Option<OwnedTask> {
        (0..peers.min(self.peers.len() - 1)).find_map(|_| self.try_steal_from_next(now))
    }

    fn try_steal_from_next(&self, now: Deadline) -> Option<OwnedTask> {
        let (index, victim) = self.next_peer(&self.searched);
        let sighting = &self.sightings[usize::from(index)];
        // A worker that is not busy is about to run its tasks itself.
        if victim.queue.len() == 0 || !victim.is_busy() {
            sighting.set(None);
            return None;
        }
        if let Some(seen) = sighting.get() {
            let (waited, cautious) = (now.since(seen.at), now < self.cautious_until.get());
            if waited < policy::patience(Load::of(self.own, now), cautious, Load::of(victim, now)) {
                return None;
            }
            if let Some(task) = victim.queue.steal(seen.ticket) {
                self.take_over(&task);
                return Some(task);
            }
        }
        sighting.set(Some(Sighting { ticket: victim.queue.next_ticket(), at: now }));
        None
    }

    /// Notes how the slice of a stolen task went, and says whether the theft paid. If it did, takes
    /// half of what the victim has more than this worker.
    pub(crate) fn record_theft(&self, ran_for: Duration, only_waited: bool, now: Deadline) -> bool {
        // More tasks that only go to wait would pile up here, when their worker would spread them.
        let paid = ran_for >= WORTH_STEALING && !only_waited;
        self.cautious_until.set(if paid { Deadline::PAST } else { now.plus(LONG_PATIENCE) });
        let victim = &self.peers[usize::from(self.searched.get())].queue;
        let (ticket, own) = (victim.next_ticket(), &self.own.queue);
        let count = if paid { policy::half(victim.len(), own.len()) } else { 0 };
        for task in (0..count).map_while(|_| victim.steal(ticket)) {
            self.take_over(&task);
            let unstarted = task.stage().get() == Stage::Unstarted;
            own.push_if(task, unstarted, || true);
        }
        paid
    }

    fn take_over(&self, stolen: &OwnedTask) {
        stolen.move_to(self.index);
        stolen.placing().set(Placing::Done);
        self.own.counters.steals.increment();
    }
}
