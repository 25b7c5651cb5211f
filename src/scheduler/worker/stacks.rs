//! A worker's pool of stacks: lending one to a task, taking it back, and giving memory to the OS.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;

use crate::context::{Fiber, FiberCache};
use crate::reactor::Deadline;
use crate::scheduler::balance::tuning::{STACK_BATCH, STACK_PAUSE, TIDY_PERIOD, TRIM_AGE};
use crate::scheduler::peer::{Epoch, Peer};
use crate::scheduler::processor::Processor;
use crate::scheduler::queue::TaskList;
use crate::scheduler::task::{Home, OwnedTask, Refusal, Stage, Switch, TaskView, trim_stacks};

pub(super) struct Stacks<'p> {
    processor: &'p Processor,
    peer: &'p Peer,
    cache: RefCell<FiberCache<Switch>>,
    /// Lets closures be dropped and async tasks be polled when no more stacks can be had.
    reserve: Cell<Option<Fiber<Switch>>>,
    /// The reserve may have been lent, or stacks are being measured.
    needs_care: Cell<bool>,
    /// Tasks that need a stack to go on, when not even the reserve was free.
    starved: TaskList,
    last_ageing: Cell<Deadline>,
    /// When `tidy` is next to be called.
    due: Cell<Deadline>,
}

impl<'p> Stacks<'p> {
    pub(super) fn new(processor: &'p Processor, peer: &'p Peer, reserve: Fiber<Switch>) -> Self {
        Self {
            processor,
            peer,
            cache: RefCell::new(FiberCache::new(processor.config.stack)),
            reserve: Cell::new(Some(reserve)),
            needs_care: Cell::new(processor.config.measure_stacks),
            starved: TaskList::default(),
            last_ageing: Cell::new(Deadline::now()),
            due: Cell::new(Deadline::NEVER),
        }
    }

    /// A stack for `task`, if one can be had. If not, a task that has not started is refused.
    #[inline]
    pub(super) fn take_for(&self, task: &OwnedTask) -> Option<Fiber<Switch>> {
        let size = task.extras().and_then(|extras| extras.stack_size);
        let cached = if size.is_none() { self.cache.borrow_mut().take_default() } else { None };
        cached.or_else(|| self.take_slowly(task, size))
    }

    #[cold]
    fn take_slowly(&self, task: &OwnedTask, size: Option<usize>) -> Option<Fiber<Switch>> {
        let cause = match self.cache.borrow_mut().take(size) {
            Ok(fiber) => return Some(fiber),
            Err(cause) => cause,
        };
        let stage = task.stage().get();
        if stage == Stage::Unstarted && (task.critical().get() || !task.is_cancelled()) {
            task.refuse(Refusal::NoStack(cause));
            self.peer.counters.out_of_stacks.increment();
        }
        self.needs_care.set(true);
        // An async task that has started is owed its next poll, on the size that it asked for.
        if stage != Stage::Started || size.is_none() { self.reserve.take() } else { None }
    }

    /// Keeps a task that got no stack until `pop_starved`, which is soon.
    #[cold]
    pub(super) fn push_starved(&self, task: OwnedTask) {
        self.starved.push(task);
        self.due.update(|due| due.min(Deadline::after(STACK_PAUSE)));
    }

    pub(super) fn pop_starved(&self) -> Option<OwnedTask> {
        self.starved.pop()
    }

    pub(super) fn has_starved(&self) -> bool {
        self.starved.len() > 0
    }

    #[inline(always)]
    pub(super) fn put(&self, fiber: Fiber<Switch>, used_by: &TaskView) {
        if self.needs_care.get() {
            return self.put_carefully(fiber, used_by);
        }
        self.cache.borrow_mut().put(fiber);
    }

    #[cold]
    fn put_carefully(&self, fiber: Fiber<Switch>, used_by: &TaskView) {
        let config = &self.processor.config;
        if config.measure_stacks {
            self.processor
                .record_stack_depth(used_by.site, (fiber.take_depth(), fiber.spec().size));
        }
        let mut reserve = self.reserve.take();
        match reserve {
            None if fiber.spec() == config.stack => reserve = Some(fiber),
            _ => self.cache.borrow_mut().put(fiber),
        }
        self.needs_care.set(config.measure_stacks || reserve.is_none());
        self.reserve.set(reserve);
    }

    #[inline]
    pub(super) fn due(&self) -> Deadline {
        self.due.get()
    }

    /// For a worker that is going to work, and so may come to have memory to give back.
    #[inline]
    pub(super) fn plan_tidying(&self, now: Deadline) {
        self.due.update(|due| if due == Deadline::NEVER { now.plus(TIDY_PERIOD) } else { due });
    }

    /// Frees and trims a batch of stacks. Says whether a period of tidying has ended.
    pub(super) fn tidy(&self, home: &Home, now: Deadline) -> bool {
        let (mut cache, live) = (self.cache.borrow_mut(), self.peer.live_tasks());
        let period_ended = now.since(self.last_ageing.get()) >= TIDY_PERIOD;
        if period_ended {
            self.last_ageing.set(now);
            cache.age();
        }
        let idle = || live.take_idle(STACK_BATCH, |task| Epoch::of(task).age(now) >= TRIM_AGE);
        let more_to_trim = trim_stacks(home, idle).is_none_or(|count| count == STACK_BATCH);
        self.due.set(if cache.free_expired(STACK_BATCH) || more_to_trim {
            Deadline::after(STACK_PAUSE)
        } else if self.peer.is_busy() || !cache.is_empty() || live.has_untrimmed() {
            self.last_ageing.get().plus(TIDY_PERIOD)
        } else {
            Deadline::NEVER
        });
        period_ended
    }

    #[inline]
    pub(super) fn publish(&self) {
        let (gauges, cache) = (&self.peer.counters.gauges, self.cache.borrow());
        let reserve = self.reserve.take();
        let pooled = cache.len() as u32 + u32::from(reserve.is_some());
        self.reserve.set(reserve);
        gauges.pooled_stacks.store(pooled, Relaxed);
        // The reserve that the worker was given counts as one that it has mapped.
        gauges.stacks_in_use.store(cache.balance() + 1 - i64::from(pooled), Relaxed);
    }
}
