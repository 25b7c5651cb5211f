//! The deepest that the tasks of each spawn site have gone into their stacks.

use crate::scheduler::processor::{Processor, StackDepths};
use crate::scheduler::task::visit_stacks;
use crate::support::lock;

impl Processor {
    /// Of the tasks that have ended and those that are waiting, if stacks are being measured.
    pub(crate) fn stack_use(&self) -> StackDepths {
        if self.config.measure_stacks {
            let entries = self.census();
            let tasks: Vec<_> = entries.iter().filter_map(|entry| entry.task.as_ref()).collect();
            visit_stacks(&tasks, |index, fiber| {
                // SAFETY: the fiber is valid during the visit.
                let depth = unsafe { (fiber.depth(), fiber.spec().size) };
                self.record_stack_depth(tasks[index].site, depth);
            });
        }
        lock(&self.deepest_stacks).clone()
    }
}
