//! A worker's own state, and its loop.

use std::cell::{Cell, RefCell};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, io};

use super::balance::Balancer;
use super::execute::Follower;
use super::idle::Idler;
use super::inspect::{Meter, Pulse};
use super::list::TaskList;
use super::peer::Peer;
use super::placement::{BUDGET, StartAllowance, longest_batch};
use super::record_cache::RecordCache;
use super::state::WorkerIndex;
use super::temper::Sampler;
use super::upkeep::Upkeep;
use super::warmth::Warmth;
use super::{Processor, Switch, TaskPtr, current_job};
use crate::context::overflow::{self, SignalStack};
use crate::context::{CACHED_STACKS, Fiber, FiberCache, StackSpec, thread_slot};
use crate::reactor::{Driver, Reactor};
use crate::support::contain_panic;

/// Lives on its thread's stack, and but for its pulse is touched by no other thread.
pub(crate) struct Worker {
    pub(super) pulse: Pulse,
    /// See [`BUDGET`].
    pub(super) budget: Cell<i32>,
    pub(super) follower: Cell<Option<Follower>>,
    /// Tasks that can run, and only here.
    pub(super) ready: TaskList,
    pub(super) unstarted_local: TaskList,
    /// Tasks that need a stack to go on, when not even the reserve was free.
    pub(super) starved: TaskList,
    pub(super) index: WorkerIndex,
    /// The processor has no other worker.
    pub(super) alone: bool,
    peer: NonNull<Peer>,
    pub(super) processor: Arc<Processor>,
    pub(super) fibers: RefCell<FiberCache<Switch>>,
    /// Lets closures be dropped and async tasks be polled when no more stacks can be had.
    pub(super) reserve: Cell<Option<Fiber<Switch>>>,
    /// The reserve may have been lent, or stacks are being measured.
    pub(super) stacks_need_care: Cell<bool>,
    pub(super) records: RecordCache,
    /// See [`SharedReactor`](super::SharedReactor).
    pub(super) spare_reactor: Cell<Option<Arc<Reactor>>>,
    pub(super) warmth: Warmth,
    pub(super) balancer: Balancer,
    pub(super) sampler: Sampler,
    pub(super) meter: Meter,
    pub(super) upkeep: Upkeep,
    pub(super) idler: Idler,
    pub(super) driver: RefCell<Driver>,
}

/// What a worker needs from the OS. It is acquired by whoever builds the processor, who can
/// report a failure.
pub(super) struct Equipment {
    pub(super) driver: Driver,
    reserve: Fiber<Switch>,
    signal_stack: SignalStack,
}

impl Equipment {
    pub(super) fn new(stack: StackSpec) -> io::Result<Self> {
        let driver = Driver::new().map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot open a worker's descriptors: {cause}"))
        })?;
        Ok(Self { driver, reserve: Fiber::new(stack)?, signal_stack: SignalStack::new(stack)? })
    }
}

/// The task or blocking job that is making this call.
#[inline]
pub(crate) fn current_task() -> Option<TaskPtr> {
    match Worker::current() {
        Some(worker) => worker.task(),
        None => current_job(),
    }
}

impl Worker {
    /// This thread's worker. The reference must not be used after anything that can switch,
    /// foreign code included, because a migratable task may by then be on another thread.
    #[inline(always)]
    pub(crate) fn current<'a>() -> Option<&'a Self> {
        // SAFETY: the slot is null except while `main` runs a worker on this thread.
        unsafe { thread_slot::get().cast::<Self>().as_ref() }
    }

    #[inline(always)]
    pub(crate) fn task(&self) -> Option<TaskPtr> {
        self.pulse.task.get()
    }

    pub(crate) fn index(&self) -> usize {
        self.index.into()
    }

    #[inline]
    pub(crate) fn reactor(&self) -> &Arc<Reactor> {
        &self.peer().reactor
    }

    /// Takes `cost` from the running task's budget, and says whether it could afford it.
    #[inline(always)]
    pub(crate) fn spend_budget(&self, cost: i32) -> bool {
        self.budget.set(self.budget.get() - cost);
        self.budget.get() >= 0
    }

    /// Like `spend_budget`, but never overdraws.
    #[inline]
    pub(crate) fn shrink_budget(&self, cost: usize) {
        self.spend_budget(cost.min(self.budget.get().max(0) as usize) as i32);
    }

    /// For a future, which can only ask to yield. If asking has not helped for a whole budget,
    /// a foreign executor is spinning inside the task, and gets to go on.
    #[cold]
    pub(crate) fn note_overdraft(&self) {
        self.bring_upkeep_forward();
        if self.budget.get() < -BUDGET {
            self.budget.set(BUDGET);
        }
    }

    #[inline]
    pub(super) fn peer(&self) -> &Peer {
        // SAFETY: it lies in `self.processor`.
        unsafe { self.peer.as_ref() }
    }

    #[inline]
    pub(super) fn serves(&self, task: TaskPtr) -> bool {
        ptr::eq(task.processor.get(), &*self.processor)
    }

