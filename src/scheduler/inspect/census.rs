//! Finding a processor's tasks, and what each is doing.

#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::panic::Location;
use std::thread;
use std::time::{Duration, Instant};

use crate::reactor::Deadline;
use crate::scheduler::peer::{Epoch, Peer};
use crate::scheduler::processor::Processor;
use crate::scheduler::task::{Label, TaskRef, TaskView, WaitReason};

/// How often a task can be in a worker's hand before it is listed: as it is handed over, as it
/// starts, and as it first waits.
const HAND_TO_HAND: u32 = 3;

const LONGEST_SEARCH: Duration = Duration::from_secs(2);

/// One task, as it was at some moment during a census.
pub(crate) struct Entry {
    pub(crate) id: usize,
    /// `None` for one that is running and has never waited. That has no name either.
    pub(crate) task: Option<TaskRef>,
    pub(crate) site: &'static Location<'static>,
    /// `None` for a blocking job.
    pub(crate) worker: Option<usize>,
    pub(crate) activity: Activity,
}

#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Unstarted,
    /// Also a task that is running a child in place.
    Ready,
    Running,
    Waiting(WaitReason, Duration),
}

impl Entry {
    fn new(task: TaskRef, worker: Option<usize>, activity: Activity) -> Self {
        Self { id: task.id(), site: task.site, task: Some(task), worker, activity }
    }

    pub(crate) fn label(&self) -> Label<'_> {
        Label { name: self.task.as_ref().and_then(|task| task.name()), site: self.site }
    }
}

impl TaskView {
    /// If the task is waiting, what for, and roughly how long ago it last ran.
    pub(super) fn wait(&self, now: Deadline) -> Option<(WaitReason, Duration)> {
        self.is_waiting().then(|| (self.wait_reason.get(), Epoch::of(self).age(now)))
    }
}

impl Processor {
    /// A [`census`](Self::census), and how many tasks it has missed. A task that a worker has in
    /// hand is in none of the places that are searched, so the search is repeated for those.
    pub(crate) fn thorough_census(&self) -> (Vec<Entry>, u64) {
        let (start, mut chances) = (Instant::now(), HAND_TO_HAND);
        loop {
            let in_scheduler = |peer: &Peer| peer.is_busy() && peer.heartbeat.read().task.is_none();
            let hands_empty = !self.peers.iter().any(in_scheduler);
            let (before, entries) = (self.unfinished(), self.census());
            let missed = before.min(self.unfinished()).saturating_sub(entries.len() as u64);
            if missed == 0 || chances == 0 || start.elapsed() > LONGEST_SEARCH {
                return (entries, missed);
            }
            chances -= u32::from(hands_empty);
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The unfinished tasks that another thread can find. It misses those that have never waited
    /// and are either local and unstarted, or in the middle of running a child in place.
    pub(crate) fn census(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        // In the order in which a task passes through these places.
        for (worker, peer) in self.peers.iter().enumerate() {
            let tasks = peer.queue.unstarted_tasks().into_iter();
            entries.extend(tasks.map(|task| Entry::new(task, Some(worker), Activity::Unstarted)));
        }
        let running: Vec<_> = (0..self.peers.len()).filter_map(|i| self.running_on(i)).collect();
        let now = self.now();
        for peer in &self.peers {
            peer.live_tasks().for_each(|task| {
                let activity =
                    task.wait(now).map_or(Activity::Ready, |(s, t)| Activity::Waiting(s, t));
                let worker = task.worker().into();
                entries.push(Entry::new(task.to_ref(), Some(worker), activity));
            });
        }
        entries.extend(running);
        let (running, queued) = self.blocking.jobs();
        entries.extend(queued.into_iter().map(|job| Entry::new(job, None, Activity::Unstarted)));
        entries.extend(running.into_iter().map(|job| Entry::new(job, None, Activity::Running)));

        // Of a task that was seen twice, the later entry stands.
        let mut seen = HashSet::new();
        let mut entries: Vec<_> = entries.into_iter().rev().filter(|e| seen.insert(e.id)).collect();
        entries.reverse();
        entries
    }

    /// The task that is running on `worker`.
    pub(super) fn running_on(&self, worker: usize) -> Option<Entry> {
        let peer = &self.peers[worker];
        let (id, unlisted_site) = (peer.heartbeat.read().task?, peer.counters.unlisted_site());
        // The record may be freed at any moment, unless the task is listed. If it has moved, that
        // may be by another worker.
        let mut listed = None;
        for peer in &self.peers {
            peer.live_tasks().for_each(|task| {
                if task.id() == id {
                    listed = Some(Entry::new(task.to_ref(), Some(worker), Activity::Running));
                }
            });
        }
        listed.or_else(|| {
            let (site, worker) = (unlisted_site?, Some(worker));
            Some(Entry { id, task: None, site, worker, activity: Activity::Running })
        })
    }
}
