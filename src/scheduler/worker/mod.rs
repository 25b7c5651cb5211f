//! A worker's own state. Each component has its own file and logic, and [`Worker`] ties them
//! together: `run_loop` decides what to do next, and `run_task` runs one task.

mod budget;
mod idler;
mod lifecycle;
mod run_loop;
mod run_queues;
mod run_task;
mod shared_reactor;
mod simulation;
mod stacks;
mod ticker;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::{fmt, io, ptr};

use self::budget::Budget;
use self::idler::Idler;
use self::lifecycle::Lifecycle;
pub(crate) use self::run_queues::RunQueues;
pub(crate) use self::run_task::run_in_place;
pub(crate) use self::shared_reactor::SharedReactor;
pub(crate) use self::simulation::switches_everywhere;
use self::stacks::Stacks;
use self::ticker::Ticker;
use super::balance::Balancer;
use super::peer::{Heartbeat, Meter, Peer};
use super::processor::Processor;
use super::task::{RecordCache, RunningTask, Switch, TaskView, WorkerIndex};
use crate::context::overflow::{self, SignalStack};
use crate::context::{Fiber, StackSpec, thread_slot};
use crate::reactor::{Driver, Reactor};
use crate::support::contain_panic;

/// Lives on its thread's stack. Other threads touch only its heartbeat, and its [`Peer`].
pub(crate) struct Worker<'p> {
    processor: &'p Processor,
    peer: &'p Peer,
    heartbeat: Heartbeat,
    budget: Budget,
    queues: RunQueues<'p>,
    stacks: Stacks<'p>,
    records: RecordCache,
    lifecycle: Lifecycle<'p>,
    balancer: Balancer<'p>,
    ticker: Ticker<'p>,
    idler: Idler<'p>,
    meter: Meter<'p>,
}

/// What a worker needs from the OS. It is acquired by whoever builds the processor, who can
/// report a failure.
pub(super) struct Resources {
    driver: Driver,
    reserve: Fiber<Switch>,
    signal_stack: SignalStack,
}

impl Resources {
    pub(super) fn new(stack: StackSpec) -> io::Result<Self> {
        let driver = Driver::new().map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot open a worker's descriptors: {cause}"))
        })?;
        Ok(Self { driver, reserve: Fiber::new(stack)?, signal_stack: SignalStack::new(stack)? })
    }

    pub(super) fn reactor(&self) -> Arc<Reactor> {
        Arc::clone(self.driver.reactor())
    }
}

impl<'p> Worker<'p> {
    /// Lends this thread's worker to `f`, if there is one. `f` must not switch, and so must not run
    /// foreign code: a migratable task could come back on another thread.
    #[inline(always)]
    pub(crate) fn with<R>(f: impl FnOnce(&Worker<'_>) -> R) -> Option<R> {
        Self::with_option(|worker| worker.map(f))
    }

    /// Like `with`, but calls `f` on any thread.
    #[inline(always)]
    pub(crate) fn with_option<R>(f: impl FnOnce(Option<&Worker<'_>>) -> R) -> R {
        // SAFETY: the slot is null except while `serve` runs a worker on this thread.
        f(unsafe { thread_slot::get().cast::<Worker<'_>>().as_ref() })
    }

    /// The body of a worker's thread.
    pub(super) fn main(processor: &'p Processor, index: WorkerIndex, resources: Resources) {
        overflow::install(explain_overflow);
        let peer = processor.peer(index);
        let worker = Self {
            processor,
            peer,
            heartbeat: Heartbeat::default(),
            budget: Budget::default(),
            queues: RunQueues::new(processor, index),
            stacks: Stacks::new(processor, peer, resources.reserve),
            records: RecordCache::new(),
            lifecycle: Lifecycle::new(processor, index),
            balancer: Balancer::new(index, &processor.peers),
            ticker: Ticker::new(&peer.reactor, resources.driver),
            idler: Idler::new(processor, index),
            meter: Meter::new(peer),
        };
        resources.signal_stack.use_during(|| worker.serve());
    }

    /// Cannot unwind: tasks with live stacks point at this worker, so a bug here has to abort.
    extern "C" fn serve(&self) {
        self.go_to_work(true);
        // As a plain thread, or its waits would rely on this worker, which is not running yet.
        if let Some(hook) = &self.processor.config.on_worker_start {
            contain_panic(|| hook(self.index().into()));
        }
        thread_slot::set(ptr::from_ref(self).cast());
        self.peer.heartbeat.lend_during(&self.heartbeat, || {
            match &self.processor.config.simulation {
                Some(simulation) => self.simulate(simulation),
                None => self.run_laps(),
            }
        });
        thread_slot::set(ptr::null());
    }

    #[inline(always)]
    pub(crate) fn task(&self) -> Option<RunningTask> {
        self.heartbeat.tasks()[0]
    }

    #[inline(always)]
    pub(crate) fn index(&self) -> WorkerIndex {
        self.queues.home().index()
    }

    #[inline(always)]
    pub(crate) fn processor(&self) -> &Processor {
        self.processor
    }

    #[inline(always)]
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    #[inline(always)]
    pub(crate) fn ticker(&self) -> &Ticker<'p> {
        &self.ticker
    }

    #[inline(always)]
    pub(super) fn queues(&self) -> &RunQueues<'p> {
        &self.queues
    }

    #[inline(always)]
    pub(super) fn records(&self) -> &RecordCache {
        &self.records
    }

    #[inline]
    pub(super) fn serves(&self, task: &TaskView) -> bool {
        task.processor_id() == self.processor.id()
    }

    /// For a future that awaits `child`. A poll may hold locks, so the child cannot run inside it,
    /// but it can run next.
    #[inline(never)]
    pub(crate) fn await_child(&self, child: &TaskView) {
        if self.task().is_some() {
            self.queues.run_child_next(child);
        }
    }

    /// Whether the running task should spin in its wait: the worker would only spin if it parked.
    #[inline(always)]
    pub(crate) fn may_spin_in_wait(&self) -> bool {
        self.queues.ready_len() == 0
            && self.idler.is_spinning_paying()
            && self.heartbeat.tasks()[1].is_none()
            && !self.queues.has_work()
            && self.idler.takes_chance_to_spin_in_wait()
    }

    /// Spins briefly, until `done` or until there is other work.
    #[inline]
    pub(crate) fn spin_in_wait(&self, mut done: impl FnMut() -> bool) {
        self.idler.spin_in_wait(|| match done() {
            false if !self.queues.has_work() => Continue(()),
            paid => Break(paid),
        });
    }

    /// Whether the worker would only spin on epoll, for its one descriptor.
    #[inline]
    pub(crate) fn may_spin_on_descriptor(&self) -> bool {
        self.idler.spins_for_io()
            && self.peer.reactor.source_count() == 1
            && self.may_spin_in_wait()
    }
}

fn explain_overflow(address: usize, out: &mut dyn fmt::Write) -> bool {
    let tasks = Worker::with(|worker| worker.heartbeat.tasks()).unwrap_or_default();
    tasks.into_iter().flatten().any(|task| {
        let Some(size) = task.overflowed_size(address) else { return false };
        let _ = writeln!(
            out,
            "\nfibrant: {} has overflowed its stack of {} KiB\n\
             raise it with task::Builder::stack_size, or for all tasks with \
             ProcessorBuilder::stack_size",
            task.label(),
            size >> 10,
        );
        true
    })
}
