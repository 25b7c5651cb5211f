//! Lending a task a stack, and taking it back.

use super::{Refusal, Stage, Switch, TaskPtr, Worker};
use crate::context::{Fiber, FiberPtr};

impl Worker {
    pub(super) fn lend_fiber(&self, task: TaskPtr) -> Option<FiberPtr<Switch>> {
        let size = task.extras().and_then(|extras| extras.stack_size);
        let cached = if size.is_none() { self.fibers.borrow_mut().take_default() } else { None };
        let fiber = match cached {
            Some(fiber) => fiber,
            None => self.find_fiber(task, size)?,
        };
        match task.stage.get() {
            Stage::Unstarted => self.admit(task),
            _ => task.state.take_notification(),
        }
        // SAFETY: whoever resumes the fiber owns the task.
        let fiber = fiber.prepare(move || unsafe { (task.vtable.run)(task) });
        task.fiber.set(Some(fiber));
        Some(fiber)
    }

    /// If none can be had, a task that has not started fails. One that has is owed its next poll,
    /// and waits for it.
    #[cold]
    fn find_fiber(&self, task: TaskPtr, size: Option<usize>) -> Option<Fiber<Switch>> {
        let cause = match self.fibers.borrow_mut().take(size) {
            Ok(fiber) => return Some(fiber),
            Err(cause) => cause,
        };
        let stage = task.stage.get();
        if stage == Stage::Unstarted && (task.critical.get() || !task.is_cancelled()) {
            task.refuse(Refusal::NoStack(cause));
            self.peer().tally.out_of_stacks.increment();
        }
        let fits = stage != Stage::Started || size.is_none();
        self.stacks_need_care.set(true);
        let reserve = if fits { self.reserve.take() } else { None };
        if reserve.is_none() {
            self.starved.push(task);
            self.plan_retry_of_starved();
        }
        reserve
    }

    /// # Safety
    /// `fiber` is `task`'s, and its body has returned.
    #[inline(always)]
    pub(super) unsafe fn take_fiber_back(&self, task: TaskPtr, fiber: FiberPtr<Switch>) {
        if task.state.load().is_pinned() {
            self.unpin(task);
        }
        task.fiber.set(None);
        // SAFETY: the caller's promise.
        let fiber = unsafe { fiber.finish() };
        if self.stacks_need_care.get() {
            return self.put_fiber_carefully(task, fiber);
        }
        self.fibers.borrow_mut().put(fiber);
    }

    #[cold]
    fn put_fiber_carefully(&self, task: TaskPtr, fiber: Fiber<Switch>) {
        let config = &self.processor.config;
        if config.measure_stacks {
            self.processor.stack_use.record(task.site, fiber.take_depth(), fiber.spec().size);
        }
        let mut reserve = self.reserve.take();
        match reserve {
            None if fiber.spec() == config.stack => reserve = Some(fiber),
            _ => self.fibers.borrow_mut().put(fiber),
        }
        self.stacks_need_care.set(config.measure_stacks || reserve.is_none());
        self.reserve.set(reserve);
    }
}
