//! Moving tasks between workers as `placement` says: handing over, and stealing.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::{iter, ptr};

use super::placement::{self, LONG_PATIENCE, Newcomer};
use super::queue::Theft;
use super::record::Placing;
use super::state::WorkerIndex;
use super::{Kind, Stage, TaskPtr, Vtable, Worker};
use crate::reactor::Deadline;

pub(super) struct Balancer {
    /// The peer to which the last task was offered.
    offered: Cell<WorkerIndex>,
    /// The peer that was last looked at for something to steal.
    searched: Cell<WorkerIndex>,
    sightings: Box<[Cell<Option<Sighting>>]>,
    wary_until: Cell<Deadline>,
    /// The body of the last task that ended here without having waited.
    brief_body: Cell<*const Vtable>,
}

/// A peer's tasks with earlier tickets were already queued at this time. Thieves keep these
/// notes so that spawning need not read the clock.
#[derive(Clone, Copy)]
struct Sighting {
    ticket: u32,
    at: Deadline,
}

impl Balancer {
    pub(super) fn new(own: WorkerIndex, workers: usize) -> Self {
        Self {
            offered: Cell::new(own),
            searched: Cell::new(own),
            sightings: vec![Cell::new(None); workers].into(),
            wary_until: Cell::new(Deadline::PAST),
            brief_body: Cell::new(ptr::null()),
        }
    }

    #[inline]
    pub(super) fn note_brief(&self, task: TaskPtr) {
        self.brief_body.set(task.vtable);
    }

    #[inline]
    pub(super) fn note_lasting(&self, task: TaskPtr) {
        if self.is_brief(task) {
            self.brief_body.set(ptr::null());
        }
    }

    #[inline]
    fn is_brief(&self, task: TaskPtr) -> bool {
        ptr::eq(self.brief_body.get(), task.vtable)
    }
}

impl Worker {
    /// Moves `cursor` on to the next worker but this one. There must be one.
    fn next_peer(&self, cursor: &Cell<WorkerIndex>) -> WorkerIndex {
        loop {
            let next = cursor.get() + 1;
            cursor.set(if usize::from(next) == self.processor.peers.len() { 0 } else { next });
            if cursor.get() != self.index {
                return cursor.get();
            }
        }
    }

    /// Gives an unstarted task to a peer if it is better off there.
    #[inline]
    pub(super) fn try_hand_over(&self, task: TaskPtr) -> bool {
        let placing = task.placing.replace(Placing::Done);
        if self.alone || placing == Placing::Done {
            return false;
        }
        let newcomer = Newcomer {
            near_parent: placing == Placing::NearParent,
            slight: self.balancer.is_brief(task) || self.processor.tempers.is_light(task),
        };
        placement::may_hand_over(newcomer, self.peer().load.roster.len())
            && self.offer(task, newcomer)
    }

    fn offer(&self, task: TaskPtr, newcomer: Newcomer) -> bool {
        let index = self.next_peer(&self.balancer.offered);
        let (queue, peer) = (&self.peer().queue, self.processor.peer(index));
        let now = self.now();
        if !placement::should_hand_over(newcomer, self.peer().load(now), peer.load(now)) {
            return false;
        }
        let companions = match task.kind {
            Kind::Async => placement::companions(queue.unstarted_len(), self.processor.peers.len()),
            _ => 0,
        };
        // Once `task` is in the peer's queue, it can end and be freed.
        let body = task.vtable;
        let alike = |next: TaskPtr| {
            ptr::eq(next.vtable, body)
                && match next.placing.get() {
                    Placing::Open => true,
                    Placing::NearParent => newcomer.near_parent,
                    Placing::Done => false,
                }
        };
        let companions = (0..companions).map_while(|_| queue.pop_unstarted_if(alike));
        for task in iter::once(task).chain(companions) {
            task.placing.set(Placing::Done);
            task.state.move_to(index);
            peer.queue.push_unstarted(task);
        }
        self.processor.announce_task(index);
        true
    }

    /// Looks at up to `peers` peers for a task that has waited long enough.
    pub(super) fn try_steal(&self, peers: usize) -> Option<TaskPtr> {
        let peers = peers.min(self.processor.peers.len() - 1);
        (0..peers).find_map(|_| self.try_steal_from(self.next_peer(&self.balancer.searched)))
    }

    fn try_steal_from(&self, index: WorkerIndex) -> Option<TaskPtr> {
        let victim = self.processor.peer(index);
        let sighting = &self.balancer.sightings[usize::from(index)];
        // A worker that is not busy is about to run its tasks itself.
        if victim.queue.len() == 0 || !victim.is_busy() {
            sighting.set(None);
            return None;
        }
        let now = self.now();
        if let Some(seen) = sighting.get() {
            let wary = now < self.balancer.wary_until.get();
            if now.since(seen.at)
                < placement::patience(self.peer().load(now), wary, victim.load(now))
            {
                return None;
            }
            let overdue = now.since(seen.at) >= LONG_PATIENCE;
            let spare = |task| !overdue && self.processor.tempers.is_light(task);
            match victim.queue.steal(seen.ticket, spare) {
                Theft::Taken(task) => {
                    task.state.move_to(self.index);
                    self.peer().tally.steals.increment();
                    return Some(task);
                }
                Theft::Spared => return None,
                Theft::NothingSoOld => {}
            }
        }
        sighting.set(Some(Sighting { ticket: victim.queue.next_ticket(), at: now }));
        None
    }

    /// Runs a stolen task, and says whether the theft paid.
    pub(super) fn run_stolen(&self, task: TaskPtr) -> bool {
        let unstarted = task.stage.get() == Stage::Unstarted;
        let live = self.peer().load.roster.len();
        let start = self.read_clock();
        self.run_slice(task);
        let end = self.read_clock();
        let waits = unstarted && self.peer().load.roster.len() > live && !self.has_local_work();
        let paid = placement::theft_paid(end.since(start), waits);
        self.balancer.wary_until.set(if paid { Deadline::PAST } else { end.plus(LONG_PATIENCE) });
        paid
    }
}
