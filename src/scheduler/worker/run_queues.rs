//! All the places in which a worker's tasks wait for their turn.

#![forbid(unsafe_code)]

use std::cell::Cell;

use crate::scheduler::balance::tuning::NEAR_CHILDREN;
use crate::scheduler::peer::Peer;
use crate::scheduler::processor::Processor;
use crate::scheduler::queue::{TaskList, UnstartedList};
use crate::scheduler::task::{
    Home, Kind, OwnedTask, Placing, RunningTask, TaskRef, TaskView, WorkerIndex,
};
use crate::support::Backoff;

pub(crate) struct RunQueues<'p> {
    processor: &'p Processor,
    /// Has the queue that others can steal from, and the mailbox.
    peer: &'p Peer,
    home: Home,
    has_peers: bool,
    next: Cell<Option<Next>>,
    /// Tasks that can run, and only here.
    ready: TaskList,
    unstarted_local: UnstartedList,
}

/// A task that runs straight after the current one, on what is left of its budget. This is what
/// makes async fork-join depth first.
enum Next {
    /// An unstarted task that the current one awaits. It stays in its queue, where thieves can
    /// take it, until its turn has really come.
    Child(TaskRef),
    /// An async task that awaited the one that has just ended.
    Parent(OwnedTask),
}

impl<'p> RunQueues<'p> {
    pub(super) fn new(processor: &'p Processor, index: WorkerIndex) -> Self {
        Self {
            processor,
            peer: processor.peer(index),
            home: Home::new(index),
            has_peers: processor.peers.len() > 1,
            next: Cell::new(None),
            ready: TaskList::default(),
            unstarted_local: UnstartedList::new(processor.id(), index, false),
        }
    }

    #[inline(always)]
    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    #[inline(always)]
    pub(super) fn ready_len(&self) -> u32 {
        self.ready.len()
    }

    #[inline(always)]
    pub(super) fn unstarted_local_len(&self) -> u32 {
        self.unstarted_local.len()
    }

    /// How many tasks are queued, apart from any that the mail is about.
    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.ready.len() + self.unstarted_local.len() + self.peer.queue.len()
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.ready.len() > 0 || self.peer.mailbox().has_mail() || self.len() > 0
    }

    /// Queues a task that one of this worker's has spawned.
    pub(crate) fn spawn(&self, task: OwnedTask, parent: RunningTask) {
        let Peer { queue, counters, .. } = self.peer;
        task.assign_to(self.home.index());
        counters.spawned.increment();
        if self.processor.shed_if_full(&task, || queue.unstarted_len() + self.unstarted_local.len())
        {
            // All that is left to do is to drop its body, which must not wait its turn.
            counters.shed.increment();
            return self.ready.push(task);
        }
        if task.kind == Kind::Local {
            task.placing().set(Placing::Done);
            return self.unstarted_local.push(task);
        }
        if parent.children().get() < NEAR_CHILDREN {
            parent.children().update(|count| count + 1);
            task.placing().set(Placing::NearParent);
        }
        queue.push_unstarted(task);
        self.processor.ensure_searcher();
    }

    /// Queues a task that has to run on this worker.
    #[inline(always)]
    pub(crate) fn push_ready(&self, task: OwnedTask) {
        self.ready.push(task);
    }

    /// Queues a task that any worker may run, perhaps `behind_running_task`.
    #[inline]
    pub(crate) fn push_runnable(&self, task: OwnedTask, behind_running_task: bool) {
        if !self.has_peers || task.kind == Kind::Local {
            return self.ready.push(task);
        }
        self.peer.queue.push_runnable(task);
        if behind_running_task || self.len() > 1 {
            self.processor.ensure_searcher();
        }
    }

    /// For the scheduler: has the joiner of a task that has just ended run next.
    pub(crate) fn run_next(&self, parent: OwnedTask) {
        if let Some(Next::Parent(other)) = self.next.replace(Some(Next::Parent(parent))) {
            self.push_runnable(other, false);
        }
    }

    #[inline]
    pub(super) fn run_child_next(&self, child: &TaskView) {
        if UnstartedList::is_on(self.home.index(), child) {
            self.next.set(self.next.take().or_else(|| Some(Next::Child(child.to_ref()))));
        }
    }

    #[inline(always)]
    pub(super) fn pop_next(&self) -> Option<OwnedTask> {
        match self.next.take()? {
            Next::Child(child) => self.claim(&child).inspect(|task| task.keep_as_spare(child)),
            Next::Parent(parent) => Some(parent),
        }
    }

    #[inline(always)]
    pub(super) fn pop_ready(&self, prefetch_another: bool) -> Option<OwnedTask> {
        let task = self.ready.pop();
        if prefetch_another {
            self.ready.prefetch_front_stack();
        }
        task
    }

    pub(super) fn pop_unstarted_local(&self) -> Option<OwnedTask> {
        self.unstarted_local.pop()
    }

    /// Takes `task` out of these queues, if it is there and has not started.
    #[inline(always)]
    pub(super) fn claim(&self, task: &TaskView) -> Option<OwnedTask> {
        match task.kind {
            _ if !UnstartedList::is_on(self.home.index(), task) => None,
            Kind::Local => self.unstarted_local.claim(task),
            _ => self.peer.queue.claim(task),
        }
    }

    #[inline(never)]
    pub(super) fn receive_mail(&self) {
        let woken = self.peer.mailbox().take().filter_map(|mail| mail.receive(&self.home));
        woken.for_each(|task| self.ready.push(task));
        // A task that was going to be the next to run may now have to wait.
        if self.peer.queue.len() > 0 {
            self.processor.ensure_searcher();
        }
    }

    /// For a task that has given its stack back. Waits, if need be, for a sender that has claimed
    /// the task's mail and not yet posted it.
    #[cold]
    pub(super) fn unpin(&self, task: &OwnedTask) {
        let mut backoff = Backoff::new();
        while !task.try_unpin() {
            backoff.pause();
            self.receive_mail();
        }
    }
}
