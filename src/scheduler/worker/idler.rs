//! A worker with nothing to run: how it spins, and how it sleeps.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::{RunQueues, Ticker};
use crate::reactor::Deadline;
use crate::scheduler::balance::SpinPolicy;
use crate::scheduler::balance::tuning::{
    FIRST_NAP, FREQUENT_ARRIVALS, IDLE_SPIN, LONGEST_NAP, NO_SLEEP, PROMPT_IO, SHORT_PATIENCE,
    TIMER_SLACK, WAIT_SPIN,
};
use crate::scheduler::peer::Peer;
use crate::scheduler::processor::Processor;
use crate::scheduler::task::{OwnedTask, WorkerIndex};

pub(super) struct Idler<'p> {
    processor: &'p Processor,
    peer: &'p Peer,
    index: WorkerIndex,
    /// For the worker when it has no task, and for its only task when that waits.
    idle_spin: SpinPolicy,
    wait_spin: SpinPolicy,
    /// Events were waiting the last time that the worker ran out of tasks.
    expects_events: Cell<bool>,
    /// For the searcher: its next nap, and the processor's count of arrivals before its last.
    nap: Cell<Duration>,
    arrivals: Cell<u32>,
}

impl<'p> Idler<'p> {
    pub(super) fn new(processor: &'p Processor, index: WorkerIndex) -> Self {
        let (idle_spin, wait_spin, expects_events, arrivals) = Default::default();
        let (peer, nap) = (processor.peer(index), Cell::new(FIRST_NAP));
        Self { processor, peer, index, idle_spin, wait_spin, expects_events, nap, arrivals }
    }

    #[inline(always)]
    pub(super) fn is_spinning_paying(&self) -> bool {
        self.idle_spin.is_paying()
    }

    /// A chance that is passed over counts as a short sleep, since the worker then spins instead.
    #[inline]
    pub(super) fn takes_chance_to_spin_in_wait(&self) -> bool {
        if !self.wait_spin.is_on() {
            self.wait_spin.record_sleep(Duration::ZERO);
        }
        self.wait_spin.is_on()
    }

    #[inline]
    pub(super) fn spin_in_wait(&self, look: impl FnMut() -> ControlFlow<bool>) {
        self.wait_spin.spin(WAIT_SPIN, look, |_, _| Continue(()));
    }

    /// Tasks on different workers may be talking through a socket. A lone worker's sockets are fed
    /// from outside, and sleeping lets their events gather into batches.
    #[inline]
    pub(super) fn spins_for_io(&self) -> bool {
        self.processor.peers.len() > 1 && self.peer.reactor.has_sources()
    }

    /// Asks for events if they are expected, which spares the handshakes of falling asleep and
    /// waking. Says whether they have brought work.
    pub(super) fn poll_before_idling(&self, ticker: &Ticker, queues: &RunQueues) -> bool {
        if self.expects_events.get() {
            ticker.poll_sockets();
            self.expects_events.set(queues.len() > 0);
        }
        self.expects_events.get()
    }

    /// Spins until there is work, which may be the stolen task that this returns, or for a while.
    /// `serve` is given the time, and does what is due.
    pub(super) fn spin(
        &self,
        queues: &RunQueues,
        serve: impl Fn(Deadline),
        steal: impl Fn() -> Option<OwnedTask>,
    ) -> Option<OwnedTask> {
        let (mut stolen, mut next_theft) = (None, Deadline::PAST);
        let has_arrivals = || self.peer.mailbox().has_mail() || self.peer.queue.len() > 0;
        let look = || if has_arrivals() { Break(true) } else { Continue(()) };
        self.idle_spin.spin(IDLE_SPIN, look, |now, spun| {
            serve(now);
            if queues.len() > 0 {
                return Break(self.spins_for_io() && spun < PROMPT_IO);
            }
            if now >= next_theft {
                (stolen, next_theft) = (steal(), now.plus(SHORT_PATIENCE));
            }
            if stolen.is_some() { Break(false) } else { Continue(()) }
        });
        stolen
    }

    /// For the searcher, after a nap. A thief takes only what it has seen wait, and few tasks wait
    /// for a whole nap, so it looks twice if anything is queued.
    pub(super) fn search(
        &self,
        ticker: &Ticker,
        queues: &RunQueues,
        steal: impl Fn() -> Option<OwnedTask>,
    ) -> Option<OwnedTask> {
        let second_look = ticker.now().plus(SHORT_PATIENCE);
        steal().or_else(|| {
            self.processor.peers.iter().find(|peer| peer.queue.len() > 0)?;
            while ticker.read_clock() < second_look && !queues.has_work() {
                std::hint::spin_loop();
            }
            steal()
        })
    }

    /// A theft that has paid makes up for the spin or the naps that led to it.
    pub(super) fn record_paying_theft(&self) {
        self.idle_spin.record(true);
        self.nap.set(FIRST_NAP);
    }

    /// Sleeps until there is an event or a wake-up, or until `next_duty`.
    pub(super) fn sleep(&self, ticker: &Ticker, queues: &RunQueues, next_duty: Deadline) {
        let start = ticker.now();
        self.processor.begin_sleep(self.index);
        let mut until =
            if next_duty > start { next_duty.max(start.plus(TIMER_SLACK)) } else { start };
        if self.processor.peers.len() > 1 && self.becomes_searcher() {
            let nap = self.nap.replace(LONGEST_NAP.min(2 * self.nap.get()));
            until = until.min(ticker.read_clock().plus(nap));
        }
        let was_woken = self.block(ticker, until);
        let slept = ticker.read_clock().since(start);
        ticker.dispatch_events();
        self.expects_events.set(slept < NO_SLEEP && self.peer.reactor.has_sources());
        if was_woken || (self.spins_for_io() && queues.len() > 0) {
            self.idle_spin.record_sleep(slept);
        }
    }

    /// Follows `begin_sleep`, and precedes `dispatch_events`. Says whether another thread ended it.
    pub(super) fn block(&self, ticker: &Ticker, mut until: Deadline) -> bool {
        let (processor, peer) = (self.processor, self.peer);
        // Whoever brings work or stops the processor after this check sees that we sleep.
        if peer.mailbox().has_mail() || peer.queue.may_have_tasks() || processor.has_stopped() {
            until = Deadline::PAST;
        }
        ticker
            .wait_for_events((until != Deadline::NEVER).then(|| until.since(ticker.read_clock())));
        !processor.end_sleep(self.index)
    }

    fn becomes_searcher(&self) -> bool {
        if self.processor.is_searcher(self.index) {
            let arrivals = self.processor.arrivals();
            if arrivals.wrapping_sub(self.arrivals.replace(arrivals)) > FREQUENT_ARRIVALS {
                return true;
            }
        }
        let searches = self.processor.must_search(self.index);
        if !searches {
            self.nap.set(FIRST_NAP);
        }
        searches
    }
}