    /// The body of a worker's thread.
    pub(super) fn main(processor: Arc<Processor>, index: WorkerIndex, equipment: Equipment) {
        overflow::install(explain_overflow);
        let worker = Self {
            pulse: Pulse::default(),
            budget: Cell::new(BUDGET),
            follower: Cell::new(None),
            ready: TaskList::new(),
            unstarted_local: TaskList::new(),
            starved: TaskList::new(),
            index,
            alone: processor.peers.len() == 1,
            peer: processor.peer(index).into(),
            fibers: RefCell::new(FiberCache::new(processor.config.stack)),
            reserve: Cell::new(Some(equipment.reserve)),
            stacks_need_care: Cell::new(processor.config.measure_stacks),
            records: RecordCache::new(),
            spare_reactor: Cell::new(None),
            warmth: Warmth::new(index),
            balancer: Balancer::new(index, processor.peers.len()),
            sampler: Sampler::new(processor.peers.len() == 1),
            meter: Meter::new(),
            upkeep: Upkeep::new(),
            idler: Idler::new(),
            driver: RefCell::new(equipment.driver),
            processor,
        };
        equipment.signal_stack.use_during(|| worker.serve());
    }

    /// Cannot unwind: tasks with live stacks point at this worker, so a bug here has to abort.
    extern "C" fn serve(&self) {
        self.go_to_work(true);
        // As a plain thread, or its waits would rely on this worker, which is not running yet.
        if let Some(hook) = &self.processor.config.on_worker_start {
            contain_panic(|| hook(self.index()));
        }
        thread_slot::set(ptr::from_ref(self).cast());
        self.peer().pulse.lend_during(&self.pulse, || match self.simulation() {
            Some(simulation) => self.simulate(simulation),
            None => self.run_laps(),
        });
        thread_slot::set(ptr::null());
    }

    #[inline(never)]
    fn run_laps(&self) {
        loop {
            let slices = self.run_lap();
            self.count_towards_upkeep(slices);
            if !self.has_work() && self.idle().is_break() {
                return;
            }
        }
    }

    /// Runs each task that can run now once, and then starts some new ones.
    #[inline(always)]
    fn run_lap(&self) -> u32 {
        let queue = &self.peer().queue;
        if self.peer().mailbox().has_mail() {
            self.receive_mail();
        }
        if self.sampler.is_due() && queue.runnable_len() == 0 {
            self.run_sample();
        }
        // Those that can move go first: see `queue_runnable`.
        let (movable, pinned) = (queue.runnable_len(), self.ready.len());
        for turn in 0..movable + pinned {
            let task = if turn < movable { queue.pop_runnable() } else { self.ready.pop() };
            if pinned > CACHED_STACKS {
                self.ready
                    .front()
                    .and_then(|next| next.fiber.get())
                    .inspect(|next| next.prefetch());
            }
            if let Some(task) = task {
                self.run_slice_inline(task, BUDGET);
            }
        }
        let unstarted = queue.unstarted_len() + self.unstarted_local.len();
        movable + pinned + if unstarted > 0 { self.start_new_tasks() } else { 0 }
    }

    #[inline(never)]
    fn start_new_tasks(&self) -> u32 {
        let queue = &self.peer().queue;
        self.start_batch(self.unstarted_local.len(), || self.pop_unstarted_local())
            + self.start_batch(queue.unstarted_len(), || queue.pop_unstarted())
    }

    #[inline]
    fn start_batch(&self, backlog: u32, mut next: impl FnMut() -> Option<TaskPtr>) -> u32 {
        let runnable = || self.ready.len() + self.peer().queue.runnable_len();
        let mut allowance = StartAllowance::new(backlog);
        let mut started = 0u32;
        while let Some(task) = next() {
            started += 1;
            let before = runnable();
            let used_budget = !self.try_hand_over(task) && {
                self.run_slice(task);
                self.budget.get() < 0
            };
            if !allowance.spend(runnable() > before, used_budget) {
                break;
            }
            // New tasks may be long, and must not hold up for long those that are under way.
            if started.is_power_of_two()
                && started > 1
                && self.since_upkeep() > longest_batch(backlog)
            {
                break;
            }
        }
        started
    }

    #[inline]
    pub(super) fn has_local_work(&self) -> bool {
        self.ready.len() + self.unstarted_local.len() + self.peer().queue.len() > 0
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.peer().mailbox().has_mail() || self.has_local_work()
    }
}

fn explain_overflow(address: usize, out: &mut dyn fmt::Write) -> bool {
    let Some(worker) = Worker::current() else { return false };
    [worker.task(), worker.pulse.host.get()].into_iter().flatten().any(|task| {
        // SAFETY: a task's fiber is valid for as long as the task names it.
        let Some(fiber) = task.fiber.get().filter(|fiber| unsafe { fiber.guards(address) }) else {
            return false;
        };
        // SAFETY: as above.
        let size = unsafe { fiber.spec() }.size;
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
