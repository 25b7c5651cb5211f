//! The deepest that the tasks of each spawn site have gone into their stacks.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Mutex;

use super::visit_stacks;
use crate::scheduler::Processor;
use crate::support::lock;

type Site = &'static Location<'static>;

/// In bytes: the depth, and the size of the stack on which it was reached.
#[derive(Default)]
pub(in crate::scheduler) struct StackUse(Mutex<HashMap<Site, (usize, usize)>>);

impl StackUse {
    #[cold]
    pub(in crate::scheduler) fn record(&self, site: Site, depth: usize, size: usize) {
        let mut sites = lock(&self.0);
        let deepest = sites.entry(site).or_default();
        *deepest = (depth, size).max(*deepest);
    }
}

impl Processor {
    /// Of the tasks that have ended and those that are waiting, if stacks are being measured.
    pub(crate) fn stack_use(&self) -> HashMap<Site, (usize, usize)> {
        if self.config.measure_stacks {
            let entries = self.census();
            let tasks: Vec<_> = entries.iter().filter_map(|entry| entry.task.as_ref()).collect();
            visit_stacks(&tasks, |index, fiber| {
                // SAFETY: the fiber is valid during the visit.
                let (depth, size) = unsafe { (fiber.depth(), fiber.spec().size) };
                self.stack_use.record(tasks[index].site, depth, size);
            });
        }
        lock(&self.stack_use.0).clone()
    }
}
