//! A task's end, and telling those who wait for it.

use std::mem;
use std::task::Waker;

use super::{OwnedTask, Stage, TaskRef, TaskView, waker};

/// Where [`TaskView::add_joiner`] put a waker.
#[derive(Clone, Copy)]
pub(crate) enum JoinerKey {
    Slot,
    Overflow(usize),
}

/// What is left to do for a task that has been marked complete.
#[must_use]
pub(crate) struct Completion {
    /// The task, if it has joiners to wake.
    joined: Option<TaskRef>,
    pub(crate) cancelled: bool,
}

impl TaskView {
    /// For the handle's sole user: replaces its waker, and says whether the task is complete.
    pub(crate) fn set_joiner(&self, waker: &Waker) -> bool {
        let waker = waker.clone();
        drop(self.with_joiner(|slot| slot.replace(waker)));
        self.state.mark_joined().is_complete()
    }

    /// Like `set_joiner`, but `waker` is woken exactly once, and now if the task is complete.
    pub(crate) fn wake_once_at_end(&self, waker: Waker) {
        drop(self.with_joiner(|slot| slot.replace(waker)));
        // If an earlier joiner had marked the task, its worker may take the waker as well as we.
        if self.state.mark_joined().is_complete() {
            self.with_joiner(Option::take).into_iter().for_each(Waker::wake);
        }
    }

    /// Adds `waker` to the joiners. The caller then checks whether the task is complete.
    ///
    /// The slot is only for those who come `through_handle`, and so cannot meet a `set_joiner`,
    /// which needs the handle exclusively.
    pub(crate) fn add_joiner(&self, waker: &Waker, through_handle: bool) -> JoinerKey {
        let mut waker = Some(waker.clone());
        if through_handle {
            self.with_joiner(|slot| slot.is_none().then(|| mem::swap(slot, &mut waker)));
        }
        let key = waker.map_or(JoinerKey::Slot, |waker| {
            JoinerKey::Overflow(self.extras_or_default().listeners().joiners.insert(waker))
        });
        self.state.mark_joined();
        key
    }

    /// Once the task is complete this may remove another joiner, who has no need to be woken:
    /// it came after the others were taken, and so has seen that the task is complete.
    pub(crate) fn remove_joiner(&self, key: JoinerKey) {
        let waker = match key {
            JoinerKey::Slot => self.with_joiner(Option::take),
            JoinerKey::Overflow(key) => {
                self.extras_or_default().listeners().joiners.try_remove(key)
            }
        };
        drop(waker);
    }
}

impl OwnedTask {
    /// Marks a task that has ended complete. It comes back if it must be run once more, to drop a
    /// result whose handle has gone.
    #[inline(always)]
    pub(in crate::scheduler) fn complete(self) -> Result<Completion, Self> {
        assert!(self.listed_on().get() == 0, "a list of live tasks would outlast the record");
        let holds_result = self.stage().get() == Stage::Result;
        let spares = u64::from(self.ambient().spare_references.get());
        let (mut before, mut joined) = (self.state.load(), None);
        // If the scheduler's references are the only ones, there is nobody to tell.
        if holds_result || before.references() > 1 + spares {
            let Some(word) = self.state.complete(holds_result, spares) else { return Err(self) };
            before = word;
            // SAFETY: for a task that is joined, `complete` has left us the scheduler's reference.
            joined = before.is_joined().then(|| unsafe { self.assume_ref() });
        }
        if joined.is_none() && before.references() == 1 + spares {
            // SAFETY: the scheduler's references were the last.
            unsafe { self.free() };
        }
        Ok(Completion { joined, cancelled: before.is_cancelled() })
    }
}

impl Completion {
    /// Wakes the joiners now, unless the only one is a task, whose waker cannot wait.
    pub(crate) fn wake_unless_task(mut self) -> Self {
        let only_a_task = self.joined.as_ref().is_none_or(|task| {
            task.with_joiner(|slot| slot.as_ref().is_none_or(waker::is_a_tasks))
                && task.extras().is_none_or(|extras| extras.listeners().joiners.is_empty())
        });
        self.joined.take_if(|_| !only_a_task).into_iter().for_each(Self::wake);
        self
    }

    /// Runs foreign wakers, and so may switch.
    #[inline(always)]
    pub(crate) fn wake_joiners(self) {
        self.joined.into_iter().for_each(Self::wake);
    }

    #[inline(never)]
    fn wake(task: TaskRef) {
        let first = task.with_joiner(Option::take);
        let others = task.extras().map(|extras| mem::take(&mut extras.listeners().joiners));
        // Released first, so that a joiner finds itself the sole owner.
        drop(task);
        first.into_iter().for_each(waker::wake_joiner);
        others.into_iter().flatten().for_each(|(_, joiner)| waker::wake_joiner(joiner));
    }
}
