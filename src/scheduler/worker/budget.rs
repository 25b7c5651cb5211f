//! How many more calls that could wait the running task may make before it yields.

#![forbid(unsafe_code)]

use std::cell::Cell;

use crate::scheduler::balance::tuning::BUDGET;

#[derive(Default)]
pub(crate) struct Budget(Cell<i32>);

impl Budget {
    #[inline(always)]
    pub(super) fn set(&self, calls: i32) {
        self.0.set(calls);
    }

    /// Takes one call from the budget, and says whether the task could afford it.
    #[inline(always)]
    pub(crate) fn spend(&self) -> bool {
        self.0.set(self.0.get() - 1);
        !self.is_overdrawn()
    }

    /// Takes `calls` from the budget, as far as that goes.
    #[inline]
    pub(crate) fn shrink(&self, calls: usize) {
        self.0.update(|left| left - calls.min(left.max(0) as usize) as i32);
    }

    #[inline(always)]
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.0.get() < 0
    }

    /// A future can only ask to yield. If asking has not helped for a whole budget, a foreign
    /// executor is spinning inside the task, and gets to go on.
    pub(crate) fn renew_if_ignored(&self) {
        self.0.update(|left| if left < -BUDGET { BUDGET } else { left });
    }
}
